//! A carried integer that grows by the same amount in each iteration becomes a function of the
//! loop's variable, so that it can be a subscript. Both forms wrap alike.

use super::carried::gives_a_nested_symbol;
use super::invariants::{hoist, is_invariant};
use crate::affine_to_scf;
use crate::loops::{Loop, counted_loops, initial_values};
use crate::operations::width;
use crate::views::Number;
use polyacc_dialects::prelude::*;

pub(super) fn close<'c>(context: &'c Context, function: Op<'c>) {
    let mut loops = function.walk();
    loops.retain(|op| matches!(op.name(), "affine.for" | "scf.for") && !op.results().is_empty());
    // Innermost first, so that an outer loop sees how much an inner one adds.
    for op in loops.into_iter().rev() {
        let (Some([each]), Some(end)) = (
            counted_loops(op).and_then(|loops| <[Loop; 1]>::try_from(loops).ok()),
            op.body().terminator(),
        ) else {
            continue;
        };
        for (position, initial) in initial_values(op).into_iter().enumerate() {
            let (argument, result) = (op.body().argument(position + 1), op.result(position));
            let Some(terms) = increments(end.operand(position), argument, op) else {
                continue;
            };
            let (current, last) = if terms.is_empty() {
                (initial, initial)
            } else if width(argument.ty()).is_some() && !each.may_wrap && !gives_a_nested_symbol(op)
            {
                closed_forms(Builder::before(context, op), op, &each, initial, &terms)
            } else {
                continue;
            };
            argument.replace_uses_with(current);
            result.replace_uses_with(last);
        }
    }
}

/// The invariant terms that take `argument` to `next`, each with the operation that applies it.
fn increments<'c>(
    mut next: Value<'c>,
    argument: Value<'c>,
    op: Op<'c>,
) -> Option<Vec<(&'c str, Value<'c>)>> {
    let mut terms = Vec::new();
    while next != argument {
        let step = next.defining_op().filter(|&step| op.contains(step))?;
        let (rest, term) = match (step.name(), &step.operands()[..]) {
            ("arith.addi" | "arith.subi", &[rest, term]) if is_invariant(term, op) => (rest, term),
            ("arith.addi", &[term, rest]) if is_invariant(term, op) => (rest, term),
            _ => return None,
        };
        terms.push((step.name(), term));
        next = rest;
    }
    Some(terms)
}

/// The counter at the start of an iteration, and after the loop.
fn closed_forms<'c>(
    b: Builder<'c>,
    op: Op<'c>,
    each: &Loop<'c>,
    initial: Value<'c>,
    terms: &[(&str, Value<'c>)],
) -> (Value<'c>, Value<'c>) {
    let ty = initial.ty();
    let increment = terms.iter().fold(b.const_int(ty, 0), |sum, &(name, term)| {
        hoist(term, op);
        b.binary(name, sum, term)
    });
    let after = |b: Builder<'c>, iterations| {
        let product = b.muli(unsigned_cast(b, iterations, ty), increment);
        b.addi(initial, product)
    };

    let [lower, upper, step] = affine_to_scf::range(b, each, &ValueMap::default());
    let inside = Builder::at_start(b.context(), op.body(), op.location());
    let mut done = inside.subi(each.variable, lower);
    if each.step != Number::Constant(1) {
        done = inside.divui(done, step);
    }
    let all = match constant_trips(each) {
        Some(trips) => b.const_int(lower.ty(), trips),
        None => trips(b, each, [lower, upper, step]),
    };
    (after(inside, done), after(b, all))
}

fn constant_trips(each: &Loop) -> Option<i64> {
    let (Number::Constant(step), false) = (each.step, each.is_unsigned) else {
        return None;
    };
    let span = (each.upper.as_constant()?).checked_sub(each.lower.as_constant()?)?;
    Some((span - 1).div_euclid(step).max(-1) + 1)
}

fn trips<'c>(b: Builder<'c>, each: &Loop<'c>, [lower, upper, step]: [Value<'c>; 3]) -> Value<'c> {
    let less = if each.is_unsigned {
        Compare::Ult
    } else {
        Compare::Slt
    };
    let zero = b.const_int(lower.ty(), 0);
    let span = b.select(b.cmpi(less, lower, upper), b.subi(upper, lower), zero);
    match each.step {
        Number::Constant(1) => span,
        Number::Constant(_) => b.binary("arith.ceildivui", span, step),
        // A loop that does not run never looks at its step.
        Number::Value(_) => {
            let step = b.binary("arith.maxui", step, b.const_int(step.ty(), 1));
            b.binary("arith.ceildivui", span, step)
        }
    }
}

fn unsigned_cast<'c>(b: Builder<'c>, value: Value<'c>, to: Type<'c>) -> Value<'c> {
    let name = match value.ty() {
        from if width(from) >= width(to) => return b.int_cast(value, to),
        from if from.is_index() || to.is_index() => "arith.index_castui",
        _ => "arith.extui",
    };
    b.op(name).operands(&[value]).value(to)
}
