//! An `scf.while` that counts by a constant step to an invariant bound becomes an `scf.for`.
//!
//! Where the counter would wrap, the new loop's variable does too. Only a loop that would run for a lifetime, as
//! one that takes 64 bits half way round, may end at another time.

use super::carried::move_body;
use super::guards::Test;
use super::invariants::{hoist, is_invariant};
use crate::loops::MAY_WRAP;
use crate::operations::{is_scalar, is_speculatable, width};
use polyacc_dialects::prelude::*;

/// With a longer step, a counter of 64 bits could wrap soon.
const MAX_STEP: i64 = 1 << 16;
/// It would take a lifetime to count from a smaller number to the end of 64 bits.
const FAR: i64 = 1 << 62;

pub(super) fn count<'c>(context: &'c Context, function: Op<'c>) {
    for op in function.find_all("scf.while") {
        if let Some(counted) = Counted::recognise(op) {
            counted.rewrite(Builder::before(context, op));
        }
    }
}

/// An `scf.while` as `while (test) body`, or as `do body while (test)`.
struct Form<'c> {
    body: Block<'c>,
    tests_last: bool,
    /// For each value that it carries: what the body calls it, and what the next round gets.
    carried: Vec<(Vec<Value<'c>>, Value<'c>)>,
    /// What it gives: a value that it carries, or else one of the last round.
    results: Vec<Result<usize, Value<'c>>>,
}

impl<'c> Form<'c> {
    fn of(op: Op<'c>) -> Option<Self> {
        let (head, tail) = (op.entry(0)?, op.entry(1)?);
        let (forwarded, next) = (
            head.terminator()?.operands().split_off(1),
            tail.terminator()?.operands(),
        );
        if tail.ops().len() == 1 {
            let mut passed = ValueMap::default();
            passed.insert_all(&tail.arguments(), &forwarded);
            let next = passed.lookup_all(&next);
            let result =
                |&value: &Value<'c>| next.iter().position(|&own| own == value).ok_or(value);
            return Some(Self {
                body: head,
                tests_last: true,
                results: forwarded.iter().map(result).collect(),
                carried: head
                    .arguments()
                    .into_iter()
                    .map(|own| vec![own])
                    .zip(next)
                    .collect(),
            });
        }
        let position = |value: &Value<'c>| head.arguments().iter().position(|own| own == value);
        let results = Option::<Vec<_>>::from_iter(forwarded.iter().map(position))?;
        let names = |position| {
            let arguments = tail.arguments().into_iter().zip(&results);
            Vec::from_iter(arguments.filter_map(|(name, &own)| (own == position).then_some(name)))
        };
        head.ops()
            .into_iter()
            .rev()
            .skip(1)
            .all(is_speculatable)
            .then(|| Self {
                body: tail,
                tests_last: false,
                carried: (0..).map(names).zip(next).collect(),
                results: results.iter().copied().map(Ok).collect(),
            })
    }
}

struct Counted<'c> {
    op: Op<'c>,
    form: Form<'c>,
    /// A position among what it carries.
    counter: usize,
    step: i64,
    /// The loop goes on while the counter compares so with the bound.
    predicate: Compare,
    bound: Value<'c>,
    /// Whether the test is of the counter as it was before its step.
    tests_the_old: bool,
    may_wrap: bool,
}

impl<'c> Counted<'c> {
    fn recognise(op: Op<'c>) -> Option<Self> {
        use Compare::*;
        let (form, test) = (Form::of(op)?, Test::of(op.body().terminator()?.operand(0))?);
        let Test {
            left,
            predicate,
            right: bound,
        } = [test, test.swapped()]
            .into_iter()
            .find(|own| is_invariant(own.right, op))?;
        let old = op.body().arguments().iter().position(|&own| own == left);
        let counter = old.or(form
            .carried
            .iter()
            .position(|&(_, next)| form.tests_last && next == left))?;
        let ((names, next), bits) = (
            &form.carried[counter],
            width(left.ty()).filter(|bits| (2..=64).contains(bits))?,
        );
        let increment = next.defining_op()?;
        let step = match (increment.name(), &increment.operands()[..]) {
            ("arith.addi", [rest, term] | [term, rest]) if names.contains(rest) => {
                term.as_constant()?
            }
            ("arith.subi", [rest, term]) if names.contains(rest) => {
                term.as_constant()?.checked_neg()?
            }
            _ => return None,
        };
        let approaches = match predicate {
            Slt | Sle | Ult | Ule => step > 0,
            Sgt | Sge | Ugt | Uge => step < 0,
            _ => predicate == Ne && step != 0,
        };
        let flag = if matches!(predicate, Ult | Ule | Ugt | Uge) {
            "nuw"
        } else {
            "nsw"
        };
        let has_flag = increment
            .attr("overflowFlags")
            .is_some_and(|flags| flags.to_string().contains(flag));
        let may_wrap = !has_flag && (bits < 64 || predicate != Ne);
        let tests_the_old = form.tests_last && old.is_some();
        // With `<=`, the largest bound makes it endless, which only a call could end.
        let is_left_by_a_call =
            matches!(predicate, Sle | Ule | Sge | Uge) && !op.find_all("func.call").is_empty();
        let fits = approaches
            && step.unsigned_abs() < MAX_STEP.min(1 << (bits - 1).min(62)).unsigned_abs()
            && !is_left_by_a_call
            && !(may_wrap && predicate == Ne && step.abs() > 1)
            && form
                .results
                .iter()
                .all(|own| own.err().is_none_or(|value| is_scalar(value.ty())));
        let counted = Self {
            op,
            form,
            counter,
            step,
            predicate,
            bound,
            tests_the_old,
            may_wrap,
        };
        let is_plain = !tests_the_old && counted.is_entered_by_its_test(bound);
        (fits && (is_plain || bits == 64 && counted.has_room())).then_some(counted)
    }

    /// Whether a counter of 64 bits does not wrap in a round that no test has let in, or in the step after a test.
    fn has_room(&self) -> bool {
        let is_unsigned = matches!(
            self.predicate,
            Compare::Ult | Compare::Ule | Compare::Ugt | Compare::Uge
        );
        let is_far_from_the_ends = |value: Value| {
            let least = if is_unsigned {
                0.max(1 - self.step)
            } else {
                -FAR
            };
            value
                .as_constant()
                .is_some_and(|value| (least..FAR).contains(&value))
        };
        self.predicate == Compare::Ne
            || is_far_from_the_ends(self.op.operand(self.counter))
                && (!self.tests_the_old || is_far_from_the_ends(self.bound))
            || !self.may_wrap && !self.tests_the_old && self.step > 0
    }

    /// The order of the counter and the bound, while the loop goes on.
    fn order(&self) -> Compare {
        match (self.predicate, self.step > 0) {
            (Compare::Ne, true) => Compare::Slt,
            (Compare::Ne, false) => Compare::Sgt,
            (predicate, _) => predicate,
        }
    }

    fn holds_at_first(&self, predicate: Compare, bound: Value<'c>) -> bool {
        let test = Test {
            left: self.op.operand(self.counter),
            predicate,
            right: bound,
        };
        test.holds_at(self.op) || test.swapped().holds_at(self.op)
    }

    /// Whether it runs its first round only if its test holds.
    fn is_entered_by_its_test(&self, bound: Value<'c>) -> bool {
        !self.form.tests_last
            || [self.predicate, self.order()]
                .into_iter()
                .any(|own| self.holds_at_first(own, bound))
    }

    /// The bounds of the new loop, whether they are unsigned, and where its variable is counted from if that is
    /// not the counter itself.
    fn range(&self, b: Builder<'c>) -> ([Value<'c>; 2], bool, Option<Value<'c>>) {
        use Compare::*;
        let (first, ty, is_up) = (
            self.op.operand(self.counter),
            self.bound.ty(),
            self.step > 0,
        );
        let bound = plus(
            b,
            self.bound,
            if self.tests_the_old { self.step } else { 0 },
        );
        let (is_entered, zero) = (self.is_entered_by_its_test(bound), b.const_int(ty, 0));
        let predicate = if self.holds_at_first(self.order(), bound) {
            self.order()
        } else {
            self.predicate
        };
        let is_unsigned = matches!(predicate, Ne | Ult | Ule | Ugt | Uge);
        let end = plus(
            b,
            bound,
            if matches!(predicate, Sle | Ule | Sge | Uge) {
                self.step.signum()
            } else {
                0
            },
        );
        let max = |one, other| {
            b.binary(
                if is_unsigned {
                    "arith.maxui"
                } else {
                    "arith.maxsi"
                },
                one,
                other,
            )
        };
        let at_least_once = |[lower, upper]: [Value<'c>; 2]| {
            [
                lower,
                if is_entered {
                    upper
                } else {
                    max(upper, plus(b, lower, 1))
                },
            ]
        };
        let distance =
            |from: Value<'c>, to: Value<'c>| match from.as_constant().and_then(i64::checked_neg) {
                Some(back) => plus(b, to, back),
                None => b.subi(to, from),
            };
        match predicate {
            Ne if is_up => ([zero, distance(first, end)], true, Some(first)),
            Ne => ([zero, distance(end, first)], true, Some(first)),
            _ if is_up => (at_least_once([first, end]), is_unsigned, None),
            // Complements count up, and wrap where the counter would.
            _ if self.wraps_past(end, is_unsigned)
                || !is_unsigned && !has_a_difference(first, end) =>
            {
                let all_ones = b.const_int(ty, -1);
                (
                    at_least_once([b.subi(all_ones, first), b.subi(all_ones, end)]),
                    is_unsigned,
                    Some(all_ones),
                )
            }
            _ => {
                let wide = |value: Value<'c>| match value.as_constant() {
                    Some(constant) if constant >= 0 || !is_unsigned => b.const_index(constant),
                    _ if is_unsigned && !ty.is_index() => b
                        .op("arith.index_castui")
                        .operands(&[value])
                        .value(b.index_type()),
                    _ => b.int_cast(value, b.index_type()),
                };
                let may_be_huge = is_unsigned && end.as_constant().is_none_or(|end| end < 0);
                let span = distance(
                    wide(end),
                    wide(if may_be_huge { max(first, end) } else { first }),
                );
                let span = if is_entered {
                    span
                } else {
                    b.maxsi(span, b.const_index(1))
                };
                ([b.const_index(0), span], false, Some(first))
            }
        }
    }

    /// Whether a step may take the counter past `end` and round to the other side.
    fn wraps_past(&self, end: Value, is_unsigned: bool) -> bool {
        let least = if is_unsigned {
            0
        } else {
            i64::MIN >> (64 - width(end.ty()).unwrap_or(64))
        };
        let has_room = self.step < 0
            && end
                .as_constant()
                .is_some_and(|end| end.saturating_add(self.step + 1) >= least);
        self.may_wrap && self.step.abs() > 1 && !has_room
    }

    fn rewrite(self, b: Builder<'c>) {
        let Self {
            op,
            counter,
            step,
            ref form,
            ..
        } = self;
        hoist(self.bound, op);
        let ([lower, upper], is_unsigned, origin) = self.range(b);
        // What only the last round gives is carried too.
        let last = Vec::from_iter(form.results.iter().filter_map(|own| own.err()));
        let undefined = last.iter().map(|own| match own.ty() {
            ty if ty.is_float() => b.const_float(ty, 0.0),
            ty => b.const_int(ty, 0),
        });
        let mut initial = [op.operands(), undefined.collect()].concat();
        let gives_counter = (op.results().into_iter().zip(&form.results))
            .any(|(result, own)| *own == Ok(counter) && result.is_used());
        let first = initial.remove(counter);
        initial.extend(gives_counter.then_some(first));
        let (counted, inside) =
            b.open_for(lower, upper, b.const_int(lower.ty(), step.abs()), &initial);
        let may_wrap = self.may_wrap && step.abs() > 1 && origin != Some(first);
        for (name, _) in [("unsignedCmp", is_unsigned), (MAY_WRAP, may_wrap)]
            .into_iter()
            .filter(|own| own.1)
        {
            counted.set_attr(name, b.unit_attr());
        }

        let mut current = counted.body().arguments();
        let variable = inside.int_cast(current.remove(0), first.ty());
        current.insert(
            counter,
            match origin {
                Some(origin) if step < 0 => inside.subi(origin, variable),
                Some(origin) if origin.as_constant() != Some(0) => inside.addi(origin, variable),
                _ => variable,
            },
        );
        let mut renamed = ValueMap::default();
        for ((names, _), &value) in form.carried.iter().zip(&current) {
            renamed.insert_all(names, &vec![value; names.len()]);
            names.iter().for_each(|name| name.replace_uses_with(value));
        }
        let mut next = renamed.lookup_all(&Vec::from_iter(
            form.carried
                .iter()
                .map(|own| own.1)
                .chain(last.iter().copied()),
        ));
        move_body(form.body, inside);
        next.remove(counter);
        next.extend(gives_counter.then(|| plus(inside, current[current.len() - 1], step)));
        inside.scf_yield(&next);

        let mut finals = counted.results();
        let own = finals.pop_if(|_| gives_counter).unwrap_or(first);
        finals.insert(counter, own);
        let mut rest = finals[form.carried.len()..].iter();
        let result = |own: &Result<usize, _>| {
            own.map_or_else(
                |_| *rest.next().expect("it is carried"),
                |position| finals[position],
            )
        };
        op.replace_with(&Vec::from_iter(form.results.iter().map(result)));
    }
}

/// Whether `first - end` is an index that is positive only if `first` is the greater.
fn has_a_difference(first: Value, end: Value) -> bool {
    width(end.ty()) < Some(64)
        || first.as_constant() >= Some(0)
        || end.as_constant().is_some_and(|end| end <= 0)
}

fn plus<'c>(b: Builder<'c>, value: Value<'c>, term: i64) -> Value<'c> {
    let unused = 64 - width(value.ty()).unwrap_or(64);
    let constant = |number: i64| b.const_int(value.ty(), number << unused >> unused);
    match value.as_constant() {
        _ if term == 0 => value,
        Some(number) => constant(number.wrapping_add(term)),
        None => b.addi(value, constant(term)),
    }
}
