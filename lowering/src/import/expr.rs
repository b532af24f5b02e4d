//! Quasi-affine expressions in a normal form, which print in isl's syntax.

use std::collections::BTreeMap;
use std::fmt;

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

/// A sum of multiples of atoms, and a constant. Arithmetic gives `None` on overflow.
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
        let add = |sum: i64, term: i64| sum.checked_add(term.checked_mul(factor)?);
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
}
