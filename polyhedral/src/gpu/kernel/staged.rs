//! The code of a stage that reads from shared tiles.

use super::Generator;
use super::frame::{allocated, barrier};
use crate::code::{Bindings, Code, Cond, Expr, Var, counted, guarded};
use crate::gpu::program::{Address, Operation, Place};
use crate::gpu::reference::Element;
use crate::gpu::shape::Span;
use crate::gpu::shared::{Staging, Tile};
use crate::gpu::timeline::range;
use crate::isl::Result;

/// A stage's tiles in shared memory.
pub(super) struct Buffers<'a> {
    pub(super) staging: &'a Staging,
    /// One for each tile, with room for it at every depth.
    numbers: Vec<usize>,
}

impl Buffers<'_> {
    /// Where `element` is at the time `at` in the current step, and its tile.
    pub(super) fn find(&self, element: &Element, at: &Bindings) -> Option<(Address, &Tile)> {
        let index = self
            .staging
            .tiles
            .iter()
            .position(|tile| tile.element == *element)?;
        let (tile, current) = (
            &self.staging.tiles[index],
            self.staging.step.map(|step| Var::Tile(step.dim).into()),
        );
        Some((self.address(index, tile.offset(at), current.as_ref()), tile))
    }

    pub(super) fn locate(&self, element: &Element, at: &Bindings) -> Option<Place> {
        self.find(element, at)
            .map(|(address, _)| Place::Memory(address))
    }

    fn address(&self, index: usize, offset: Expr, step: Option<&Expr>) -> Address {
        let slot = step.map_or(0.into(), |step| step.modulo(self.staging.depth));
        Address::Shared(
            self.numbers[index],
            offset + slot * self.staging.tiles[index].len(),
        )
    }
}

impl Generator<'_, '_> {
    pub(super) fn buffers<'s>(&mut self, staging: &'s Staging) -> Buffers<'s> {
        let buffer = |tile: &Tile| {
            self.frame
                .buffer(tile.element.array, tile.len() * staging.depth)
        };
        Buffers {
            staging,
            numbers: staging.tiles.iter().map(buffer).collect(),
        }
    }

    /// All threads reach its barriers.
    pub(super) fn staged(&mut self, stage: usize, staging: &Staging) -> Result<Code<Operation>> {
        let buffers = self.buffers(staging);
        let code = self.point_code(stage, staging.step, &[], &self.context)?;
        let locate = |element: &Element, at: &Bindings| buffers.locate(element, at);
        let compute = (0..self.points.len())
            .flat_map(|point| self.at_point(&code, point, &Bindings::new(), &locate));
        let compute = compute.collect();
        let Some(step) = staging.step else {
            return Ok([
                self.copies(&buffers, None),
                self.frame.commit(),
                self.frame.wait(0),
                compute,
            ]
            .concat());
        };
        let (timeline, region) = (self.timeline, &self.plan.region);
        let times = timeline.times(region.stages[stage].statements.iter().copied())?;
        let times = times
            .remove_divs()?
            .intersect(&timeline.tile(self.plan.shape.spans())?)?;
        let busy = timeline.condition(&times, &region.host, &self.context)?;
        Ok(guarded(
            busy,
            self.pipeline(
                &buffers,
                step,
                &range(&times, &region.host, step.dim)?,
                compute,
            ),
        ))
    }

    /// Runs `compute` for each tile of the steps from `low` to `high`, while the next ones travel from
    /// global memory. One barrier tells both that a tile has arrived and that the last one is done with.
    pub(super) fn pipeline(
        &mut self,
        buffers: &Buffers,
        step: Span,
        (low, high): &(Expr, Expr),
        compute: Code<Operation>,
    ) -> Code<Operation> {
        let (var, first, last) = (
            Var::Tile(step.dim),
            low.floor_div(step.size),
            high.floor_div(step.size),
        );
        let ahead = buffers.staging.depth - 1;
        let next = Expr::from(var) + ahead;
        let body = [
            self.frame.wait(ahead - 1),
            guarded(
                Cond::AtMost(next.clone(), last.clone()),
                self.copies(buffers, Some((var, next))),
            ),
            self.frame.commit(),
            guarded(Cond::AtMost(first.clone(), var.into()), compute),
        ];
        [
            counted(var, (first + -ahead, last), 1, body.concat()),
            barrier(),
        ]
        .concat()
    }

    /// Starts to fill the tiles, with the variable of their step set to another number. What lies
    /// outside its array is left as it is, since it can only reach results that are dropped.
    fn copies(&mut self, buffers: &Buffers, step: Option<(Var, Expr)>) -> Code<Operation> {
        let (mut code, later) = (Vec::new(), Bindings::from_iter(step.clone()));
        for (index, tile) in buffers.staging.tiles.iter().enumerate() {
            for piece in tile.pieces() {
                // Dimensions that the tile does not span are the same at all of the block's points.
                let there =
                    |subscript: &Expr| subscript.substitute(&self.points[0]).substitute(&later);
                let (array, subscripts) = (
                    tile.element.array,
                    Vec::from_iter(piece.subscripts.iter().map(there)),
                );
                let wanted = Cond::all([allocated(array, &subscripts), piece.active]);
                let to =
                    buffers.address(index, piece.offset, step.as_ref().map(|(_, number)| number));
                code.extend(guarded(
                    wanted,
                    self.frame
                        .copy(Address::Global(array, subscripts), to, tile.width),
                ));
            }
        }
        code
    }
}
