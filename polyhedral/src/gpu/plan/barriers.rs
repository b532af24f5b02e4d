//! Derives a plan's barriers, and the waits for its fills, from what its steps read and write.

use std::collections::BTreeSet;

use super::{Forall, KernelPlan, Source, Step};
use crate::code::{Code, Node};
use crate::scop::ArrayId;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Memory {
    Shared(usize),
    Global(ArrayId),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Agent {
    /// The thread that owns a point, for that point.
    Owner,
    Fill,
    WriteBack,
    Any,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Access {
    memory: Memory,
    writes: bool,
    agent: Agent,
}

type Accesses = BTreeSet<Access>;

/// What some steps access.
#[derive(Default)]
struct Summary {
    /// Before the first barrier.
    first: Accesses,
    /// After the last.
    last: Accesses,
    /// Whether every way through them has one.
    has_barrier: bool,
}

fn conflict(earlier: &Accesses, later: &Accesses, is_in_forall: bool) -> bool {
    let conflict = |one: &Access, other: &Access| match (one.agent, other.agent) {
        (Agent::Fill, Agent::Fill) | (Agent::WriteBack, Agent::WriteBack) => false,
        (Agent::Owner, Agent::Owner) if is_in_forall => false,
        _ => one.memory == other.memory && (one.writes || other.writes),
    };
    earlier
        .iter()
        .any(|one| later.iter().any(|other| conflict(one, other)))
}

impl KernelPlan<'_> {
    /// The plan with its [`Step::Commit`], [`Step::Await`] and [`Step::Barrier`].
    pub fn synchronised(mut self) -> Self {
        let mut steps = std::mem::take(&mut self.steps);
        self.await_fills(&mut steps);
        self.place_barriers(&mut steps, None);
        Self { steps, ..self }
    }

    /// Commits after each run of fills, and waits for it. If it fills rings, `steps` are their loop's
    /// body, and the wait is as many iterations later as the fills are ahead.
    fn await_fills(&self, steps: &mut Code<Step>) {
        let mut with_waits = Vec::new();
        for run in steps.chunk_by(|one, next| self.lead(one).is_some() == self.lead(next).is_some())
        {
            let mut run = run.to_vec();
            match run.iter().filter_map(|node| self.lead(node)).min() {
                Some(0) => run.extend([Step::Commit, Step::Await(0)].map(Node::Leaf)),
                Some(lead) => {
                    // After this barrier, the stage to read has arrived, and no thread still reads the one to fill.
                    with_waits.splice(..0, [Step::Await(lead - 1), Step::Barrier].map(Node::Leaf));
                    run.push(Node::Leaf(Step::Commit));
                }
                None => (run.iter_mut().flat_map(bodies)).for_each(|body| self.await_fills(body)),
            }
            with_waits.extend(run);
        }
        *steps = with_waits;
    }

    /// If `node` only fills, how many iterations pass until that is read.
    fn lead(&self, node: &Node<Step>) -> Option<i64> {
        match node {
            Node::Leaf(Step::Fill(fill)) => {
                let ring = self.buffers[fill.buffer].ring();
                Some(ring.map_or(0, |ring| fill.ahead - ring.window + 1))
            }
            Node::If(_, then, otherwise) => then
                .iter()
                .chain(otherwise)
                .map(|node| self.lead(node))
                .min()?,
            _ => None,
        }
    }

    fn place_barriers(&self, steps: &mut Code<Step>, forall: Option<&Forall>) -> Summary {
        let mut all = Summary::default();
        for mut node in std::mem::take(steps) {
            let own = self.summary(&mut node, forall);
            if conflict(&all.last, &own.first, forall.is_some()) {
                steps.push(Node::Leaf(Step::Barrier));
                all.last.clear();
                all.has_barrier = true;
            }
            if !all.has_barrier {
                all.first.extend(own.first);
            }
            if own.has_barrier {
                all.last.clear();
                all.has_barrier = true;
            }
            all.last.extend(own.last);
            steps.push(node);
        }
        all
    }

    /// Places the barriers inside `node`.
    fn summary(&self, node: &mut Node<Step>, forall: Option<&Forall>) -> Summary {
        match node {
            Node::Let(..) => Summary::default(),
            Node::For { body, .. } => {
                let mut inner = self.place_barriers(body, forall);
                if conflict(&inner.last, &inner.first, forall.is_some()) {
                    body.insert(0, Node::Leaf(Step::Barrier));
                    inner.first.clear();
                }
                Summary {
                    has_barrier: false,
                    ..inner
                }
            }
            Node::If(_, then, otherwise) => {
                let [one, other] =
                    [then, otherwise].map(|steps| self.place_barriers(steps, forall));
                Summary {
                    first: &one.first | &other.first,
                    last: &one.last | &other.last,
                    has_barrier: one.has_barrier && other.has_barrier,
                }
            }
            Node::Leaf(Step::Forall(inner)) => {
                let mut steps = std::mem::take(&mut inner.steps);
                let summary = self.place_barriers(&mut steps, Some(inner));
                inner.steps = steps;
                summary
            }
            Node::Leaf(step) => {
                let first = self.accesses(step, forall);
                Summary {
                    last: first.clone(),
                    first,
                    has_barrier: matches!(step, Step::Barrier),
                }
            }
        }
    }

    fn accesses(&self, step: &Step, forall: Option<&Forall>) -> Accesses {
        let one = |memory, writes, agent| {
            Accesses::from([Access {
                memory,
                writes,
                agent,
            }])
        };
        let of_tile = |tile: usize, forall: &Forall, writes| {
            one(
                Memory::Global(forall.registers[tile].element.array),
                writes,
                Agent::Owner,
            )
        };
        match (step, forall) {
            (Step::Fill(fill), _) if self.buffers[fill.buffer].ring().is_none() => {
                one(Memory::Shared(fill.buffer), true, Agent::Fill)
            }
            (Step::WriteBack(copy), _) => {
                &one(Memory::Shared(copy.buffer), false, Agent::WriteBack)
                    | &one(Memory::Global(copy.to), true, Agent::WriteBack)
            }
            (Step::Publish { buffer, .. } | Step::ScanLanes { buffer, .. }, _) => {
                one(Memory::Shared(*buffer), true, Agent::Any)
            }
            (Step::ReduceWarps { buffer, .. } | Step::ScanWarps { buffer, .. }, _) => {
                one(Memory::Shared(*buffer), false, Agent::Any)
            }
            (Step::Load(tile, _) | Step::LoadAll(tile), Some(forall)) => {
                of_tile(*tile, forall, false)
            }
            (Step::Store(tile, _) | Step::StoreIfWritten(tile, _), Some(forall)) => {
                of_tile(*tile, forall, true)
            }
            (Step::Compute(_) | Step::Update(..), Some(forall)) => self.of_statements(step, forall),
            _ => Accesses::new(),
        }
    }

    fn of_statements(&self, step: &Step, forall: &Forall) -> Accesses {
        let operands = match step {
            Step::Compute(compute) => &compute.operands[..],
            _ => &[],
        };
        let accesses = self
            .schedule
            .references(step.statements())
            .filter_map(|reference| {
                let memory = match self.source(forall, operands, &reference.element) {
                    Source::Shared(buffer) => Memory::Shared(buffer),
                    Source::Global => Memory::Global(reference.element.array),
                    Source::Registers(_) | Source::Private(_) => return None,
                };
                Some(Access {
                    memory,
                    writes: reference.kind.writes(),
                    agent: Agent::Owner,
                })
            });
        accesses.collect()
    }
}

fn bodies(node: &mut Node<Step>) -> Vec<&mut Code<Step>> {
    match node {
        Node::For { body, .. } => vec![body],
        Node::If(_, then, otherwise) => vec![then, otherwise],
        Node::Leaf(Step::Forall(forall)) => vec![&mut forall.steps],
        Node::Let(..) | Node::Leaf(_) => Vec::new(),
    }
}
