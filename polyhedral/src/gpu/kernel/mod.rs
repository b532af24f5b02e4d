//! From a plan to the code of its kernel.
//!
//! isl generates the code of a single point, with the point's coordinates as parameters. That code
//! is then copied for each point that a thread owns, so isl never sees a thread's number, a
//! remainder or an unrolled loop.

mod staged;
mod team;

use std::collections::BTreeSet;

use super::plan::Plan;
use super::program::{Address, GridAxis, Kernel, Operation, Place, Register, Scratch};
use super::shape::{Span, vector_width};
use super::team::{MAX_BLOCKS, Team};
use super::timeline::{Element, Reference, Timeline, pin};
use crate::code::from_isl::{self, Call};
use crate::code::{Bindings, Code, Cond, Expr, Node, Var, branch, guarded, instantiate, walk};
use crate::isl::{Dim, Result, Set, UnionMap};
use crate::scop::{ArrayId, StmtId};

/// The kernels to launch, in order: one, or two for a reduction that is spread over blocks.
pub(super) fn generate(timeline: &Timeline, plan: &Plan) -> Result<Vec<Kernel>> {
    let launches = pin(
        &timeline.times(plan.region.statements())?,
        &plan.region.host,
    )?;
    let mut context = launches
        .params()?
        .rough_hull()?
        .intersect(&timeline.scop.context)?;
    let mut grid = Vec::new();
    for Span { dim, size } in plan.shape.axes.iter().map(|axis| axis.span()) {
        let (low, high) = from_isl::bounds(&launches.remove_divs()?.coalesce()?, dim)?;
        let (var, first) = (Var::Tile(dim), low.floor_div(size));
        if let Some(first) = first.as_constant() {
            let time = Var::Time(dim);
            let known = format!(
                "[{var}, {time}] -> {{ : {var} >= {first} and {time} >= {size} * {first} }}"
            );
            context = context.intersect(&Set::parse(&known)?)?;
        }
        grid.push(GridAxis {
            var,
            first,
            last: high.floor_div(size),
        });
    }

    let generator = || Generator {
        timeline,
        plan,
        context: context.clone(),
        points: plan.shape.points(),
        registers: Vec::new(),
        privates: Vec::new(),
        shared: Vec::new(),
    };
    match &plan.team {
        Some(
            team @ Team {
                block_dim: Some(dim),
                ..
            },
        ) => spread([generator(), generator()], team, *dim),
        _ => {
            let mut generator = generator();
            let body = generator.body()?;
            Ok(vec![generator.finish(grid, body)])
        }
    }
}

/// The first kernel leaves a partial result for each block, and the second combines them.
fn spread([mut first, mut second]: [Generator; 2], team: &Team, dim: u32) -> Result<Vec<Kernel>> {
    let grid = first.spread(team, dim)?;
    let partial = first.partial(0)?;
    let blocks = [
        first.accumulate(team, &partial)?,
        first.gather_lanes(team, &partial),
        first.publish(&partial, &grid),
    ];
    let partial = second.partial(0)?;
    let total = [
        second.gather_blocks(team, &partial, &grid),
        second.gather_lanes(team, &partial),
        second.first_lane(second.update(&partial)?),
    ];
    let statement = first.plan.region.stages[0].statements[0];
    let scratch = Some(Scratch {
        statement,
        array: partial.accumulator.array,
        length: MAX_BLOCKS,
    });
    let strategy = "reduction: one block combines the results of the others".to_owned();
    Ok(vec![
        Kernel {
            scratch,
            ..first.finish(vec![grid], blocks.concat())
        },
        Kernel {
            scratch,
            strategy,
            ..second.finish(Vec::new(), total.concat())
        },
    ])
}

struct Generator<'a> {
    timeline: &'a Timeline<'a>,
    plan: &'a Plan,
    /// What holds in every thread of every launch.
    context: Set,
    points: Vec<Bindings>,
    registers: Vec<ArrayId>,
    /// For each of the plan's privates, its register at each point.
    privates: Vec<Vec<Register>>,
    shared: Vec<(ArrayId, i64)>,
}

/// A register load or store, and the points that do it.
struct Transfer {
    private: usize,
    condition: Cond,
    operation: fn(Vec<Register>, Address) -> Operation,
}

fn leaf(operation: Operation) -> Code<Operation> {
    vec![Node::Leaf(operation)]
}

fn global(element: &Element, at: &Bindings) -> Address {
    Address::Global(
        element.array,
        element
            .subscripts
            .iter()
            .map(|s| s.substitute(at))
            .collect(),
    )
}

impl Generator<'_> {
    /// The kernel around `body`, which takes from the host what the body uses.
    fn finish(self, grid: Vec<GridAxis>, body: Code<Operation>) -> Kernel {
        let (timeline, plan) = (self.timeline, self.plan);
        let (mut arrays, mut values, mut variables) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        walk(&body, &mut |node| {
            variables.extend(
                node.operands(Operation::operands)
                    .into_iter()
                    .flat_map(Expr::variables),
            );
            let Node::Leaf(operation) = node else { return };
            for address in operation.addresses() {
                if let Address::Global(array, subscripts) = address {
                    arrays.insert(*array);
                    variables
                        .extend((1..subscripts.len() as u32).map(|dim| Var::Extent(*array, dim)));
                }
            }
            for place in operation.places() {
                if let Place::Value(array) = place {
                    values.insert(*array);
                }
            }
        });
        variables.retain(|var| match var {
            Var::Time(dim) => plan.region.host.contains(dim),
            other => matches!(other, Var::Param(_) | Var::Extent(..)),
        });
        let written = |array| {
            let mut references = timeline.references(plan.region.statements());
            (
                array,
                references.any(|r| r.element.array == array && r.kind.writes()),
            )
        };
        Kernel {
            strategy: plan.describe(timeline),
            statements: plan.region.statements().collect(),
            grid,
            threads: plan.shape.threads() as u32,
            arrays: arrays.into_iter().map(written).collect(),
            values: values.into_iter().collect(),
            scratch: None,
            arguments: variables.into_iter().collect(),
            shared: self.shared,
            locals: plan
                .locals
                .iter()
                .map(|local| (local.array, local.len()))
                .collect(),
            registers: self.registers,
            body,
        }
    }

    fn fresh(&mut self, array: ArrayId, count: usize) -> Vec<Register> {
        let first = self.registers.len();
        self.registers.resize(first + count, array);
        (first..first + count).map(Register).collect()
    }

    fn body(&mut self) -> Result<Code<Operation>> {
        let plan = self.plan;
        let mut body = Vec::new();
        for private in &plan.privates {
            let registers = self.fresh(private.element.array, self.points.len());
            body.extend(leaf(Operation::Clear(registers.clone())));
            self.privates.push(registers);
        }
        for (index, staging) in plan.staging.iter().enumerate() {
            let (loads, stores) = self.transfers(index)?;
            let all_points = 0..self.points.len();
            if let Some(staging) = staging {
                body.extend(self.transfer(&loads, all_points.clone()));
                body.extend(self.staged(index, staging)?);
                body.extend(self.transfer(&stores, all_points));
                continue;
            }
            if let Some(team) = plan
                .team
                .as_ref()
                .filter(|team| team.lane_dims.contains_key(&index))
            {
                let partial = self.partial(index)?;
                body.extend(self.accumulate(team, &partial)?);
                body.extend(self.gather_lanes(team, &partial));
                let update = [
                    self.transfer(&loads, 0..1),
                    self.update(&partial)?,
                    self.transfer(&stores, 0..1),
                ];
                body.extend(self.first_lane(update.concat()));
                continue;
            }
            // A run at a time, so that few registers are live at once.
            let code = self.point_code(index, None, &[], &self.context)?;
            for first in all_points.step_by(plan.shape.run()) {
                let run = first..first + plan.shape.run();
                let computes = run
                    .clone()
                    .flat_map(|point| self.at_point(&code, point, &|_, _| None));
                let all = [
                    self.transfer(&loads, run.clone()),
                    computes.collect(),
                    self.transfer(&stores, run),
                ];
                body.extend(self.first_lane(all.concat()));
            }
        }
        Ok(body)
    }

    /// The loads before a stage, and the stores after it.
    fn transfers(&self, stage: usize) -> Result<(Vec<Transfer>, Vec<Transfer>)> {
        let among = |points: &Set| {
            let points = pin(points, &self.plan.region.point_dims())?.params()?;
            from_isl::condition(&points, &self.context)
        };
        let (mut loads, mut stores) = (Vec::new(), Vec::new());
        for (index, private) in self.plan.privates.iter().enumerate() {
            let transfer = |condition, operation| Transfer {
                private: index,
                condition,
                operation,
            };
            if private.loaded && private.born == stage {
                loads.push(transfer(among(&private.users)?, Operation::Load));
            }
            if let Some(writers) = private.stored.as_ref().filter(|_| private.dies == stage) {
                stores.push(transfer(among(writers)?, Operation::Store));
            }
        }
        Ok((loads, stores))
    }

    /// Does `transfers` for some whole runs of points, each run at once where it can.
    fn transfer(&self, transfers: &[Transfer], points: std::ops::Range<usize>) -> Code<Operation> {
        let mut code = Vec::new();
        let points: Vec<_> = points.collect();
        for Transfer {
            private,
            condition,
            operation,
        } in transfers
        {
            let (element, registers) = (
                &self.plan.privates[*private].element,
                &self.privates[*private],
            );
            let holds = |&point: &usize| condition.substitute(&self.points[point]);
            let access = |points: &[usize]| {
                let registers = points.iter().map(|&point| registers[point]).collect();
                leaf(operation(
                    registers,
                    global(element, &self.points[points[0]]),
                ))
            };
            for run in points.chunks(self.plan.shape.run()) {
                let singly = run
                    .iter()
                    .flat_map(|point| guarded(holds(point), access(&[*point])));
                if self.is_contiguous(element, run) {
                    code.extend(branch(
                        Cond::all(run.iter().map(holds)),
                        access(run),
                        singly.collect(),
                    ));
                } else {
                    code.extend(singly);
                }
            }
        }
        code
    }

    fn is_contiguous(&self, element: &Element, run: &[usize]) -> bool {
        let width = run.len() as i64;
        (2..=vector_width(self.timeline.element_bytes(element.array))).contains(&width)
            && element.stride(self.plan.shape.axes[0].dim) == Some(1)
            && global(element, &self.points[run[0]])
                .indices()
                .last()
                .is_some_and(|s| s.is_multiple_of(width))
    }

    /// The instances of a stage at one point, or only those in the current tile of `step`. The caller
    /// has loops for the dimensions in `dealt`.
    fn point_code(
        &self,
        stage: usize,
        step: Option<Span>,
        dealt: &[u32],
        context: &Set,
    ) -> Result<Code<Call>> {
        let stage = &self.plan.region.stages[stage];
        let order = Vec::from_iter(
            stage
                .loops
                .iter()
                .filter(|dim| !dealt.contains(dim))
                .map(|dim| format!("x{dim}")),
        );
        let order = self
            .timeline
            .function(&order)?
            .intersect_domain(&self.tile(step)?)?;
        let pinned = [&self.plan.region.point_dims()[..], dealt].concat();
        let schedule = UnionMap::union_of(stage.statements.iter().map(|id| {
            let times = pin(&self.timeline.statements[id].times, &pinned)?;
            order
                .intersect_domain(&times)?
                .set_tuple_name(Dim::In, &from_isl::callee(id.0))
        }))?;
        from_isl::loops(&schedule, context)
    }

    /// `{ [t] }`: the current tile of each of `spans`.
    fn tile(&self, spans: impl IntoIterator<Item = Span>) -> Result<Set> {
        let (tiles, constraints): (Vec<_>, Vec<_>) = spans
            .into_iter()
            .map(|span| (Var::Tile(span.dim), span.constraint()))
            .unzip();
        self.timeline.constrained(&tiles, &constraints)
    }

    /// Where `element` is, if the thread has it to itself.
    fn own_place(&self, element: &Element, point: usize, at: &Bindings) -> Option<Place> {
        let (array, plan) = (element.array, self.plan);
        if let Some(private) = plan
            .privates
            .iter()
            .position(|private| private.element == *element)
        {
            return Some(Place::Register(self.privates[private][point]));
        }
        if let Some(local) = plan.locals.iter().position(|local| local.array == array) {
            return Some(Place::Memory(Address::Local(
                local,
                plan.locals[local].offset(element, at),
            )));
        }
        self.timeline.is_value(array).then_some(Place::Value(array))
    }

    /// `staged` has the first word on where an element is.
    fn at_point(
        &self,
        code: &Code<Call>,
        point: usize,
        staged: &impl Fn(&Element, &Bindings) -> Option<Place>,
    ) -> Code<Operation> {
        instantiate(code, &self.points[point], &|call| {
            let mut at = self.points[point].clone();
            for (dim, time) in (0..).zip(&call.arguments) {
                at.entry(Var::Time(dim))
                    .or_insert_with(|| time.substitute(&self.points[point]));
            }
            leaf(self.compute(StmtId(call.number), point, &at, staged))
        })
    }

    fn compute(
        &self,
        statement: StmtId,
        point: usize,
        at: &Bindings,
        staged: &impl Fn(&Element, &Bindings) -> Option<Place>,
    ) -> Operation {
        let place = |reference: &Reference| {
            let element = &reference.element;
            let near = staged(element, at).or_else(|| self.own_place(element, point, at));
            near.unwrap_or_else(|| match reference.reduction {
                Some(operator) if reference.is_atomic() => {
                    Place::Atomic(global(element, at), operator)
                }
                _ => Place::Memory(global(element, at)),
            })
        };
        let timed = &self.timeline.statements[&statement];
        Operation::Compute {
            statement,
            iterators: timed
                .iterators
                .iter()
                .map(|iterator| iterator.substitute(at))
                .collect(),
            places: timed.references.iter().map(place).collect(),
        }
    }
}
