//! Runs a function as written and as compiled, on the same input, and compares the two.
//!
//! The oracle is MLIR's own lowering, after the same bufferization. [`search`] finds an input on
//! which the function is defined, with the help of a bounds-checked copy ([`probe`]), and on which its
//! answer hardly depends on rounding. [`compare`] then judges the compiled function's answer.

mod compare;
mod entry;
mod input;
mod outputs;
mod probe;
mod search;
mod sizes;
mod tolerance;
pub(crate) mod tune;
pub(crate) mod workload;

use std::fmt;
use std::process::{Command, Stdio};

use polyacc_launcher::{Call, Reply};

use self::search::{Search, Trial};
use crate::child::Callable;
use crate::compiler::offload;
use crate::error::{Error, Result};
use crate::files::Scratch;
use crate::signature::Signature;
use crate::unit::Unit;
use crate::{Compiler, Device, Failure, Report, Request, Source, Step};

/// What a verification showed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Verdict {
    /// Kernels were launched, and every argument and result agrees.
    #[non_exhaustive]
    Passed {
        /// The largest error of a float, measured as the tolerance is.
        largest_error: f64,
    },
    /// The answers differ. The text says where.
    Mismatch(String),
    /// The compiled function crashed, or failed a check of the emulator.
    Failed(Failure),
    /// Nothing was shown either way. The text says why.
    Inconclusive(String),
}

/// A [`Verdict`], and how it was reached. It prints as a few lines for a person to read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verification {
    /// The function.
    pub entry: String,
    /// What was shown.
    pub verdict: Verdict,
    /// The input in words, if one was found.
    pub input: Option<String>,
    /// The tolerance in words, if answers were compared.
    pub tolerance: Option<String>,
    /// What the one call of the compiled function did.
    pub report: Report,
}

impl Compiler {
    /// Compares a function of `source`, compiled with a `min_compute` of zero and run on `device`,
    /// with the same function under MLIR's own lowering. What the function prints is not shown.
    pub fn verify(
        &self,
        source: &Source,
        request: &Request,
        device: &Device,
    ) -> Result<Verification> {
        let device = self.used(device);
        self.with_unit(source, |unit| self.verify_unit(unit, request, device))
    }

    fn verify_unit(
        &self,
        mut unit: Unit,
        request: &Request,
        device: &Device,
    ) -> Result<Verification> {
        let named = request.entry.as_deref().or(self.options.only.as_deref());
        let entry = entry::choose(&unit, named)?;
        self.isolate(&mut unit, &entry)?;
        crate::host::require_definitions(&unit)?;
        outputs::return_them(&unit, &entry)?;
        let signature = entry::signature(&unit, &entry)?;
        let fixed = request.fixed_in(&signature, true)?;

        let mut stock = unit.duplicate();
        stock.keep_reachable(&[&entry])?;
        let mut options = self.options.clone();
        options.min_compute = 0;
        offload(&mut unit, &options)?;

        let scratch = Scratch::new()?;
        unit.begin(Step::HostCode);
        let compiled = Callable::build(unit, &entry, &scratch, "compiled")?;
        stock.begin(Step::Comparing);
        let search = Search::new(stock, &entry, &signature, &fixed, options.fp, &scratch)?;
        Judge {
            entry: &entry,
            signature: &signature,
            compiled,
            device,
        }
        .decide(&search)
    }
}

/// Calls the compiled function on the inputs that a search finds.
struct Judge<'a> {
    entry: &'a str,
    signature: &'a Signature,
    compiled: Callable<'a>,
    device: &'a Device,
}

impl Judge<'_> {
    /// Which sizes must exceed which is unknown: a factorisation may need more rows than columns,
    /// and a run condition a row's stride above its length. So each order of sizes gets a turn.
    fn decide(&self, search: &Search) -> Result<Verification> {
        let mut first_refusal = None;
        let mut ill_conditioned = None;
        let mut not_launched = None;
        for order in search.sizer.orders() {
            match search.best_trial(order)? {
                Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
                Ok(trial) if !trial.is_well_conditioned() => {
                    ill_conditioned = Some(trial.or_better(ill_conditioned));
                }
                Ok(trial) => {
                    let verification = self.judge(&trial)?;
                    let declined = !verification.report.host_fallbacks.is_empty();
                    if !(declined && matches!(verification.verdict, Verdict::Inconclusive(_))) {
                        return Ok(verification);
                    }
                    not_launched = not_launched.or(Some(verification));
                }
            }
        }
        if let Some(trial) = ill_conditioned {
            return self.judge(&trial);
        }
        Ok(not_launched.unwrap_or_else(|| Verification {
            entry: self.entry.to_owned(),
            verdict: Verdict::Inconclusive(first_refusal.unwrap_or_default()),
            input: None,
            tolerance: None,
            report: Report::idle(self.device.name()),
        }))
    }

    fn judge(&self, trial: &Trial) -> Result<Verification> {
        let (outcome, reply) = self.compiled.call(&trial.call, self.device, hermetic)?;
        let report = outcome.report;
        let verdict = match (outcome.failure, reply) {
            (Some(failure), _) => Verdict::Failed(failure),
            (None, Some(Reply::Returned { values, .. })) => {
                let comparison = trial.expected.compare(self.signature, &values);
                match (comparison.mismatch, report.launches()) {
                    (Some(mismatch), _) if trial.rounding_explains(comparison.strain) => {
                        Verdict::Inconclusive(format!(
                            "on every input tried, rounding alone can exceed the tolerance (`--fp strict` compares bits); {mismatch}"
                        ))
                    }
                    (Some(mismatch), _) => Verdict::Mismatch(mismatch),
                    (None, 0) => Verdict::Inconclusive("no kernel was launched".into()),
                    (None, _) => Verdict::Passed {
                        largest_error: comparison.largest_error,
                    },
                }
            }
            (None, _) => Verdict::Mismatch("the compiled function ended the process".into()),
        };
        Ok(Verification {
            entry: self.entry.to_owned(),
            verdict,
            input: Some(trial.input.describe(self.signature)),
            tolerance: Some(trial.expected.describe_tolerance(self.signature)),
            report,
        })
    }
}

/// Sets up a child whose answer is compared.
fn hermetic(command: &mut Command) {
    command.stdin(Stdio::null()).stdout(Stdio::null());
    // glibc then fills fresh memory with bytes that are finite floats, so that the parts of a
    // returned buffer that nobody wrote are the same on both sides.
    command.env("MALLOC_PERTURB_", "192");
}

/// Calls stock-lowered code. A crash is one of the answers that an input can get, so it is quiet.
fn call_on_host(callable: &Callable, call: &Call) -> Result<Result<Reply, String>> {
    let errors = callable.scratch().vacate("stderr")?;
    let file = std::fs::File::create(&errors).map_err(Error::io("write", &errors))?;
    let (outcome, reply) = callable.call(call, &Device::None, |command| {
        hermetic(command);
        command.stderr(file);
    })?;
    Ok(reply.ok_or_else(|| {
        let said = std::fs::read_to_string(&errors).unwrap_or_default();
        let how = outcome
            .failure
            .map_or("it ended the process".into(), |failure| failure.to_string());
        said.lines()
            .next_back()
            .map_or(how.clone(), |line| format!("{how}: {line}"))
    }))
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Passed { largest_error: 0.0 } => write!(f, "passed, with no difference"),
            Self::Passed { largest_error } => {
                write!(f, "passed, with a largest error of {largest_error:.1e}")
            }
            Self::Mismatch(text) => write!(f, "mismatch: {text}"),
            Self::Failed(failure) => write!(f, "failed: {failure}"),
            Self::Inconclusive(text) => write!(f, "inconclusive: {text}"),
        }
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.entry, self.verdict)?;
        for (label, text) in [("input", &self.input), ("tolerance", &self.tolerance)] {
            text.iter()
                .try_for_each(|text| write!(f, "\n  {label:9}  {text}"))?;
        }
        let Report {
            device,
            kernels,
            host_fallbacks,
            ..
        } = &self.report;
        write!(
            f,
            "\n  device     {device}; kernels: {}, launches: {}",
            kernels.len(),
            self.report.launches()
        )?;
        let mut reasons: Vec<_> = host_fallbacks.iter().collect();
        reasons.sort();
        reasons.dedup();
        reasons
            .iter()
            .try_for_each(|reason| write!(f, "\n  on host    {reason}"))
    }
}
