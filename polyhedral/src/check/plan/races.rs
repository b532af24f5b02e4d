//! Checks that no two threads conflict between barriers.
//!
//! It goes through the steps as a block would, taking both sides of each branch and the first iterations
//! of each loop. Only the accesses of one run of a forall may meet: the placements show that those are
//! each within a thread.

use std::collections::{BTreeMap, BTreeSet};

use super::{Result, array_name, require};
use crate::check::Rejection;
use crate::code::{Code, Node, Var};
use crate::gpu::plan::{Forall, KernelPlan, Source, Step};
use crate::scop::ArrayId;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Location {
    array: ArrayId,
    /// In shared memory: the buffer, and the stage of a ring.
    shared: Option<(usize, i64)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum By {
    /// The points of this run of a forall.
    Points(usize),
    Fill,
    WriteBack,
    Block,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    location: Location,
    writes: bool,
    by: By,
}

#[derive(Clone, Default)]
struct State {
    since_barrier: BTreeSet<Event>,
    /// The fills that are under way, with the groups that have been closed since each began.
    in_flight: BTreeSet<(Event, i64)>,
}

impl State {
    fn join(&mut self, other: Self) {
        self.since_barrier.extend(other.since_barrier);
        self.in_flight.extend(other.in_flight);
    }
}

struct Run<'p> {
    plan: &'p KernelPlan<'p>,
    state: State,
    iterations: BTreeMap<Var, i64>,
    foralls: usize,
}

pub(super) fn check(plan: &KernelPlan) -> Result<()> {
    Run {
        plan,
        state: State::default(),
        iterations: BTreeMap::new(),
        foralls: 0,
    }
    .steps(&plan.steps, None)
}

impl<'p> Run<'p> {
    fn steps(&mut self, steps: &'p Code<Step>, forall: Option<&'p Forall>) -> Result<()> {
        for node in steps {
            let before = self.state.clone();
            match node {
                Node::Let(..) => {}
                Node::If(_, then, otherwise) => {
                    self.steps(then, forall)?;
                    let after = std::mem::replace(&mut self.state, before);
                    self.steps(otherwise, forall)?;
                    self.state.join(after);
                }
                Node::For { var, body, .. } => {
                    let ring = |buffer: usize| {
                        self.plan.buffers[buffer]
                            .ring()
                            .filter(|ring| ring.var == *var)
                    };
                    let stages = (0..self.plan.buffers.len())
                        .filter_map(ring)
                        .map(|ring| ring.stages)
                        .max();
                    let mut after = before;
                    for iteration in 0..=stages.unwrap_or(1) {
                        self.iterations.insert(*var, iteration);
                        self.steps(body, forall)?;
                        after.join(self.state.clone());
                    }
                    // The loop has read each part of a ring that it has filled.
                    after.in_flight.retain(|(event, _)| {
                        event
                            .location
                            .shared
                            .and_then(|(buffer, _)| ring(buffer))
                            .is_none()
                    });
                    self.state = after;
                }
                Node::Leaf(step) => self.step(step, forall)?,
            }
        }
        Ok(())
    }

    fn step(&mut self, step: &'p Step, forall: Option<&'p Forall>) -> Result<()> {
        let by = By::Points(self.foralls);
        let global = |array| Location {
            array,
            shared: None,
        };
        match (step, forall) {
            (Step::Forall(inner), None) => {
                require(inner.layout.threads() <= self.plan.threads, || {
                    Rejection::Malformed("a layout has more threads than its block")
                })?;
                self.foralls += 1;
                self.steps(&inner.steps, Some(inner))?;
            }
            (Step::Barrier, _) => {
                let has_all =
                    forall.is_none_or(|forall| forall.layout.threads() == self.plan.threads);
                require(has_all, || {
                    Rejection::Malformed("some threads do not reach a barrier")
                })?;
                self.state.since_barrier.clear();
            }
            (Step::Commit, _) => {
                self.state.in_flight = self
                    .state
                    .in_flight
                    .iter()
                    .map(|&(event, age)| (event, age + 1))
                    .collect();
            }
            (&Step::Await(pending), _) => {
                let done = self
                    .state
                    .in_flight
                    .iter()
                    .filter(|(_, age)| *age > pending);
                self.state
                    .since_barrier
                    .extend(done.map(|(event, _)| event));
                self.state.in_flight.retain(|(_, age)| *age <= pending);
            }
            (Step::Fill(fill), _) => {
                self.access(self.shared(fill.buffer, fill.ahead), true, By::Fill)?
            }
            (Step::WriteBack(copy), _) => {
                self.access(self.shared(copy.buffer, 0), false, By::WriteBack)?;
                self.access(global(copy.to), true, By::WriteBack)?;
            }
            (&(Step::Publish { buffer, .. } | Step::ScanLanes { buffer, .. }), _) => {
                self.access(self.shared(buffer, 0), true, By::Block)?
            }
            (&(Step::ReduceWarps { buffer, .. } | Step::ScanWarps { buffer, .. }), _) => {
                self.access(self.shared(buffer, 0), false, By::Block)?
            }
            (
                &(Step::Load(tile, _)
                | Step::LoadAll(tile)
                | Step::Store(tile, _)
                | Step::StoreIfWritten(tile, _)),
                Some(forall),
            ) => {
                self.access(
                    global(forall.registers[tile].element.array),
                    !matches!(step, Step::Load(..) | Step::LoadAll(_)),
                    by,
                )?;
            }
            (Step::Compute(_) | Step::Update(..), Some(forall)) => {
                let operands = if let Step::Compute(compute) = step {
                    &compute.operands[..]
                } else {
                    &[]
                };
                for reference in self.plan.schedule.references(step.statements()) {
                    let writes = reference.kind.writes();
                    match self.plan.source(forall, operands, &reference.element) {
                        Source::Shared(buffer) => {
                            for part in 0..self.plan.buffers[buffer]
                                .ring()
                                .map_or(1, |ring| ring.window)
                            {
                                self.access(self.shared(buffer, part), writes, by)?;
                            }
                        }
                        Source::Global => {
                            self.access(global(reference.element.array), writes, by)?
                        }
                        Source::Registers(_) | Source::Private(_) => {}
                    }
                }
            }
            (Step::Reset(..) | Step::Gather(_) | Step::ReduceLanes(..), Some(_)) => {}
            (Step::Rescale { .. } | Step::Multiply(..) | Step::Divide(..), Some(_)) => {}
            _ => require(false, || {
                Rejection::Malformed("a step is in the wrong place")
            })?,
        }
        Ok(())
    }

    /// A buffer, or of a ring the part that is `ahead` of the current one.
    fn shared(&self, buffer: usize, ahead: i64) -> Location {
        let own = &self.plan.buffers[buffer];
        let stage = own.ring().map_or(0, |ring| {
            (self.iterations.get(&ring.var).unwrap_or(&0) + ahead) % ring.stages
        });
        Location {
            array: own.array(),
            shared: Some((buffer, stage)),
        }
    }

    fn access(&mut self, location: Location, writes: bool, by: By) -> Result<()> {
        let State {
            since_barrier,
            in_flight,
        } = &mut self.state;
        let mut others = since_barrier
            .iter()
            .chain(in_flight.iter().map(|(event, _)| event));
        let is_safe = others.all(|other| {
            other.location != location
                || !(writes || other.writes)
                || other.by == by && by != By::Block
        });
        require(is_safe, || {
            Rejection::Race(array_name(self.plan, location.array))
        })?;
        let event = Event {
            location,
            writes,
            by,
        };
        match by {
            By::Fill => in_flight.insert((event, 0)),
            _ => since_barrier.insert(event),
        };
        Ok(())
    }
}
