//! Integers and addresses as sums of products, which wrap at 64 bits.

use std::collections::BTreeMap;
use std::ops::{Add, Mul, Neg, Sub};

use num_integer::gcd;

pub const TYPICAL_SIZE: i64 = 1000;

/// The numbers are those of a loop, or of a nest's symbol.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    Counter(usize),
    Varying(usize),
    Invariant(usize),
}

impl Atom {
    pub fn is_invariant(self) -> bool {
        matches!(self, Self::Invariant(_))
    }
}

/// The coefficient of each sorted product of atoms. None is zero.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Polynomial(BTreeMap<Vec<Atom>, i64>);

impl Polynomial {
    pub fn terms(&self) -> impl Iterator<Item = (&[Atom], i64)> {
        self.0
            .iter()
            .map(|(atoms, &coefficient)| (&atoms[..], coefficient))
    }

    pub fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.0.keys().flatten().copied()
    }

    pub fn constant(&self) -> i64 {
        self.0.get(&[][..]).copied().unwrap_or(0)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.atoms().next().is_none().then(|| self.constant())
    }

    pub fn is_invariant(&self) -> bool {
        self.atoms().all(Atom::is_invariant)
    }

    /// A term of the highest degree.
    pub fn leading(&self) -> (&[Atom], i64) {
        self.terms()
            .max_by_key(|(atoms, _)| atoms.len())
            .unwrap_or((&[], 0))
    }

    /// The greatest common divisor of its coefficients.
    pub fn content(&self) -> i64 {
        self.terms()
            .fold(0, |all, (_, own)| gcd(all, own.max(-i64::MAX)))
    }

    pub fn part(&self, keeps: impl Fn(&[Atom]) -> bool) -> Self {
        self.terms()
            .filter(|(atoms, _)| keeps(atoms))
            .map(|(atoms, own)| (atoms.to_vec(), own))
            .collect()
    }

    /// What multiplies all of `factors`, in the terms that have them.
    pub fn cofactor(&self, factors: &[Atom]) -> Self {
        let without = |(atoms, coefficient): (&[Atom], i64)| {
            let mut rest = atoms.to_vec();
            for factor in factors {
                rest.remove(rest.iter().position(|own| own == factor)?);
            }
            Some((rest, coefficient))
        };
        self.terms().filter_map(without).collect()
    }

    pub fn map_coefficients(&self, change: impl Fn(i64) -> i64) -> Self {
        self.terms()
            .map(|(atoms, own)| (atoms.to_vec(), change(own)))
            .collect()
    }

    /// `None` unless the positive `divisor` divides each coefficient.
    pub fn divided(&self, divisor: i64) -> Option<Self> {
        self.terms()
            .all(|(_, own)| own % divisor == 0)
            .then(|| self.map_coefficients(|own| own / divisor))
    }

    pub fn substitute(&self, value: impl Fn(Atom) -> Option<Self>) -> Self {
        let term = |(atoms, coefficient): (&[Atom], i64)| {
            atoms.iter().fold(Self::from(coefficient), |all, &atom| {
                all * value(atom).unwrap_or(atom.into())
            })
        };
        self.terms().map(term).fold(Self::default(), Add::add)
    }

    pub fn with(&self, atom: Atom, value: &Self) -> Self {
        self.substitute(|own| (own == atom).then(|| value.clone()))
    }

    /// Its value where all sizes are large.
    pub fn typical(&self) -> i64 {
        self.evaluate(|_| TYPICAL_SIZE)
    }

    pub fn evaluate(&self, value: impl Fn(Atom) -> i64) -> i64 {
        self.substitute(|atom| Some(value(atom).into())).constant()
    }
}

impl FromIterator<(Vec<Atom>, i64)> for Polynomial {
    fn from_iter<T: IntoIterator<Item = (Vec<Atom>, i64)>>(terms: T) -> Self {
        let mut all = BTreeMap::<_, i64>::new();
        for (mut atoms, coefficient) in terms {
            atoms.sort();
            let sum = all.entry(atoms).or_default();
            *sum = sum.wrapping_add(coefficient);
        }
        all.retain(|_, coefficient| *coefficient != 0);
        Self(all)
    }
}

impl From<i64> for Polynomial {
    fn from(constant: i64) -> Self {
        Self::from_iter([(Vec::new(), constant)])
    }
}

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Self {
        Self::from_iter([(vec![atom], 1)])
    }
}

impl From<&Self> for Polynomial {
    fn from(other: &Self) -> Self {
        other.clone()
    }
}

impl<T: Into<Self>> Add<T> for Polynomial {
    type Output = Self;
    fn add(self, other: T) -> Self {
        self.0.into_iter().chain(other.into().0).collect()
    }
}

impl Neg for Polynomial {
    type Output = Self;
    fn neg(self) -> Self {
        self.map_coefficients(i64::wrapping_neg)
    }
}

impl<T: Into<Self>> Sub<T> for Polynomial {
    type Output = Self;
    fn sub(self, other: T) -> Self {
        self.add(other.into().neg())
    }
}

impl<T: Into<Self>> Mul<T> for Polynomial {
    type Output = Self;
    fn mul(self, other: T) -> Self {
        let other = other.into();
        let row = |(atoms, one): (&[Atom], i64)| {
            Vec::from_iter(
                other
                    .terms()
                    .map(|(more, own)| ([atoms, more].concat(), one.wrapping_mul(own))),
            )
        };
        self.terms().flat_map(row).collect()
    }
}
