//! Reads a kernel's plan, as the generator will get it.
//!
//! Each loop, branch and layout around a step constrains the instances that the step runs. That gives
//! their [`Placement`]s, which the rest of the checker judges. `buffers` checks what is read from shared
//! memory, and `races` the barriers that the placements take for granted.

mod buffers;
mod carried;
mod races;
mod scans;

use super::{Placement, Rejection, Share, Verdict};
use crate::analysis::flat::{FlatSchedule, coordinates_of, pin, pin_as};
use crate::code::to_isl::satisfying;
use crate::code::{Code, Cond, Expr, Node, Var, from_isl};
use crate::gpu::plan::{
    Compute, Cyclic, Forall, KernelPlan, Method, Nest, Source, Step, each_step,
};
use crate::isl::{self, Dim, Map, Set, tuple};
use crate::scop::{ArrayId, StmtId};

/// Why reading stopped.
enum Stop {
    Isl(isl::Error),
    Rejected(Rejection),
}

impl From<isl::Error> for Stop {
    fn from(error: isl::Error) -> Self {
        Self::Isl(error)
    }
}

type Result<T> = std::result::Result<T, Stop>;

fn require(holds: bool, rejection: impl FnOnce() -> Rejection) -> Result<()> {
    holds
        .then_some(())
        .ok_or_else(|| Stop::Rejected(rejection()))
}

/// Where the instances of `plan` run. `when` is `{ [host loops, wave] -> [order of launches] }`.
pub(crate) fn read_plan(plan: &KernelPlan, when: &Map) -> Verdict<Vec<Placement>> {
    let read = || {
        races::check(plan)?;
        carried::check(plan)?;
        let mut reader = Reader::new(plan, when)?;
        let mut path = reader.launch_path()?;
        reader.steps(&plan.steps, &mut path, &mut 0)?;
        reader.check_write_backs()?;
        Ok(reader.placements)
    };
    match read() {
        Ok(placements) => Ok(Ok(placements)),
        Err(Stop::Rejected(rejection)) => Ok(Err(rejection)),
        Err(Stop::Isl(error)) => Err(error),
    }
}

/// The way from the launch to a step.
#[derive(Clone, Default)]
struct Path<'p> {
    /// The variables that have values, outermost first.
    variables: Vec<Var>,
    /// What holds of them, outermost first. Each is a set of parameters.
    constraints: Vec<Set>,
    /// The bounds of the innermost loop and the conditions inside it, with its last value.
    in_loop: (Vec<Cond>, Expr),
    forall: Option<&'p Forall>,
    /// The positions and counters outside the forall, in isl's notation.
    phase: Vec<String>,
    /// Those inside it.
    step: Vec<String>,
    /// The fills that have surely begun.
    fills: Vec<buffers::Filled>,
}

struct Reader<'p> {
    plan: &'p KernelPlan<'p>,
    schedule: &'p FlatSchedule<'p>,
    when: &'p Map,
    /// The host's variables.
    launch: Vec<Var>,
    /// A convex set around their values, which keeps piecewise bounds small.
    context: Set,
    placements: Vec<Placement>,
    shared: buffers::Traffic,
}

/// `Time` is a coordinate, and any other variable a parameter.
fn name(var: Var) -> String {
    match var {
        Var::Time(dim) => format!("x{dim}"),
        _ => var.to_string(),
    }
}

/// `relation` for any value of the parameters that are neither the SCoP's nor `kept`.
fn forget(relation: &Map, kept: &[Var]) -> isl::Result<Map> {
    let names = relation
        .domain()?
        .parameter_names()?
        .into_iter()
        .enumerate()
        .rev();
    let is_kept = |name: &str| {
        matches!(Var::from_isl_name(name), Some(Var::Param(_)))
            || kept.iter().any(|var| var.to_string() == name)
    };
    names
        .filter(|(_, name)| !is_kept(name))
        .try_fold(relation.clone(), |map, (position, _)| {
            map.project_out(Dim::Param, position as u32, 1)
        })
}

impl<'p> Reader<'p> {
    fn new(plan: &'p KernelPlan<'p>, when: &'p Map) -> Result<Self> {
        let wave = (when.dim(Dim::In)? as usize > plan.host.len()).then_some(Var::Wave(0));
        Ok(Self {
            plan,
            schedule: &plan.schedule,
            when,
            launch: plan
                .host
                .iter()
                .map(|&dim| Var::Time(dim))
                .chain(wave)
                .collect(),
            context: plan.schedule.scop.context.clone(),
            placements: Vec::new(),
            shared: buffers::Traffic::default(),
        })
    }

    fn launch_path(&mut self) -> Result<Path<'p>> {
        let mut launches = self.when.domain()?;
        for (dim, &var) in (0..).zip(&self.launch) {
            launches = pin_as(&launches, &[dim], |_| var)?;
        }
        let constraints = vec![launches.params()?];
        self.context = self.context.intersect(&constraints[0].rough_hull()?)?;
        let mut path = Path {
            variables: self.launch.clone(),
            constraints,
            ..Path::default()
        };
        for axis in &self.plan.grid {
            path.variables.push(axis.var);
            self.assume(
                &mut path,
                Cond::between(axis.first.clone(), &axis.var.into(), axis.last.clone()),
            )?;
        }
        Ok(path)
    }

    fn assume(&self, path: &mut Path, condition: Cond) -> Result<()> {
        path.constraints
            .push(satisfying(&condition, &self.context)?);
        path.in_loop.0.push(condition);
        Ok(())
    }

    /// `position` counts the steps of one loop's body.
    fn steps(
        &mut self,
        steps: &'p Code<Step>,
        path: &mut Path<'p>,
        position: &mut usize,
    ) -> Result<()> {
        for node in steps {
            let mut inner = path.clone();
            let mut enter = |counter: Option<String>| {
                let order = if inner.forall.is_some() {
                    &mut inner.step
                } else {
                    &mut inner.phase
                };
                order.extend([position.to_string()].into_iter().chain(counter));
                *position += 1;
            };
            match node {
                Node::Let(var, value) => {
                    path.variables.push(*var);
                    self.assume(path, Cond::Equal((*var).into(), value.clone()))?;
                }
                Node::For {
                    var,
                    first,
                    last,
                    step,
                    body,
                } => {
                    require(*step == 1, || Rejection::Malformed("a loop skips values"))?;
                    // The iterations of a loop that moves the layout have different points.
                    let axes = path.forall.iter().flat_map(|forall| &forall.layout.axes);
                    enter(
                        axes.clone()
                            .all(|axis| !axis.origin().mentions(*var))
                            .then(|| name(*var)),
                    );
                    inner.variables.push(*var);
                    inner.in_loop = (Vec::new(), last.clone());
                    self.assume(
                        &mut inner,
                        Cond::between(first.clone(), &(*var).into(), last.clone()),
                    )?;
                    self.steps(body, &mut inner, &mut 0)?;
                    self.shared.leave(path.variables.len());
                }
                Node::If(condition, then, otherwise) => {
                    self.assume(&mut inner, condition.clone())?;
                    self.steps(then, &mut inner, position)?;
                    let mut other = path.clone();
                    if let (false, Some(holds)) = (
                        otherwise.is_empty(),
                        inner.constraints.get(path.constraints.len()),
                    ) {
                        other.constraints.push(self.context.subtract(holds)?);
                        self.steps(otherwise, &mut other, position)?;
                    }
                    path.fills = buffers::in_either_branch(inner.fills, &other.fills, condition);
                }
                Node::Leaf(Step::Forall(forall)) => {
                    enter(None);
                    inner.forall = Some(forall);
                    self.steps(&forall.steps, &mut inner, &mut 0)?;
                }
                Node::Leaf(Step::Fill(fill)) => path.fills.push(self.filled(fill, path)?),
                Node::Leaf(Step::WriteBack(copy)) => self.write_back(copy, path)?,
                Node::Leaf(Step::Compute(compute)) => {
                    enter(None);
                    for (number, nest) in compute.nests.iter().enumerate() {
                        self.nest(compute, (number, nest), &inner)?;
                    }
                }
                Node::Leaf(Step::Update(statement, tile)) => {
                    enter(None);
                    self.update(*statement, *tile, &inner)?;
                }
                Node::Leaf(_) => {}
            }
        }
        Ok(())
    }

    /// The forall around a step, once it is known to have a value for each dimension of a point.
    fn forall(&self, path: &Path<'p>) -> Result<&'p Forall> {
        let forall = path.forall.filter(|forall| {
            let is_bound = |dim| {
                path.variables.contains(&Var::Time(dim))
                    || forall.layout.axes.iter().any(|axis| axis.dim == dim)
            };
            forall.point_dims.iter().copied().all(is_bound)
                && forall
                    .layout
                    .axes
                    .iter()
                    .all(|axis| forall.point_dims.contains(&axis.dim))
        });
        forall.ok_or(Stop::Rejected(Rejection::Malformed(
            "a statement has no point to run at",
        )))
    }

    /// `{ [t] }`: the times at which a step runs `statement`, with the variables of `path` as parameters.
    fn executions(
        &self,
        statement: StmtId,
        path: &Path<'p>,
        own: impl IntoIterator<Item = Cond>,
    ) -> Result<Set> {
        let in_layout = self.forall(path)?.layout.axes.iter().map(|axis| {
            Cond::between(
                axis.origin(),
                &Var::Time(axis.dim).into(),
                axis.origin() + (axis.tiling().size - 1),
            )
        });
        let dims = Vec::from_iter(0..self.schedule.dims);
        let times = pin(&self.schedule.statements[&statement].times, &dims)?;
        let mut values = satisfying(
            &Cond::all(in_layout.chain(own)),
            &times.params()?.intersect(&self.schedule.scop.context)?,
        )?;
        // Most bounds follow from the statement's domain, and would only slow isl down.
        for constraint in path.constraints.iter().rev() {
            if !values.is_subset(constraint)? {
                values = values.intersect(constraint)?.coalesce()?;
            }
        }
        Ok(pin(&times.universe()?, &dims)?.intersect_params(&values)?)
    }

    fn nest(
        &mut self,
        compute: &'p Compute,
        (number, nest): (usize, &Nest),
        path: &Path<'p>,
    ) -> Result<()> {
        let forall = self.forall(path)?;
        for &statement in &nest.statements {
            let in_tile = compute
                .tile
                .map(|tile| Cond::between(tile.origin(), &Var::Time(tile.dim).into(), tile.end()));
            let mut own = Vec::from_iter(in_tile.into_iter().chain(compute.halo.clone()));
            let mut step = vec![number.to_string()];
            match compute.method {
                // Lanes keep no order among the terms of a reduction.
                Method::Cyclic(cyclic) => {
                    own.extend(self.block_of_term(statement, forall, cyclic)?)
                }
                _ => step.extend(coordinates_of(&nest.loops)),
            }
            let times = self.executions(statement, path, own)?;
            self.shared_accesses(statement, &compute.operands, &times, path)?;

            let references = &self.schedule.statements[&statement].references;
            let is_update = |own: &Step| matches!(*own, Step::Update(id, tile) if id == statement && nest.partial.is_some_and(|p| p.tile == tile));
            let is_scratch = references
                .iter()
                .any(|r| self.schedule.arrays.is_scratch(r.element.array));
            let is_terms = is_scratch || nest.partial.is_some() && !has_step(forall, is_update);
            let share = match compute.halo {
                Some(_) => Share::Recomputed,
                None if compute.is_repeat => Share::Repeat,
                None if is_terms => Share::Terms,
                None => Share::Whole,
            };
            let mut placement = self.place(statement, &times, path, &step, share)?;
            if compute.is_repeat {
                placement.accesses = Some(carried::inputs(self.plan, forall, compute, statement)?);
            } else if let (Some(partial), true) = (nest.partial, is_terms) {
                let is_term = |&position: &usize| {
                    !references[position].kind.writes()
                        && references[position].element != references[partial.read].element
                };
                placement.accesses = Some((0..references.len()).filter(is_term).collect());
            } else if let Some((tile, update)) = self.scanned_tile(compute, forall)? {
                let is_carried = |&position: &usize| {
                    self.plan.source(forall, &[], &references[position].element)
                        == Source::Registers(tile)
                };
                let (carried, others) = (0..references.len()).partition(is_carried);
                self.placements.push(Placement {
                    share: Share::Carried(update),
                    accesses: Some(carried),
                    ..placement.clone()
                });
                placement.accesses = Some(others);
            }
            carried::leave_out_provisional(self.plan, compute, &mut placement)?;
            self.placements.push(placement);
        }
        Ok(())
    }

    /// Which block has a term of a reduction, if they are dealt out to several.
    fn block_of_term(
        &self,
        statement: StmtId,
        forall: &Forall,
        cyclic: Cyclic,
    ) -> Result<Option<Cond>> {
        let Some((dim, count)) = cyclic.blocks else {
            return Ok(None);
        };
        let times = &self.schedule.statements[&statement].times;
        let (low, _) =
            from_isl::bounds(&self.schedule.hull(times, &forall.point_dims, &[dim])?, dim)?;
        let (run, lanes) = if dim == cyclic.dim {
            (cyclic.run, forall.layout.lanes)
        } else {
            (1, 1)
        };
        let turn =
            (&Expr::from(Var::Time(dim)).floor_div(run) - &low.floor_div(run)).floor_div(lanes);
        Ok(Some(Cond::Equal(Var::Tile(dim).into(), turn.modulo(count))))
    }

    /// An update of terms that the same threads have summed is a part of their step.
    fn update(&mut self, statement: StmtId, tile: usize, path: &Path<'p>) -> Result<()> {
        let forall = self.forall(path)?;
        let is_reduced = |step: &Step| match *step {
            Step::ReduceLanes(own, _, lanes) => own == tile && lanes == forall.layout.lanes,
            Step::ReduceWarps { tile: own, .. } => own == tile,
            _ => false,
        };
        let is_total = forall.layout.lanes == 1 || has_step(forall, is_reduced);
        require(is_total, || {
            Rejection::Malformed("a reduction leaves out the terms of some lanes")
        })?;
        let is_gathered = |step: &Step| matches!(step, Step::Gather(gather) if gather.tile == tile);
        if forall.registers[tile].carried.is_some() || has_step(forall, is_gathered) {
            let times = self.executions(statement, path, [])?;
            self.placements
                .push(self.place(statement, &times, path, &[], Share::Update)?);
        }
        Ok(())
    }

    fn place(
        &self,
        statement: StmtId,
        times: &Set,
        path: &Path<'p>,
        step: &[String],
        share: Share,
    ) -> Result<Placement> {
        let time = self.schedule.statements[&statement]
            .time
            .intersect_range(times)?;
        let anywhere = forget(&time, &[])?.coalesce()?;
        let parameters = path
            .variables
            .iter()
            .filter(|var| !matches!(var, Var::Time(_)));
        let parameters = Vec::from_iter(parameters.map(Var::to_string));
        let of = |outputs: &[String]| {
            if outputs.iter().all(|output| !parameters.contains(output)) {
                return anywhere.apply_range(&self.schedule.function(outputs)?);
            }
            let text = format!(
                "[{}] -> {{ {} -> [{}] }}",
                tuple(&parameters),
                self.schedule.coordinates(),
                tuple(outputs)
            );
            forget(&time.apply_range(&Map::parse(&text)?)?, &[])?.coalesce()
        };
        let names = |variables: &mut dyn Iterator<Item = Var>| Vec::from_iter(variables.map(name));
        let axes = &self.forall(path)?.layout.axes;
        Ok(Placement {
            statement,
            share,
            accesses: None,
            launch: of(&names(&mut self.launch.iter().copied()))?.apply_range(self.when)?,
            block: of(&names(&mut self.plan.grid.iter().map(|axis| axis.var)))?,
            phase: of(&path.phase)?,
            thread: of(&names(&mut axes.iter().map(|axis| Var::Time(axis.dim))))?,
            step: of(&[&path.step[..], step].concat())?,
        })
    }
}

fn has_step(forall: &Forall, is_wanted: impl Fn(&Step) -> bool) -> bool {
    let mut found = false;
    each_step(&forall.steps, &mut |step| found |= is_wanted(step));
    found
}

fn array_name(plan: &KernelPlan, array: ArrayId) -> String {
    plan.schedule.scop.arrays[plan.schedule.arrays.element_of(array).0]
        .name
        .clone()
}
