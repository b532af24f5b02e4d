//! The Rust types that stand for MLIR's scalars.

use crate::Complex;
use crate::abi::{Float, Scalar};

/// The bits of an `f16`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct F16(pub u16);

/// The bits of a `bf16`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Bf16(pub u16);

/// A scalar argument or result, or an element of an array.
///
/// MLIR's integers have no sign, so `i32` and `u32` both stand for its `i32`. `bool` is its `i1`, and
/// any 64-bit integer serves as an `index`. A byte also holds the bits of an 8-bit float.
pub trait Element: Copy + Bits {}

/// Not exported, so that no other type can be an [`Element`].
pub trait Bits {
    const KIND: Kind;
    /// A word for each of its parts.
    fn into_words(self) -> Vec<u64>;
    fn from_words(word: impl Fn(usize) -> u64) -> Self;
}

/// An [`Element`] type, as a value.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    pub name: &'static str,
    scalar: Scalar,
}

impl Kind {
    pub fn stands_for(self, wanted: Scalar) -> bool {
        match wanted {
            Scalar::Index => self.scalar == Scalar::Integer { bits: 64 },
            Scalar::Float(_) if wanted.bits() == 8 => self.scalar == Scalar::Integer { bits: 8 },
            _ => self.scalar == wanted,
        }
    }
}

macro_rules! element {
    ($type:ident, $scalar:expr, $into:expr, $from:expr) => {
        impl Element for $type {}

        impl Bits for $type {
            const KIND: Kind = Kind {
                name: stringify!($type),
                scalar: $scalar,
            };

            fn into_words(self) -> Vec<u64> {
                vec![$into(self)]
            }

            fn from_words(word: impl Fn(usize) -> u64) -> Self {
                $from(word(0))
            }
        }
    };
}

macro_rules! integers {
    ($($type:ident),+) => {$(
        element!($type, Scalar::Integer { bits: $type::BITS }, |value| value as u64, |word| word as $type);
    )+};
}

integers!(i8, u8, i16, u16, i32, u32, i64, u64, isize, usize);
element! { bool, Scalar::Integer { bits: 1 }, u64::from, |word| word != 0 }
element! { f64, Scalar::Float(Float::F64), f64::to_bits, f64::from_bits }
element! { f32, Scalar::Float(Float::F32), |x: f32| x.to_bits().into(), |word| f32::from_bits(word as u32) }
element! { F16, Scalar::Float(Float::F16), |x: F16| x.0.into(), |word| F16(word as u16) }
element! { Bf16, Scalar::Float(Float::BF16), |x: Bf16| x.0.into(), |word| Bf16(word as u16) }

macro_rules! complex {
    ($part:ident, $float:ident) => {
        impl Element for Complex<$part> {}

        impl Bits for Complex<$part> {
            const KIND: Kind = Kind {
                name: concat!("Complex<", stringify!($part), ">"),
                scalar: Scalar::Complex(Float::$float),
            };

            fn into_words(self) -> Vec<u64> {
                [self.re.into_words(), self.im.into_words()].concat()
            }

            fn from_words(word: impl Fn(usize) -> u64) -> Self {
                Self::new(
                    $part::from_words(|_| word(0)),
                    $part::from_words(|_| word(1)),
                )
            }
        }
    };
}

complex!(f32, F32);
complex!(f64, F64);
