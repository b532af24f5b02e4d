//! Finds a schedule with as many outer parallel loops as the dependences allow.

use crate::dependences::Dependences;
use crate::expand::expand_scalars;
use crate::isl::{Budget, Result, Schedule, ScheduleConstraints};
use crate::scop::Scop;

/// What [`optimise`] made of a SCoP.
pub struct Optimised {
    /// The SCoP that `schedule` is for. It has the same statements and references, but some may
    /// now name new temporaries, which follow the original arrays.
    pub scop: Scop,
    /// The new schedule tree, or `None` where the source order has to do.
    pub schedule: Option<Schedule>,
    /// The steps that were given up, and why.
    pub setbacks: Vec<String>,
}

/// Expands scalars and runs isl's scheduler. A step that fails is skipped.
pub fn optimise(scop: &Scop, budget: Budget) -> Optimised {
    let mut setbacks = Vec::new();
    let scop = budget
        .spend("expansion", || expand_scalars(scop))
        .unwrap_or_else(|error| {
            setbacks.push(format!("scalars are not expanded: {error}"));
            scop.clone()
        });
    let schedule = budget
        .spend("dependences", || Dependences::of(&scop))
        .and_then(|dependences| budget.spend("scheduling", || schedule(&scop, &dependences)))
        .inspect_err(|error| setbacks.push(format!("the loops keep their source order: {error}")))
        .ok();
    Optimised {
        scop,
        schedule,
        setbacks,
    }
}

fn schedule(scop: &Scop, dependences: &Dependences) -> Result<Schedule> {
    let pairs = dependences.all()?;
    ScheduleConstraints::on_domain(&scop.instances()?)?
        .set_context(&scop.context)?
        .set_validity(&pairs)?
        .set_coincidence(&pairs)?
        .set_proximity(&pairs)?
        .compute_schedule()
}
