//! Recognises the sums of products that tensor cores can do.

use crate::scop::{accessed_type, accesses};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::{Precision, SumOfProducts};

/// One product that a statement adds to its accumulator.
pub(crate) struct Term<'c> {
    pub negated: bool,
    pub factors: Vec<Value<'c>>,
}

/// The terms of `accumulator ± a * b * ... ± ...`, if that is all that `statement` does.
pub(crate) fn terms(statement: Op) -> Option<Vec<Term>> {
    /// More would hardly be a contraction, and a shared value is visited once for each use.
    const MAX_OPERATIONS: usize = 64;
    let (all, contents) = (accesses(statement), statement.body().ops());
    let write = *all.iter().find(|access| access.is("polyacc.write"))?;
    let is_plain =
        contents.len() <= MAX_OPERATIONS && contents.iter().all(|op| op.regions().is_empty());
    if write.string("reduction") != Some("add") || !accessed_type(write).is_float() || !is_plain {
        return None;
    }
    let (mut found, mut pending) = (Vec::new(), vec![(write.operand(0), false)]);
    while let Some((value, negated)) = pending.pop() {
        let op = computed_in(statement, value)?;
        match op.name() {
            "polyacc.read" if op.has_attr("reduction") => {}
            "arith.addf" => pending.extend([(op.operand(1), negated), (op.operand(0), negated)]),
            "arith.subf" => pending.extend([(op.operand(1), !negated), (op.operand(0), negated)]),
            "arith.negf" => pending.push((op.operand(0), !negated)),
            "arith.mulf" | "math.fma" => {
                found.push(Term {
                    negated,
                    factors: factors(statement, &op.operands()[..2])?,
                });
                pending.extend(op.operands().get(2).map(|&addend| (addend, negated)));
            }
            _ => return None,
        }
        if found.len() + pending.len() > MAX_TERMS {
            return None;
        }
    }
    Some(found)
}

const MAX_TERMS: usize = 8;

fn computed_in<'c>(statement: Op<'c>, value: Value<'c>) -> Option<Op<'c>> {
    value
        .defining_op()
        .filter(|_| value.is_defined_in(statement))
}

fn factors<'c>(statement: Op<'c>, operands: &[Value<'c>]) -> Option<Vec<Value<'c>>> {
    const MAX_FACTORS: usize = 8;
    let mut factors = operands.to_vec();
    let product =
        |&value: &Value<'c>| computed_in(statement, value).filter(|op| op.is("arith.mulf"));
    while let Some((position, op)) = factors
        .iter()
        .enumerate()
        .find_map(|(at, value)| Some((at, product(value)?)))
    {
        factors.splice(position..=position, op.operands());
        if factors.len() > MAX_FACTORS {
            return None;
        }
    }
    Some(factors)
}

/// The operations of `statement` that `values` are computed by, in order.
pub(crate) fn slice<'c>(statement: Op<'c>, values: &[Value<'c>]) -> Vec<Op<'c>> {
    let (mut needed, mut found) = (values.to_vec(), Vec::new());
    for op in statement.body().ops().into_iter().rev() {
        if op.results().iter().any(|result| needed.contains(result)) {
            needed.extend(op.operands());
            found.push(op);
        }
    }
    found.reverse();
    found
}

/// What the mapper needs to know of [`terms`].
pub(crate) fn sum_of_products(statement: Op) -> Option<SumOfProducts> {
    let (terms, all) = (terms(statement)?, accesses(statement));
    if statement
        .body()
        .arguments()
        .iter()
        .any(|iterator| iterator.is_used())
    {
        return None;
    }
    let sum = terms.first()?.factors[0].ty();
    let precision = if sum.is_f64() {
        Precision::Double
    } else {
        narrow_precision(statement, &terms)?
    };
    let reads = |&factor: &Value<'_>| {
        let slice = slice(statement, &[factor]);
        Vec::from_iter((0..all.len()).filter(|&position| slice.contains(&all[position])))
    };
    let terms = terms
        .iter()
        .map(|term| term.factors.iter().map(reads).collect());
    Some(SumOfProducts {
        precision,
        terms: terms.collect(),
    })
}

/// 16-bit operands go to the tensor cores as they are in memory, so nothing may be done to them but
/// an exact extension.
fn narrow_precision<'c>(statement: Op<'c>, terms: &[Term<'c>]) -> Option<Precision> {
    let stored = |&factor: &Value<'c>| {
        let op = computed_in(statement, factor)?;
        let read = if op.is("arith.extf") {
            computed_in(statement, op.operand(0))?
        } else {
            op
        };
        read.is("polyacc.read").then(|| accessed_type(read))
    };
    let mut types = terms.iter().flat_map(|term| &term.factors).map(stored);
    let ty = types.next()??;
    let is_plain = terms
        .iter()
        .all(|term| !term.negated && term.factors.len() == 2);
    match ty.to_string().as_str() {
        _ if !is_plain || types.any(|other| other != Some(ty)) => None,
        "f16" => Some(Precision::Half),
        "bf16" => Some(Precision::Brain),
        _ => None,
    }
}
