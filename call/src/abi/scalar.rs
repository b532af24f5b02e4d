//! The scalar types that cross a call, and their values as bytes.

use std::fmt;

use half::{bf16, f16};
use num_complex::Complex;
use serde::{Deserialize, Serialize};

/// An integer of at most 64 bits, an index, a float or a complex number. The methods that take or give
/// bits are for its [part](Self::part).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scalar {
    Integer { bits: u32 },
    Index,
    Float(Float),
    Complex(Float),
}

/// The float types, from the least precise to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Float {
    F8E5M2,
    F8E4M3FN,
    BF16,
    F16,
    F32,
    F64,
}

impl Scalar {
    pub fn bits(self) -> u32 {
        match self {
            Self::Integer { bits } => bits,
            Self::Complex(float) => 2 * Self::Float(float).bits(),
            Self::Float(Float::F8E5M2 | Float::F8E4M3FN) => 8,
            Self::Float(Float::BF16 | Float::F16) => 16,
            Self::Float(Float::F32) => 32,
            Self::Float(Float::F64) | Self::Index => 64,
        }
    }

    /// The bytes that it takes in memory.
    pub fn size(self) -> usize {
        self.bits().div_ceil(8).next_power_of_two() as usize
    }

    /// Of a complex number, the type of its real and its imaginary part, which follow each other. Else itself.
    pub fn part(self) -> Self {
        self.as_float().map_or(self, Self::Float)
    }

    pub fn parts(self) -> usize {
        self.size() / self.part().size()
    }

    /// The bytes of a value that is written as a decimal number, or as `1+2j`. They fill a whole word.
    pub fn parse_value(self, text: &str) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.size().max(8)];
        if let Self::Complex(float) = self {
            let number: Complex<f64> = text.parse().ok()?;
            for (position, part) in [number.re, number.im].into_iter().enumerate() {
                self.part().write(&mut bytes, position, float.encode(part));
            }
        } else {
            self.write(&mut bytes, 0, self.parse(text)?);
        }
        Some(bytes)
    }

    /// The inverse of [`Self::parse_value`].
    pub fn format_value(self, bytes: &[u8]) -> String {
        let part = |position| self.part().format(self.part().read(bytes, position));
        match self {
            Self::Complex(_) => format!("{}+{}j", part(0), part(1)).replace("+-", "-"),
            _ => part(0),
        }
    }

    pub fn as_float(self) -> Option<Float> {
        match self {
            Self::Float(float) | Self::Complex(float) => Some(float),
            _ => None,
        }
    }

    /// `bits` without what lies above the type's width.
    pub fn truncate(self, bits: u64) -> u64 {
        bits & (u64::MAX >> (64 - self.bits()))
    }

    /// The largest value of an integer type. Only `i1` is taken as unsigned.
    pub fn largest(self) -> i64 {
        (i64::MAX >> (64 - self.bits())).max(1)
    }

    /// The bits of element `position` of `bytes`.
    pub fn read(self, bytes: &[u8], position: usize) -> u64 {
        // Copies of a constant length are several times as fast, and arrays can be large.
        self.truncate(match self.size() {
            1 => bytes[position].into(),
            2 => u16::from_le_bytes(bytes.as_chunks().0[position]).into(),
            4 => u32::from_le_bytes(bytes.as_chunks().0[position]).into(),
            _ => u64::from_le_bytes(bytes.as_chunks().0[position]),
        })
    }

    pub fn write(self, bytes: &mut [u8], position: usize, bits: u64) {
        let bits = self.truncate(bits);
        match self.size() {
            1 => bytes[position] = bits as u8,
            2 => bytes.as_chunks_mut().0[position] = (bits as u16).to_le_bytes(),
            4 => bytes.as_chunks_mut().0[position] = (bits as u32).to_le_bytes(),
            _ => bytes.as_chunks_mut().0[position] = bits.to_le_bytes(),
        }
    }

    /// The bits of the nearest float, or of the integer toward zero.
    pub fn encode(self, value: f64) -> u64 {
        match self {
            Self::Float(float) => float.encode(value),
            _ => self.truncate(value as i64 as u64),
        }
    }

    /// The number that `bits` stand for.
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Self::Float(float) => float.decode(bits),
            _ => self.integer(bits) as f64,
        }
    }

    pub fn integer(self, bits: u64) -> i64 {
        match 64 - self.bits() {
            63 => bits as i64 & 1,
            unused => (bits as i64) << unused >> unused,
        }
    }

    /// The bits of a decimal number, if it is one that the type can hold.
    pub fn parse(self, text: &str) -> Option<u64> {
        if let Self::Float(float) = self {
            return text.parse().ok().map(|value| float.encode(value));
        }
        let value: i128 = match text {
            "true" if self.bits() == 1 => 1,
            "false" if self.bits() == 1 => 0,
            _ => text.parse().ok()?,
        };
        // MLIR's integers have no sign, so both readings are allowed.
        let range = -(1 << (self.bits() - 1))..1 << self.bits();
        range.contains(&value).then(|| self.truncate(value as u64))
    }

    pub fn format(self, bits: u64) -> String {
        match self {
            Self::Float(Float::F64) => format!("{:?}", f64::from_bits(bits)),
            Self::Float(float) => format!("{:?}", float.decode(bits) as f32),
            _ => self.integer(bits).to_string(),
        }
    }
}

impl Float {
    /// The bits of the nearest value.
    pub fn encode(self, value: f64) -> u64 {
        match self {
            Self::F64 => value.to_bits(),
            Self::F32 => (value as f32).to_bits().into(),
            Self::F16 => f16::from_f32(round_to_odd(value)).to_bits().into(),
            Self::BF16 => bf16::from_f32(round_to_odd(value)).to_bits().into(),
            Self::F8E5M2 | Self::F8E4M3FN if value.is_nan() => 0x7f,
            Self::F8E5M2 | Self::F8E4M3FN => {
                // The first code past the finite ones is for all that would round to it.
                let past = if self == Self::F8E5M2 { 0x7c } else { 0x7f };
                let is_beyond = |&code: &u64| {
                    let tie = self.magnitude(code).midpoint(self.magnitude(code + 1));
                    value.abs() > tie || value.abs() == tie && code % 2 == 1
                };
                (0..past).take_while(is_beyond).count() as u64
                    | u64::from(value.is_sign_negative()) << 7
            }
        }
    }

    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::BF16 => bf16::from_bits(bits as u16).into(),
            Self::F8E5M2 => Self::F16.decode(bits << 8),
            Self::F8E4M3FN if bits & 0x7f == 0x7f => f64::NAN,
            Self::F8E4M3FN if bits & 0x80 == 0 => self.magnitude(bits),
            Self::F8E4M3FN => -self.magnitude(bits & 0x7f),
        }
    }

    /// What the low seven bits of an 8-bit float would stand for, if all were finite.
    fn magnitude(self, code: u64) -> f64 {
        let (fraction_bits, bias) = if self == Self::F8E5M2 {
            (2, 15)
        } else {
            (3, 7)
        };
        let exponent = (code >> fraction_bits).max(1);
        (code - ((exponent - 1) << fraction_bits)) as f64
            * 2_f64.powi(exponent as i32 - bias - fraction_bits)
    }
}

/// An f32 that rounds to a narrower float as `value` would. `half`'s own `from_f64` drops the low bits
/// first, and so takes a number just beside a tie for the tie.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if value.is_nan() || f64::from(nearest) == value {
        return nearest;
    }
    let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Index => f.write_str("index"),
            Self::Integer { bits } => write!(f, "i{bits}"),
            Self::Float(Float::BF16) => f.write_str("bf16"),
            Self::Float(Float::F8E5M2) => f.write_str("f8E5M2"),
            Self::Float(Float::F8E4M3FN) => f.write_str("f8E4M3FN"),
            Self::Float(_) => write!(f, "f{}", self.bits()),
            Self::Complex(_) => write!(f, "complex<{}>", self.part()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_finite_16_bit_float_survives_a_round_trip() {
        for float in [Float::F16, Float::BF16] {
            for bits in (0..=0xffff).filter(|&bits| float.decode(bits).is_finite()) {
                assert_eq!(float.encode(float.decode(bits)), bits);
            }
        }
        assert_eq!(Float::F16.decode(0x7bff), 65504.0);
        assert_eq!(Float::F16.encode(0.1), 0x2e66);
        assert_eq!(Float::F16.encode(-1e9), 0xfc00);
        assert_eq!(Float::BF16.encode(0.1), 0x3dcd);
    }

    #[test]
    fn an_8_bit_float_is_the_nearest_and_overflows_as_its_format_says() {
        for (float, largest) in [(Float::F8E5M2, 57344.0), (Float::F8E4M3FN, 448.0)] {
            let finite = Vec::from_iter((0..=0xff).filter(|&bits| float.decode(bits).is_finite()));
            assert!(
                finite
                    .iter()
                    .all(|&bits| float.encode(float.decode(bits)) == bits)
            );
            assert_eq!(float.decode(float.encode(1.03 * largest)), largest);
            assert!(!float.decode(float.encode(1.1 * largest)).is_finite());
        }
        assert_eq!(Float::F8E4M3FN.encode(1.0625), 0x38);
        assert_eq!(Float::F8E4M3FN.encode(1.1875), 0x3a);
    }

    #[test]
    fn a_complex_number_is_written_as_in_python() {
        let complex = Scalar::Complex(Float::F32);
        for (text, written) in [
            ("1.5-2j", "1.5-2.0j"),
            ("3", "3.0+0.0j"),
            ("2i", "0.0+2.0j"),
        ] {
            assert_eq!(
                complex.format_value(&complex.parse_value(text).unwrap()),
                written
            );
        }
        assert_eq!(complex.parse_value("1,2"), None);
    }

    #[test]
    fn a_double_is_rounded_only_once() {
        for float in [Float::F16, Float::BF16] {
            for below in (0..0x7fff).take_while(|&bits| float.decode(bits + 1).is_finite()) {
                let tie = float.decode(below).midpoint(float.decode(below + 1));
                assert_eq!(float.encode(tie.next_down()), below);
                assert_eq!(float.encode(tie), below + (below & 1));
                assert_eq!(float.encode(-tie.next_up()), 0x8000 | (below + 1));
            }
            assert_eq!(float.decode(float.encode(1e300)), f64::INFINITY);
            assert!(float.decode(float.encode(f64::NAN)).is_nan());
        }
    }

    #[test]
    fn integers_are_parsed_within_their_width() {
        let byte = Scalar::Integer { bits: 8 };
        assert_eq!(byte.parse("-128"), Some(0x80));
        assert_eq!(byte.parse("255"), Some(0xff));
        assert_eq!(byte.parse("256"), None);
        assert_eq!(byte.parse("1.5"), None);
        assert_eq!(byte.format(0xff), "-1");
        assert_eq!(Scalar::Index.parse("-1"), Some(u64::MAX));
    }
}
