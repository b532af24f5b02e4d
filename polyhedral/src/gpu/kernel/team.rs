//! The code of a reduction that a team of threads shares.

use super::Generator;
use super::frame::{Frame, Geometry, barrier, global, leaf};
use super::together::together;
use crate::code::{Bindings, Code, Cond, Expr, Var, counted, from_isl, guarded};
use crate::gpu::partials::Partials;
use crate::gpu::plan::Plan;
use crate::gpu::program::{Address, GridAxis, Kernel, Operation, Place, Register};
use crate::gpu::reference::Element;
use crate::gpu::shape::{WARP, vector_run};
use crate::gpu::target::Scratch;
use crate::gpu::team::{MAX_BLOCKS, Team};
use crate::gpu::timeline::{Timeline, pin};
use crate::isl::{Error, Result, Set};
use crate::reduction::Operator;
use crate::scop::AccessKind;

/// The first kernel leaves a partial result for each block along `dim`, and the second combines them.
pub(super) fn spread(
    timeline: &Timeline,
    plan: &Plan,
    context: &Set,
    team: &Team,
    dim: u32,
) -> Result<Vec<Kernel>> {
    let [mut first, mut second] = [(); 2].map(|()| Frame::new(timeline.target));
    let mut generator = Generator::new(
        timeline,
        plan,
        &mut first,
        context.clone(),
        plan.shape.points(),
    );
    let (grid, partial) = (generator.blocks(team, dim)?, generator.partial(0)?);
    let results = timeline.target.allocate(Scratch {
        like: partial.accumulator.array,
        extents: vec![MAX_BLOCKS.into()],
        is_twin: false,
    });
    let result = |block: Var| Address::Global(results, vec![block.into()]);
    let blocks = [
        generator.accumulate(team, &partial)?,
        generator.gather_lanes(team, &partial),
        generator.first_lane(leaf(Operation::Store(
            vec![partial.register],
            result(grid.var),
        ))),
    ];

    let mut generator = Generator::new(
        timeline,
        plan,
        &mut second,
        context.clone(),
        plan.shape.points(),
    );
    let (partial, var) = (generator.partial(0)?, Var::Step(0));
    let total = [
        generator.gather(
            &partial,
            result(var),
            (generator.lane(), grid.last.clone()),
            team.lanes,
        ),
        generator.gather_lanes(team, &partial),
        generator.first_lane(generator.update(&partial)?),
    ];
    let finish = |frame: Frame, strategy, grid, body| {
        let geometry = Geometry {
            grid,
            threads: plan.shape.threads(),
        };
        frame.finish(
            timeline,
            plan.region.statements().collect(),
            strategy,
            geometry,
            body,
        )
    };
    let combines = "reduction: one block combines the results of the others".to_owned();
    Ok(vec![
        finish(first, plan.describe(timeline), vec![grid], blocks.concat()),
        finish(second, combines, Vec::new(), total.concat()),
    ])
}

/// Leaves in each of `lanes` neighbouring lanes the combination of their `own` values.
pub(super) fn butterfly(
    own: Register,
    other: Register,
    operator: Operator,
    lanes: i64,
) -> Code<Operation> {
    let round = |bit: u32| {
        let exchange = Operation::Exchange {
            into: other,
            from: own,
            mask: 1 << bit,
        };
        [
            leaf(exchange),
            leaf(Operation::Combine {
                operator,
                into: Place::Register(own),
                from: other,
            }),
        ]
        .concat()
    };
    (0..lanes.ilog2()).flat_map(round).collect()
}

/// A lane's share of one stage's reduction.
pub(super) struct Partial<'a> {
    stage: usize,
    accumulator: &'a Element,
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

impl<'a> Generator<'a, '_> {
    pub(super) fn partial(&mut self, stage: usize) -> Result<Partial<'a>> {
        let statement = self.plan.region.stages[stage].statements[0];
        let (accumulator, operator) = self.timeline.statements[&statement]
            .accumulator()
            .ok_or_else(|| Error::Failed("a team's stage has no accumulator".into()))?;
        Ok(Partial {
            stage,
            accumulator,
            operator,
            register: self.frame.fresh(accumulator.array, 1)[0],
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

    /// How many neighbouring terms of a stage each lane takes at once.
    fn run(&self, team: &Team, stage: usize) -> Result<i64> {
        let (dim, statement) = (
            team.lane_dims[&stage],
            self.plan.region.stages[stage].statements[0],
        );
        let timed = &self.timeline.statements[&statement];
        let run = vector_run(self.timeline, &Vec::from_iter(timed.operands()), dim);
        let is_long = timed
            .times
            .static_extent(dim)?
            .is_none_or(|extent| extent >= run * team.lanes);
        Ok(if is_long && team.lanes >= WARP {
            run
        } else {
            1
        })
    }

    /// The blocks that share a reduction along `dim`.
    fn blocks(&self, team: &Team, dim: u32) -> Result<GridAxis> {
        let (low, high) = from_isl::bounds(&self.extent(0, &[dim])?, dim)?;
        let per_block = if team.lane_dims[&0] == dim {
            team.lanes * self.run(team, 0)?
        } else {
            1
        };
        let last = &high.floor_div(per_block) - &low.floor_div(per_block);
        Ok(GridAxis {
            var: Var::Tile(dim),
            first: 0.into(),
            last: Expr::least([last, (MAX_BLOCKS - 1).into()]),
        })
    }

    /// Each lane accumulates its terms.
    pub(super) fn accumulate(&mut self, team: &Team, partial: &Partial) -> Result<Code<Operation>> {
        let (stage, lane_dim) = (partial.stage, team.lane_dims[&partial.stage]);
        let outer = Vec::from_iter(team.block_dim.filter(|&dim| dim != lane_dim));
        let (dealt, run) = ([&outer[..], &[lane_dim]].concat(), self.run(team, stage)?);
        let lane_range = pin(&self.extent(stage, &dealt)?, &outer)?;
        // A run may stick out at either end.
        let known = if run == 1 {
            pin(&lane_range, &[lane_dim])?
        } else {
            lane_range.clone()
        };
        let code = self.point_code(
            stage,
            None,
            &dealt,
            &known.params()?.intersect(&self.context)?,
        )?;
        let in_register = |element: &Element, _: &_| {
            (element == partial.accumulator).then_some(Place::Register(partial.register))
        };
        let terms = (0..run).flat_map(|offset| {
            let term = Bindings::from([(
                Var::Time(lane_dim),
                Expr::from(Var::Step(lane_dim)) * run + offset,
            )]);
            self.at_point(&code, 0, &term, &in_register)
        });
        let mut body = terms.collect();
        if run > 1 {
            body = together(self.frame, self.timeline, body);
        }

        // Every `step`-th run of `range` along `dim`, from the `start`-th.
        let deal = |range: &Set, var: Var, dim: u32, run: i64, (start, step): (Expr, i64), body| {
            let (low, high) = from_isl::bounds(range, dim)?;
            let [low, high] =
                [low, high].map(|bound| bound.substitute(&self.points[0]).floor_div(run));
            let exists =
                from_isl::condition(&range.params()?, &self.context)?.substitute(&self.points[0]);
            Result::Ok(guarded(
                exists,
                counted(var, (low + start, high), step, body),
            ))
        };
        let turn = match team.block_dim {
            Some(dim) if dim == lane_dim => (
                Expr::from(Var::Tile(dim)) * team.lanes + self.lane(),
                team.lanes * MAX_BLOCKS,
            ),
            _ => (self.lane(), team.lanes),
        };
        let mut code = deal(&lane_range, Var::Step(lane_dim), lane_dim, run, turn, body)?;
        for dim in outer {
            code = deal(
                &self.extent(stage, &[dim])?,
                Var::Time(dim),
                dim,
                1,
                (Var::Tile(dim).into(), MAX_BLOCKS),
                code,
            )?;
        }
        Ok([partial.reset(), code].concat())
    }

    /// Accumulates what is at `address` for every `step`-th value of `Step(0)` in `range`.
    fn gather(
        &mut self,
        partial: &Partial,
        address: Address,
        range: (Expr, Expr),
        step: i64,
    ) -> Code<Operation> {
        let term = self.frame.like(partial.register);
        let body = [
            leaf(Operation::Load(vec![term], address)),
            partial.combine(term),
        ]
        .concat();
        [partial.reset(), counted(Var::Step(0), range, step, body)].concat()
    }

    /// Adds each point's chunks to its accumulator.
    pub(super) fn gather_chunks(
        &mut self,
        stage: usize,
        partials: &Partials,
    ) -> Result<Code<Operation>> {
        let (first, last) = partials.chunks(self.timeline, &self.plan.region.point_dims())?;
        let mut code = Vec::new();
        for point in 0..self.points.len() {
            let (partial, at) = (self.partial(stage)?, self.points[point].clone());
            let address = global(
                &partials.element(partial.accumulator, Var::Step(0).into()),
                &at,
            );
            let total = self.gather(
                &partial,
                address,
                (first.substitute(&at), last.substitute(&at)),
                1,
            );
            code.extend(guarded(
                self.has_terms(&partial, point)?,
                [total, self.combine(&partial, point)].concat(),
            ));
        }
        Ok(code)
    }

    /// Leaves the team's total in its first lane. Every thread of the warp must get here, and for a
    /// larger team every thread of the block.
    pub(super) fn gather_lanes(&mut self, team: &Team, partial: &Partial) -> Code<Operation> {
        let (own, other) = (partial.register, self.frame.like(partial.register));
        let butterfly = |lanes| butterfly(own, other, partial.operator, lanes);
        if team.lanes <= WARP {
            return butterfly(team.lanes);
        }
        let (warps, thread) = (team.lanes / WARP, Expr::from(Var::Thread));
        let buffer = self.frame.buffer(partial.accumulator.array, warps);
        let publish = leaf(Operation::Store(
            vec![own],
            Address::Shared(buffer, thread.floor_div(WARP)),
        ));
        [
            butterfly(WARP),
            guarded(Cond::Equal(thread.modulo(WARP), 0.into()), publish),
            barrier(),
            leaf(Operation::Load(
                vec![own],
                Address::Shared(buffer, thread.modulo(warps)),
            )),
            butterfly(warps),
        ]
        .concat()
    }

    fn has_terms(&self, partial: &Partial, point: usize) -> Result<Cond> {
        let region = &self.plan.region;
        let times = self
            .timeline
            .times(region.stages[partial.stage].statements.iter().copied())?;
        Ok(self
            .timeline
            .condition(&times, &region.point_dims(), &self.context)?
            .substitute(&self.points[point]))
    }

    fn combine(&self, partial: &Partial, point: usize) -> Code<Operation> {
        let (element, at) = (partial.accumulator, &self.points[point]);
        let into = self
            .near(element, point, at)
            .unwrap_or_else(|| Place::Memory(global(element, at)));
        let (operator, from) = (partial.operator, partial.register);
        let statement = self.plan.region.stages[partial.stage].statements[0];
        let mut references = self.timeline.references([statement]);
        leaf(if references.any(|r| r.kind == AccessKind::MayWrite) {
            Operation::CombineIfChanged {
                operator,
                into,
                from,
            }
        } else {
            Operation::Combine {
                operator,
                into,
                from,
            }
        })
    }

    /// Adds the total to the accumulator, if the point has a term.
    pub(super) fn update(&self, partial: &Partial) -> Result<Code<Operation>> {
        Ok(guarded(
            self.has_terms(partial, 0)?,
            self.combine(partial, 0),
        ))
    }
}
