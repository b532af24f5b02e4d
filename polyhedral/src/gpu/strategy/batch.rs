//! The strategy for a batch of independent problems, each with a sequential loop around parallel work.
//!
//! The batch alone is parallel, but a thread for each problem would leave a GPU idle. Narrow problems
//! get a block each. Wide ones run in lockstep, so that the batch is just one more parallel
//! loop in each launch.

use super::block::{Block, Estimate, Grid, Width, widest};
use super::{Candidate, Part, Strategy};
use crate::analysis::flat::{FlatSchedule, first_inner};
use crate::analysis::reference::by_coalescing;
use crate::gpu::partition::{Item, Level, Region, Site, partition};
use crate::gpu::target::{Target, WARP};
use crate::isl::Result;

pub struct Batch;

impl Strategy for Batch {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let found = site
            .region()
            .map_or(Ok(None), |region| find(site, region, target))?;
        Ok(Vec::from_iter(found.map(|part| vec![part])))
    }
}

fn find<'a>(site: &Site<'a>, region: &Region, target: Target) -> Result<Option<Part<'a>>> {
    let (schedule, budget, host) = (&site.schedule, site.schedule.budget, &site.host[..]);
    let is_batch = !region.parallel.is_empty()
        && !region.has_partials()
        && region
            .stages
            .iter()
            .any(|stage| stage.loops.len() > 1 && !stage.commutes);
    let outermost = budget.spend("batch", || {
        match is_batch && site.contraction(target)?.is_none() {
            true => reordered(schedule, region, &region.parallel, &[]),
            false => Ok(None),
        }
    })?;
    let Some(mut outermost) = outermost else {
        return Ok(None);
    };
    let rank = region.parallel.len() as u32;
    let problem = Vec::from_iter((0..rank).map(|dim| first_inner(host) + dim));
    let fixed = [host, &problem].concat();
    let items = partition(&mut outermost, &fixed, Level::Block, target)?;

    let is_loop = |item: &&Item| matches!(item, Item::Loop(..));
    let loops = Vec::from_iter(items.iter().filter(is_loop));
    let within = |width| {
        budget.spend("width", || {
            widest(&outermost, &fixed, &loops, width, target)
        })
    };
    let (narrow, modest) = (within(Width::Narrow)?, within(Width::Modest)?);
    let is_tiny = |width: &Estimate| width.greatest() < WARP as f64;
    // Then a thread for each problem coalesces, and a block for each would not.
    let is_interleaved = is_interleaved(schedule, region);
    if narrow.is_some_and(|width| is_interleaved || is_tiny(&width)) {
        return Ok(None);
    }
    if let Some(width) = modest.filter(|_| !is_interleaved) {
        let block = Block::new(
            Site::new(outermost, host, items),
            Grid::Batch(problem),
            &width,
            target,
        );
        return Ok(Some(block.plan(target)?.into()));
    }

    let Some(mut innermost) = budget.spend("batch", || {
        reordered(schedule, region, &[], &region.parallel)
    })?
    else {
        return Ok(None);
    };
    let first = innermost.dims - rank;
    let items = partition(&mut innermost, host, Level::Batch { first }, target)?;
    let has_loop = items.iter().any(|item| is_loop(&item));
    Ok(has_loop.then(|| Part::Site(Site::new(innermost, host, items).into())))
}

/// The statements of `region`, with its points as the `outer` or the `inner` dimensions.
fn reordered<'a>(
    schedule: &FlatSchedule<'a>,
    region: &Region,
    outer: &[u32],
    inner: &[u32],
) -> Result<Option<FlatSchedule<'a>>> {
    let others =
        (first_inner(&region.host)..schedule.dims).filter(|dim| !region.parallel.contains(dim));
    let name = |dim: u32| format!("x{dim}");
    let mut times = Vec::new();
    for (position, stage) in region.stages.iter().enumerate() {
        let before = outer
            .iter()
            .copied()
            .map(name)
            .chain([position.to_string()]);
        let after = others.clone().chain(inner.iter().copied()).map(name);
        let order = schedule.function(&Vec::from_iter(before.chain(after)))?;
        for &id in &stage.statements {
            times.push((id, schedule.statements[&id].time.apply_range(&order)?));
        }
    }
    let rebased = schedule.rebased(&region.host, times)?;
    rebased
        .map(|rebased| rebased.with_edges(schedule, &region.host))
        .transpose()
}

/// Whether neighbouring elements belong to neighbouring problems.
fn is_interleaved(schedule: &FlatSchedule, region: &Region) -> bool {
    let mut dims = region.parallel.clone();
    for &dim in region.stages.iter().flat_map(|stage| &stage.loops) {
        if !dims.contains(&dim) {
            dims.push(dim);
        }
    }
    let written = schedule
        .references(region.statements())
        .filter(|reference| reference.kind.writes());
    let elements = Vec::from_iter(written.map(|reference| (&reference.element, 0)));
    region
        .parallel
        .contains(&by_coalescing(&dims, &elements)[0])
}
