//! Matrix products of every kind, and convolutions.

use super::builder::Builder;
use crate::element::Element::{self, *};
use crate::program::{Affine, Binary, Condition, Expr};

/// From this many steps on, a sum may be split among blocks.
pub const LONG_SUM: i64 = 2048;

/// Tensor cores take operands that are narrower than their sums.
pub fn operand_type(b: &mut Builder) -> Element {
    match b.element() {
        F32 if b.random.percent(50) => b.random.pick(&[F16, Bf16]),
        I32 if b.random.percent(20) => I8,
        element => element,
    }
}

pub fn product(b: &mut Builder) {
    let is_thin = b.random.percent(12);
    let side = if is_thin {
        1..=18
    } else {
        b.random.pick(&[8..=70, 8..=70, 60..=140])
    };
    let rows = b.size(side.clone());
    let columns = if b.random.percent(20) {
        rows
    } else {
        b.size(side)
    };
    let steps = b.size(if is_thin {
        LONG_SUM..=2 * LONG_SUM + 9
    } else {
        4..=70
    });
    let mut sizes = vec![rows, columns, steps];
    // The loops that the result and each operand follow.
    let mut roles = [vec![0, 1], vec![0, 2], vec![2, 1]];
    for _ in 0..b.random.pick(&[0, 0, 0, 1, 1, 2]) {
        for role in b
            .random
            .pick(&[&[0, 1, 2][..], &[0, 1, 2], &[0, 1], &[0, 2], &[1, 2]])
        {
            roles[*role].insert(0, sizes.len());
        }
        sizes.push(b.size(1..=4));
    }
    for role in &mut roles {
        if b.random.percent(30) {
            b.random.shuffle(role);
        }
    }
    let triangle = b.random.percent(25).then(|| {
        let mut loops = [0, 1, 2];
        b.random.shuffle(&mut loops);
        (loops[0], loops[1], b.random.pick(&[0, 0, 1, -3]))
    });

    let (element, result) = (operand_type(b), b.operand(roles[0].len()));
    let mut pairs = Vec::new();
    for _ in 0..b.random.pick(&[1, 1, 1, 1, 2]) {
        let left = b.array_of(roles[1].len(), element);
        let is_square = roles[1].len() == roles[2].len() && b.random.percent(15);
        pairs.push((
            left,
            if is_square {
                left
            } else {
                b.array_of(roles[2].len(), element)
            },
        ));
    }
    let subscripts = |role: usize, known: &[Option<Affine>]| {
        Vec::from_iter(roles[role].iter().filter_map(|&at| known[at]))
    };
    let operator = if b.random.percent(80) {
        b.random.pick(&[Binary::Add, Binary::Add, Binary::Subtract])
    } else {
        b.any_reduction()
    };
    let term = |b: &mut Builder, known: &[Option<Affine>]| {
        let products = pairs.iter().map(|&(left, right)| {
            let (left, right) = (
                b.load(left, &subscripts(1, known)),
                b.load(right, &subscripts(2, known)),
            );
            match b.random.below(12) {
                0 | 1 => Expr::Alpha * left * right,
                2 => left * right * Expr::Alpha,
                3 => b.any_function(left) * right,
                4 if operator != Binary::Add => left + right,
                _ => left * right,
            }
        });
        products
            .reduce(|sum, product| sum + product)
            .expect("there is a pair")
    };
    let prepare = |b: &mut Builder, known: &mut [Option<Affine>]| {
        let target = b.at(result, &subscripts(0, known));
        let value = b.random.pick(&[0.into(), target.load() * Expr::Alpha]);
        b.set(&target, value);
    };
    let finish = |b: &mut Builder, known: &mut [Option<Affine>]| {
        let point = subscripts(0, known);
        let (value, bias) = (b.load(result, &point), b.array(1));
        let value = b.any_function(value) + b.load(bias, &point[..1]);
        let output = if b.random.percent(50) {
            result
        } else {
            b.array(point.len())
        };
        b.assign(output, &point, value);
    };

    let (mut free, summed): (Vec<_>, Vec<_>) =
        (0..sizes.len()).rev().partition(|at| roles[0].contains(at));
    b.random.shuffle(&mut free);
    let (is_prepared, is_finished) = (b.random.percent(60), b.random.percent(30));
    // How many loops the statements share; with all of them, the sum is innermost.
    let shared = b.random.pick(&[0, 1, free.len(), free.len()]);
    let (outer, inner) = free.split_at(shared);
    let mut rest = [inner, &summed].concat();
    b.random.shuffle(&mut rest);
    b.nest(
        &sizes,
        outer,
        triangle,
        &mut vec![None; sizes.len()],
        &mut |b, known| {
            if is_prepared {
                b.nest(&sizes, inner, triangle, known, &mut { prepare });
            }
            if inner.is_empty() {
                let target = b.at(result, &subscripts(0, known));
                b.accumulate(&target, |b, sum| {
                    b.nest(&sizes, &rest, triangle, known, &mut |b, known| {
                        let term = term(b, known);
                        b.update(sum, operator, term);
                    });
                });
            } else {
                b.nest(&sizes, &rest, triangle, known, &mut |b, known| {
                    let (target, term) = (b.at(result, &subscripts(0, known)), term(b, known));
                    b.update(&target, operator, term);
                });
            }
            if is_finished {
                b.nest(&sizes, inner, triangle, known, &mut { finish });
            }
        },
    );
}

/// Plain products of 16 or 8 bits, long enough to go round a ring of stages.
pub fn narrow(b: &mut Builder) {
    let (sum, element) = b
        .random
        .pick(&[(F32, F16), (F32, F16), (F32, Bf16), (I32, I8)]);
    b.favour(sum);
    let side = b.random.pick(&[33..=70, 33..=70, 120..=270]);
    let mut sizes = vec![b.size(33..=70), b.size(side), b.size(33..=480)];
    sizes.swap(0, b.random.below(2));
    let batches = b.random.pick(&[0, 0, 1, 2]);
    sizes.extend((0..batches).map(|_| b.size(1..=2)));
    let mut roles = [vec![0, 1], vec![0, 2], vec![2, 1]];
    for (number, role) in roles.iter_mut().enumerate() {
        role.rotate_left(b.random.percent(35).into());
        // A batch may lie between the rows and the columns, as attention's heads do.
        for batch in 3..sizes.len() {
            if number < 2 || b.random.percent(60) {
                role.insert(b.random.below(2), batch);
            }
        }
    }
    let arrays = [(0, b.element()), (1, element), (2, element)]
        .map(|(role, element)| b.array_of(roles[role].len(), element));
    let at = |b: &mut Builder, role: usize, point: &[Affine]| {
        let subscripts = roles[role].iter().map(|&dim| point[dim]);
        b.at(arrays[role], &Vec::from_iter(subscripts))
    };
    let mut points = sizes.clone();
    points[2] = 1.into();
    if b.random.percent(50) {
        b.grid(&points, |b, point| {
            let target = at(b, 0, point);
            b.set(&target, 0);
        });
    }
    b.grid(&sizes, |b, point| {
        let [target, left, right] = [0, 1, 2].map(|role| at(b, role, point));
        b.update(&target, Binary::Add, left.load() * right.load());
    });
    if b.random.percent(40) {
        b.grid(&points, |b, point| {
            let target = at(b, 0, point);
            let value = b.any_function(target.load());
            b.set(&target, value);
        });
    }
}

/// Few results of long sums, which are split.
pub fn thin(b: &mut Builder) {
    let sizes = [
        b.size(8..=12),
        b.size(8..=12),
        b.size(LONG_SUM..=LONG_SUM + 600),
    ];
    let (result, left, right) = (b.operand(2), b.array(2), b.array(2));
    b.grid(&sizes, |b, point| {
        let target = b.at(result, &point[..2]);
        let term = b.load(left, &[point[0], point[2]]) * b.load(right, &[point[2], point[1]]);
        b.update(&target, Binary::Add, term);
    });
}

/// Products whose result is also an operand, as in trmm and symm.
pub fn in_place(b: &mut Builder) {
    let (rows, columns) = (b.size(8..=90), b.size(8..=90));
    let (triangle, matrix, other) = (b.array(2), b.operand(2), b.array(2));
    let (is_symmetric, is_ahead) = (b.random.percent(30), b.random.percent(75));
    b.grid(&[rows, columns], |b, point| {
        let (i, j) = (point[0], point[1]);
        let target = b.at(matrix, point);
        let (lower, upper) = if is_ahead && !is_symmetric {
            (i + 1, rows)
        } else {
            (0.into(), i)
        };
        b.accumulate(&target, |b, sum| {
            b.each(lower, upper, |b, k| {
                let position = b.random.pick(&[[k, i], [i, k]]);
                let factor = b.load(triangle, &position);
                if is_symmetric {
                    let (mirrored, term) = (b.at(matrix, &[k, j]), b.load(other, point));
                    b.update(&mirrored, Binary::Add, term * factor.clone());
                }
                let term = factor * b.load(if is_symmetric { other } else { matrix }, &[k, j]);
                b.update(sum, Binary::Add, term);
            });
        });
        if b.random.percent(60) {
            b.set(&target, target.load() * Expr::Alpha);
        }
    });
}

/// In one or two dimensions, with or without channels, strided and padded.
pub fn convolution(b: &mut Builder) {
    let dimensions = b.random.pick(&[1, 2, 2]);
    let has_channels = b.random.percent(60);
    let extent = if has_channels {
        3..=[70, 14][dimensions - 1]
    } else {
        10..=[900, 110][dimensions - 1]
    };
    let mut free = Vec::from_iter((0..dimensions).map(|_| b.size(extent.clone())));
    let window = if b.random.percent(75) {
        b.random.within(1..=5).into()
    } else {
        b.size(1..=5)
    };
    let mut summed = vec![window; dimensions];
    if has_channels {
        free.push(b.size(3..=40));
        summed.push(b.size(1..=9));
    }
    let (stride, dilation) = (
        b.random.pick(&[1, 1, 1, 2]),
        b.random.pick(&[1, 1, 1, 2, -1]),
    );
    let (is_channel_first, is_padded) =
        (has_channels && b.random.percent(50), b.random.percent(20));
    let arrange = |mut subscripts: Vec<Affine>| {
        subscripts.rotate_right(usize::from(is_channel_first));
        subscripts
    };
    let (element, result) = (operand_type(b), b.array(free.len()));
    let image = b.array_of(free.len(), element);
    let weights = b.array_of(summed.len() + usize::from(has_channels), element);
    b.grid(&free, |b, point| {
        let target = b.at(result, &arrange(point.to_vec()));
        if b.random.percent(60) {
            b.set(&target, 0);
        }
        b.accumulate(&target, |b, sum| {
            b.grid(&summed, |b, tap| {
                let mut source = tap.to_vec();
                for dimension in 0..dimensions {
                    source[dimension] = point[dimension] * stride + tap[dimension] * dilation
                        - i64::from(is_padded);
                }
                let mut pixel = b.load(image, &arrange(source.clone()));
                if is_padded {
                    let is_inside = Condition::NotNegative(source[0]);
                    pixel = Expr::Choice(is_inside, pixel.into(), Expr::Constant(0).into());
                }
                let weight = b.load(
                    weights,
                    &[&point[dimensions..], &arrange(tap.to_vec())].concat(),
                );
                b.update(sum, Binary::Add, pixel * weight);
            });
        });
    });
}
