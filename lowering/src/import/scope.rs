//! What is known at a point of a SCoP: its loops, its conditions, and what has been assumed.

use super::condition::Condition;
use super::expr::Affine;
use super::params::Params;
use super::polynomial::Polynomial;
use super::refusal::Reason;
use polyacc_dialects::prelude::*;
use std::collections::{HashMap, HashSet};

pub(super) type Result<'c, T> = std::result::Result<T, Reason<'c>>;

/// How many operations one expression looks through, each of which can double its size.
pub(super) const MAX_NODES: usize = 1000;

/// Instances for which the model would be wrong. The host runs if there is one.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Forbidden {
    pub depth: usize,
    pub constraints: Vec<Condition>,
    pub reason: String,
}

/// How the bits of an integer are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sign {
    Signed,
    Unsigned,
    /// Signed, and needed not to be negative.
    Natural,
}

/// A value that must fit its type, though no affine condition can say so.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Unchecked {
    pub value: Polynomial,
    pub width: u32,
    pub sign: Sign,
}

/// Three typical instances: the first, one halfway, and the last.
pub(super) type Samples = [Vec<i64>; 3];

#[derive(Default)]
pub(super) struct Scope<'c> {
    pub params: Params<'c>,
    /// The values that are defined in the SCoP and stay there. Any other can be a parameter.
    pub inner: HashSet<Value<'c>>,
    /// The variables of the enclosing loops, outermost first, and their values.
    pub variables: Vec<(Value<'c>, Polynomial)>,
    /// Values that are not negative, each with a size that it is below.
    pub naturals: Vec<(Polynomial, Affine)>,
    /// The narrow bounds of unsigned loops that come from above, which are read with no sign from then on.
    pub unsigned: HashSet<Value<'c>>,
    /// For loads of what has just been stored, that value.
    pub forwarded: HashMap<Value<'c>, Value<'c>>,
    /// What the enclosing loops and branches imply.
    pub constraints: Vec<Condition>,
    pub samples: Samples,
    pub forbidden: Vec<Forbidden>,
    pub unchecked: Vec<Unchecked>,
    /// How many more nodes the current expression may have.
    pub nodes_left: usize,
    /// How many operations from above the SCoP are being looked through.
    pub levels_above: usize,
}

/// A state of the loops and branches to return to.
pub(super) struct Mark {
    variables: usize,
    naturals: usize,
    constraints: usize,
    pub depth: usize,
}

impl<'c> Scope<'c> {
    /// The number of iterators.
    pub fn depth(&self) -> usize {
        self.samples[0].len()
    }

    pub fn mark(&self) -> Mark {
        Mark {
            variables: self.variables.len(),
            naturals: self.naturals.len(),
            constraints: self.constraints.len(),
            depth: self.depth(),
        }
    }

    pub fn leave(&mut self, mark: &Mark) {
        self.variables.truncate(mark.variables);
        self.naturals.truncate(mark.naturals);
        self.constraints.truncate(mark.constraints);
        for sample in &mut self.samples {
            sample.truncate(mark.depth);
        }
    }

    /// Runs `read`, and takes back what that assumed if it fails.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<'c, T>) -> Result<'c, T> {
        let assumed = (self.forbidden.len(), self.unchecked.len());
        read(self).inspect_err(|_| {
            self.forbidden.truncate(assumed.0);
            self.unchecked.truncate(assumed.1);
        })
    }

    /// Like [`attempt`](Self::attempt), for one expression or condition that must be affine.
    pub fn affine<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<'c, T>) -> Result<'c, T> {
        self.attempt(|scope| match scope.whole(read)? {
            (outcome, unchecked) if unchecked.is_empty() => Ok(outcome),
            _ => Err(Reason::NotAffine),
        })
    }

    /// Reads one expression, and hands over what is left to check of it.
    pub fn whole<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<'c, T>,
    ) -> Result<'c, (T, Vec<Unchecked>)> {
        self.nodes_left = MAX_NODES;
        let outcome = self.attempt(read)?;
        Ok((outcome, std::mem::take(&mut self.unchecked)))
    }

    /// What [`affine`](Self::affine) would give, assuming nothing.
    pub fn peek<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<'c, T>) -> Option<T> {
        let assumed = self.forbidden.len();
        let outcome = self.affine(read).ok();
        self.forbidden.truncate(assumed);
        outcome
    }

    /// Sends the runs to the host in which an instance gets here with `violation`.
    pub fn forbid(&mut self, violation: Condition, reason: &str) {
        let forbidden = Forbidden {
            depth: self.depth(),
            constraints: [self.constraints.clone(), violation.conjuncts()].concat(),
            reason: reason.to_owned(),
        };
        if !self.forbidden.contains(&forbidden) {
            self.forbidden.push(forbidden);
        }
    }

    /// Whether `condition` holds at a typical instance.
    pub fn is_likely(&self, condition: &Condition) -> bool {
        self.samples.iter().any(|point| {
            let holds = |each: &Condition| each.holds(&|e| self.params.guess(e, point));
            self.constraints
                .iter()
                .all(|each| holds(each) == Some(true))
                && holds(condition) == Some(true)
        })
    }

    /// What `value` is below, if it is among the [`naturals`](Self::naturals).
    pub fn end_of(&self, value: &Polynomial) -> Option<&Affine> {
        let known = self.naturals.iter().find(|(own, _)| own == value);
        known.map(|(_, end)| end)
    }

    /// Assumes that `value`, which an integer of `width` bits equals but for wrapping, is that
    /// integer. Fails if it seems meant to wrap, as a hash does.
    pub fn assume_fit(&mut self, value: &Polynomial, width: u32, sign: Sign) -> Result<'c, ()> {
        /// Wider values are held to this range, which the model's constants can express.
        const WIDEST: u32 = 48;
        /// With no larger factor, 64 bits do not wrap for the parameters that the mapper allows.
        const SAFE_FACTOR: u64 = 1 << 12;
        let affine = self.params.flatten(value);
        let may_overflow = width < 64
            || affine
                .as_ref()
                .is_some_and(|affine| affine.largest_factor() > SAFE_FACTOR);
        if !may_overflow && sign == Sign::Signed {
            return Ok(());
        }
        let Some(affine) = affine.or_else(|| self.end_of(value).cloned()) else {
            let value = value.clone();
            self.unchecked.push(Unchecked { value, width, sign });
            return Ok(());
        };
        let half = 1 << (width.min(WIDEST) - 1);
        let (low, end) = match sign {
            Sign::Signed => (-half, half),
            Sign::Unsigned => (0, 2 * half),
            Sign::Natural => (0, half),
        };
        let wraps = format!("i{width} index arithmetic wraps");
        let below = match sign {
            Sign::Signed => &wraps,
            _ => "index arithmetic that is divided or unsigned is negative",
        };
        let mut violations = vec![(Condition::Less(affine.clone(), low.into()), below)];
        if may_overflow {
            violations.push((Condition::AtMost(end.into(), affine), &wraps));
        }
        for (violation, reason) in violations {
            match violation.holds(&Affine::as_constant) {
                Some(false) => {}
                None if !self.is_likely(&violation) => self.forbid(violation, reason),
                _ => return Err(Reason::NotAffine),
            }
        }
        Ok(())
    }
}
