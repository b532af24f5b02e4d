//! Nests of no particular pattern, elementwise nests, and subscripts or bounds from data.

use super::builder::Builder;
use crate::program::{Affine, Binary, Condition, Expr, Reference};

pub fn random(b: &mut Builder) {
    for _ in 0..b.random.within(1..=3) {
        b.size(5..=60);
    }
    let arrays = [2, 2, 1, 1, 0, 3].map(|rank| b.array(rank));
    let mut nest = Nest {
        written: (0..b.random.within(1..=3))
            .map(|_| b.random.pick(&arrays))
            .collect(),
        statements: b.random.within(1..=5),
    };
    while nest.statements > 0 {
        any_loop(b, |b| nest.block(b, 1));
    }
}

struct Nest {
    written: Vec<usize>,
    /// How many more it should get.
    statements: i64,
}

impl Nest {
    fn block(&mut self, b: &mut Builder, depth: usize) {
        for _ in 0..b.random.pick(&[1, 1, 1, 2, 2, 3]) {
            match b.random.below(20) {
                0..3 if depth < 3 => self.reduction(b),
                3 if depth < 3 => self.scratch_row(b),
                4 => {
                    let scalar = b.scalar();
                    let value = term(b);
                    if b.random.percent(60) {
                        b.set(&scalar, value);
                    } else {
                        let (test, other) = (b.any_condition(), term(b));
                        b.branch(test, |b| b.set(&scalar, value), |b| b.set(&scalar, other));
                    }
                    self.statement(b, scalar.load());
                }
                5 | 6 => {
                    let (test, has_else) = (b.any_condition(), b.random.percent(40));
                    let (target, value) = (self.target(b), term(b));
                    b.branch(
                        test,
                        |b| self.block(b, depth + 1),
                        |b| {
                            if has_else {
                                b.set(&target, value);
                            }
                        },
                    );
                }
                7.. if b.random.percent([80, 45, 5, 0][(depth - 1).min(3)]) => {
                    any_loop(b, |b| self.block(b, depth + 1));
                }
                _ => {
                    let value = term(b);
                    self.statement(b, value);
                }
            }
            if self.statements <= 0 {
                break;
            }
        }
    }

    fn target(&self, b: &mut Builder) -> Reference {
        let array = b.random.pick(&self.written);
        b.element_of(array)
    }

    fn statement(&mut self, b: &mut Builder, value: Expr) {
        self.statements -= 1;
        let (target, operator) = (self.target(b), b.any_reduction());
        if b.random.percent(55) {
            b.update(&target, operator, value);
        } else {
            b.set(&target, value);
        }
    }

    /// A reduction, or something that only looks like one.
    fn reduction(&mut self, b: &mut Builder) {
        let sum = if b.random.percent(60) {
            b.scalar()
        } else {
            self.target(b)
        };
        if b.random.percent(85) {
            b.set(&sum, 1);
        }
        any_loop(b, |b| {
            let (operator, value) = (b.any_reduction(), term(b));
            match b.random.below(16) {
                0 => b.set(&sum, value - sum.load()),
                1 => b.set(&sum, sum.load() * Expr::Alpha + value),
                2 => b.branch(
                    sum.load().exceeds(2),
                    |_| {},
                    |b| b.update(&sum, operator, value),
                ),
                3 => {
                    b.update(&sum, operator, value);
                    self.statement(b, sum.load());
                }
                4 => {
                    b.update(&sum, operator, value.clone());
                    let other = b.any_reduction();
                    b.update(&sum, other, value + 1);
                }
                _ => b.update(&sum, operator, value),
            }
        });
        self.statement(b, sum.load());
        self.statements -= 1;
    }

    fn scratch_row(&mut self, b: &mut Builder) {
        let row = b.temporary(1);
        let length = if b.random.percent(50) {
            b.any_size()
        } else {
            b.random.within(2..=8).into()
        };
        b.each(0, length, |b, i| {
            let value = term(b);
            b.assign(row, &[i], value);
        });
        b.each_down(0, length, |b, i| {
            let value = b.load(row, &[i]);
            self.statement(b, value);
        });
        self.statements -= 1;
    }
}

fn any_loop(b: &mut Builder, fill: impl FnOnce(&mut Builder)) {
    let (mut lower, mut upper) = (Affine::from(0), b.any_size());
    match b.random.below(16) {
        0 | 1 if !b.variables.is_empty() => lower = b.any_variable() + b.random.within(0..=1),
        2 | 3 if !b.variables.is_empty() => upper = b.any_variable() + b.random.within(0..=1),
        4 | 5 => lower = b.random.within(-3..=5).into(),
        6 => upper = b.random.pick(&[1, 2, 3, 8]).into(),
        _ => {}
    }
    b.each(lower, upper, |b, _| fill(b));
}

fn term(b: &mut Builder) -> Expr {
    use Binary::*;
    let mut value = b.any_element().load();
    for _ in 0..b.random.pick(&[0, 0, 1, 1, 2]) {
        value = if b.random.percent(20) {
            b.any_function(value)
        } else {
            let operator = b
                .random
                .pick(&[Add, Add, Subtract, Multiply, Multiply, Xor, Max]);
            value.combine(operator, b.any_element().load())
        };
    }
    value
}

/// With transposed and broadcast operands, and chains through temporaries.
pub fn elementwise(b: &mut Builder) {
    let rank = b.random.pick(&[1, 2, 2, 2, 3, 4]);
    let sizes = b.shape(rank);
    let mut previous = None;
    for remaining in (0..b.random.pick(&[1, 1, 2, 3])).rev() {
        let result = if remaining > 0 {
            b.temporary(rank)
        } else {
            b.operand(rank)
        };
        b.grid(&sizes, |b, point| {
            let operand = |b: &mut Builder| {
                let mut subscripts = point.to_vec();
                if b.random.percent(40) {
                    b.random.shuffle(&mut subscripts);
                }
                if b.random.percent(20) {
                    subscripts.pop();
                }
                let array = b.operand(subscripts.len());
                b.load(array, &subscripts)
            };
            let mut value = match previous {
                Some(array) => b.load(array, point),
                None => operand(b),
            };
            for _ in 0..b.random.within(0..=2) {
                value = if b.random.percent(40) {
                    b.any_function(value)
                } else {
                    value + operand(b)
                };
            }
            b.assign(result, point, value);
        });
        previous = Some(result);
    }
}

/// Gathers, scatters, histograms and rows of ragged length.
pub fn indirect(b: &mut Builder) {
    let (rows, columns) = (b.size(5..=300), b.size(3..=70));
    let (bins, matrix, vector) = (b.array(1), b.operand(2), b.operand(1));
    let (limit, kind) = (b.random.pick(&[1, 3, 17, 200]), b.random.below(5));
    b.each(0, rows, |b, i| {
        let length = b.random.percent(35).then(|| b.table(70, &[i]));
        b.bounded(vec![0.into()], vec![columns], length, |b, j| {
            let key = b.random.pick(&[vec![i, j], vec![i, j], vec![i], vec![j]]);
            let index = b.table(limit, &key);
            let (picked, value) = (b.picked(bins, index), b.load(matrix, &[i, j]));
            let (own, operator) = (b.at(vector, &[i]), b.any_reduction());
            match kind {
                0 => b.assign(matrix, &[i, j], picked.load()),
                1 => b.update(&own, operator, value * picked.load()),
                2 => b.branch(
                    Condition::NotNegative(i - j),
                    |b| b.set(&picked, value),
                    |_| {},
                ),
                _ => b.update(&picked, operator, value),
            }
        });
    });
}

/// The same with an index that leaves its row, which only the host version may follow.
pub fn stray_subscripts(b: &mut Builder) {
    let (rows, columns) = (b.size(5..=100), b.size(3..=40));
    let (matrix, vector) = (b.operand(2), b.operand(1));
    // Loops for the CPU work in place, so there a stray write is an error.
    let kinds = if b.is_for_the_cpu() { 2 } else { 4 };
    let (limit, kind) = (b.random.pick(&[2, 17, 200]), b.random.below(kinds));
    b.each(0, rows, |b, i| {
        b.each(0, columns, |b, j| {
            let key = b.random.pick(&[vec![i, j], vec![i], vec![j]]);
            let index = b.table(limit, &key);
            let (stray, value) = (b.stray(index), b.load(matrix, &[i, j]));
            let (own, operator) = (b.at(vector, &[i]), b.any_reduction());
            match kind {
                0 => b.assign(matrix, &[i, j], stray.load()),
                1 => b.update(&own, operator, value * stray.load()),
                2 => b.set(&stray, value),
                _ => b.update(&stray, operator, value),
            }
        });
    });
}
