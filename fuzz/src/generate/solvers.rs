//! Factorisations and triangular solves, in each order of their loops.

use super::builder::Builder;
use crate::element::Element;
use crate::program::{Affine, Binary, Expr, Reference, Unary};

/// Subtracts from `target` the `term` of each step below `steps`.
fn eliminate(
    b: &mut Builder,
    target: &Reference,
    steps: Affine,
    term: impl Fn(&mut Builder, Affine) -> Expr,
) {
    if b.random.percent(15) {
        let sum = b.scalar();
        b.set(&sum, 0);
        b.each(0, steps, |b, k| {
            let term = term(b, k);
            b.update(&sum, Binary::Add, term);
        });
        return b.update(target, Binary::Subtract, sum.load());
    }
    b.accumulate(target, |b, sum| {
        b.each(0, steps, |b, k| {
            let term = term(b, k);
            b.update(sum, Binary::Subtract, term);
        });
    });
}

/// A matrix that is factored in place.
#[derive(Clone, Copy)]
struct Factors {
    matrix: usize,
    is_symmetric: bool,
}

impl Factors {
    fn term(self, b: &mut Builder, i: Affine, j: Affine, k: Affine) -> Expr {
        let right = if self.is_symmetric { [j, k] } else { [k, j] };
        b.load(self.matrix, &[i, k]) * b.load(self.matrix, &right)
    }

    fn step(self, b: &mut Builder, i: Affine, j: Affine, k: Affine) {
        let (target, term) = (b.at(self.matrix, &[i, j]), self.term(b, i, j, k));
        b.update(&target, Binary::Subtract, term);
    }

    fn steps(self, b: &mut Builder, i: Affine, j: Affine, count: Affine) {
        let target = b.at(self.matrix, &[i, j]);
        eliminate(b, &target, count, |b, k| self.term(b, i, j, k));
    }

    fn scale(self, b: &mut Builder, i: Affine, j: Affine) {
        let (target, pivot) = (b.at(self.matrix, &[i, j]), b.load(self.matrix, &[j, j]));
        let value = b.divide(target.load(), pivot);
        b.set(&target, value);
    }

    fn finish(self, b: &mut Builder, i: Affine, j: Affine, unary: Unary) {
        let target = b.at(self.matrix, &[i, j]);
        b.set(&target, target.load().apply(unary));
    }
}

/// With more than one panel. Integers stay exact with no statement that keeps them small.
pub fn blocked(b: &mut Builder) {
    let element = b.random.pick(&[Element::I32, Element::I64, Element::F64]);
    b.favour(element);
    let n = b.size(60..=115);
    match b.random.below(3) {
        0 => lu_of(b, n),
        1 => cholesky_of(b, n),
        _ => {
            let sides = b.size(20..=70);
            triangular_of(b, n, Some(sides));
        }
    }
}

pub fn lu(b: &mut Builder) {
    let n = b.size(8..=95);
    lu_of(b, n);
}

fn lu_of(b: &mut Builder, n: Affine) {
    let matrix = b.operand(2);
    let factors = Factors {
        matrix,
        is_symmetric: false,
    };
    // Floats stay exact only if the upper factor is kept small too.
    let wraps = b.element().is_float() && b.random.percent(70);
    let upper = |b: &mut Builder, i, j| {
        if wraps {
            factors.finish(b, i, j, Unary::Wrap);
        }
    };
    let lower_entry = |b: &mut Builder, i, j| {
        factors.steps(b, i, j, j);
        factors.scale(b, i, j);
    };
    let upper_entry = |b: &mut Builder, i, j| {
        factors.steps(b, i, j, i);
        upper(b, i, j);
    };
    let order = b.random.below(7);
    b.each(0, n, |b, outer| match order {
        0 | 1 => {
            b.each(0, outer, |b, j| lower_entry(b, outer, j));
            b.each(outer, n, |b, j| upper_entry(b, outer, j));
        }
        2 => {
            b.each(0, outer + 1, |b, i| upper_entry(b, i, outer));
            b.each(outer + 1, n, |b, i| lower_entry(b, i, outer));
        }
        3 => {
            b.each(outer, n, |b, j| upper_entry(b, outer, j));
            b.each(outer + 1, n, |b, i| lower_entry(b, i, outer));
        }
        4 => {
            b.each(0, outer, |b, k| {
                factors.scale(b, outer, k);
                b.each(k + 1, n, |b, j| factors.step(b, outer, j, k));
            });
            b.each(outer, n, |b, j| upper(b, outer, j));
        }
        _ => {
            let (k, is_by_rows) = (outer, b.random.percent(60));
            b.each(k, n, |b, j| upper(b, k, j));
            b.each(k + 1, n, |b, i| factors.scale(b, i, k));
            b.each(k + 1, n, |b, x| {
                b.each(k + 1, n, |b, y| {
                    if is_by_rows {
                        factors.step(b, x, y, k)
                    } else {
                        factors.step(b, y, x, k)
                    }
                });
            });
        }
    });
}

pub fn cholesky(b: &mut Builder) {
    let n = b.size(8..=115);
    cholesky_of(b, n);
}

fn cholesky_of(b: &mut Builder, n: Affine) {
    let matrix = b.operand(2);
    let factors = Factors {
        matrix,
        is_symmetric: true,
    };
    let root = b.random.pick(&[Unary::Root, Unary::Wrap, Unary::Wrap]);
    let diagonal = |b: &mut Builder, i| {
        factors.steps(b, i, i, i);
        factors.finish(b, i, i, root);
    };
    let below = |b: &mut Builder, i, j| {
        factors.steps(b, i, j, j);
        factors.scale(b, i, j);
    };
    let order = b.random.below(5);
    b.each(0, n, |b, outer| match order {
        0 | 1 => {
            b.each(0, outer, |b, j| below(b, outer, j));
            diagonal(b, outer);
        }
        2 => {
            diagonal(b, outer);
            b.each(outer + 1, n, |b, i| below(b, i, outer));
        }
        _ => {
            if order == 3 {
                b.each(0, outer, |b, k| {
                    b.each(outer, n, |b, i| factors.step(b, i, outer, k))
                });
            }
            factors.finish(b, outer, outer, root);
            b.each(outer + 1, n, |b, i| factors.scale(b, i, outer));
            if order == 4 {
                b.each(outer + 1, n, |b, i| {
                    b.each(outer + 1, i + 1, |b, j| factors.step(b, i, j, outer))
                });
            }
        }
    });
}

/// Forward or backward, by rows or by columns, for one right-hand side or many.
pub fn triangular(b: &mut Builder) {
    let sides = b.random.percent(35).then(|| b.size(2..=70));
    let n = b.size(8..=if sides.is_some() { 80 } else { 300 });
    triangular_of(b, n, sides);
}

fn triangular_of(b: &mut Builder, n: Affine, sides: Option<Affine>) {
    let rank = 1 + usize::from(sides.is_some());
    let (matrix, solution) = (b.operand(2), b.array(rank));
    let (is_backward, is_by_columns) = (b.random.percent(35), b.random.percent(35));
    let is_transposed = b.random.percent(25);
    let place = |i: Affine| if is_backward { n - 1 - i } else { i };
    let entry = |b: &mut Builder, i, k| {
        b.load(
            matrix,
            &if is_transposed { [k, i] } else { [i, k] }.map(place),
        )
    };
    let unknown =
        |b: &mut Builder, i, side: &[Affine]| b.at(solution, &[&[place(i)], side].concat());
    let row = |b: &mut Builder, i: Affine, side: &[Affine]| {
        let target = unknown(b, i, side);
        if !is_by_columns {
            if b.random.percent(60) {
                let given = b.array(rank);
                let value = b.load(given, &[&[place(i)], side].concat());
                b.set(&target, value);
            }
            eliminate(b, &target, i, |b, k| {
                entry(b, i, k) * unknown(b, k, side).load()
            });
        }
        if b.random.percent(85) {
            let pivot = entry(b, i, i);
            let value = b.divide(target.load(), pivot);
            b.set(&target, value);
        }
        if is_by_columns {
            b.each(i + 1, n, |b, later| {
                let (other, term) = (unknown(b, later, side), entry(b, later, i) * target.load());
                b.update(&other, Binary::Subtract, term);
            });
        }
    };
    let sides = Vec::from_iter(sides);
    if b.random.percent(50) {
        b.grid(&sides, |b, side| b.each(0, n, |b, i| row(b, i, side)));
    } else {
        b.each(0, n, |b, i| b.grid(&sides, |b, side| row(b, i, side)));
    }
}
