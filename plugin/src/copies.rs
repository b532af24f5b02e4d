//! `memcpy` and `memset` between nests, which would bring their arrays home. Each asks the device first.
//!
//! LLVM makes them of loops, and flang leaves the assignment of a whole array to its runtime.

use std::collections::HashSet;

use crate::llvm::{Block, Builder, Fact, Loops, Module, Value};
use crate::search::Candidate;
use crate::{spans, splice};

const LOOPS: &str = include_str!("copies.ll");
const ASSIGN: &str = "_FortranAAssign";
/// One that is always shorter is of a variable.
const MIN_BYTES: i64 = 4096;

/// The function of `copies.ll` that may take its place.
fn loop_for(call: Value) -> Option<&'static str> {
    let is_long = || {
        call.has(Fact::Plain)
            && call
                .operand(2)
                .as_integer()
                .is_none_or(|own| own >= MIN_BYTES)
    };
    match call.operation() {
        "llvm.memcpy" | "llvm.memmove" if is_long() => Some("polyacc_memcpy"),
        "llvm.memset" if is_long() => Some("polyacc_memset"),
        "call" if call.library_callee().as_deref() == Some(ASSIGN) => Some("polyacc_memcpy"),
        _ => None,
    }
}

/// Those that run between `nests`, and in no loop without one.
pub fn between(nests: &[Candidate]) -> Vec<Value> {
    let nests = Vec::from_iter(nests.iter().filter(|own| !own.is_copy));
    let holders = spans::holders(nests.iter().map(|own| own.latch.function()));
    let inside: HashSet<Block> = nests
        .iter()
        .filter(|own| !own.is_sequence)
        .flat_map(|own| own.blocks.iter().copied())
        .collect();
    let calls_a_holder = |own: Value| own.callee().is_some_and(|callee| holders.contains(&callee));
    let of = |&function: &Value| {
        let loops = Loops::of(function);
        let holds_a_nest = |number| {
            loops.blocks(number).iter().any(|own| {
                inside.contains(own) || own.instructions().into_iter().any(calls_a_holder)
            })
        };
        let blocks = function.blocks().into_iter().filter(|own| {
            !inside.contains(own) && loops.around(*own).next().is_none_or(holds_a_nest)
        });
        Vec::from_iter(
            blocks
                .flat_map(Block::instructions)
                .filter(|&own| loop_for(own).is_some()),
        )
    };
    holders
        .iter()
        .filter(|own| !own.has_attribute(None, "optnone"))
        .flat_map(of)
        .collect()
}

/// Adds to the module the functions that `calls` need, and returns them.
pub fn add_loops(module: Module, calls: &[Value]) -> Result<Vec<Value>, String> {
    if calls.is_empty() {
        return Ok(Vec::new());
    }
    let all = module.parse(LOOPS.as_bytes())?;
    let (needed, others): (Vec<_>, Vec<_>) = all.functions().into_iter().partition(|own| {
        calls
            .iter()
            .any(|&call| loop_for(call) == Some(&own.name()))
    });
    let names = Vec::from_iter(needed.into_iter().map(Value::name));
    others.into_iter().for_each(Value::erase_function);
    module.absorb(vec![all]);
    Ok(names
        .iter()
        .filter_map(|name| module.function(name))
        .collect())
}

/// Returns what runs if the device declines.
pub fn splice(module: Module, mut call: Value) -> Option<Value> {
    let function = module.function(loop_for(call)?)?;
    if call.is("call") {
        let (b, descriptors) = (
            Builder::before(module, call),
            [call.operand(0), call.operand(1)],
        );
        let [to, from] = descriptors.map(|own| b.load(own, own.ty()));
        let bytes = b.call("polyacc.assigned_bytes", &descriptors);
        let (is_plain, is_other, copy) = (
            b.is_zero(bytes, false),
            b.is_zero(bytes, true),
            b.memmove(to, from, bytes),
        );
        copy.run_only_if(is_plain);
        call.run_only_if(is_other);
        call = copy;
    }
    splice::ask_first(module, call, function, |flag| {
        vec![call.operand(0), flag, call.operand(1), call.operand(2)]
    });
    Some(call)
}
