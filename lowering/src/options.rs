//! The options of the pipeline, and their text form in MLIR's pass options.

use std::ffi::OsString;
use std::fmt::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::str::FromStr;

/// What steers a compilation. Each pass reads the part that concerns it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The architectures to make kernels for.
    pub archs: Vec<Arch>,
    /// What may be done to floating-point arithmetic.
    pub fp: FloatMode,
    /// The estimated number of operations below which a SCoP stays on the host.
    pub min_compute: u64,
    /// The one function to offload; `None` is all of them.
    pub only: Option<String>,
    /// The CUDA toolkit with ptxas and libdevice; `None` searches for one.
    pub toolkit: Option<PathBuf>,
    /// The number of operations that isl may spend on each phase.
    pub isl_budget: u64,
    /// Whether public functions also get an `_mlir_ciface_NAME`.
    pub c_interface: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            archs: vec![Arch(80), Arch(90)],
            fp: FloatMode::Reorder,
            min_compute: 4_000_000,
            only: None,
            toolkit: None,
            isl_budget: 3_000_000,
            c_interface: true,
        }
    }
}

/// An NVIDIA architecture, written `sm_NN`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch(u32);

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

/// What may be done to floating-point arithmetic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FloatMode {
    /// Sums and products may be reassociated, and multiply-adds fused.
    #[default]
    Reorder,
    /// `+ - * /` and `sqrt` give the bits that the sequential program gives.
    Strict,
}

impl FromStr for FloatMode {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        match text {
            "reorder" => Ok(Self::Reorder),
            "strict" => Ok(Self::Strict),
            _ => Err(OptionError::FloatMode(text.to_owned())),
        }
    }
}

impl fmt::Display for FloatMode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Reorder => "reorder",
            Self::Strict => "strict",
        })
    }
}

/// Text that is not a value of its option.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OptionError {
    /// Not an [`Arch`].
    #[error("`{0}` is not a supported architecture: expected sm_NN, from sm_75 up")]
    Arch(String),
    /// Not a [`FloatMode`].
    #[error("`{0}` is not a floating-point mode: expected `reorder` or `strict`")]
    FloatMode(String),
    /// Not a whole number.
    #[error("`{0}` is not a whole number")]
    Number(String),
    /// Not a truth value.
    #[error("`{0}` is neither `true` nor `false`")]
    Flag(String),
}

/// A field of [`Options`] as a pass option.
pub(crate) struct Key {
    pub name: &'static str,
    pub help: &'static str,
    /// Prints the field; an empty string if it is not set.
    pub get: fn(&Options) -> String,
    pub set: fn(&mut Options, &str) -> Result<(), OptionError>,
}

pub(crate) const ARCH: Key = Key {
    name: "arch",
    help: "Architectures to make kernels for (default sm_80,sm_90)",
    get: |options| Vec::from_iter(options.archs.iter().map(Arch::to_string)).join(","),
    set: |options, text| {
        options.archs.clear();
        for arch in text.split(',').map(str::parse) {
            let arch = arch?;
            // The last mention counts: products with one image take the last architecture.
            options.archs.retain(|&earlier| earlier != arch);
            options.archs.push(arch);
        }
        Ok(())
    },
};

pub(crate) const FP: Key = Key {
    name: "fp",
    help: "reorder (default): reassociate and fuse; strict: keep the sequential program's bits",
    get: |options| options.fp.to_string(),
    set: |options, text| text.parse().map(|fp| options.fp = fp),
};

pub(crate) const MIN_COMPUTE: Key = Key {
    name: "min-compute",
    help: "Estimated operations below which a SCoP stays on the host (0: always offload)",
    get: |options| options.min_compute.to_string(),
    set: |options, text| number(text).map(|count| options.min_compute = count),
};

pub(crate) const ONLY: Key = Key {
    name: "only",
    help: "Offload this function alone",
    get: |options| escape(options.only.as_deref().unwrap_or_default().as_bytes()),
    set: |options, text| {
        options.only = Some(String::from_utf8_lossy(&unescape(text)).into_owned());
        Ok(())
    },
};

pub(crate) const TOOLKIT: Key = Key {
    name: "toolkit",
    help: "The CUDA toolkit with ptxas and libdevice (default: search for one)",
    get: |options| {
        escape(
            options
                .toolkit
                .clone()
                .unwrap_or_default()
                .as_os_str()
                .as_bytes(),
        )
    },
    set: |options, text| {
        options.toolkit = Some(OsString::from_vec(unescape(text)).into());
        Ok(())
    },
};

pub(crate) const ISL_BUDGET: Key = Key {
    name: "isl-budget",
    help: "Operations that isl may spend on each phase",
    get: |options| options.isl_budget.to_string(),
    set: |options, text| number(text).map(|count| options.isl_budget = count),
};

pub(crate) const C_INTERFACE: Key = Key {
    name: "c-interface",
    help: "Give each public function an _mlir_ciface_NAME (default true)",
    get: |options| options.c_interface.to_string(),
    set: |options, text| {
        options.c_interface = match text {
            "true" | "1" => true,
            "false" | "0" => false,
            _ => return Err(OptionError::Flag(text.to_owned())),
        };
        Ok(())
    },
};

/// Every option, which is what the whole pipeline takes.
pub(crate) const KEYS: &[Key] = &[
    ARCH,
    FP,
    MIN_COMPUTE,
    ONLY,
    TOOLKIT,
    ISL_BUDGET,
    C_INTERFACE,
];

impl Options {
    /// The defaults, changed by the pass options that were set.
    pub(crate) fn from_settings(settings: &[(&str, String)]) -> Result<Self, String> {
        let mut options = Self::default();
        for key in KEYS {
            for (name, text) in settings.iter().filter(|(name, _)| *name == key.name) {
                (key.set)(&mut options, text).map_err(|error| format!("{name}: {error}"))?;
            }
        }
        Ok(options)
    }
}

fn number(text: &str) -> Result<u64, OptionError> {
    (text.parse()).map_err(|_| OptionError::Number(text.to_owned()))
}

/// Percent-encodes a name or a path, since MLIR's pipeline syntax cannot quote every character.
fn escape(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, &byte| {
        if byte.is_ascii_alphanumeric() || b"_-./+$".contains(&byte) {
            text.push(byte.into());
        } else {
            let _ = write!(text, "%{byte:02X}");
        }
        text
    })
}

/// Undoes [`escape`]. A `%` that no two hexadecimal digits follow stands for itself.
fn unescape(text: &str) -> Vec<u8> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let code = (piece.get(..2)).filter(|code| code.bytes().all(|b| b.is_ascii_hexdigit()));
        let (byte, rest) = match code.and_then(|code| u8::from_str_radix(code, 16).ok()) {
            Some(byte) => (byte, &piece[2..]),
            None => (b'%', piece),
        };
        bytes.push(byte);
        bytes.extend(rest.bytes());
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_survive_their_text_form() {
        let options = Options {
            archs: vec![Arch(120), Arch(75)],
            fp: FloatMode::Strict,
            min_compute: 0,
            only: Some("a b},cse{\"é%41".into()),
            toolkit: Some(OsString::from_vec(b"/opt/my cuda/\xff".into()).into()),
            isl_budget: 7,
            c_interface: false,
        };
        let settings: Vec<_> = KEYS
            .iter()
            .map(|key| (key.name, (key.get)(&options)))
            .collect();
        assert!(
            settings
                .iter()
                .all(|(_, text)| !text.contains([' ', '{', '}', '"']))
        );
        assert_eq!(Options::from_settings(&settings), Ok(options));
    }

    #[test]
    fn only_supported_architectures_parse() {
        assert_eq!("sm_75".parse(), Ok(Arch(75)));
        for text in ["sm_70", "sm_", "80", "sm_+80", "sm_90a", "sm_99999999999"] {
            assert_eq!(text.parse::<Arch>(), Err(OptionError::Arch(text.into())));
        }
    }
}
