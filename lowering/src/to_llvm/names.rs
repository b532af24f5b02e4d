//! Keeps the source's names from displacing those of the C library and the runtime.
//!
//! Lowering calls `malloc` or `tanh` by name, and would take a function of the source for it. So the
//! source's definitions get other names first, and only the public ones get theirs back.

use crate::device_entry::is_public;
use crate::symbols::{self, SOURCE_NAME};
use polyacc_dialects::prelude::*;
use std::collections::{HashMap, HashSet};

const INTERFACE: &str = "_mlir_ciface_";
const LINKAGE: &str = "llvm.linkage";

/// Each old name, and the new one.
pub type Renamed = HashMap<String, String>;

/// Gives each function and global that `module` defines a name that no C library has. It suits code
/// that is called through a trampoline, and so need export no name of the source.
pub fn rename_definitions<'c>(context: &'c Context, module: Op<'c>) -> Renamed {
    rename(context, module, |_| true)
}

/// Renames the private definitions for good, and gives them internal linkage.
pub(super) fn hide_private<'c>(context: &'c Context, module: Op<'c>) -> Renamed {
    // Polygeist says in so many words which of its functions are external.
    let is_external =
        |op: Op| (op.attr(LINKAGE)).is_some_and(|it| it.to_string().contains("external"));
    let is_hidden = |op: Op| !is_public(op) && !is_external(op);
    let internal = Attribute::parse(context, "#llvm.linkage<internal>").expect("it is a linkage");
    for op in module.body().ops() {
        if op.is("func.func") && is_definition(op) && is_hidden(op) {
            op.set_attr(LINKAGE, internal);
        }
    }
    rename(context, module, is_hidden)
}

/// Gives the public definitions their names back, in a module that is now in the LLVM dialect, and so
/// too each C interface.
pub(super) fn restore<'c>(
    context: &'c Context,
    module: Op<'c>,
    public: &Renamed,
    private: &Renamed,
) -> Result<(), Failed> {
    let b = Builder::at_end(context, module.body(), module.location());
    let ops = module.body().ops();
    let named: HashMap<_, _> = (ops.iter())
        .filter_map(|&op| Some((op.string("sym_name")?, op)))
        .collect();
    let mut names = Renamed::from_iter(public.iter().map(|(old, new)| (new.clone(), old.clone())));
    let mut outcome = Ok(());
    for op in ops {
        op.remove_attr(SOURCE_NAME);
        let Some(name) = op.string("sym_name").and_then(|name| names.get(name)) else {
            continue;
        };
        if named.contains_key(&**name) {
            outcome = Err(op.error(displaces(name)));
        } else if op.is("llvm.func") {
            // LLVM must not take it for the C function that it knows by that name.
            let mut passed = op.array_attr("passthrough").unwrap_or_default();
            passed.push(b.string_attr("nobuiltin"));
            op.set_attr("passthrough", b.array_attr(&passed));
        }
    }
    for (old, new) in public.iter().chain(private) {
        let [old, new] = [old, new].map(|name| format!("{INTERFACE}{name}"));
        if !named.contains_key(&*old) {
            names.insert(new, old);
        }
    }
    symbols::rename_all(b, module, &names);
    outcome
}

/// The error for a public definition whose name the compiled code needs for something else.
pub fn displaces(name: &str) -> String {
    format!(
        "a public `{name}` would displace the library function of that name, which the compiled code \
         needs; rename it, or make it private"
    )
}

/// Whether `op` defines a function or a global.
fn is_definition(op: Op) -> bool {
    op.is("func.func") && op.entry(0).is_some()
        || op.is("memref.global") && op.has_attr("initial_value")
}

/// Leaves alone what has been renamed before.
fn rename<'c>(context: &'c Context, module: Op<'c>, is_wanted: impl Fn(Op) -> bool) -> Renamed {
    let b = Builder::at_end(context, module.body(), module.location());
    let ops = module.body().ops();
    let names = ops.iter().filter_map(|op| op.string("sym_name"));
    let mut taken: HashSet<_> = names.map(String::from).collect();
    let mut renamed = Renamed::new();
    for op in ops {
        if let Some(old) = op.string("sym_name")
            && is_definition(op)
            && is_wanted(op)
            && !op.has_attr(SOURCE_NAME)
        {
            let mut new = format!("{old}.local");
            while !taken.insert(new.clone()) {
                new.push('_');
            }
            op.set_attr(SOURCE_NAME, b.string_attr(old));
            renamed.insert(old.into(), new);
        }
    }
    symbols::rename_all(b, module, &renamed);
    renamed
}
