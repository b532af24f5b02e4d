//! The time of a plan, of the copies and of the host's version, as formulas in the SCoP's parameters and
//! a machine's rates.

mod copies;
mod count;
mod counters;
mod folding;
mod host;
mod kernel;
mod warp;

use polyacc_cost::Formula;

pub use copies::{round_trip, transfers};
pub use folding::with_and_without;
pub use host::HostTime;
pub use kernel::{KernelCost, price};

use crate::code::{Atom, Cond, Expr, Var};
use crate::offload::Work;

/// The value of each variable that is no parameter.
type Values<'v> = &'v dyn Fn(Var) -> Formula;

fn value(expr: &Expr, values: Values) -> Formula {
    let of = |expr| value(expr, values);
    let fold = |operands: &[Expr], combine: fn(&Formula, Formula) -> Formula| {
        let each = operands.iter().map(|operand| value(operand, values));
        (each.reduce(|one, other| combine(&one, other))).unwrap_or_default()
    };
    let terms = expr.terms().map(|(atom, factor)| {
        let atom = match atom {
            Atom::Var(Var::Param(number)) => Formula::input(*number),
            Atom::Var(var) => values(*var),
            Atom::FloorDiv(operand, divisor) => of(operand).floor_div(*divisor),
            Atom::Mod(operand, divisor) => of(operand).modulo(*divisor),
            Atom::Min(operands) => fold(operands, Formula::min),
            Atom::Max(operands) => fold(operands, Formula::max),
            Atom::Select(condition, then, otherwise) => {
                holds(condition, values).select(of(then), of(otherwise))
            }
        };
        atom * factor
    });
    terms.sum::<Formula>() + expr.constant()
}

/// 1 or 0.
pub fn holds(condition: &Cond, values: Values) -> Formula {
    let (of, each) = (|expr| value(expr, values), |own| holds(own, values));
    match condition {
        Cond::AtMost(low, high) => of(low).at_most(of(high)),
        Cond::Equal(one, other) => of(one).at_most(of(other)) * of(other).at_most(of(one)),
        Cond::Within(index, extent) => {
            (of(index) * -1).at_most(0) * of(index).at_most(of(extent) - 1)
        }
        Cond::All(operands) => operands.iter().map(each).product(),
        Cond::Any(operands) => operands.iter().map(each).sum::<Formula>().min(1),
    }
}

/// The operations that `--min-compute` is compared with.
pub fn operations(terms: &[Work]) -> Formula {
    let none = &|_| Formula::default();
    let of = |term: &Work| {
        let extents = term.extents.iter().map(|extent| value(extent, none));
        holds(&term.runs, none) * extents.product::<Formula>() * f64::from(term.operations)
    };
    terms.iter().map(of).sum()
}
