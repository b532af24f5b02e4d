//! The types of array elements.

use std::fmt;
use std::str::FromStr;

use polyacc_call::abi::{Float, Scalar};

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

impl Element {
    const ALL: [Self; 10] = [I1, I8, I16, I32, I64, Index, F16, Bf16, F32, F64];

    pub fn scalar(self) -> Scalar {
        match self {
            I1 => Scalar::Integer { bits: 1 },
            I8 => Scalar::Integer { bits: 8 },
            I16 => Scalar::Integer { bits: 16 },
            I32 => Scalar::Integer { bits: 32 },
            I64 => Scalar::Integer { bits: 64 },
            Index => Scalar::Index,
            F16 => Scalar::Float(Float::F16),
            Bf16 => Scalar::Float(Float::BF16),
            F32 => Scalar::Float(Float::F32),
            F64 => Scalar::Float(Float::F64),
        }
    }

    pub fn bits(self) -> u32 {
        self.scalar().bits()
    }

    pub fn bytes(self) -> usize {
        self.scalar().size()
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
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.scalar().fmt(f)
    }
}

impl FromStr for Element {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|it| it.to_string() == text);
        known.ok_or(format!("`{text}` is no element type"))
    }
}
