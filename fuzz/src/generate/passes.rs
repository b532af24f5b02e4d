//! Nests that read a matrix once or twice: reductions along its rows and columns.

use super::builder::Builder;
use crate::element::Element;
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

/// Column sums of a matrix that need its row sums, or what follows from those.
pub fn normal_equations(b: &mut Builder) {
    let element = b.random.pick(&[Element::F32, Element::F64, Element::I32]);
    b.favour(element);
    let lengths = if b.random.percent(50) {
        64..=300
    } else {
        1000..=5000
    };
    let (rows, columns) = (b.size(32..=45), b.size(lengths));
    let (matrix, weights, sums, result) = (b.operand(2), b.array(1), b.temporary(1), b.array(1));
    let (is_fused, has_function) = (b.random.percent(50), b.random.percent(70));
    let add_row = |b: &mut Builder, i, j| {
        let (target, term) = (
            b.at(result, &[j]),
            b.load(matrix, &[i, j]) * b.load(sums, &[i]),
        );
        b.update(&target, Binary::Add, term);
    };
    b.each(0, rows, |b, i| {
        let sum = b.at(sums, &[i]);
        b.set(&sum, 0);
        b.each(0, columns, |b, j| {
            let term = b.load(matrix, &[i, j]) * b.load(weights, &[j]);
            b.update(&sum, Binary::Add, term);
        });
        if has_function {
            b.set(&sum, sum.load().apply(Unary::Wrap));
        }
        if is_fused {
            b.each(0, columns, |b, j| add_row(b, i, j));
        }
    });
    if !is_fused {
        b.grid(&[rows, columns], |b, at| add_row(b, at[0], at[1]));
    }
}

/// Two products, with masks and rounds of reductions along the rows between them.
pub fn attention(b: &mut Builder) {
    b.favour(Element::F32);
    let narrow = b.random.pick(&[Element::F16, Element::F16, Element::Bf16]);
    let [depth, width] = [(); 2].map(|()| Affine::from(b.random.pick(&[16, 16, 24, 32, 40])));
    let (heads, rows, keys) = (
        Affine::from(b.random.pick(&[1, 1, 2])),
        b.size(17..=140),
        b.size(17..=140),
    );
    let (rounds, is_masked) = (b.random.below(3), b.random.percent(35));
    let [queries, of_keys, values] = [(); 3].map(|()| b.array_of(3, narrow));
    let (scores, weights, mask, result) = (
        b.local(3, Element::F32),
        b.local(3, narrow),
        b.array(2),
        b.array(3),
    );
    let product = |b: &mut Builder,
                   result,
                   [columns, steps]: [Affine; 2],
                   term: &dyn Fn(&mut Builder, &[Affine]) -> Expr| {
        b.grid(&[heads, rows, columns], |b, at| b.assign(result, at, 0));
        b.grid(&[heads, rows, columns, steps], |b, at| {
            let (target, term) = (b.at(result, &at[..3]), term(b, at));
            b.update(&target, Binary::Add, term);
        });
    };
    product(b, scores, [keys, depth], &|b, at| {
        b.load(queries, &[at[0], at[1], at[3]]) * b.load(of_keys, &[at[0], at[2], at[3]])
    });
    if is_masked {
        b.grid(&[heads, rows, keys], |b, at| {
            let value = b.load(scores, at) + b.load(mask, &at[1..]);
            b.assign(scores, at, value);
        });
    }
    for _ in 0..rounds {
        let (totals, operator) = (
            b.local(2, Element::F32),
            b.random.pick(&[Binary::Max, Binary::Min, Binary::Add]),
        );
        b.grid(&[heads, rows], |b, at| b.assign(totals, at, 1));
        b.grid(&[heads, rows, keys], |b, at| {
            let (target, term) = (b.at(totals, &at[..2]), b.load(scores, at));
            b.update(&target, operator, term);
        });
        b.grid(&[heads, rows, keys], |b, at| {
            let value = b.load(scores, at) - b.load(totals, &at[..2]);
            b.assign(scores, at, value.apply(Unary::Wrap));
        });
    }
    b.grid(&[heads, rows, keys], |b, at| {
        let value = b.load(scores, at).apply(Unary::Wrap);
        b.assign(scores, at, value);
        let value = b.load(scores, at);
        b.assign(weights, at, value);
    });
    product(b, result, [width, keys], &|b, at| {
        b.load(weights, &[at[0], at[1], at[3]]) * b.load(values, &[at[0], at[3], at[2]])
    });
}
