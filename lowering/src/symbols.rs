//! The functions and globals of a host program, and which of them use which.

use polyacc_dialects::prelude::*;
use std::collections::{BTreeSet, HashMap, HashSet};

/// The attributes through which host operations name a function or a global.
const SYMBOL_USES: [&str; 5] = ["callee", "value", "name", "global", "global_name"];

/// The attribute in which a renamed definition keeps its name, for messages.
pub(crate) const SOURCE_NAME: &str = "polyacc.source_name";

/// Moves the contents of nested modules into `module`, since an object file has one name space.
/// A definition whose name is taken gets a number; a repeated declaration is dropped.
pub(crate) fn flatten<'c>(context: &'c Context, module: Op<'c>) {
    let names_in = |module: Op<'c>| {
        module
            .body()
            .ops()
            .into_iter()
            .filter(|op| !op.is("builtin.module"))
            .filter_map(|op| op.string("sym_name"))
    };
    let mut taken: HashSet<_> = names_in(module).map(String::from).collect();
    for nested in module
        .body()
        .ops()
        .into_iter()
        .filter(|op| op.is("builtin.module"))
    {
        flatten(context, nested);
        if let Some(mark) = nested.attr("gpu.container_module") {
            module.set_attr("gpu.container_module", mark);
        }
        let own: HashSet<_> = names_in(nested).collect();
        for op in nested.body().ops() {
            let Some(name) = op
                .string("sym_name")
                .filter(|&name| !taken.insert(name.into()))
            else {
                continue;
            };
            if op.has_attr("function_type") && op.entry(0).is_none() {
                op.erase();
                continue;
            }
            let mut numbered = (1..).map(|number| format!("{name}_{number}"));
            let fresh =
                numbered.find(|fresh| !own.contains(&**fresh) && taken.insert(fresh.clone()));
            rename(
                Builder::before(context, nested),
                nested,
                op,
                &fresh.expect("few names are taken"),
            );
        }
        for op in nested.body().ops() {
            op.move_before(nested);
        }
        nested.erase();
    }
}

fn rename<'c>(b: Builder<'c>, module: Op<'c>, definition: Op<'c>, new: &str) {
    let old = definition.string("sym_name").unwrap_or_default();
    if definition
        .string("sym_visibility")
        .is_none_or(|visibility| visibility == "public")
    {
        definition.warning(format_args!(
            "another module has a `{old}` too, so this one is compiled as `{new}`"
        ));
    }
    rename_all(b, module, &HashMap::from([(old.into(), new.into())]));
}

/// Renames symbols of `module` and their uses, in one walk. `names` maps old to new.
pub(crate) fn rename_all<'c>(b: Builder<'c>, module: Op<'c>, names: &HashMap<String, String>) {
    if names.is_empty() {
        return;
    }
    for op in module.body().ops() {
        if let Some(new) = op.string("sym_name").and_then(|old| names.get(old)) {
            op.set_attr("sym_name", b.string_attr(new));
        }
    }
    for user in module.walk() {
        for attribute in SYMBOL_USES {
            if let Some([root, nested @ ..]) = user.symbol(attribute).as_deref()
                && let Some(new) = names.get(*root)
            {
                user.set_attr(attribute, b.symbol_attr(new, nested));
            }
        }
    }
}

/// What the source calls the symbol that `op` defines.
pub(crate) fn source_name(op: Op<'_>) -> Option<&str> {
    op.string(SOURCE_NAME).or(op.string("sym_name"))
}

/// For each operation, the positions of itself and of the symbols that it uses, however indirectly.
pub(crate) fn needs(ops: &[Op]) -> Vec<BTreeSet<usize>> {
    let named = ops
        .iter()
        .enumerate()
        .filter_map(|(position, op)| Some((op.string("sym_name")?, position)));
    let positions: HashMap<_, _> = named.collect();
    let uses = Vec::from_iter(ops.iter().map(|op| {
        let symbols = op
            .walk()
            .into_iter()
            .flat_map(|user| SYMBOL_USES.map(|name| user.symbol(name)))
            .flatten();
        BTreeSet::from_iter(symbols.filter_map(|symbol| positions.get(symbol[0]).copied()))
    }));
    let closure = |start| {
        let (mut needed, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(position) = pending.pop() {
            if needed.insert(position) {
                pending.extend(&uses[position]);
            }
        }
        needed
    };
    (0..ops.len()).map(closure).collect()
}
