//! Puts a call of each gate before its loop, and a way round that.

use crate::llvm::{Block, Builder, Module, Value};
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
        let (latch, live_out) = (own.latch, &own.functions.live_out);
        let is_exit = |block: &Block| !own.blocks.contains(block);
        let after = latch
            .successors()
            .into_iter()
            .find(is_exit)
            .expect("the loop ends at its latch")
            .split_from(&[latch]);
        let b = Builder::before(module, before.terminator());
        let results = Vec::from_iter(
            (1..)
                .zip(live_out)
                .map(|(position, value)| b.convert(b.field(call, position), value.ty())),
        );
        let is_done = if live_out.is_empty() {
            call
        } else {
            b.field(call, 0)
        };
        b.branch_instead(is_done, [after, before.successors()[0]]);
        let done = after.split_from(&[before]);
        live_out
            .iter()
            .zip(results)
            .for_each(|(value, result)| value.define_again(result, done));
    }
    calls.into_iter().map(|(_, call)| call).collect()
}

/// Follows the splice of the only nest of a function. In place of its loop, that now sets the flag which it takes second.
pub fn decline_instead(module: Module, nest: &Candidate) {
    let (header, flag) = (nest.blocks[0], nest.latch.function().parameters()[1]);
    let mut outside = header.predecessors();
    outside.retain(|block| !nest.blocks.contains(block));
    let b = Builder::before(module, header.split_from(&outside).make_return());
    b.store(b.convert(b.constant(1), flag.ty().integer(8)), flag);
}

/// Calls such a function before `call`, which then runs only if that has declined. `arguments` is given the flag.
pub fn ask_first(
    module: Module,
    call: Value,
    function: Value,
    arguments: impl FnOnce(Value) -> Vec<Value>,
) {
    let (caller, byte) = (
        call.block().expect("it is an instruction").function(),
        call.ty().integer(8),
    );
    let flag = Builder::before(module, caller.instructions()[0]).variable(byte.integer(32));
    let b = Builder::before(module, call);
    b.store(b.convert(b.constant(0), byte), flag);
    b.call_function(function, &arguments(flag));
    call.run_only_if(b.convert(b.load(flag, byte), byte.integer(1)));
}
