//! Quasi-affine integer expressions, in a normal form that shows strides and alignment.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::{Add, Mul, Sub};

use super::{Bindings, Cond};
use crate::scop::ArrayId;

/// An integer variable of generated code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Var {
    /// A parameter of the SCoP.
    Param(u32),
    /// The allocated size of one dimension of a device array.
    Extent(ArrayId, u32),
    /// A dimension of the schedule.
    Time(u32),
    /// Which tile of a schedule dimension a block has, or is working on.
    Tile(u32),
    /// The thread's number in its block.
    Thread,
    /// The counter of a loop that isl generates.
    Counter(u32),
    /// The counter of a loop that the mapper writes.
    Step(u32),
    /// Which of the launches of a kernel this is, where that is no dimension of the schedule.
    Wave(u32),
    /// One subscript of an element that is copied.
    Subscript(u32),
    /// The subscript that a statement computes from data, for this dimension of an access.
    Indirect(u32),
    /// Which of several versions runs, as the time model has it for this call.
    Choice(u32),
    /// The first row of the piece that is on the device (0), or the end of its rows (1).
    Piece(u32),
}

impl Var {
    /// The inverse of `to_string`, for the variables that isl sees.
    pub(crate) fn from_isl_name(name: &str) -> Option<Self> {
        let number = name.trim_start_matches(char::is_alphabetic).parse().ok()?;
        [
            Self::Param,
            Self::Time,
            Self::Tile,
            Self::Counter,
            Self::Wave,
            Self::Subscript,
            Self::Choice,
        ]
        .into_iter()
        .map(|kind| kind(number))
        .find(|var| var.to_string() == name)
    }
}

impl fmt::Display for Var {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Param(number) => write!(formatter, "p{number}"),
            Self::Extent(array, dim) => write!(formatter, "extent{}_{dim}", array.0),
            Self::Time(dim) => write!(formatter, "t{dim}"),
            Self::Tile(dim) => write!(formatter, "b{dim}"),
            Self::Indirect(dim) => write!(formatter, "indirect{dim}"),
            Self::Thread => write!(formatter, "thread"),
            Self::Counter(number) => write!(formatter, "c{number}"),
            Self::Step(number) => write!(formatter, "step{number}"),
            Self::Wave(number) => write!(formatter, "w{number}"),
            Self::Subscript(dim) => write!(formatter, "s{dim}"),
            Self::Choice(number) => write!(formatter, "version{number}"),
            Self::Piece(end) => write!(formatter, "piece{end}"),
        }
    }
}

/// A term of an [`Expr`] that is not itself a sum.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Atom {
    /// A variable.
    Var(Var),
    /// The quotient by a positive constant, rounded down.
    FloorDiv(Expr, i64),
    /// The remainder by a positive constant, never negative.
    Mod(Expr, i64),
    /// The least of two or more.
    Min(Vec<Expr>),
    /// The greatest of two or more.
    Max(Vec<Expr>),
    /// The first expression if the condition holds, else the second.
    Select(Box<Cond>, Expr, Expr),
}

impl Atom {
    pub(crate) fn operands(&self) -> Vec<&Expr> {
        match self {
            Self::Var(_) => Vec::new(),
            Self::FloorDiv(operand, _) | Self::Mod(operand, _) => vec![operand],
            Self::Min(operands) | Self::Max(operands) => operands.iter().collect(),
            Self::Select(condition, then, otherwise) => condition
                .operands()
                .into_iter()
                .chain([then, otherwise])
                .collect(),
        }
    }

    fn substitute(&self, bindings: &Bindings) -> Expr {
        let value = |expr: &Expr| expr.substitute(bindings);
        match self {
            Self::Var(var) => bindings.get(var).cloned().unwrap_or_else(|| (*var).into()),
            Self::FloorDiv(operand, divisor) => value(operand).floor_div(*divisor),
            Self::Mod(operand, divisor) => value(operand).modulo(*divisor),
            Self::Min(operands) => Expr::least(operands.iter().map(value)),
            Self::Max(operands) => Expr::greatest(operands.iter().map(value)),
            Self::Select(condition, then, otherwise) => Expr::select(
                condition.substitute(bindings),
                value(then),
                value(otherwise),
            ),
        }
    }
}

/// A constant plus multiples of atoms.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Expr {
    /// Sorted by atom. An unrolled kernel has thousands of expressions, and a map would take 900 bytes for each.
    terms: Vec<(Atom, i64)>,
    constant: i64,
}

/// Stands for a number that does not fit. It survives arithmetic, so that the range analysis
/// refuses the code.
const OVERFLOWED: i64 = i64::MAX;

fn checked(one: i64, other: i64, operation: fn(i64, i64) -> Option<i64>) -> i64 {
    let fits = one != OVERFLOWED && other != OVERFLOWED;
    operation(one, other).filter(|_| fits).unwrap_or(OVERFLOWED)
}

fn divisible(number: i64, divisor: i64) -> bool {
    number != OVERFLOWED && number % divisor == 0
}

impl Expr {
    /// Each atom with its coefficient, which is not 0.
    pub fn terms(&self) -> impl Iterator<Item = (&Atom, i64)> {
        self.terms
            .iter()
            .map(|(atom, coefficient)| (atom, *coefficient))
    }

    fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.terms.iter().map(|(atom, _)| atom)
    }

    /// The constant term.
    pub fn constant(&self) -> i64 {
        self.constant
    }

    /// The expression less its constant term.
    pub fn variable_part(&self) -> Self {
        Self {
            terms: self.terms.clone(),
            constant: 0,
        }
    }

    /// The value, if it is a constant.
    pub fn as_constant(&self) -> Option<i64> {
        (self.terms.is_empty() && self.constant != OVERFLOWED).then_some(self.constant)
    }

    /// Whether `var` appears anywhere in it.
    pub fn mentions(&self, var: Var) -> bool {
        self.variables().contains(&var)
    }

    pub(crate) fn variables(&self) -> BTreeSet<Var> {
        let of_atom = |atom: &Atom| match atom {
            Atom::Var(var) => BTreeSet::from([*var]),
            _ => atom
                .operands()
                .into_iter()
                .flat_map(Self::variables)
                .collect(),
        };
        self.atoms().flat_map(of_atom).collect()
    }

    /// Its terms, nested ones included.
    pub(crate) fn size(&self) -> usize {
        let nested = self.atoms().flat_map(Atom::operands);
        self.terms.len() + nested.map(Self::size).sum::<usize>()
    }

    /// How much it grows when `var` grows by 1, if that is always the same.
    pub(crate) fn stride(&self, var: Var) -> Option<i64> {
        let mut nested = self.atoms().flat_map(Atom::operands);
        let linear = !nested.any(|operand| operand.mentions(var));
        let own = self.terms().find(|(atom, _)| **atom == Atom::Var(var));
        linear.then(|| own.map_or(0, |(_, coefficient)| coefficient))
    }

    /// Whether it is a multiple of `divisor` whatever its variables hold.
    pub(crate) fn is_multiple_of(&self, divisor: i64) -> bool {
        divisible(self.constant, divisor)
            && self
                .terms()
                .all(|(_, coefficient)| divisible(coefficient, divisor))
    }

    pub(crate) fn substitute(&self, bindings: &Bindings) -> Self {
        self.terms()
            .fold(self.constant.into(), |sum: Self, (atom, coefficient)| {
                sum + atom.substitute(bindings) * coefficient
            })
    }

    /// The value, given one for each variable.
    pub(crate) fn evaluate(&self, value: impl Fn(Var) -> i64) -> Option<i64> {
        self.value(&value)
    }

    fn value(&self, of: &dyn Fn(Var) -> i64) -> Option<i64> {
        let sum = self.terms().try_fold(self.constant, |sum, (atom, factor)| {
            let atom = match atom {
                Atom::Var(var) => of(*var),
                Atom::FloorDiv(operand, divisor) => operand.value(of)?.div_euclid(*divisor),
                Atom::Mod(operand, divisor) => operand.value(of)?.rem_euclid(*divisor),
                _ => {
                    let variables = Self::from(atom.clone()).variables().into_iter();
                    let values = variables.map(|var| (var, of(var).into())).collect();
                    atom.substitute(&values).as_constant()?
                }
            };
            Some(checked(
                sum,
                checked(atom, factor, i64::checked_mul),
                i64::checked_add,
            ))
        });
        sum.filter(|&sum| sum != OVERFLOWED)
    }

    /// Whether it only sums multiples of variables.
    pub(crate) fn is_affine(&self) -> bool {
        self.terms().all(|(atom, _)| matches!(atom, Atom::Var(_)))
    }

    /// It in isl's notation, if it is affine but for quotients and remainders.
    pub(crate) fn to_isl(&self) -> Option<String> {
        self.terms()
            .try_fold(self.constant.to_string(), |text, (atom, factor)| {
                let atom = match atom {
                    Atom::Var(var) => var.to_string(),
                    Atom::FloorDiv(operand, by) => format!("floor(({}) / {by})", operand.to_isl()?),
                    Atom::Mod(operand, by) => format!("(({}) mod {by})", operand.to_isl()?),
                    _ => return None,
                };
                Some(format!("{text} + {factor} * {atom}"))
            })
    }

    /// Whether it has a subscript that depends on data.
    pub(crate) fn is_indirect(&self) -> bool {
        let mut variables = self.variables().into_iter();
        variables.any(|var| matches!(var, Var::Indirect(_)))
    }

    /// `(whole, rest)` such that `self = divisor * whole + rest`.
    fn split(&self, divisor: i64) -> (Self, Self) {
        if divisor == 1 {
            return (self.clone(), Self::default());
        }
        let (mut whole, mut rest) = (Self::default(), Self::default());
        for (atom, coefficient) in self.terms() {
            if divisible(coefficient, divisor) {
                whole.terms.push((atom.clone(), coefficient / divisor));
            } else {
                rest.terms.push((atom.clone(), coefficient));
            }
        }
        (whole.constant, rest.constant) = match self.constant {
            OVERFLOWED => (OVERFLOWED, OVERFLOWED),
            constant => (constant.div_euclid(divisor), constant.rem_euclid(divisor)),
        };
        (whole, rest)
    }

    /// The greatest power of two that divides `divisor` and every coefficient. Dividing by it first
    /// shows which neighbours share a quotient, and how their remainders are aligned.
    fn shared_alignment(&self, divisor: i64) -> i64 {
        let bits = self
            .terms()
            .fold(divisor, |bits, (_, coefficient)| bits | coefficient);
        1 << bits.trailing_zeros()
    }

    pub(crate) fn floor_div(&self, divisor: i64) -> Self {
        let (whole, rest) = self.split(divisor);
        if rest.terms.is_empty() {
            return whole;
        }
        let alignment = rest.shared_alignment(divisor);
        whole + Self::from(Atom::FloorDiv(rest.split(alignment).0, divisor / alignment))
    }

    pub(crate) fn modulo(&self, divisor: i64) -> Self {
        let (_, rest) = self.split(divisor);
        if rest.terms.is_empty() {
            return rest;
        }
        let alignment = rest.shared_alignment(divisor);
        let (high, low) = rest.split(alignment);
        Self::from(Atom::Mod(high, divisor / alignment)) * alignment + low
    }

    /// The minimum of one or more.
    pub(crate) fn least(operands: impl IntoIterator<Item = Self>) -> Self {
        Self::extreme(operands, |gap| gap <= 0, Atom::Min)
    }

    /// The maximum of one or more.
    pub(crate) fn greatest(operands: impl IntoIterator<Item = Self>) -> Self {
        Self::extreme(operands, |gap| gap >= 0, Atom::Max)
    }

    fn extreme(
        operands: impl IntoIterator<Item = Self>,
        wins: fn(i64) -> bool,
        atom: fn(Vec<Self>) -> Atom,
    ) -> Self {
        let beats = |one: &Self, other: &Self| (one - other).as_constant().is_some_and(wins);
        let mut kept: Vec<Self> = Vec::new();
        for operand in operands {
            if !kept.iter().any(|rival| beats(rival, &operand)) {
                kept.retain(|rival| !beats(&operand, rival));
                kept.push(operand);
            }
        }
        if kept.len() == 1 {
            kept.remove(0)
        } else {
            atom(kept).into()
        }
    }

    pub(crate) fn select(condition: Cond, then: Self, otherwise: Self) -> Self {
        match condition.known() {
            Some(false) => otherwise,
            None if then != otherwise => Atom::Select(Box::new(condition), then, otherwise).into(),
            _ => then,
        }
    }
}

impl From<i64> for Expr {
    fn from(constant: i64) -> Self {
        Self {
            terms: Vec::new(),
            constant,
        }
    }
}

impl From<Atom> for Expr {
    fn from(atom: Atom) -> Self {
        Self {
            terms: vec![(atom, 1)],
            constant: 0,
        }
    }
}

impl From<Var> for Expr {
    fn from(var: Var) -> Self {
        Atom::Var(var).into()
    }
}

impl<T: Into<Expr>> Add<T> for Expr {
    type Output = Self;

    fn add(mut self, other: T) -> Self {
        let other = other.into();
        self.terms.reserve_exact(other.terms.len());
        for (atom, coefficient) in other.terms {
            match self.terms.binary_search_by(|(known, _)| known.cmp(&atom)) {
                Ok(position) => {
                    let sum = &mut self.terms[position].1;
                    *sum = checked(*sum, coefficient, i64::checked_add);
                }
                Err(position) => self.terms.insert(position, (atom, coefficient)),
            }
        }
        self.terms.retain(|&(_, coefficient)| coefficient != 0);
        self.constant = checked(self.constant, other.constant, i64::checked_add);
        self
    }
}

impl Mul<i64> for Expr {
    type Output = Self;

    fn mul(mut self, factor: i64) -> Self {
        let coefficients = self.terms.iter_mut().map(|(_, coefficient)| coefficient);
        for number in coefficients.chain([&mut self.constant]) {
            *number = checked(*number, factor, i64::checked_mul);
        }
        self.terms.retain(|&(_, coefficient)| coefficient != 0);
        self
    }
}

impl Sub for &Expr {
    type Output = Expr;

    fn sub(self, other: Self) -> Expr {
        self.clone().add(other.clone().mul(-1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn simplified_division_agrees_with_arithmetic() {
        let (x, y) = (Var::Time(0), Var::Time(1));
        for (divisor, factor) in
            (1..=16).flat_map(|divisor| [(divisor, -3), (divisor, -6), (divisor, 12)])
        {
            let sum = Expr::from(x) * 8 + Expr::from(y) * factor + -7;
            for (at_x, at_y) in [(0, 0), (-5, 2), (3, -4), (7, 9)] {
                let values = Bindings::from([(x, at_x.into()), (y, at_y.into())]);
                let value: i64 = 8 * at_x + factor * at_y - 7;
                let evaluate = |expr: Expr| expr.substitute(&values).as_constant();
                assert_eq!(
                    evaluate(sum.floor_div(divisor)),
                    Some(value.div_euclid(divisor))
                );
                assert_eq!(
                    evaluate(sum.modulo(divisor)),
                    Some(value.rem_euclid(divisor))
                );
            }
        }
    }

    #[test]
    fn a_variable_under_a_division_has_no_stride() {
        let x = Var::Time(0);
        assert_eq!((Expr::from(x) * 3 + 1).stride(x), Some(3));
        assert_eq!((Expr::from(x).floor_div(2) + x).stride(x), None);
    }

    #[test]
    fn an_overflow_does_not_cancel() {
        let huge = Expr::from(1 << 40) * (1 << 40);
        assert_eq!((&huge - &huge).as_constant(), None);
    }
}
