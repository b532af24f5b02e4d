//! From a plan to the code of its kernel.
//!
//! isl generates the code of a single point, with the point's coordinates as parameters. That code
//! is then copied for each point that a thread owns, so isl never sees a thread's number, a
//! remainder or an unrolled loop.

use std::collections::{BTreeMap, BTreeSet};

use super::plan::{Plan, Staging};
use super::program::{Address, GridAxis, Kernel, Operation, Place, Register};
use super::shape::{Span, vector_width};
use super::shared::is_vector;
use super::timeline::{Element, Timeline, pin};
use crate::code::from_isl::{self, Call};
use crate::code::{Bindings, Code, Cond, Expr, Node, Var, branch, guarded, instantiate, walk};
use crate::isl::{Dim, Result, Set, UnionMap};
use crate::scop::{ArrayId, StmtId};

pub(super) fn generate(timeline: &Timeline, plan: &Plan) -> Result<Kernel> {
    let launches = pin(
        &timeline.times(plan.region.statements())?,
        &plan.region.host,
    )?;
    let mut context = launches
        .params()?
        .rough_hull()?
        .intersect(&timeline.scop.context)?;
    let mut grid = Vec::new();
    for Span { dim, size } in plan.shape.0.iter().map(|axis| axis.span()) {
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

    let mut generator = Generator {
        timeline,
        plan,
        context,
        points: plan.shape.points(),
        registers: Vec::new(),
        privates: Vec::new(),
        shared: Vec::new(),
    };
    let body = generator.body()?;
    let (arrays, arguments) = inputs(timeline, plan, &body);
    Ok(Kernel {
        strategy: plan.describe(timeline),
        statements: plan.region.statements().collect(),
        grid,
        threads: plan.shape.threads() as u32,
        arrays,
        arguments,
        shared: generator.shared,
        registers: generator.registers,
        body,
    })
}

/// The device arrays and the host's variables that `body` uses.
fn inputs(
    timeline: &Timeline,
    plan: &Plan,
    body: &Code<Operation>,
) -> (Vec<(ArrayId, bool)>, Vec<Var>) {
    let (mut arrays, mut variables) = (BTreeSet::new(), BTreeSet::new());
    walk(body, &mut |node| {
        let operands = match node {
            Node::Let(_, value) => vec![value],
            Node::For { first, last, .. } => vec![first, last],
            Node::If(condition, ..) => condition.operands(),
            Node::Leaf(operation) => {
                for address in operation.addresses() {
                    if let Address::Global(array, subscripts) = address {
                        arrays.insert(*array);
                        variables.extend(
                            (1..subscripts.len() as u32).map(|dim| Var::Extent(*array, dim)),
                        );
                    }
                }
                operation.operands()
            }
        };
        variables.extend(operands.into_iter().flat_map(Expr::variables));
    });
    variables.retain(|var| matches!(var, Var::Param(_) | Var::Extent(..) | Var::Time(_)));
    let written = |array| {
        let mut references = timeline.references(plan.region.statements());
        (
            array,
            references.any(|r| r.element.array == array && r.kind.writes()),
        )
    };
    (
        arrays.into_iter().map(written).collect(),
        variables.into_iter().collect(),
    )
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
            // A run at a time, so that few registers are live at once.
            let code = self.point_code(index, None)?;
            for first in all_points.step_by(plan.shape.run()) {
                let run = first..first + plan.shape.run();
                body.extend(self.transfer(&loads, run.clone()));
                body.extend(
                    run.clone()
                        .flat_map(|point| self.at_point(&code, point, &|_, _| None)),
                );
                body.extend(self.transfer(&stores, run));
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
            && element.stride(self.plan.shape.0[0].dim) == Some(1)
            && global(element, &self.points[run[0]])
                .indices()
                .last()
                .is_some_and(|s| s.is_multiple_of(width))
    }

    /// The instances of a stage at one point, or only those in the current tile of `step`.
    fn point_code(&self, stage: usize, step: Option<Span>) -> Result<Code<Call>> {
        let stage = &self.plan.region.stages[stage];
        let order: Vec<_> = stage.loops.iter().map(|dim| format!("x{dim}")).collect();
        let order = self
            .timeline
            .function(&order)?
            .intersect_domain(&self.tile(step)?)?;
        let schedule = UnionMap::union_of(stage.statements.iter().map(|id| {
            let times = pin(
                &self.timeline.statements[id].times,
                &self.plan.region.point_dims(),
            )?;
            order
                .intersect_domain(&times)?
                .set_tuple_name(Dim::In, &from_isl::callee(id.0))
        }))?;
        from_isl::loops(&schedule, &self.context)
    }

    /// `{ [t] }`: the current tile of each of `spans`.
    fn tile(&self, spans: impl IntoIterator<Item = Span>) -> Result<Set> {
        let (tiles, constraints): (Vec<_>, Vec<_>) = spans
            .into_iter()
            .map(|span| (Var::Tile(span.dim), span.constraint()))
            .unzip();
        self.timeline.constrained(&tiles, &constraints)
    }

    /// `staged` says where an element is, if it is neither private nor in global memory.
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
        let place = |element: &Element| {
            let private = self
                .plan
                .privates
                .iter()
                .position(|private| private.element == *element);
            let register = private.map(|private| Place::Register(self.privates[private][point]));
            register
                .or_else(|| staged(element, at))
                .unwrap_or_else(|| Place::Memory(global(element, at)))
        };
        let timed = &self.timeline.statements[&statement];
        Operation::Compute {
            statement,
            iterators: timed
                .iterators
                .iter()
                .map(|iterator| iterator.substitute(at))
                .collect(),
            places: timed
                .references
                .iter()
                .map(|reference| place(&reference.element))
                .collect(),
        }
    }

    /// A stage that reads from shared tiles. All threads reach its barriers.
    fn staged(&mut self, stage: usize, staging: &Staging) -> Result<Code<Operation>> {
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
            let compute = self.at_point(&self.point_code(stage, None)?, 0, &in_tile);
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
            &self.tile(self.plan.shape.0.iter().map(|axis| axis.span()))?,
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
            None => self.at_point(&self.point_code(stage, Some(step))?, 0, &in_tile),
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
