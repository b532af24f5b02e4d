//! Expressions and conditions as isl's functions and sets of parameters, one for each [`Var`](super::Var).

use super::{Atom, Cond, Expr};
use crate::isl::{PwAff, Result, Set, tuple};

/// The part of `within`, a set of parameters, in which `condition` holds.
pub(crate) fn satisfying(condition: &Cond, within: &Set) -> Result<Set> {
    if let Some(text) = formula(condition) {
        let variables = condition.operands().into_iter().flat_map(Expr::variables);
        let variables = tuple(std::collections::BTreeSet::from_iter(variables));
        return Set::parse(&format!("[{variables}] -> {{ : {text} }}"))?.intersect(within);
    }
    let of = |expr| value(expr, within);
    match condition {
        Cond::AtMost(low, high) => of(low)?.le_set(&of(high)?),
        Cond::Equal(one, other) => of(one)?.eq_set(&of(other)?),
        Cond::Within(index, extent) => {
            let below = of(index)?.lt_set(&of(extent)?)?;
            satisfying(&Cond::AtMost(0.into(), index.clone()), &below)
        }
        Cond::All(operands) => {
            (operands.iter()).try_fold(within.clone(), |set, each| satisfying(each, &set))
        }
        Cond::Any(operands) => {
            let parts = operands.iter().map(|each| satisfying(each, within));
            Set::union_of(parts)?.map_or_else(|| within.subtract(within), Ok)
        }
    }
}

/// A conjunction of quasi-affine comparisons in isl's notation, which is quicker to read at once.
fn formula(condition: &Cond) -> Option<String> {
    match condition {
        Cond::AtMost(low, high) => not_negative(&(high - low)),
        Cond::Equal(one, other) => Some(format!("{} = 0", (one - other).to_isl()?)),
        Cond::All(operands) => Some(
            operands
                .iter()
                .map(formula)
                .collect::<Option<Vec<_>>>()?
                .join(" and "),
        ),
        Cond::Within(..) | Cond::Any(_) => None,
    }
}

/// A lower bound on a minimum is one on each operand, which keeps the set in one piece.
fn not_negative(expr: &Expr) -> Option<String> {
    for (atom, factor) in expr.terms() {
        if let (Atom::Min(operands), 1..) | (Atom::Max(operands), ..0) = (atom, factor) {
            let rest = expr - &(Expr::from(atom.clone()) * factor);
            let each = operands
                .iter()
                .map(|own| not_negative(&(own.clone() * factor + rest.clone())));
            return Some(each.collect::<Option<Vec<_>>>()?.join(" and "));
        }
    }
    Some(format!("{} >= 0", expr.to_isl()?))
}

fn value(expr: &Expr, within: &Set) -> Result<PwAff> {
    if let Some(text) = expr.to_isl() {
        let variables = tuple(expr.variables());
        return PwAff::parse(&format!("[{variables}] -> {{ [({text})] }}"))?
            .intersect_domain(within);
    }
    let of = |expr: &Expr| value(expr, within);
    let fold = |operands: &[Expr], combine: fn(&PwAff, &PwAff) -> Result<PwAff>| {
        (operands[1..].iter()).try_fold(of(&operands[0])?, |all, next| combine(&all, &of(next)?))
    };
    let quotient = |operand, divisor: i64| of(operand)?.div(&of(&divisor.into())?)?.floor();
    let mut sum = of(&expr.constant().into())?;
    for (atom, factor) in expr.terms() {
        let term = match atom {
            Atom::Var(var) => of(&(*var).into())?,
            Atom::FloorDiv(operand, divisor) => quotient(operand, *divisor)?,
            Atom::Mod(operand, divisor) => {
                let multiple = quotient(operand, *divisor)?.mul(&of(&(-divisor).into())?)?;
                of(operand)?.add(&multiple)?
            }
            Atom::Min(operands) => fold(operands, PwAff::min)?,
            Atom::Max(operands) => fold(operands, PwAff::max)?,
            Atom::Select(condition, then, otherwise) => {
                let holds = satisfying(condition, within)?;
                value(then, &holds)?.union_add(&of(otherwise)?.subtract_domain(&holds)?)?
            }
        };
        sum = sum.add(&term.mul(&of(&factor.into())?)?)?;
    }
    sum.coalesce()
}
