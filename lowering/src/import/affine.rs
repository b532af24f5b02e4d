//! From MLIR's index values, maps and sets to expressions and constraints in isl's syntax.

use super::expr::{Affine, Atom, join};
use super::refusal::Reason;
use crate::loops::{AffineLoop, Bound};
use polyacc_dialects::affine::{Constraint, Expr, Map, Operator};
use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;
use std::collections::HashSet;

type Result<'c, T> = std::result::Result<T, Reason<'c>>;

/// How many nodes one expression may have once `affine.apply`s are composed, which can double its
/// size each time.
const MAX_NODES: usize = 1000;

/// The values that expressions can be made of.
#[derive(Default)]
pub(super) struct Scope<'c> {
    /// The variables of the enclosing loops of the SCoP, outermost first.
    pub iterators: Vec<Value<'c>>,
    pub params: Vec<Value<'c>>,
    /// The values that are defined in the SCoP and stay there. Any other can be a parameter.
    pub inner: HashSet<Value<'c>>,
    nodes: usize,
}

impl<'c> Scope<'c> {
    /// The results of the `map` of `op`; `operands` themselves if it has no map.
    pub fn results(&mut self, op: Op<'c>, operands: &[Value<'c>]) -> Result<'c, Vec<Affine>> {
        self.check_operands(operands)?;
        let identity = || (0..operands.len()).map(Expr::Input).collect();
        let map = op
            .attr("map")
            .filter(|_| op.dialect() == "affine")
            .and_then(Map::read);
        let results = map.map_or_else(identity, |map| map.results);
        results
            .iter()
            .map(|expr| self.whole(expr, operands))
            .collect()
    }

    /// What holds for the variable of `each`, which is to be the next iterator.
    pub fn loop_constraint(&mut self, each: &AffineLoop<'c>) -> Result<'c, String> {
        let variable = Affine::from(Atom::Iterator(self.iterators.len()));
        let lower = self.bound(&each.lower, "affine.max")?;
        let upper = self.bound(&each.upper, "affine.min")?;
        let mut constraints = match (&lower[..], &upper[..]) {
            ([lower], [upper]) => vec![format!("{lower} <= {variable} < {upper}")],
            _ => (lower.iter().map(|lower| format!("{variable} >= {lower}")))
                .chain(upper.iter().map(|upper| format!("{variable} < {upper}")))
                .collect(),
        };
        if each.step > 1 {
            // The steps count from whichever lower bound is the greatest.
            let mut cases = Vec::new();
            for start in &lower {
                let others = lower.iter().filter(|&other| other != start);
                let mut case = Vec::from_iter(others.map(|other| format!("{start} >= {other}")));
                let distance = variable.clone().plus(-1, start).ok_or(Reason::TooLarge)?;
                case.push(format!("({distance}) mod {} = 0", each.step));
                cases.push(join(case, " and "));
            }
            constraints.push(disjunction(&cases));
        }
        Ok(join(constraints, " and "))
    }

    /// What holds in the two branches of an `affine.if`.
    pub fn branch_constraints(
        &mut self,
        set: &[Constraint],
        operands: &[Value<'c>],
    ) -> Result<'c, [String; 2]> {
        self.check_operands(operands)?;
        let (mut holds, mut fails) = (Vec::new(), Vec::new());
        for constraint in set {
            let expr = self.whole(&constraint.expr, operands)?;
            fails.push(format!("{expr} < 0"));
            if constraint.is_equality {
                holds.push(format!("{expr} = 0"));
                fails.push(format!("{expr} > 0"));
            } else {
                holds.push(format!("{expr} >= 0"));
            }
        }
        Ok([join(holds, " and "), disjunction(&fails)])
    }

    /// Runs `check`, and forgets the parameters that it meets.
    pub fn without_params<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let known = self.params.len();
        let outcome = check(self);
        self.params.truncate(known);
        outcome
    }

    /// An operand that no result uses must be affine too: if it is a symbol only because it is
    /// defined at the top of the function, it would not be one in the `original` region.
    fn check_operands(&mut self, operands: &[Value<'c>]) -> Result<'c, ()> {
        self.without_params(|scope| {
            (0..operands.len()).try_for_each(|at| scope.whole(&Expr::Input(at), operands).map(drop))
        })
    }

    /// The distinct expressions of a bound. A result that is itself an `extremum` adds its own.
    fn bound(&mut self, bound: &Bound<'c>, extremum: &str) -> Result<'c, Vec<Affine>> {
        self.check_operands(&bound.operands)?;
        let mut all = Vec::new();
        for expr in &bound.map.results {
            let nested = match *expr {
                Expr::Input(at) => bound.operands[at]
                    .defining_op()
                    .filter(|op| op.is(extremum)),
                _ => None,
            };
            let parts =
                nested.and_then(|op| self.attempt(|scope| scope.results(op, &op.operands())));
            for part in
                parts.map_or_else(|| self.whole(expr, &bound.operands).map(|e| vec![e]), Ok)?
            {
                if !all.contains(&part) {
                    all.push(part);
                }
            }
        }
        if all.is_empty() {
            Err(Reason::NotAffine)
        } else {
            Ok(all)
        }
    }

    /// Runs `compose`, and forgets the parameters that it met if it fails.
    fn attempt<T>(&mut self, compose: impl FnOnce(&mut Self) -> Result<'c, T>) -> Option<T> {
        let known = self.params.len();
        compose(self)
            .inspect_err(|_| self.params.truncate(known))
            .ok()
    }

    fn whole(&mut self, expr: &Expr, operands: &[Value<'c>]) -> Result<'c, Affine> {
        self.nodes = 0;
        self.expr(expr, operands)
    }

    fn expr(&mut self, expr: &Expr, operands: &[Value<'c>]) -> Result<'c, Affine> {
        self.nodes += 1;
        let (operator, left, right) = match expr {
            _ if self.nodes > MAX_NODES => return Err(Reason::TooLarge),
            Expr::Constant(value) => return Ok((*value).into()),
            Expr::Input(position) => return self.value(operands[*position]),
            Expr::Binary(operator, left, right) => (
                operator,
                self.expr(left, operands)?,
                self.expr(right, operands)?,
            ),
        };
        let result = match (operator, left.as_constant(), right.as_constant()) {
            (Operator::Add, ..) => left.plus(1, &right),
            (Operator::Mul, _, Some(factor)) => left.times(factor),
            (Operator::Mul, Some(factor), _) => right.times(factor),
            (Operator::FloorDiv, _, Some(divisor @ 1..)) => Some(Atom::Floor(left, divisor).into()),
            (Operator::CeilDiv, _, Some(divisor @ 1..)) => Some(Atom::Ceil(left, divisor).into()),
            (Operator::Mod, _, Some(divisor @ 1..)) => Some(Atom::Mod(left, divisor).into()),
            _ => return Err(Reason::SemiAffine),
        };
        result.ok_or(Reason::TooLarge)
    }

    fn value(&mut self, value: Value<'c>) -> Result<'c, Affine> {
        if let Some(depth) = self
            .iterators
            .iter()
            .position(|&iterator| iterator == value)
        {
            return Ok(Atom::Iterator(depth).into());
        }
        let apply = value.defining_op().filter(|op| op.is("affine.apply"));
        let compose = |scope: &mut Self| {
            let op = apply.ok_or(Reason::NotAffine)?;
            let map = op
                .attr("map")
                .and_then(Map::read)
                .ok_or(Reason::NotAffine)?;
            scope.expr(&map.results[0], &op.operands())
        };
        if self.inner.contains(&value) {
            return compose(self);
        }
        let known = constant(value)
            .map(Affine::from)
            .or_else(|| self.attempt(compose));
        Ok(known.unwrap_or_else(|| self.param(value)))
    }

    fn param(&mut self, value: Value<'c>) -> Affine {
        let known = self
            .params
            .iter()
            .position(|&param| are_equal(param, value));
        let number = known.unwrap_or_else(|| {
            self.params.push(value);
            self.params.len() - 1
        });
        Atom::Param(number).into()
    }
}

fn disjunction(cases: &[String]) -> String {
    match cases {
        [only] => only.clone(),
        _ => format!(
            "({})",
            join(cases.iter().map(|case| format!("({case})")), " or ")
        ),
    }
}

fn constant(value: Value) -> Option<i64> {
    let op = value.defining_op()?;
    match op.name() {
        "arith.index_cast" => op.operand(0).as_constant(),
        "memref.dim" => {
            let dimension = usize::try_from(op.operand(1).as_constant()?).ok()?;
            *shape(op.operand(0).ty())?.get(dimension)?
        }
        _ => value.as_constant(),
    }
}

/// Whether two values are sure to be the same, as front ends repeat casts and look-ups at each use.
pub(super) fn are_equal<'c>(mut one: Value<'c>, mut other: Value<'c>) -> bool {
    while one != other {
        let (Some(first), Some(second)) = (one.defining_op(), other.defining_op()) else {
            return false;
        };
        if first.name() != second.name() || one.ty() != other.ty() {
            return false;
        }
        let dimension = |op: Op| op.operand(1).as_constant();
        match first.name() {
            "memref.get_global" => return first.attr("name") == second.attr("name"),
            "memref.dim" if dimension(first).is_some() && dimension(first) == dimension(second) => {
            }
            "arith.index_cast" | "arith.index_castui" | "arith.extsi" | "arith.extui" => {}
            _ => return false,
        }
        (one, other) = (first.operand(0), second.operand(0));
    }
    true
}
