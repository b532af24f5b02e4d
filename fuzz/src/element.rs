//! The types of array elements, and their bits.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Element {
    I1,
    I8,
    I16,
    I32,
    I64,
    Index,
    F16,
    Bf16,
    F32,
    F64,
}

use Element::*;

const NAMES: [(Element, &str); 10] = [
    (I1, "i1"),
    (I8, "i8"),
    (I16, "i16"),
    (I32, "i32"),
    (I64, "i64"),
    (Index, "index"),
    (F16, "f16"),
    (Bf16, "bf16"),
    (F32, "f32"),
    (F64, "f64"),
];

impl Element {
    pub fn bits(self) -> u32 {
        match self {
            I1 => 1,
            I8 => 8,
            I16 | F16 | Bf16 => 16,
            I32 | F32 => 32,
            I64 | Index | F64 => 64,
        }
    }

    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// The stored bits of a float's significand.
    pub fn fraction_bits(self) -> Option<u32> {
        match self {
            F16 => Some(10),
            Bf16 => Some(7),
            F32 => Some(23),
            F64 => Some(52),
            _ => None,
        }
    }

    pub fn is_float(self) -> bool {
        self.fraction_bits().is_some()
    }

    /// Rounds toward zero. The value must be in the type's range.
    pub fn encode(self, value: f64) -> u64 {
        let single = u64::from((value as f32).to_bits());
        match self {
            F64 => value.to_bits(),
            F32 => single,
            Bf16 => single >> 16,
            F16 if value.abs() < 2f64.powi(-14) => 0,
            F16 => (single >> 31) << 15 | (((single & 0x7fff_ffff) >> 13) - (112 << 10)),
            _ => value as i64 as u64 & (u64::MAX >> (64 - self.bits())),
        }
    }

    pub fn decode(self, bits: u64) -> f64 {
        match self {
            F64 => f64::from_bits(bits),
            F32 => f32::from_bits(bits as u32).into(),
            Bf16 => F32.decode(bits << 16),
            F16 if bits & 0x7c00 == 0x7c00 => {
                F32.decode((bits >> 15) << 31 | 0xff << 23 | (bits & 0x3ff))
            }
            F16 => F32.decode((bits >> 15) << 31 | (bits & 0x7fff) << 13) * 2f64.powi(112),
            I1 => bits as f64,
            _ => ((bits << (64 - self.bits())) as i64 >> (64 - self.bits())) as f64,
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(NAMES[*self as usize].1)
    }
}

impl FromStr for Element {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = NAMES.iter().find(|(_, name)| *name == text);
        Ok(known.ok_or(format!("`{text}` is no element type"))?.0)
    }
}
