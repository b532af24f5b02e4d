//! The strategy for contractions: `C[i, j] = f(C[i, j], A[i, k], B[k, j])` for every `k` in order.
//!
//! A warp keeps a rectangle of `C` in registers, so that each operand it loads from shared memory
//! is used along a whole row or column. Each element still sees its `k` in schedule order, so `f`
//! need not be associative, unless it is a sum of products that goes to the tensor cores. The
//! statement runs unguarded on points past the edge of the domain, whose results are never stored.

use super::mma::{self, Mma};
use super::partition::Region;
use super::plan::Plan;
use super::private::{self, Private};
use super::reference::Element;
use super::shape::{Axis, Shape, Span, by_coalescing, power_of_two, vector_width};
use super::shared::{self, Layout, Staging, Tile};
use super::timeline::Timeline;
use super::tuning::Strategy;
use crate::isl::{Result, Set};
use crate::scop::StmtId;

/// The fewest rows or columns of a tile.
pub(super) const MIN_TILE: i64 = 16;
pub(super) const MAX_TILE: i64 = 128;
/// The fewest steps of `k` per shared tile: a whole sector of 4-byte elements.
const MIN_STEPS: i64 = 8;
/// More operands than this would spill.
const MAX_OPERANDS: usize = 4;
/// About the multiprocessors of a large card.
pub(super) const ENOUGH_BLOCKS: i64 = 128;

pub(super) struct Contraction {
    /// The one stage with loops. Those around it scale or finish the result.
    pub(super) stage: usize,
    pub(super) statement: StmtId,
    /// The loop that is tiled. The stage's other loops are around it.
    pub(super) step: u32,
    /// The dimension along which the result is contiguous.
    pub(super) column: u32,
    pub(super) row: u32,
    operands: Vec<Element>,
    result: Element,
    privates: Vec<Private>,
}

/// What a [`Plan`] has to say of its contraction. Its first two axes are the column and the row.
pub(super) struct Product {
    pub(super) stage: usize,
    /// A position in the plan's privates.
    pub(super) result: usize,
    pub(super) mma: Option<Mma>,
}

impl Contraction {
    pub(super) fn find(timeline: &Timeline, region: &Region) -> Result<Option<Self>> {
        let Some((found, users)) = Self::perhaps_with_gaps(timeline, region)? else {
            return Ok(None);
        };
        // With gaps among the steps, no tile of them would be whole.
        let known = [&region.point_dims()[..], &region.stages[found.stage].loops].concat();
        let steps = timeline.shadow(&timeline.statements[&found.statement].times, &known)?;
        let solid = users
            .intersect(&steps.rough_hull()?)?
            .intersect(&timeline.shadow(&steps, &region.point_dims())?)?;
        Ok(solid.is_subset(&steps)?.then_some(found))
    }

    /// One whose steps may yet have to be counted anew, with `{ [t] }`: the points that have a result.
    pub(super) fn perhaps_with_gaps(
        timeline: &Timeline,
        region: &Region,
    ) -> Result<Option<(Self, Set)>> {
        let (Some((stage, statement)), 2..) =
            (region.lone_looped_statement(), region.parallel.len())
        else {
            return Ok(None);
        };
        let contents = &region.stages[stage];
        let timed = &timeline.statements[&statement];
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
        let known = [&region.point_dims()[..], &contents.loops].concat();
        let mut exprs = timed
            .iterators
            .iter()
            .chain(operands.iter().flat_map(|e| &e.subscripts));
        if !timeline.target.allows(Strategy::Contraction)
            || !timeline.scop.statements[statement.0].speculatable
            || operands.len() > MAX_OPERANDS
            || !exprs.all(|expr| Element::is_fixed(expr, &known))
            || !operands
                .iter()
                .all(|operand| shared::is_read_only(timeline, region, operand))
        {
            return Ok(None);
        }
        // Only updates that commute may have their loops swapped.
        let movable = if contents.commutes {
            &contents.loops[..]
        } else {
            &contents.loops[contents.loops.len() - 1..]
        };
        let Some(step) = longest(&timed.times, movable, contents.loops.len() == 1)? else {
            return Ok(None);
        };

        let mut privates = private::find(timeline, region)?;
        // Anything else that lived across the loop would double the registers.
        privates.retain(|p| p.element == written.element || !(p.born..=p.dies).contains(&stage));
        let Some(result) = privates.iter().find(|p| p.element == written.element) else {
            return Ok(None);
        };
        let Some((column, row)) = axes(timeline, region, &operands, step, &privates)? else {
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
            privates,
        };
        Ok(Some((found, users)))
    }

    /// The plan, unless its tiles do not fit in shared memory.
    pub(super) fn plan(self, timeline: &Timeline, region: &Region) -> Result<Option<Plan>> {
        let card = timeline.target.card;
        let mma = Mma::find(timeline, &self, region.stages[self.stage].commutes);
        let (columns, rows) = self.tile(timeline, region)?;
        let arrays = timeline
            .references([self.statement])
            .map(|r| r.element.array);
        let bytes = arrays
            .map(|array| timeline.element_bytes(array))
            .fold(4, i64::max);
        let [column, row] = match mma {
            Some(_) => mma::axes((self.column, columns), (self.row, rows)),
            None => scalar_axes((self.column, columns), (self.row, rows), bytes),
        };
        let batch = region
            .parallel
            .iter()
            .rev()
            .filter(|&&dim| dim != self.column && dim != self.row);
        let batch = batch.map(|&dim| Axis::one_point_each(dim, 1));
        let shape = Shape::new([column, row].into_iter().chain(batch).collect());

        let extent = timeline.statements[&self.statement]
            .times
            .static_extent(self.step)?;
        let choices = mma.as_ref().map_or([MIN_STEPS; 2], Mma::steps);
        let mut staging = None;
        for size in choices
            .into_iter()
            .filter(|&size| size == choices[1] || extent.is_none_or(|all| all >= size))
        {
            let step = Span {
                dim: self.step,
                size,
            };
            let tiles = self.tiles(timeline, &shape, step, mma.as_ref());
            let depth = card.shared_bytes / tiles.iter().map(Tile::bytes).sum::<i64>().max(1);
            if depth >= 2 && staging.is_none() {
                staging = Some(Staging {
                    tiles,
                    step: Some(step),
                    depth: depth.min(3),
                });
            }
        }
        if staging.is_none() {
            return Ok(None);
        }
        let mut plan = Plan::new(region, shape);
        plan.staging[self.stage] = staging;
        plan.region.stages[self.stage]
            .loops
            .sort_by_key(|&dim| dim == self.step);
        let result = self.privates.iter().position(|p| p.element == self.result);
        plan.product = result.map(|result| Product {
            stage: self.stage,
            result,
            mma,
        });
        plan.privates = self.privates;
        Ok(Some(plan))
    }

    /// `(columns, rows)`: as large as is useful, unless smaller tiles are needed to fill a card.
    fn tile(&self, timeline: &Timeline, region: &Region) -> Result<(i64, i64)> {
        if let Some((rows, columns)) = timeline.target.tuning.tile {
            let valid = |size| power_of_two(size, MAX_TILE).max(MIN_TILE);
            return Ok((valid(columns), valid(rows)));
        }
        let times = &timeline.statements[&self.statement].times;
        let points = timeline.static_points(self.statement, &region.parallel)?;
        let side = |dim| {
            let extent = times.static_extent(dim)?.unwrap_or(MAX_TILE);
            Result::Ok(power_of_two(extent, MAX_TILE).max(MIN_TILE))
        };
        let mut sizes = [side(self.column)?, side(self.row)?];
        // A partial result is known to be small.
        let is_thin = timeline.target.is_scratch(self.result.array);
        for axis in [1, 0] {
            if is_thin || points.is_some_and(|points| points < ENOUGH_BLOCKS * sizes[0] * sizes[1])
            {
                sizes[axis] = sizes[axis].min(MAX_TILE / 2);
            }
        }
        Ok((sizes[0], sizes[1]))
    }

    /// An operand that is the same for the whole tile has none, and is read where it is.
    fn tiles(
        &self,
        timeline: &Timeline,
        shape: &Shape,
        step: Span,
        mma: Option<&Mma>,
    ) -> Vec<Tile> {
        let spans = [shape.axes[0].span(), shape.axes[1].span(), step];
        let layout = if mma.is_some() {
            Layout::AsInMemory
        } else {
            Layout::AsGiven
        };
        let tile = |operand: &Element| {
            let tile = Tile::new(timeline, operand, &spans, shape.threads(), layout)?;
            let axis = usize::from(operand.depends_on(self.row));
            let (at, run) = match mma {
                Some(mma) => mma.first_read(shape, axis, step, &tile),
                None => (shape.points().swap_remove(0), shape.axes[axis].run),
            };
            Some(tile.padded(&at, run))
        };
        self.operands.iter().filter_map(tile).collect()
    }
}

/// A warp is 8 threads wide and 4 high, and each thread has up to 64 registers of results.
fn scalar_axes(column: (u32, i64), row: (u32, i64), bytes: i64) -> [Axis; 2] {
    let axis = |(dim, size): (u32, i64), threads: i64, most: i64, groups: i64| {
        let owned = (size / threads).min(most);
        let run = vector_width(bytes).min(owned);
        let groups = (size / (threads * owned)).min(groups);
        Axis {
            dim,
            threads,
            run,
            repeats: owned / run,
            groups,
        }
    };
    [axis(column, 8, 32 / bytes, 2), axis(row, 4, 8, 4)]
}

/// The last of the longest of `loops`, unless it is short and not the `only` one.
fn longest(times: &Set, loops: &[u32], only: bool) -> Result<Option<u32>> {
    let mut extents = Vec::new();
    for &dim in loops {
        extents.push((times.static_extent(dim)?.unwrap_or(i64::MAX), dim));
    }
    // Sizes that are all unknown are likelier to be channels first and a small window after them.
    let unknown = extents.iter().find(|(extent, _)| *extent == i64::MAX);
    let best = unknown.or(extents.iter().max());
    Ok(best
        .filter(|(extent, _)| only || *extent >= MIN_STEPS)
        .map(|&(_, dim)| dim))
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
                .is_none_or(|extent| extent >= MIN_TILE / 2)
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
