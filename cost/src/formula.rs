//! Real-valued expressions in some inputs and the rates of a machine.

use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, Mul, Sub};
use std::sync::Arc;

use crate::Rate;
use crate::words::Operation;

/// An expression whose parts may be shared. Constants are folded as it is built.
#[derive(Clone, Debug)]
pub struct Formula(pub(crate) Arc<Node>);

#[derive(Debug)]
pub(crate) enum Node {
    Constant(f64),
    Input(u32),
    Rate(Rate),
    Apply(Operation, Formula, Formula),
}

impl Formula {
    /// The input at `position`.
    pub fn input(position: u32) -> Self {
        Self(Node::Input(position).into())
    }

    /// Its value, if no input or rate has a say in it.
    pub fn as_constant(&self) -> Option<f64> {
        match *self.0 {
            Node::Constant(value) => Some(value),
            _ => None,
        }
    }

    fn apply(&self, operation: Operation, other: impl Into<Self>) -> Self {
        use Operation::{Add, Divide, Max, Min, Multiply, Subtract};
        let other = other.into();
        match (operation, self.as_constant(), other.as_constant()) {
            (_, Some(left), Some(right)) => operation.apply(left, right).into(),
            (Add | Subtract, _, Some(0.0))
            | (Multiply | Divide, _, Some(1.0))
            | (Multiply | Divide, Some(0.0), _) => self.clone(),
            (Add, Some(0.0), _) | (Multiply, Some(1.0), _) | (Multiply, _, Some(0.0)) => other,
            (Min | Max, ..) if Arc::ptr_eq(&self.0, &other.0) => other,
            // With the constant last, a chain of them folds.
            (Add | Multiply, Some(_), _) => other.apply(operation, self),
            (Subtract, _, Some(right)) => self.apply(Add, -right),
            (Divide, _, Some(right)) => self.apply(Multiply, right.recip()),
            (Add | Multiply | Min | Max, _, Some(_)) => match &*self.0 {
                Node::Apply(inner, rest, last)
                    if *inner == operation && last.as_constant().is_some() =>
                {
                    rest.apply(operation, last.apply(operation, other))
                }
                _ => Self(Node::Apply(operation, self.clone(), other).into()),
            },
            _ => Self(Node::Apply(operation, self.clone(), other).into()),
        }
    }

    /// The lesser of the two.
    pub fn min(&self, other: impl Into<Self>) -> Self {
        self.apply(Operation::Min, other)
    }

    /// The greater of the two.
    pub fn max(&self, other: impl Into<Self>) -> Self {
        self.apply(Operation::Max, other)
    }

    /// The quotient, rounded down.
    pub fn floor_div(&self, divisor: impl Into<Self>) -> Self {
        self.apply(Operation::FloorDivide, divisor)
    }

    /// What [`Self::floor_div`] leaves.
    pub fn modulo(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        self - self.floor_div(&divisor) * divisor
    }

    /// The quotient, rounded up.
    pub fn ceil_div(&self, divisor: impl Into<Self>) -> Self {
        (self * -1).floor_div(divisor) * -1
    }

    /// The square root.
    pub fn sqrt(&self) -> Self {
        self.apply(Operation::SquareRoot, self)
    }

    /// 1 if it is at most `other`, and else 0.
    pub fn at_most(&self, other: impl Into<Self>) -> Self {
        self.apply(Operation::AtMost, other)
    }

    /// `then` where it is 1, and `otherwise` where it is 0.
    pub fn select(&self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        let otherwise = otherwise.into();
        self * (then.into() - &otherwise) + otherwise
    }

    /// Its share for each of `count`, which may be 0.
    pub fn per(&self, count: &Self) -> Self {
        self / count.max(1)
    }
}

impl Default for Formula {
    fn default() -> Self {
        0.into()
    }
}

impl From<f64> for Formula {
    fn from(value: f64) -> Self {
        Self(Node::Constant(value).into())
    }
}

impl From<i64> for Formula {
    fn from(value: i64) -> Self {
        (value as f64).into()
    }
}

impl From<Rate> for Formula {
    fn from(rate: Rate) -> Self {
        Self(Node::Rate(rate).into())
    }
}

impl From<&Self> for Formula {
    fn from(formula: &Self) -> Self {
        formula.clone()
    }
}

macro_rules! operators {
    ($($trait:ident::$method:ident => $operation:ident),*) => {$(
        impl<T: Into<Formula>> $trait<T> for &Formula {
            type Output = Formula;

            fn $method(self, other: T) -> Formula {
                self.apply(Operation::$operation, other)
            }
        }

        impl<T: Into<Self>> $trait<T> for Formula {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.apply(Operation::$operation, other)
            }
        }
    )*};
}
operators!(Add::add => Add, Sub::sub => Subtract, Mul::mul => Multiply, Div::div => Divide);

impl<T: Into<Self>> AddAssign<T> for Formula {
    fn add_assign(&mut self, other: T) {
        *self = &*self + other;
    }
}

impl<T: Into<Self>> Sum<T> for Formula {
    fn sum<I: Iterator<Item = T>>(terms: I) -> Self {
        terms.fold(0.into(), Add::add)
    }
}

impl<T: Into<Self>> Product<T> for Formula {
    fn product<I: Iterator<Item = T>>(factors: I) -> Self {
        factors.fold(1.into(), Mul::mul)
    }
}
