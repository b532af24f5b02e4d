//! From a loop's blocks to a tree of loops and branches. A block that two arms share is repeated in both.

use std::collections::{HashMap, HashSet};

use super::accesses::lanes;
use super::{Nest, Result, refuse};
use crate::llvm::{Block, Fact, Loops, Value};
use crate::mlir::math_of;

const MAX_BLOCKS: usize = 300;
/// With those that are repeated.
const MAX_INSTRUCTIONS: usize = 6000;

/// A loop that tests at its end whether to go on, as LLVM's loops do once they are rotated.
#[derive(Clone, Copy)]
pub struct Shape {
    pub entry: Block,
    pub latch: Block,
    pub exit: Block,
    pub test: Value,
    pub goes_on_if: bool,
}

impl Shape {
    pub fn of(loops: &Loops, number: usize) -> Result<Self> {
        let (header, is_inside) = (loops.header(number), |&block: &Block| {
            loops.contains(number, block)
        });
        let (inside, outside): (Vec<_>, Vec<_>) =
            header.predecessors().into_iter().partition(is_inside);
        let at = inside[0].terminator();
        if loops.blocks(number).len() > MAX_BLOCKS {
            return refuse(at, "it has too many branches");
        }
        let leaves = |block: &&Block| {
            block
                .successors()
                .iter()
                .any(|own| !is_inside(own) && (block.branch().is_none() || !own.is_dead_end()))
        };
        if let Some(block) = loops
            .blocks(number)
            .iter()
            .filter(leaves)
            .find(|&block| *block != inside[0])
        {
            return refuse(
                block.terminator(),
                "it may be left before the end of an iteration",
            );
        }
        match (&outside[..], &inside[..], inside[0].branch()) {
            (&[entry], &[latch], Some((test, targets)))
                if !entry.terminator().has(Fact::Exceptional) && !targets.iter().all(is_inside) =>
            {
                let goes_on_if = targets[0] == header;
                Ok(Self {
                    entry,
                    latch,
                    exit: targets[usize::from(goes_on_if)],
                    test,
                    goes_on_if,
                })
            }
            _ => refuse(at, "it is not a counted loop"),
        }
    }
}

/// Pure instructions have none: they are computed where they are needed.
pub enum Node {
    /// It touches memory, or may set `errno`.
    Effect(Value),
    /// The source's loops must run if this test holds.
    Unlikely(Value),
    /// Each phi gets a value.
    Bind(Vec<(Value, Value)>),
    /// With a `case`, the test is whether the value is that.
    If {
        test: Value,
        case: Option<Value>,
        is_negated: bool,
        arms: [Vec<Node>; 2],
        phis: Vec<Value>,
    },
    Loop(usize, Vec<Node>),
}

impl Node {
    pub fn holds_loop(&self) -> bool {
        match self {
            Self::If { arms, .. } => arms.iter().flatten().any(Self::holds_loop),
            other => matches!(other, Self::Loop(..)),
        }
    }
}

/// The state of a walk through the body of one loop, or from one outermost loop to the next.
struct Walk {
    number: Option<usize>,
    latch: Option<Block>,
    /// The nearest block that all paths from a block go through. It is `None` while that is being found.
    joins: HashMap<Block, Option<Block>>,
}

impl Nest<'_> {
    /// Decides the tests that only skip inner loops with no iteration, and the checks of complex products.
    pub(super) fn assume_that_loops_run(&mut self) {
        let loops = self.loops;
        for block in self.sequence.blocks.clone() {
            let Some((test, targets)) = block
                .branch()
                .filter(|_| self.shapes.values().all(|own| own.latch != block))
            else {
                continue;
            };
            if let Some(&next) = self.taken.get(&block) {
                self.guards.push((test, targets[0] == next));
                continue;
            }
            if let Some(side) = targets.iter().position(|own| !self.blocks.contains(own)) {
                self.checks.push((test, side == 1));
                continue;
            }
            let leads_to_a_loop = targets.map(|target| {
                let is_only_way = target
                    .predecessors()
                    .into_iter()
                    .all(|own| own == block || loops.dominates(target, own));
                is_only_way
                    && self.shapes.keys().any(|&own| {
                        loops.contains(loops.around(block).next().unwrap_or(own), loops.header(own))
                            && loops.dominates(target, loops.header(own))
                    })
            });
            let is_a_size = test.is("icmp") && test.operand(0).ty().width() >= Some(32);
            let is_flag = matches!(test.predicate(), "eq" | "ne")
                && leads_to_a_loop[0] == (test.predicate() == "eq");
            if leads_to_a_loop[0] != leads_to_a_loop[1]
                && is_a_size
                && !is_flag
                && self.is_invariant(test)
            {
                self.guards.push((test, leads_to_a_loop[0]));
                self.invariant.clear();
                self.taken
                    .insert(block, targets[usize::from(leads_to_a_loop[1])]);
            } else if repairs_a_product(test, targets[0]) {
                self.taken.insert(block, targets[1]);
            }
        }
        for &block in &self.sequence.blocks {
            let is_check = |(test, targets): &(Value, [Block; 2])| {
                self.checks.iter().any(|own| own.0 == *test)
                    && targets.iter().any(|own| !self.blocks.contains(own))
            };
            let is_latch = self.shapes.values().any(|own| own.latch == block);
            if let Some((_, targets)) = block.branch().filter(is_check).filter(|_| !is_latch) {
                self.taken.insert(
                    block,
                    targets[usize::from(self.blocks.contains(&targets[1]))],
                );
            }
        }
        let (mut live, mut pending) = (HashSet::new(), vec![loops.header(self.root)]);
        while let Some(block) = pending.pop() {
            if self.blocks.contains(&block) && live.insert(block) {
                pending.extend(self.successors(block));
            }
        }
        self.live = live;
        self.guards.retain(|(test, _)| {
            test.users()
                .iter()
                .any(|own| own.block().is_some_and(|own| self.live.contains(&own)))
        });
        self.invariant.clear();
        self.hoisted.clear();
    }

    /// Whether each run of the nest reaches `block`, given its guards.
    pub(super) fn is_sure(&self, block: Block) -> bool {
        let (mut seen, mut pending) = (HashSet::from([block]), vec![self.loops.header(self.root)]);
        while let Some(own) = pending.pop() {
            if !self.blocks.contains(&own) {
                return !self.blocks.contains(&block)
                    && self.loops.dominates(block, self.loops.header(self.root));
            }
            if seen.insert(own) {
                let leaves = own.successors().into_iter().filter(|next| {
                    self.loops
                        .around(own)
                        .next()
                        .is_some_and(|number| !self.loops.contains(number, *next))
                });
                pending.extend(self.successors(own).into_iter().chain(leaves));
            }
        }
        true
    }

    fn successors(&self, block: Block) -> Vec<Block> {
        self.taken
            .get(&block)
            .map_or_else(|| block.successors(), |&only| vec![only])
    }

    /// A test between two loops must only skip one that has no iteration.
    pub(super) fn require_guards_between(&mut self) -> Result<()> {
        for [block, next] in self.sequence.between.clone() {
            let Some((test, targets)) = block.branch() else {
                continue;
            };
            let sizes = Vec::from_iter(
                self.ranges
                    .values()
                    .flat_map(|own| Vec::from_iter(own.length().atoms())),
            );
            let is_equality = test.predicate() == if targets[0] == next { "eq" } else { "ne" };
            let is_guard = test.is("icmp") && !is_equality && self.is_invariant(test);
            if !is_guard
                || !test.operands().into_iter().all(|own| {
                    self.polynomial(own)
                        .atoms()
                        .all(|atom| sizes.contains(&atom))
                })
            {
                return refuse(test, "a test comes between its loops");
            }
        }
        Ok(())
    }

    /// Such as `assert` and `at`. One on data might end a loop long before its arrays do.
    pub(super) fn assume_that_checks_pass(&mut self) -> Result<()> {
        for (test, outcome) in self.checks.clone() {
            let margin = self.condition(test, outcome).and_then(|found| {
                // A counter that must not meet a size has to stay below it.
                let difference = found.right.clone() - &found.left;
                let sign = difference
                    .part(|atoms| atoms.iter().any(|own| !own.is_invariant()))
                    .leading()
                    .1
                    .signum();
                found
                    .margin()
                    .or((found.predicate == "ne" && sign != 0).then(|| difference * -sign))
            });
            if !margin.is_some_and(|own| self.assume_within(&own, [1, i64::MAX])) {
                return refuse(test, "it may be left before the end of an iteration");
            }
        }
        Ok(())
    }

    pub(super) fn nodes(&mut self) -> Result<Vec<Node>> {
        let (start, end) = (
            self.loops.header(self.root),
            self.shapes[&self.sequence.last()].exit,
        );
        let mut walk = Walk {
            number: None,
            latch: None,
            joins: HashMap::new(),
        };
        self.sequence(&mut walk, Vec::new(), start, Some(end), &mut {
            MAX_INSTRUCTIONS
        })
    }

    fn body(&mut self, number: usize, budget: &mut usize) -> Result<Vec<Node>> {
        let mut walk = Walk {
            number: Some(number),
            latch: Some(self.shapes[&number].latch),
            joins: HashMap::new(),
        };
        self.sequence(
            &mut walk,
            Vec::new(),
            self.loops.header(number),
            None,
            budget,
        )
    }

    /// Adds to `nodes` all from `block` on, until `stop` or the end of the iteration.
    fn sequence(
        &mut self,
        walk: &mut Walk,
        mut nodes: Vec<Node>,
        mut block: Block,
        stop: Option<Block>,
        budget: &mut usize,
    ) -> Result<Vec<Node>> {
        while Some(block) != stop {
            if let Some(inner) = self
                .loops
                .headed_by(block)
                .filter(|&own| Some(own) != walk.number)
            {
                let Shape { latch, exit, .. } = self.shapes[&inner];
                nodes.extend([
                    Node::Loop(inner, self.body(inner, budget)?),
                    self.bind(latch, exit),
                ]);
                block = exit;
                continue;
            }
            let (instructions, end) = (block.instructions(), block.terminator());
            *budget = budget
                .checked_sub(instructions.len())
                .map_or_else(|| refuse(end, "it is too long"), Ok)?;
            for &instruction in &instructions[..instructions.len() - 1] {
                if self.has_effect(instruction)? {
                    nodes.extend(
                        lanes(instruction)
                            .unwrap_or(vec![instruction])
                            .into_iter()
                            .map(Node::Effect),
                    );
                }
            }
            if Some(block) == walk.latch {
                break;
            }
            match (&self.successors(block)[..], block.branch()) {
                (&[next], branch) if end.is("br") => {
                    nodes.extend(
                        branch
                            .filter(|(test, _)| test.is("fcmp"))
                            .map(|(test, _)| Node::Unlikely(test)),
                    );
                    nodes.push(self.bind(block, next));
                    block = next;
                }
                (_, Some((test, targets))) => {
                    let join = self.join(walk, block)?;
                    let mut arm = |target| {
                        self.sequence(
                            walk,
                            vec![self.bind(block, target)],
                            target,
                            Some(join),
                            budget,
                        )
                    };
                    let mut arms = [arm(targets[0])?, arm(targets[1])?];
                    // The middle end knows a loop's guard in this form.
                    let is_negated = arms[1].iter().any(Node::holds_loop);
                    arms.rotate_left(usize::from(is_negated));
                    nodes.push(Node::If {
                        test,
                        case: None,
                        is_negated,
                        arms,
                        phis: self.open_phis(join),
                    });
                    block = join;
                }
                (targets, _) if end.is("switch") => {
                    let (join, default) = (self.join(walk, block)?, targets[0]);
                    let mut rest = self.sequence(
                        walk,
                        vec![self.bind(block, default)],
                        default,
                        Some(join),
                        budget,
                    )?;
                    for (case, target) in end.cases() {
                        let arm = self.sequence(
                            walk,
                            vec![self.bind(block, target)],
                            target,
                            Some(join),
                            budget,
                        )?;
                        rest = vec![Node::If {
                            test: end.operand(0),
                            case: Some(case),
                            is_negated: false,
                            arms: [arm, rest],
                            phis: self.open_phis(join),
                        }];
                    }
                    nodes.extend(rest);
                    block = join;
                }
                _ if end.is_call() => return refuse(end, "it calls a function that may throw"),
                _ => return refuse(end, format_args!("it has a `{}`", end.operation())),
            }
        }
        Ok(nodes)
    }

    /// Those whose value depends on the path, within one iteration.
    fn open_phis(&self, block: Block) -> Vec<Value> {
        let is_open = |&phi: &Value| {
            self.defines(phi) && self.loops.headed_by(block).is_none() && self.resolve(phi) == phi
        };
        block.phis().into_iter().filter(is_open).collect()
    }

    fn bind(&self, from: Block, to: Block) -> Node {
        Node::Bind(
            self.open_phis(to)
                .into_iter()
                .map(|phi| (phi, phi.coming_from(from)))
                .collect(),
        )
    }

    fn join(&self, walk: &mut Walk, block: Block) -> Result<Block> {
        if let Some(known) = walk.joins.get(&block) {
            return known.map_or_else(
                || refuse(block.terminator(), "it holds a cycle that is no loop"),
                Ok,
            );
        }
        walk.joins.insert(block, None);
        let inner = self
            .loops
            .headed_by(block)
            .filter(|&own| Some(own) != walk.number);
        let mut common: Option<Vec<Block>> = None;
        for mut next in inner.map_or_else(
            || self.successors(block),
            |inner| vec![self.shapes[&inner].exit],
        ) {
            let mut path = vec![next];
            while Some(next) != walk.latch {
                next = self.join(walk, next)?;
                path.push(next);
            }
            path.retain(|own| common.as_ref().is_none_or(|common| common.contains(own)));
            common = Some(path);
        }
        let join = common.expect("each block of a loop has a successor")[0];
        walk.joins.insert(block, Some(join));
        Ok(join)
    }

    fn has_effect(&mut self, instruction: Value) -> Result<bool> {
        match instruction.operation() {
            _ if !instruction.has(Fact::Plain) => {
                refuse(instruction, "it has a volatile or an atomic access")
            }
            "load" => Ok(!self.is_invariant(instruction)),
            "store" | "llvm.memset" | "llvm.memcpy" => Ok(true),
            "llvm.assume" | "llvm.experimental.noalias.scope.decl" | "llvm.prefetch" => Ok(false),
            "llvm.lifetime.start" | "llvm.lifetime.end"
                if self.is_local(instruction.operand(0)) =>
            {
                Ok(instruction.is("llvm.lifetime.start"))
            }
            "alloca" | "llvm.lifetime.start" | "llvm.lifetime.end" | "llvm.stacksave" => {
                refuse(instruction, "it has a local array whose length varies")
            }
            _ if instruction.has(Fact::Pure) => Ok(false),
            "call" if instruction.has(Fact::SparesMemory) && math_of(instruction).is_some() => {
                Ok(true)
            }
            _ => match instruction.callee() {
                Some(callee) => refuse(
                    instruction,
                    format_args!("it calls `{}`", callee.name().escape_debug()),
                ),
                None => refuse(
                    instruction,
                    format_args!("it has a `{}`", instruction.operation()),
                ),
            },
        }
    }
}

/// Whether it is the way to the library's complex product, which C takes when the plain one is a NaN.
fn repairs_a_product(test: Value, target: Block) -> bool {
    let is_product = |own: Value| {
        own.library_callee()
            .is_some_and(|name| matches!(&*name, "__mulsc3" | "__muldc3"))
    };
    let mut near = [target]
        .into_iter()
        .chain(target.branch().map(|(_, targets)| targets[0]));
    test.predicate() == "uno" && near.any(|block| block.instructions().into_iter().any(is_product))
}
