//! Recognises the sums of products that tensor cores can do.

use crate::scop::{accessed_type, accesses};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::{Factor, Precision, SumOfProducts};

/// One product that a statement adds to its accumulator.
pub(crate) struct Term<'c> {
    pub negated: bool,
    /// Narrow ones are as they were before their extension.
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
    if write.string("reduction") != Some("add") || !is_plain {
        return None;
    }
    let (mut found, mut pending) = (Vec::new(), vec![(write.operand(0), false)]);
    while let Some((value, negated)) = pending.pop() {
        let op = computed_in(statement, value)?;
        match op.name() {
            "polyacc.read" if op.has_attr("reduction") => {}
            "arith.addf" | "arith.addi" => {
                pending.extend([(op.operand(1), negated), (op.operand(0), negated)])
            }
            "arith.subf" => pending.extend([(op.operand(1), !negated), (op.operand(0), negated)]),
            "arith.negf" => pending.push((op.operand(0), !negated)),
            "arith.mulf" | "math.fma" | "arith.muli" => {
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
    let extension = |value| {
        computed_in(statement, value).filter(|op| op.is("arith.extf") || op.is("arith.extsi"))
    };
    let ty = operands[0].ty();
    if !ty.is_f64() {
        let narrow = Vec::from_iter(
            operands
                .iter()
                .map(|&value| extension(value).map_or(value, |op| op.operand(0))),
        );
        if !ty.is_f32() || narrow[0].ty() == narrow[1].ty() && narrow[0].ty() != ty {
            return Some(narrow);
        }
    }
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
    let precision = precision(
        accessed_type(*all.iter().find(|own| own.is("polyacc.write"))?),
        &terms,
    )?;
    let factor = |&value: &Value<'_>| {
        let slice = slice(statement, &[value]);
        Factor {
            accesses: (0..all.len())
                .filter(|&position| slice.contains(&all[position]))
                .collect(),
            is_stored: matches!(slice[..], [only] if only.is("polyacc.read")),
        }
    };
    let terms = terms
        .iter()
        .map(|term| term.factors.iter().map(factor).collect());
    Some(SumOfProducts {
        precision,
        terms: terms.collect(),
    })
}

/// Narrow operands are multiplied exactly, so nothing may come between them and their product but an extension.
fn precision(sum: Type, terms: &[Term]) -> Option<Precision> {
    let mut types = terms
        .iter()
        .flat_map(|term| &term.factors)
        .map(|factor| factor.ty());
    let ty = types.next()?;
    match (ty.to_string().as_str(), sum.to_string().as_str()) {
        (_, "f64") => Some(Precision::Double),
        ("f32", "f32") if types.clone().all(|other| other == ty) => Some(Precision::Single),
        _ if terms.iter().any(|term| term.negated) || types.any(|other| other != ty) => None,
        ("f16", _) => Some(Precision::Half),
        ("bf16", _) => Some(Precision::Brain),
        ("i8", "i32") => Some(Precision::Byte),
        _ => None,
    }
}
