//! The functions that a source offers to callers, and which arguments they write to.

use std::collections::{HashMap, HashSet};

use melior::ir::OperationRef;
use mlir_sys::{
    mlirArrayAttrGetElement, mlirArrayAttrGetNumElements, mlirLinalgGetIndexingMapsAttribute,
};
use polyacc_call::abi::{Dimension, Parameter};
use polyacc_dialects::affine::{Expr, Map};
use polyacc_dialects::prelude::*;

use crate::signature::Signature;
use crate::unit::{Function, Unit};

/// Operations that only read their memrefs.
#[rustfmt::skip]
const READERS: [&str; 9] = [
    "affine.load", "affine.prefetch", "affine.vector_load", "memref.dim", "memref.load",
    "memref.prefetch", "memref.rank", "vector.load", "vector.transfer_read",
];

/// Operations whose result shows the elements of their operand.
#[rustfmt::skip]
const VIEWS: [&str; 8] = [
    "memref.assume_alignment", "memref.cast", "memref.collapse_shape", "memref.expand_shape",
    "memref.reinterpret_cast", "memref.subview", "memref.transpose", "memref.view",
];

/// A function as its callers see it, after `polyacc-prepare`.
pub(crate) struct Export {
    pub name: String,
    pub signature: Signature,
    /// For each argument, whether it is an array that the function may write to.
    pub written: Vec<bool>,
    /// Sizes that must be equal for the function to be defined.
    pub equal_sizes: Vec<[Dimension; 2]>,
}

impl Export {
    /// Fails with the first type that cannot cross a call.
    pub fn of(unit: &Unit, function: Function) -> Result<Self, String> {
        let signature = Signature::of(function.op)?;
        let is_written = |(position, parameter): (usize, &Parameter)| {
            parameter.shape.is_some()
                && function
                    .op
                    .argument_attr(position, "llvm.readonly")
                    .is_none()
                && may_write(unit, function.op.body().argument(position))
        };
        let written = signature
            .arguments
            .iter()
            .enumerate()
            .map(is_written)
            .collect();
        Ok(Self {
            name: function.name.to_owned(),
            signature,
            written,
            equal_sizes: equal_sizes(function.op),
        })
    }
}

/// The public functions that `language` can call. `check` says why it cannot, which is a warning.
pub(crate) fn exports(
    unit: &Unit,
    language: &str,
    check: impl Fn(&Export) -> Result<(), String>,
) -> Vec<Export> {
    let public = unit.functions().filter(|function| function.is_public);
    let callable = public.filter_map(|function| {
        let export = Export::of(unit, function)
            .map_err(|r#type| format!("it takes or returns {type}"))
            .and_then(|export| check(&export).map(|()| export));
        let warn = |reason: &String| {
            unit.warn(
                function.op,
                format!("this function gets no {language} interface: {reason}"),
            );
        };
        export.inspect_err(warn).ok()
    });
    callable.collect()
}

/// Whether `name` has only the letters that both C and Rust allow, after a prefix.
pub(crate) fn is_word(name: &str) -> bool {
    !name.is_empty()
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub(crate) fn is_identifier(name: &str) -> bool {
    is_word(name) && !name.starts_with(|first: char| first.is_ascii_digit())
}

/// The sizes of arguments that one loop runs over, in a `linalg` operation that every call reaches.
fn equal_sizes(function: Op) -> Vec<[Dimension; 2]> {
    let (arguments, mut pairs) = (function.body().arguments(), Vec::new());
    for op in function.body().ops() {
        let mut first_of_loop = HashMap::new();
        for (operand, map) in op.operands().into_iter().zip(indexing_maps(op)) {
            let Some(argument) = arguments.iter().position(|own| *own == operand) else {
                continue;
            };
            for (axis, subscript) in map.results.iter().enumerate() {
                let Expr::Input(counter) = *subscript else {
                    continue;
                };
                let size = Dimension { argument, axis };
                let pair = [*first_of_loop.entry(counter).or_insert(size), size];
                if pair[0] != size && !pairs.contains(&pair) {
                    pairs.push(pair);
                }
            }
        }
    }
    pairs
}

/// One for each operand of a structured operation, and none for any other.
fn indexing_maps(op: Op) -> Vec<Map> {
    // SAFETY: the operation is alive. The result is null, or an array in its context.
    unsafe {
        let maps = mlirLinalgGetIndexingMapsAttribute(OperationRef::from(op).to_raw());
        let count =
            Attribute::from_option_raw(maps).map_or(0, |_| mlirArrayAttrGetNumElements(maps));
        let read =
            |position| Map::read(Attribute::from_raw(mlirArrayAttrGetElement(maps, position)));
        (0..count).map_while(read).collect()
    }
}

/// Follows `array` through views and calls. Any use that is not known to be a read counts.
fn may_write<'u>(unit: &'u Unit, array: Value<'u>) -> bool {
    let (mut seen, mut pending) = (HashSet::new(), vec![array]);
    while let Some(array) = pending.pop() {
        if !seen.insert(array) {
            continue;
        }
        for user in array.users() {
            let callee = || unit.function(user.symbol("callee")?[0]).ok();
            if VIEWS.contains(&user.name()) {
                pending.push(user.result(0));
            } else if let Some(callee) = user.is("func.call").then(callee).flatten() {
                let passed = user
                    .operands()
                    .into_iter()
                    .zip(callee.op.body().arguments());
                pending
                    .extend(passed.filter_map(|(given, taken)| (given == array).then_some(taken)));
            } else if !only_reads(user, array) {
                return true;
            }
        }
    }
    false
}

fn only_reads<'c>(user: Op<'c>, array: Value<'c>) -> bool {
    match user.name() {
        "memref.copy" | "linalg.broadcast" | "linalg.map" | "linalg.transpose" => {
            user.operands().last() != Some(&array)
        }
        "linalg.reduce" => !user.operands()[user.operands().len() / 2..].contains(&array),
        _ if user.dialect() == "linalg" && user.has_attr("operandSegmentSizes") => {
            matches!(&user.operand_segments()[..], [_, outputs] if !outputs.contains(&array))
        }
        name => READERS.contains(&name),
    }
}
