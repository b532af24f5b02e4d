//! Sizes each array to the elements that the program touches, so that an overrun by one shows.

use super::affine::Point;
use super::walk::{self, Observer};
use super::{Condition, Expr, Program, Reference};

const MAX_ELEMENTS: i64 = 400_000;

#[derive(Clone, Debug)]
pub struct Extents {
    /// What each subscript is raised by, so that none is negative.
    pub shifts: Vec<i64>,
    /// For each call.
    pub sizes: Vec<Vec<i64>>,
}

/// The extents of each array, or else a call that takes too much time or memory.
pub fn measure(program: &Program) -> Result<Vec<Extents>, usize> {
    let mut calls = Vec::new();
    for call in 0..program.calls {
        let ranges = program.arrays.iter().map(|array| vec![(0, -1); array.rank]);
        let mut touched = Touched {
            program,
            ranges: ranges.collect(),
        };
        walk::call(program, call, &mut touched).map_err(|_| call)?;
        let elements = |ranges: &Vec<(i64, i64)>| {
            ranges
                .iter()
                .map(|(low, high)| high - low + 2)
                .product::<i64>()
        };
        if touched
            .ranges
            .iter()
            .any(|ranges| elements(ranges) > MAX_ELEMENTS)
        {
            return Err(call);
        }
        calls.push(touched.ranges);
    }
    let extents = program.arrays.iter().enumerate().map(|(number, array)| {
        let union = |dimension: usize| {
            let ranges = calls.iter().map(|ranges| ranges[number][dimension]);
            ranges.fold((0, -1), |all: (i64, i64), one| {
                (all.0.min(one.0), all.1.max(one.1))
            })
        };
        let sizes = calls.iter().map(|ranges| {
            Vec::from_iter((0..array.rank).map(|dimension| {
                let (low, highest) = union(dimension);
                let high = if array.is_static {
                    highest
                } else {
                    ranges[number][dimension].1
                };
                high - low + 1 + array.slack
            }))
        });
        Extents {
            shifts: (0..array.rank)
                .map(|dimension| -union(dimension).0)
                .collect(),
            sizes: sizes.collect(),
        }
    });
    Ok(extents.collect())
}

struct Touched<'a> {
    program: &'a Program,
    /// The least and the greatest subscript in each dimension of each array.
    ranges: Vec<Vec<(i64, i64)>>,
}

impl Touched<'_> {
    fn touch(&mut self, access: &Reference, point: &Point) {
        for (dimension, subscript) in access.subscripts.iter().enumerate() {
            let value = subscript.at(point).unwrap_or_else(|table| {
                self.touch(table, point);
                let last = self.program.arrays[table.array].table.unwrap_or(1) - 1;
                if !self.program.arrays[access.array].has_short_rows {
                    return last;
                }
                self.ranges[access.array][0].1 = 1;
                (last - 1).max(last / 2)
            });
            let range = &mut self.ranges[access.array][dimension];
            *range = (range.0.min(value), range.1.max(value));
        }
    }
}

impl Observer for Touched<'_> {
    fn assign(&mut self, target: &Reference, value: &Expr, point: &Point, _: bool) {
        self.touch(target, point);
        self.read(value, point);
    }

    fn read(&mut self, value: &Expr, point: &Point) {
        match value {
            Expr::Load(access) => self.touch(access, point),
            Expr::Constant(_) | Expr::Alpha | Expr::Position(_) => {}
            Expr::Unary(_, operand) => self.read(operand, point),
            Expr::Binary(_, left, right) => {
                self.read(left, point);
                self.read(right, point);
            }
            Expr::Choice(Condition::Greater(first, second), left, right) => {
                for operand in [first, second, left, right] {
                    self.read(operand, point);
                }
            }
            Expr::Choice(test, left, right) => {
                self.read(
                    if test.at(point) == Some(true) {
                        left
                    } else {
                        right
                    },
                    point,
                );
            }
        }
    }

    fn birth(&mut self, _: usize) {}
}
