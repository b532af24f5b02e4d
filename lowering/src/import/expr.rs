//! Quasi-affine expressions in a normal form, which print in isl's syntax.

use num_integer::gcd;
use std::collections::BTreeMap;
use std::fmt;

/// What coefficients and constants stay below, so that later stages can compute with them.
const LIMIT: u64 = 1 << 50;

/// What a coefficient multiplies.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Atom {
    /// The variable of the loop at this depth.
    Iterator(usize),
    Param(usize),
    /// The divisor of these three is positive.
    Floor(Affine, i64),
    Ceil(Affine, i64),
    Mod(Affine, i64),
}

/// A sum of multiples of atoms, and a constant. Arithmetic gives `None` if they grow too large.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Affine {
    /// No coefficient is zero.
    terms: BTreeMap<Atom, i64>,
    constant: i64,
}

impl From<i64> for Affine {
    fn from(constant: i64) -> Self {
        Self {
            constant,
            ..Self::default()
        }
    }
}

impl From<Atom> for Affine {
    fn from(atom: Atom) -> Self {
        let constant = match &atom {
            Atom::Floor(e, 1) | Atom::Ceil(e, 1) => return e.clone(),
            Atom::Mod(_, 1) => Some(0),
            Atom::Floor(e, d) => e.as_constant().map(|c| c.div_euclid(*d)),
            Atom::Ceil(e, d) => e
                .as_constant()
                .map(|c| c.div_euclid(*d) + i64::from(c % d != 0)),
            Atom::Mod(e, d) => e.as_constant().map(|c| c.rem_euclid(*d)),
            Atom::Iterator(_) | Atom::Param(_) => None,
        };
        constant.map_or_else(
            || Self {
                terms: [(atom, 1)].into(),
                constant: 0,
            },
            Self::from,
        )
    }
}

impl Affine {
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// `self + factor * other`
    pub fn plus(mut self, factor: i64, other: &Self) -> Option<Self> {
        let add = |sum: i64, term: i64| {
            let sum = sum.checked_add(term.checked_mul(factor)?)?;
            (sum.unsigned_abs() < LIMIT).then_some(sum)
        };
        for (atom, &coefficient) in &other.terms {
            let sum = self.terms.entry(atom.clone()).or_default();
            *sum = add(*sum, coefficient)?;
        }
        self.terms.retain(|_, coefficient| *coefficient != 0);
        self.constant = add(self.constant, other.constant)?;
        Some(self)
    }

    pub fn times(&self, factor: i64) -> Option<Self> {
        Self::default().plus(factor, self)
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.clone().plus(-1, other)
    }

    pub fn offset(&self, constant: i64) -> Option<Self> {
        self.clone().plus(1, &constant.into())
    }

    pub fn iterator(depth: usize) -> Self {
        Atom::Iterator(depth).into()
    }

    /// The quotient by a positive divisor, rounded down.
    pub fn floor(self, divisor: i64) -> Self {
        match self.part(|_| true).exact_quotient(divisor) {
            Some(Self { terms, .. }) => Self {
                terms,
                constant: self.constant.div_euclid(divisor),
            },
            None => Atom::Floor(self, divisor).into(),
        }
    }

    pub fn exact_quotient(&self, divisor: i64) -> Option<Self> {
        let divide = |(atom, coefficient): (&Atom, i64)| (atom.clone(), coefficient / divisor);
        (self.content() % divisor == 0).then(|| Self {
            terms: self.terms().map(divide).collect(),
            constant: self.constant / divisor,
        })
    }

    /// The greatest common divisor of the coefficients and the constant.
    pub fn content(&self) -> i64 {
        let coefficients = self.terms.values();
        coefficients.fold(self.constant.abs(), |all, &each| gcd(all, each))
    }

    pub fn terms(&self) -> impl Iterator<Item = (&Atom, i64)> {
        self.terms.iter().map(|(atom, &factor)| (atom, factor))
    }

    /// The most that it multiplies any variable by, before a division or after.
    pub fn largest_factor(&self) -> u64 {
        let of_term = |(atom, factor): (&Atom, i64)| {
            let inner = match atom {
                Atom::Iterator(_) | Atom::Param(_) => 1,
                Atom::Floor(operand, _) | Atom::Ceil(operand, _) => operand.largest_factor(),
                Atom::Mod(_, divisor) => divisor.unsigned_abs(),
            };
            factor.unsigned_abs().saturating_mul(inner)
        };
        self.terms().map(of_term).max().unwrap_or(0)
    }

    pub fn constant(&self) -> i64 {
        self.constant
    }

    pub fn coefficient(&self, atom: &Atom) -> i64 {
        self.terms.get(atom).copied().unwrap_or(0)
    }

    /// The terms that `keep` accepts, without the constant.
    pub fn part(&self, keep: impl Fn(&Atom) -> bool) -> Self {
        let mut terms = self.terms.clone();
        terms.retain(|atom, _| keep(atom));
        Self { terms, constant: 0 }
    }

    /// The iterators and parameters in it, inside divisions too.
    pub fn variables(&self) -> Vec<&Atom> {
        self.terms.keys().flat_map(Atom::variables).collect()
    }

    /// The depths of the iterators in it.
    pub fn depths(&self) -> impl Iterator<Item = usize> {
        self.variables().into_iter().filter_map(|atom| match atom {
            Atom::Iterator(depth) => Some(*depth),
            _ => None,
        })
    }

    pub fn is_invariant(&self) -> bool {
        self.depths().next().is_none()
    }

    /// With each atom replaced, where `replace` gives something for it, also inside the other divisions.
    pub fn substitute(&self, replace: &impl Fn(&Atom) -> Option<Self>) -> Option<Self> {
        let start = Self::from(self.constant);
        self.terms().try_fold(start, |sum, (atom, coefficient)| {
            let value = match (replace(atom), atom) {
                (Some(value), _) => value,
                (None, Atom::Floor(e, d)) => e.substitute(replace)?.floor(*d),
                (None, Atom::Ceil(e, d)) => Atom::Ceil(e.substitute(replace)?, *d).into(),
                (None, Atom::Mod(e, d)) => Atom::Mod(e.substitute(replace)?, *d).into(),
                (None, _) => atom.clone().into(),
            };
            sum.plus(coefficient, &value)
        })
    }

    /// With `value` in place of one iterator.
    pub fn with_iterator(&self, depth: usize, value: &Self) -> Option<Self> {
        self.substitute(&|atom| (*atom == Atom::Iterator(depth)).then(|| value.clone()))
    }
}

impl Atom {
    pub fn variables(&self) -> Vec<&Self> {
        match self {
            Self::Floor(e, _) | Self::Ceil(e, _) | Self::Mod(e, _) => e.variables(),
            Self::Iterator(_) | Self::Param(_) => vec![self],
        }
    }

    pub fn is_invariant(&self) -> bool {
        (self.variables().iter()).all(|atom| matches!(atom, Self::Param(_)))
    }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Iterator(depth) => write!(f, "i{depth}"),
            Self::Param(number) => write!(f, "p{number}"),
            Self::Floor(dividend, divisor) => write!(f, "floor(({dividend})/{divisor})"),
            Self::Ceil(dividend, divisor) => write!(f, "ceil(({dividend})/{divisor})"),
            Self::Mod(dividend, divisor) => write!(f, "(({dividend}) mod {divisor})"),
        }
    }
}

impl fmt::Display for Affine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = |first, value: i64| match (first, value < 0) {
            (true, false) => "",
            (true, true) => "-",
            (false, false) => " + ",
            (false, true) => " - ",
        };
        for (position, (atom, &coefficient)) in self.terms.iter().enumerate() {
            f.write_str(sign(position == 0, coefficient))?;
            match coefficient.unsigned_abs() {
                1 => write!(f, "{atom}")?,
                size => write!(f, "{size}*{atom}")?,
            }
        }
        if self.constant != 0 || self.terms.is_empty() {
            let sign = sign(self.terms.is_empty(), self.constant);
            write!(f, "{sign}{}", self.constant.unsigned_abs())?;
        }
        Ok(())
    }
}

/// The items with a separator between them.
pub(super) fn join(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_divide_as_in_mlir() {
        let fold = |atom: fn(Affine, i64) -> Atom, value: i64| Affine::from(atom(value.into(), 4));
        assert_eq!(fold(Atom::Floor, -5), (-2).into());
        assert_eq!(fold(Atom::Ceil, -5), (-1).into());
        assert_eq!(fold(Atom::Ceil, 8), 2.into());
        assert_eq!(fold(Atom::Mod, -5), 3.into());
    }

    #[test]
    fn terms_cancel_and_overflow_is_seen() {
        let i = Affine::from(Atom::Iterator(0));
        assert_eq!(i.clone().plus(-1, &i), Some(0.into()));
        assert_eq!(i.clone().plus(i64::MAX, &i), None);
    }

    #[test]
    fn substitution_reaches_into_divisions() {
        let half = Affine::iterator(0).floor(2);
        let twice = Affine::iterator(1).times(2).unwrap();
        assert_eq!(half.with_iterator(0, &twice), Some(Affine::iterator(1)));
        assert_eq!(half.with_iterator(0, &(-3).into()), Some((-2).into()));
    }
}
