//! Frees the buffers of tensors, by upstream's ownership-based deallocation.
//!
//! That pass would manage every memref, and refuses operations that it does not know. The source's
//! memrefs keep the lifetimes that the source gives them, so all that is hidden from it.

use super::hidden::Hidden;
use crate::operations::as_memory_op;
use crate::views;
use polyacc_dialects::ir::result_types;
use polyacc_dialects::prelude::*;
use std::collections::HashMap;

/// Names the location of each allocation that is not upstream's to free. Canonicalization would drop
/// an attribute.
const UNMANAGED: &str = "polyacc.unmanaged";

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
                op.set_location(unmanaged(context, op));
            } else if frees_a_tensor(op) {
                op.erase();
            } else if stored(op).is_some_and(is_buffer_of_tensor) {
                // Whoever loads the memref may outlive the tensor.
                let b = Builder::before(context, op);
                let b = b.at(unmanaged(context, op));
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
            for alloc in function.find_all("memref.alloc") {
                self.free_if_local(alloc);
            }
            if self.allocates(function) || are_tensors.contains(&true) {
                self.track_ownership(function, are_tensors)?;
            }
            for op in function.walk().into_iter().filter(|&op| is_unmanaged(op)) {
                op.set_location(op.location().name_child_location());
            }
        }
        let functions = module.find_all("func.func").len();
        module.run_pipeline(LOWER)?;
        // Upstream may append a helper, whose loops are not for the GPU.
        for helper in module.find_all("func.func").into_iter().skip(functions) {
            helper.run_pipeline("convert-scf-to-cf")?;
        }
        for (function, are_tensors) in self.definitions(module) {
            for (exit, position) in exits(function, are_tensors, true) {
                separate_result(Builder::before(self.context, exit), exit, position);
            }
        }
        module.run_pipeline("convert-bufferization-to-memref")
    }

    fn definitions(&self, module: Op<'c>) -> impl Iterator<Item = (Op<'c>, &[bool])> {
        module.find_all("func.func").into_iter().filter_map(|op| {
            let are_tensors = self.functions.get(op.string("sym_name")?)?;
            op.entry(0).map(|_| (op, &are_tensors[..]))
        })
    }

    /// Frees a buffer that never leaves its block. Upstream might compare its address with others,
    /// and it would then no longer be a temporary that can stay on the device.
    fn free_if_local(&self, alloc: Op<'c>) -> Option<()> {
        let block = alloc.block()?;
        let keeps_it = |user: Op<'c>| {
            let (tensors, mut results) = (
                self.tensor_results(user),
                user.results().into_iter().enumerate(),
            );
            let may_alias = results.any(|(position, result)| {
                is_memref(result) && tensors.get(position) != Some(&true)
            });
            user.next().is_some() && user.ancestor_in(block).is_some() && !may_alias
        };
        if !is_unmanaged(alloc)
            && views::final_users(alloc.result(0))
                .into_iter()
                .all(keeps_it)
        {
            let end = after_last_use(alloc).or(block.terminator())?;
            let b = Builder::before(self.context, end).at(alloc.location());
            b.op("memref.dealloc").operands(&alloc.results()).build();
            alloc.set_location(unmanaged(self.context, alloc));
        }
        Some(())
    }

    /// Whether the buffer of a tensor is made in `root`.
    fn allocates(&self, root: Op<'c>) -> bool {
        (root.walk().into_iter()).any(|op| {
            op.is("memref.alloc") && !is_unmanaged(op) || self.tensor_results(op).contains(&true)
        })
    }

    /// Which results of `op` were tensors, if it calls a function that has tensors.
    fn tensor_results(&self, op: Op<'c>) -> &[bool] {
        let callee = op.symbol("callee");
        let are_tensors = callee.and_then(|callee| self.functions.get(callee[0]));
        are_tensors.map_or(&[], Vec::as_slice)
    }

    fn track_ownership(&self, function: Op<'c>, are_tensors: &[bool]) -> Result<(), Failed> {
        let mut as_they_are = exits(function, are_tensors, true);
        as_they_are.retain(|&(exit, position)| is_handed_over(exit.operand(position)));
        as_they_are.extend(exits(function, are_tensors, false));

        let b = Builder::after(self.context, function);
        let shelves = b.op("scf.execute_region").regions(1).build();
        let (mut hidden, mut claims) = (Vec::new(), Vec::new());
        for op in self.outermost_to_hide(function) {
            let (tensors, next) = (self.tensor_results(op), op.next());
            let stand_in = Hidden::new(self.context, op, shelves.append_block(0, &[]));
            // A call's tensors are the caller's to free, as a copy of each would be.
            for position in (0..tensors.len()).filter(|&position| tensors[position]) {
                let result = stand_in.result(position);
                let claim = copy(
                    Builder::before(self.context, next.expect("a call ends no block")),
                    result,
                );
                result.replace_uses_with(claim);
                claims.extend(claim.defining_op().inspect(|op| op.set_operands(&[result])));
            }
            hidden.push(stand_in);
        }
        let outcome = function.run_pipeline("ownership-based-buffer-deallocation");
        if outcome.is_ok() {
            for (exit, position) in as_they_are {
                undo_copy(exit.operand(position), &claims);
            }
        }
        claims
            .into_iter()
            .for_each(|claim| claim.replace_with(&claim.operands()));
        hidden.into_iter().for_each(Hidden::restore);
        shelves.erase();
        outcome
    }

    /// All but the buffers of tensors, their views, and the control flow that they pass through.
    fn outermost_to_hide(&self, parent: Op<'c>) -> Vec<Op<'c>> {
        let mut found = Vec::new();
        for op in parent.blocks().into_iter().flat_map(Block::ops) {
            let is_seen = op.next().is_none()
                || matches!(op.dialect(), "arith" | "scf")
                || views::is_view(op)
                || !op.is("func.call") && self.allocates(op);
            found.extend(if is_seen {
                self.outermost_to_hide(op)
            } else {
                vec![op]
            });
        }
        found
    }
}

/// A long function would otherwise hold the buffers of all its layers at once.
fn after_last_use(alloc: Op<'_>) -> Option<Op<'_>> {
    alloc
        .ancestors()
        .find(|op| op.has_attr(crate::import::cuts::MARK))?;
    let mut last = alloc;
    for user in views::final_users(alloc.result(0)) {
        let only_accesses = user.dialect() == "linalg"
            || matches!(user.name(), "memref.copy" | "memref.dim")
            || as_memory_op(user).is_some() && !stored(user).is_some_and(is_memref);
        let outer = user.ancestor_in(alloc.block()?).filter(|_| only_accesses)?;
        last = if last.is_before(outer) { outer } else { last };
    }
    last.next()
}

fn unmanaged<'c>(context: &'c Context, op: Op<'c>) -> Location<'c> {
    Location::name(context, UNMANAGED, op.location())
}

fn is_unmanaged(op: Op) -> bool {
    let location = op.location();
    location.is_name() && location.name_value().as_string_ref().as_str() == Ok(UNMANAGED)
}

fn is_memref(value: Value) -> bool {
    value.ty().is_mem_ref() || value.ty().is_unranked_mem_ref()
}

fn stored(op: Op<'_>) -> Option<Value<'_>> {
    as_memory_op(op)?.stored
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

/// Whether a result is a buffer that the source has allocated, and neither frees nor stores.
fn is_handed_over(result: Value) -> bool {
    let buffer = views::owner(result);
    let keeps = |user: Op| user.is("memref.dealloc") || stored(user).is_some_and(is_memref);
    is_result_of(buffer, "memref.alloc") && !views::final_users(buffer).into_iter().any(keeps)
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
fn undo_copy<'c>(result: Value<'c>, claims: &[Op<'c>]) {
    let clones = result
        .defining_op()
        .map(|op| op.find_all("bufferization.clone"));
    for clone in clones
        .into_iter()
        .flatten()
        .filter(|op| !claims.contains(op))
    {
        clone.replace_with(&clone.operands());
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
