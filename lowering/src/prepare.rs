//! `polyacc-prepare`: takes a file as its producer wrote it to one module that works on buffers.
//!
//! Nothing here is an optimisation, so the result also serves as the reference for a program's
//! meaning.

mod deallocation;
mod foreign;
mod hidden;
mod tensors;

use crate::obstacles::{self, Stuck};
use crate::{Options, symbols};
use polyacc_dialects::ir::strides;
use polyacc_dialects::prelude::*;

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    tidy(context, module);
    let has_work = |op| foreign::is_foreign(op) || tensors::has_tensors(op);
    if module.walk().into_iter().any(has_work) || has_folded_layouts(module) {
        obstacles::lower(context, module, options.only.as_deref(), to_buffers)?;
    }
    Ok(())
}

/// The part of `polyacc-prepare` that cannot fail: drops, with a warning, what other tools left in
/// `module` for themselves, and moves the contents of nested modules into it.
pub fn tidy<'c>(context: &'c Context, module: Op<'c>) {
    foreign::drop_scripts(module);
    foreign::drop_attributes(context, module);
    symbols::flatten(context, module);
}

fn to_buffers(module: Op) -> Result<(), Stuck> {
    if let Some(op) = module
        .walk()
        .into_iter()
        .find(|&op| foreign::is_foreign(op))
    {
        let reason = format!("`{}` is of a dialect that MLIR 22 does not have", op.name());
        return Err(Stuck::At(op, reason));
    }
    if module.walk().into_iter().any(tensors::has_tensors) {
        tensors::bufferize(module)?;
    }
    if has_folded_layouts(module) {
        module.run_pipeline("normalize-memrefs")?;
    }
    Ok(())
}

/// Whether some memref has a layout that no strides describe, such as a tiling, and none has a
/// strided one. `normalize-memrefs` would rewrite those too, and so change how they are passed.
fn has_folded_layouts(module: Op) -> bool {
    let types = module.walk().into_iter().flat_map(defined_types);
    let laid_out = types.filter(|&ty| {
        MemRefType::try_from(ty).is_ok_and(|memref| !polyacc_dialects::ir::is_identity(memref))
    });
    let mut laid_out = laid_out.peekable();
    laid_out.peek().is_some() && laid_out.all(|ty| strides(ty).is_none())
}

/// The types of the results of `op` and of the arguments of its blocks.
fn defined_types(op: Op<'_>) -> impl Iterator<Item = Type<'_>> {
    let arguments = op.blocks().into_iter().flat_map(Block::arguments);
    op.results().into_iter().chain(arguments).map(Value::ty)
}
