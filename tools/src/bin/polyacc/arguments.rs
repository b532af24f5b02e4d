//! The command line.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{
    OsStringValueParser, PathBufValueParser, PossibleValuesParser, TypedValueParser,
};
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use clap_complete::Shell;
use polyacc::explain::Detail;
use polyacc::{Arch, FloatMode, Memory, OptionError, Options, Product, Strategy, Target, TileSize};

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
    /// Compare a compiled function with MLIR's own lowering, on made-up arguments
    Verify {
        #[command(flatten)]
        input: Input,
        /// The function to check [default: --only's, else the public one with the deepest nest]
        #[arg(long, value_name = "NAME")]
        entry: Option<String>,
        /// Fix a scalar argument, counted from 0. Arrays grow to suit
        #[arg(long = "arg", value_name = "POSITION=VALUE", value_parser = positioned())]
        arguments: Vec<(usize, OsString)>,
        #[command(flatten)]
        execution: Execution,
    },
    /// Tell what is offloaded and how, and why each other loop is not
    Explain {
        #[command(flatten)]
        input: Input,
        /// What to print
        #[arg(long, value_enum, default_value_t = Format::Text)]
        format: Format,
        /// What to show beyond the summary; may be repeated
        #[arg(long, value_name = "PART", value_delimiter = ',', value_parser = details())]
        show: Vec<Vec<Detail>>,
    },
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
    #[arg(long, default_value_t, value_parser = one_of::<FloatMode>(["reorder", "strict"]))]
    fp: FloatMode,
    /// The estimated operations below which a call stays on the host (0: always offload)
    #[arg(long, value_name = "N", default_value_t = Options::default().min_compute)]
    min_compute: u64,
    /// A contraction's block tile; each side is 16, 32, 64 or 128 [default: chosen for each]
    #[arg(long, value_name = "ROWSxCOLUMNS")]
    tile: Option<TileSize>,
    /// The threads of a block whose strategy does not fix them: 32, 64, ... 1024 [default: chosen for each]
    #[arg(long, value_name = "N", value_parser = option("block-size", |options| options.block_size))]
    block_size: Option<u32>,
    /// The side of a solver's or a recurrence's tiles: 4, 8, ... 128 [default: 32]
    #[arg(long, value_name = "N", value_parser = option("wavefront-tile", |options| options.wavefront_tile))]
    wavefront_tile: Option<u32>,
    /// The most steps of a stencil in one launch, from 2 to 64 [default: chosen for each]
    #[arg(long, value_name = "N", value_parser = option("time-tile", |options| options.time_tile))]
    time_tile: Option<u32>,
    /// The most shared memory for a block's tiles [default: what every card of the architecture has]
    #[arg(long, value_name = "BYTES")]
    shared_bytes: Option<u32>,
    /// A strategy that the mapper does not try; may be repeated
    #[arg(long = "disable", value_name = "STRATEGY", value_delimiter = ',', value_parser = strategy())]
    disabled: Vec<Strategy>,
    /// Schedule trees to use, as `explain --format schedule` prints them
    #[arg(long, value_name = "FILE")]
    schedule: Option<PathBuf>,
    /// Offload this function alone
    #[arg(long, value_name = "FUNCTION")]
    only: Option<String>,
    /// Whether arrays are copied to the device, or allocated in managed memory and used in place
    #[arg(long, default_value_t, value_parser = one_of::<Memory>(["copy", "managed"]))]
    memory: Memory,
    /// Make kernels that take any dense device buffer in place, at the price of wide loads
    #[arg(long)]
    unaligned: bool,
    /// What to compile for
    #[arg(long, default_value_t, value_parser = one_of::<Target>(["cuda", "cpu"]))]
    pub target: Target,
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
        options.target = self.target;
        options.fp = self.fp;
        options.min_compute = self.min_compute;
        options.tile = self.tile;
        options.block_size = self.block_size;
        options.wavefront_tile = self.wavefront_tile;
        options.time_tile = self.time_tile;
        options.shared_bytes = self.shared_bytes;
        options.disabled.clone_from(&self.disabled);
        options.schedule.clone_from(&self.schedule);
        options.memory = self.memory;
        options.unaligned = self.unaligned;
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

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// A summary, and what --show adds
    Text,
    /// Everything, but the dependences only with --show
    Json,
    /// The trees that --schedule reads
    Schedule,
}

/// Reads a number as the passes do, so that both have one range.
fn option(
    name: &'static str,
    field: fn(Options) -> Option<u32>,
) -> impl Fn(&str) -> Result<u32, OptionError> + Clone {
    move |text| {
        let mut options = Options::default();
        options.set(name, text)?;
        Ok(field(options).expect("it has just been set"))
    }
}

fn strategy() -> impl TypedValueParser<Value = Strategy> {
    let names = PossibleValuesParser::new(Strategy::NAMES.iter().map(|(_, name)| name));
    names.map(|name| Strategy::named(&name).expect("one of the names"))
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

/// Lists the names, for the help and for completions.
fn one_of<T>(names: [&'static str; 2]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = OptionError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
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
