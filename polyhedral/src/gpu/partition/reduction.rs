//! Recognises reductions, and how many threads should share each.

use std::collections::BTreeMap;

use super::{Region, Stage};
use crate::analysis::flat::FlatSchedule;
use crate::analysis::reference::{Element, Reference, by_coalescing};
use crate::gpu::target::{Target, WARP};
use crate::isl::Result;

/// The threads that share each point of a region.
#[derive(Clone)]
pub struct ThreadGroup {
    /// Its threads: a power of two up to a warp, or a whole block.
    pub lanes: i64,
    /// For each stage that reduces, the loop along which neighbouring lanes run.
    pub lane_dims: BTreeMap<usize, u32>,
    /// The loop that is dealt out to blocks, if there are several. The kernel then has one stage.
    pub block_dim: Option<u32>,
}

/// What a stage offers to a group.
pub struct Terms<'a> {
    operands: Vec<&'a Element>,
    lane_dim: u32,
    /// How many there are for each point, if that is bounded.
    count: Option<i64>,
}

impl Terms<'_> {
    /// Whether, with a thread for each point, every lane of a warp would read a different row.
    pub fn read_rows(&self, region: &Region) -> bool {
        self.operands.iter().any(|operand| {
            operand
                .stride(self.lane_dim)
                .is_some_and(|stride| stride.abs() == 1)
                && (region.parallel.iter())
                    .all(|&dim| operand.stride(dim).is_none_or(|s| s.abs() > 1))
        })
    }
}

impl ThreadGroup {
    /// A group of `lanes` threads for `region`, if every loop in it is a reduction.
    pub fn of(
        schedule: &FlatSchedule,
        region: &Region,
        lanes: i64,
        target: Target,
    ) -> Result<Option<Self>> {
        Ok(reductions(schedule, region, target)?.map(|stages| Self::new(&stages, lanes, None)))
    }

    fn new(stages: &BTreeMap<usize, Terms>, lanes: i64, block_dim: Option<u32>) -> Self {
        let lane_dims = stages.iter().map(|(&index, terms)| (index, terms.lane_dim));
        Self {
            lanes,
            lane_dims: lane_dims.collect(),
            block_dim,
        }
    }

    /// A group for `region`, if every loop in it is a reduction and one thread per point would be slow.
    pub fn find(schedule: &FlatSchedule, region: &Region, target: Target) -> Result<Option<Self>> {
        let Some(stages) = reductions(schedule, region, target)? else {
            return Ok(None);
        };
        let at_least = |count: i64| {
            stages
                .values()
                .any(|terms| terms.count.is_none_or(|known| known >= count))
        };
        let times = schedule.times(region.statements())?;
        let (points, block) = (
            times.static_volume(&region.parallel)?,
            target.config.threads,
        );
        let reads_rows = stages.values().any(|terms| terms.read_rows(region));

        let alone = region.parallel.is_empty() && region.host.is_empty();
        let lanes = if points.is_some_and(|points| points <= block)
            && at_least(target.config.block_terms * block)
        {
            block
        } else if (reads_rows || region.parallel.is_empty()) && at_least(WARP)
            || alone && at_least(2)
        {
            WARP
        } else {
            return Ok(None);
        };
        // In a host loop a second launch would cost more than it saves.
        let mut block_dim = None;
        if alone && region.stages.len() == 1 && at_least(target.config.min_terms * block) {
            let outermost = region.stages[0].loops[0];
            let long = times
                .static_extent(outermost)?
                .is_none_or(|extent| extent >= block);
            block_dim = Some(if long { outermost } else { stages[&0].lane_dim });
        }
        Ok(Some(Self::new(&stages, lanes, block_dim)))
    }
}

/// The stages that have loops, if there are some and a group can share each.
fn reductions<'a>(
    schedule: &'a FlatSchedule,
    region: &Region,
    target: Target,
) -> Result<Option<BTreeMap<usize, Terms<'a>>>> {
    let mut stages = BTreeMap::new();
    for (index, stage) in region.stages.iter().enumerate() {
        if stage.loops.is_empty() {
            continue;
        }
        let Some(terms) = terms(schedule, region, stage)? else {
            return Ok(None);
        };
        // Only the first lane would see what another stage writes.
        let stale = |operand: &&Element| !region.only_reads(schedule, operand);
        if region.stages.len() > 1 && terms.operands.iter().any(stale) {
            return Ok(None);
        }
        stages.insert(index, terms);
    }
    Ok((!stages.is_empty() && target.config.allows("reduction")).then_some(stages))
}

/// `None` unless the stage only adds terms to one accumulator for each point.
pub fn terms<'a>(
    schedule: &'a FlatSchedule,
    region: &Region,
    stage: &Stage,
) -> Result<Option<Terms<'a>>> {
    let (&[id], true) = (&stage.statements[..], stage.commutes) else {
        return Ok(None);
    };
    let scheduled = &schedule.statements[&id];
    let (accumulators, operands): (Vec<_>, Vec<_>) = scheduled
        .references
        .iter()
        .partition(|r| r.reduction.is_some());
    let is_own = |reference: &&Reference| {
        // With a single point there is nobody to contend with.
        reference.element.is_fixed_by(&region.point_dims())
            && (region.parallel.is_empty() || !schedule.is_contended(reference))
    };
    if accumulators.is_empty() || !accumulators.iter().all(is_own) {
        return Ok(None);
    }
    let operands = Vec::from_iter(operands.into_iter().map(|reference| &reference.element));
    let (mut count, mut long) = (Some(1i64), Vec::new());
    for &dim in &stage.loops {
        let extent = scheduled.times.static_extent(dim)?;
        count = count
            .zip(extent)
            .map(|(all, extent)| all.saturating_mul(extent));
        long.extend(extent.is_none_or(|extent| extent >= WARP).then_some(dim));
    }
    let weighted = Vec::from_iter(operands.iter().map(|&operand| (operand, 0)));
    let lane_dim = by_coalescing(
        if long.is_empty() { &stage.loops } else { &long },
        &weighted,
    )[0];
    // Several short loops would leave most lanes idle.
    let count = if long.is_empty() {
        scheduled.times.static_extent(lane_dim)?
    } else {
        count
    };
    Ok(Some(Terms {
        operands,
        lane_dim,
        count,
    }))
}
