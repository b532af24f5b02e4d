//! The code of a reduction that a team of threads shares.

use super::{Generator, global, leaf};
use crate::code::{Code, Cond, Expr, Node, Var, from_isl, guarded};
use crate::gpu::program::{Address, GridAxis, Operation, Place, Register};
use crate::gpu::shape::WARP;
use crate::gpu::team::{MAX_BLOCKS, Team};
use crate::gpu::timeline::{Element, pin};
use crate::isl::{Error, Result, Set};
use crate::reduction::Operator;

/// A lane's share of one stage's reduction.
pub(super) struct Partial<'a> {
    stage: usize,
    pub(super) accumulator: &'a Element,
    operator: Operator,
    register: Register,
}

impl Partial<'_> {
    fn combine(&self, from: Register) -> Code<Operation> {
        leaf(Operation::Combine {
            operator: self.operator,
            into: Place::Register(self.register),
            from,
        })
    }

    fn reset(&self) -> Code<Operation> {
        leaf(Operation::Identity(self.register, self.operator))
    }
}

impl<'a> Generator<'a> {
    pub(super) fn partial(&mut self, stage: usize) -> Result<Partial<'a>> {
        let statements = self.plan.region.stages[stage].statements.iter().copied();
        let mut references = self.timeline.references(statements);
        let (accumulator, operator) = references
            .find_map(|reference| Some((&reference.element, reference.reduction?)))
            .ok_or_else(|| Error::Failed("a team's stage has no accumulator".into()))?;
        Ok(Partial {
            stage,
            accumulator,
            operator,
            register: self.fresh(accumulator.array, 1)[0],
        })
    }

    fn lane(&self) -> Expr {
        self.plan.shape.lane()
    }

    pub(super) fn first_lane(&self, code: Code<Operation>) -> Code<Operation> {
        guarded(Cond::Equal(self.lane(), 0.into()), code)
    }

    /// `{ [t] }`: a convex set around the values that `dims` take in a stage, at a pinned point.
    fn extent(&self, stage: usize, dims: &[u32]) -> Result<Set> {
        let times = self
            .timeline
            .times(self.plan.region.stages[stage].statements.iter().copied())?;
        let point_dims = self.plan.region.point_dims();
        pin(
            &self
                .timeline
                .shadow(&times, &[&point_dims[..], dims].concat())?
                .rough_hull()?,
            &point_dims,
        )
    }

    /// The blocks that share a reduction along `dim`.
    pub(super) fn spread(&self, team: &Team, dim: u32) -> Result<GridAxis> {
        let (low, high) = from_isl::bounds(&self.extent(0, &[dim])?, dim)?;
        let per_block = if team.lane_dims[&0] == dim {
            team.lanes
        } else {
            1
        };
        let last = Expr::least([(&high - &low).floor_div(per_block), (MAX_BLOCKS - 1).into()]);
        Ok(GridAxis {
            var: Var::Tile(dim),
            first: 0.into(),
            last,
        })
    }

    /// Each lane accumulates its terms.
    pub(super) fn accumulate(&self, team: &Team, partial: &Partial) -> Result<Code<Operation>> {
        let (stage, lane_dim) = (partial.stage, team.lane_dims[&partial.stage]);
        let outer = Vec::from_iter(team.block_dim.filter(|&dim| dim != lane_dim));
        let dealt = [&outer[..], &[lane_dim]].concat();
        let lane_range = pin(&self.extent(stage, &dealt)?, &outer)?;
        let context = pin(&lane_range, &[lane_dim])?
            .params()?
            .intersect(&self.context)?;
        let in_register = |element: &Element, _: &_| {
            (element == partial.accumulator).then_some(Place::Register(partial.register))
        };
        let body = self.at_point(
            &self.point_code(stage, None, &dealt, &context)?,
            0,
            &in_register,
        );

        // Every `step`-th value of `dim` in `range`, from the `start`-th.
        let deal = |range: &Set, dim: u32, start: Expr, step: i64, body| {
            let (low, high) = from_isl::bounds(range, dim)?;
            let (low, last) = (
                low.substitute(&self.points[0]),
                high.substitute(&self.points[0]),
            );
            let exists =
                from_isl::condition(&range.params()?, &self.context)?.substitute(&self.points[0]);
            Result::Ok(guarded(
                exists,
                vec![Node::For {
                    var: Var::Time(dim),
                    first: low + start,
                    last,
                    step,
                    body,
                }],
            ))
        };
        let (start, step) = match team.block_dim {
            Some(dim) if dim == lane_dim => (
                Expr::from(Var::Tile(dim)) * team.lanes + self.lane(),
                team.lanes * MAX_BLOCKS,
            ),
            _ => (self.lane(), team.lanes),
        };
        let mut code = deal(&lane_range, lane_dim, start, step, body)?;
        for dim in outer {
            code = deal(
                &self.extent(stage, &[dim])?,
                dim,
                Var::Tile(dim).into(),
                MAX_BLOCKS,
                code,
            )?;
        }
        Ok([partial.reset(), code].concat())
    }

    /// Each lane accumulates some of the results of the blocks of `grid`.
    pub(super) fn gather_blocks(
        &mut self,
        team: &Team,
        partial: &Partial,
        grid: &GridAxis,
    ) -> Code<Operation> {
        let (var, term) = (Var::Counter(0), self.fresh(partial.accumulator.array, 1));
        let load = leaf(Operation::Load(term.clone(), Address::Scratch(var.into())));
        let body = [load, partial.combine(term[0])].concat();
        let blocks = Node::For {
            var,
            first: self.lane(),
            last: grid.last.clone(),
            step: team.lanes,
            body,
        };
        [partial.reset(), vec![blocks]].concat()
    }

    /// Leaves the team's total in its first lane. Every thread of the block must get here.
    pub(super) fn gather_lanes(&mut self, team: &Team, partial: &Partial) -> Code<Operation> {
        let (array, own) = (partial.accumulator.array, partial.register);
        let other = self.fresh(array, 1)[0];
        let butterfly = |lanes: i64| -> Code<Operation> {
            let exchange = |bit: u32| {
                leaf(Operation::Exchange {
                    into: other,
                    from: own,
                    mask: 1 << bit,
                })
            };
            (0..lanes.ilog2())
                .flat_map(|bit| [exchange(bit), partial.combine(other)].concat())
                .collect()
        };
        let warps = team.lanes / WARP;
        if warps == 1 {
            return butterfly(WARP);
        }
        let (buffer, thread) = (self.shared.len(), Expr::from(Var::Thread));
        self.shared.push((array, warps));
        let publish = leaf(Operation::Store(
            vec![own],
            Address::Shared(buffer, thread.floor_div(WARP)),
        ));
        [
            butterfly(WARP),
            guarded(Cond::Equal(thread.modulo(WARP), 0.into()), publish),
            leaf(Operation::Barrier),
            leaf(Operation::Load(
                vec![own],
                Address::Shared(buffer, thread.modulo(warps)),
            )),
            butterfly(warps),
        ]
        .concat()
    }

    /// The block's total, for the second kernel.
    pub(super) fn publish(&self, partial: &Partial, grid: &GridAxis) -> Code<Operation> {
        self.first_lane(leaf(Operation::Store(
            vec![partial.register],
            Address::Scratch(grid.var.into()),
        )))
    }

    /// The first lane adds the total to the accumulator, at the points that have a term.
    pub(super) fn update(&self, partial: &Partial) -> Result<Code<Operation>> {
        let region = &self.plan.region;
        let times = self
            .timeline
            .times(region.stages[partial.stage].statements.iter().copied())?;
        let has_terms =
            from_isl::condition(&pin(&times, &region.point_dims())?.params()?, &self.context)?;
        let into = self.own_place(partial.accumulator, 0, &self.points[0]);
        let into =
            into.unwrap_or_else(|| Place::Memory(global(partial.accumulator, &self.points[0])));
        let update = leaf(Operation::Combine {
            operator: partial.operator,
            into,
            from: partial.register,
        });
        Ok(guarded(has_terms.substitute(&self.points[0]), update))
    }
}
