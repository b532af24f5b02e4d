//! The types of the options' values.

use std::fmt;
use std::str::FromStr;

/// Enums whose variants are written as words. Each has the variant of [`OptionError`] of its own name.
macro_rules! choices {
    ($($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)* })*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        $(#[$meta])*
        pub enum $name {
            $($(#[$variant_meta])* $variant,)*
        }

        impl $name {
            pub(super) const NAMES: &[&str] = &[$($word),*];
        }

        impl FromStr for $name {
            type Err = OptionError;

            fn from_str(text: &str) -> Result<Self, OptionError> {
                match text {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(OptionError::$name(text.to_owned())),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $word,)*
                })
            }
        }
    )*};
}

choices! {
    /// What runs the loop nests.
    #[non_exhaustive]
    Target {
        /// An NVIDIA GPU.
        #[default]
        Cuda = "cuda",
        /// The host's cores and vector units, through OpenMP.
        Cpu = "cpu",
    }

    /// What the host runs of a loop nest that the GPU does not.
    #[non_exhaustive]
    Fallback {
        /// The source's loops.
        #[default]
        Original = "original",
        /// The code of [`Target::Cpu`], where its run condition holds.
        Cpu = "cpu",
    }

    /// The level of x86-64 that the CPU target's loops are for.
    #[non_exhaustive]
    Processor {
        /// With AVX2 and FMA.
        #[default]
        V3 = "x86-64-v3",
        /// With AVX-512.
        V4 = "x86-64-v4",
    }

    /// What may be done to floating-point arithmetic.
    #[non_exhaustive]
    FloatMode {
        /// Sums and products may be reassociated, and multiply-adds fused.
        #[default]
        Reorder = "reorder",
        /// `+ - * /` and `sqrt` give the bits that the sequential program gives.
        Strict = "strict",
        /// Also, f32 products may round their operands to TF32, attention may use the online softmax, and
        /// an f32 `exp` may be CUDA's `__expf`.
        Fast = "fast",
    }

    /// Where the arrays of a function live while its kernels run.
    #[non_exhaustive]
    Memory {
        /// Each SCoP copies what it needs to the device, and its results back.
        #[default]
        Copy = "copy",
        /// `memref.alloc` gives managed memory, and kernels work in place on all managed memory.
        Managed = "managed",
    }
}

/// An NVIDIA architecture, written `sm_NN`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch(pub(super) u32);

impl Arch {
    /// The oldest that ptxas 13 takes.
    const OLDEST: u32 = 75;

    /// `sm_NN` for a number `NN`, if that is supported.
    pub fn new(number: u32) -> Result<Self, OptionError> {
        match number {
            Self::OLDEST..1000 => Ok(Self(number)),
            _ => Err(OptionError::Arch(format!("sm_{number}"))),
        }
    }

    /// The `NN` of `sm_NN`.
    pub fn number(self) -> u32 {
        self.0
    }
}

impl FromStr for Arch {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        (text.strip_prefix("sm_"))
            .filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))
            .and_then(|digits| Self::new(digits.parse().ok()?).ok())
            .ok_or_else(|| OptionError::Arch(text.to_owned()))
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "sm_{}", self.0)
    }
}

/// The part of a contraction's output that one block computes, written `ROWSxCOLUMNS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileSize {
    rows: u32,
    columns: u32,
}

impl TileSize {
    const SIDES: [u32; 4] = [16, 32, 64, 128];

    /// The tile of that shape, if each side is 16, 32, 64 or 128.
    pub fn new(rows: u32, columns: u32) -> Result<Self, OptionError> {
        if Self::SIDES.contains(&rows) && Self::SIDES.contains(&columns) {
            Ok(Self { rows, columns })
        } else {
            Err(OptionError::TileSize(format!("{rows}x{columns}")))
        }
    }

    /// Its height.
    pub fn rows(self) -> u32 {
        self.rows
    }

    /// Its width.
    pub fn columns(self) -> u32 {
        self.columns
    }
}

impl FromStr for TileSize {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        let side = |digits: &str| (Self::SIDES.into_iter()).find(|side| side.to_string() == digits);
        (text.split_once('x'))
            .and_then(|(rows, columns)| Self::new(side(rows)?, side(columns)?).ok())
            .ok_or_else(|| OptionError::TileSize(text.to_owned()))
    }
}

impl fmt::Display for TileSize {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{}", self.rows, self.columns)
    }
}

/// Text that is not a value of its option.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OptionError {
    /// Not a [`Target`].
    #[error("`{0}` is not a target: expected `{names}`", names = Target::NAMES.join("` or `"))]
    Target(String),
    /// Not a [`Fallback`].
    #[error("`{0}` is not a fallback: expected `{names}`", names = Fallback::NAMES.join("` or `"))]
    Fallback(String),
    /// Not a [`Processor`].
    #[error("`{0}` is not a processor: expected `{names}`", names = Processor::NAMES.join("` or `"))]
    Processor(String),
    /// Not an [`Arch`].
    #[error("`{0}` is not a supported architecture: expected sm_NN, from sm_75 up")]
    Arch(String),
    /// Not a [`FloatMode`].
    #[error("`{0}` is not a floating-point mode: expected `{names}`", names = FloatMode::NAMES.join("` or `"))]
    FloatMode(String),
    /// Not a [`Memory`].
    #[error("`{0}` is not a kind of memory: expected `{names}`", names = Memory::NAMES.join("` or `"))]
    Memory(String),
    /// Not a tile's size.
    #[error("`{0}` is not a tile size: expected ROWSxCOLUMNS, each one of 16, 32, 64 and 128")]
    TileSize(String),
    /// Not a whole number.
    #[error("`{0}` is not a whole number")]
    Number(String),
    /// Not what the second says.
    #[error("`{0}` is not {1}")]
    Range(String, String),
    /// Not the name of an option.
    #[error("`{0}` is not an option")]
    Unknown(String),
    /// Not a truth value.
    #[error("`{0}` is neither `true` nor `false`")]
    Flag(String),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_supported_tiles_parse() {
        let tile: TileSize = "128x64".parse().unwrap();
        assert_eq!((tile.rows(), tile.columns()), (128, 64));
        for text in ["64", "64x", "8x64", "64x256", "48x64", "+64x64", "64x64x16"] {
            let error = OptionError::TileSize(text.into());
            assert_eq!(text.parse::<TileSize>(), Err(error));
        }
    }

    #[test]
    fn only_supported_architectures_parse() {
        assert_eq!("sm_75".parse(), Ok(Arch(75)));
        for text in ["sm_70", "sm_", "80", "sm_+80", "sm_90a", "sm_99999999999"] {
            assert_eq!(text.parse::<Arch>(), Err(OptionError::Arch(text.into())));
        }
    }
}
