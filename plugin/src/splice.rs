//! Puts a call of each gate before its loop, and a way round that.

use crate::llvm::{Builder, Module, Value};
use crate::search::Candidate;

/// Returns the calls.
pub fn splice(module: Module, candidates: &[Candidate]) -> Vec<Value> {
    // All calls come first, since one may take what the loop of another gives.
    let calls = Vec::from_iter(candidates.iter().map(|own| {
        let header = own.blocks[0];
        let mut outside = header.predecessors();
        outside.retain(|block| !own.blocks.contains(block));
        let before = header.split_from(&outside);
        let b = Builder::before(module, before.terminator());
        // The source may never have used one that is poison.
        let live_in = Vec::from_iter(own.functions.live_in.iter().map(|&value| b.freeze(value)));
        (before, b.call(&own.gate, &live_in))
    }));
    for (own, &(before, call)) in candidates.iter().zip(&calls) {
        let (latch, live_out) = (own.shape.latch, &own.functions.live_out);
        let exit = latch
            .successors()
            .into_iter()
            .find(|block| !own.blocks.contains(block));
        let after = exit
            .expect("the loop ends at its latch")
            .split_from(&[latch]);
        let b = Builder::before(module, before.terminator());
        for (position, &value) in live_out.iter().enumerate() {
            let result = b.convert(b.field(call, position + 1), value.ty());
            let mut users = value.users();
            users.retain(|user| {
                user.block()
                    .is_some_and(|block| !own.blocks.contains(&block))
            });
            let either =
                Builder::before(module, after.terminator()).phi([(value, latch), (result, before)]);
            users
                .into_iter()
                .for_each(|user| user.replace_operand(value, either));
        }
        let is_done = if live_out.is_empty() {
            call
        } else {
            b.field(call, 0)
        };
        b.branch_instead(is_done, [after, own.blocks[0]]);
    }
    calls.into_iter().map(|(_, call)| call).collect()
}
