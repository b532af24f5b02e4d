//! From a plan to the code of its kernel.
//!
//! isl generates the code of a single point, with the point's coordinates as parameters. That code
//! is then copied for each point that a thread owns, so isl never sees a thread's number, a
//! remainder or an unrolled loop.

mod block;
mod frame;
mod panel;
mod patch;
mod product;
mod staged;
mod stencil;
mod team;
mod together;

pub(super) use block::block;
pub(super) use panel::panel;
pub(super) use stencil::stencil;

use super::plan::Plan;
use super::program::{Address, Contents, Instance, Kernel, Operation, Place, Register};
use super::reference::Element;
use super::shape::{Span, vector_width};
use super::team::Team;
use super::timeline::{Timeline, pin, range};
use crate::code::from_isl::{self, Call};
use crate::code::{Bindings, Code, Cond, Var, branch, counted, guarded, instantiate};
use crate::isl::{Dim, Result, Set, UnionMap};
use crate::scop::{Precision, StmtId};
use frame::{Frame, Geometry, global, leaf};
use patch::Held;
use together::together;

/// The kernels to launch, in order: one, or two for a reduction that is spread over blocks.
pub(super) fn planned(timeline: &Timeline, plan: &Plan) -> Result<Vec<Kernel>> {
    let times = timeline.times(plan.region.statements())?;
    let (grid, context) = frame::grid(timeline, &times, &plan.region.host, &plan.shape.spans())?;
    if let Some(
        team @ Team {
            block_dim: Some(dim),
            ..
        },
    ) = &plan.team
    {
        return team::spread(timeline, plan, &context, team, *dim);
    }
    let mut frame = Frame::new(timeline.target);
    let body =
        Generator::new(timeline, plan, &mut frame, context, plan.shape.points()).body(&times)?;
    let geometry = Geometry {
        grid,
        threads: plan.shape.threads(),
    };
    let statements = plan.region.statements().collect();
    Ok(vec![frame.finish(
        timeline,
        statements,
        plan.describe(timeline),
        geometry,
        body,
    )])
}

/// Writes the code of one [`Plan`].
struct Generator<'a, 'f> {
    timeline: &'a Timeline<'a>,
    plan: &'a Plan,
    frame: &'a mut Frame<'f>,
    /// What holds in every thread.
    context: Set,
    points: Vec<Bindings>,
    /// For each of the plan's privates, its register at each point.
    privates: Vec<Vec<Register>>,
    /// Where the plan's locals start among the frame's.
    first_local: usize,
    held: Vec<Held>,
}

/// A register load or store, and the points that do it.
struct Transfer {
    private: usize,
    condition: Cond,
    operation: fn(Vec<Register>, Address) -> Operation,
}

/// Says where an element is at a time, if it knows.
trait Locate: Fn(&Element, &Bindings) -> Option<Place> {}
impl<F: Fn(&Element, &Bindings) -> Option<Place>> Locate for F {}

impl<'a, 'f> Generator<'a, 'f> {
    fn new(
        timeline: &'a Timeline<'a>,
        plan: &'a Plan,
        frame: &'a mut Frame<'f>,
        context: Set,
        points: Vec<Bindings>,
    ) -> Self {
        let first_local = frame.locals.len();
        frame
            .locals
            .extend(plan.locals.iter().map(|local| (local.array, local.len())));
        Self {
            timeline,
            plan,
            frame,
            context,
            points,
            privates: Vec::new(),
            first_local,
            held: Vec::new(),
        }
    }

    /// The stages, with the copies that fill their patches.
    fn body(&mut self, times: &Set) -> Result<Code<Operation>> {
        let (plan, threads) = (self.plan, self.plan.shape.threads());
        self.held = plan
            .patches
            .iter()
            .map(|patch| Held::new(self.frame, patch.clone()))
            .collect();
        let stages = self.stages()?;
        if self.held.is_empty() {
            return Ok(stages);
        }
        let still = self.held.iter().filter(|held| held.patch.rolling.is_none());
        let fills = Vec::from_iter(still.flat_map(|held| held.fill(self.frame, threads, None)));
        let Some(march) = plan.shape.march else {
            return Ok([fills, self.frame.commit(), self.frame.wait(0), stages].concat());
        };

        // While one plane is computed, the last plane of the next one's patch is on its way.
        let (var, (first, last)) = (
            Var::Time(march.dim),
            march.clip(range(times, &plan.region.host, march.dim)?),
        );
        let (mut ahead, mut deepest) = (Vec::new(), 1);
        for held in &self.held {
            if let Some(dim) = held.patch.rolling {
                let planes = held.patch.sizes[dim];
                let is_needed =
                    Cond::between(first.clone() + -planes, &var.into(), last.clone() + -1);
                let plane = held.patch.origin[dim].clone() + planes;
                ahead.extend(guarded(
                    is_needed,
                    held.fill(self.frame, threads, Some(plane)),
                ));
                deepest = deepest.max(planes);
            }
        }
        let stages = guarded(Cond::AtMost(first.clone(), var.into()), stages);
        let body = [ahead, self.frame.commit(), stages, self.frame.wait(0)].concat();
        Ok([fills, counted(var, (first + -deepest, last), 1, body)].concat())
    }

    /// Gives the privates their registers, and returns the code that starts them off.
    fn declare_privates(&mut self) -> Code<Operation> {
        let (timeline, plan, mut code) = (self.timeline, self.plan, Vec::new());
        for (index, private) in plan.privates.iter().enumerate() {
            let (array, count) = (private.element.array, self.points.len());
            let mma = plan
                .product
                .iter()
                .filter(|product| product.result == index)
                .find_map(|product| product.mma.as_ref());
            let registers = match mma {
                Some(mma) if mma.shape.precision != Precision::Double => {
                    self.frame.registers(Contents::Single, count)
                }
                _ => self.frame.fresh(array, count),
            };
            let mut accumulators = timeline
                .statements
                .values()
                .filter_map(|timed| timed.accumulator());
            match accumulators
                .find(|(element, _)| element.array == array && timeline.target.is_scratch(array))
            {
                Some((_, operator)) => code.extend(
                    registers
                        .iter()
                        .flat_map(|&each| leaf(Operation::Identity(each, operator))),
                ),
                None => code.extend(leaf(Operation::Clear(registers.clone()))),
            }
            self.privates.push(registers);
        }
        code
    }

    fn stages(&mut self) -> Result<Code<Operation>> {
        let (plan, mut body) = (self.plan, self.declare_privates());
        for (index, (stage, staging)) in plan.region.stages.iter().zip(&plan.staging).enumerate() {
            let (loads, stores) = self.transfers(index)?;
            let all_points = 0..self.points.len();
            let [before, after] =
                [&loads, &stores].map(|transfers| self.transfer(transfers, all_points.clone()));
            let team = plan
                .team
                .as_ref()
                .filter(|team| team.lane_dims.contains_key(&index));
            if let Some(staging) = staging {
                let own = match &plan.product {
                    Some(product) => self.product(product, staging)?,
                    None => self.staged(index, staging)?,
                };
                body.extend([before, own, after].concat());
            } else if let Some(team) = team {
                let partial = self.partial(index)?;
                body.extend(self.accumulate(team, &partial)?);
                body.extend(self.gather_lanes(team, &partial));
                body.extend(self.first_lane([before, self.update(&partial)?, after].concat()));
            } else if let Some(partials) = &stage.partials {
                let own = self.gather_chunks(index, partials)?;
                body.extend(self.first_lane([before, own, after].concat()));
            } else {
                // A few at a time, so that few registers are live at once.
                let code = self.point_code(index, None, &[], &self.context)?;
                let few = if plan.patches.is_empty() {
                    plan.shape.run()
                } else {
                    self.points.len()
                };
                for run in all_points.step_by(few).map(|first| first..first + few) {
                    let computes = run.clone().flat_map(|point| {
                        self.at_point(&code, point, &Bindings::new(), &|_, _| None)
                    });
                    let mut computes = computes.collect();
                    if few > 1 {
                        computes = together(self.frame, self.timeline, computes);
                    }
                    let all = [
                        self.transfer(&loads, run.clone()),
                        computes,
                        self.transfer(&stores, run),
                    ];
                    body.extend(self.first_lane(all.concat()));
                }
            }
        }
        Ok(body)
    }

    /// The loads before a stage, and the stores after it.
    fn transfers(&self, stage: usize) -> Result<(Vec<Transfer>, Vec<Transfer>)> {
        let among = |points: &Set| {
            self.timeline
                .condition(points, &self.plan.region.point_dims(), &self.context)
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
                let mut surely = writers.clone();
                if let Some(perhaps) = &private.perhaps_stored {
                    surely = surely.subtract(perhaps)?;
                    stores.push(transfer(among(perhaps)?, Operation::StoreIfWritten));
                }
                stores.push(transfer(among(&surely)?, Operation::Store));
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
        let loops = Vec::from_iter(
            stage
                .loops
                .iter()
                .copied()
                .filter(|dim| !dealt.contains(dim)),
        );
        let order = self
            .timeline
            .projection(&loops)?
            .intersect_domain(&self.timeline.tile(step)?)?;
        let pinned = [&self.plan.region.point_dims()[..], dealt].concat();
        let schedule = UnionMap::union_of(stage.statements.iter().map(|id| {
            let times = pin(&self.timeline.statements[id].times, &pinned)?;
            order
                .intersect_domain(&times)?
                .set_tuple_name(Dim::In, &from_isl::callee(id.0))
        }))?;
        from_isl::loops(&schedule, context)
    }

    /// Where `element` is, if the thread or the block has it near.
    fn near(&self, element: &Element, point: usize, at: &Bindings) -> Option<Place> {
        let plan = self.plan;
        if let Some(private) = plan
            .privates
            .iter()
            .position(|private| private.element == *element)
        {
            return Some(Place::Register(self.privates[private][point]));
        }
        if let Some(local) = plan
            .locals
            .iter()
            .position(|local| local.array == element.array)
        {
            let offset = plan.locals[local].offset(element, at);
            return Some(Place::Memory(Address::Local(
                self.first_local + local,
                offset,
            )));
        }
        patch::locate(&self.held, element, at)
    }

    /// The code of a point, with values for the dimensions that were `dealt`. `locate` has the first
    /// word on where an element is.
    fn at_point(
        &self,
        code: &Code<Call>,
        point: usize,
        dealt: &Bindings,
        locate: &impl Locate,
    ) -> Code<Operation> {
        let mut known = self.points[point].clone();
        known.extend(dealt.clone());
        instantiate(code, &known, &mut |call| {
            let mut at = known.clone();
            for (dim, time) in (0..).zip(&call.arguments) {
                at.entry(Var::Time(dim))
                    .or_insert_with(|| time.substitute(&known));
            }
            leaf(Operation::Compute(self.instance(
                StmtId(call.number),
                point,
                &at,
                locate,
            )))
        })
    }

    fn instance(
        &self,
        statement: StmtId,
        point: usize,
        at: &Bindings,
        locate: &impl Locate,
    ) -> Instance {
        frame::instance(self.timeline, statement, at, |element| {
            locate(element, at).or_else(|| self.near(element, point, at))
        })
    }
}
