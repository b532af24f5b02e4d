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

use super::{Candidate, Part, Strategy, versions};
use crate::analysis::all;
use crate::analysis::flat::{FlatSchedule, longer_than};
use crate::gpu::partition::{Item, Region, Site, Stage};
use crate::gpu::target::Target;
use crate::isl::{Result, Set};
use kernels::Kernels;
use recurrence::Recurrence;

pub struct Scan;

impl Strategy for Scan {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let find =
            |region| match Recurrence::find(&site.schedule, region, target.config.short_scan)? {
                Some(recurrence) => candidate(site, region, recurrence, target),
                None => Ok(None),
            };
        let found = site
            .schedule
            .budget
            .spend("planning", || site.region().map_or(Ok(None), find))?;
        Ok(Vec::from_iter(found))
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

fn candidate<'a>(
    site: &Site<'a>,
    region: &Region,
    recurrence: Recurrence,
    target: Target,
) -> Result<Option<Candidate<'a>>> {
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
    let times = schedule.times(rest[0].statements.iter().copied())?;
    let longer = |length| longer_than(&times, recurrence.dim, length);
    let everywhere = schedule.times(region.statements())?.params()?;

    // The parameters for three kernels, and for one.
    let (tiled, by_rows) = if region.parallel.is_empty() {
        let is_short = times
            .static_extent(recurrence.dim)?
            .is_some_and(|all| all <= kernels.long());
        if is_short {
            (None, Some(everywhere))
        } else {
            (Some(everywhere), None)
        }
    } else if kernels.is_along_rows() {
        let few = with_few_points(&times, &region.parallel, target.resident_blocks())?
            .intersect(&longer(kernels.long())?)?;
        (
            Some(few.clone()),
            Some(longer(target.config.short_scan)?.subtract(&few)?),
        )
    } else {
        // A thread for each of many columns reads them well enough.
        let few = with_few_points(&times, &region.parallel, target.full_threads())?;
        (Some(few.intersect(&longer(kernels.long())?)?), None)
    };
    let mut special = Vec::new();
    for (parameters, is_tiled) in [(tiled, true), (by_rows, false)] {
        if let Some(parameters) = parameters.map(|set| set.coalesce()).transpose()?
            && !parameters.is_empty()?
        {
            let plans = if is_tiled {
                kernels.tiled(&parameters)?.into()
            } else {
                vec![kernels.by_rows()?]
            };
            // The other stages may have scans too.
            let others = |stages: &[Stage]| {
                (!stages.is_empty())
                    .then(|| Part::Site(site.with([Item::Kernel(part(stages))]).into()))
            };
            let parts = others(&before[..first])
                .into_iter()
                .chain(plans.into_iter().map(Part::from))
                .chain(others(&rest[1..]));
            special.push((parameters, parts.collect()));
        }
    }
    (!special.is_empty())
        .then(|| versions(site, special))
        .transpose()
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

/// The parameters for which `dims` have about `most` points or fewer.
fn with_few_points(times: &Set, dims: &[u32], most: i64) -> Result<Set> {
    let (mut unknown, mut each) = (Vec::new(), most as f64);
    for &dim in dims {
        match times.static_extent(dim)? {
            Some(extent) => each /= extent as f64,
            None => unknown.push(dim),
        }
    }
    let all = times.params()?;
    if each < 1.0 {
        return all.subtract(&all);
    }
    let side = each.powf(1.0 / unknown.len() as f64).round() as i64;
    unknown.into_iter().try_fold(all, |few, dim| {
        few.subtract(&longer_than(times, dim, side)?)
    })
}
