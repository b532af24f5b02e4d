//! The plan of a [`Chain`].
//!
//! Its foralls are over rows, scores or outputs. All give a thread the same two rows, so they can hand each
//! other values in registers. Only the second product's operand goes through shared memory.

use std::rc::Rc;

use super::chain::{Chain, Space};
use super::softmax::Softmax;
use crate::analysis::flat::{Tiling, range};
use crate::code::{Expr, Node, Var};
use crate::gpu::partition::{Contraction, Promoted, Region};
use crate::gpu::plan::{
    Axis, Compute, Fill, Forall, KernelPlan, Method, Nest, Product, RegisterTile, SQUARE,
    SharedBuffer, Side, Step, ThreadLayout,
};
use crate::gpu::strategy::contraction::{tensor_cores, tiles};
use crate::gpu::strategy::forall::{by, shared_arrays};
use crate::gpu::target::{Target, power_of_two};
use crate::isl::Result;
use crate::scop::StmtId;

/// The lanes that share a row of a fragment, and the rows of a warp.
pub const QUAD: i64 = 4;
const STRIP: i64 = 2 * SQUARE;
/// The tiles of keys that shared memory holds at once.
pub const STAGES: i64 = 2;

/// One of the two products.
pub struct End {
    pub compute: Compute,
    pub stage: usize,
    pub promoted: Vec<Promoted>,
    /// The fills of its operands that follow the keys.
    pub fills: Vec<Step>,
}

pub struct Planner<'c, 'a> {
    pub chain: &'c Chain<'a>,
    pub plan: KernelPlan<'a>,
    pub rows: Axis,
    pub keys: Tiling,
    /// The outputs of a row, rounded up.
    pub columns: i64,
    /// The first and last key of a block.
    pub range: (Expr, Expr),
    /// The tiles that every forall has: what belongs to a row, and the partial result of each reduction.
    pub carried: Vec<RegisterTile>,
}

/// `None` unless the tensor cores can do both products, with their short sides in one tile.
pub fn plan<'a>(chain: &Chain<'a>, target: Target) -> Result<Option<KernelPlan<'a>>> {
    let (schedule, config, host) = (
        Rc::new(chain.schedule.clone()),
        target.config,
        &chain.ends[0].host,
    );
    let times = schedule.times(schedule.ids())?;
    let whole = |dim| {
        let range = times
            .static_range(dim)?
            .filter(|&(low, high)| low >= 0 && high < config.max_tile);
        Result::Ok(range.map(|(_, high)| (high / STRIP + 1) * STRIP))
    };
    let Some((steps, columns)) = whole(chain.step)?.zip(whole(chain.column)?) else {
        return Ok(None);
    };
    let side = |dim, most| {
        Result::Ok(power_of_two(times.static_extent(dim)?.unwrap_or(most), most).max(STRIP))
    };
    let rows = Axis {
        repeats: 2,
        groups: side(chain.row, config.score_tile[1])? / STRIP,
        ..Axis::one_point_each(chain.row, SQUARE)
    };
    let keys = Tiling {
        dim: chain.key,
        size: side(chain.key, config.score_tile[0])?,
    };
    let batch = chain.batch.iter().rev().map(|&dim| Tiling { dim, size: 1 });
    let tilings = Vec::from_iter(std::iter::once(rows.tiling()).chain(batch));
    let mut plan = KernelPlan::new(&schedule, host, schedule.ids(), QUAD * SQUARE * rows.groups)?
        .tiled(&tilings)?;
    let products = chain.ends[1].lone_looped_statement().map(|(_, id)| id);
    let with_keys = schedule.times(chain.of(Space::Score).chain(products))?;
    let in_block = with_keys
        .remove_divs()?
        .intersect(&schedule.tile(tilings)?)?;
    let has_keys = schedule.condition(&in_block, host, &plan.context)?;
    for (dim, size) in [
        (keys.dim, keys.size),
        (chain.step, steps),
        (chain.column, columns),
    ] {
        plan.assume_tiles(Tiling { dim, size }, &times)?;
    }
    let batch = chain
        .batch
        .iter()
        .map(|&dim| Node::Let(Var::Time(dim), Var::Tile(dim).into()));
    let lone_tiles = [chain.step, chain.column].map(|dim| Node::Let(Var::Tile(dim), 0.into()));
    plan.steps.extend(batch.chain(lone_tiles));

    let mut planner = Planner {
        chain,
        plan,
        rows,
        keys,
        columns,
        range: range(&in_block, host, keys.dim)?,
        carried: Vec::new(),
    };
    let softmax = Softmax::find(chain)?;
    planner.carry(softmax.as_ref());
    let steps = Tiling {
        dim: chain.step,
        size: steps,
    };
    let first = planner.product(&chain.ends[0], Space::Score, steps, target)?;
    let Some((first, second)) =
        first.zip(planner.product(&chain.ends[1], Space::Output, keys, target)?)
    else {
        return Ok(None);
    };
    let method = match softmax {
        Some(softmax) => {
            planner.online(&softmax, &first, &second, &has_keys)?;
            "with the online softmax".to_owned()
        }
        None => format!(
            "computing the scores {} times",
            planner.steps(&first, &second, &has_keys)?
        ),
    };
    let mut plan = planner.plan;
    plan.description = format!(
        "attention: tiles of {}, on tensor cores, {method}{}",
        by([keys.size, planner.rows.tiling().size]),
        shared_arrays(&plan)
    );
    Ok((plan.shared_bytes() <= target.shared_bytes()).then_some(plan))
}

impl Planner<'_, '_> {
    fn row_dims(&self) -> Vec<u32> {
        [&self.plan.host[..], &self.chain.batch, &[self.chain.row]].concat()
    }

    pub fn reductions(&self) -> Vec<StmtId> {
        let scores = self.chain.of(Space::Score);
        scores
            .filter(|&id| self.chain.total_of(id).is_some())
            .collect()
    }

    /// The partial results come first, in the order of their reductions. A factor for a `softmax` comes last.
    fn carry(&mut self, softmax: Option<&Softmax>) {
        let partials = self
            .reductions()
            .into_iter()
            .filter_map(|id| Some((self.chain.total_of(id)?, true)));
        let temporaries = self
            .chain
            .temporaries
            .iter()
            .filter(|(_, space)| *space == Space::Row);
        let all = partials.chain(temporaries.map(|(element, _)| (element, false)));
        let all = all.chain(softmax.map(|own| (&own.totals[0], true)));
        self.carried =
            Vec::from_iter(
                all.enumerate()
                    .map(|(number, (element, is_partial))| RegisterTile {
                        element: element.clone(),
                        dims: self.row_dims(),
                        is_partial,
                        carried: Some(number),
                    }),
            );
    }

    /// With no steps.
    pub fn forall(&self, space: Space) -> Forall {
        let columns = match space {
            Space::Row => None,
            Space::Score => Some((self.keys.dim, self.keys.size)),
            Space::Output => Some((self.chain.column, self.columns)),
        };
        let axes = columns.map(|(dim, size)| Axis {
            run: SQUARE / QUAD,
            repeats: size / SQUARE,
            ..Axis::one_point_each(dim, QUAD)
        });
        let layout = ThreadLayout {
            lanes: if space == Space::Row { QUAD } else { 1 },
            axes: axes.into_iter().chain([self.rows.clone()]).collect(),
        };
        let dims = self
            .row_dims()
            .into_iter()
            .chain(columns.map(|(dim, _)| dim));
        Forall {
            is_replicated: space == Space::Row,
            registers: self.carried.clone(),
            ..Forall::new(layout, dims.collect(), &self.plan.context)
        }
    }

    /// Gives a product its buffers, and fills those that do not follow the keys.
    fn product(
        &mut self,
        region: &Region,
        space: Space,
        step: Tiling,
        target: Target,
    ) -> Result<Option<End>> {
        let (schedule, layout) = (self.plan.schedule.clone(), self.forall(space).layout);
        let [column, row] = [0, 1].map(|axis| layout.axes[axis].dim);
        let Some(found) = Contraction::find(&schedule, region, target)? else {
            return Ok(None);
        };
        let mut found = Contraction {
            column,
            row,
            ..found
        };
        let takes_scores = |[_, left]: &[Side; 2]| {
            let stored = left.stored.as_ref();
            space == Space::Score
                || stored.is_some_and(|own| self.chain.space_of(own.array).is_some())
        };
        let mma = tensor_cores::find(&schedule, &found, target).filter(|mma| {
            region.stages[found.stage].commutes && mma.terms.iter().all(takes_scores)
        });
        let Some(mma) = mma else {
            return Ok(None);
        };
        let (mut compute, mut fills) = (
            Compute::of([Nest::new(&[found.statement], &[step.dim])]),
            Vec::new(),
        );
        for tile in tiles(&schedule, &found, &layout, step, Some(&mma)) {
            let (array, follows_keys) =
                (tile.element.array, tile.element.depends_on(self.keys.dim));
            let is_filled = self.chain.space_of(array).is_none();
            let pipeline = (is_filled && follows_keys).then_some((self.keys, STAGES));
            let buffer = self
                .plan
                .add_buffer(SharedBuffer::Operand { tile, pipeline });
            let fill = Fill::whole(buffer, array);
            match pipeline {
                Some(_) => fills.push(Step::Fill(Fill {
                    ahead: STAGES - 1,
                    ..fill
                })),
                None => self
                    .plan
                    .steps
                    .extend(is_filled.then_some(Node::Leaf(Step::Fill(fill)))),
            }
            compute.operands.push(buffer);
        }
        found.promoted.retain(|own| {
            own.element == found.result || self.chain.space_of(own.element.array).is_none()
        });
        found
            .promoted
            .sort_by_key(|own| own.element != found.result);
        let times = schedule.statements[&found.statement].times.remove_divs()?;
        let in_block = times.intersect(&schedule.tile(self.plan.tilings.clone())?)?;
        compute.tile = Some(step);
        compute.method = Method::Product(Product {
            result: self.carried.len(),
            users: found.promoted[0].users.clone(),
            steps: range(&in_block, &region.host, step.dim)?,
            mma: Some(mma),
        });
        Ok(Some(End {
            compute,
            stage: found.stage,
            promoted: found.promoted,
            fills,
        }))
    }
}
