//! Nests that read a matrix once or twice: reductions along its rows and columns.

use super::builder::Builder;
use crate::program::{Affine, Binary, Expr, Unary};

fn matrix_sizes(b: &mut Builder) -> [Affine; 2] {
    let (rows, columns) = b.random.pick(&[
        (10..=270, 10..=270),
        (10..=270, 10..=270),
        (1..=20, 500..=2200),
        (500..=2200, 1..=20),
    ]);
    let rows = b.size(rows);
    [
        rows,
        if b.random.percent(20) {
            rows
        } else {
            b.size(columns)
        },
    ]
}

/// Like mvt, bicg, atax, gesummv and gemver.
pub fn over_matrix(b: &mut Builder) {
    let (sizes, matrix) = (matrix_sizes(b), b.operand(2));
    let mut previous = None;
    for _ in 0..b.random.pick(&[1, 1, 2, 2, 3]) {
        let is_updated = b.random.percent(20);
        // Each reduction: the dimension that it keeps, and its vector.
        let count = b.random.pick(&[1, 1, 2, 3]) - usize::from(is_updated && b.random.percent(50));
        let reductions = Vec::from_iter((0..count).map(|_| (b.random.below(2), b.array(1))));
        let outer = b.random.below(2);
        let triangle = b.random.percent(10).then_some((outer, 1 - outer, 0));
        let is_cleared = b.random.percent(50);
        for &(kept, vector) in &reductions {
            if is_cleared && kept != outer {
                b.each(0, sizes[kept], |b, i| b.assign(vector, &[i], 0));
            }
        }
        b.nest(&sizes, &[outer], None, &mut [None; 2], &mut |b, known| {
            let i = known[outer].expect("its loop is open");
            let own = Vec::from_iter(reductions.iter().filter(|(kept, _)| *kept == outer));
            for (_, vector) in own.iter().filter(|_| is_cleared) {
                b.assign(*vector, &[i], 0);
            }
            b.nest(&sizes, &[1 - outer], triangle, known, &mut |b, known| {
                let point = Vec::from_iter(known.iter().flatten().copied());
                if is_updated {
                    let (left, right, target) = (b.array(1), b.array(1), b.at(matrix, &point));
                    let term = b.load(left, &point[..1]) * b.load(right, &point[1..]);
                    b.update(&target, Binary::Add, term);
                }
                for &(kept, vector) in &reductions {
                    let source = if b.random.percent(15) {
                        b.array(2)
                    } else {
                        matrix
                    };
                    let mut term = b.load(source, &point);
                    if b.random.percent(70) {
                        let factor = previous
                            .filter(|_| b.random.percent(50))
                            .unwrap_or_else(|| b.array(1));
                        term = term * b.load(factor, &[point[1 - kept]]);
                    }
                    let (target, operator) = (b.at(vector, &[point[kept]]), b.any_reduction());
                    b.update(&target, operator, term);
                }
            });
            if let Some(&&(_, vector)) = own.first()
                && b.random.percent(40)
            {
                let value = b.load(vector, &[i]);
                if b.random.percent(50) {
                    let value = b.any_function(value);
                    return b.assign(vector, &[i], value);
                }
                let other = b.array(1);
                b.nest(&sizes, &[1 - outer], triangle, known, &mut |b, known| {
                    let point = Vec::from_iter(known.iter().flatten().copied());
                    let (target, term) = (b.at(other, &[point[1 - outer]]), b.load(matrix, &point));
                    b.update(&target, Binary::Add, term * value.clone());
                });
            }
        });
        previous = reductions.last().map(|&(_, vector)| vector);
    }
}

/// Reductions of an array to scalars, or along any of its dimensions.
pub fn whole(b: &mut Builder) {
    let rank = b.random.pick(&[1, 1, 2, 3, 3]);
    let sizes = if rank == 1 {
        vec![b.size(100..=70_000)]
    } else {
        b.shape(rank)
    };
    let (source, mut total) = (b.operand(rank), Expr::Constant(1));
    b.grid(&sizes, |b, point| {
        for _ in 0..b.random.pick(&[1, 1, 2]) {
            let mut kept = point.to_vec();
            b.random.shuffle(&mut kept);
            kept.truncate(b.random.below(rank));
            let (result, mut term) = (b.array(kept.len()), b.load(source, point));
            if b.random.percent(40) {
                term = b.any_function(term);
            }
            let (target, operator) = (b.at(result, &kept), b.any_reduction());
            b.update(&target, operator, term);
            if kept.is_empty() {
                total = target.load();
            }
        }
    });
    if b.random.percent(30) {
        b.grid(&sizes, |b, point| {
            let target = b.at(source, point);
            b.update(&target, Binary::Subtract, total.clone());
        });
    }
}

/// Like softmax and layer normalisation: each row is reduced, then used, a few times over.
pub fn row_pipeline(b: &mut Builder) {
    let [rows, columns] = matrix_sizes(b);
    let (input, output) = (b.operand(2), b.operand(2));
    let (stages, is_fused) = (b.random.pick(&[1, 2, 2, 3]), b.random.percent(75));
    let is_by_columns = b.random.percent(15);
    let at =
        |b: &mut Builder, array, i, j| b.at(array, &if is_by_columns { [j, i] } else { [i, j] });
    let is_stored = b.random.percent(60);
    let stage = |b: &mut Builder, number: usize, i: Affine, statistics: &[(usize, usize)]| {
        let statistic = |b: &mut Builder, number: usize| {
            let (array, rank) = statistics[number];
            b.at(array, &[i][..rank])
        };
        let source = if is_stored && number > 1 {
            output
        } else {
            input
        };
        if number < stages {
            let target = statistic(b, number);
            let first = if b.random.percent(25) {
                at(b, input, i, 0.into()).load()
            } else {
                0.into()
            };
            b.set(&target, first);
        }
        b.each(0, columns, |b, j| {
            let mut value = at(b, source, i, j).load();
            if number > 0 {
                let before = statistic(b, number - 1).load();
                value = if number == stages {
                    b.divide(value, before)
                } else {
                    (value - before).apply(Unary::Wrap)
                };
            }
            if number == stages || is_stored && number > 0 {
                let target = at(b, output, i, j);
                b.set(&target, value);
                value = target.load();
            }
            if number < stages {
                let operator = if number == 0 && b.random.percent(50) {
                    Binary::Max
                } else {
                    b.any_reduction()
                };
                let target = statistic(b, number);
                b.update(&target, operator, value);
            }
        });
    };
    let declare =
        |b: &mut Builder, rank| Vec::from_iter((0..stages).map(|_| (b.temporary(rank), rank)));
    if is_fused {
        let outside = b.random.percent(50).then(|| {
            let rank = b.random.below(2);
            declare(b, rank)
        });
        b.each(0, rows, |b, i| {
            let statistics = outside.unwrap_or_else(|| declare(b, 0));
            (0..=stages).for_each(|number| stage(b, number, i, &statistics));
        });
    } else {
        let statistics = declare(b, 1);
        for number in 0..=stages {
            b.each(0, rows, |b, i| stage(b, number, i, &statistics));
        }
    }
}
