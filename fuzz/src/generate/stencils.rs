//! Sweeps that read their neighbours, alone and in time loops.

use super::builder::Builder;
use crate::element::Element;
use crate::program::{Affine, Condition, Division, Expr, Subscript, Unary};

/// A weighted sum of `array` around `point`.
fn neighbours(b: &mut Builder, array: usize, point: &[Affine], radius: i64) -> Expr {
    around(b, point, radius, |b, neighbour| b.load(array, neighbour))
}

fn around(
    b: &mut Builder,
    point: &[Affine],
    radius: i64,
    load: impl Fn(&mut Builder, &[Affine]) -> Expr,
) -> Expr {
    let mut offsets = vec![vec![0; point.len()]];
    if b.random.percent(50) {
        for dimension in 0..point.len() {
            for distance in [-radius, radius] {
                let mut offset = vec![0; point.len()];
                offset[dimension] = distance;
                offsets.push(offset);
            }
        }
    } else {
        for _ in 0..b.random.pick(&[1, 1, 2, 4, 8]) {
            offsets.push(
                point
                    .iter()
                    .map(|_| b.random.within(-radius..=radius))
                    .collect(),
            );
        }
    }
    let terms = offsets.iter().map(|offset| {
        let neighbour = Vec::from_iter(point.iter().zip(offset).map(|(&at, &by)| at + by));
        let value = load(b, &neighbour);
        match b.random.below(30) {
            0..4 => value * b.random.pick(&[-1, 2]),
            4 if offset[0] < 0 => {
                let is_inside = Condition::NotNegative(neighbour[0] - 1);
                Expr::Choice(is_inside, value.into(), Expr::Constant(0).into())
            }
            _ => value,
        }
    });
    terms
        .reduce(|sum, term| sum + term)
        .expect("there is the centre")
}

/// Keeps a value from growing step after step.
fn damp(b: &mut Builder, value: Expr) -> Expr {
    match b.random.below(10) {
        0 => value / 5,
        1..8 if b.element().is_float() => value.apply(Unary::Wrap),
        _ => value,
    }
}

/// Loops over all but the `margins` at each end.
fn interior(
    b: &mut Builder,
    sizes: &[Affine],
    margins: [i64; 2],
    mut fill: impl FnMut(&mut Builder, &[Affine]),
) {
    fn nest(
        b: &mut Builder,
        sizes: &[Affine],
        margins: [i64; 2],
        point: &[Affine],
        fill: &mut dyn FnMut(&mut Builder, &[Affine]),
    ) {
        match sizes.get(point.len()) {
            None => fill(b, point),
            Some(&size) => b.each(margins[0], size - margins[1], |b, i| {
                nest(b, sizes, margins, &[point, &[i]].concat(), fill)
            }),
        }
    }
    nest(b, sizes, margins, &[], &mut fill);
}

pub fn single(b: &mut Builder) {
    let (rank, radius) = (
        b.random.pick(&[1, 2, 2, 3, 3]),
        b.random.pick(&[1, 1, 1, 2, 4]),
    );
    let (sizes, source) = (b.shape(rank), b.operand(rank));
    interior(b, &sizes, [radius; 2], |b, point| {
        for _ in 0..b.random.pick(&[1, 1, 1, 2]) {
            let mut value = neighbours(b, source, point, radius);
            if b.random.percent(30) {
                let other = b.operand(rank);
                value = value - neighbours(b, other, point, 1);
            }
            let result = b.array(rank);
            b.assign(result, point, value);
        }
    });
}

/// Like jacobi, heat and fdtd.
pub fn time_loop(b: &mut Builder) {
    let (rank, radius) = (
        b.random.pick(&[1, 1, 2, 2, 2, 2, 3]),
        b.random.pick(&[1, 1, 1, 2]),
    );
    let (steps, sizes) = (b.size(0..=20), b.shape(rank));
    if b.random.percent(20) {
        return planes(b, steps, &sizes, radius);
    }
    sweeps(b, steps, &sizes, radius);
}

/// Red-black sweeps of one array: two nests, or a loop over the colours.
pub fn red_black(b: &mut Builder) {
    let element = b.random.pick(&[Element::I32, Element::I64, Element::F32]);
    b.favour(element);
    let (steps, sizes, array) = (b.size(2..=12), b.shape(2), b.array(2));
    let sweep = |b: &mut Builder, colour: Affine| {
        interior(b, &sizes, [1; 2], |b, point| {
            let update = |b: &mut Builder| {
                let around = [(-1, 0), (1, 0), (0, -1), (0, 1)]
                    .map(|(down, right)| b.load(array, &[point[0] + down, point[1] + right]));
                let sum = around
                    .into_iter()
                    .reduce(|sum, term| sum + term)
                    .expect("there are four");
                b.assign(array, point, sum.apply(Unary::Wrap));
            };
            b.branch(
                Condition::Multiple(point[0] + point[1] + colour, 2),
                update,
                |_| {},
            );
        });
    };
    b.each(0, steps, |b, _| match b.random.percent(40) {
        true => b.each(0, 2, sweep),
        false => [0, 1]
            .into_iter()
            .for_each(|colour| sweep(b, colour.into())),
    });
}

/// In three dimensions, with more than one tile along some.
pub fn volume(b: &mut Builder) {
    let element = b
        .random
        .pick(&[Element::I32, Element::I32, Element::I64, Element::F32]);
    b.favour(element);
    let mut sizes = [b.size(4..=9), b.size(20..=70), b.size(4..=40)];
    b.random.shuffle(&mut sizes);
    let steps = b.size(1..=5);
    sweeps(b, steps, &sizes, 1);
}

fn sweeps(b: &mut Builder, steps: Affine, sizes: &[Affine], radius: i64) {
    let rank = sizes.len();
    let count = b.random.pick(&[1, 2, 2, 2, 3, 4]);
    let mut arrays = Vec::from_iter((0..count).map(|_| b.array(rank)));
    let copies_back = count == 1;
    if copies_back {
        arrays.push(b.temporary(rank));
    }
    let (is_staggered, first) = (b.random.percent(30), b.random.below(2) as i64);
    b.each(first, steps, |b, t| {
        for (number, &source) in arrays.iter().enumerate() {
            let result = arrays[(number + 1) % arrays.len()];
            if b.random.percent(20) {
                boundary(b, result, sizes, t);
            }
            let margins = if is_staggered {
                [0; 2].map(|_| b.random.within(0..=radius))
            } else {
                [radius; 2]
            };
            interior(b, sizes, margins, |b, point| {
                if copies_back && number == 1 {
                    let value = b.load(source, point);
                    return b.assign(result, point, value);
                }
                let mut value = neighbours(b, source, point, radius);
                if !copies_back && b.random.percent(35) {
                    value = b.load(result, point) - value;
                }
                if b.random.percent(20) {
                    let other = if b.random.percent(50) {
                        b.array(rank)
                    } else {
                        b.random.pick(&arrays)
                    };
                    value = value + b.load(other, point);
                }
                let value = damp(b, value);
                b.assign(result, point, value);
            });
        }
    });
}

/// One array with a plane for each step, or a ring of them. A step may read several planes.
fn planes(b: &mut Builder, steps: Affine, sizes: &[Affine], radius: i64) {
    let (array, ring) = (b.array(sizes.len() + 1), b.random.pick(&[0, 0, 2, 3, 4]));
    let sources = b.random.pick(&[&[1][..], &[1], &[1, 0], &[1, 3], &[1, 2]]);
    let at = |b: &mut Builder, plane: Affine, point: &[Affine]| {
        let mut element = b.at(array, &[&[plane], point].concat());
        for subscript in &mut element.subscripts {
            if ring > 0 && *subscript == Subscript::Affine(plane) {
                *subscript = Subscript::Divided(plane, Division::Modulo, ring);
            }
        }
        element
    };
    b.each(0, steps, |b, t| {
        interior(b, sizes, [radius; 2], |b, point| {
            let terms = sources
                .iter()
                .map(|&later| around(b, point, radius, |b, near| at(b, t + later, near).load()));
            let value = terms.reduce(|sum, term| sum - term).expect("there is one");
            let (value, target) = (damp(b, value), at(b, t + 2, point));
            b.set(&target, value);
        });
    });
}

/// Sets one face of `array`, from the step's number or from the layer next to it.
fn boundary(b: &mut Builder, array: usize, sizes: &[Affine], step: Affine) {
    let (mut rest, dimension) = (sizes.to_vec(), b.random.below(sizes.len()));
    let size = rest.remove(dimension);
    let (edge, inside) = b.random.pick(&[
        (0.into(), 1.into()),
        (size - 1, size - 2),
        (0.into(), size - 2),
    ]);
    b.grid(&rest, |b, point| {
        let with = |layer: Affine| [&point[..dimension], &[layer], &point[dimension..]].concat();
        let value = if b.random.percent(50) {
            let signal = b.array(1);
            b.load(signal, &[step])
        } else {
            b.load(array, &with(inside))
        };
        b.assign(array, &with(edge), value);
    });
}

/// Gauss-Seidel: each sweep reads what it has just written.
pub fn in_place(b: &mut Builder) {
    let rank = b.random.pick(&[1, 2, 2, 2, 3]);
    let steps = b.size(1..=6);
    let sizes = Vec::from_iter((0..rank).map(|_| b.size(5..=[300, 100, 20][rank - 1])));
    let array = b.operand(rank);
    let sweep = |b: &mut Builder| {
        interior(b, &sizes, [1; 2], |b, point| {
            let value = neighbours(b, array, point, 1);
            let value = damp(b, value);
            b.assign(array, point, value);
        });
    };
    if b.random.percent(75) {
        b.each(0, steps, |b, _| sweep(b));
    } else {
        sweep(b);
    }
}
