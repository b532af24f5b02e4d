//! The strategy for reductions: a team of threads shares each point.
//!
//! Each lane of the team accumulates every n-th term in a register of its own. Shuffles and shared
//! memory then combine the lanes in a fixed order, and the first lane updates the accumulator. It
//! also runs the stages that are no reduction. A reduction to a single point is spread over many
//! blocks, whose results a second kernel combines.

use std::collections::BTreeMap;

use super::partition::{Region, Stage};
use super::reference::{Element, Reference};
use super::shape::{BLOCK, WARP, by_coalescing};
use super::shared::is_read_only;
use super::timeline::Timeline;
use super::tuning::Strategy;
use crate::isl::Result;

/// The most blocks that share one reduction: enough to fill a card several times.
pub(super) const MAX_BLOCKS: i64 = 1024;

pub(super) struct Team {
    /// Its threads: a power of two up to a warp, or a whole block.
    pub(super) lanes: i64,
    /// For each stage that reduces, the loop along which neighbouring lanes run.
    pub(super) lane_dims: BTreeMap<usize, u32>,
    /// The loop that is dealt out to blocks, if there are several. The kernel then has one stage.
    pub(super) block_dim: Option<u32>,
}

/// What a stage offers to a team.
pub(super) struct Terms<'a> {
    operands: Vec<&'a Element>,
    lane_dim: u32,
    /// How many there are for each point, if that is bounded.
    count: Option<i64>,
}

impl Terms<'_> {
    /// Whether, with a thread for each point, every lane of a warp would read a different row.
    pub(super) fn read_rows(&self, region: &Region) -> bool {
        self.operands.iter().any(|operand| {
            operand
                .stride(self.lane_dim)
                .is_some_and(|stride| stride.abs() == 1)
                && (region.parallel.iter())
                    .all(|&dim| operand.stride(dim).is_none_or(|s| s.abs() > 1))
        })
    }
}

impl Team {
    /// A team of `lanes` threads for `region`, if every loop in it is a reduction.
    pub(super) fn of(timeline: &Timeline, region: &Region, lanes: i64) -> Result<Option<Self>> {
        Ok(reductions(timeline, region)?.map(|stages| Self::new(&stages, lanes, None)))
    }

    fn new(stages: &BTreeMap<usize, Terms>, lanes: i64, block_dim: Option<u32>) -> Self {
        let lane_dims = stages.iter().map(|(&index, terms)| (index, terms.lane_dim));
        Self {
            lanes,
            lane_dims: lane_dims.collect(),
            block_dim,
        }
    }

    /// A team for `region`, if every loop in it is a reduction and one thread per point would be slow.
    pub(super) fn find(timeline: &Timeline, region: &Region) -> Result<Option<Self>> {
        let Some(stages) = reductions(timeline, region)? else {
            return Ok(None);
        };
        let at_least = |count: i64| {
            stages
                .values()
                .any(|terms| terms.count.is_none_or(|known| known >= count))
        };
        let times = timeline.times(region.statements())?;
        let mut points = Some(1i64);
        for &dim in &region.parallel {
            points = points
                .zip(times.static_extent(dim)?)
                .map(|(all, extent)| all.saturating_mul(extent));
        }
        let reads_rows = stages.values().any(|terms| terms.read_rows(region));

        let alone = region.parallel.is_empty() && region.host.is_empty();
        let lanes = if points.is_some_and(|points| points <= BLOCK) && at_least(4 * BLOCK) {
            BLOCK
        } else if (reads_rows || region.parallel.is_empty()) && at_least(WARP)
            || alone && at_least(2)
        {
            WARP
        } else {
            return Ok(None);
        };
        // In a host loop a second launch would cost more than it saves.
        let mut block_dim = None;
        if alone && region.stages.len() == 1 && at_least(32 * BLOCK) {
            let outermost = region.stages[0].loops[0];
            let long = times
                .static_extent(outermost)?
                .is_none_or(|extent| extent >= BLOCK);
            block_dim = Some(if long { outermost } else { stages[&0].lane_dim });
        }
        Ok(Some(Self::new(&stages, lanes, block_dim)))
    }
}

/// The stages that have loops, if there are some and a team can share each.
fn reductions<'a>(
    timeline: &'a Timeline,
    region: &Region,
) -> Result<Option<BTreeMap<usize, Terms<'a>>>> {
    let mut stages = BTreeMap::new();
    for (index, stage) in region.stages.iter().enumerate() {
        if stage.loops.is_empty() {
            continue;
        }
        let Some(terms) = terms(timeline, region, stage)? else {
            return Ok(None);
        };
        // Only the first lane would see what another stage writes.
        let stale = |operand: &&Element| !is_read_only(timeline, region, operand);
        if region.stages.len() > 1 && terms.operands.iter().any(stale) {
            return Ok(None);
        }
        stages.insert(index, terms);
    }
    Ok((!stages.is_empty() && timeline.target.allows(Strategy::Reduction)).then_some(stages))
}

/// `None` unless the stage only adds terms to one accumulator for each point.
pub(super) fn terms<'a>(
    timeline: &'a Timeline,
    region: &Region,
    stage: &Stage,
) -> Result<Option<Terms<'a>>> {
    let (&[id], true) = (&stage.statements[..], stage.commutes) else {
        return Ok(None);
    };
    let timed = &timeline.statements[&id];
    let (accumulators, operands): (Vec<_>, Vec<_>) =
        timed.references.iter().partition(|r| r.reduction.is_some());
    let is_own = |reference: &&Reference| {
        // With a single point there is nobody to contend with.
        reference.element.is_fixed_by(&region.point_dims())
            && (region.parallel.is_empty() || !timeline.is_contended(reference))
    };
    if accumulators.is_empty() || !accumulators.iter().all(is_own) {
        return Ok(None);
    }
    let operands = Vec::from_iter(operands.into_iter().map(|reference| &reference.element));
    let (mut count, mut long) = (Some(1i64), Vec::new());
    for &dim in &stage.loops {
        let extent = timed.times.static_extent(dim)?;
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
        timed.times.static_extent(lane_dim)?
    } else {
        count
    };
    Ok(Some(Terms {
        operands,
        lane_dim,
        count,
    }))
}
