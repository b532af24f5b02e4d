//! The source's public names in an object that others link, beside the C library and the runtime.

use std::collections::HashSet;

use libloading::os::unix::Library;
use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget};
use polyacc_dialects::prelude::*;
use polyacc_lowering::displaces;

use crate::error::{Error, Result};
use crate::unit::Unit;

/// The names that the runtime defines or takes from the system, one on each line.
const RUNTIME_NAMES: &str = include_str!(concat!(env!("OUT_DIR"), "/runtime.names"));

/// Makes the source's calls reach the source's functions, whatever else in the process has their names.
pub(crate) fn bind_functions(unit: &Unit) {
    for (_, op) in exported(unit).filter(|(_, op)| op.is("llvm.func")) {
        op.set_attr("dso_local", Attribute::unit(unit.context()));
    }
}

/// Makes the code reach its own global where libc has something of the same name, such as `gamma` or
/// `index`. Under `dlopen` it would get libc's. Any other global stays open to the dynamic linker,
/// which moves it into a program that uses it.
pub(crate) fn protect_globals(unit: &Unit) {
    /// LLVM's number for that visibility.
    const PROTECTED: i64 = 2;
    // SAFETY: every process has these loaded. A search in libm goes on in libc.
    let system = unsafe { Library::new("libm.so.6") };
    let is_taken = |name: &str| {
        // SAFETY: the address is not used.
        let lookup = |system: &Library| unsafe { system.get::<*const u8>(name.as_bytes()) }.is_ok();
        system.as_ref().is_ok_and(lookup)
    };
    for (name, op) in exported(unit) {
        if op.is("llvm.mlir.global") && is_taken(name) {
            let b = Builder::before(unit.context(), op);
            op.set_attr("visibility_", b.i64_attr(PROTECTED));
        }
    }
}

/// Lets the code call a runtime in another shared library, which a hidden declaration cannot reach.
pub(crate) fn import_runtime(unit: &Unit) {
    /// LLVM's number for that visibility.
    const DEFAULT: i64 = 0;
    for op in unit.op().find_all("llvm.func") {
        if op.entry(0).is_none() {
            let b = Builder::before(unit.context(), op);
            op.set_attr("visibility_", b.i64_attr(DEFAULT));
        }
    }
}

/// Refuses a public name that the runtime needs, or that `object` calls in place of an instruction.
/// `unit` is what it was made from, after [`bind_functions`].
pub(crate) fn check_exports(unit: &Unit, object: &[u8]) -> Result<()> {
    let file = object::File::parse(object).map_err(|error| Error::Host(error.to_string()))?;
    // The source's own calls are bound inside the object, so only LLVM's are left to the linker.
    let relocations = file.sections().flat_map(|section| section.relocations());
    let mut needed: HashSet<_> = relocations
        .filter_map(
            |(_, relocation)| match (relocation.kind(), relocation.target()) {
                (RelocationKind::PltRelative, RelocationTarget::Symbol(index)) => {
                    file.symbol_by_index(index).ok()?.name().ok()
                }
                _ => None,
            },
        )
        .collect();
    let calls_runtime = RUNTIME_NAMES
        .lines()
        .any(|name| is_own(name) && needed.contains(name));
    needed.extend(
        RUNTIME_NAMES
            .lines()
            .filter(|name| calls_runtime || is_own(name)),
    );
    match exported(unit).find(|(name, _)| needed.contains(name)) {
        Some((name, op)) => Err(unit.error_at(op, displaces(name))),
        None => Ok(()),
    }
}

/// Whether `name` is of the runtime's C interface.
fn is_own(name: &str) -> bool {
    name.starts_with("polyacc_") || name == "memrefCopy"
}

/// The external definitions of a unit in the LLVM dialect.
fn exported<'u>(unit: &'u Unit) -> impl Iterator<Item = (&'u str, Op<'u>)> {
    let is_defined = |op: &Op| op.entry(0).is_some() || op.has_attr("value");
    let is_external =
        |op: &Op| (op.attr("linkage")).is_some_and(|it| it.to_string().contains("<external>"));
    let ops = unit.op().body().ops().into_iter();
    ops.filter(is_defined)
        .filter(is_external)
        .filter_map(|op| Some((op.string("sym_name")?, op)))
}
