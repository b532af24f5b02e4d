//! Keeps arrays on the device from one nest to the next, by making the code in between announce its accesses.
//!
//! Code whose accesses are not known is preceded by a suspension, which brings everything home. The span is resumed
//! only at the next nest, so an exception or a `longjmp` always leaves from outside it.

mod effects;
mod library;

use std::collections::HashSet;

use self::effects::{Effect, Length};
use crate::llvm::{Block, Builder, Fact, Loops, Module, Value};
use crate::search::Candidate;

/// The runtime's `POLYACC_ACCESS_…`.
pub const READ: i64 = 1;
pub const WRITE: i64 = 2;
pub const HOST_VERSION: i64 = 4;

/// A function with more, such as an interpreter's, would lose more than its nests gain.
const MAX_ANNOUNCEMENTS: usize = 300;

/// `functions`, and all that may call them.
pub fn holders(functions: impl Iterator<Item = Value>) -> Vec<Value> {
    let (mut holders, mut pending) = (Vec::new(), Vec::from_iter(functions));
    while let Some(function) = pending.pop() {
        if !holders.contains(&function) {
            holders.push(function);
            let calls = function.users().into_iter().filter(|own| own.is_call());
            pending.extend(calls.filter_map(|call| call.block().map(Block::function)));
        }
    }
    holders
}

/// `gates` are the calls before the `nests`. `fallbacks` are the calls that run if others of those decline.
pub fn insert(module: Module, nests: &[Candidate], gates: &[Value], fallbacks: &[Value]) {
    let mut holders = holders(nests.iter().map(|own| own.latch.function()));
    holders.iter().for_each(|own| own.forget_effects());
    let offloaded = nests
        .iter()
        .filter(|own| !own.is_sequence)
        .flat_map(|own| own.blocks.iter().copied())
        .collect();
    let mut spans = Spans {
        module,
        gates,
        fallbacks,
        offloaded,
        callees: Vec::new(),
    };
    holders.retain(|&function| spans.can_announce(function));
    spans.callees = Vec::from_iter(holders.iter().copied().filter(|own| own.has(Fact::Final)));

    let roots = Vec::from_iter(
        holders
            .into_iter()
            .filter(|&function| spans.may_run_several(function)),
    );
    let (mut done, mut pending) = (HashSet::new(), roots.clone());
    while let Some(function) = pending.pop() {
        if done.insert(function) {
            pending.extend(
                spans
                    .sites(function)
                    .into_iter()
                    .filter_map(Value::callee)
                    .filter(|own| spans.callees.contains(own)),
            );
            spans.announce(function, roots.contains(&function));
        }
    }
}

struct Spans<'a> {
    module: Module,
    gates: &'a [Value],
    fallbacks: &'a [Value],
    /// The blocks of the nests, for which their gates speak.
    offloaded: HashSet<Block>,
    /// The functions that hold nests, and announce for themselves.
    callees: Vec<Value>,
}

impl Spans<'_> {
    fn is_site(&self, instruction: Value) -> bool {
        self.gates.contains(&instruction)
            || instruction
                .callee()
                .is_some_and(|own| self.callees.contains(&own))
    }

    fn sites(&self, function: Value) -> Vec<Value> {
        function
            .instructions()
            .into_iter()
            .filter(|&own| self.is_site(own))
            .collect()
    }

    fn may_run_several(&self, function: Value) -> bool {
        match self.sites(function)[..] {
            [only] => only
                .block()
                .is_some_and(|block| Loops::of(function).around(block).next().is_some()),
            ref sites => !sites.is_empty(),
        }
    }

    fn can_announce(&self, function: Value) -> bool {
        let is_odd = |own: Value| own.has(Fact::Exceptional) && !own.is("landingpad");
        let loops = Loops::of(function);
        let starts_at_a_pad = |number| {
            loops
                .header(number)
                .instructions()
                .iter()
                .any(|own| own.is("landingpad"))
        };
        let is_in_site_loop = |block: Block| {
            loops
                .around(block)
                .any(|number| self.holds_site(&loops, number))
        };
        let repeated = function
            .blocks()
            .into_iter()
            .filter(|&own| !self.offloaded.contains(&own) && is_in_site_loop(own));
        let count = repeated
            .flat_map(Block::instructions)
            .filter(|&own| self.has_effect(own))
            .count();
        !function.instructions().into_iter().any(is_odd)
            && !loops.all().any(starts_at_a_pad)
            && count <= MAX_ANNOUNCEMENTS
    }

    fn holds_site(&self, loops: &Loops, number: usize) -> bool {
        loops
            .blocks(number)
            .iter()
            .flat_map(|own| own.instructions())
            .any(|own| self.is_site(own))
    }

    fn effect(&self, instruction: Value) -> Effect {
        let (effect, any) = (effects::of(self.module, instruction), Length::Bytes(-1));
        match effect {
            _ if !self.fallbacks.contains(&instruction) => effect,
            Effect::Known(all) => Effect::Known(
                all.into_iter()
                    .map(|(address, length, how)| (address, length, how | HOST_VERSION))
                    .collect(),
            ),
            // OpenMP's threads call nothing.
            _ => Effect::Known(vec![(
                instruction.operand(0),
                any,
                READ | WRITE | HOST_VERSION,
            )]),
        }
    }

    fn has_effect(&self, instruction: Value) -> bool {
        !matches!(self.effect(instruction), Effect::Known(all) if all.is_empty())
    }

    fn announce(&self, function: Value, is_root: bool) {
        let (module, loops) = (self.module, Loops::of(function));
        let is_host_loop = |&number: &usize| {
            !self.holds_site(&loops, number) && !self.offloaded.contains(&loops.header(number))
        };
        let host_loops = Vec::from_iter(loops.all().filter(is_host_loop));
        let is_plain = |block: &Block| {
            !self.offloaded.contains(block)
                && !loops.around(*block).any(|own| host_loops.contains(&own))
        };
        let plain = function
            .blocks()
            .into_iter()
            .filter(is_plain)
            .flat_map(Block::instructions);
        let effects =
            Vec::from_iter(plain.map(|own| (own, (!self.is_site(own)).then(|| self.effect(own)))));

        let start = function
            .instructions()
            .into_iter()
            .find(|own| !own.is("alloca"))
            .expect("a block has an end");
        let b = Builder::before(module, start);
        let was_in_span = b.call("polyacc.enter", &[]);
        let is_in_span = if is_root { b.constant(1) } else { was_in_span };
        // LLVM must know that the runtime can reach what these point to.
        for (_, pointer) in function
            .parameters()
            .into_iter()
            .enumerate()
            .filter(|&(at, _)| function.has_attribute(Some(at), "noalias"))
        {
            b.call(
                "polyacc.announce",
                &[pointer, b.constant(0), b.constant(READ)],
            );
        }
        let mut throwers = Vec::new();
        for (instruction, effect) in effects {
            let b = Builder::before(module, instruction);
            match effect {
                None => drop(b.call("polyacc.resume", &[is_in_span])),
                Some(Effect::Unknown) => drop(b.call("polyacc.suspend", &[])),
                Some(Effect::MayThrow) => throwers.push(instruction),
                Some(Effect::Known(all)) => {
                    for (address, length, how) in all {
                        let bytes = match length {
                            Length::Bytes(bytes) => b.constant(bytes),
                            Length::Value(value) => value,
                        };
                        b.call("polyacc.announce", &[address, bytes, b.constant(how)]);
                    }
                }
            }
            if instruction.is("ret") {
                b.call("polyacc.leave", &[was_in_span]);
            }
        }
        // A call in each iteration would slow a loop.
        for &number in host_loops.iter().filter(|&&own| {
            loops
                .parent(own)
                .is_none_or(|own| !host_loops.contains(&own))
        }) {
            if loops
                .blocks(number)
                .iter()
                .flat_map(|own| own.instructions())
                .any(|own| self.has_effect(own))
            {
                let mut outside = loops.header(number).predecessors();
                outside.retain(|&own| !loops.contains(number, own));
                Builder::before(
                    module,
                    loops.header(number).split_from(&outside).terminator(),
                )
                .call("polyacc.suspend", &[]);
            }
        }
        for call in throwers {
            Builder::before(module, call.clean_up_after()).call("polyacc.suspend", &[]);
        }
    }
}
