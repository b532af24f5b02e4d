//! How to call each nest, and what to hold it against.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::{Sample, Scalar};

/// One function, in each of the ways in which it was compiled.
#[derive(Debug, Serialize, Deserialize)]
pub struct Nest {
    /// Unique in the bundle.
    pub name: String,
    /// The type of each argument's elements, and then of each result. Results are scalars.
    pub elements: Vec<Scalar>,
    /// The loops as they are written, for the host.
    pub reference: Function,
    /// What polyacc makes of them.
    pub compiled: Function,
    /// The same under each `--tile`.
    pub variants: Vec<(String, Function)>,
    /// From the small one up.
    pub inputs: Vec<Input>,
    /// The time model of each SCoP of `compiled`, for the last architecture.
    pub formulas: Vec<Formulas>,
}

/// What [`polyacc_cost::Figures::evaluate`] takes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Formulas {
    /// The names of the kernels.
    pub kernels: Vec<String>,
    /// The formulas.
    pub words: Vec<i64>,
    /// The SCoP's parameters, for each input that decides them.
    pub sizes: BTreeMap<Size, Vec<i64>>,
}

impl Nest {
    /// Its input of that size, if it has one.
    pub fn input(&self, size: Size) -> Option<&Input> {
        self.inputs.iter().find(|input| input.size == size)
    }
}

/// A function of the type of [`polyacc_launcher::TRAMPOLINE`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    /// The library, within the bundle.
    pub library: PathBuf,
    /// Its name there.
    pub symbol: String,
}

/// Which of a nest's inputs is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[value(rename_all = "lower")]
pub enum Size {
    /// For the emulator and the sanitizer.
    Small,
    /// For timing; PolyBench's LARGE.
    Large,
    /// PolyBench's EXTRALARGE.
    ExtraLarge,
}

impl Size {
    /// In ascending order.
    pub const ALL: [Self; 3] = [Self::Small, Self::Large, Self::ExtraLarge];
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Small => "small",
            Self::Large => "large",
            Self::ExtraLarge => "extralarge",
        })
    }
}

/// The arguments of one call.
#[derive(Debug, Serialize, Deserialize)]
pub struct Input {
    /// Which input this is.
    pub size: Size,
    /// The input in words.
    pub description: String,
    /// The arguments.
    pub arguments: Vec<Argument>,
    /// The relative error allowed in each argument and result.
    pub tolerances: Vec<f64>,
    /// Known for the nests of the catalogue, which are also those that PyTorch has versions of.
    pub floors: Option<Floors>,
    /// How fast the call should be.
    pub target: Option<Target>,
}

/// One argument.
#[derive(Debug, Serialize, Deserialize)]
pub enum Argument {
    /// The bits of a scalar.
    Scalar(u64),
    /// A memref.
    Array(Sample),
}

/// The least work that a call takes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Floors {
    /// Each input element read once, and each output element written once.
    pub bytes: i64,
    /// The leading term of the float operations, without the scaling that can be factored out.
    pub flops: i64,
}

/// A speed that is expected on an H100.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    /// Close to the library's.
    Library {
        /// The part of that speed that is needed.
        share: f64,
    },
    /// The same for the whole call, against a version that makes the same copies.
    Program {
        /// The part of that speed that is needed.
        share: f64,
    },
    /// Its copies are close to the link's speed for pinned memory.
    Link {
        /// Those of the copies.
        bytes: i64,
    },
    /// Close to the copy bandwidth.
    Bandwidth {
        /// What the call is held to move.
        bytes: i64,
    },
    /// Faster than a copy of the grid for each sweep.
    CopyPerSweep {
        /// What those copies would read and write.
        bytes: i64,
    },
}
