//! The rewrites of a SCoP that remove dependences, and then its scheduling.

use crate::isl::{Budget, Error, Result, Schedule};
use crate::scop::Scop;
use crate::{dead_code, declared, expand, schedule, snapshot};

/// What [`optimise`] made of a SCoP.
pub struct Optimised {
    /// The SCoP that `schedule` is for. Its lists start as the original's do, but domains may have
    /// shrunk and accesses may name new temporaries. A new statement copies its one read to its one
    /// write.
    pub scop: Scop,
    /// The new schedule tree, or `None` where the source order has to do.
    pub schedule: Option<Schedule>,
    /// Whether even its dependences took more than the budget.
    pub is_too_intricate: bool,
    /// The steps that were given up, and why.
    pub setbacks: Vec<String>,
}

type Rewrite = fn(&Scop) -> Result<Scop>;

const REWRITES: [(&str, Rewrite); 5] = [
    ("dead-code elimination", dead_code::eliminate),
    ("the search for repeated updates", drop_idle_reductions),
    ("expansion", expand::expand),
    ("the copying of inputs", snapshot::copy_inputs),
    (
        "the check of parallel declarations",
        declared::assume_declarations,
    ),
];

/// Rewrites the SCoP to have fewer dependences, and runs isl's scheduler. A step that fails is
/// skipped.
pub fn optimise(scop: &Scop, budget: Budget) -> Optimised {
    let (mut scop, mut setbacks) = (scop.clone(), Vec::new());
    for (name, rewrite) in REWRITES {
        match budget.for_all_of(&scop).spend(name, || rewrite(&scop)) {
            Ok(rewritten) => scop = rewritten,
            Err(error) => setbacks.push(format!("{name} is skipped: {error}")),
        }
    }
    let schedule = schedule::find(&scop, budget, &mut setbacks)
        .inspect_err(|error| setbacks.push(format!("the loops keep their source order: {error}")));
    Optimised {
        scop,
        is_too_intricate: matches!(schedule, Err(Error::OutOfBudget)),
        schedule: schedule.ok(),
        setbacks,
    }
}

/// The schedule tree of a SCoP that has changed since [`optimise`], unless the source order has to do.
pub fn reschedule(scop: &Scop, budget: Budget) -> Option<Schedule> {
    schedule::find(scop, budget, &mut Vec::new()).ok()
}

/// Whether `schedule` gives each instance the time that it would have anyway.
pub fn is_usual_schedule(scop: &Scop, schedule: &Schedule, budget: Budget) -> bool {
    let usual = reschedule(scop, budget).unwrap_or_else(|| scop.source_order.clone());
    let compare = || {
        let pairs = scop
            .times(&usual)?
            .into_iter()
            .flatten()
            .zip(scop.times(schedule)?.into_iter().flatten());
        crate::analysis::all(pairs, |(usual, own)| usual.is_equal(&own))
    };
    budget.for_all_of(scop).spend("times", compare) == Ok(true)
}

/// A statement that updates each element once reduces nothing, and is simpler as a plain write.
fn drop_idle_reductions(scop: &Scop) -> Result<Scop> {
    let mut rewritten = scop.clone();
    for statement in &mut rewritten.parts_mut().statements {
        if let Some(write) = statement.accumulator()
            && write.indirect.is_empty()
            && statement.touches(write)?.is_injective()?
        {
            statement
                .accesses
                .iter_mut()
                .for_each(|access| access.reduction = None);
        }
    }
    Ok(rewritten)
}
