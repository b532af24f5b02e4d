//! The command line.

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, ValueEnum};
use polyacc_bench::Size;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum DeviceChoice {
    /// The GPU, or else the emulator
    Auto,
    /// Whichever driver the machine has
    Cuda,
    /// The bundle's own
    Emulator,
    /// Only time the host's version, beside the model's estimate
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Part {
    Tiles,
    Libraries,
    Sanitizer,
    Rates,
}

/// Runs, checks and times the bundled nests.
#[derive(Debug, Parser)]
#[command(bin_name = "run.sh", args_override_self = true)]
pub struct Options {
    /// Run only this nest, or those whose names contain it
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// Where the kernels run
    #[arg(long, default_value = "auto")]
    pub device: DeviceChoice,
    /// The default is small,large on a GPU and small on the emulator
    #[arg(long = "size", value_name = "SIZE,...", value_delimiter = ',')]
    pub sizes: Vec<Size>,
    /// What to leave out
    #[arg(long, value_name = "PART,...", value_delimiter = ',')]
    skip: Vec<Part>,
    /// Write results.json, results.txt and results.svg there
    #[arg(long, value_name = "FOLDER")]
    pub out: Option<PathBuf>,
    /// Keep what this results.json has, if it exists, and do the rest
    #[arg(long, value_name = "FILE")]
    pub resume: Option<PathBuf>,
    /// Start nothing after this long
    #[arg(long, value_name = "N", default_value_t = 9)]
    pub minutes: u32,
    /// Give up the host's answer at a large size after this long
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub host_seconds: u32,
    /// The Python that has PyTorch, or CuPy for NPBench (default python3); on the emulator, check PyTorch's versions on the CPU
    #[arg(long, value_name = "PROGRAM")]
    pub python: Option<PathBuf>,
    /// Fail if a counter of the emulator is worse than in this file
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Record the emulator's counters there
    #[arg(long, value_name = "FILE")]
    pub write_baseline: Option<PathBuf>,

    // With these the runner starts itself as a child.
    #[arg(long, hide = true)]
    pub call: Option<String>,
    #[arg(long, hide = true)]
    pub card: bool,
    #[arg(long, hide = true)]
    pub rates: bool,
    #[arg(long, hide = true, num_args = 2)]
    pub plant: Vec<String>,
}

impl Options {
    /// Exits with 2 if the command line is wrong.
    pub fn read() -> Self {
        let mut options = Self::parse();
        if options.baseline.is_some() || options.write_baseline.is_some() {
            let lacks_small = !options.sizes.is_empty() && !options.sizes.contains(&Size::Small);
            if matches!(options.device, DeviceChoice::Cuda | DeviceChoice::None) || lacks_small {
                let message = "a baseline holds the emulator's counters at the small size";
                Self::command()
                    .error(ErrorKind::ArgumentConflict, message)
                    .exit();
            }
            options.device = DeviceChoice::Emulator;
        }
        options
    }

    pub fn does(&self, part: Part) -> bool {
        !self.skip.contains(&part)
    }
}
