//! The command line.

use std::num::NonZero;
use std::path::PathBuf;
use std::thread;

use crate::case::joined;
use crate::generate::{FAMILIES, Family};
use crate::worker::Sabotage;

/// Compares random programs, compiled by polyacc and run on the emulator, with stock lowering.
#[derive(clap::Parser)]
#[command(name = "polyacc-fuzz")]
pub struct Arguments {
    /// Case files to replay, instead of random programs
    pub files: Vec<PathBuf>,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// How many programs to run [default: 1000, or no limit with --minutes]
    #[arg(long)]
    count: Option<u64>,
    /// Start no program after this time
    #[arg(long)]
    pub minutes: Option<f64>,
    /// Stop at the first finding
    #[arg(long)]
    pub first: bool,
    /// Make programs of this family only
    #[arg(long, value_parser = family)]
    pub family: Option<&'static Family>,
    /// Programs at a time [default: one for each core]
    #[arg(long)]
    jobs: Option<NonZero<usize>>,
    /// The CPU seconds that one phase of a program may take
    #[arg(long, default_value_t = 20)]
    pub limit: u32,
    /// The seconds to spend on shrinking each distinct finding
    #[arg(long, default_value_t = 60)]
    pub shrink: u64,
    /// The folder for failing cases
    #[arg(long, default_value = "target/fuzz")]
    pub out: PathBuf,
    /// Print the case of --seed, and run nothing
    #[arg(long)]
    pub print: bool,
    /// Put a fault into the compiler's output, to show that it is caught
    #[arg(long)]
    pub sabotage: Option<Sabotage>,
    /// Serve a supervisor, with this folder for scratch files
    #[arg(long, hide = true)]
    pub worker: Option<PathBuf>,
}

impl Arguments {
    pub fn count(&self) -> u64 {
        self.count.unwrap_or(if self.minutes.is_some() {
            u64::MAX
        } else {
            1000
        })
    }

    pub fn jobs(&self) -> usize {
        let cores = || thread::available_parallelism().ok();
        self.jobs.or_else(cores).map_or(1, usize::from)
    }
}

fn family(name: &str) -> Result<&'static Family, String> {
    let names = || joined(FAMILIES.iter().map(|family| family.name), ", ");
    let family = FAMILIES.iter().find(|family| family.name == name);
    family.ok_or_else(|| format!("the families are {}", names()))
}
