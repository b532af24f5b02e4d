//! The strategy for a batch of independent problems, each with a sequential loop around parallel work.
//!
//! The batch alone is parallel, but a thread for each problem would leave a GPU idle. Narrow problems
//! get a block each. Wide ones take their steps together, so that the batch is just one more parallel
//! loop in each launch.

use super::block::{Block, Grid, Width, widest};
use super::contraction::Contraction;
use super::estimate::Estimate;
use super::partition::{Item, Level, Region, all, partition};
use super::shape::{WARP, by_coalescing};
use super::timeline::{Timeline, first_inner};
use crate::isl::Result;

pub(super) enum Batch<'a> {
    BlockEach(Block<'a>),
    /// What the host runs, with the batch innermost.
    InStep(Timeline<'a>, Vec<Item>),
}

impl<'a> Batch<'a> {
    pub(super) fn find(timeline: &Timeline<'a>, region: &Region) -> Result<Option<Self>> {
        let (budget, host) = (timeline.target.budget, &region.host[..]);
        let apart = budget.spend("batch", || {
            let is_batch = !region.parallel.is_empty()
                && region.stages.iter().all(|stage| stage.partials.is_none())
                && region
                    .stages
                    .iter()
                    .any(|stage| stage.loops.len() > 1 && !stage.commutes)
                && Contraction::find(timeline, region)?.is_none();
            if is_batch {
                reordered(timeline, region, &region.parallel, &[])
            } else {
                Ok(None)
            }
        })?;
        let Some(mut apart) = apart else {
            return Ok(None);
        };
        let rank = region.parallel.len() as u32;
        let problem = Vec::from_iter((0..rank).map(|dim| first_inner(host) + dim));
        let fixed = [host, &problem].concat();
        let items = partition(&mut apart, &fixed, Level::Block)?;

        let loops = Vec::from_iter(items.iter().filter(|item| matches!(item, Item::Loop(..))));
        let within = |width| budget.spend("width", || widest(&apart, &fixed, &loops, width));
        let (narrow, modest) = (within(Width::Narrow)?, within(Width::Modest)?);
        let is_tiny = |width: &Estimate| width.greatest() < WARP as f64;
        // Then a thread for each problem coalesces, and a block for each would not.
        let is_interleaved = is_interleaved(timeline, region);
        if narrow.is_some_and(|width| is_interleaved || is_tiny(&width)) {
            return Ok(None);
        }
        if let Some(width) = modest.filter(|_| !is_interleaved) {
            return Ok(Some(Self::BlockEach(Block::new(
                apart,
                host,
                Grid::Batch(problem),
                items,
                &width,
            ))));
        }

        let Some(mut together) = budget.spend("batch", || {
            reordered(timeline, region, &[], &region.parallel)
        })?
        else {
            return Ok(None);
        };
        let first = together.dims - rank;
        let items = partition(&mut together, host, Level::Batch { first })?;
        let has_no_loop = all(&items, |item| Ok(matches!(item, Item::Kernel(_))))?;
        Ok((!has_no_loop).then_some(Self::InStep(together, items)))
    }
}

/// The statements of `region`, with its points as the `outer` or the `inner` dimensions.
fn reordered<'a>(
    timeline: &Timeline<'a>,
    region: &Region,
    outer: &[u32],
    inner: &[u32],
) -> Result<Option<Timeline<'a>>> {
    let others =
        (first_inner(&region.host)..timeline.dims).filter(|dim| !region.parallel.contains(dim));
    let name = |dim: u32| format!("x{dim}");
    let mut times = Vec::new();
    for (position, stage) in region.stages.iter().enumerate() {
        let before = outer
            .iter()
            .copied()
            .map(name)
            .chain([position.to_string()]);
        let after = others.clone().chain(inner.iter().copied()).map(name);
        let order = timeline.function(&Vec::from_iter(before.chain(after)))?;
        for &id in &stage.statements {
            times.push((id, timeline.statements[&id].time.apply_range(&order)?));
        }
    }
    let rebased = timeline.rebased(&region.host, times)?;
    rebased
        .map(|rebased| rebased.with_edges(timeline, &region.host))
        .transpose()
}

/// Whether neighbouring elements belong to neighbouring problems.
fn is_interleaved(timeline: &Timeline, region: &Region) -> bool {
    let mut dims = region.parallel.clone();
    for &dim in region.stages.iter().flat_map(|stage| &stage.loops) {
        if !dims.contains(&dim) {
            dims.push(dim);
        }
    }
    let written = timeline
        .references(region.statements())
        .filter(|reference| reference.kind.writes());
    let elements = Vec::from_iter(written.map(|reference| (&reference.element, 0)));
    region
        .parallel
        .contains(&by_coalescing(&dims, &elements)[0])
}
