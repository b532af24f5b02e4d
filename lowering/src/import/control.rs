//! Reads loop bounds and branch conditions as constraints.

use super::condition::Condition::{self, All, Any, AtMost, Equal, Less};
use super::expr::{Affine, Atom};
use super::integers::{bits, cast_sign};
use super::params::{Param, are_equal};
use super::polynomial::Polynomial;
use super::refusal::Reason;
use super::scope::{Result, Scope, Sign};
use crate::loops::{Bound, Loop};
use crate::views::Number;
use polyacc_dialects::affine::{self, Expr, Map, Operator};
use polyacc_dialects::prelude::*;

/// How many expressions one bound may be the minimum or maximum of.
const MAX_ALTERNATIVES: usize = 16;

/// How many comparisons the condition of one `scf.if` may have.
const MAX_COMPARISONS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pick {
    Least,
    Greatest,
}

impl Pick {
    fn times(self, factor: i64) -> Self {
        match (self, factor < 0) {
            (Self::Least, true) | (Self::Greatest, false) => Self::Greatest,
            _ => Self::Least,
        }
    }
}

/// The values of an iterator are `start + k * step`.
#[derive(Clone)]
pub(super) struct Lattice {
    pub start: Affine,
    pub step: i64,
}

/// Loops.
impl<'c> Scope<'c> {
    /// Goes into a loop. Returns an entry for each of its iterators, with their lattice if they
    /// have just one. A loop that runs exactly once has none.
    pub fn enter_loop(&mut self, each: &Loop<'c>) -> Result<'c, Vec<Option<Lattice>>> {
        let sign = match each.is_unsigned {
            true => Sign::Unsigned,
            false => Sign::Signed,
        };
        let width = bits(each.variable)?;
        if each.is_unsigned && width <= 32 {
            let operands = each.lower.operands.iter().chain(&each.upper.operands);
            self.unsigned
                .extend(operands.filter(|own| !self.inner.contains(own)));
        }
        let lower = self.bound(&each.lower, Pick::Greatest, width, sign)?;
        let upper = self.bound(&each.upper, Pick::Least, width, sign)?;
        let step = self.affine(|scope| {
            let step = match each.step {
                Number::Value(step) => scope.exact(step, Sign::Signed)?,
                constant => scope.number(constant)?,
            };
            scope.flatten(&step)
        })?;
        for end in upper.iter().filter(|_| each.may_wrap) {
            let last = end
                .clone()
                .plus(1, &step)
                .and_then(|past| past.offset(-1))
                .ok_or(Reason::TooLarge)?;
            self.affine(|scope| scope.assume_fit(&last.into(), width, sign))?;
        }
        let iterator = Affine::iterator(self.depth());
        let only = match (&lower[..], &upper[..]) {
            ([start], [end]) => Some((start, end.minus(start).ok_or(Reason::TooLarge)?)),
            _ => None,
        };
        let trips = |span: &Affine| Some((span.as_constant()?, step.as_constant()?));
        let digits = match (step.as_constant(), &only) {
            (Some(1), Some((start, end))) if start.as_constant() == Some(0) => {
                self.digit_strides(each.variable, end)
            }
            _ => None,
        };

        let (value, lattices) = match (step.as_constant(), only, digits) {
            (_, Some((_, end)), Some(strides)) => {
                let lattices = vec![None; strides.len() - 1];
                (self.enter_digits(&strides, &end)?, lattices)
            }
            (_, Some((start, span)), _)
                if trips(&span).is_some_and(|(n, step)| 0 < n && n <= step) =>
            {
                (start.clone().into(), Vec::new())
            }
            (Some(step @ 1..), ..) => (
                iterator.into(),
                vec![self.add_iterator(&lower, &upper, step)?],
            ),
            (None, Some((start, span)), _) if span.is_invariant() && step.is_invariant() => {
                let steps = Polynomial::from(iterator).times(&step.clone().into());
                let value = steps.and_then(|steps| steps.plus(1, &start.clone().into()));
                let value = value.ok_or(Reason::TooLarge)?;
                self.forbid(AtMost(step.clone(), 0.into()), "a step is not positive");
                let trips = self.params.add(Param::Trips { span, step });
                (value, vec![self.add_iterator(&[0.into()], &[trips], 1)?])
            }
            _ => return Err(Reason::NotAffine),
        };
        self.variables.push((each.variable, value));
        self.inner.insert(each.variable);
        Ok(lattices)
    }

    pub fn add_iterator(
        &mut self,
        lower: &[Affine],
        upper: &[Affine],
        step: i64,
    ) -> Result<'c, Option<Lattice>> {
        let iterator = Affine::iterator(self.depth());
        let from = lower
            .iter()
            .map(|low| AtMost(low.clone(), iterator.clone()));
        let below = upper.iter().map(|end| Less(iterator.clone(), end.clone()));
        let mut constraints = Vec::from_iter(from.chain(below));
        if step > 1 {
            // The steps count from whichever lower bound is the greatest.
            let mut cases = Vec::new();
            for start in lower {
                let others = lower.iter().filter(|&other| other != start);
                let mut case = Vec::from_iter(others.map(|e| AtMost(e.clone(), start.clone())));
                let distance = iterator.minus(start).ok_or(Reason::TooLarge)?;
                case.push(Equal(Atom::Mod(distance, step).into(), 0.into()));
                cases.push(All(case));
            }
            constraints.extend(Any(cases).conjuncts());
        }
        self.constraints.extend(constraints);

        for (position, sample) in (0..).zip(&mut self.samples) {
            let guess = |bound: &Affine| self.params.guess(bound, sample);
            let first = lower.iter().filter_map(guess).max().unwrap_or(0);
            let end = upper.iter().filter_map(guess).min().unwrap_or(0);
            let steps = (end - 1 - first).max(0) / step;
            sample.push(first + steps * position / 2 * step);
        }
        Ok(match lower {
            _ if step == 1 => Some(0.into()),
            [start] => Some(start.clone()),
            _ => None,
        }
        .map(|start| Lattice { start, step }))
    }

    /// The distinct expressions that a bound picks from.
    fn bound(
        &mut self,
        bound: &Bound<'c>,
        pick: Pick,
        width: u32,
        sign: Sign,
    ) -> Result<'c, Vec<Affine>> {
        let mut all = Vec::new();
        for expr in &bound.map.results {
            let expr = &match *expr {
                Expr::Constant(value @ ..0) if sign == Sign::Unsigned && width <= 32 => {
                    Expr::Constant(value + (1 << width))
                }
                _ => expr.clone(),
            };
            let parts = self.affine(|scope| {
                let parts = scope.expr_alternatives(expr, &bound.operands, pick)?;
                scope.assume_all_fit(&parts, width, sign)?;
                Result::<Vec<_>>::from_iter(parts.iter().map(|part| scope.flatten(part)))
            })?;
            for part in parts {
                if !all.contains(&part) {
                    all.push(part);
                }
            }
        }
        Ok(all)
    }

    fn assume_all_fit(&mut self, parts: &[Polynomial], width: u32, sign: Sign) -> Result<'c, ()> {
        (parts.iter()).try_for_each(|part| self.assume_fit(part, width, sign))
    }

    fn expr_alternatives(
        &mut self,
        expr: &Expr,
        operands: &[Value<'c>],
        pick: Pick,
    ) -> Result<'c, Vec<Polynomial>> {
        match expr {
            Expr::Input(position) => self.alternatives(operands[*position], pick),
            Expr::Binary(Operator::Add, left, right) => {
                let left = self.expr_alternatives(left, operands, pick)?;
                sums(&left, 1, &self.expr_alternatives(right, operands, pick)?)
            }
            Expr::Binary(Operator::Mul, left, right) => match **right {
                Expr::Constant(factor) => {
                    let left = self.expr_alternatives(left, operands, pick.times(factor))?;
                    sums(&[Polynomial::default()], factor, &left)
                }
                _ => Ok(vec![self.expr(expr, operands)?]),
            },
            _ => Ok(vec![self.expr(expr, operands)?]),
        }
    }

    /// Expressions of which the one that `pick` says equals `value`, but for wrapping.
    fn alternatives(&mut self, value: Value<'c>, pick: Pick) -> Result<'c, Vec<Polynomial>> {
        let op = value.defining_op();
        let extremum = match pick {
            Pick::Least => "affine.min",
            Pick::Greatest => "affine.max",
        };
        let is_inner = self.inner.contains(&value);
        let several = op.filter(|op| is_inner || op.is(extremum) && self.levels_above == 0);
        if let Some(op) = several {
            self.nodes_left = self.nodes_left.checked_sub(1).ok_or(Reason::TooLarge)?;
            self.levels_above += usize::from(!is_inner);
            let parts = self.attempt(|scope| scope.alternatives_of(op, pick, extremum));
            self.levels_above -= usize::from(!is_inner);
            if parts
                .as_ref()
                .is_ok_and(|all| all.len() <= MAX_ALTERNATIVES)
            {
                return parts;
            }
        }
        Ok(vec![self.value(value)?])
    }

    fn alternatives_of(
        &mut self,
        op: Op<'c>,
        pick: Pick,
        extremum: &str,
    ) -> Result<'c, Vec<Polynomial>> {
        let operands = op.operands();
        let mut all = Vec::new();
        if op.is(extremum) || op.is("affine.apply") {
            let map = op.attr("map").and_then(Map::read);
            for expr in map.ok_or(Reason::NotAffine)?.results {
                all.extend(self.expr_alternatives(&expr, &operands, pick)?);
            }
        } else if let Some((pair, sign)) = picks(op, pick) {
            for operand in pair {
                all.extend(self.alternatives(operand, pick)?);
            }
            self.assume_all_fit(&all, bits(pair[0])?, sign)?;
        } else if let Some(sign) = cast_sign(op.name()) {
            all = self.alternatives(operands[0], pick)?;
            if bits(operands[0])? < bits(op.result(0))? {
                self.assume_all_fit(&all, bits(operands[0])?, sign)?;
            }
        } else if op.is("arith.addi") || op.is("arith.subi") {
            let factor = if op.is("arith.addi") { 1 } else { -1 };
            let left = self.alternatives(operands[0], pick)?;
            let right = self.alternatives(operands[1], pick.times(factor))?;
            all = sums(&left, factor, &right)?;
        } else {
            return Err(Reason::NotAffine);
        }
        Ok(all)
    }
}

/// Each `left + factor * right`.
fn sums<'c>(left: &[Polynomial], factor: i64, right: &[Polynomial]) -> Result<'c, Vec<Polynomial>> {
    if left.len() * right.len() > MAX_ALTERNATIVES {
        return Err(Reason::TooLarge);
    }
    let pairs = left.iter().flat_map(|l| right.iter().map(move |r| (l, r)));
    let sums = pairs.map(|(left, right)| left.clone().plus(factor, right));
    Option::from_iter(sums).ok_or(Reason::TooLarge)
}

/// The two integers that `op` picks from as `pick` says, and how it compares them.
fn picks(op: Op<'_>, pick: Pick) -> Option<([Value<'_>; 2], Sign)> {
    let (own, sign) = match op.name() {
        "arith.minsi" => (Pick::Least, Sign::Signed),
        "arith.minui" => (Pick::Least, Sign::Unsigned),
        "arith.maxsi" => (Pick::Greatest, Sign::Signed),
        "arith.maxui" => (Pick::Greatest, Sign::Unsigned),
        "arith.select" => {
            let (lesser, greater, sign, _) = ordering(op.operand(0).defining_op()?)?;
            let chosen =
                |one, other| are_equal(op.operand(1), one) && are_equal(op.operand(2), other);
            match (chosen(lesser, greater), chosen(greater, lesser)) {
                (true, _) => (Pick::Least, sign),
                (_, true) => (Pick::Greatest, sign),
                _ => return None,
            }
        }
        _ => return None,
    };
    let operands = op.operands();
    (own == pick).then_some((*operands.last_chunk()?, sign))
}

/// For an `arith.cmpi` that orders: what it says is less, what greater, and whether strictly.
fn ordering(op: Op<'_>) -> Option<(Value<'_>, Value<'_>, Sign, bool)> {
    use Compare::*;
    let (predicate, left, right) = (Compare::of(op)?, op.operand(0), op.operand(1));
    let (lesser, greater) = match predicate {
        Eq | Ne => return None,
        Slt | Sle | Ult | Ule => (left, right),
        Sgt | Sge | Ugt | Uge => (right, left),
    };
    let sign = match predicate {
        Ult | Ule | Ugt | Uge => Sign::Unsigned,
        _ => Sign::Signed,
    };
    let is_strict = matches!(predicate, Slt | Sgt | Ult | Ugt);
    Some((lesser, greater, sign, is_strict))
}

/// Branches.
impl<'c> Scope<'c> {
    /// When the first region of an `affine.if` or `scf.if` runs.
    pub fn branch_condition(&mut self, op: Op<'c>) -> Result<'c, Condition> {
        let operands = op.operands();
        let Some(set) = op.attr("condition").and_then(affine::constraints) else {
            return self.condition(operands[0]);
        };
        let constraints = set.iter().map(|constraint| {
            let expr = self.expr(&constraint.expr, &operands)?;
            let compare = if constraint.is_equality {
                Equal
            } else {
                AtMost
            };
            Ok(compare(0.into(), self.flatten(&expr)?))
        });
        Result::from_iter(constraints).map(All)
    }

    /// When an `i1` is true.
    pub fn condition(&mut self, value: Value<'c>) -> Result<'c, Condition> {
        if let Some(constant) = value.as_constant() {
            return Ok(Condition::constant(constant != 0));
        }
        if !self.inner.contains(&value) {
            return Ok(Less(0.into(), self.params.add(Param::Value(value))));
        }
        self.nodes_left = self.nodes_left.checked_sub(1).ok_or(Reason::TooLarge)?;
        let condition = self.connective(value)?;
        let is_small = condition.size() <= MAX_COMPARISONS;
        is_small.then_some(condition).ok_or(Reason::TooLarge)
    }

    fn connective(&mut self, value: Value<'c>) -> Result<'c, Condition> {
        let op = value.defining_op().ok_or(Reason::NotAffine)?;
        match (op.name(), &op.operands()[..]) {
            ("arith.cmpi", _) => self.comparison(op),
            ("arith.andi", &[one, other]) => {
                Ok(All(vec![self.condition(one)?, self.condition(other)?]))
            }
            ("arith.ori", &[one, other]) => {
                Ok(Any(vec![self.condition(one)?, self.condition(other)?]))
            }
            ("arith.xori", &[one, other]) => {
                let other = self.condition(other)?;
                Ok(choice(&self.condition(one)?, other.not(), other))
            }
            ("arith.select", &[test, then, other]) => self.chosen(test, then, other),
            // Front ends write `&&` and `||` so.
            ("scf.if", &[test]) => {
                let position = op.results().iter().position(|&result| result == value);
                let yielded = |region| Some(op.entry(region)?.terminator()?.operand(position?));
                let (then, other) = yielded(0).zip(yielded(1)).ok_or(Reason::NotAffine)?;
                self.chosen(test, then, other)
            }
            _ => Err(Reason::NotAffine),
        }
    }

    /// The conditions on iterators that an `i1` implies, whatever else it depends on.
    pub fn implied_by(&mut self, value: Value<'c>) -> Vec<Condition> {
        let (mut implied, mut pending) = (Vec::new(), vec![value]);
        for _ in 0..MAX_ALTERNATIVES {
            let Some(value) = pending.pop().filter(|value| self.inner.contains(value)) else {
                continue;
            };
            match self.affine(|scope| scope.condition(value)) {
                Ok(condition) => implied.extend(condition.conjuncts()),
                Err(_) => pending.extend(conjunction(value)),
            }
        }
        implied.retain(|condition| !condition.is_invariant());
        implied
    }

    fn chosen(
        &mut self,
        test: Value<'c>,
        then: Value<'c>,
        other: Value<'c>,
    ) -> Result<'c, Condition> {
        let (then, other) = (self.condition(then)?, self.condition(other)?);
        Ok(choice(&self.condition(test)?, then, other))
    }

    fn comparison(&mut self, op: Op<'c>) -> Result<'c, Condition> {
        let signed = |scope: &mut Self, value| {
            let exact = scope.exact(value, Sign::Signed)?;
            scope.flatten(&exact)
        };
        let Some((lesser, greater, sign, is_strict)) = ordering(op) else {
            let equal = Equal(signed(self, op.operand(0))?, signed(self, op.operand(1))?);
            let is_negated = Compare::of(op) == Some(Compare::Ne);
            return Ok(if is_negated { equal.not() } else { equal });
        };
        let (low, high) = (signed(self, lesser)?, signed(self, greater)?);
        let ordered = if is_strict { Less } else { AtMost }(low.clone(), high.clone());
        // One unsigned comparison checks both ends of a range: what is negative counts as huge.
        Ok(match sign {
            Sign::Unsigned if high.is_invariant() || !low.is_invariant() => {
                self.exact(greater, Sign::Natural)?;
                All(vec![AtMost(0.into(), low), ordered])
            }
            Sign::Unsigned => {
                self.exact(lesser, Sign::Natural)?;
                Any(vec![Less(high, 0.into()), ordered])
            }
            _ => ordered,
        })
    }
}

/// The operands of `value`, if it is their conjunction.
fn conjunction(value: Value<'_>) -> Vec<Value<'_>> {
    let is_false = |value: Value| value.as_constant() == Some(0);
    let operands = value.defining_op().and_then(|op| match op.name() {
        "arith.andi" => Some(op.operands()),
        "arith.select" if is_false(op.operand(2)) => Some(op.operands()[..2].to_vec()),
        _ => None,
    });
    operands.unwrap_or_default()
}

/// `test ? then : other`
fn choice(test: &Condition, then: Condition, other: Condition) -> Condition {
    let (always, never) = (Condition::constant(true), Condition::constant(false));
    match (then, other) {
        (then, other) if then == never && other == always => test.not(),
        (then, other) if other == never => All(vec![test.clone(), then]),
        (then, other) if then == always => Any(vec![test.clone(), other]),
        (then, other) => Any(vec![
            All(vec![test.clone(), then]),
            All(vec![test.not(), other]),
        ]),
    }
}
