//! `polyacc-prepare`: takes a file as its producer wrote it to one module that works on buffers.
//!
//! Nothing here is an optimisation, so the result also serves as the reference for a program's
//! meaning.

mod deallocation;
mod foreign;
mod fp8;
mod hidden;
mod indexing;
mod tensors;

use crate::obstacles::{self, Step, Stuck};
use crate::schedule::allows_cuts;
use crate::{Options, symbols};
use polyacc_dialects::ir::{missing_resource, strides};
use polyacc_dialects::prelude::*;

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    tidy(context, module);
    let has_work = |op| {
        foreign::is_foreign(op)
            || tensors::has_tensors(op)
            || fp8::computes(op)
            || elided(op).is_some()
    };
    if module.walk().into_iter().any(has_work) || has_folded_layouts(module) {
        let step = if allows_cuts(options) {
            to_buffers::<true> as Step
        } else {
            to_buffers::<false>
        };
        obstacles::lower(context, module, options.only.as_deref(), step)?;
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

fn to_buffers<const CUTS: bool>(module: Op) -> Result<(), Stuck> {
    let context = module.location().context();
    // SAFETY: the context outlives its module.
    let context = unsafe { context.to_ref() };
    if let Some((op, name)) = module
        .walk()
        .into_iter()
        .find_map(|op| Some((op, elided(op)?)))
    {
        let reason = format!(
            "the file does not hold the data of the resource `{}`. Export it again with its weights: print it without \
             `--mlir-elide-elementsattrs-if-larger` or `large_elements_limit`, or save it as bytecode",
            name.escape_debug()
        );
        return Err(Stuck::At(op, reason));
    }
    if let Some(op) = module
        .walk()
        .into_iter()
        .find(|&op| foreign::is_foreign(op))
    {
        let reason = format!("`{}` is of a dialect that MLIR 22 does not have", op.name());
        return Err(Stuck::At(op, reason));
    }
    if module.walk().into_iter().any(tensors::has_tensors) {
        tensors::bufferize(context, module, CUTS)?;
    }
    fp8::expand(context, module)?;
    if has_folded_layouts(module) {
        module.run_pipeline("normalize-memrefs")?;
    }
    Ok(())
}

/// The resource that `op` takes a constant from, if the printer has left that out.
fn elided(op: Op) -> Option<String> {
    let mut values = ["value", "values", "initial_value"]
        .into_iter()
        .filter_map(|name| op.attr(name));
    values.find_map(missing_resource)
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
