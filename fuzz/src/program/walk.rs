//! Follows a call through every statement instance that it may execute.

use super::affine::{MAX_SIZES, Point};
use super::{Condition, Division, Expr, Node, Program, Reference, Subscript};

/// The loop iterations of one call, which bound the time on the emulator.
const MAX_ITERATIONS: u64 = 500_000;

pub struct TooLong;

pub trait Observer {
    /// `is_certain` unless data decides whether it runs.
    fn assign(&mut self, target: &Reference, value: &Expr, point: &Point, is_certain: bool);
    fn read(&mut self, value: &Expr, point: &Point);
    fn birth(&mut self, array: usize);
}

pub fn call(program: &Program, call: usize, observer: &mut impl Observer) -> Result<(), TooLong> {
    let mut point = Point::default();
    for (value, size) in point.iter_mut().zip(&program.sizes) {
        *value = size.in_call(call);
    }
    let mut walk = Walk {
        observer,
        point,
        iterations: 0,
    };
    walk.block(&program.body, 0, true)
}

struct Walk<'a, O> {
    observer: &'a mut O,
    point: Point,
    iterations: u64,
}

impl<O: Observer> Walk<'_, O> {
    fn block(&mut self, nodes: &[Node], depth: usize, is_certain: bool) -> Result<(), TooLong> {
        for node in nodes {
            match node {
                Node::Birth(array) => self.observer.birth(*array),
                Node::Assign(target, value) => {
                    self.observer.assign(target, value, &self.point, is_certain);
                }
                Node::If(Condition::Greater(left, right), then, otherwise) => {
                    self.observer.read(left, &self.point);
                    self.observer.read(right, &self.point);
                    self.block(then, depth, false)?;
                    self.block(otherwise, depth, false)?;
                }
                Node::If(test, then, otherwise) => {
                    let holds = test.at(&self.point) == Some(true);
                    self.block(if holds { then } else { otherwise }, depth, is_certain)?;
                }
                Node::Loop(nest) => {
                    for access in nest.carried(depth).into_iter().chain(&nest.data_bound) {
                        self.observer.read(&access.load(), &self.point);
                    }
                    let lower = nest.lower.iter().map(|bound| bound.at(&self.point)).max();
                    let upper = nest.upper.iter().map(|bound| bound.at(&self.point)).min();
                    for value in
                        (lower.unwrap_or(0)..upper.unwrap_or(0)).step_by(nest.step as usize)
                    {
                        self.iterations += 1;
                        if self.iterations > MAX_ITERATIONS {
                            return Err(TooLong);
                        }
                        self.point[MAX_SIZES + depth] = value;
                        self.block(
                            &nest.body,
                            depth + 1,
                            is_certain && nest.data_bound.is_none(),
                        )?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Condition {
    /// `None` if data decides.
    pub fn at(&self, point: &Point) -> Option<bool> {
        match self {
            Self::NotNegative(affine) => Some(affine.at(point) >= 0),
            Self::Zero(affine) => Some(affine.at(point) == 0),
            Self::Multiple(affine, of) => Some(affine.at(point) % of == 0),
            Self::Greater(..) => None,
        }
    }
}

impl Subscript {
    /// The value, or else the element of a table that holds it.
    pub fn at(&self, point: &Point) -> Result<i64, &Reference> {
        Ok(match self {
            Self::Affine(affine) => affine.at(point),
            Self::Divided(affine, Division::Floor, by) => affine.at(point).div_euclid(*by),
            Self::Divided(affine, Division::Modulo, by) => affine.at(point).rem_euclid(*by),
            Self::Divided(affine, Division::Quotient, by) => affine.at(point) / by,
            Self::Divided(affine, Division::Remainder, by) => affine.at(point) % by,
            Self::Data(table) => return Err(table),
        })
    }
}
