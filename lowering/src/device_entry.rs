//! Which functions also get `NAME_device`: those whose array arguments only kernels access.

use crate::operations::scalar_bits;
use crate::{mirrors, views};
use melior::ir::r#type::FunctionType;
use polyacc_dialects::ir::strides;
use polyacc_dialects::prelude::*;
use std::collections::HashSet;

/// The attribute of a function that has a `NAME_device`.
pub(crate) const MARK: &str = "polyacc.device_entry";

/// The names of the functions that also have a `NAME_device`, in a module that has been through
/// [`Stage::ToGpu`](crate::Stage::ToGpu).
pub fn device_entries(module: Op) -> Vec<String> {
    let marked = module.walk().into_iter().filter(|op| op.has_attr(MARK));
    Vec::from_iter(marked.filter_map(|op| op.string("sym_name").map(String::from)))
}

pub(crate) fn symbol(function: &str) -> String {
    format!("{function}_device")
}

pub(crate) fn is_public(function: Op) -> bool {
    (function.string("sym_visibility")).is_none_or(|visibility| visibility == "public")
}

/// Whether `memref` shows an argument of the function around it.
pub(crate) fn is_argument(memref: Value) -> bool {
    let buffer = views::owner(memref);
    let parent = buffer
        .block()
        .filter(|_| buffer.defining_op().is_none())
        .and_then(Block::parent);
    parent.is_some_and(|parent| parent.is("func.func") && buffer.block() == parent.entry(0))
}

/// Whether `function` will get one if all its SCoPs are offloaded. Asked before they are, since
/// their kernels must then take the caller's arrays.
pub(crate) fn is_candidate(function: Op) -> bool {
    let in_scop = |op: Op| op.ancestors().any(|outer| outer.is("polyacc.scop"));
    qualifies(function, in_scop)
}

/// Marks those of the `candidates` whose SCoPs have become sessions.
pub(crate) fn mark<'c>(context: &'c Context, module: Op<'c>, candidates: &HashSet<Op<'c>>) {
    let symbols = module.body().ops().into_iter();
    let taken: HashSet<_> = symbols.filter_map(|op| op.string("sym_name")).collect();
    for &function in candidates {
        let name = function.string("sym_name").unwrap_or_default();
        if !function.find_all("polyacc.open").is_empty()
            && !taken.contains(&*symbol(name))
            && qualifies(function, |op| op.ancestors().any(is_host_version))
        {
            function.set_attr(MARK, Attribute::unit(context));
            mirrors::mark(context, function);
        }
    }
}

/// `never_runs` tells the operations that a call of `NAME_device` does not reach.
fn qualifies(function: Op, never_runs: impl Fn(Op) -> bool) -> bool {
    let arguments = function.entry(0).map(Block::arguments).unwrap_or_default();
    let arrays = Vec::from_iter(
        arguments
            .into_iter()
            .filter(|value| value.ty().is_mem_ref()),
    );
    is_public(function)
        && plain_type(function).is_some()
        && !arrays.is_empty()
        && arrays
            .iter()
            .all(|&array| is_left_to_kernels(array, &never_runs))
}

pub(crate) fn is_left_to_kernels(array: Value, never_runs: &impl Fn(Op) -> bool) -> bool {
    views::final_users(array).into_iter().all(|user| {
        matches!(user.name(), "memref.dim" | "memref.rank")
            || user.dialect() == "polyacc"
            || never_runs(user)
            || views::is_base(user) && is_left_to_kernels(user.result(0), never_runs)
    })
}

/// Whether `op` holds the code that runs when a session has not done the work.
pub(crate) fn is_host_version(op: Op) -> bool {
    let negation = op
        .is("scf.if")
        .then(|| op.operand(0).defining_op())
        .flatten();
    let done = negation
        .filter(|op| op.is("arith.xori"))
        .and_then(|op| op.operand(0).defining_op());
    done.is_some_and(|op| op.is("polyacc.close"))
}

/// The type of a function that takes scalars and strided arrays of them, and returns only scalars.
pub(crate) fn plain_type(function: Op<'_>) -> Option<FunctionType<'_>> {
    let ty = FunctionType::try_from(function.type_attr("function_type")?).ok()?;
    let is_scalar = |ty| scalar_bits(ty).is_some_and(|bits| (1..=64).contains(&bits));
    let is_array = |ty| {
        MemRefType::try_from(ty).is_ok_and(|array| {
            is_scalar(array.element()) && array.memory_space().is_none() && strides(ty).is_some()
        })
    };
    let mut inputs = (0..ty.input_count()).flat_map(|position| ty.input(position));
    let mut results = (0..ty.result_count()).flat_map(|position| ty.result(position));
    (inputs.all(|ty| is_scalar(ty) || is_array(ty)) && results.all(is_scalar)).then_some(ty)
}
