//! The strategy for a batch of independent problems, each with a sequential loop around parallel work.
//!
//! The batch alone is parallel, but a thread for each problem would leave a GPU idle. The problems
//! get a block each, or else run in lockstep, so that the batch is just one more parallel
//! loop in each launch.

use super::block::{Block, Grid};
use super::{Candidate, Part, Strategy};
use crate::analysis::flat::{FlatSchedule, first_inner};
use crate::gpu::config::Config;
use crate::gpu::partition::{Item, Level, Region, Site, partition};
use crate::gpu::target::Target;
use crate::isl::Result;

pub struct Batch;

impl Strategy for Batch {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let parts = site
            .region()
            .map_or(Ok(Vec::new()), |region| find(site, region, target))?;
        Ok(parts.into_iter().map(|part| vec![part]).collect())
    }

    fn variations(&self, _: &Site, _: &Candidate, config: &Config) -> Vec<Config> {
        config.varied(&[64], 1, |own, threads| own.loop_block_threads = threads)
    }
}

fn find<'a>(site: &Site<'a>, region: &Region, target: Target) -> Result<Vec<Part<'a>>> {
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
        return Ok(Vec::new());
    };
    let rank = region.parallel.len() as u32;
    let problem = Vec::from_iter((0..rank).map(|dim| first_inner(host) + dim));
    let fixed = [host, &problem].concat();
    let items = partition(&mut outermost, &fixed, Level::Block, target)?;

    let (mut parts, is_loop) = (Vec::new(), |item: &Item| item.region().is_none());
    if items.iter().any(is_loop) {
        let block = Block::new(
            Site::new(outermost, host, items),
            Grid::Batch(problem),
            target,
        )?;
        parts.push(block.plan(target)?.into());
    }

    if let Some(mut innermost) = budget.spend("batch", || {
        reordered(schedule, region, &[], &region.parallel)
    })? {
        let first = innermost.dims - rank;
        let items = partition(&mut innermost, host, Level::Batch { first }, target)?;
        if items.iter().any(is_loop) {
            parts.push(Part::Site(Site::new(innermost, host, items).into()));
        }
    }
    Ok(parts)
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
