//! The operations of `affine` in `arith` and `scf`, for places where its rules would not hold.
//!
//! Unlike upstream's lowering, it keeps divisions in a form that import reads again.

use crate::loops::{Bound, Loop, MAY_WRAP, PARALLEL};
use crate::views::Number;
use polyacc_dialects::affine::{self, Expr, Map, Operator};
use polyacc_dialects::prelude::*;

pub(crate) fn expr<'c>(b: Builder<'c>, expression: &Expr, operands: &[Value<'c>]) -> Value<'c> {
    let (operator, left, right) = match expression {
        Expr::Constant(value) => return b.const_index(*value),
        Expr::Input(position) => return operands[*position],
        Expr::Binary(operator, left, right) => {
            (operator, expr(b, left, operands), expr(b, right, operands))
        }
    };
    match operator {
        Operator::Add => b.addi(left, right),
        Operator::Mul => b.muli(left, right),
        Operator::FloorDiv => b.floordivsi(left, right),
        Operator::CeilDiv => b.ceildivsi(left, right),
        Operator::Mod => b.subi(left, b.muli(b.floordivsi(left, right), right)),
    }
}

/// The result of an `affine.apply`, `affine.min` or `affine.max` on these operands.
pub(crate) fn arithmetic<'c>(b: Builder<'c>, op: Op<'c>, operands: &[Value<'c>]) -> Value<'c> {
    let map = op.attr("map").and_then(Map::read);
    let map = map.expect("the verifier requires a map");
    let pick = if op.is("affine.min") {
        Builder::minsi
    } else {
        Builder::maxsi
    };
    let results = map.results.iter().map(|each| expr(b, each, operands));
    let result = results.reduce(|best, next| pick(b, best, next));
    result.expect("the verifier requires a result")
}

/// The condition of an `affine.if` or `scf.if` on these operands.
pub(crate) fn condition<'c>(b: Builder<'c>, op: Op<'c>, operands: &[Value<'c>]) -> Value<'c> {
    let Some(set) = op.attr("condition").and_then(affine::constraints) else {
        return operands[0];
    };
    let tests = set.iter().map(|constraint| {
        let predicate = if constraint.is_equality {
            Compare::Eq
        } else {
            Compare::Sge
        };
        let value = expr(b, &constraint.expr, operands);
        b.cmpi(predicate, value, b.const_index(0))
    });
    let all = tests.reduce(|all, test| b.andi(all, test));
    all.unwrap_or_else(|| b.const_bool(true))
}

/// The lower bound, the upper bound and the step of a loop, whose operands go through `values`.
pub(crate) fn range<'c>(b: Builder<'c>, each: &Loop<'c>, values: &ValueMap<'c>) -> [Value<'c>; 3] {
    let ty = each.variable.ty();
    let bound = |bound: &Bound<'c>, pick: fn(_, _, _) -> _| {
        let operands = values.lookup_all(&bound.operands);
        let results = bound.map.results.iter().map(|result| match result {
            Expr::Constant(value) => b.const_int(ty, *value),
            _ => expr(b, result, &operands),
        });
        let result = results.reduce(|best, next| pick(b, best, next));
        result.expect("a counted loop has bounds")
    };
    let step = match each.step {
        Number::Value(step) => Number::Value(values.lookup(step)),
        constant => constant,
    };
    [
        bound(&each.lower, Builder::maxsi),
        bound(&each.upper, Builder::minsi),
        step.to_value(b, ty),
    ]
}

/// An `scf.for` that counts as `each` does, and a builder in its body, which the caller must end.
pub(crate) fn open_loop<'c>(
    b: Builder<'c>,
    each: &Loop<'c>,
    initial: &[Value<'c>],
    values: &mut ValueMap<'c>,
) -> (Op<'c>, Builder<'c>) {
    let [lower, upper, step] = range(b, each, values);
    let (op, inside) = b.open_for(lower, upper, step, initial);
    for (name, set) in [
        ("unsignedCmp", each.is_unsigned),
        (PARALLEL, each.is_parallel),
        (MAY_WRAP, each.may_wrap),
    ] {
        if set {
            op.set_attr(name, b.unit_attr());
        }
    }
    values.insert(each.variable, op.body().argument(0));
    (op, inside)
}

/// `scf.for`s that carry nothing, and a builder before the terminator of the innermost.
pub(crate) fn open_nest<'c>(
    b: Builder<'c>,
    loops: &[Loop<'c>],
    values: &mut ValueMap<'c>,
) -> Builder<'c> {
    loops.iter().fold(b, |b, each| {
        let (_, inside) = open_loop(b, each, &[], values);
        Builder::before(b.context(), inside.op("scf.yield").build())
    })
}
