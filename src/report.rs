//! What a run did on its device.

use std::io;
use std::path::Path;

use polyacc_launcher::Counters;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// What a run did on its device. `docs/reference/commands.md` defines each field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of the JSON form.
    pub schema: u32,
    /// `emulator`, `none`, or the GPU's name.
    pub device: String,
    /// The bytes copied to the device.
    pub bytes_to_device: u64,
    /// The bytes copied back.
    pub bytes_to_host: u64,
    /// The reason, each time that an offloaded region ran on the host instead.
    pub host_fallbacks: Vec<String>,
    /// The kernels that were launched.
    pub kernels: Vec<KernelReport>,
}

/// The launches of one kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KernelReport {
    /// The kernel's name.
    pub name: String,
    /// How often it was launched.
    pub launches: u64,
    /// The blocks of its largest launch.
    pub max_blocks: u64,
    /// The threads of its largest launch.
    pub max_threads: u64,
    /// What the emulator counted.
    #[serde(flatten)]
    pub counters: Option<Counters>,
    /// Its time on a GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub milliseconds: Option<f64>,
    /// On a GPU, the part of `launches` that CUDA graphs made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graph_launches: Option<u64>,
    /// On a GPU, the part of `milliseconds` that is a share of a graph of several kernels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apportioned_milliseconds: Option<f64>,
}

impl Report {
    /// The report of a run that never used `device`.
    pub(crate) fn idle(device: &str) -> Self {
        Self {
            schema: 1,
            device: device.to_owned(),
            bytes_to_device: 0,
            bytes_to_host: 0,
            host_fallbacks: Vec::new(),
            kernels: Vec::new(),
        }
    }

    /// The launches of all kernels.
    pub fn launches(&self) -> u64 {
        self.kernels.iter().map(|kernel| kernel.launches).sum()
    }

    /// The report as the commands write it.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report has only string keys") + "\n"
    }
}

/// Reads a report, if the child got so far as to write one.
pub(crate) fn read(path: &Path) -> Result<Option<Report>> {
    let parsed = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        bytes => bytes.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
    };
    parsed.map(Some).map_err(Error::io("read", path))
}
