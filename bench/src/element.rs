//! The types of scalars, and their bits.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What corrects the exponent's bias when the fields of an f16 stand in their places in an f32.
const HALF_BIAS: f64 = (1_u128 << 112) as f64;

/// A scalar type.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "MLIR's own names")]
pub enum Element {
    Integer { bytes: usize },
    BF16,
    F16,
    F32,
    F64,
}

impl Element {
    /// The type that MLIR spells so.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "bf16" => Self::BF16,
            "f16" => Self::F16,
            "f32" => Self::F32,
            "f64" => Self::F64,
            "index" => Self::Integer { bytes: 8 },
            _ => {
                let bits: usize = name.strip_prefix('i')?.parse().ok()?;
                Self::Integer {
                    bytes: bits.div_ceil(8).next_power_of_two(),
                }
            }
        })
    }

    /// Its size in memory.
    pub fn bytes(self) -> usize {
        match self {
            Self::Integer { bytes } => bytes,
            Self::BF16 | Self::F16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The bits of the element at `position` of a buffer.
    pub fn read(self, buffer: &[u8], position: usize) -> u64 {
        let mut word = [0; 8];
        word[..self.bytes()].copy_from_slice(&buffer[position * self.bytes()..][..self.bytes()]);
        u64::from_le_bytes(word)
    }

    pub(crate) fn write(self, buffer: &mut [u8], position: usize, bits: u64) {
        buffer[position * self.bytes()..][..self.bytes()]
            .copy_from_slice(&bits.to_le_bytes()[..self.bytes()]);
    }

    /// The bits of a number close to `value`, which is within the type's range.
    pub fn encode(self, value: f64) -> u64 {
        let single = |value: f64| u64::from((value as f32).to_bits());
        match self {
            Self::F64 => value.to_bits(),
            Self::F32 => single(value),
            Self::BF16 => single(value) >> 16,
            Self::F16 => {
                let bits = single(value / HALF_BIAS);
                bits >> 16 & 0x8000 | bits >> 13 & 0x7fff
            }
            Self::Integer { .. } => value as i64 as u64,
        }
    }

    /// The number that `bits` stand for.
    pub fn decode(self, bits: u64) -> f64 {
        let single = |bits: u64| f64::from(f32::from_bits(bits as u32));
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => single(bits),
            Self::BF16 => single(bits << 16),
            Self::F16 if bits & 0x7c00 == 0x7c00 => f64::NAN,
            Self::F16 => single((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * HALF_BIAS,
            Self::Integer { .. } => bits as f64,
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Integer { bytes } => write!(f, "i{}", 8 * bytes),
            Self::BF16 => f.write_str("bf16"),
            Self::F16 => f.write_str("f16"),
            Self::F32 => f.write_str("f32"),
            Self::F64 => f.write_str("f64"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_are_encoded_and_decoded() {
        let bits = [0x3c00, 0xc100, 0x7bff, 0x0001];
        let values = [1.0, -2.5, 65504.0, 2_f64.powi(-24)];
        assert_eq!(bits.map(|bits| Element::F16.decode(bits)), values);
        assert_eq!(values.map(|value| Element::F16.encode(value)), bits);
    }
}
