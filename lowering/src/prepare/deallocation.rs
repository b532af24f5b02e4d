//! Frees the buffers of tensors, by upstream's ownership-based deallocation.
//!
//! That pass would manage every memref. Those that the source spells keep the lifetimes that the
//! source gives them, so they are hidden from it.

use crate::views;
use polyacc_dialects::ir::result_types;
use polyacc_dialects::prelude::*;
use std::collections::HashMap;

const MANUAL: &str = "bufferization.manual_deallocation";

/// Names the locations of the source's allocations. Canonicalization would drop an attribute.
const FROM_SOURCE: &str = "polyacc.from_source";

const ALLOCATIONS: [&str; 3] = ["memref.alloc", "memref.realloc", "bufferization.clone"];

const LOWER: &str = "canonicalize,buffer-deallocation-simplification,\
    bufferization-lower-deallocations,cse,canonicalize";

/// What must be known of a module from before its tensors and its memrefs looked alike.
pub(super) struct Source<'c> {
    context: &'c Context,
    /// For each function that has tensors, which of its results are tensors.
    functions: HashMap<&'c str, Vec<bool>>,
}

impl<'c> Source<'c> {
    /// Call it before bufferization, with the functions that have tensors.
    pub fn mark(context: &'c Context, functions: &[Op<'c>]) -> Self {
        for op in functions.iter().flat_map(|function| function.walk()) {
            if ALLOCATIONS.contains(&op.name()) {
                op.set_location(Location::name(context, FROM_SOURCE, op.location()));
            } else if frees_a_tensor(op) {
                op.erase();
            } else if op.is("memref.store") && is_buffer_of_tensor(op.operand(0)) {
                // Whoever loads the memref may outlive the tensor.
                let b = Builder::before(context, op);
                let b = b.at(Location::name(context, FROM_SOURCE, op.location()));
                let mut operands = op.operands();
                operands[0] = copy(b, operands[0]);
                op.set_operands(&operands);
            }
        }
        let functions = functions.iter().filter_map(|&function| {
            let results = result_types(function).into_iter();
            let are_tensors = results.map(|ty| ty.is_tensor()).collect();
            Some((function.string("sym_name")?, are_tensors))
        });
        Self {
            context,
            functions: functions.collect(),
        }
    }

    /// Frees each buffer that bufferization made, unless it is returned. Each result that was a tensor
    /// becomes a buffer of its own, for the caller to free.
    pub fn deallocate(&self, module: Op<'c>) -> Result<(), Failed> {
        for (function, are_tensors) in self.definitions(module) {
            if self.hide_from_upstream(function) || are_tensors.contains(&true) {
                self.track_ownership(function)?;
                for (exit, position) in exits(function, are_tensors, false) {
                    undo_copy(exit.operand(position));
                }
            }
        }
        module.run_pipeline(LOWER)?;
        for (function, are_tensors) in self.definitions(module) {
            for (exit, position) in exits(function, are_tensors, true) {
                separate_result(Builder::before(self.context, exit), exit, position);
            }
        }
        module.walk().iter().for_each(|op| op.remove_attr(MANUAL));
        module.run_pipeline("convert-bufferization-to-memref")
    }

    fn definitions(&self, module: Op<'c>) -> impl Iterator<Item = (Op<'c>, &[bool])> {
        module.find_all("func.func").into_iter().filter_map(|op| {
            let are_tensors = self.functions.get(op.string("sym_name")?)?;
            op.entry(0).map(|_| (op, &are_tensors[..]))
        })
    }

    /// Marks what the source allocates and frees, and says whether anything else is allocated.
    fn hide_from_upstream(&self, function: Op<'c>) -> bool {
        let mut allocates = false;
        for op in function.walk() {
            let location = op.location();
            let is_marked = location.is_name()
                && location.name_value().as_string_ref().as_str() == Ok(FROM_SOURCE);
            if is_marked {
                op.set_location(location.name_child_location());
            }
            if op.is("memref.dealloc") || is_marked && ALLOCATIONS.contains(&op.name()) {
                op.set_attr(MANUAL, Attribute::unit(self.context));
            } else {
                allocates |= op.is("memref.alloc") || self.tensor_results(op).contains(&true);
            }
        }
        allocates
    }

    /// Which results of `op` were tensors, if it calls a function that has tensors.
    fn tensor_results(&self, op: Op<'c>) -> &[bool] {
        let callee = op.symbol("callee");
        let are_tensors = callee.and_then(|callee| self.functions.get(callee[0]));
        are_tensors.map_or(&[], Vec::as_slice)
    }

    fn track_ownership(&self, function: Op<'c>) -> Result<(), Failed> {
        // Upstream would free whatever memref a call returns, so the source's pass as another type.
        let mut casts = Vec::new();
        for call in function.walk() {
            if !matches!(call.name(), "func.call" | "func.call_indirect") {
                continue;
            }
            for (position, result) in call.results().into_iter().enumerate() {
                if is_memref(result) && self.tensor_results(call).get(position) != Some(&true) {
                    let b = Builder::after(self.context, call);
                    let cast = b.op("builtin.unrealized_conversion_cast");
                    let cast = cast.results(&[result.ty()]).build();
                    result.replace_uses_with(cast.result(0));
                    casts.push((cast, result));
                }
            }
        }
        // Nothing checks a call against its callee while only this function is verified.
        let none = Type::none(self.context);
        casts.iter().for_each(|(_, result)| result.set_type(none));
        let outcome = function.run_pipeline("ownership-based-buffer-deallocation");
        // That pass rebuilds no call and no cast, so these handles hold.
        for (cast, result) in casts {
            result.set_type(cast.result(0).ty());
            cast.replace_with(&[result]);
        }
        outcome
    }
}

fn is_memref(value: Value) -> bool {
    value.ty().is_mem_ref() || value.ty().is_unranked_mem_ref()
}

fn is_result_of(value: Value, name: &str) -> bool {
    value.defining_op().is_some_and(|op| op.is(name))
}

fn is_buffer_of_tensor(memref: Value) -> bool {
    is_result_of(views::owner(memref), "bufferization.to_buffer")
}

/// Whether `op` frees by hand what will now be freed for it.
fn frees_a_tensor(op: Op) -> bool {
    match op.name() {
        "bufferization.dealloc_tensor" => !is_result_of(op.operand(0), "bufferization.to_tensor"),
        "memref.dealloc" => is_buffer_of_tensor(op.operand(0)),
        _ => false,
    }
}

fn copy<'c>(b: Builder<'c>, memref: Value<'c>) -> Value<'c> {
    let clone = b.op("bufferization.clone").operands(&[memref]);
    clone.value(memref.ty())
}

/// Each `return`, with the position of each memref in it that was a tensor, or of each that was not.
fn exits<'c>(function: Op<'c>, are_tensors: &[bool], tensors: bool) -> Vec<(Op<'c>, usize)> {
    let returns = function.find_all("func.return").into_iter();
    let all = returns.flat_map(|exit| (0..are_tensors.len()).map(move |position| (exit, position)));
    all.filter(|&(exit, position)| {
        are_tensors[position] == tensors && is_memref(exit.operand(position))
    })
    .collect()
}

/// Upstream returns a copy of a memref that the function does not own, if need be under a condition.
/// The source's memrefs are returned as they are.
fn undo_copy(result: Value) {
    let Some(op) = result.defining_op() else {
        return;
    };
    for clone in op.find_all("bufferization.clone") {
        if !clone.has_attr(MANUAL) {
            clone.replace_with(&clone.operands());
        }
    }
}

/// Copies a result if it shares its buffer with an earlier one, so that each can be freed.
fn separate_result<'c>(b: Builder<'c>, exit: Op<'c>, position: usize) {
    let mut results = exit.operands();
    let result = results[position];
    let address = |memref| {
        let extract = b.op("memref.extract_aligned_pointer_as_index");
        extract.operands(&[memref]).value(b.index_type())
    };
    let is_new =
        |owner| is_result_of(owner, "memref.alloc") || is_result_of(owner, "bufferization.clone");
    let are_apart =
        |owners: [Value<'c>; 2]| owners[0] != owners[1] && owners.into_iter().all(is_new);
    let earlier = results[..position].iter().copied();
    let is_shared = earlier
        .filter(|&other| is_memref(other) && !are_apart([other, result].map(views::owner)))
        .map(|other| b.cmpi(Compare::Eq, address(other), address(result)))
        .reduce(|one, other| b.ori(one, other));
    if let Some(is_shared) = is_shared {
        let copied = |b| vec![copy(b, result)];
        results[position] = b.if_else(is_shared, &[result.ty()], copied, |_| vec![result])[0];
        exit.set_operands(&results);
    }
}
