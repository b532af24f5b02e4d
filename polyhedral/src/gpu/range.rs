//! How large the integers of a program get, which decides their width and the run condition's
//! limit on the parameters.

use std::collections::BTreeMap;

use super::program::{Address, DeviceArray, IndexWidth, Kernel, Program, Work};
use crate::code::{Atom, Code, Cond, Expr, Node, Var};

/// An absolute value of at most `slope * M + constant`, where no parameter's passes `M`.
#[derive(Debug, Clone, Copy, Default)]
struct Bound {
    slope: f64,
    constant: f64,
}

impl Bound {
    fn constant(value: i64) -> Self {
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

    fn or(self, other: Self) -> Self {
        Self {
            slope: self.slope.max(other.slope),
            constant: self.constant.max(other.constant),
        }
    }

    /// The greatest `M` that keeps it within `ceiling`, if any does.
    fn parameter_limit(self, ceiling: f64) -> Option<i64> {
        // A little is kept back for rounding.
        let room = ceiling * 0.999 - self.constant;
        (room > 0.0).then(|| (room / self.slope.max(1.0)) as i64)
    }
}

#[derive(Clone, Default)]
struct Ranges {
    variables: BTreeMap<Var, Bound>,
    /// Covers every value so far, partial sums included.
    peak: Bound,
}

impl Ranges {
    fn expr(&mut self, expr: &Expr) -> Bound {
        let mut sum = Bound::constant(expr.constant());
        for (atom, coefficient) in expr.terms() {
            sum = sum.plus(self.atom(atom).times(coefficient.unsigned_abs() as f64));
        }
        self.peak = self.peak.or(sum);
        sum
    }

    fn widest<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Bound {
        exprs
            .into_iter()
            .fold(Bound::default(), |widest, expr| widest.or(self.expr(expr)))
    }

    fn cond(&mut self, condition: &Cond) {
        self.widest(condition.operands());
    }

    fn atom(&mut self, atom: &Atom) -> Bound {
        match atom {
            Atom::Var(Var::Param(_)) => Bound {
                slope: 1.0,
                constant: 0.0,
            },
            // It has been checked against its bounds, which are counted.
            Atom::Var(Var::Indirect(_)) => Bound::default(),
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
    fn counter(&mut self, var: Var, first: &Expr, last: &Expr, step: i64) {
        let bound = self.widest([first, last]);
        self.peak = self.peak.or(bound.plus(Bound::constant(step)));
        self.variables.insert(var, bound);
    }

    fn code<L>(&mut self, code: &Code<L>, leaf: &mut impl FnMut(&mut Self, &L)) {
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

    /// The peak of one launch of `kernel`.
    fn launch(&self, kernel: &Kernel) -> Bound {
        let mut device = Self {
            variables: self.variables.clone(),
            peak: Bound::default(),
        };
        for &argument in &kernel.arguments {
            device.expr(&argument.into());
        }
        device
            .variables
            .insert(Var::Thread, Bound::constant(kernel.threads.into()));
        for axis in &kernel.grid {
            device.expr(&(&axis.last - &axis.first + 1));
            device.counter(axis.var, &axis.first, &axis.last, 0);
        }
        device.code(&kernel.body, &mut |ranges, operation| {
            for address in operation.addresses() {
                match address {
                    Address::Global(_, subscripts) => drop(ranges.widest(subscripts)),
                    // An offset is small, so its sum may wrap on the way.
                    Address::Shared(_, offset) | Address::Local(_, offset) => {
                        for (atom, _) in offset.terms() {
                            ranges.atom(atom);
                        }
                    }
                }
            }
            ranges.widest(operation.iterators());
        });
        device.peak
    }
}

/// The source's 64-bit arithmetic is taken as exact, also where isl cancels its factors.
const MAX_PARAMETER: i64 = 1 << 47;

/// The integers of the run condition and the copies.
fn around_code(arrays: &[DeviceArray], requirements: &[(Cond, String)], work: &[Work]) -> Ranges {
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

/// The narrowest width that leaves the parameters a useful range, and that range.
pub(super) fn choose_width(program: &Program) -> Option<(IndexWidth, i64)> {
    /// With less room than this, 32 bits would send ordinary calls to the host.
    const USEFUL_LIMIT: i64 = 1 << 24;
    let mut host = around_code(&program.arrays, &program.requirements, &program.work);
    let mut checks = Ranges::default();
    checks.widest(program.bounds.operands(|_| true));
    let mut device = checks.peak;
    host.code(&program.host, &mut |host, &kernel| {
        device = device.or(host.launch(&program.kernels[kernel]));
    });

    let wide = host
        .peak
        .or(device)
        .parameter_limit((1u64 << 62) as f64)?
        .min(MAX_PARAMETER);
    // Where all arrays are flat, one subscript may have to reach all of the card's memory.
    let is_open = |array: &DeviceArray| {
        array
            .extents
            .iter()
            .any(|extent| extent.as_constant().is_none())
    };
    let is_flat = program.arrays.iter().all(|array| array.extents.len() < 2)
        && program.arrays.iter().any(is_open);
    Some(match device.parameter_limit(i32::MAX.into()) {
        Some(narrow) if narrow >= USEFUL_LIMIT && !is_flat => {
            (IndexWidth::Narrow, narrow.min(wide))
        }
        _ => (IndexWidth::Wide, wide),
    })
}
