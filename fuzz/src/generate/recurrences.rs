//! Dynamic programs, pivots, and sequential loops with little work in a step.

use super::builder::Builder;
use crate::program::{Binary, Condition, Expr, Unary};

pub fn dynamic_program(b: &mut Builder) {
    if b.random.percent(55) {
        alignment(b)
    } else {
        intervals(b)
    }
}

/// Like edit distance: each cell comes from a few before it.
fn alignment(b: &mut Builder) {
    let (rows, columns) = (b.size(5..=200), b.size(5..=200));
    let (table, first, second) = (b.operand(2), b.array(1), b.array(1));
    if b.random.percent(40) {
        b.each(0, rows, |b, i| {
            b.assign(table, &[i, 0.into()], Expr::Position(i))
        });
        b.each(0, columns, |b, j| {
            b.assign(table, &[0.into(), j], Expr::Position(j))
        });
    }
    let best = b
        .random
        .pick(&[Binary::Min, Binary::Max, Binary::SelectLess, Binary::Add]);
    b.each(1, rows, |b, i| {
        b.each(1, columns, |b, j| {
            let cost = b.load(first, &[i - 1]) * b.load(second, &[j - 1]);
            let mut value = b.load(table, &[i - 1, j - 1]) + cost;
            let (up, left) = b
                .random
                .pick(&[(1, 0), (1, 0), (1, 0), (1, -1), (2, 1), (1, 3)]);
            value = value.combine(best, b.load(table, &[i - up, j - left]) + 1);
            if b.random.percent(85) {
                value = value.combine(best, b.load(table, &[i, j - 1]) + 1);
            }
            b.assign(table, &[i, j], value.apply(Unary::Wrap));
        });
    });
}

/// Like Nussinov's: each interval comes from every split of it.
fn intervals(b: &mut Builder) {
    let (n, table, sequence) = (b.size(5..=110), b.operand(2), b.array(1));
    let best = b
        .random
        .pick(&[Binary::Max, Binary::Max, Binary::Min, Binary::SelectGreater]);
    let cell = |b: &mut Builder, i, j| {
        let target = b.at(table, &[i, j]);
        for neighbour in [[i, j - 1], [i + 1, j]] {
            if b.random.percent(70) {
                let value = b.load(table, &neighbour);
                b.branch(
                    Condition::NotNegative(neighbour[1]),
                    |b| b.update(&target, best, value),
                    |_| {},
                );
            }
        }
        if b.random.percent(70) {
            let inner = b.load(table, &[i + 1, j - 1]);
            let paired = inner.clone() + b.load(sequence, &[i]) * b.load(sequence, &[j]);
            b.branch(
                Condition::NotNegative(j - i - 2),
                |b| b.update(&target, best, paired),
                |b| b.update(&target, best, inner),
            );
        }
        b.accumulate(&target, |b, so_far| {
            b.each(i + 1, j, |b, k| {
                let split = b.load(table, &[i, k]) + b.load(table, &[k + 1, j]);
                b.update(so_far, best, split);
            });
        });
    };
    match b.random.below(4) {
        0 => b.each(1, n, |b, length| {
            b.each(0, n - length, |b, i| cell(b, i, i + length))
        }),
        1 => b.each(0, n, |b, j| b.each_down(0, j, |b, i| cell(b, i, j))),
        _ => b.each_down(0, n, |b, i| b.each(i + 1, n, |b, j| cell(b, i, j))),
    }
}

/// Like Floyd-Warshall: each step rewrites a matrix from one of its own rows and columns.
pub fn pivot(b: &mut Builder) {
    use Binary::*;
    // The longer has more than one panel.
    let range = if b.random.percent(40) {
        65..=78
    } else {
        5..=66
    };
    let (n, matrix) = (b.size(range), b.operand(2));
    let (outer, inner) = b.random.pick(&[
        (Min, Add),
        (SelectLess, Add),
        (Max, Min),
        (Or, And),
        (Add, Multiply),
    ]);
    let (is_branch, is_hoisted) = (b.random.percent(20), b.random.percent(20));
    b.each(0, n, |b, k| {
        b.each(0, n, |b, i| {
            let mut left = b.load(matrix, &[i, k]);
            if is_hoisted {
                let scalar = b.scalar();
                b.set(&scalar, left);
                left = scalar.load();
            }
            b.each(0, n, |b, j| {
                // Without it, cycles of negative length would send every distance to one extreme.
                let path = left.combine(inner, b.load(matrix, &[k, j]));
                let path = if b.element().is_float() {
                    path.apply(Unary::Absolute)
                } else {
                    path
                };
                let target = b.at(matrix, &[i, j]);
                if is_branch {
                    b.branch(
                        target.load().exceeds(path.clone()),
                        |b| b.set(&target, path),
                        |_| {},
                    );
                } else {
                    b.update(&target, outer, path);
                }
            });
        });
    });
}

/// Like Durbin's: each step reduces a vector to a scalar, and rewrites the vector with that.
pub fn narrow(b: &mut Builder) {
    let n = b.size(5..=200);
    let (given, solution, scratch) = (b.operand(1), b.array(1), b.temporary(1));
    let (sum, factor) = (b.scalar(), b.scalar());
    b.set(&factor, 1);
    let is_growing = b.random.percent(70);
    b.each(1, n, |b, k| {
        let length = if is_growing { k } else { n };
        b.set(&sum, 0);
        b.each(0, length, |b, i| {
            let (term, operator) = (
                b.load(given, &[length - i - 1]) * b.load(solution, &[i]),
                b.any_reduction(),
            );
            b.update(&sum, operator, term);
        });
        let total = b.load(given, &[k]) + sum.load();
        let value = b.divide(total, factor.load());
        b.set(&factor, value);
        b.each(0, length, |b, i| {
            let value =
                b.load(solution, &[i]) + factor.load() * b.load(solution, &[length - i - 1]);
            b.assign(scratch, &[i], value.apply(Unary::Wrap));
        });
        b.each(0, length, |b, i| {
            let value = b.load(scratch, &[i]);
            b.assign(solution, &[i], value);
        });
        b.assign(solution, &[k], factor.load());
    });
}
