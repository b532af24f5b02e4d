//! Where compiled code runs.

use std::fmt;
use std::process::{Command, Stdio};

use crate::Arch;
use crate::child;
use crate::error::{Error, Result};
use crate::files::Scratch;

/// Where compiled code runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Device {
    /// The machine's GPU.
    Cuda(Gpu),
    /// The checking emulator, as a card of this architecture.
    Emulator(Arch),
    /// Nowhere: every driver is hidden, so the host version runs.
    None,
}

/// The first GPU that the CUDA driver offers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gpu {
    /// Its name, as the driver gives it.
    pub name: String,
    /// Its architecture.
    pub arch: Arch,
}

impl Device {
    /// The architecture to compile for.
    pub fn arch(&self) -> Option<Arch> {
        match self {
            Self::Cuda(gpu) => Some(gpu.arch),
            Self::Emulator(arch) => Some(*arch),
            Self::None => None,
        }
    }

    /// Its name in a report.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Cuda(gpu) => &gpu.name,
            Self::Emulator(_) => "emulator",
            Self::None => "none",
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cuda(Gpu { name, arch }) => write!(f, "{name} ({arch})"),
            Self::Emulator(arch) => write!(f, "the emulator ({arch})"),
            Self::None => f.write_str("the host alone"),
        }
    }
}

impl Gpu {
    /// Asks the driver, in a child process, and fails with [`Error::NoGpu`] if it offers none.
    pub fn find() -> Result<Self> {
        Survey::take()?.gpu.map_err(Error::NoGpu)
    }
}

/// What the driver says, or why it says nothing.
pub(crate) struct Survey {
    pub cuda_version: Result<String, String>,
    pub gpu: Result<Gpu, String>,
}

impl Survey {
    pub fn take() -> Result<Self> {
        let scratch = Scratch::new()?;
        let mut command = child::launcher(&scratch)?;
        command.arg("device").stdin(Stdio::null());
        let output = child::start(&mut command, Command::output)?;
        let answers = String::from_utf8_lossy(&output.stdout);
        let answer = |key| {
            let line = answers.lines().find_map(|line| line.strip_prefix(key));
            line.ok_or_else(|| match String::from_utf8_lossy(&output.stderr).trim() {
                "" => format!("the driver ended its process ({})", output.status),
                reason => reason.to_owned(),
            })
        };
        let gpu = answer("card ").and_then(|card| {
            let (arch, name) = card.split_once(' ').unwrap_or((card, "GPU"));
            let arch = arch.parse().map_err(|reason| format!("{name}: {reason}"))?;
            Ok(Gpu {
                name: name.to_owned(),
                arch,
            })
        });
        Ok(Self {
            cuda_version: answer("driver ").map(str::to_owned),
            gpu,
        })
    }
}
