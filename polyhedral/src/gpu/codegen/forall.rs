//! The code of the steps that run for each point.

use std::ops::Range;

use super::merge::with_one_guard;
use super::reduce::combine;
use super::resources::{Resources, allocated, global};
use super::{Contents, Operation, control, leaf};
use crate::analysis::flat::{FlatSchedule, pin};
use crate::analysis::reference::{Element, Reference};
use crate::code::from_isl::{self, Call};
use crate::code::{
    Address, Bindings, Code, Cond, Instance, Place, Register, Var, branch, guarded, instantiate,
};
use crate::gpu::plan::{Compute, Forall, Method, Nest, Partial, Source, Step, each_step};
use crate::gpu::target::vector_width;
use crate::isl::{Dim, Result, Set, UnionMap};
use crate::reduction::Operator;
use crate::scop::{Precision, StmtId};

/// Writes the code of one [`Forall`].
pub struct Generator<'g, 'a> {
    pub resources: &'g mut Resources<'a>,
    pub schedule: &'a FlatSchedule<'a>,
    pub forall: &'g Forall,
    /// The points of a thread.
    pub points: Vec<Bindings>,
    pub tiles: Vec<Registers>,
    /// Where its private arrays start among the kernel's.
    first_local: usize,
}

/// A thread's part of a register tile.
#[derive(Clone)]
pub struct Registers {
    /// The register of each of its points.
    pub of_point: Vec<Register>,
    /// Each register that holds a value, with a time that it is for.
    pub values: Vec<(Bindings, Register)>,
    /// Whether this thread is the one that loads or stores them.
    pub is_owner: Cond,
}

/// Gives the code of a step for some of a thread's points.
pub type Pointwise<'s> = Box<dyn Fn(&mut Generator, Range<usize>) -> Code<Operation> + 's>;

pub fn generate(resources: &mut Resources, forall: &Forall) -> Result<Code<Operation>> {
    let (plan, first_local) = (resources.plan, resources.locals.len());
    resources
        .locals
        .extend(forall.private.iter().map(|own| (own.array, own.len())));
    let mut generator = Generator {
        resources,
        schedule: &plan.schedule,
        forall,
        points: forall.layout.points(),
        tiles: Vec::new(),
        first_local,
    };
    generator.tiles = (0..forall.registers.len())
        .map(|tile| generator.allocate(tile))
        .collect();
    let code = control(&forall.steps, &mut |steps| generator.steps(steps))?;
    Ok(guarded(
        is_among_first(forall.layout.threads(), plan.threads),
        code,
    ))
}

/// Whether a thread is one of the first `count` of `all`.
pub fn is_among_first(count: i64, all: i64) -> Cond {
    match count < all {
        true => Cond::AtMost(Var::Thread.into(), (count - 1).into()),
        false => Cond::TRUE,
    }
}

impl Generator<'_, '_> {
    /// Whether tensor cores sum 16-bit floats into a tile, in this forall or one that it is carried to.
    fn is_widened(&self, index: usize) -> bool {
        let (own, mut found) = (&self.forall.registers[index], false);
        let mut visit = |forall: &Forall, is_it: &dyn Fn(usize) -> bool| {
            each_step(&forall.steps, &mut |step| {
                if let Step::Compute(compute) = step
                    && let Method::Product(product) = &compute.method
                    && let Some(mma) = product.mma.as_ref().filter(|_| is_it(product.result))
                {
                    found = matches!(mma.shape.precision, Precision::Half | Precision::Brain);
                }
            });
        };
        visit(self.forall, &|result| result == index);
        each_step(&self.resources.plan.steps, &mut |step| {
            if let (Step::Forall(other), Some(_)) = (step, own.carried) {
                visit(other, &|result| {
                    other.registers[result].carried == own.carried
                });
            }
        });
        found
    }

    fn allocate(&mut self, index: usize) -> Registers {
        let (tile, count) = (
            &self.forall.registers[index],
            self.forall.registers_of(index) as usize,
        );
        let known = tile
            .carried
            .and_then(|number| self.resources.carried.get(&number).cloned());
        let registers = known.unwrap_or_else(|| match self.is_widened(index) {
            true => self.resources.registers(Contents::Single, count),
            false => self.resources.fresh(tile.element.array, count),
        });
        (self.resources.carried).extend(tile.carried.map(|number| (number, registers.clone())));
        let (mut of_point, mut values) = (Vec::new(), Vec::<(Bindings, Register)>::new());
        for point in &self.points {
            let agrees = |(other, _): &(Bindings, Register)| {
                (tile.dims.iter().map(|&dim| Var::Time(dim)))
                    .all(|var| point.get(&var) == other.get(&var))
            };
            let position = values.iter().position(agrees).unwrap_or(values.len());
            values.extend((position == values.len()).then(|| (point.clone(), registers[position])));
            of_point.push(registers[position]);
        }
        Registers {
            of_point,
            values,
            is_owner: Cond::TRUE,
        }
    }

    /// Neighbouring steps in which threads do not cooperate take a few points at a time, so that few
    /// registers are live at once. Of a point's lanes, only the first takes them.
    fn steps(&mut self, mut steps: &[&Step]) -> Result<Code<Operation>> {
        let mut code = Vec::new();
        while !steps.is_empty() {
            let mut pointwise = Vec::new();
            while let Some(next) = steps
                .first()
                .map(|step| self.pointwise(step))
                .transpose()?
                .flatten()
            {
                pointwise.push(next);
                steps = &steps[1..];
            }
            let (unroll, mut all) = (self.forall.unroll, Vec::new());
            for first in (0..self.points.len()).step_by(unroll) {
                let own = pointwise
                    .iter()
                    .flat_map(|step| step(self, first..first + unroll))
                    .collect();
                let is_first = Cond::Equal(self.forall.layout.lane(), 0.into());
                all.extend(guarded(
                    Cond::all((!self.forall.is_replicated).then_some(is_first)),
                    own,
                ));
            }
            // No other block hides the time of a warpgroup's first loads and last stores.
            code.extend(match self.resources.plan.bulk_ring() {
                Some(_) => with_one_guard(all),
                None => all,
            });
            if let Some(step) = steps.split_off_first() {
                code.extend(self.collective(step)?);
            }
        }
        Ok(code)
    }

    fn pointwise<'s>(&self, step: &'s Step) -> Result<Option<Pointwise<'s>>> {
        let transfer = |tile: usize, points, operation: fn(Vec<Register>, Address) -> Operation| {
            let dims = &self.forall.registers[tile].dims;
            let wanted = self
                .schedule
                .condition(points, dims, &self.forall.context)?;
            Ok(Some(Box::new(move |own: &mut Generator, points| {
                own.transfer(tile, &wanted, operation, points)
            }) as Pointwise))
        };
        match step {
            Step::Load(tile, points) => transfer(*tile, points, Operation::Load),
            Step::Store(tile, points) => transfer(*tile, points, Operation::Store),
            Step::StoreIfWritten(tile, points) => {
                transfer(*tile, points, Operation::StoreIfWritten)
            }
            Step::Update(statement, tile) => self.update(*statement, *tile).map(Some),
            Step::Compute(compute) if matches!(compute.method, Method::Loops) => {
                self.loops(compute).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn collective(&mut self, step: &Step) -> Result<Code<Operation>> {
        match *step {
            Step::Reset(tile, operator) => {
                let registers = self.tiles[tile]
                    .values
                    .iter()
                    .map(|&(_, register)| register);
                Ok(match operator {
                    Some(operator) => registers
                        .flat_map(|each| leaf(Operation::Identity(each, operator)))
                        .collect(),
                    None => leaf(Operation::Clear(registers.collect())),
                })
            }
            Step::Compute(ref compute) => match &compute.method {
                Method::Cyclic(cyclic) => self.cyclic(compute, *cyclic),
                Method::Product(product) => self.product(compute, product),
                Method::Loops => unreachable!("it is pointwise"),
            },
            Step::LoadAll(tile) => {
                let (element, values) = (
                    &self.forall.registers[tile].element,
                    &self.tiles[tile].values,
                );
                let run = self.forall.layout.run();
                let width = if self.is_one_access(element, &values[..run]) {
                    run
                } else {
                    1
                };
                let loads = values.chunks(width).flat_map(|run| {
                    let from = global(element, &run[0].0);
                    self.resources.round_up(&from, width as i64);
                    let is_there = allocated(element.array, from.indices());
                    guarded(
                        is_there,
                        leaf(Operation::Load(
                            run.iter().map(|&(_, each)| each).collect(),
                            from,
                        )),
                    )
                });
                Ok(loads.collect())
            }
            Step::Gather(ref gather) => self.gather(gather),
            Step::ReduceLanes(tile, operator, lanes) => {
                Ok(self.reduce_lanes(tile, operator, lanes))
            }
            Step::Rescale {
                maximum,
                partial,
                factor,
                operator,
            } => Ok(self.rescale([maximum, partial, factor], operator)),
            Step::Multiply(tile, by) => {
                Ok(self.pairwise([tile, by], |into, by| combine(Operator::Multiply, into, by)))
            }
            Step::Divide(tile, by) => {
                Ok(self.pairwise([tile, by], |into, by| leaf(Operation::Divide(into, by))))
            }
            Step::Publish { tile, buffer } => Ok(self.publish(tile, buffer)),
            Step::ReduceWarps {
                tile,
                operator,
                buffer,
            } => Ok(self.reduce_warps(tile, operator, buffer)),
            Step::ScanLanes {
                tile,
                operator,
                buffer,
            } => Ok(self.scan_lanes(tile, operator, buffer)),
            Step::ScanWarps {
                tile,
                operator,
                buffer,
                carry,
            } => Ok(self.scan_warps([tile, carry], operator, buffer)),
            Step::Await(_) if self.resources.plan.bulk_ring().is_some() => {
                Ok(self.finish_products())
            }
            Step::Fill(ref fill) => self.resources.fill(fill, &self.points[0]),
            _ => self.resources.step(step),
        }
    }

    /// Loads or stores a tile for some whole runs of points, each run at once where it can.
    fn transfer(
        &self,
        tile: usize,
        wanted: &Cond,
        operation: fn(Vec<Register>, Address) -> Operation,
        points: Range<usize>,
    ) -> Code<Operation> {
        let (element, own) = (&self.forall.registers[tile].element, &self.tiles[tile]);
        let values = if points.len() < self.points.len() {
            &own.values[points]
        } else {
            &own.values
        };
        let holds = |(at, _): &(Bindings, Register)| wanted.substitute(at);
        let access = |run: &[(Bindings, Register)]| {
            leaf(operation(
                run.iter().map(|&(_, each)| each).collect(),
                global(element, &run[0].0),
            ))
        };
        let runs = values.chunks(self.forall.layout.run()).flat_map(|run| {
            let singly = run
                .chunks(1)
                .flat_map(|one| guarded(holds(&one[0]), access(one)))
                .collect();
            match self.is_one_access(element, run) {
                true => branch(Cond::all(run.iter().map(holds)), access(run), singly),
                false => singly,
            }
        });
        guarded(own.is_owner.clone(), runs.collect())
    }

    fn is_one_access(&self, element: &Element, run: &[(Bindings, Register)]) -> bool {
        let (first, width) = (global(element, &run[0].0), run.len() as i64);
        (2..=vector_width(self.resources.bytes_at(&first))).contains(&width)
            && first
                .indices()
                .last()
                .is_some_and(|last| last.is_multiple_of(width))
            && (0..)
                .zip(run)
                .all(|(offset, (at, _))| global(element, at) == first.after(offset))
    }

    fn loops<'s>(&self, compute: &'s Compute) -> Result<Pointwise<'s>> {
        let code = compute
            .nests
            .iter()
            .map(|nest| self.point_code(compute, nest, &[], &self.forall.context));
        let code = code.collect::<Result<Vec<_>>>()?;
        Ok(Box::new(move |own, points| {
            let mut all = Vec::new();
            for point in points {
                let nests = compute.nests.iter().zip(&code);
                let body = nests
                    .flat_map(|(nest, code)| {
                        own.at_point((compute, nest), code, point, &Bindings::new())
                    })
                    .collect();
                let runs = compute
                    .halo
                    .as_ref()
                    .map(|halo| halo.substitute(&own.points[point]));
                all.extend(guarded(runs.unwrap_or(Cond::TRUE), body));
            }
            if own.forall.unroll > 1 {
                own.resources.merge_accesses(all)
            } else {
                all
            }
        }))
    }

    /// The instances of `nest` at one point. The caller has loops for the dimensions in `dealt`.
    pub fn point_code(
        &self,
        compute: &Compute,
        nest: &Nest,
        dealt: &[u32],
        context: &Set,
    ) -> Result<Code<Call>> {
        let loops = Vec::from_iter(
            nest.loops
                .iter()
                .copied()
                .filter(|dim| !dealt.contains(dim)),
        );
        let order = self
            .schedule
            .projection(&loops)?
            .intersect_domain(&self.schedule.tile(compute.tile)?)?;
        let pinned = [&self.forall.point_dims[..], dealt].concat();
        let schedule = UnionMap::union_of(nest.statements.iter().map(|id| {
            let times = pin(&self.schedule.statements[id].times, &pinned)?;
            order
                .intersect_domain(&times)?
                .set_tuple_name(Dim::In, &from_isl::callee(id.0))
        }))?;
        from_isl::loops(&schedule, context)
    }

    /// The code of a point, with values for the dimensions that were `dealt`.
    pub fn at_point(
        &mut self,
        (compute, nest): (&Compute, &Nest),
        code: &Code<Call>,
        point: usize,
        dealt: &Bindings,
    ) -> Code<Operation> {
        let mut known = self.points[point].clone();
        known.extend(dealt.clone());
        instantiate(code, &known, &mut |call| {
            let mut at = known.clone();
            for (dim, time) in (0..).zip(&call.arguments) {
                at.entry(Var::Time(dim))
                    .or_insert_with(|| time.substitute(&known));
            }
            let mut instance = self.instance(StmtId(call.number), &compute.operands, point, &at);
            if let Some(partial) = nest.partial {
                self.keep_only_term(&mut instance, partial, point);
            }
            let references = self.schedule.references([instance.statement]);
            let mut written = instance
                .places
                .iter()
                .zip(references)
                .filter(|(_, r)| r.kind.writes());
            self.resources.updates_shared |=
                written.any(|(place, _)| matches!(place, Place::Memory(Address::Shared(..))));
            leaf(Operation::Compute(instance))
        })
    }

    fn keep_only_term(&mut self, instance: &mut Instance, partial: Partial, point: usize) {
        let references = &self.schedule.statements[&instance.statement].references;
        for (index, (place, reference)) in instance.places.iter_mut().zip(references).enumerate() {
            let is_read =
                !reference.kind.writes() && reference.element == references[partial.read].element;
            if is_read || index == partial.write {
                *place = Place::Register(self.tiles[partial.tile].of_point[point]);
            } else if reference.kind.writes() {
                *place = Place::Register(self.resources.fresh(reference.element.array, 1)[0]);
            }
        }
    }

    pub fn instance(
        &self,
        statement: StmtId,
        operands: &[usize],
        point: usize,
        at: &Bindings,
    ) -> Instance {
        let scheduled = &self.schedule.statements[&statement];
        Instance {
            statement,
            iterators: scheduled
                .iterators
                .iter()
                .map(|iterator| iterator.substitute(at))
                .collect(),
            places: scheduled
                .references
                .iter()
                .map(|each| self.place(each, operands, point, at))
                .collect(),
        }
    }

    pub fn place(
        &self,
        reference: &Reference,
        operands: &[usize],
        point: usize,
        at: &Bindings,
    ) -> Place {
        let element = &reference.element;
        match (
            self.resources.plan.source(self.forall, operands, element),
            reference.reduction,
        ) {
            (Source::Registers(tile), _) => Place::Register(self.tiles[tile].of_point[point]),
            (Source::Private(index), _) => {
                let offset = self.forall.private[index].offset(element, at);
                Place::Memory(Address::Local(self.first_local + index, offset))
            }
            (Source::Shared(buffer), _) => {
                Place::Memory(self.resources.shared_address(buffer, element, at))
            }
            _ if self.schedule.arrays.is_value(element.array) => Place::Value(element.array),
            (_, Some(operator)) if reference.is_atomic() => {
                Place::Atomic(global(element, at), operator)
            }
            _ => Place::Memory(global(element, at)),
        }
    }
}
