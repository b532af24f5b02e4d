//! Recognises a contraction: `C[i, j] = f(C[i, j], A[i, k], B[k, j])` for every `k` in order.

use super::{Promoted, Region, promotable};
use crate::analysis::flat::FlatSchedule;
use crate::analysis::reference::{Element, by_coalescing};
use crate::gpu::target::Target;
use crate::isl::{Result, Set};
use crate::scop::StmtId;

#[derive(Clone)]
pub struct Contraction {
    /// The one stage with loops. Those around it scale or finish the result.
    pub stage: usize,
    pub statement: StmtId,
    /// The loop that is tiled. The stage's other loops are around it.
    pub step: u32,
    /// The dimension along which the result is contiguous.
    pub column: u32,
    pub row: u32,
    pub operands: Vec<Element>,
    pub result: Element,
    pub promoted: Vec<Promoted>,
}

impl Contraction {
    pub fn find(schedule: &FlatSchedule, region: &Region, target: Target) -> Result<Option<Self>> {
        let Some((found, users)) = Self::perhaps_with_gaps(schedule, region, target)? else {
            return Ok(None);
        };
        // With gaps among the steps, no tile of them would be whole.
        let known = [&region.point_dims()[..], &region.stages[found.stage].loops].concat();
        let steps = schedule.shadow(&schedule.statements[&found.statement].times, &known)?;
        let solid = users
            .intersect(&steps.rough_hull()?)?
            .intersect(&schedule.shadow(&steps, &region.point_dims())?)?;
        Ok(solid.is_subset(&steps)?.then_some(found))
    }

    /// One whose steps may yet have to be normalised, with `{ [t] }`: the points that have a result.
    pub fn perhaps_with_gaps(
        schedule: &FlatSchedule,
        region: &Region,
        Target { config, .. }: Target,
    ) -> Result<Option<(Self, Set)>> {
        let (Some((stage, statement)), 2..) =
            (region.lone_looped_statement(), region.parallel.len())
        else {
            return Ok(None);
        };
        let contents = &region.stages[stage];
        let scheduled = &schedule.statements[&statement];
        let Some(written) = scheduled.references.iter().find(|r| r.kind.writes()) else {
            return Ok(None);
        };
        let mut operands = Vec::new();
        for reference in scheduled
            .references
            .iter()
            .filter(|r| r.element != written.element)
        {
            if !operands.contains(&reference.element) {
                operands.push(reference.element.clone());
            }
        }
        let known = [&region.point_dims()[..], &contents.loops].concat();
        let mut exprs = scheduled
            .iterators
            .iter()
            .chain(operands.iter().flat_map(|e| &e.subscripts));
        if !config.allows("contraction")
            || !schedule.scop.statements[statement.0].speculatable
            || operands.len() > config.max_operands
            || !exprs.all(|expr| Element::is_fixed(expr, &known))
            || !operands
                .iter()
                .all(|operand| region.only_reads(schedule, operand))
        {
            return Ok(None);
        }
        // Only updates that commute may have their loops swapped.
        let movable = if contents.commutes {
            &contents.loops[..]
        } else {
            &contents.loops[contents.loops.len() - 1..]
        };
        let fewest = if contents.loops.len() == 1 {
            0
        } else {
            config.min_steps
        };
        let Some(step) = longest(&scheduled.times, movable, fewest)? else {
            return Ok(None);
        };

        let mut promoted = promotable(schedule, region)?;
        // Anything else that lived across the loop would double the registers.
        promoted.retain(|p| p.element == written.element || !(p.born..=p.dies).contains(&stage));
        let Some(result) = promoted.iter().find(|p| p.element == written.element) else {
            return Ok(None);
        };
        let Some((column, row)) = axes(
            schedule,
            region,
            &operands,
            step,
            &promoted,
            config.min_tile / 2,
        )?
        else {
            return Ok(None);
        };
        let (users, result) = (result.users.clone(), written.element.clone());
        let found = Self {
            stage,
            statement,
            step,
            column,
            row,
            operands,
            result,
            promoted,
        };
        Ok(Some((found, users)))
    }
}

/// The last of the longest of `loops`, unless it has fewer steps than `fewest`.
fn longest(times: &Set, loops: &[u32], fewest: i64) -> Result<Option<u32>> {
    let mut extents = Vec::new();
    for &dim in loops {
        extents.push((times.static_extent(dim)?.unwrap_or(i64::MAX), dim));
    }
    // Sizes that are all unknown are likelier to be channels first and a small window after them.
    let unknown = extents.iter().find(|(extent, _)| *extent == i64::MAX);
    let best = unknown.or(extents.iter().max());
    Ok(best
        .filter(|(extent, _)| *extent >= fewest)
        .map(|&(_, dim)| dim))
}

/// `(column, row)`: two parallel dimensions, each with an operand that the other reuses.
fn axes(
    schedule: &FlatSchedule,
    region: &Region,
    operands: &[Element],
    step: u32,
    promoted: &[Promoted],
    shortest: i64,
) -> Result<Option<(u32, u32)>> {
    let in_memory = |element: &Element| {
        !operands.contains(element)
            && !promoted
                .iter()
                .any(|p| p.element == *element && !p.has_address())
    };
    let elements = schedule
        .references(region.statements())
        .map(|reference| &reference.element);
    let direct: Vec<_> = elements
        .filter(|element| in_memory(element))
        .map(|e| (e, 0))
        .collect();
    let times = schedule.times(region.statements())?;
    let mut dims = Vec::new();
    for dim in by_coalescing(&region.parallel, &direct) {
        let streams = operands
            .iter()
            .any(|operand| operand.depends_on(dim) && operand.depends_on(step));
        if streams
            && times
                .static_extent(dim)?
                .is_none_or(|extent| extent >= shortest)
        {
            dims.push(dim);
        }
    }
    let mut pairs = dims
        .iter()
        .flat_map(|&column| dims.iter().map(move |&row| (column, row)));
    Ok(pairs.find(|&(column, row)| {
        !operands
            .iter()
            .any(|operand| operand.depends_on(column) && operand.depends_on(row))
    }))
}
