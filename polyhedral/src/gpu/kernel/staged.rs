//! The code of a stage that reads from shared tiles.

use std::collections::{BTreeMap, BTreeSet};

use super::{Generator, global, leaf};
use crate::code::{Bindings, Code, Cond, Expr, Node, Var, branch, from_isl, guarded, instantiate};
use crate::gpu::plan::Staging;
use crate::gpu::program::{Address, Operation, Place};
use crate::gpu::shape::{Span, vector_width};
use crate::gpu::shared::is_vector;
use crate::gpu::timeline::{Element, pin};
use crate::isl::Result;
use crate::scop::StmtId;

impl Generator<'_> {
    /// All threads reach its barriers.
    pub(super) fn staged(&mut self, stage: usize, staging: &Staging) -> Result<Code<Operation>> {
        let buffers = self.shared.len();
        self.shared.extend(
            staging
                .tiles
                .iter()
                .map(|tile| (tile.element.array, tile.len())),
        );
        let (fetch, stash) = self.copies(staging, buffers);
        let fetch_tile = |tile: Bindings| {
            instantiate(&fetch, &tile, &|operation| match operation {
                Operation::Load(registers, Address::Global(array, subscripts)) => {
                    let element = Element {
                        array: *array,
                        subscripts: subscripts.clone(),
                    };
                    leaf(Operation::Load(registers.clone(), global(&element, &tile)))
                }
                other => leaf(other.clone()),
            })
        };
        let in_tile = |element: &Element, at: &Bindings| {
            let index = staging
                .tiles
                .iter()
                .position(|tile| tile.element == *element)?;
            Some(Place::Memory(Address::Shared(
                buffers + index,
                staging.tiles[index].offset(at),
            )))
        };
        let Some(step) = staging.step else {
            let compute = self.at_point(
                &self.point_code(stage, None, &[], &self.context)?,
                0,
                &in_tile,
            );
            return Ok([
                fetch_tile(Bindings::new()),
                stash,
                leaf(Operation::Barrier),
                compute,
            ]
            .concat());
        };

        let region = &self.plan.region;
        let block = pin(
            &self.tile(self.plan.shape.axes.iter().map(|axis| axis.span()))?,
            &region.host,
        )?;
        let times = self
            .timeline
            .times(region.stages[stage].statements.iter().copied())?;
        let times = times.remove_divs()?.intersect(&block)?.coalesce()?;
        let steps = staging
            .unrolled
            .as_ref()
            .map_or(Ok(times.clone()), |steps| steps.intersect(&block))?;
        let busy = from_isl::condition(&times.intersect(&steps)?.params()?, &self.context)?;
        let (low, high) = from_isl::bounds(&steps, step.dim)?;
        let (var, first, last) = (
            Var::Tile(step.dim),
            low.floor_div(step.size),
            high.floor_div(step.size),
        );
        let compute = match staging.unrolled {
            Some(_) => self.unrolled_tile(stage, staging, buffers, step, (low, high)),
            None => self.at_point(
                &self.point_code(stage, Some(step), &[], &self.context)?,
                0,
                &in_tile,
            ),
        };
        // The next tile travels from global memory while this one is in use.
        let next = Expr::from(var) + 1;
        let prefetch = guarded(
            Cond::AtMost(next.clone(), last.clone()),
            fetch_tile([(var, next)].into()),
        );
        let barrier = || leaf(Operation::Barrier);
        let body = [stash, barrier(), prefetch, compute, barrier()].concat();
        let mut code = fetch_tile([(var, first.clone())].into());
        code.push(Node::For {
            var,
            first,
            last,
            step: 1,
            body,
        });
        Ok(guarded(busy, code))
    }

    /// The two halves of filling the tiles: from global memory to registers, and on to shared memory.
    fn copies(&mut self, staging: &Staging, buffers: usize) -> (Code<Operation>, Code<Operation>) {
        let (mut fetch, mut stash) = (Vec::new(), Vec::new());
        for (buffer, tile) in (buffers..).zip(&staging.tiles) {
            let array = tile.element.array;
            for piece in tile.pieces() {
                let registers = self.fresh(array, piece.offsets.len());
                // Dimensions that the tile does not span are the same at all of the block's points.
                let subscripts: Vec<_> = piece
                    .subscripts
                    .iter()
                    .map(|s| s.substitute(&self.points[0]))
                    .collect();
                // Rows are padded to whole vectors, so the first element speaks for the others.
                let allocated = (0..).zip(&subscripts).map(|(dim, subscript)| {
                    Cond::Within(subscript.clone(), Var::Extent(array, dim).into())
                });
                fetch.extend(branch(
                    Cond::all(allocated.chain([piece.active.clone()])),
                    leaf(Operation::Load(
                        registers.clone(),
                        Address::Global(array, subscripts),
                    )),
                    leaf(Operation::Clear(registers.clone())),
                ));
                let width = if is_vector(&piece.offsets) {
                    registers.len()
                } else {
                    1
                };
                let stores = registers
                    .chunks(width)
                    .zip(piece.offsets.chunks(width))
                    .map(|(part, at)| {
                        Node::Leaf(Operation::Store(
                            part.to_vec(),
                            Address::Shared(buffer, at[0].clone()),
                        ))
                    });
                stash.extend(guarded(piece.active, stores.collect()));
            }
        }
        (fetch, stash)
    }

    /// One tile of steps for all of a thread's points: unrolled if it is whole, else in a loop.
    fn unrolled_tile(
        &mut self,
        stage: usize,
        staging: &Staging,
        buffers: usize,
        step: Span,
        (low, high): (Expr, Expr),
    ) -> Code<Operation> {
        let statement = self.plan.region.stages[stage].statements[0];
        let mut one_step =
            |time: Expr| self.outer_product(statement, staging, buffers, step.dim, &time);
        let (start, end) = (step.origin(), step.origin() + (step.size - 1));
        let whole = (0..step.size)
            .flat_map(|offset| one_step(step.origin() + offset))
            .collect();
        let var = Var::Counter(0);
        let partial = Node::For {
            var,
            first: Expr::greatest([start.clone(), low.clone()]),
            last: Expr::least([end.clone(), high.clone()]),
            step: 1,
            body: one_step(var.into()),
        };
        branch(
            Cond::all([Cond::AtMost(low, start), Cond::AtMost(end, high)]),
            whole,
            vec![partial],
        )
    }

    /// One step for all of a thread's points, loading each operand once.
    fn outer_product(
        &mut self,
        statement: StmtId,
        staging: &Staging,
        buffers: usize,
        step: u32,
        time: &Expr,
    ) -> Code<Operation> {
        let mut times = self.points.clone();
        for at in &mut times {
            at.insert(Var::Time(step), time.clone());
        }
        let (mut code, mut loaded) = (Vec::new(), BTreeMap::new());
        for (index, tile) in staging.tiles.iter().enumerate() {
            let array = tile.element.array;
            let offsets: BTreeSet<_> = times.iter().map(|at| tile.offset(at)).collect();
            let offsets: Vec<_> = offsets.into_iter().collect();
            let widest = self
                .plan
                .shape
                .run()
                .min(vector_width(self.timeline.element_bytes(array)) as usize);
            let whole = offsets
                .chunks(widest)
                .all(|run| run.len() == widest && is_vector(run));
            for run in offsets.chunks(if whole { widest } else { 1 }) {
                let registers = self.fresh(array, run.len());
                loaded.extend(
                    run.iter()
                        .zip(&registers)
                        .map(|(at, &register)| ((index, at.clone()), register)),
                );
                code.extend(leaf(Operation::Load(
                    registers,
                    Address::Shared(buffers + index, run[0].clone()),
                )));
            }
        }
        let in_register = |element: &Element, at: &Bindings| {
            let index = staging
                .tiles
                .iter()
                .position(|tile| tile.element == *element)?;
            Some(Place::Register(
                loaded[&(index, staging.tiles[index].offset(at))],
            ))
        };
        let computes = times
            .iter()
            .enumerate()
            .map(|(point, at)| self.compute(statement, point, at, &in_register));
        code.extend(computes.map(Node::Leaf));
        code
    }
}
