//! The test that compilers put before a loop, of whether it has any iteration.

use super::carried::move_body;
use crate::import::are_equal;
use crate::loops::{counted_loops, initial_values};
use crate::operations::{is_speculatable, width};
use polyacc_dialects::prelude::*;

/// `left` compared with `right`.
#[derive(Clone, Copy)]
pub(super) struct Test<'c> {
    pub left: Value<'c>,
    pub predicate: Compare,
    pub right: Value<'c>,
}

impl<'c> Test<'c> {
    pub fn of(condition: Value<'c>) -> Option<Self> {
        let op = condition.defining_op()?;
        if op.is("arith.xori") && op.operand(1).as_constant() == Some(-1) {
            return Self::of(op.operand(0)).map(Self::negated);
        }
        Some(Self {
            predicate: Compare::of(op)?,
            left: op.operand(0),
            right: op.operand(1),
        })
    }

    fn negated(self) -> Self {
        use Compare::*;
        let predicate = [Ne, Eq, Sge, Sgt, Sle, Slt, Uge, Ugt, Ule, Ult][self.predicate as usize];
        Self { predicate, ..self }
    }

    /// The same test, with its operands the other way round.
    pub fn swapped(self) -> Self {
        use Compare::*;
        let predicate = [Eq, Ne, Sgt, Sge, Slt, Sle, Ugt, Uge, Ult, Ule][self.predicate as usize];
        Self {
            left: self.right,
            predicate,
            right: self.left,
        }
    }

    /// Whether a branch around `op` has made sure of it.
    pub fn holds_at(self, op: Op<'c>) -> bool {
        if let (Some(left), Some(right), Compare::Slt) = (
            self.left.as_constant(),
            self.right.as_constant(),
            self.predicate,
        ) {
            return left < right;
        }
        let mut branches = op.ancestors().filter(|outer| outer.is("scf.if"));
        branches.any(|branch| {
            let is_taken = op.ancestor_in(branch.body()).is_some();
            let known = Test::of(branch.operand(0))
                .map(|test| if is_taken { test } else { test.negated() });
            known.is_some_and(|known| known.spelled_like(self).is_some())
        })
    }

    /// It, with its operands in the order of `other`, if it says the same of them where it holds.
    fn spelled_like(self, other: Self) -> Option<Self> {
        let zero = |value: Value| value.as_constant() == Some(0);
        [self, self.swapped()].into_iter().find(|own| {
            let is_signed = matches!(
                own.predicate,
                Compare::Slt | Compare::Sgt | Compare::Sle | Compare::Sge | Compare::Ne
            );
            // What exceeds a constant that is not negative is extended alike with a sign and without.
            let is_positive = own.predicate == Compare::Slt
                && own.left.as_constant().is_some_and(|least| least >= 0);
            let is_same = |own: Value<'c>, other: Value<'c>, is_positive: bool| {
                let extension = other.defining_op().filter(|op| match op.name() {
                    "arith.extsi" | "arith.index_cast" => is_signed,
                    "arith.extui" | "arith.index_castui" => is_positive,
                    _ => false,
                });
                let narrow = extension
                    .map(|op| op.operand(0))
                    .filter(|own| width(own.ty()) <= width(other.ty()));
                own.as_constant()
                    .is_some_and(|own| other.as_constant() == Some(own) && (is_signed || own >= 0))
                    || [other]
                        .into_iter()
                        .chain(narrow)
                        .any(|other| are_equal(own, other))
            };
            let is_nonzero =
                (own.predicate, other.predicate) == (Compare::Ne, Compare::Ult) && zero(own.left);
            (own.predicate == other.predicate || is_nonzero)
                && is_same(own.left, other.left, false)
                && is_same(own.right, other.right, is_positive)
        })
    }
}

/// Drops each `scf.if` that only skips loops where they would have no iteration anyway. It would keep their
/// statements from being the plain ones of a nest.
pub(super) fn drop_needless<'c>(context: &'c Context, function: Op<'c>) {
    for branch in function.find_all("scf.if").into_iter().rev() {
        let Some(loops) = guarded_loops(branch) else {
            continue;
        };
        for (op, test) in loops {
            let (b, mut operands) = (Builder::before(context, op), op.operands());
            // The bound may have been extended without its sign.
            if test.right.ty() != operands[1].ty() && operands[1].as_constant().is_none() {
                operands[1] = b.int_cast(test.right, operands[1].ty());
                op.set_operands(&operands);
            }
        }
        branch.replace_with(&move_body(branch.body(), Builder::before(context, branch)));
    }
}

/// The loops of such a branch, each with the branch's test as one of its bounds.
fn guarded_loops<'c>(branch: Op<'c>) -> Option<Vec<(Op<'c>, Test<'c>)>> {
    let (guard, mut ops) = (Test::of(branch.operand(0))?, branch.body().ops());
    let mut other = branch.entry(1).map(Block::ops).unwrap_or_default();
    let (yielded, otherwise) = (
        ops.pop()?.operands(),
        other.pop().map(Op::operands).unwrap_or_default(),
    );
    ops.retain(|&op| !is_speculatable(op));
    let loops = Option::<Vec<_>>::from_iter(ops.iter().map(|&op| {
        let each = counted_loops(op).filter(|_| op.is("scf.for"))?.pop()?;
        let is_valid = op.operand(2).as_constant().is_some();
        let predicate = if each.is_unsigned {
            Compare::Ult
        } else {
            Compare::Slt
        };
        let runs = Test {
            left: op.operand(0),
            predicate,
            right: op.operand(1),
        };
        Some((op, guard.spelled_like(runs).filter(|_| is_valid)?))
    }))?;
    // With no iteration, a loop gives what it started from.
    let is_kept = |(&(mut value), &otherwise): (&Value<'c>, &Value<'c>)| {
        while let Some(op) = value.defining_op().filter(|op| ops.contains(op))
            && let Some(position) = op.results().iter().position(|&own| own == value)
        {
            value = initial_values(op)[position];
        }
        let constant = |value: Value<'c>| {
            value
                .defining_op()
                .filter(|op| op.is("arith.constant"))?
                .attr("value")
        };
        value == otherwise || constant(value).is_some_and(|own| constant(otherwise) == Some(own))
    };
    let fits = !loops.is_empty()
        && other.into_iter().all(is_speculatable)
        && yielded.iter().zip(&otherwise).all(is_kept);
    fits.then_some(loops)
}
