//! The one place that chooses. `offers` prices every candidate for every site, `selection` picks the
//! versions to ship, and `launches` checks and generates only those.

mod folding;
mod host;
mod launches;
mod offers;
mod pieces;
#[cfg(test)]
mod planted_faults;
mod program;
mod selection;
mod sizes;
#[cfg(test)]
mod tests;

use super::codegen::Program;
use super::config::Config;
use super::cost::HostTime;
use super::partition::{Level, Region, Site, is_parallel, partition};
use super::strategy::STRATEGIES;
use super::target::{Card, Target};
use crate::analysis::arrays::Arrays;
use crate::analysis::flat::FlatSchedule;
use crate::analysis::privatise::private_temporaries;
use crate::analysis::{all, graph};
use crate::isl::{self, Budget, Schedule};
use crate::offload::Refusal;
use crate::scop::{Access, Scop, StmtId};
pub use folding::fold_producers;
use offers::Offers;

type Result<T> = std::result::Result<T, Refusal>;

/// Maps `scop` as `schedule` orders it, or failing that as the source does. The host would run `unfolded`.
pub fn map(
    (scop, unfolded): (&Scop, &Scop),
    schedule: Option<&Schedule>,
    card: Card,
    config: &Config,
    budget: Budget,
) -> Result<Program> {
    let (target, whole) = (Target { card, config }, budget.for_all_of(scop));
    let mut edges = whole.spend("dependences", || {
        graph::edges(scop, &private_temporaries(scop)?)
    })?;
    let is_atomic = |id: StmtId| {
        scop.statements[id.0]
            .accumulator()
            .is_some_and(Access::is_atomic)
    };
    edges.retain(|edge| {
        edge.kind != graph::Kind::Exclusion || !is_atomic(edge.source) || !is_atomic(edge.sink)
    });
    let arrays = whole.spend("writes", || Arrays::new(scop))?;
    let host = HostTime::new(unfolded, budget)?;
    let sizes = sizes::Sizes::new(scop, &host, target);
    let in_order = |schedule: &Schedule| {
        let (mut flat, level) = (
            FlatSchedule::new(&arrays, schedule, &edges, budget)?,
            Level::Host(has_threads),
        );
        let items = partition(&mut flat, &[], level, target)?;
        if !is_parallel(&flat, &items, level, target)? {
            return Err(Refusal::Sequential);
        }
        let site = Site::new(flat, &[], items);
        let program = |only_basic| {
            let offers = Offers::new(target, &host, &sizes, only_basic);
            program::program(offers, &site, unfolded)
        };
        or_else(
            program(false),
            "each parallel nest is a kernel of its own",
            || program(true),
        )
    };
    let as_written = || in_order(&scop.source_order);
    match schedule {
        Some(schedule) => or_else(
            in_order(schedule),
            "the loops keep their source order",
            as_written,
        ),
        None => as_written(),
    }
}

/// Whether a strategy has threads for a region with no parallel loop.
fn has_threads(schedule: &FlatSchedule, region: &Region, target: Target) -> isl::Result<bool> {
    let allowed = STRATEGIES
        .iter()
        .filter(|(name, _)| target.config.allows(name));
    Ok(!all(allowed, |(_, strategy)| {
        Ok(!strategy.parallelises(schedule, region, target)?)
    })?)
}

/// The `first` choice, or else the `second`, which then records what was lost and why. A rejection is
/// never hidden behind another failure.
fn or_else(
    first: Result<Program>,
    loss: &str,
    second: impl FnOnce() -> Result<Program>,
) -> Result<Program> {
    if let Err(Refusal::Stale(_)) = first {
        return first;
    }
    first.or_else(|refusal| match second() {
        Ok(mut program) => {
            program.setbacks.insert(0, format!("{loss}: {refusal}"));
            Ok(program)
        }
        Err(_) if matches!(refusal, Refusal::Rejected(_)) => Err(refusal),
        Err(other) => Err(other),
    })
}
