//! Picks the function to verify.

use std::cmp::Reverse;

use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;

use crate::error::Result;
use crate::signature::Signature;
use crate::unit::{Function, Unit};

/// The name of the function `named`, or else of the likeliest kernel.
pub(super) fn choose(unit: &Unit, named: Option<&str>) -> Result<String> {
    let function = match named {
        Some(name) => unit.function(name)?,
        None => (unit
            .functions()
            .min_by_key(|function| Reverse(merit(*function))))
        .ok_or_else(|| unit.error_at(unit.op(), "the file defines no function"))?,
    };
    Ok(function.name.to_owned())
}

pub(super) fn signature(unit: &Unit, entry: &str) -> Result<Signature> {
    let function = unit.function(entry)?;
    Signature::of(function.op).map_err(|r#type| {
        let message = format!("cannot verify '{}': it takes or returns {type}, but only scalars, and ranked tensors and strided memrefs of them, can be made up and compared", function.name);
        unit.error_at(function.op, message)
    })
}

/// Producers write kernels in affine or linalg, and the code that sets them up mostly in scf.
fn merit(function: Function) -> impl Ord {
    let has_answer = Signature::of(function.op).is_ok_and(|signature| {
        !signature.results.is_empty()
            || signature
                .arguments
                .iter()
                .any(|argument| argument.shape.is_some())
    });
    let depth = |dialects: &[&str]| {
        let loops = |op: Op| {
            if dialects.contains(&op.dialect()) {
                loops_of(op)
            } else {
                0
            }
        };
        let nest = |op: Op| loops(op) + op.ancestors().map(loops).sum::<usize>();
        function.op.walk().into_iter().map(nest).max()
    };
    (
        has_answer,
        function.is_public,
        depth(&["affine", "linalg", "tosa"]),
        depth(&["affine", "linalg", "tosa", "scf"]),
    )
}

/// About how many nested loops `op` stands for.
fn loops_of(op: Op) -> usize {
    match op.name() {
        "affine.for" | "scf.for" => 1,
        "affine.parallel" | "scf.parallel" => op.body().arguments().len(),
        _ if matches!(op.dialect(), "linalg" | "tosa") => {
            let ranks = op
                .operands()
                .into_iter()
                .filter_map(|operand| shape(operand.ty()));
            ranks.map(|sizes| sizes.len()).max().unwrap_or(0)
        }
        _ => 0,
    }
}
