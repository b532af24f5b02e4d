//! Passes zero for the integers that a kernel ignores, such as the counter of a time loop around
//! it. The launches of such a loop are then all alike, and the runtime can replay them as a graph.

use polyacc_dialects::prelude::*;
use std::collections::HashSet;

/// The session and the number of blocks.
const OPERANDS_BEFORE_ARGUMENTS: usize = 2;

pub(super) fn zero_unused<'c>(context: &'c Context, module: Op<'c>, gpu_module: Op<'c>) {
    let kernels = gpu_module.body().ops();
    for launch in module.find_all("polyacc.launch") {
        let symbol = launch.symbol("kernel").unwrap_or_default();
        let is_launched = |kernel: &&Op| {
            let names = [gpu_module, **kernel].map(|op| op.string("sym_name").unwrap_or_default());
            symbol == names
        };
        let Some(kernel) = kernels.iter().find(is_launched) else {
            continue;
        };
        let (b, mut operands) = (Builder::before(context, launch), launch.operands());
        let arguments = &mut operands[OPERANDS_BEFORE_ARGUMENTS..];
        for (argument, parameter) in arguments.iter_mut().zip(kernel.body().arguments()) {
            let ty = argument.ty();
            let is_counter = [b.int_type(32), b.int_type(64), b.index_type()].contains(&ty);
            if is_counter && !has_effect(parameter) {
                let zero = b.op("arith.constant").attr("value", b.int_attr(ty, 0));
                *argument = zero.value(ty);
            }
        }
        launch.set_operands(&operands);
    }
}

/// Whether anything but dead arithmetic uses the value.
fn has_effect(value: Value) -> bool {
    let (mut pending, mut seen) = (value.users(), HashSet::new());
    while let Some(op) = pending.pop() {
        if op.dialect() != "arith" || !op.is_pure() {
            return true;
        }
        if seen.insert(op) {
            pending.extend(op.results().into_iter().flat_map(Value::users));
        }
    }
    false
}
