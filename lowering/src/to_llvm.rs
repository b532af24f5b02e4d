//! `polyacc-to-llvm`: sessions become calls of the runtime, and then the whole host program
//! becomes the LLVM dialect, by upstream's passes.

mod allocations;
mod constants;
mod data;
mod entries;
mod names;
mod outline;
mod sessions;
mod stock;

pub use names::{Renamed, displaces, rename_definitions};
pub(crate) use stock::first_unlowered;
pub use stock::lower_as_stock;

use crate::device_entry::is_public;
use crate::{Options, obstacles, symbols};
use polyacc_dialects::prelude::*;
use std::collections::HashSet;

/// LLVM's number for hidden visibility. A library's calls then bind to the runtime that it was
/// linked with, even if another library in the process has another release of it.
const HIDDEN: i64 = 1;

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    symbols::flatten(context, module);
    if options.c_interface {
        request_c_interfaces(context, module);
    }
    let private = names::hide_private(context, module);
    let entries = entries::Entries::find(module)?;
    let allocations = allocations::Allocations::find(module, options);
    let public = rename_definitions(context, module);
    let ranges = outline::Ranges::mark(context, module);
    let constants = sessions::lower(context, module, options.unwind)?;
    ranges.outline(context, module);
    crate::parts::lower_views(context, module)?;
    crate::to_cubin::lower_is_normal(context, module);
    obstacles::lower(context, module, options.only.as_deref(), stock::lower)?;
    if let Some(table) = constants {
        table.define(context, module);
    }
    names::restore(context, module, &public, &private)?;
    allocations.track(context, module);
    allocations.redirect(context, module);
    entries.define(context, module);
    Ok(())
}

fn call<'c>(b: Builder<'c>, callee: &str, arguments: &[Value<'c>], results: &[Type<'c>]) -> Op<'c> {
    (b.op("llvm.call").segments(&[arguments, &[]]))
        .attr("callee", b.symbol_attr(callee, &[]))
        .attr("op_bundle_sizes", b.i32_array_attr(&[]))
        .results(results)
        .build()
}

/// Declares a function of the runtime.
fn declare<'c>(b: Builder<'c>, name: &str, ty: Type<'c>) {
    (b.op("llvm.func").string("sym_name", name))
        .attr("function_type", b.type_attr(ty))
        .attr("visibility_", b.i64_attr(HIDDEN))
        .regions(1)
        .build();
}

fn is_equal<'c>(b: Builder<'c>, left: Value<'c>, right: Value<'c>) -> Value<'c> {
    const EQUAL: i64 = 0;
    let compare = b.op("llvm.icmp").operands(&[left, right]);
    compare
        .attr("predicate", b.i64_attr(EQUAL))
        .value(b.int_type(1))
}

/// On a declaration the attribute would mean something else: that only the interface exists.
fn request_c_interfaces<'c>(context: &'c Context, module: Op<'c>) {
    let names: HashSet<_> = module
        .body()
        .ops()
        .iter()
        .filter_map(|op| op.string("sym_name"))
        .collect();
    for function in module.find_all("func.func") {
        let interface = format!(
            "_mlir_ciface_{}",
            function.string("sym_name").unwrap_or_default()
        );
        if is_public(function) && function.entry(0).is_some() && !names.contains(&*interface) {
            function.set_attr("llvm.emit_c_interface", Attribute::unit(context));
        }
    }
}
