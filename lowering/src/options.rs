//! The options of the pipeline, and their text form in MLIR's pass options.

mod steering;

pub(crate) use steering::{
    BLOCK_SIZE, DISABLE, EXPLAIN, SCHEDULE, SHARED_BYTES, TIME_TILE, WAVEFRONT_TILE,
};

use polyacc_polyhedral::gpu::Strategy;
use std::ffi::OsString;
use std::fmt::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// What steers a compilation. Each pass reads the part that concerns it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// What runs the loop nests.
    pub target: Target,
    /// The architectures to make kernels for.
    pub archs: Vec<Arch>,
    /// What may be done to floating-point arithmetic.
    pub fp: FloatMode,
    /// The estimated number of operations below which a SCoP stays on the host.
    pub min_compute: u64,
    /// The block tile of every contraction; `None` leaves the choice to the mapper.
    pub tile: Option<TileSize>,
    /// The threads of a block whose strategy does not fix them: a power of two from 32 to 1024.
    pub block_size: Option<u32>,
    /// The side of a solver's or a recurrence's tiles: a power of two from 4 to 128.
    pub wavefront_tile: Option<u32>,
    /// The most steps of a stencil in one launch, from 2 to 64.
    pub time_tile: Option<u32>,
    /// The most shared memory that a block's tiles may take, in bytes.
    pub shared_bytes: Option<u32>,
    /// The strategies that the mapper does not try.
    pub disabled: Vec<Strategy>,
    /// A file of schedule trees, which replace the scheduler's.
    pub schedule: Option<PathBuf>,
    /// Whether remarks tell what was done with each SCoP, and why each loop is sequential.
    pub explain: bool,
    /// Where the arrays of a function live while its kernels run.
    pub memory: Memory,
    /// Whether kernels do without wide loads, and so take any dense buffer of the caller's in place.
    pub unaligned: bool,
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
            target: Target::Cuda,
            archs: vec![Arch(80), Arch(90)],
            fp: FloatMode::Reorder,
            min_compute: 4_000_000,
            tile: None,
            block_size: None,
            wavefront_tile: None,
            time_tile: None,
            shared_bytes: None,
            disabled: Vec::new(),
            schedule: None,
            explain: false,
            memory: Memory::Copy,
            unaligned: false,
            only: None,
            toolkit: None,
            isl_budget: 3_000_000,
            c_interface: true,
        }
    }
}

/// What runs the loop nests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// An NVIDIA GPU.
    #[default]
    Cuda,
    /// The host's cores and vector units, through OpenMP.
    Cpu,
}

impl FromStr for Target {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        match text {
            "cuda" => Ok(Self::Cuda),
            "cpu" => Ok(Self::Cpu),
            _ => Err(OptionError::Target(text.to_owned())),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Cuda => "cuda",
            Self::Cpu => "cpu",
        })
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

/// Where the arrays of a function live while its kernels run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Memory {
    /// Each SCoP copies what it needs to the device, and its results back.
    #[default]
    Copy,
    /// `memref.alloc` gives managed memory, and kernels work in place on all managed memory.
    Managed,
}

impl FromStr for Memory {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Self, OptionError> {
        match text {
            "copy" => Ok(Self::Copy),
            "managed" => Ok(Self::Managed),
            _ => Err(OptionError::Memory(text.to_owned())),
        }
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Copy => "copy",
            Self::Managed => "managed",
        })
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
    #[error("`{0}` is not a target: expected `cuda` or `cpu`")]
    Target(String),
    /// Not an [`Arch`].
    #[error("`{0}` is not a supported architecture: expected sm_NN, from sm_75 up")]
    Arch(String),
    /// Not a [`FloatMode`].
    #[error("`{0}` is not a floating-point mode: expected `reorder` or `strict`")]
    FloatMode(String),
    /// Not a [`Memory`].
    #[error("`{0}` is not a kind of memory: expected `copy` or `managed`")]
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

/// A field of [`Options`] as a pass option.
pub(crate) struct Key {
    pub name: &'static str,
    pub help: &'static str,
    /// Prints the field; an empty string if it is not set.
    pub get: fn(&Options) -> String,
    pub set: fn(&mut Options, &str) -> Result<(), OptionError>,
}

pub(crate) const TARGET: Key = Key {
    name: "target",
    help: "cuda (default): run nests on a GPU; cpu: on the host's cores, through OpenMP",
    get: |options| options.target.to_string(),
    set: |options, text| text.parse().map(|target| options.target = target),
};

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

pub(crate) const TILE: Key = Key {
    name: "tile",
    help: "ROWSxCOLUMNS of a contraction's block tile, each 16, 32, 64 or 128 (default: chosen)",
    get: |options| (options.tile).map_or_else(String::new, |tile| tile.to_string()),
    set: |options, text| text.parse().map(|tile| options.tile = Some(tile)),
};

pub(crate) const MEMORY: Key = Key {
    name: "memory",
    help: "copy (default): copy arrays for each SCoP; managed: allocate and use managed memory",
    get: |options| options.memory.to_string(),
    set: |options, text| text.parse().map(|memory| options.memory = memory),
};

pub(crate) const UNALIGNED: Key = Key {
    name: "unaligned",
    help: "Do without wide loads, so that any dense device buffer is used in place (default false)",
    get: |options| options.unaligned.to_string(),
    set: |options, text| flag(text).map(|on| options.unaligned = on),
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
    get: |options| path_text(options.toolkit.as_deref()),
    set: |options, text| {
        options.toolkit = Some(path(text));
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
    set: |options, text| flag(text).map(|on| options.c_interface = on),
};

/// Every option, which is what the whole pipeline takes.
pub(crate) const KEYS: &[Key] = &[
    TARGET,
    ARCH,
    FP,
    MIN_COMPUTE,
    TILE,
    BLOCK_SIZE,
    WAVEFRONT_TILE,
    TIME_TILE,
    SHARED_BYTES,
    DISABLE,
    SCHEDULE,
    EXPLAIN,
    MEMORY,
    UNALIGNED,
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

fn flag(text: &str) -> Result<bool, OptionError> {
    match text {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(OptionError::Flag(text.to_owned())),
    }
}

fn path_text(path: Option<&Path>) -> String {
    path.map_or_else(String::new, |path| escape(path.as_os_str().as_bytes()))
}

fn path(text: &str) -> PathBuf {
    OsString::from_vec(unescape(text)).into()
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
            target: Target::Cpu,
            archs: vec![Arch(120), Arch(75)],
            fp: FloatMode::Strict,
            min_compute: 0,
            tile: TileSize::new(128, 16).ok(),
            block_size: Some(64),
            wavefront_tile: Some(16),
            time_tile: Some(3),
            shared_bytes: Some(0),
            disabled: vec![Strategy::SplitK, Strategy::Stencil],
            schedule: Some("my trees.yaml".into()),
            explain: true,
            memory: Memory::Managed,
            unaligned: true,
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
