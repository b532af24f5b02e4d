//! PTX's fundamental types.

use crate::float::Format;

/// Integer widths are in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Predicate,
    Bits(u32),
    Unsigned(u32),
    Signed(u32),
    Float(Format),
    /// Two floats in one register, the first in the low half.
    Packed(Format),
}

impl Type {
    pub const B32: Self = Self::Bits(32);
    pub const B64: Self = Self::Bits(64);

    pub fn from_name(name: &str) -> Option<Self> {
        let width = || match &name[1..] {
            "8" => Some(8),
            "16" => Some(16),
            "32" => Some(32),
            "64" => Some(64),
            _ => None,
        };
        Some(match name {
            "pred" => Self::Predicate,
            "f16" => Self::Float(Format::F16),
            "bf16" => Self::Float(Format::BF16),
            "f32" => Self::Float(Format::F32),
            "f64" => Self::Float(Format::F64),
            "f16x2" => Self::Packed(Format::F16),
            "bf16x2" => Self::Packed(Format::BF16),
            "f32x2" => Self::Packed(Format::F32),
            _ if name.starts_with('b') => Self::Bits(width()?),
            _ if name.starts_with('u') => Self::Unsigned(width()?),
            _ if name.starts_with('s') => Self::Signed(width()?),
            _ => return None,
        })
    }

    pub const fn bits(self) -> u32 {
        match self {
            Self::Predicate => 1,
            Self::Bits(width) | Self::Unsigned(width) | Self::Signed(width) => width,
            Self::Float(format) => format.bits(),
            Self::Packed(format) => 2 * format.bits(),
        }
    }

    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// Whether a value takes two 32-bit rows of the register file.
    pub const fn is_wide(self) -> bool {
        self.bits() > 32
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::Signed(_))
    }

    /// The format of a float, or of each half of a packed pair.
    pub fn format(self) -> Option<Format> {
        match self {
            Self::Float(format) | Self::Packed(format) => Some(format),
            _ => None,
        }
    }

    /// Extends the low bits of `value` to 64, with the sign if the type has one.
    #[inline]
    pub fn extend(self, value: u64) -> u64 {
        let unused = 64 - self.bits();
        if self.is_signed() {
            ((value << unused) as i64 >> unused) as u64
        } else {
            value << unused >> unused
        }
    }

    /// The number that an extended integer of this type stands for.
    #[inline]
    pub fn number(self, value: u64) -> i128 {
        if self.is_signed() {
            (value as i64).into()
        } else {
            value.into()
        }
    }

    /// The integer of this type that is nearest to `number`.
    pub fn saturate(self, number: i128) -> u64 {
        let count = 1i128 << self.bits();
        let least = if self.is_signed() { -count / 2 } else { 0 };
        number.clamp(least, least + count - 1) as u64
    }
}
