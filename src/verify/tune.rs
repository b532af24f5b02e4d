//! Tries the model's best few ways of mapping each SCoP, and keeps the fastest whose answer is right.

use std::fmt;

use polyacc_cost::{Rate, Rates};
use polyacc_lowering::estimates::{Arguments, Formulas, formulas};
use polyacc_lowering::explain::duration;
use polyacc_lowering::tuning::{TunedScop, TuningFile};

use super::input::Argument;
use super::search::{Search, Trial};
use super::{Judge, Verdict, entry};
use crate::child::Callable;
use crate::compiler::offload;
use crate::error::{Error, Result};
use crate::files::Scratch;
use crate::signature::Signature;
use crate::unit::Unit;
use crate::{Card, Compiler, Device, KernelReport, Options, Request, Source, Stage, Step};

/// How often a candidate runs on a card. The shortest time counts.
const RUNS: usize = 3;
/// What a candidate must gain over one that the model prefers, since times are noisy.
const GAIN: f64 = 1.02;

/// One way of mapping a SCoP, and how it fared. It prints as one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// Which of the function's SCoPs it is for.
    pub scop: usize,
    /// Its place in the model's order from 1, and how many are tried.
    pub place: (usize, usize),
    /// The candidate at each site.
    pub choices: Vec<String>,
    /// What the model expects of the SCoP's kernels.
    pub estimate_ms: f64,
    /// The time of all the function's kernels, or why the candidate is left out.
    pub ms: Result<f64, String>,
    /// If not, `ms` only weighs the emulator's counters.
    pub is_measured: bool,
}

/// What [`Compiler::tune`] has chosen. It prints as a few lines for a person to read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// The function.
    pub entry: String,
    /// The input in words.
    pub input: String,
    /// The winner for each SCoP.
    pub winners: Vec<Attempt>,
    file: TuningFile,
}

impl Tuning {
    /// The file that [`Options::tuning`] reads.
    pub fn to_json(&self) -> String {
        self.file.to_json()
    }
}

impl Compiler {
    /// Times the best few candidates for each SCoP of a function on `device`, and tells `progress` of each.
    ///
    /// The emulator has no clock, and ranks them by its counters.
    pub fn tune(
        &self,
        source: &Source,
        request: &Request,
        device: &Device,
        progress: impl Fn(&Attempt) + Sync,
    ) -> Result<Tuning> {
        let Some(arch) = self.used(device).arch() else {
            return Err(Error::Tuning(
                "only kernels are tuned, on a GPU or the emulator".into(),
            ));
        };
        let mut options = self.options.clone().archs([arch]).portable(false);
        (options.min_compute, options.formulas, options.tuning) = (0, true, None);
        // Each candidate would repeat the remarks.
        self.with_unit_and_listener(source, &|_| {}, |mut unit| {
            let entry = entry::choose(&unit, request.entry.as_deref().or(options.only.as_deref()))?;
            self.isolate(&mut unit, &entry)?;
            let signature = entry::signature(&unit, &entry)?;
            let (fixed, scratch) = (request.fixed_in(&signature, false)?, Scratch::new()?);
            unit.begin(Step::Comparing);
            let search = Search::new(
                unit.duplicate(),
                &entry,
                &signature,
                &fixed,
                options.fp,
                &scratch,
            )?;
            let tuner = Tuner {
                trial: search.best_of_all()?.map_err(Error::Tuning)?,
                rates: Card::from(arch).rates()?,
                unit,
                entry: &entry,
                signature: &signature,
                options: &options,
                device,
                scratch: &scratch,
            };
            tuner.tune(
                TuningFile::new(arch.to_string(), device.name().into()),
                &progress,
            )
        })
    }
}

struct Tuner<'a, 'c> {
    unit: Unit<'c>,
    entry: &'a str,
    signature: &'a Signature,
    options: &'a Options,
    device: &'a Device,
    scratch: &'a Scratch,
    trial: Trial,
    rates: Rates,
}

impl Tuner<'_, '_> {
    /// SCoPs take turns, each with the winners before it.
    fn tune(&self, mut file: TuningFile, progress: &dyn Fn(&Attempt)) -> Result<Tuning> {
        let arguments = self.arguments();
        for own in self.map(&file)? {
            if let (Some(scop), Some(sizes)) = (own.number, own.sizes(&arguments))
                && own.function == self.entry
                && !own.kernels.is_empty()
            {
                let Formulas {
                    function,
                    fingerprint,
                    ..
                } = own;
                file.scops.push(TunedScop {
                    function,
                    scop,
                    fingerprint,
                    sizes,
                    choices: None,
                });
            }
        }
        if file.scops.is_empty() {
            let reason = "has no kernel whose sizes its arguments give; see `polyacc explain`";
            return Err(Error::Tuning(format!("'{}' {reason}", self.entry)));
        }
        let (mapped, mut winners) = (self.map(&file)?, Vec::new());
        for index in 0..file.scops.len() {
            let scop = file.scops[index].scop;
            let own = (mapped.iter())
                .filter(|own| own.function == self.entry && own.number == Some(scop));
            let alternatives = Vec::from_iter(own.flat_map(|own| &own.alternatives));
            let mut best: Option<(f64, Attempt)> = None;
            for (place, (choices, seconds)) in (1..).zip(&alternatives) {
                file.scops[index].choices = Some(choices.clone());
                let attempt = Attempt {
                    scop,
                    place: (place, alternatives.len()),
                    choices: choices.clone(),
                    estimate_ms: 1e3 * seconds,
                    ms: self.time(&file)?,
                    is_measured: matches!(self.device, Device::Cuda(_)),
                };
                progress(&attempt);
                if let Ok(ms) = attempt.ms
                    && best.as_ref().is_none_or(|(best, _)| ms * GAIN < *best)
                {
                    best = Some((ms, attempt));
                }
            }
            let (_, winner) = best.ok_or_else(|| {
                Error::Tuning(format!("no candidate for SCoP {scop} passed its check"))
            })?;
            file.scops[index].choices = Some(winner.choices.clone());
            winners.push(winner);
        }
        Ok(Tuning {
            entry: self.entry.into(),
            input: self.trial.input.describe(self.signature),
            winners,
            file,
        })
    }

    fn arguments(&self) -> Arguments {
        let each = self
            .trial
            .input
            .arguments
            .iter()
            .zip(&self.signature.arguments);
        let integers = each.map(|(argument, parameter)| match argument {
            Argument::Array { sizes } => sizes.clone(),
            Argument::Scalar { bits } => vec![parameter.element.part().integer(*bits)],
        });
        integers.enumerate().collect()
    }

    fn options_with(&self, file: &TuningFile) -> Result<Options> {
        let path = (self.scratch).write("tuning.json", file.to_json().as_bytes())?;
        let mut options = self.options.clone();
        options.tuning = Some(path);
        Ok(options)
    }

    fn map(&self, file: &TuningFile) -> Result<Vec<Formulas>> {
        let mut unit = self.unit.duplicate();
        unit.run_stages(&self.options_with(file)?, Stage::Prepare, Stage::ToGpu)?;
        Ok(formulas(unit.op()))
    }

    /// The milliseconds of the function's kernels under `file`, if its answer is right.
    fn time(&self, file: &TuningFile) -> Result<Result<f64, String>> {
        let mut unit = self.unit.duplicate();
        match offload(&mut unit, &self.options_with(file)?) {
            Err(Error::Source(_)) => return Ok(Err("it cannot be generated".into())),
            other => other?,
        }
        // No event times a part that the host runs between kernels, so the model's time stands in.
        let (all, arguments) = (formulas(unit.op()), self.arguments());
        let estimates = all
            .iter()
            .filter_map(|own| own.estimate(&arguments, "", &self.rates));
        let parts = estimates.flat_map(|(_, kernels)| kernels);
        let on_host: f64 = parts
            .filter(|own| own.bound == "host")
            .map(|own| own.ms)
            .sum();
        let judge = Judge {
            entry: self.entry,
            signature: self.signature,
            compiled: Callable::build(unit, self.entry, self.scratch, "compiled")?,
            device: self.device,
        };
        let runs = if matches!(self.device, Device::Cuda(_)) {
            RUNS
        } else {
            1
        };
        let mut shortest = f64::INFINITY;
        for _ in 0..runs {
            let verification = judge.judge(&self.trial)?;
            let report = &verification.report;
            if !matches!(verification.verdict, Verdict::Passed { .. }) {
                return Ok(Err(verification.verdict.to_string()));
            } else if let Some(reason) = report.host_fallbacks.first() {
                return Ok(Err(format!("it ran on the host: {reason}")));
            }
            let each = (report.kernels.iter())
                .map(|own| own.milliseconds.unwrap_or_else(|| weigh(own, &self.rates)));
            shortest = shortest.min(each.sum());
        }
        Ok(Ok(shortest + on_host))
    }
}

/// The milliseconds that the scarcest of a card's resources would take for what the emulator has counted.
fn weigh(kernel: &KernelReport, rates: &Rates) -> f64 {
    /// A multiprocessor issues so many instructions in a cycle, and a dependent one waits so many cycles.
    const ISSUE: f64 = 4.0;
    const SECTOR_BYTES: f64 = 32.0;
    let counters = kernel.counters.unwrap_or_default();
    let busy = rates[Rate::Multiprocessors].min(kernel.max_blocks.max(1) as f64);
    let limits = [
        counters.instructions as f64 / ISSUE / busy / rates[Rate::Clock],
        counters.shared_wavefronts as f64 / busy / rates[Rate::Clock],
        counters.span as f64 * ISSUE / rates[Rate::Clock],
        counters.global_sectors as f64 * SECTOR_BYTES / rates[Rate::CacheBandwidth],
    ];
    1e3 * (limits.into_iter().fold(0.0, f64::max) + kernel.launches as f64 * rates[Rate::Launch])
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (
            Self {
                scop,
                place: (place, count),
                ..
            },
            estimate,
        ) = (self, duration(self.estimate_ms));
        write!(f, "SCoP {scop}, candidate {place} of {count}: ")?;
        match &self.ms {
            Ok(ms) if self.is_measured => write!(f, "measured {}", duration(*ms))?,
            Ok(ms) => write!(f, "score {:.2} on the emulator", 1e3 * ms)?,
            Err(reason) => write!(f, "left out ({reason})")?,
        }
        write!(f, ", estimate {estimate}: {}", self.choices.join("; "))
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.winners.iter().all(|own| own.is_measured) {
            true => write!(f, "{}: timed on {}", self.entry, self.file.ranked_on)?,
            false => write!(
                f,
                "{}: ranked by the emulator's counters, not measured on a GPU",
                self.entry
            )?,
        }
        write!(f, "\n  input   {}", self.input)?;
        (self.winners.iter()).try_for_each(|winner| write!(f, "\n  chosen  {winner}"))
    }
}
