//! Finds an input on which the reference's answer is worth comparing with.
//!
//! The answer must be finite, and should be well conditioned: a compiler that reassociates and
//! fuses changes roundings, so an answer that magnifies them proves nothing. Conditioning is
//! measured by running the reference again on the input with its last bits changed.

use polyacc_launcher::{Call, Reply, Value};

use super::compare::Expected;
use super::input::{self, Floats, Input};
use super::probe::Probe;
use super::sizes::{Order, Sizer};
use super::tolerance::Tolerance;
use crate::FloatMode;
use crate::child::Callable;
use crate::error::Result;
use crate::files::Scratch;
use crate::request::Fixed;
use crate::signature::Signature;
use crate::unit::Unit;

/// How many times the measured effect of rounding is allowed for, since it is one sample.
const SAFETY: f64 = 8.0;

/// An input and the reference's answer to it.
pub(super) struct Trial {
    pub input: Input,
    pub call: Call,
    pub expected: Expected,
    /// The share of the tolerance that changing the input's last bits uses up.
    sensitivity: f64,
}

impl Trial {
    pub fn is_well_conditioned(&self) -> bool {
        self.sensitivity * SAFETY <= 1.0
    }

    /// Whether rounding could cause an error of `strain` times the tolerance.
    pub fn rounding_explains(&self, strain: f64) -> bool {
        strain <= self.sensitivity * SAFETY
    }

    /// The better conditioned of the two.
    pub fn or_better(self, other: Option<Self>) -> Self {
        other
            .filter(|other| other.sensitivity <= self.sensitivity)
            .unwrap_or(self)
    }
}

pub(super) struct Search<'a> {
    pub sizer: Sizer<'a>,
    pub reference: Callable<'a>,
    pub tolerance: Tolerance,
}

impl<'a> Search<'a> {
    /// Builds the reference and its probe from `stock`, which no pass of ours has changed.
    pub fn new(
        mut stock: Unit,
        entry: &str,
        signature: &'a Signature,
        fixed: &'a Fixed,
        fp: FloatMode,
        scratch: &'a Scratch,
    ) -> Result<Self> {
        let tolerance = Tolerance::of(stock.op(), fp);
        let probe = Probe::build(stock.duplicate(), entry, scratch)?;
        stock.lower_as_stock()?;
        Ok(Self {
            sizer: Sizer {
                signature,
                fixed,
                probe,
            },
            reference: Callable::build(stock, entry, scratch, "reference")?,
            tolerance,
        })
    }

    /// The same as [`Self::best_trial`], over all orders.
    pub fn best_of_all(&self) -> Result<Result<Trial, String>> {
        let (mut best, mut refusal) = (None, None);
        for order in self.sizer.orders() {
            match self.best_trial(order)? {
                Ok(trial) if trial.is_well_conditioned() => return Ok(Ok(trial)),
                Ok(trial) => best = Some(trial.or_better(best)),
                Err(reason) => refusal = refusal.or(Some(reason)),
            }
        }
        Ok(best.ok_or(refusal.unwrap_or_default()))
    }

    /// The first kind of input that is well conditioned, else the best, else why none will do.
    pub fn best_trial(&self, order: Order) -> Result<Result<Trial, String>> {
        let Sizer {
            signature, fixed, ..
        } = self.sizer;
        let has_floats = input::makes_up(signature, &fixed.arrays, |element| {
            element.as_float().is_some()
        });
        let kinds = if has_floats {
            &Floats::ALL[..]
        } else {
            &Floats::ALL[..1]
        };
        let (mut best, mut refusal) = (None, None);
        let mut fit = self.sizer.fit(order, kinds[0])?;
        for &floats in kinds {
            if floats != kinds[0] && self.sizer.probe.floats_steer {
                fit = self.sizer.fit(order, floats)?;
            }
            let trial = match &fit {
                Ok(fit) => self.trial(
                    Input {
                        floats,
                        ..fit.input.clone()
                    },
                    fit.iterations,
                )?,
                Err(reason) => Err(reason.clone()),
            };
            match trial {
                Ok(trial) if trial.is_well_conditioned() => return Ok(Ok(trial)),
                Ok(trial) => best = Some(trial.or_better(best)),
                Err(reason) => refusal = refusal.or(Some(reason)),
            }
        }
        Ok(best.ok_or(refusal.unwrap_or_default()))
    }

    fn trial(&self, input: Input, iterations: u64) -> Result<Result<Trial, String>> {
        let signature = self.sizer.signature;
        let call = input.to_call(signature);
        let expected = self.answer(&call)?.and_then(|answer| {
            Expected::new(
                signature,
                &call.arguments,
                answer,
                self.tolerance,
                iterations,
            )
        });
        let expected = match expected {
            Ok(expected) => expected,
            Err(reason) => return Ok(Err(reason)),
        };
        // The last bit of a less precise input is more than any rounding in the answer.
        let widest = signature
            .parameters()
            .filter_map(|parameter| parameter.element.as_float())
            .max();
        let sensitivity = match widest.filter(|_| self.tolerance != Tolerance::Exact) {
            None => 0.0,
            Some(float) => match self.answer(&input::perturb(&call, signature, float))? {
                Ok(nearby) => expected.sensitivity(signature, &nearby),
                Err(_) => f64::INFINITY,
            },
        };
        Ok(Ok(Trial {
            input,
            call,
            expected,
            sensitivity,
        }))
    }

    fn answer(&self, call: &Call) -> Result<Result<Vec<Value>, String>> {
        Ok(match super::call_on_host(&self.reference, call)? {
            Ok(Reply::Returned { values, .. }) => Ok(values),
            Ok(_) => Err("the reference gives no answer".into()),
            Err(crash) => Err(format!("the reference gives no answer: {crash}")),
        })
    }
}
