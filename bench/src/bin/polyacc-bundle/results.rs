//! What a run finds. These types are also the JSON.

use std::collections::BTreeMap;

use polyacc_bench::{Floors, Input, Size, Target};
use polyacc_launcher::Counters;
use serde::{Deserialize, Serialize};

use crate::estimates::Comparison;
use crate::timing::Time;

const SECTOR_BYTES: u64 = 32;

/// One nest at one size.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub nest: String,
    pub size: Size,
    pub input: String,
    pub array_bytes: usize,
    pub floors: Option<Floors>,
    pub target: Option<Target>,
    pub failure: Option<String>,
    /// Whose answer polyacc's agrees with.
    pub checked_against: Option<Witness>,
    pub largest_error: Option<f64>,
    /// Whether compute-sanitizer found nothing, if it ran.
    pub sanitized: Option<bool>,
    pub polyacc: Option<Measurement>,
    pub variants: Vec<Variant>,
    pub library: Option<LibraryRun>,
    /// One call of the sequential code.
    pub host_milliseconds: Option<f64>,
    #[serde(default)]
    pub estimates: Vec<Comparison>,
    /// Why something was not measured.
    pub notes: Vec<String>,
}

impl Row {
    pub fn new(nest: &str, input: &Input) -> Self {
        Self {
            nest: nest.into(),
            size: input.size,
            input: input.description.clone(),
            array_bytes: 0,
            floors: input.floors,
            target: input.target,
            failure: None,
            checked_against: None,
            largest_error: None,
            sanitized: None,
            polyacc: None,
            variants: Vec::new(),
            library: None,
            host_milliseconds: None,
            estimates: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// A row with nothing found.
    #[cfg(test)]
    pub fn example() -> Self {
        let input = Input {
            size: Size::Small,
            description: String::new(),
            arguments: Vec::new(),
            tolerances: Vec::new(),
            floors: None,
            target: None,
        };
        Self::new("a<b", &input)
    }

    pub fn label(&self) -> String {
        format!("{} ({})", self.nest, self.size)
    }

    pub fn kernels(&self) -> Option<Time> {
        self.polyacc.as_ref()?.kernels
    }

    pub fn call(&self) -> Option<Time> {
        self.polyacc.as_ref()?.call
    }

    pub fn counters(&self) -> Option<&Counters> {
        self.polyacc.as_ref()?.counters.as_ref()
    }

    pub fn library_time(&self) -> Option<Time> {
        self.library.as_ref()?.time
    }

    /// The kernel time of the fastest variant.
    pub fn best_variant(&self) -> Option<f64> {
        let times = self.variants.iter().filter_map(|v| v.measurement.kernels);
        times.map(|time| time.median).reduce(f64::min)
    }

    pub fn traffic_over_floor(&self) -> Option<f64> {
        ratio(traffic(self.counters()?), self.floors?.bytes)
    }

    pub fn flops_over_floor(&self) -> Option<f64> {
        ratio(self.counters()?.flops, self.floors?.flops)
    }
}

fn ratio(count: u64, floor: i64) -> Option<f64> {
    (floor > 0).then(|| count as f64 / floor as f64)
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Witness {
    Host,
    Library,
}

/// One call of compiled code. It has times on a GPU, and counters on the emulator.
#[derive(Default, Serialize, Deserialize)]
pub struct Measurement {
    pub launches: u64,
    #[serde(default)]
    pub copied_bytes: u64,
    /// The mean of each kernel's launches in a call, by name.
    #[serde(default)]
    pub kernel_milliseconds: BTreeMap<String, f64>,
    /// By events, without the host's work between launches.
    pub kernels: Option<Time>,
    /// The whole call, with its transfers.
    pub call: Option<Time>,
    pub counters: Option<Counters>,
}

#[derive(Serialize, Deserialize)]
pub struct Variant {
    pub tile: String,
    #[serde(flatten)]
    pub measurement: Measurement,
}

/// PyTorch's version, whose answer was right.
#[derive(Serialize, Deserialize)]
pub struct LibraryRun {
    pub name: String,
    pub time: Option<Time>,
}

/// In bytes.
pub fn traffic(counters: &Counters) -> u64 {
    SECTOR_BYTES * counters.global_sectors
}
