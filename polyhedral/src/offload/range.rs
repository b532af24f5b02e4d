//! How large the integers of a program get, which decides their width and the run condition's
//! limit on the parameters.

use std::collections::BTreeMap;

use super::{DeviceArray, Work};
use crate::code::{Atom, Code, Cond, Expr, Node, Var};

/// An absolute value of at most `slope * M + constant`, where no parameter's passes `M`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Bound {
    slope: f64,
    constant: f64,
}

impl Bound {
    pub fn constant(value: i64) -> Self {
        Self {
            slope: 0.0,
            constant: value.unsigned_abs() as f64,
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            slope: self.slope + other.slope,
            constant: self.constant + other.constant,
        }
    }

    fn times(self, factor: f64) -> Self {
        Self {
            slope: self.slope * factor,
            constant: self.constant * factor,
        }
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            slope: self.slope.max(other.slope),
            constant: self.constant.max(other.constant),
        }
    }

    /// The greatest `M` that keeps it within `ceiling`, if any does.
    pub fn parameter_limit(self, ceiling: f64) -> Option<i64> {
        // A little is kept back for rounding.
        let room = ceiling * 0.999 - self.constant;
        (room > 0.0).then(|| (room / self.slope.max(1.0)) as i64)
    }
}

#[derive(Clone, Default)]
pub struct Ranges {
    pub variables: BTreeMap<Var, Bound>,
    /// Covers every value so far, partial sums included.
    pub peak: Bound,
}

impl Ranges {
    pub fn expr(&mut self, expr: &Expr) -> Bound {
        let mut sum = Bound::constant(expr.constant());
        for (atom, coefficient) in expr.terms() {
            sum = sum.plus(self.atom(atom).times(coefficient.unsigned_abs() as f64));
        }
        self.peak = self.peak.or(sum);
        sum
    }

    pub fn widest<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Bound {
        exprs
            .into_iter()
            .fold(Bound::default(), |widest, expr| widest.or(self.expr(expr)))
    }

    fn cond(&mut self, condition: &Cond) {
        self.widest(condition.operands());
    }

    pub fn atom(&mut self, atom: &Atom) -> Bound {
        match atom {
            Atom::Var(Var::Param(_)) => Bound {
                slope: 1.0,
                constant: 0.0,
            },
            // It has been checked against its bounds, which are counted.
            Atom::Var(Var::Indirect(_)) => Bound::default(),
            // It is only ever compared.
            Atom::Var(Var::Choice(_)) => Bound::default(),
            Atom::Var(var) => self
                .variables
                .get(var)
                .copied()
                .unwrap_or(Bound::constant(i64::MAX)),
            Atom::FloorDiv(operand, divisor) => {
                self.peak = self.peak.or(Bound::constant(*divisor));
                self.expr(operand)
                    .times(1.0 / *divisor as f64)
                    .plus(Bound::constant(1))
            }
            Atom::Mod(operand, divisor) => {
                self.expr(operand);
                Bound::constant(*divisor)
            }
            Atom::Min(operands) | Atom::Max(operands) => self.widest(operands),
            Atom::Select(condition, then, otherwise) => {
                self.cond(condition);
                self.widest([then, otherwise])
            }
        }
    }

    /// Binds a variable that goes from `first` to `last` and may step once past it.
    pub fn counter(&mut self, var: Var, first: &Expr, last: &Expr, step: i64) {
        let bound = self.widest([first, last]);
        self.peak = self.peak.or(bound.plus(Bound::constant(step)));
        self.variables.insert(var, bound);
    }

    pub fn code<L>(&mut self, code: &Code<L>, leaf: &mut impl FnMut(&mut Self, &L)) {
        for node in code {
            match node {
                Node::Let(var, value) => {
                    let bound = self.expr(value);
                    self.variables.insert(*var, bound);
                }
                Node::For {
                    var,
                    first,
                    last,
                    step,
                    body,
                } => {
                    self.counter(*var, first, last, *step);
                    self.code(body, leaf);
                }
                Node::If(condition, then, otherwise) => {
                    self.cond(condition);
                    self.code(then, leaf);
                    self.code(otherwise, leaf);
                }
                Node::Leaf(contents) => leaf(self, contents),
            }
        }
    }
}

/// The source's 64-bit arithmetic is taken as exact, also where isl cancels its factors.
pub const MAX_PARAMETER: i64 = 1 << 47;

/// The integers of the run condition and the copies.
pub fn around_code(
    arrays: &[DeviceArray],
    requirements: &[(Cond, String)],
    work: &[Work],
) -> Ranges {
    let mut host = Ranges::default();
    for array in arrays {
        for window in std::iter::once(&array.touched).chain(&array.copy_in) {
            host.widest(window.origin.iter().chain(&window.sizes));
        }
        host.code(&array.copy_out, &mut |host, part| {
            host.widest(part.operands());
        });
        for (dim, extent) in (0..).zip(&array.extents) {
            let bound = host.expr(extent);
            host.variables.insert(Var::Extent(array.id, dim), bound);
        }
    }
    for (condition, _) in requirements {
        host.cond(condition);
    }
    for work in work {
        host.cond(&work.runs);
        host.widest(&work.extents);
    }
    host
}

/// The limit on the parameters of code that computes in 64 bits throughout. It leaves room to unroll
/// the loops, or lengthen their steps.
pub(crate) fn wide_parameter_limit<L>(
    arrays: &[DeviceArray],
    requirements: &[(Cond, String)],
    work: &[Work],
    code: &Code<L>,
    operands: fn(&L) -> Vec<&Expr>,
) -> Option<i64> {
    let mut ranges = around_code(arrays, requirements, work);
    ranges.code(code, &mut |ranges, leaf| {
        ranges.widest(operands(leaf));
    });
    let limit = ranges.peak.parameter_limit((1u64 << 56) as f64)?;
    Some(limit.min(MAX_PARAMETER))
}
