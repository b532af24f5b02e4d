//! Runs a nest's functions in child processes, and gathers what they leave behind.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use polyacc_bench::{EMULATOR, Function, Input, Nest, Size};
use polyacc_cost::Specification;
use polyacc_launcher::Counters;
use serde::Deserialize;
use tempfile::TempDir;

use crate::bundle::Bundle;
use crate::call::{self, Request};
use crate::card::Card;
use crate::options::DeviceChoice;
use crate::results::{Measurement, Row};
use crate::timing::Time;
use crate::{Result, process, read_json};

const RUNTIME_REPORT: &str = "runtime";
const EMULATOR_REPORT: &str = "emulator";

/// One nest at one size.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub nest: &'a Nest,
    pub input: &'a Input,
}

impl Case<'_> {
    pub fn label(&self) -> String {
        Row::new(&self.nest.name, self.input).label()
    }
}

/// A finished call.
pub struct Answer {
    /// Holds the buffers that changed.
    pub folder: TempDir,
    /// Of each call.
    pub milliseconds: Vec<f64>,
}

#[derive(Deserialize)]
struct EmulatorReport {
    kernels: Vec<Counters>,
    errors: Vec<String>,
}

#[derive(Deserialize)]
struct RuntimeReport {
    bytes_to_device: u64,
    bytes_to_host: u64,
    host_fallbacks: Vec<String>,
    kernels: Vec<Launches>,
    session_milliseconds: Vec<f64>,
}

#[derive(Deserialize)]
struct Launches {
    name: String,
    launches: u64,
    milliseconds: f64,
    apportioned_milliseconds: f64,
}

pub struct Device<'a> {
    pub bundle: &'a Bundle,
    /// `None` is the bundle's emulator.
    pub card: Option<Card>,
}

impl<'a> Device<'a> {
    pub fn choose(bundle: &'a Bundle, choice: DeviceChoice) -> Result<Self> {
        let card = match choice {
            DeviceChoice::Emulator | DeviceChoice::None => None,
            DeviceChoice::Cuda => {
                Some(Card::find(bundle).map_err(|error| format!("no usable GPU: {error}"))?)
            }
            DeviceChoice::Auto => Card::find(bundle)
                .inspect_err(|error| eprintln!("no usable GPU, so the emulator runs: {error}"))
                .ok(),
        };
        Ok(Self { bundle, card })
    }

    pub fn name(&self) -> &str {
        self.card.as_ref().map_or("emulator", |card| &card.name)
    }

    pub fn is_exclusive(&self) -> bool {
        self.card.as_ref().is_some_and(|card| card.is_exclusive)
    }

    /// The small size is only checked: it would time little but the launches.
    pub fn times(&self, size: Size) -> bool {
        size != Size::Small && self.card.as_ref().is_some_and(Card::has_a_clock)
    }

    /// What the time model assumes of it.
    pub fn specification(&self) -> Specification {
        (self.card.as_ref()).map_or_else(Specification::usual, Card::specification)
    }

    pub fn run_reference(&self, case: Case, limit: Duration) -> Result<Answer> {
        let runner = Command::new(&self.bundle.runner);
        self.call(runner, case, &case.nest.reference, false, limit)
    }

    pub fn run_compiled(
        &self,
        case: Case,
        function: &Function,
        limit: Duration,
    ) -> Result<(Answer, Measurement)> {
        let mut runner = Command::new(&self.bundle.runner);
        // Or a failing device would start the host version, which can take minutes.
        runner.env("POLYACC_REQUIRE_GPU", "1");
        let answer = self.call(runner, case, function, self.times(case.input.size), limit)?;
        let counters = (self.card.is_none()).then(|| counters(answer.folder.path()));
        let report: RuntimeReport = read_json(&answer.folder.path().join(RUNTIME_REPORT))
            .map_err(|_| "nothing was offloaded")?;
        if let Some(reason) = report.host_fallbacks.first() {
            return Err(format!("it ran on the host: {reason}").into());
        }
        let launches: u64 = report.kernels.iter().map(|kernel| kernel.launches).sum();
        if launches == 0 {
            return Err("no kernel was launched".into());
        }
        let calls = answer.milliseconds.len();
        let measurement = Measurement {
            launches: launches / calls as u64,
            copied_bytes: (report.bytes_to_device + report.bytes_to_host) / calls as u64,
            kernel_milliseconds: match calls {
                1 => BTreeMap::new(),
                _ => self.time_each_kernel(case, function, (&report, calls), limit)?,
            },
            kernels: Time::of_sessions(&report.session_milliseconds, calls).filter(|_| calls > 1),
            call: Time::of(answer.milliseconds.iter().copied().skip(1)),
            counters: counters.transpose()?,
        };
        Ok((answer, measurement))
    }

    /// A graph has one time for all its kernels, so what has used one runs again without.
    fn time_each_kernel(
        &self,
        case: Case,
        function: &Function,
        (report, calls): (&RuntimeReport, usize),
        limit: Duration,
    ) -> Result<BTreeMap<String, f64>> {
        let means = |report: &RuntimeReport, calls: usize| {
            let mean = |own: &Launches| (own.name.clone(), own.milliseconds / calls as f64);
            report.kernels.iter().map(mean).collect()
        };
        if report
            .kernels
            .iter()
            .all(|own| own.apportioned_milliseconds == 0.0)
        {
            return Ok(means(report, calls));
        }
        let mut runner = Command::new(&self.bundle.runner);
        runner.envs([("POLYACC_REQUIRE_GPU", "1"), ("POLYACC_GRAPHS", "0")]);
        let answer = self.call(runner, case, function, false, limit)?;
        Ok(means(
            &read_json(&answer.folder.path().join(RUNTIME_REPORT))?,
            1,
        ))
    }

    /// `command` is the runner under a tool of compute-sanitizer.
    pub fn sanitize(&self, mut command: Command, case: Case, limit: Duration) -> Result<()> {
        // A reused block may be longer than its array, which would hide an overrun.
        command.env("POLYACC_POOL_MIB", "0");
        command.env("POLYACC_REQUIRE_GPU", "1");
        self.call(command, case, &case.nest.compiled, false, limit)
            .map(drop)
    }

    /// Completes and runs `command`, which ends in the runner.
    fn call(
        &self,
        mut command: Command,
        case: Case,
        function: &Function,
        is_repeated: bool,
        limit: Duration,
    ) -> Result<Answer> {
        let folder = tempfile::tempdir()?;
        let file = |name| folder.path().join(name);
        let request = Request {
            nest: case.nest.name.clone(),
            size: case.input.size,
            function: function.clone(),
            is_repeated,
            folder: folder.path().into(),
        };
        command.args([call::VERB, &serde_json::to_string(&request)?]);
        command.env("POLYACC_REPORT", file(RUNTIME_REPORT));
        // The estimates are for the table's rates, and so must be the versions that run.
        command.env("POLYACC_CALIBRATION", "none");
        if self.card.is_none() {
            command.env("POLYACC_DRIVER", self.bundle.folder.join(EMULATOR));
            command.env("POLYACC_EMULATOR_REPORT", file(EMULATOR_REPORT));
        }
        process::run(&mut command, limit)?;
        Ok(Answer {
            milliseconds: read_json(&file(call::TIMES))?,
            folder,
        })
    }
}

fn counters(folder: &Path) -> Result<Counters> {
    let report: EmulatorReport = read_json(&folder.join(EMULATOR_REPORT))?;
    match report.errors.first() {
        Some(error) => Err(format!("a check of the emulator failed: {error}").into()),
        None => {
            let mut sum = Counters::default();
            for kernel in &report.kernels {
                sum.add_sequential(kernel);
            }
            Ok(sum)
        }
    }
}
