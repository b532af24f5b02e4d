//! The strategy for contractions: `C[i, j] = f(C[i, j], A[i, k], B[k, j])` for every `k` in order.
//!
//! A thread keeps a rectangle of `C` in registers, so that each operand it loads from shared memory
//! is used along a whole row or column. Each element still sees its `k` in schedule order, so `f`
//! need not be associative. The statement runs unguarded on points past the edge of the domain,
//! whose results are never stored.

use super::partition::Region;
use super::plan::{Plan, Staging};
use super::private::{self, Private};
use super::shape::{Axis, Shape, Span, by_coalescing, vector_width};
use super::shared::{self, Tile};
use super::timeline::{Element, Timeline};
use crate::isl::{Result, Set};

/// Threads along each of the tile's two axes.
const THREADS: i64 = 16;
/// Steps of `k` per shared tile: a whole sector of 4-byte elements.
const STEPS: i64 = 8;
/// More operands than this would spill.
const MAX_OPERANDS: usize = 4;

pub(super) struct Contraction {
    /// The one stage with a loop. Those around it scale or finish the result.
    stage: usize,
    step: u32,
    /// The dimension along which the result is contiguous.
    column: u32,
    row: u32,
    operands: Vec<Element>,
    /// `{ [t] }`: the steps that every point takes.
    steps: Set,
    privates: Vec<Private>,
}

impl Contraction {
    pub(super) fn find(timeline: &Timeline, region: &Region) -> Result<Option<Self>> {
        let mut looped = region
            .stages
            .iter()
            .enumerate()
            .filter(|(_, s)| !s.loops.is_empty());
        let (Some((stage, contents)), None) = (looped.next(), looped.next()) else {
            return Ok(None);
        };
        let (&[id], &[step]) = (&contents.statements[..], &contents.loops[..]) else {
            return Ok(None);
        };
        let timed = &timeline.statements[&id];
        let Some(written) = timed.references.iter().find(|r| r.kind.writes()) else {
            return Ok(None);
        };
        let mut operands = Vec::new();
        for reference in timed
            .references
            .iter()
            .filter(|r| r.element != written.element)
        {
            if !operands.contains(&reference.element) {
                operands.push(reference.element.clone());
            }
        }
        let known = [&region.point_dims()[..], &[step]].concat();
        let mut exprs = timed
            .iterators
            .iter()
            .chain(operands.iter().flat_map(|e| &e.subscripts));
        if region.parallel.len() < 2
            || !timeline.scop.statements[id.0].speculatable
            || operands.len() > MAX_OPERANDS
            || !exprs.all(|expr| Element::is_fixed(expr, &known))
            || !operands
                .iter()
                .all(|operand| shared::is_read_only(timeline, region, operand))
        {
            return Ok(None);
        }

        let mut privates = private::find(timeline, region)?;
        // Anything else that lived across the loop would double the registers.
        privates.retain(|p| p.element == written.element || !(p.born..=p.dies).contains(&stage));
        let Some(result) = privates.iter().find(|p| p.element == written.element) else {
            return Ok(None);
        };
        let Some((column, row)) = axes(timeline, region, &operands, step, &privates)? else {
            return Ok(None);
        };

        // Every point that uses the result must take the same run of steps, with no gaps.
        let batch: Vec<_> = known
            .iter()
            .copied()
            .filter(|&dim| dim != column && dim != row)
            .collect();
        let steps = timeline.shadow(&timed.times, &batch)?.rough_hull()?;
        let uniform = result
            .users
            .intersect(&steps)?
            .is_subset(&timeline.shadow(&timed.times, &known)?)?;
        Ok(uniform.then_some(Self {
            stage,
            step,
            column,
            row,
            operands,
            steps,
            privates,
        }))
    }

    /// The plan, unless its tiles need more than `shared_bytes`.
    pub(super) fn plan(
        self,
        timeline: &Timeline,
        region: &Region,
        shared_bytes: i64,
    ) -> Result<Option<Plan>> {
        let statement = region.stages[self.stage].statements[0];
        let arrays = timeline
            .references([statement])
            .map(|reference| reference.element.array);
        let bytes = arrays
            .map(|array| timeline.element_bytes(array))
            .fold(4, i64::max);
        let run = vector_width(bytes);
        let axis = |dim, most_points: i64| {
            let extent = timeline.statements[&statement].times.static_extent(dim)?;
            let mut axis = Axis {
                dim,
                threads: THREADS,
                run,
                repeats: (most_points / run).max(1),
            };
            while axis.repeats > 1 && extent.is_some_and(|extent| 2 * extent <= axis.span().size) {
                axis.repeats /= 2;
            }
            Result::Ok(axis)
        };
        // 64 registers of results in either case.
        let (column, row) = (axis(self.column, 32 / bytes)?, axis(self.row, 8)?);
        let batch = region
            .parallel
            .iter()
            .rev()
            .filter(|&&dim| dim != self.column && dim != self.row);
        let batch = batch.map(|&dim| Axis::one_point_each(dim, 1));
        let shape = Shape {
            lanes: 1,
            axes: [column, row].into_iter().chain(batch).collect(),
        };

        let step = Span {
            dim: self.step,
            size: STEPS,
        };
        let spans = [column.span(), row.span(), step];
        // An operand that is the same for the whole tile is read where it is.
        let tile = |operand| Tile::new(timeline, operand, &spans, &shape, run);
        let tiles: Vec<_> = self.operands.iter().filter_map(tile).collect();
        if tiles.iter().map(Tile::bytes).sum::<i64>() > shared_bytes {
            return Ok(None);
        }
        let mut staging: Vec<_> = region.stages.iter().map(|_| None).collect();
        staging[self.stage] = Some(Staging {
            tiles,
            step: Some(step),
            unrolled: Some(self.steps),
        });
        Ok(Some(Plan {
            region: region.clone(),
            shape,
            privates: self.privates,
            locals: Vec::new(),
            staging,
            team: None,
        }))
    }
}

/// `(column, row)`: two parallel dimensions, each with an operand that the other reuses.
fn axes(
    timeline: &Timeline,
    region: &Region,
    operands: &[Element],
    step: u32,
    privates: &[Private],
) -> Result<Option<(u32, u32)>> {
    let in_memory = |element: &Element| {
        !operands.contains(element)
            && !privates
                .iter()
                .any(|p| p.element == *element && !p.has_address())
    };
    let elements = timeline
        .references(region.statements())
        .map(|reference| &reference.element);
    let direct: Vec<_> = elements
        .filter(|element| in_memory(element))
        .map(|e| (e, 0))
        .collect();
    let times = timeline.times(region.statements())?;
    let mut dims = Vec::new();
    for dim in by_coalescing(&region.parallel, &direct) {
        let streams = operands
            .iter()
            .any(|operand| operand.depends_on(dim) && operand.depends_on(step));
        if streams
            && times
                .static_extent(dim)?
                .is_none_or(|extent| extent >= THREADS)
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
