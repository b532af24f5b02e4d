//! Maps a scheduled SCoP to kernels and the host code that launches them.
//!
//! The steps are: `timeline` (the SCoP in the schedule's coordinates), `partition` (sequential loops
//! and parallel regions), `launch` (which tries the strategies on them, and has `kernel` write the
//! code), the checker, and then `host` and `transfers`, which finish the [`Program`].
//!
//! The strategies for one region are `contraction`, `team` and `halo`, which each make a `plan`;
//! `recount` prepares a region for the first.
//! Those that span launches are `batch`, `split_k`, `panel`, `rows`, `stencil` and `wavefront`.

mod batch;
mod block;
mod cache;
mod contraction;
mod copy_out;
mod edge;
mod estimate;
mod halo;
mod host;
mod kernel;
mod launch;
mod listing;
mod local;
mod mma;
mod panel;
mod partials;
mod partition;
mod patch;
mod plan;
mod private;
mod program;
mod range;
mod recount;
mod reference;
mod rows;
mod shape;
mod shared;
mod slot;
mod split_k;
mod stencil;
mod target;
mod team;
#[cfg(test)]
mod tests;
mod timeline;
mod transfers;
mod tuning;
mod wavefront;

use std::collections::BTreeSet;

pub use program::{
    Address, Contents, DeviceArray, GridAxis, IndexWidth, Instance, Kernel, MmaShape, Operation,
    Place, Program, Register, StridedWindow, Window, Work,
};
pub(crate) use range::wide_parameter_limit;
pub use target::Card;
pub(crate) use transfers::{bounding_box, requirement, work};
pub use tuning::{Strategy, Tuning};

use crate::SubscriptBounds;
use crate::check::check;
use crate::dependences::{Dependences, flow};
use crate::isl::{self, Budget, Schedule};
use crate::scop::{ArrayId, Scop, Storage};

use launch::{Ambition, Launcher};
use partition::{Item, Level};
use slot::Slot;
use target::Target;
use timeline::Timeline;

/// Why a SCoP stays on the host.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// A GPU would run it on one thread.
    #[error("no loop is parallel: each carries a dependence, or runs at most once")]
    Sequential,
    /// Its integers might not fit in 64 bits.
    #[error("its bounds or subscripts are too large to compute with")]
    Overflow,
    /// The checker found a fault in the mapped schedule.
    #[error("the checker rejects the mapping: {0}")]
    Illegal(String),
    /// An analysis gave up.
    #[error(transparent)]
    Isl(#[from] isl::Error),
}

/// Maps `scop` as `schedule` orders it, or failing that as the source does.
pub fn map(
    scop: &Scop,
    schedule: Option<&Schedule>,
    card: Card,
    tuning: &Tuning,
    budget: Budget,
) -> Result<Program, Refusal> {
    let dependences = budget
        .for_all_of(scop)
        .spend("dependences", || Dependences::of(scop))?;
    let target = Target::new(scop, card, tuning, budget)?;
    let in_order = |schedule: &Schedule| {
        let mut timeline = Timeline::new(&target, schedule, &dependences)?;
        let items = partition::partition(&mut timeline, &[], Level::Host)?;
        if !partition::any_parallel(&timeline, &items, budget)? {
            return Err(Refusal::Sequential);
        }
        let program = |ambition| program(&timeline, &items, ambition);
        or_else(
            program(Ambition::All),
            "each parallel nest is a kernel of its own",
            || program(Ambition::PerRegion),
        )
    };
    match schedule {
        Some(schedule) => or_else(
            in_order(schedule),
            "the loops keep their source order",
            || in_order(&scop.source_order),
        ),
        None => in_order(&scop.source_order),
    }
}

/// The `first` choice, or else the `second`, which then records what was lost and why.
fn or_else(
    first: Result<Program, Refusal>,
    loss: &str,
    second: impl FnOnce() -> Result<Program, Refusal>,
) -> Result<Program, Refusal> {
    first.or_else(|refusal| {
        let mut program = second()?;
        program.setbacks.insert(0, format!("{loss}: {refusal}"));
        Ok(program)
    })
}

fn program(timeline: &Timeline, items: &[Item], ambition: Ambition) -> Result<Program, Refusal> {
    let Target { scop, budget, .. } = *timeline.target;
    let mut launcher = Launcher::new(timeline, ambition);
    launcher.sequence(items, &Slot::default())?;
    let Launcher {
        launches, setbacks, ..
    } = launcher;
    let placements = Vec::from_iter(launches.iter().flat_map(|launch| launch.placements.clone()));
    if let Some(violation) = budget
        .for_all_of(scop)
        .spend("check", || check(scop, &placements))?
    {
        return Err(Refusal::Illegal(violation.to_string()));
    }
    let host = budget
        .for_all_of(scop)
        .spend("host code", || host::code(&launches, &scop.context))?;
    let mut kernels = Vec::from_iter(launches.into_iter().flat_map(|launch| launch.kernels));
    let bounds = budget
        .for_all_of(scop)
        .spend("bounds", || SubscriptBounds::new(scop, |_| true))?;
    for kernel in &mut kernels {
        let checked = bounds.operands(|id| kernel.statements.contains(&id));
        let variables = checked.into_iter().flat_map(|bound| bound.variables());
        let arguments = BTreeSet::from_iter(variables.chain(kernel.arguments.drain(..)));
        kernel.arguments.extend(arguments);
    }

    let live_in = budget.for_all_of(scop).spend("transfers", || {
        let reads = flow(scop, |access| {
            scop.arrays[access.array.0].storage != Storage::Temporary
        })?
        .live_in;
        reads
            .maps()?
            .iter()
            .map(|reads| reads.range())
            .collect::<isl::Result<Vec<_>>>()
    })?;
    let addressed = kernels
        .iter()
        .flat_map(|kernel| kernel.arrays.iter().map(|(id, _)| id).chain(&kernel.values));
    let arrays = BTreeSet::<ArrayId>::from_iter(addressed.copied()).into_iter();
    let arrays = arrays.map(|id| transfers::device_array(timeline, &live_in, id));
    let work = timeline
        .statements
        .keys()
        .map(|id| budget.spend("work", || transfers::work(scop, &scop.statements[id.0])));
    let mut program = Program {
        width: IndexWidth::Wide,
        parameter_limit: 0,
        requirements: budget.spend("assumptions", || {
            scop.assumptions
                .iter()
                .map(|each| transfers::requirement(scop, each))
                .collect()
        })?,
        arrays: arrays.collect::<isl::Result<_>>()?,
        bounds,
        work: work.collect::<isl::Result<_>>()?,
        host,
        kernels,
        setbacks,
        placements: crate::Placements(placements),
    };
    (program.width, program.parameter_limit) =
        range::choose_width(&program).ok_or(Refusal::Overflow)?;
    Ok(program)
}
