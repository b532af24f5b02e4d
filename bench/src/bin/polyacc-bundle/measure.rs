//! Starts the child processes for a nest, and gathers what they leave behind.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use polyacc_bench::EMULATOR;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::call::{self, Reply};
use crate::options::Size;
use crate::{Result, name_of};

/// Timed calls, after the one that warms up.
const REPEATS: usize = 20;
const SANITIZER_TOOLS: [&str; 3] = ["memcheck", "racecheck", "synccheck"];
/// The lines of a failed child's output that are shown.
const OUTPUT_LINES: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Device {
    /// Whichever driver the machine has.
    Cuda,
    /// The bundle's own.
    Emulator,
}

/// What was found for one nest.
#[derive(Default, Serialize)]
pub struct Row {
    pub nest: String,
    pub input: Option<String>,
    pub failure: Option<String>,
    pub largest_error: Option<f64>,
    /// Whether compute-sanitizer found nothing, if it ran.
    pub sanitized: Option<bool>,
    /// Of one call.
    pub launches: Option<u64>,
    pub times: Option<Times>,
    pub counters: Option<Counters>,
}

/// In milliseconds.
#[derive(Serialize)]
pub struct Times {
    /// The median time of one call's kernels, by events.
    pub kernels: f64,
    /// The interquartile range of that time.
    pub kernels_spread: f64,
    /// The median time of a whole call, with its copies.
    pub call: f64,
    /// One call of the sequential code.
    pub host: f64,
}

/// A kernel in the emulator's report, or the sum of all.
#[derive(Default, Serialize, Deserialize)]
pub struct Counters {
    pub instructions: u64,
    pub span: u64,
    pub flops: u64,
    pub global_sectors: u64,
    pub shared_requests: u64,
    pub shared_wavefronts: u64,
}

#[derive(Deserialize)]
struct EmulatorReport {
    kernels: Vec<Counters>,
    errors: Vec<String>,
}

#[derive(Deserialize)]
struct RuntimeReport {
    device: String,
    host_fallbacks: Vec<String>,
    kernels: Vec<Launches>,
    session_milliseconds: Vec<f64>,
}

#[derive(Deserialize)]
struct Launches {
    launches: u64,
}

pub struct Bench<'a> {
    bundle: &'a Path,
    runner: &'a Path,
    scratch: TempDir,
    device: Device,
    sanitizer: Option<PathBuf>,
}

impl<'a> Bench<'a> {
    pub fn new(bundle: &'a Path, runner: &'a Path) -> Result<Self> {
        Ok(Self {
            bundle,
            runner,
            scratch: tempfile::tempdir()?,
            device: Device::Cuda,
            sanitizer: find_sanitizer(),
        })
    }

    pub fn device(&self) -> Device {
        self.device
    }

    pub fn sanitizer_status(&self) -> &'static str {
        match (self.device, &self.sanitizer) {
            (Device::Emulator, _) => "not needed, the emulator checks every access",
            (Device::Cuda, Some(_)) => "at the small sizes",
            (Device::Cuda, None) => "not found",
        }
    }

    /// Settles on a device, and returns its name. The machine's driver is tried by running `nest`.
    pub fn choose_device(&mut self, wanted: Option<Device>, nest: &Path) -> Result<String> {
        if wanted != Some(Device::Emulator) {
            self.device = Device::Cuda;
            let outcome = self.call(Command::new(self.runner), nest, Size::Small, 0);
            let reason = match self.read::<RuntimeReport>("runtime") {
                Ok(report) if report.device != "none" => return Ok(report.device),
                Ok(report) => report.host_fallbacks.join("; "),
                Err(_) => outcome
                    .err()
                    .map_or("the first nest has no kernel".into(), |error| {
                        error.to_string()
                    }),
            };
            if wanted.is_some() {
                return Err(format!("no usable GPU: {reason}").into());
            }
            eprintln!("no usable GPU, so the emulator runs: {reason}");
        }
        self.device = Device::Emulator;
        Ok("emulator".into())
    }

    /// A nest's own failure is part of the row.
    pub fn measure(&self, nest: &Path, size: Size) -> Row {
        let mut row = Row {
            nest: name_of(nest),
            ..Row::default()
        };
        let checked = self.check_and_time(nest, size, &mut row);
        let sanitizer = self
            .sanitizer
            .as_deref()
            .filter(|_| self.device == Device::Cuda);
        let sanitized = sanitizer.map(|sanitizer| self.sanitize(sanitizer, nest));
        row.sanitized = sanitized.as_ref().map(Result::is_ok);
        row.failure = checked
            .and(sanitized.unwrap_or(Ok(())))
            .err()
            .map(|error| error.to_string());
        row
    }

    fn check_and_time(&self, nest: &Path, size: Size, row: &mut Row) -> Result<()> {
        let repeats = if self.device == Device::Cuda {
            REPEATS
        } else {
            0
        };
        self.call(Command::new(self.runner), nest, size, repeats)?;
        let reply: Reply = self.read("reply")?;
        row.input = Some(reply.input.clone());
        let report: RuntimeReport = self.read("runtime").map_err(|_| "nothing was offloaded")?;
        if self.device == Device::Emulator {
            row.counters = Some(self.counters()?);
        }
        if let Some(reason) = report.host_fallbacks.first() {
            return Err(format!("it ran on the host: {reason}").into());
        }
        let launches: u64 = report.kernels.iter().map(|kernel| kernel.launches).sum();
        row.launches = Some(launches / reply.call_milliseconds.len() as u64);
        if launches == 0 {
            return Err("no kernel was launched".into());
        }
        row.largest_error = Some(reply.verdict.clone()?);
        // The emulator may also be the machine's driver, and its times mean nothing.
        if !report.device.starts_with("polyacc emulator") {
            row.times = times(&reply, &report.session_milliseconds);
        }
        Ok(())
    }

    fn counters(&self) -> Result<Counters> {
        let report: EmulatorReport = self.read("emulator")?;
        if let Some(error) = report.errors.first() {
            return Err(format!("a check of the emulator failed: {error}").into());
        }
        let sum = |count: fn(&Counters) -> u64| report.kernels.iter().map(count).sum();
        Ok(Counters {
            instructions: sum(|kernel| kernel.instructions),
            span: sum(|kernel| kernel.span),
            flops: sum(|kernel| kernel.flops),
            global_sectors: sum(|kernel| kernel.global_sectors),
            shared_requests: sum(|kernel| kernel.shared_requests),
            shared_wavefronts: sum(|kernel| kernel.shared_wavefronts),
        })
    }

    fn sanitize(&self, sanitizer: &Path, nest: &Path) -> Result<()> {
        SANITIZER_TOOLS.into_iter().try_for_each(|tool| {
            let mut command = Command::new(sanitizer);
            command
                .args(["--tool", tool, "--error-exitcode", "1"])
                .arg(self.runner);
            // A reused block may be longer than its array, which would hide an overrun.
            command
                .env("POLYACC_POOL_MIB", "0")
                .env("POLYACC_REQUIRE_GPU", "1");
            self.call(command, nest, Size::Small, 0)
                .map_err(|error| format!("compute-sanitizer --tool {tool}: {error}").into())
        })
    }

    /// Completes and runs `command`, which ends in the runner.
    fn call(&self, mut command: Command, nest: &Path, size: Size, repeats: usize) -> Result<()> {
        for stale in fs::read_dir(self.scratch.path())? {
            fs::remove_file(stale?.path())?;
        }
        let file = |name| self.scratch.path().join(name);
        command
            .arg(call::VERB)
            .arg(nest)
            .args([size.to_string(), repeats.to_string()])
            .arg(file("reply"));
        command.env("POLYACC_REPORT", file("runtime"));
        if self.device == Device::Emulator {
            command.env("POLYACC_DRIVER", self.bundle.join(EMULATOR));
            command.env("POLYACC_EMULATOR_REPORT", file("emulator"));
        }
        let output = command.stdin(Stdio::null()).output()?;
        if output.status.success() {
            return Ok(());
        }
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let said = String::from_iter(
            said.lines()
                .take(OUTPUT_LINES)
                .map(|line| format!("\n  {line}")),
        );
        Err(format!("the process failed ({}){said}", output.status).into())
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let bytes = fs::read(self.scratch.path().join(name))
            .map_err(|_| format!("the process left no {name} file"))?;
        Ok(serde_json::from_slice(&bytes)?)
    }
}

fn find_sanitizer() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let toolkits = ["CUDA_HOME", "CUDA_PATH"]
        .into_iter()
        .filter_map(env::var_os)
        .chain([OsString::from("/usr/local/cuda")]);
    let folders = env::split_paths(&path).chain(toolkits.map(|root| Path::new(&root).join("bin")));
    folders
        .map(|folder| folder.join("compute-sanitizer"))
        .find(|program| program.is_file())
}

/// Leaves out the first call. Every call opens the same number of sessions.
fn times(reply: &Reply, session_milliseconds: &[f64]) -> Option<Times> {
    let sessions_per_call = (session_milliseconds.len() / reply.call_milliseconds.len()).max(1);
    let kernels = session_milliseconds
        .chunks(sessions_per_call)
        .map(|sessions| sessions.iter().sum());
    let [lower, kernels, upper] = quartiles(kernels.skip(1))?;
    let [_, call, _] = quartiles(reply.call_milliseconds.iter().copied().skip(1))?;
    Some(Times {
        kernels,
        kernels_spread: upper - lower,
        call,
        host: reply.reference_milliseconds,
    })
}

fn quartiles(values: impl Iterator<Item = f64>) -> Option<[f64; 3]> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    (!values.is_empty()).then(|| [1, 2, 3].map(|quarter| values[quarter * values.len() / 4]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_medians_of_the_calls_after_the_first() {
        let reply = Reply {
            input: String::new(),
            verdict: Ok(0.0),
            reference_milliseconds: 50.0,
            call_milliseconds: vec![900.0, 12.0, 10.0, 11.0],
        };
        let times = times(&reply, &[70.0, 80.0, 1.0, 1.0, 2.0, 3.0, 1.0, 2.0]).unwrap();
        assert_eq!(
            [times.kernels, times.kernels_spread, times.call, times.host],
            [3.0, 3.0, 11.0, 50.0]
        );
    }
}
