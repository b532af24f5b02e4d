//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use polyacc::{Arch, FloatMode, Options, Product};

/// Compiles affine loop nests in MLIR for NVIDIA GPUs.
#[derive(Parser)]
#[command(name = "polyacc", version)]
#[command(after_help = "Exit status: 0 success, 1 bad input or a failed check, 2 bad usage.")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compile a file to a library, an object, a header or device code
    Compile {
        #[command(flatten)]
        input: Input,
        /// The file to write. Its extension picks the product: .so .o .h .cubin .ptx .ll .mlir
        #[arg(short, long, value_name = "OUT", value_parser = PathBufValueParser::new().try_map(output))]
        output: (PathBuf, Product),
    },
    /// Compile a file and call a function that takes no arguments
    Run {
        #[command(flatten)]
        input: Input,
        /// The function to call
        #[arg(long, value_name = "NAME", default_value = "main")]
        entry: String,
        #[command(flatten)]
        execution: Execution,
    },
    /// Compare a compiled function with MLIR's own lowering, on made-up arguments
    Verify {
        #[command(flatten)]
        input: Input,
        /// The function to check [default: --only's, else the public one with the deepest nest]
        #[arg(long, value_name = "NAME")]
        entry: Option<String>,
        /// Fix a scalar argument, counted from 0. Arrays grow to suit
        #[arg(long = "arg", value_name = "POSITION=VALUE", value_parser = argument)]
        arguments: Vec<(usize, String)>,
        #[command(flatten)]
        execution: Execution,
    },
    /// Run a program of the CUDA driver API on the checking emulator
    Emulate {
        /// The card to play
        #[arg(long, value_name = "sm_NN", default_value = EMULATED_ARCH)]
        arch: Arch,
        /// Write the launches and counters to this file, as JSON
        #[arg(long, value_name = "R.json")]
        report: Option<PathBuf>,
        /// The program
        program: OsString,
        /// Its arguments
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Write the runtime archive and header, for linking a .o
    Runtime {
        /// The folder to write into
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
    },
    /// Show which tools and devices were found, and how to get the rest
    Doctor,
}

/// The card that the emulator plays unless `--arch` names one.
pub const EMULATED_ARCH: &str = "sm_90";

/// A file and how to compile it.
#[derive(Args)]
pub struct Input {
    /// MLIR text or bytecode, or - for standard input
    pub file: PathBuf,
    /// An architecture to make kernels for; may be repeated [default: sm_80 and sm_90, or the device's]
    #[arg(long = "arch", value_name = "sm_NN", value_delimiter = ',')]
    pub archs: Vec<Arch>,
    /// Whether sums and products may be reassociated, and multiply-adds fused
    #[arg(long, value_name = "reorder|strict", default_value_t)]
    fp: FloatMode,
    /// The estimated operations below which a call stays on the host (0: always offload)
    #[arg(long, value_name = "N", default_value_t = Options::default().min_compute)]
    min_compute: u64,
    /// Offload this function alone
    #[arg(long, value_name = "FUNCTION")]
    only: Option<String>,
    /// How arrays reach the device
    #[arg(long, value_parser = ["copy"], default_value = "copy")]
    memory: String,
    /// What to compile for
    #[arg(long, value_parser = ["cuda"], default_value = "cuda")]
    target: String,
}

impl Input {
    /// `device` is the architecture to use if none was named.
    pub fn options(&self, device: Option<Arch>) -> Options {
        let mut options = Options::default();
        if !self.archs.is_empty() {
            options.archs.clone_from(&self.archs);
        } else if let Some(arch) = device {
            options.archs = vec![arch];
        }
        options.fp = self.fp;
        options.min_compute = self.min_compute;
        options.only.clone_from(&self.only);
        options
    }
}

/// Where to run, and what to record.
#[derive(Args)]
pub struct Execution {
    /// Where kernels run
    #[arg(long, value_enum, default_value_t = DeviceChoice::Auto)]
    pub device: DeviceChoice,
    /// Write the launches, transfers and counters to this file, as JSON
    #[arg(long, value_name = "R.json")]
    pub report: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DeviceChoice {
    /// The GPU, else the emulator
    Auto,
    /// The GPU
    Cuda,
    /// The checking emulator, as the last --arch or an sm_90
    Emulator,
    /// Hide every driver, so that the host version runs
    None,
}

fn output(path: PathBuf) -> Result<(PathBuf, Product), String> {
    let known = || {
        Vec::from_iter(
            Product::EXTENSIONS
                .iter()
                .map(|(_, known)| format!(".{known}")),
        )
    };
    match Product::for_path(&path) {
        Some(product) => Ok((path, product)),
        None => Err(format!(
            "the extension must be one of {}",
            known().join(" ")
        )),
    }
}

fn argument(text: &str) -> Result<(usize, String), &'static str> {
    text.split_once('=')
        .and_then(|(position, value)| Some((position.parse().ok()?, value.to_owned())))
        .ok_or("expected a position from 0 and a value, as in 0=512")
}
