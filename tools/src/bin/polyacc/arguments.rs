//! The command line.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::builder::{
    OsStringValueParser, PathBufValueParser, PossibleValuesParser, TypedValueParser,
};
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use clap_complete::Shell;
use polyacc::explain::Detail;
use polyacc::{Arch, Card, Product};

use crate::settings::Settings;

const EXAMPLES: &str = "\
Examples:
  polyacc compile kernel.mlir -o libkernel.so
  polyacc explain kernel.mlir
  polyacc verify kernel.mlir
  polyacc run kernel.mlir --entry sum --arg 0=1000 --arg 1=x.npy

Exit status: 0 success, 1 bad input or a failed check, 2 bad usage.";

/// Compiles affine loop nests in MLIR for NVIDIA GPUs.
#[derive(Parser)]
#[command(name = "polyacc", version)]
#[command(after_help = EXAMPLES)]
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
    /// Compile a file and call one of its functions, on numbers and .npy files
    Run {
        #[command(flatten)]
        input: Input,
        /// The function to call
        #[arg(long, value_name = "NAME", default_value = "main")]
        entry: String,
        /// Give an argument, counted from 0: a number, or a .npy file for an array
        #[arg(long = "arg", value_name = "POSITION=VALUE", value_parser = positioned())]
        arguments: Vec<(usize, OsString)>,
        /// Write argN.npy for each array that is written to, and resultN.npy for each result
        #[arg(short, long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
        out: Option<PathBuf>,
        #[command(flatten)]
        execution: Execution,
    },
    /// Compare a compiled function with MLIR's own lowering, on given or made-up arguments
    Verify {
        #[command(flatten)]
        input: Input,
        /// The function to check [default: --only's, else the public one with the deepest nest]
        #[arg(long, value_name = "NAME")]
        entry: Option<String>,
        /// Fix an argument, counted from 0: a number, or a .npy file for an array. Others grow to suit
        #[arg(long = "arg", value_name = "POSITION=VALUE", value_parser = positioned())]
        arguments: Vec<(usize, OsString)>,
        #[command(flatten)]
        execution: Execution,
    },
    /// Tell what is offloaded and how, and why each other loop is not
    Explain {
        #[command(flatten)]
        input: Input,
        /// Estimate a call with this argument, counted from 0: a number, or a shape such as 512x512
        #[arg(long = "arg", value_name = "POSITION=VALUE", value_parser = positioned())]
        arguments: Vec<(usize, OsString)>,
        /// The function that takes those arguments [default: each that they fit]
        #[arg(long, value_name = "NAME")]
        entry: Option<String>,
        /// The card to estimate for, and the default --arch [default: that of the last --arch]
        #[arg(long, value_name = "NAME", ignore_case = true, value_parser = cards())]
        card: Option<Card>,
        /// What to print
        #[arg(long, value_enum, default_value_t = Format::Text)]
        format: Format,
        /// What to show beyond the summary; may be repeated
        #[arg(long, value_name = "PART", value_delimiter = ',', value_parser = details())]
        show: Vec<Vec<Detail>>,
        /// For the Python package: the text of the file that locations call NAME; may be repeated
        #[arg(long = "source", value_name = "NAME=PATH", hide = true, value_parser = original)]
        originals: Vec<(String, PathBuf)>,
    },
    /// Time the model's best few candidates on the GPU, and write the winners for --tuning
    Tune {
        #[command(flatten)]
        input: Input,
        /// The function to tune [default: --only's, else the public one with the deepest nest]
        #[arg(long, value_name = "NAME")]
        entry: Option<String>,
        /// Fix an argument, counted from 0: a number, or a shape such as 512x512
        #[arg(long = "arg", value_name = "POSITION=VALUE", value_parser = positioned())]
        arguments: Vec<(usize, OsString)>,
        /// Where the candidates run
        #[arg(long, value_enum, default_value_t = Ranking::Cuda)]
        device: Ranking,
        /// The file to write
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
    },
    /// Measure this machine's host and its link to the GPU, and save the rates for compiled programs
    Calibrate,
    /// Run a program of the CUDA driver API on the checking emulator
    Emulate {
        /// The card to play [default: those of POLYACC_EMULATOR_ARCH, else sm_90]
        #[arg(long, value_name = "sm_NN")]
        arch: Option<Arch>,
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
    /// Print the script that completes polyacc's commands in a shell
    Completions {
        /// The shell
        shell: Shell,
    },
    /// For the Python package: write a library of trampolines, and print its manifest as JSON
    #[command(hide = true)]
    PythonLibrary {
        #[command(flatten)]
        input: Input,
        /// The file to write
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
    },
    /// For the Python package: print the architecture of the first GPU
    #[command(hide = true)]
    PythonArch,
}

/// The card that the emulator plays unless `--arch` names one.
pub const EMULATED_ARCH: &str = "sm_90";

/// A file and how to compile it.
#[derive(Args)]
pub struct Input {
    /// MLIR text or bytecode, or - for standard input
    pub file: PathBuf,
    /// What messages call standard input
    #[arg(long, hide = true, default_value = "<stdin>")]
    pub stdin_name: String,
    #[command(flatten)]
    pub settings: Settings,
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

#[derive(Clone, Copy, ValueEnum)]
pub enum Ranking {
    /// The GPU, which times them
    Cuda,
    /// The emulator, which only ranks them by its counters
    Emulator,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// A summary, and what --show adds
    Text,
    /// Everything, but the dependences only with --show
    Json,
    /// The trees that --schedule reads
    Schedule,
    /// One page with the source, the trees, a timeline and a roofline
    Html,
}

fn cards() -> impl TypedValueParser<Value = Card> {
    PossibleValuesParser::new(Card::names()).try_map(|name| name.parse::<Card>())
}

fn details() -> impl TypedValueParser<Value = Vec<Detail>> {
    let names =
        PossibleValuesParser::new(Detail::NAMES.iter().map(|(_, name)| name).chain(&["all"]));
    names.map(|wanted| {
        let chosen = Detail::NAMES
            .iter()
            .filter(|(_, name)| wanted == "all" || wanted == *name);
        chosen.map(|&(detail, _)| detail).collect::<Vec<_>>()
    })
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

/// The name is the user's, and may hold a `=`.
fn original(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, path) = text.rsplit_once('=').ok_or("expected NAME=PATH")?;
    Ok((name.to_owned(), path.into()))
}

fn positioned() -> impl TypedValueParser<Value = (usize, OsString)> {
    OsStringValueParser::new().try_map(argument)
}

/// The value may be a path, and so any bytes.
fn argument(text: OsString) -> Result<(usize, OsString), &'static str> {
    let mut parts = text
        .as_bytes()
        .splitn(2, |&byte| byte == b'=')
        .map(OsStr::from_bytes);
    let position = parts
        .next()
        .and_then(|digits| digits.to_str()?.parse().ok());
    (position.zip(parts.next().map(OsStr::to_owned)))
        .ok_or("expected a position from 0 and a value, as in 0=512")
}
