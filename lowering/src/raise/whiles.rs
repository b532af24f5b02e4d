//! An `scf.while` that counts up to an invariant bound becomes an `scf.for`.

use super::carried::move_body;
use super::invariants::{hoist, is_invariant};
use crate::operations::{is_speculatable, width};
use polyacc_dialects::prelude::*;

pub(super) fn count<'c>(context: &'c Context, function: Op<'c>) {
    for op in function.find_all("scf.while") {
        if let Some(counted) = Counted::recognise(op) {
            counted.rewrite(Builder::before(context, op), op);
        }
    }
}

/// `while (values[counter] < bound) { ...; values[counter] += 1 }`
///
/// The step is 1 because a longer one could wrap past the bound.
struct Counted<'c> {
    counter: usize,
    bound: Value<'c>,
    /// For each argument of the body, and for each result, which of the values it is.
    passed: Vec<usize>,
    body: Block<'c>,
}

impl<'c> Counted<'c> {
    fn recognise(op: Op<'c>) -> Option<Self> {
        let (head, body) = (op.entry(0)?, op.entry(1)?);
        let mut ops = head.ops();
        let (forwarded, values) = (ops.pop()?.operands(), head.arguments());
        let position = |value| values.iter().position(|&own| own == value);
        let passed = forwarded[1..].iter().map(|&value| position(value));
        let passed = passed.collect::<Option<Vec<_>>>()?;

        let test = forwarded[0].defining_op()?;
        let (variable, bound) = match Compare::of(test)? {
            Compare::Slt => (test.operand(0), test.operand(1)),
            Compare::Sgt => (test.operand(1), test.operand(0)),
            _ => return None,
        };
        let counter = position(variable)?;
        let current = body.argument(passed.iter().position(|&value| value == counter)?);
        let next = body.terminator()?.operand(counter).defining_op()?;
        let counts = next.is("arith.addi")
            && next.operands().contains(&current)
            && (next.operands().iter()).any(|term| term.as_constant() == Some(1));
        let fits = counts
            && width(variable.ty()).is_some_and(|width| width > 1)
            && is_invariant(bound, op)
            && ops.into_iter().all(is_speculatable);
        fits.then_some(Self {
            counter,
            bound,
            passed,
            body,
        })
    }

    fn rewrite(self, b: Builder<'c>, op: Op<'c>) {
        hoist(self.bound, op);
        let mut initial = op.operands();
        let lower = initial.remove(self.counter);
        let (counted, inside) = b.open_for(lower, self.bound, b.const_int(lower.ty(), 1), &initial);

        let mut current = counted.body().arguments();
        current[..=self.counter].rotate_left(1);
        for (argument, &value) in self.body.arguments().into_iter().zip(&self.passed) {
            argument.replace_uses_with(current[value]);
        }
        let mut next = move_body(self.body, inside);
        next.remove(self.counter);
        inside.scf_yield(&next);

        let mut last = counted.results();
        last.insert(self.counter, b.maxsi(lower, self.bound));
        op.replace_with(&Vec::from_iter(self.passed.iter().map(|&at| last[at])));
    }
}
