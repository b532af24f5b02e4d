//! Affine functions of a program's sizes and of the loops around a statement.

use std::array;
use std::ops::{Add, Mul, Neg, Sub};

pub const MAX_SIZES: usize = 6;
pub const MAX_DEPTH: usize = 10;

/// The value of each size, and then of the loop variable at each depth.
pub type Point = [i64; MAX_SIZES + MAX_DEPTH];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Affine {
    /// In the order of a [`Point`].
    pub factors: Point,
    pub constant: i64,
}

impl Affine {
    pub fn size(number: usize) -> Self {
        let mut affine = Self::default();
        affine.factors[number] = 1;
        affine
    }

    pub fn variable(depth: usize) -> Self {
        Self::size(MAX_SIZES + depth)
    }

    pub fn factor_of_loop(&self, depth: usize) -> i64 {
        self.factors[MAX_SIZES + depth]
    }

    /// Each position in a [`Point`] that matters, and its factor.
    pub fn terms(&self) -> impl Iterator<Item = (usize, i64)> + use<> {
        let terms = self.factors.into_iter().enumerate();
        terms.filter(|&(_, factor)| factor != 0)
    }

    pub fn at(&self, point: &Point) -> i64 {
        // The walks spend their time here, and an iterator is not inlined in this profile.
        let (mut sum, mut position) = (self.constant, 0);
        while position < point.len() {
            sum += self.factors[position] * point[position];
            position += 1;
        }
        sum
    }

    /// Takes the loop at `depth` away, with `value` for its variable.
    pub fn without_loop(mut self, depth: usize, value: Self) -> Self {
        let factor = self.factor_of_loop(depth);
        self.factors[MAX_SIZES + depth] = 0;
        self.factors[MAX_SIZES + depth..].rotate_left(1);
        self + value * factor
    }
}

impl From<i64> for Affine {
    fn from(constant: i64) -> Self {
        let factors = Point::default();
        Self { factors, constant }
    }
}

impl<T: Into<Affine>> Add<T> for Affine {
    type Output = Self;

    fn add(self, other: T) -> Self {
        let other = other.into();
        Self {
            factors: array::from_fn(|at| self.factors[at] + other.factors[at]),
            constant: self.constant + other.constant,
        }
    }
}

impl<T: Into<Affine>> Sub<T> for Affine {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self.add(-other.into())
    }
}

impl Mul<i64> for Affine {
    type Output = Self;

    fn mul(self, scale: i64) -> Self {
        Self {
            factors: self.factors.map(|factor| factor * scale),
            constant: self.constant * scale,
        }
    }
}

impl Neg for Affine {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1
    }
}
