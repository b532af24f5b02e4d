//! The strategy for reductions: a group of threads shares each point.
//!
//! Each lane accumulates every n-th term in a register of its own. Shuffles and shared memory then
//! combine the lanes in a fixed order, and the first lane updates the accumulator. It also runs the
//! stages that are no reduction. A reduction to a single point takes many blocks, whose results a
//! second kernel combines.

use super::forall::{Mapping, Terms, accumulate, cyclic};
use super::parallel::{kernel, one_point_each, worth_promoting};
use super::{Candidate, Strategy, launch};
use crate::analysis::arrays::Scratch;
use crate::analysis::flat::FlatSchedule;
use crate::analysis::reference::Element;
use crate::code::{Expr, Var, from_isl};
use crate::gpu::partition::{Region, Site, ThreadGroup};
use crate::gpu::plan::{Cyclic, Forall, GridAxis, KernelPlan, Step, sequence};
use crate::gpu::target::{SECTOR_BYTES, Target, WARP};
use crate::isl::Result;

pub struct Reduction;

impl Strategy for Reduction {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        site.schedule.budget.spend("planning", || {
            let (Some(region), Some(group)) = (site.region(), site.thread_group(target)?) else {
                return Ok(Vec::new());
            };
            let (mut candidates, block) = (Vec::new(), target.config.threads);
            if let Some(dim) = group.block_dim {
                let dims = [dim, group.lane_dims[&0]];
                let mapping =
                    one_point_each(site, region, Vec::new(), Some(group.clone()), target)?;
                candidates.push(in_many_blocks(site, &mapping, dims, target)?);
            }
            // What all lanes read cannot be in the first lane's registers.
            let shared = group
                .lane_dims
                .keys()
                .flat_map(|&stage| region.stages[stage].statements.clone());
            let operands = Vec::from_iter(
                site.schedule
                    .references(shared)
                    .filter(|r| r.reduction.is_none()),
            );
            let mut promoted = worth_promoting(site, region)?;
            promoted.retain(|own| {
                operands
                    .iter()
                    .all(|operand| operand.element != own.element)
            });
            let other = if group.lanes == block { WARP } else { block };
            for lanes in [group.lanes, other] {
                let group = ThreadGroup {
                    lanes,
                    block_dim: None,
                    ..group.clone()
                };
                let mapping = one_point_each(site, region, promoted.clone(), Some(group), target)?;
                candidates.extend(launch(Some(kernel(&mapping, site, target)?)));
            }
            Ok(candidates)
        })
    }

    fn parallelises(
        &self,
        schedule: &FlatSchedule,
        region: &Region,
        target: Target,
    ) -> Result<bool> {
        Ok(ThreadGroup::find(schedule, region, target)?.is_some())
    }

    fn is_basic(&self) -> bool {
        true
    }
}

/// For the second kernel of a sum that has many chunks: a group of threads adds up each result.
pub enum Gathering {
    /// The group that the first kernel asks for.
    AsAsked,
    /// Any other sum's.
    Any,
}

/// The most lanes for a result with which a warp still reads whole sectors of neighbouring results.
pub fn lanes_for_sectors(bytes: i64) -> i64 {
    WARP * bytes.max(4) / SECTOR_BYTES
}

impl Strategy for Gathering {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let region = site
            .region()
            .filter(|own| own.depth() == own.parallel.len());
        let stages = region.iter().flat_map(|own| &own.stages);
        let Some((region, partials)) =
            region.zip(stages.filter_map(|own| own.partials.as_ref()).next())
        else {
            return Ok(Vec::new());
        };
        let groups = match (self, partials.lanes) {
            (Self::AsAsked, Some(lanes)) => vec![lanes],
            (Self::Any, None) => vec![
                lanes_for_sectors(site.schedule.arrays.element_bytes(partials.array)),
                target.config.threads,
            ],
            _ => Vec::new(),
        };
        site.schedule.budget.spend("planning", || {
            let mut candidates = Vec::new();
            for lanes in groups {
                let group = ThreadGroup {
                    lanes,
                    lane_dims: [].into(),
                    block_dim: None,
                };
                let promoted = worth_promoting(site, region)?;
                let mapping = one_point_each(site, region, promoted, Some(group), target)?;
                candidates.extend(launch(Some(kernel(&mapping, site, target)?)));
            }
            Ok(candidates)
        })
    }
}

/// The first kernel leaves a partial result for each block along `dim`, and the second combines them.
fn in_many_blocks<'a>(
    site: &Site<'a>,
    mapping: &Mapping,
    [dim, lane_dim]: [u32; 2],
    target: Target,
) -> Result<Candidate<'a>> {
    let (schedule, stage, lanes) = (
        &site.schedule,
        &mapping.region.stages[0],
        mapping.layout.lanes,
    );
    let (statement, most) = (stage.statements[0], target.resident_blocks());
    let scheduled = &schedule.statements[&statement];
    let array = schedule.arrays.allocate(Scratch {
        like: scheduled.references[scheduled.update()?.0].element.array,
        extents: vec![most.into()],
        is_double_buffer: false,
    });
    let result = |block: Var| Element {
        array,
        subscripts: vec![block.into()],
    };
    let cyclic = Cyclic {
        blocks: Some((dim, most)),
        ..cyclic(schedule, statement, lane_dim, lanes, target)?
    };
    let (low, high) = from_isl::bounds(&schedule.hull(&scheduled.times, &[], &[dim])?, dim)?;
    let per_block = if lane_dim == dim {
        lanes * cyclic.run
    } else {
        1
    };
    let last = Expr::least([
        &high.floor_div(per_block) - &low.floor_div(per_block),
        (most - 1).into(),
    ]);

    let mut first = KernelPlan::new(
        schedule,
        &site.host,
        vec![statement],
        mapping.layout.threads(),
    )?;
    let mut second = first.clone();
    let mut forall = Forall::new(mapping.layout.clone(), Vec::new(), &first.context);
    let mut combining = forall.clone();

    let (tile, steps) = accumulate(
        &mut first,
        &mut forall,
        statement,
        Terms::Own(&stage.loops, cyclic),
    )?;
    forall.registers[tile].element = result(Var::Tile(dim));
    forall.steps = [
        steps,
        sequence([Step::Store(tile, scheduled.times.clone())]),
    ]
    .concat();
    first.steps = sequence([forall.into()]);
    first.grid.push(GridAxis {
        var: Var::Tile(dim),
        first: 0.into(),
        last: last.clone(),
    });
    first.description = format!("reduction: {lanes} threads for each result, in many blocks");

    let chunks = Terms::Chunks(result(Var::Step(0)), (0.into(), last));
    let (tile, steps) = accumulate(&mut second, &mut combining, statement, chunks)?;
    combining.steps = [steps, sequence([Step::Update(statement, tile)])].concat();
    second.steps = sequence([combining.into()]);
    second.description = "reduction: one block combines the results of the others".to_owned();
    Ok(vec![first.into(), second.into()])
}
