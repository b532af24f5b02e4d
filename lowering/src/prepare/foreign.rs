//! What belongs to other tools: operations, attributes and transform scripts.

use melior::ir::AttributeLike;
use melior::ir::attribute::ArrayAttribute;
use mlir_sys::*;
use polyacc_dialects::prelude::*;
use std::collections::HashSet;

/// Whether `op` is of a dialect that is not registered.
pub(super) fn is_foreign(op: Op) -> bool {
    let op = melior::ir::OperationRef::from(op);
    // SAFETY: the operation is alive. Only one that is not registered has a null identifier.
    unsafe { mlirOperationGetTypeID(op.to_raw()).ptr.is_null() }
}

/// Drops transform scripts, which say how to compile a program and are no part of it.
pub(super) fn drop_scripts(module: Op) {
    for op in module.body().ops() {
        if op.is("builtin.module") {
            drop_scripts(op);
        } else if op.dialect() == "transform" && !op.is_used() {
            op.warning("dropping this transform script: polyacc does not apply it");
            op.erase();
        }
    }
}

/// Drops the attributes of foreign dialects and the data layouts of modules, with one warning for
/// each name.
pub(super) fn drop_attributes<'c>(context: &'c Context, module: Op<'c>) {
    let mut warned = HashSet::new();
    for op in module.walk().into_iter().filter(|&op| !is_foreign(op)) {
        let mut keeps = |name: &str, value: Attribute| {
            let reason = if is_layout(name) && op.is("builtin.module") {
                "polyacc uses the data layout of the host"
            } else if has_foreign_prefix(context, name) || holds_opaque(value.to_raw()) {
                "it is of a dialect that MLIR 22 does not have"
            } else {
                return true;
            };
            if warned.insert(name.to_owned()) {
                op.warning(format_args!("dropping the attribute `{name}`: {reason}"));
            }
            false
        };
        for (name, value) in op.discardable_attrs() {
            if !keeps(name, value) {
                op.remove_attr(name);
            }
        }
        for list in ["arg_attrs", "res_attrs"] {
            let Some(dictionaries) = op.array_attr(list) else {
                continue;
            };
            let kept = dictionaries
                .into_iter()
                .map(|dictionary| retain(context, dictionary, &mut keeps));
            let kept = Vec::from_iter(kept);
            op.set_attr(list, ArrayAttribute::new(context, &kept));
        }
    }
}

/// The layout could give `index` another width than the runtime's and the caller's.
fn is_layout(name: &str) -> bool {
    name == "dlti.dl_spec"
}

fn has_foreign_prefix(context: &Context, name: &str) -> bool {
    name.split_once('.').is_some_and(|(dialect, _)| {
        let dialect = melior::StringRef::new(dialect).to_raw();
        // SAFETY: the context and the name are alive. An unknown name gives null.
        unsafe {
            mlirContextGetOrLoadDialect(context.to_raw(), dialect)
                .ptr
                .is_null()
        }
    })
}

/// The parser keeps an attribute or a type of an unknown dialect as opaque text.
fn holds_opaque(value: MlirAttribute) -> bool {
    // SAFETY: each attribute is taken apart as what it was found to be, within its length.
    unsafe {
        if mlirAttributeIsAArray(value) {
            (0..mlirArrayAttrGetNumElements(value))
                .any(|position| holds_opaque(mlirArrayAttrGetElement(value, position)))
        } else if mlirAttributeIsAType(value) {
            mlirTypeIsAOpaque(mlirTypeAttrGetValue(value))
        } else {
            mlirAttributeIsAOpaque(value)
                || entries(value).any(|entry| holds_opaque(entry.attribute))
        }
    }
}

/// The entries of `value`, if it is a dictionary.
fn entries(value: MlirAttribute) -> impl Iterator<Item = MlirNamedAttribute> {
    // SAFETY: only a dictionary is asked for its entries, and within its length.
    unsafe {
        let count =
            mlirAttributeIsADictionary(value).then(|| mlirDictionaryAttrGetNumElements(value));
        (0..count.unwrap_or(0)).map(move |position| mlirDictionaryAttrGetElement(value, position))
    }
}

/// The dictionary with the entries of `dictionary` that `keeps` accepts.
fn retain<'c>(
    context: &'c Context,
    dictionary: Attribute<'c>,
    keeps: &mut impl FnMut(&str, Attribute) -> bool,
) -> Attribute<'c> {
    // SAFETY: names and attributes live as long as their context.
    unsafe {
        let kept = Vec::from_iter(entries(dictionary.to_raw()).filter(|entry| {
            let name = melior::StringRef::from_raw(mlirIdentifierStr(entry.name));
            keeps(
                name.as_str().unwrap_or_default(),
                Attribute::from_raw(entry.attribute),
            )
        }));
        let count = kept.len() as isize;
        Attribute::from_raw(mlirDictionaryAttrGet(
            context.to_raw(),
            count,
            kept.as_ptr(),
        ))
    }
}
