//! The plan of a [`Chain`].
//!
//! Its foralls are over rows, scores or outputs. All give a thread the same two rows, so they can hand each
//! other values in registers. Only the second product's operand goes through shared memory.

use std::rc::Rc;

use super::chain::{Chain, Space};
use super::softmax::Softmax;
use crate::analysis::flat::{Tiling, range};
use crate::analysis::reference::Element;
use crate::code::{Code, Cond, Expr, Node, Var, guarded};
use crate::gpu::partition::{Contraction, Promoted, Region};
use crate::gpu::plan::{
    Axis, Compute, Fill, Forall, KernelPlan, Method, Nest, Partial, Product, RegisterTile, SQUARE,
    SharedBuffer, Side, Step, ThreadLayout, for_loop, sequence,
};
use crate::gpu::strategy::contraction::{tensor_cores, tiles};
use crate::gpu::strategy::forall::{by, shared_arrays, transfers};
use crate::gpu::target::{Target, power_of_two};
use crate::isl::Result;
use crate::reduction::Operator;
use crate::scop::StmtId;

/// The lanes that share a row of a fragment, and the rows of a warp.
const QUAD: i64 = 4;
const STRIP: i64 = 2 * SQUARE;
/// The tiles of keys that shared memory holds at once.
const STAGES: i64 = 2;

/// One of the two products.
struct End {
    compute: Compute,
    stage: usize,
    promoted: Vec<Promoted>,
    /// The fills of its operands that follow the keys.
    fills: Vec<Step>,
}

struct Planner<'c, 'a> {
    chain: &'c Chain<'a>,
    plan: KernelPlan<'a>,
    rows: Axis,
    keys: Tiling,
    /// The outputs of a row, rounded up.
    columns: i64,
    /// The first and last key of a block.
    range: (Expr, Expr),
    /// The tiles that every forall has: what belongs to a row, and the partial result of each reduction.
    carried: Vec<RegisterTile>,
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
    let of_scores = chain
        .statements
        .iter()
        .filter(|(_, space)| *space == Space::Score);
    let products = chain.ends[1].lone_looped_statement().map(|(_, id)| id);
    let with_keys = schedule.times(of_scores.map(|&(id, _)| id).chain(products))?;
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

    fn reductions(&self) -> Vec<StmtId> {
        let scores = self
            .chain
            .statements
            .iter()
            .filter(|(_, space)| *space == Space::Score);
        scores
            .map(|&(id, _)| id)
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
    fn forall(&self, space: Space) -> Forall {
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

    /// Adds all the steps that compute, and returns how often they go through the keys.
    fn steps(&mut self, first: &End, second: &End, has_keys: &Cond) -> Result<usize> {
        let (chain, schedule) = (self.chain, self.plan.schedule.clone());
        let clear = (0..self.carried.len()).map(|tile| Step::Reset(tile, None));
        let mut steps = self.on_rows(clear.collect());
        let (mut maps, mut pending, mut computed, mut sweeps) = (Vec::new(), Vec::new(), 0, 1);
        for &(id, space) in &chain.statements {
            let is_unfinished = |&own: &StmtId| {
                let mut references = schedule.references([id]);
                references.any(|other| chain.total_of(own) == Some(&other.element))
            };
            if pending.iter().any(is_unfinished) {
                let scores = self.on_scores(first, &maps, computed, None)?;
                let sweep = self.sweep(&[first], sequence([scores.into()]), has_keys);
                steps.extend(self.reducing(&std::mem::take(&mut pending), sweep)?);
                maps.retain(|&own| chain.total_of(own).is_none());
                (computed, sweeps) = (maps.len(), sweeps + 1);
            }
            match space {
                Space::Score => maps.push(id),
                _ => steps.extend(self.on_rows(vec![Compute::of([Nest::new(&[id], &[])]).into()])),
            }
            pending.extend((space == Space::Score && chain.total_of(id).is_some()).then_some(id));
        }
        let (before, after) = self.around(second)?;
        let product = self.on_outputs(second, sequence([second.compute.clone().into()]));
        let scores = sequence([self.on_scores(first, &maps, computed, Some(second))?.into()]);
        let sweep = self.sweep(&[first, second], [scores, product].concat(), has_keys);
        steps.extend([before, self.reducing(&pending, sweep)?, after].concat());
        self.plan.steps.extend(steps);
        Ok(sweeps)
    }

    /// Adds the steps of one sweep, in which the maximum so far stands in for the row's, and 1 for its sum.
    fn online(
        &mut self,
        softmax: &Softmax,
        first: &End,
        second: &End,
        has_keys: &Cond,
    ) -> Result<()> {
        let (
            chain,
            Softmax {
                maximum,
                sum,
                start,
                ..
            },
        ) = (self.chain, softmax);
        let tile_of = |element: &Element| {
            self.carried
                .iter()
                .position(|own| !own.is_partial && own.element == *element)
        };
        let (Some(largest), Some(total)) =
            (tile_of(&softmax.totals[0]), tile_of(&softmax.totals[1]))
        else {
            return Err(crate::isl::Error::Failed(
                "a row's total has no registers".into(),
            ));
        };
        let (factor, result, (_, operator)) = (
            self.carried.len() - 1,
            self.carried.len(),
            chain.schedule.statements[maximum].update()?,
        );
        let of = |wanted| {
            chain
                .statements
                .iter()
                .filter(move |(_, space)| *space == wanted)
                .map(|&(id, _)| id)
        };
        let early = |compute: &mut Compute| {
            let is_total =
                |own: &&Element| chain.total_of(compute.nests[0].statements[0]) != Some(own);
            compute.provisional = softmax
                .totals
                .iter()
                .filter(is_total)
                .map(|own| own.array)
                .collect();
        };
        let run = |id: StmtId| Compute::of([Nest::new(&[id], &[])]);
        let mut starts =
            Vec::from_iter((0..self.carried.len()).map(|tile| Step::Reset(tile, None)));
        starts.push(Step::Reset(total, Some(Operator::Multiply)));
        for id in of(Space::Row).filter(|id| id != start) {
            let mut compute = run(id);
            early(&mut compute);
            starts.push(compute.into());
        }

        let mut scores =
            self.on_scores(first, &Vec::from_iter(of(Space::Score)), 0, Some(second))?;
        for mut node in std::mem::take(&mut scores.steps) {
            let mut is_maximum = false;
            if let Node::Leaf(Step::Compute(compute)) = &mut node {
                early(compute);
                is_maximum = compute.nests[0].statements == [*maximum];
            }
            scores.steps.push(node);
            if is_maximum {
                let rescale = Step::Rescale {
                    maximum: largest,
                    partial: 0,
                    factor,
                    operator,
                };
                scores
                    .steps
                    .extend(sequence([rescale, Step::Multiply(1, factor)]));
            }
        }
        let product = self.on_outputs(
            second,
            sequence([
                Step::Multiply(result, factor),
                second.compute.clone().into(),
            ]),
        );
        let sweep = self.sweep(
            &[first, second],
            [sequence([scores.into()]), product].concat(),
            has_keys,
        );
        let sweep = [sweep, self.on_rows(vec![run(*start).into()])].concat();
        // A row without keys has no sum to divide by.
        let has_terms = (self.plan.schedule).condition(
            &chain.schedule.statements[sum].times,
            &self.plan.host,
            &self.plan.context,
        )?;
        let divide = guarded(
            has_terms,
            self.on_outputs(second, sequence([Step::Divide(result, total)])),
        );
        let (before, after) = self.around(second)?;
        let steps = [
            self.on_rows(starts),
            before,
            self.reducing(&[*maximum, *sum], sweep)?,
            divide,
            after,
        ];
        self.plan.steps.extend(steps.concat());
        Ok(())
    }

    fn on_rows(&self, steps: Vec<Step>) -> Code<Step> {
        let is_idle = steps.is_empty();
        let forall = Forall {
            steps: sequence(steps),
            ..self.forall(Space::Row)
        };
        sequence((!is_idle).then(|| forall.into()))
    }

    /// Its own tiles follow those that all have, with the product's result first.
    fn on_outputs(&self, second: &End, steps: Code<Step>) -> Code<Step> {
        let mut forall = self.forall(Space::Output);
        for Promoted { element, .. } in &second.promoted {
            let tile = forall.add_tile(element, &forall.point_dims.clone(), false);
            forall.registers[tile].carried = Some(tile);
        }
        sequence([Forall { steps, ..forall }.into()])
    }

    /// What comes before the second product's sum, and what after.
    fn around(&self, second: &End) -> Result<(Code<Step>, Code<Step>)> {
        let first = self.carried.len();
        let resets = (0..second.promoted.len()).map(|tile| Step::Reset(first + tile, None));
        let (mut before, mut steps) = (Vec::new(), sequence(resets));
        for (index, stage) in self.chain.ends[1].stages.iter().enumerate() {
            let (loads, stores) = transfers(&second.promoted, first, index)?;
            steps.extend(loads);
            match index == second.stage {
                true => before = std::mem::take(&mut steps),
                false => steps.extend(sequence([
                    Compute::of([Nest::new(&stage.statements, &[])]).into()
                ])),
            }
            steps.extend(stores);
        }
        Ok((
            self.on_outputs(second, before),
            self.on_outputs(second, steps),
        ))
    }

    /// `sweep`, with what starts and finishes the partial results of its `reductions`.
    fn reducing(&self, reductions: &[StmtId], sweep: Code<Step>) -> Result<Code<Step>> {
        let (mut starts, mut ends) = (Vec::new(), Vec::new());
        for (tile, id) in self
            .reductions()
            .into_iter()
            .enumerate()
            .filter(|(_, id)| reductions.contains(id))
        {
            let (_, operator) = self.plan.schedule.statements[&id].update()?;
            starts.push(Step::Reset(tile, Some(operator)));
            ends.extend([
                Step::ReduceLanes(tile, operator, QUAD),
                Step::Update(id, tile),
            ]);
        }
        Ok([self.on_rows(starts), sweep, self.on_rows(ends)].concat())
    }

    /// Runs `statements` on a tile of scores, of which the first `repeated` have run before. They may have an
    /// operand to leave for the `second` product.
    fn on_scores(
        &self,
        first: &End,
        statements: &[StmtId],
        repeated: usize,
        second: Option<&End>,
    ) -> Result<Forall> {
        let (mut forall, chain) = (self.forall(Space::Score), self.chain);
        let buffers = second.iter().flat_map(|end| &end.compute.operands).copied();
        let operands = Vec::from_iter(
            buffers.filter(|&own| chain.space_of(self.plan.buffers[own].array()).is_some()),
        );
        let scores = chain
            .temporaries
            .iter()
            .filter(|(_, space)| *space == Space::Score);
        let mut elements = Vec::from_iter(scores.map(|(element, _)| element));
        elements.retain(|element| {
            operands
                .iter()
                .all(|&own| self.plan.buffers[own].array() != element.array)
        });
        elements.sort_by_key(|&element| *element != first.promoted[0].element);
        let mut steps = Vec::new();
        for element in elements {
            steps.push(Step::Reset(
                forall.add_tile(element, &forall.point_dims.clone(), false),
                None,
            ));
        }
        for (position, &id) in statements.iter().enumerate() {
            let mut compute = Compute {
                operands: operands.clone(),
                ..Compute::of([Nest::new(&[id], &[])])
            };
            if first.compute.nests[0].statements == [id] {
                compute = first.compute.clone();
            } else if let Some(tile) = self.reductions().iter().position(|&own| own == id) {
                let (write, _) = self.plan.schedule.statements[&id].update()?;
                compute.nests[0].partial = Some(Partial {
                    tile,
                    read: write,
                    write,
                });
            }
            compute.is_repeat = position < repeated;
            steps.push(compute.into());
        }
        // So that a mask's loads are in flight together.
        (forall.unroll, forall.steps) = (forall.layout.owned() as usize, sequence(steps));
        Ok(forall)
    }

    /// A loop over the tiles of keys that fills the operands of `products`, and does `work`.
    fn sweep(&self, products: &[&End], work: Code<Step>, has_keys: &Cond) -> Code<Step> {
        let (var, ahead) = (Var::Tile(self.keys.dim), STAGES - 1);
        let [low, high] = [&self.range.0, &self.range.1].map(|end| end.floor_div(self.keys.size));
        let fills = products.iter().flat_map(|end| end.fills.iter().cloned());
        let body = [
            guarded(
                Cond::AtMost(Expr::from(var) + ahead, high.clone()),
                sequence(fills),
            ),
            guarded(Cond::AtMost(low.clone(), var.into()), work),
        ];
        guarded(
            has_keys.clone(),
            for_loop(var, (low + -ahead, high), body.concat()),
        )
    }
}
