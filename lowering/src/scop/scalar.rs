//! The expression that a statement writes.

use polyacc_dialects::prelude::*;
use polyacc_polyhedral::{Function, Input, Scalar};

use super::accesses;

/// A value that is used twice is there twice, so an expression can be far larger than its statement.
const MAX_NODES: usize = 128;

/// `None` unless `statement` is straight-line code with one write.
pub(super) fn written(statement: Op) -> Option<Scalar> {
    let all = accesses(statement);
    let [write] = Vec::from_iter(all.iter().filter(|own| own.is("polyacc.write")))[..] else {
        return None;
    };
    let is_plain = statement
        .body()
        .ops()
        .iter()
        .all(|op| op.regions().is_empty());
    is_plain.then(|| expression(write.operand(0), statement, &all, &mut (0..MAX_NODES)))?
}

fn expression<'c>(
    value: Value<'c>,
    statement: Op<'c>,
    accesses: &[Op<'c>],
    nodes: &mut std::ops::Range<usize>,
) -> Option<Scalar> {
    nodes.next()?;
    let Some(op) = value.defining_op() else {
        let counter = statement
            .body()
            .arguments()
            .iter()
            .position(|&own| own == value)?;
        return Some(Scalar::Leaf(Input::Counter(counter)));
    };
    if let Some(position) = accesses.iter().position(|&own| own == op) {
        return Some(Scalar::Leaf(Input::Read(position)));
    }
    let attributes = op
        .attrs()
        .into_iter()
        .map(|(name, own)| format!("{name} = {own}"));
    let attributes = Vec::from_iter(attributes).join(", ");
    let function = match op.name() {
        "arith.constant" if attributes.starts_with("value = 0.000000e+00 ") => Function::Zero,
        "arith.addf" => Function::Add,
        "arith.subf" => Function::Subtract,
        "arith.mulf" => Function::Multiply,
        "arith.divf" => Function::Divide,
        "math.exp" => Function::Exp,
        "arith.extf" | "arith.truncf" => Function::Convert,
        name if op.results().len() == 1 => {
            Function::Other(format!("{name} {attributes} {}", value.ty()))
        }
        _ => return None,
    };
    let operands = op
        .operands()
        .into_iter()
        .map(|own| expression(own, statement, accesses, nodes));
    Some(Scalar::Apply(function, operands.collect::<Option<_>>()?))
}
