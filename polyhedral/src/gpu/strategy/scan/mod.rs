//! The strategy for scans: prefix sums, products, minima and maxima.
//!
//! Each point first finds its own term, by running the update on the operator's identity. The block scans
//! those, and each point then runs its statements on the value that the source would have handed it. With
//! many rows a block goes through one of them, a tile at a time. With few, one kernel totals each tile,
//! a second scans the totals, and a third takes each tile from there. No atomics are used, so every run
//! gives the same bits.

mod kernels;
mod recurrence;

use std::rc::Rc;

use super::{Candidate, Part, Strategy};
use crate::analysis::all;
use crate::analysis::flat::FlatSchedule;
use crate::gpu::partition::{Item, Region, Site, Stage};
use crate::gpu::plan::KernelPlan;
use crate::gpu::target::Target;
use crate::isl::Result;
use kernels::Kernels;
use recurrence::Recurrence;

pub struct Scan;

impl Strategy for Scan {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let find =
            |region| match Recurrence::find(&site.schedule, region, target.config.short_scan)? {
                Some(recurrence) => candidates(site, region, recurrence, target),
                None => Ok(Vec::new()),
            };
        site.schedule
            .budget
            .spend("planning", || site.region().map_or(Ok(Vec::new()), find))
    }

    /// Not inside a sequential loop, where `one-block` might take the region and run it on one thread.
    fn parallelises(
        &self,
        schedule: &FlatSchedule,
        region: &Region,
        target: Target,
    ) -> Result<bool> {
        Ok(region.host.is_empty()
            && Recurrence::find(schedule, region, target.config.short_scan)?.is_some())
    }
}

fn candidates<'a>(
    site: &Site<'a>,
    region: &Region,
    recurrence: Recurrence,
    target: Target,
) -> Result<Vec<Candidate<'a>>> {
    let schedule = recurrence
        .aligned(&site.schedule, region)?
        .map_or(site.schedule.clone(), Rc::new);
    let (before, rest) = region.stages.split_at(recurrence.stage);
    let mut first = before.len();
    while first > 0 && is_prologue(&schedule, &before[first - 1], recurrence)? {
        first -= 1;
    }
    let part = |stages: &[Stage]| Region {
        stages: stages.to_vec(),
        ..region.clone()
    };
    let kernels = Kernels::new(
        &schedule,
        part(&before[first..]),
        part(&rest[..1]),
        recurrence,
        target,
    )?;
    // The other stages may have scans too.
    let others = |stages: &[Stage]| {
        (!stages.is_empty()).then(|| Part::Site(site.with([Item::Kernel(part(stages))]).into()))
    };
    let whole = |plans: Vec<KernelPlan<'a>>| {
        let own = plans.into_iter().map(Part::from);
        others(&before[..first])
            .into_iter()
            .chain(own)
            .chain(others(&rest[1..]))
            .collect()
    };
    let mut candidates = Vec::new();
    if region.parallel.is_empty() || kernels.is_along_rows() {
        candidates.push(whole(vec![kernels.by_rows()?]));
    }
    candidates.push(whole(kernels.tiled()?.into()));
    Ok(candidates)
}

/// Whether `stage` can run after the terms have been read, as one that only sets the first value can.
fn is_prologue(schedule: &FlatSchedule, stage: &Stage, recurrence: Recurrence) -> Result<bool> {
    let writes = schedule
        .references(stage.statements.iter().copied())
        .filter(|r| r.kind.writes());
    Ok(stage.loops.is_empty()
        && stage.partials.is_none()
        && all(writes, |write| {
            all(
                recurrence
                    .terms(schedule)
                    .filter(|term| term.element.array == write.element.array),
                |term| {
                    write
                        .elements(&[])?
                        .intersect(&term.elements(&[])?)?
                        .is_empty()
                },
            )
        })?)
}
