//! `polyacc-to-llvm`: sessions become calls of the runtime, and then the whole host program
//! becomes the LLVM dialect, by upstream's passes.

mod data;
mod sessions;
mod stock;

pub(crate) use stock::first_unlowered;
pub use stock::stock_pipeline;

use crate::{Options, obstacles, symbols};
use polyacc_dialects::prelude::*;
use std::collections::HashSet;

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    symbols::flatten(context, module);
    sessions::lower(context, module)?;
    if options.c_interface {
        request_c_interfaces(context, module);
    }
    crate::to_cubin::lower_is_normal(context, module);
    obstacles::lower(context, module, options.only.as_deref(), stock::lower)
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
        let is_public = function
            .string("sym_visibility")
            .is_none_or(|visibility| visibility == "public");
        let interface = format!(
            "_mlir_ciface_{}",
            function.string("sym_name").unwrap_or_default()
        );
        if is_public && function.entry(0).is_some() && !names.contains(&*interface) {
            function.set_attr("llvm.emit_c_interface", Attribute::unit(context));
        }
    }
}
