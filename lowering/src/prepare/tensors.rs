//! From tensors to buffers, by upstream's passes.

use super::defined_types;
use crate::obstacles::Stuck;
use melior::ir::Module;
use polyacc_dialects::prelude::*;

/// Upstream's own pipeline for TOSA, without the validation against a target's profile.
const TOSA_TO_LINALG: &str = "tosa-to-mlprogram,func.func(\
    tosa-optional-decompositions,canonicalize,tosa-infer-shapes,tosa-make-broadcastable,\
    tosa-to-linalg-named,canonicalize,tosa-layerwise-constant-fold,tosa-make-broadcastable,\
    tosa-to-linalg,tosa-to-arith{include-apply-rescale},tosa-to-tensor,tosa-to-scf)";

/// An operation that cannot be bufferized is let through, so that the error can name it.
const BUFFERIZE: &str = "convert-elementwise-to-linalg,one-shot-bufferize{\
    bufferize-function-boundaries allow-return-allocs-from-loops allow-unknown-ops \
    function-boundary-type-conversion=identity-layout-map \
    unknown-type-conversion=identity-layout-map},canonicalize,cse,canonicalize";

/// The operations that are no single loop nest, and the script that takes them apart. Upstream has
/// no pass for this.
const COMPOSITES: [&str; 3] = ["linalg.softmax", "linalg.pack", "linalg.unpack"];
const DECOMPOSE: &str = r#"
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %softmax = transform.structured.match ops{["linalg.softmax"]} in %root
        : (!transform.any_op) -> !transform.any_op
    transform.structured.decompose_interface %softmax : (!transform.any_op) -> !transform.any_op
    %pack = transform.structured.match ops{["linalg.pack"]} in %root
        : (!transform.any_op) -> !transform.op<"linalg.pack">
    transform.structured.lower_pack %pack : (!transform.op<"linalg.pack">)
        -> (!transform.op<"tensor.pad">, !transform.op<"tensor.expand_shape">,
            !transform.op<"linalg.transpose">)
    %unpack = transform.structured.match ops{["linalg.unpack"]} in %root
        : (!transform.any_op) -> !transform.op<"linalg.unpack">
    transform.structured.lower_unpack %unpack : (!transform.op<"linalg.unpack">)
        -> (!transform.op<"tensor.empty">, !transform.op<"linalg.transpose">,
            !transform.op<"tensor.collapse_shape">, !transform.op<"tensor.extract_slice">)
    transform.yield
  }
}"#;

/// Marks the allocations that the source spells, whose lifetime is the source's business.
const FROM_SOURCE: &str = "polyacc.from_source";

pub(super) fn has_tensors(op: Op) -> bool {
    op.is("ml_program.global") || defined_types(op).any(|ty| ty.is_tensor())
}

pub(super) fn bufferize(module: Op) -> Result<(), Stuck> {
    let context = module.location().context();
    // SAFETY: the context outlives its module.
    let context = unsafe { context.to_ref() };
    // Bufferization would drop the encoding, and so expect a dense array from the caller.
    let is_sparse = |ty: Type| ty.is_tensor() && ty.to_string().contains("#sparse_tensor.");
    if let Some(op) = module
        .walk()
        .into_iter()
        .find(|&op| defined_types(op).any(is_sparse))
    {
        return Err(Stuck::At(op, "it uses a sparse tensor".into()));
    }
    if module.walk().iter().any(|op| op.dialect() == "tosa") {
        module.run_pipeline(TOSA_TO_LINALG)?;
    }
    decompose(context, module)?;
    for alloc in module.find_all("memref.alloc") {
        alloc.set_attr(FROM_SOURCE, Attribute::unit(context));
    }
    module.run_pipeline(BUFFERIZE)?;

    // The casts to and from tensors are only symptoms.
    let uses_tensors =
        |op: &Op| has_tensors(*op) || op.operands().iter().any(|value| value.ty().is_tensor());
    let left = module.walk().into_iter().filter(uses_tensors);
    if let Some(op) = left.min_by_key(|op| op.dialect() == "bufferization") {
        let reason = format!("MLIR cannot bufferize the tensors of `{}`", op.name());
        return Err(Stuck::At(op, reason));
    }
    for alloc in module.find_all("memref.alloc") {
        if !alloc.has_attr(FROM_SOURCE) {
            free_if_local(context, alloc);
        }
        alloc.remove_attr(FROM_SOURCE);
    }
    Ok(())
}

fn decompose<'c>(context: &'c Context, module: Op<'c>) -> Result<(), Stuck<'c>> {
    let mut composites = module.walk();
    composites.retain(|op| COMPOSITES.contains(&op.name()));
    if composites.is_empty() {
        return Ok(());
    }
    if let Some(&op) = composites.iter().find(|op| op.results().is_empty()) {
        return Err(Stuck::At(
            op,
            format!("MLIR can lower `{}` only on tensors", op.name()),
        ));
    }
    let script = Module::parse(context, DECOMPOSE).ok_or(Failed)?;
    let b = Builder::at_end(context, module.body(), module.location());
    b.clone_op(Op::from(&script), &mut ValueMap::default());
    module.run_pipeline("transform-interpreter")?;
    module
        .find_all("builtin.module")
        .into_iter()
        .skip(1)
        .for_each(Op::erase);
    Ok(())
}

/// Frees a buffer at the end of its block, unless it may be used after that.
///
/// Upstream's deallocation refuses a module that frees anything itself, and carries flags of
/// ownership through loops.
fn free_if_local<'c>(context: &'c Context, alloc: Op<'c>) -> Option<()> {
    let block = alloc.block()?;
    let end = block.terminator()?;
    let buffers = |op: Op<'c>| {
        let results = op.results().into_iter();
        results.filter(|result| result.ty().is_mem_ref() || result.ty().is_unranked_mem_ref())
    };
    let (mut aliases, mut visited) = (vec![alloc.result(0)], 0);
    while let Some(&alias) = aliases.get(visited) {
        visited += 1;
        for user in alias.users() {
            let is_kept = user.is("memref.extract_aligned_pointer_as_index")
                || matches!(user.name(), "memref.store" | "affine.store")
                    && user.operand(0) == alias;
            if is_kept || user.is("memref.dealloc") || user.ancestor_in(block)? == end {
                return None;
            }
            // What is yielded comes out of the parent.
            let is_yield = user.block()?.terminator() == Some(user);
            for result in buffers(if is_yield { user.parent()? } else { user }) {
                if !aliases.contains(&result) {
                    aliases.push(result);
                }
            }
        }
    }
    let b = Builder::before(context, end).at(alloc.location());
    b.op("memref.dealloc").operands(&aliases[..1]).build();
    Some(())
}
