//! The steps of a chain's plan: its loops over the keys, and what comes between them.

use super::chain::Space;
use super::kernel::{End, Planner, QUAD, STAGES};
use super::softmax::Softmax;
use crate::analysis::reference::Element;
use crate::code::{Code, Cond, Expr, Node, Var, guarded};
use crate::gpu::partition::Promoted;
use crate::gpu::plan::{Compute, Forall, Nest, Partial, Step, for_loop, sequence};
use crate::gpu::strategy::forall::transfers;
use crate::isl::Result;
use crate::reduction::Operator;
use crate::scop::StmtId;

impl Planner<'_, '_> {
    /// Adds all the steps that compute, and returns how often they go through the keys.
    pub fn steps(&mut self, first: &End, second: &End, has_keys: &Cond) -> Result<usize> {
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
    pub fn online(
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
        for id in chain.of(Space::Row).filter(|id| id != start) {
            let mut compute = run(id);
            early(&mut compute);
            starts.push(compute.into());
        }

        let mut scores = self.on_scores(
            first,
            &Vec::from_iter(chain.of(Space::Score)),
            0,
            Some(second),
        )?;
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
