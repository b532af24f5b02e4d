//! Recognises reductions, and the steps of scans, in the bodies of statements.
//!
//! A statement is one if its only write stores `accumulator ⊕ term ⊕ ...` for one operator, where no
//! term and no condition depends on the accumulator. Whether anything else sees a partial value is
//! for dependence analysis to find.

use crate::loops::is_loop;
use crate::operations::{is_arithmetic, is_speculatable};
use crate::options::FloatMode;
use crate::reduce::atomic_operation;
use crate::scop::{accessed_type, accesses, is_harmless, subscripts};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::{Operator, Order, Update};
use std::collections::HashSet;

/// Gives the accumulator's accesses a `reduction` attribute, if `statement` is a reduction.
pub(crate) fn mark<'c>(builder: Builder<'c>, statement: Op<'c>, fp: FloatMode) {
    accesses(statement)
        .iter()
        .for_each(|access| access.remove_attr("reduction"));
    let Some((operator, write, accumulator)) = find(statement) else {
        return;
    };
    let ty = accessed_type(write);
    if ty.is_float() && fp == FloatMode::Strict {
        return;
    }
    if !subscripts(write).is_empty() {
        if atomic_operation(operator, ty).is_none() {
            return;
        }
        if ty.is_float() {
            write.remark("this sum is scattered with atomics, so its last bits may differ from run to run; --fp strict keeps its order");
        }
    }
    for access in accumulator {
        access.set_attr("reduction", builder.string_attr(operator.name()));
    }
}

/// Whether `statement` is a reduction, if floats may be reordered.
pub(crate) fn could_be_reduction(statement: Op) -> bool {
    find(statement).is_some()
}

/// The writes of `statement` that could each be a step of a scan.
pub(crate) fn updates(statement: Op, fp: FloatMode) -> Vec<Update> {
    let all = accesses(statement);
    let array = |access: Op| {
        Some(
            access
                .string("relation")?
                .rsplit_once("-> ")?
                .1
                .split('[')
                .next()?
                .to_owned(),
        )
    };
    let is_plain =
        |&access: &Op| access.parent() == Some(statement) && subscripts(access).is_empty();
    let of = |name| {
        all.iter()
            .copied()
            .enumerate()
            .filter(move |(_, op)| op.is(name) && is_plain(op))
    };
    let pairs =
        of("polyacc.write").flat_map(|write| of("polyacc.read").map(move |read| (read, write)));
    let update = |((read, source), (write, target)): ((usize, Op), (usize, Op))| {
        if array(source) != array(target)
            || fp == FloatMode::Strict && accessed_type(target).is_float()
        {
            return None;
        }
        let reads = all
            .iter()
            .copied()
            .filter(|&op| op.is("polyacc.read") && same_element(op, source));
        let reads = Vec::from_iter(reads);
        let mut matcher = Matcher::new(statement, &reads);
        matcher.update(target.operand(0))?;
        // A scan also runs the statement on partial results, and drops what it then writes.
        let sees_it = |op: &Op| {
            op.operands()
                .iter()
                .any(|value| matcher.tainted.contains(value))
        };
        let is_safe = statement
            .walk()
            .into_iter()
            .filter(sees_it)
            .flat_map(Op::walk)
            .all(|op| is_harmless(op) || op.is("polyacc.write") && subscripts(op).is_empty());
        is_safe.then_some(Update {
            read,
            times_read: reads.len(),
            write,
            operator: matcher.operator?,
        })
    };
    pairs.filter_map(update).collect()
}

/// The operator, the write, and all accesses to the accumulator.
fn find<'c>(statement: Op<'c>) -> Option<(Operator, Op<'c>, Vec<Op<'c>>)> {
    let all = accesses(statement);
    let [write] = Vec::from_iter(all.iter().copied().filter(|op| op.is("polyacc.write")))[..]
    else {
        return None;
    };
    let accumulator = Vec::from_iter(
        all.into_iter()
            .filter(|&access| same_element(access, write)),
    );
    // A loop in the statement must repeat the whole update, not the write alone.
    let innermost_loop = |access: Op<'c>| access.ancestors().find(|&op| is_loop(op));
    if accumulator
        .iter()
        .any(|&access| innermost_loop(access) != innermost_loop(write))
    {
        return None;
    }
    let operator = Matcher::new(statement, &accumulator).statement(statement, write)?;
    Some((operator, write, accumulator))
}

fn same_element<'c>(one: Op<'c>, other: Op<'c>) -> bool {
    one.string("relation") == other.string("relation") && subscripts(one) == subscripts(other)
}

/// The operator of a binary operation, and whether the accumulator may be either operand.
fn binary_operator(op: Op) -> Option<(Operator, bool)> {
    let operator = match op.name() {
        "arith.subi" | "arith.subf" => return Some((Operator::Add, false)),
        "arith.addi" | "arith.addf" => Operator::Add,
        "arith.muli" | "arith.mulf" => Operator::Multiply,
        "arith.andi" => Operator::And,
        "arith.ori" => Operator::Or,
        "arith.xori" => Operator::Xor,
        "arith.minsi" => Operator::Min(Order::Signed),
        "arith.maxsi" => Operator::Max(Order::Signed),
        "arith.minui" => Operator::Min(Order::Unsigned),
        "arith.maxui" => Operator::Max(Order::Unsigned),
        "arith.minimumf" => Operator::Min(Order::NanWins),
        "arith.maximumf" => Operator::Max(Order::NanWins),
        "arith.minnumf" => Operator::Min(Order::NanLoses),
        "arith.maxnumf" => Operator::Max(Order::NanLoses),
        _ => return None,
    };
    Some((operator, true))
}

/// An inequality.
struct Comparison {
    /// Whether it holds when its left operand is the greater.
    greater: bool,
    order: Order,
    /// What it gives for a NaN, if it can meet one.
    on_nan: Option<bool>,
}

impl Comparison {
    fn of(op: Op) -> Option<Self> {
        // The predicates are numbered as in `arith`.
        let (greater, order, on_nan) = match (op.name(), op.integer("predicate")?) {
            ("arith.cmpi", predicate @ 2..=5) => (predicate >= 4, Order::Signed, None),
            ("arith.cmpi", predicate @ 6..=9) => (predicate >= 8, Order::Unsigned, None),
            ("arith.cmpf", predicate @ 2..=5) => (predicate <= 3, Order::Incumbent, Some(false)),
            ("arith.cmpf", predicate @ 9..=12) => (predicate <= 10, Order::Incumbent, Some(true)),
            _ => return None,
        };
        let flags = op
            .attr("fastmath")
            .map(|flags| flags.to_string())
            .unwrap_or_default();
        let no_nans = flags.contains("nnan") || flags.contains("<fast>");
        Some(Self {
            greater,
            order,
            on_nan: on_nan.filter(|_| !no_nans),
        })
    }
}

struct Matcher<'c> {
    /// The values that depend on the accumulator.
    tainted: HashSet<Value<'c>>,
    /// The operations that have a part in the update.
    matched: HashSet<Op<'c>>,
    /// The values that are known to be `accumulator ⊕ ...`.
    updates: HashSet<Value<'c>>,
    operator: Option<Operator>,
}

impl<'c> Matcher<'c> {
    fn new(statement: Op<'c>, accumulator: &[Op<'c>]) -> Self {
        let updates = HashSet::from_iter(accumulator.iter().flat_map(|access| access.results()));
        let (mut tainted, mut pending) = (updates.clone(), Vec::from_iter(updates.iter().copied()));
        while let Some(value) = pending.pop() {
            for user in value.users() {
                let owner = user
                    .parent()
                    .filter(|&parent| user.is("scf.yield") && parent != statement);
                pending.extend(
                    owner
                        .unwrap_or(user)
                        .results()
                        .into_iter()
                        .filter(|&result| tainted.insert(result)),
                );
            }
        }
        Self {
            tainted,
            matched: HashSet::new(),
            updates,
            operator: None,
        }
    }

    fn statement(mut self, statement: Op<'c>, write: Op<'c>) -> Option<Operator> {
        let stored = write.operand(0);
        if self.tainted.contains(&stored) {
            self.update(stored)?;
        } else {
            // `if term > accumulator { accumulator = term }`
            let guard = write
                .parent()
                .filter(|guard| guard.is("scf.if") && guard.results().is_empty())?;
            let condition = guard.operand(0);
            let kept = *condition
                .defining_op()?
                .operands()
                .iter()
                .find(|value| self.tainted.contains(value))?;
            let in_then = guard.entry(0) == write.block();
            self.extremum(
                guard,
                condition,
                if in_then {
                    [stored, kept]
                } else {
                    [kept, stored]
                },
            )?;
        }
        self.matched.insert(write);
        let uses_accumulator = |op: &Op<'c>| {
            op.operands()
                .iter()
                .any(|value| self.tainted.contains(value))
        };
        let contained = statement
            .walk()
            .into_iter()
            .filter(uses_accumulator)
            .all(|op| self.matched.contains(&op));
        let address_is_free = !subscripts(write)
            .iter()
            .any(|value| self.tainted.contains(value));
        self.operator.filter(|_| contained && address_is_free)
    }

    fn agree(&mut self, operator: Operator) -> Option<()> {
        (*self.operator.get_or_insert(operator) == operator).then_some(())
    }

    /// Succeeds if `value` is `accumulator ⊕ ...`.
    fn update(&mut self, value: Value<'c>) -> Option<()> {
        if self.updates.contains(&value) {
            return Some(());
        }
        let op = value
            .defining_op()
            .filter(|_| self.tainted.contains(&value))?;
        let operands = op.operands();
        let tainted = Vec::from_iter(
            operands
                .iter()
                .map(|operand| self.tainted.contains(operand)),
        );
        match (op.name(), &tainted[..]) {
            ("arith.select", _) => self.choice(op, [operands[1], operands[2]])?,
            ("scf.if", _) if op.results().len() == 1 => {
                let yields = [op.entry(0)?.terminator()?, op.entry(1)?.terminator()?];
                self.matched.extend(yields);
                self.choice(op, yields.map(|branch| branch.operand(0)))?;
            }
            ("math.fma", [false, false, true]) => {
                self.agree(Operator::Add)?;
                self.update(operands[2])?;
            }
            (_, &[left, right]) if left != right => {
                let (operator, _) =
                    binary_operator(op).filter(|&(_, commutes)| commutes || left)?;
                self.agree(operator)?;
                self.update(operands[usize::from(right)])?;
            }
            _ => return None,
        }
        self.matched.insert(op);
        self.updates.insert(value);
        Some(())
    }

    /// `op` gives the first alternative if its first operand holds, else the second.
    fn choice(&mut self, op: Op<'c>, alternatives: [Value<'c>; 2]) -> Option<()> {
        let condition = op.operand(0);
        if self.tainted.contains(&condition) {
            return self.extremum(op, condition, alternatives);
        }
        alternatives
            .into_iter()
            .try_for_each(|alternative| self.update(alternative))
    }

    /// A choice between the two sides of the comparison `condition`.
    fn extremum(
        &mut self,
        op: Op<'c>,
        condition: Value<'c>,
        [then, otherwise]: [Value<'c>; 2],
    ) -> Option<()> {
        let compare = condition.defining_op()?;
        let Comparison {
            greater,
            order,
            on_nan,
        } = Comparison::of(compare)?;
        let (left, right) = (compare.operand(0), compare.operand(1));
        let picks_left = same_value(then, left) && same_value(otherwise, right);
        let picks_right = same_value(then, right) && same_value(otherwise, left);
        let keeps_if_true = self.tainted.contains(&then);
        // Partial results take other branches than the source does, so nothing in one may trap.
        let inert = op.walk()[1..].iter().all(|&inner| {
            inner.dialect() == "polyacc" || inner.is("scf.yield") || is_speculatable(inner)
        });
        if !(picks_left || picks_right)
            || !inert
            || keeps_if_true == self.tainted.contains(&otherwise)
            // A NaN that displaces the accumulator makes the result depend on the order.
            || on_nan.is_some_and(|holds| holds != keeps_if_true)
        {
            return None;
        }
        self.agree(if greater == picks_left {
            Operator::Max(order)
        } else {
            Operator::Min(order)
        })?;
        self.matched.extend([op, compare]);
        self.update(if keeps_if_true { then } else { otherwise })
    }
}

/// Front ends often compute a value once to compare it, and again to keep it.
fn same_value<'c>(one: Value<'c>, other: Value<'c>) -> bool {
    same_value_by(one, other, &|one, other| {
        let reads = one.defining_op().zip(other.defining_op());
        reads.is_some_and(|(first, second)| same_element(first, second))
    })
}

/// The same, given which reads and which block arguments are.
pub(crate) fn same_value_by<'c>(
    one: Value<'c>,
    other: Value<'c>,
    same_input: &dyn Fn(Value<'c>, Value<'c>) -> bool,
) -> bool {
    /// Values that share operands would otherwise take exponential time.
    const MAX_COMPARISONS: usize = 256;
    let mut pending = vec![(one, other)];
    for _ in 0..MAX_COMPARISONS {
        let Some((one, other)) = pending.pop() else {
            return true;
        };
        if one == other {
            continue;
        }
        let Some((first, second)) = one.defining_op().zip(other.defining_op()) else {
            if same_input(one, other) {
                continue;
            }
            return false;
        };
        if first.name() != second.name() || one.ty() != other.ty() || first.results().len() > 1 {
            return false;
        }
        let same_attribute = |name| first.attr(name) == second.attr(name);
        match first.name() {
            "polyacc.read" if same_input(one, other) => {}
            _ if is_arithmetic(first)
                && ["value", "predicate", "roundingmode"]
                    .into_iter()
                    .all(same_attribute) =>
            {
                pending.extend(first.operands().into_iter().zip(second.operands()));
            }
            _ => return false,
        }
    }
    false
}
