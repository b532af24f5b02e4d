//! Temporaries that their consumers could compute instead, and searches for a position.

use super::builder::Builder;
use crate::element::Element::{self, *};
use crate::program::{Affine, Binary, Expr, Unary};

/// A matrix that is made from `source` in up to three steps, each through a temporary. They reach `margin`
/// past `sizes`, for what reads its neighbours.
fn produce(b: &mut Builder, sizes: [Affine; 2], margin: i64, element: Element) -> usize {
    let (steps, stored) = (
        b.random.pick(&[1, 1, 1, 2, 3]),
        b.random.pick(&[element, element, I8]),
    );
    let input = b.array_of(2, stored);
    let mut source = input;
    for left in (0..steps).rev() {
        let (result, kind) = (b.temporary_of(2, element), b.random.below(8));
        let (vector, scalar) = (b.array_of(1, element), b.temporary_of(0, element));
        if kind == 7 {
            let value = b.load(vector, &[0.into()]).apply(Unary::Wrap);
            b.assign(scalar, &[], value);
        }
        b.grid(&sizes.map(|size| size + margin + left), |b, at| {
            let value = match kind {
                0 | 1 if source == input => b.load(source, &[at[1], at[0]]),
                2 => b.load(vector, &at[1..]),
                3 => b.load(source, at) * b.load(vector, &at[1..]).apply(Unary::Unit),
                4 => (b.load(source, &[at[0] + 1, at[1]]) - b.load(source, &[at[0], at[1] + 1]))
                    .apply(Unary::Wrap),
                5 => {
                    let value = b.load(source, at);
                    b.any_function(value)
                }
                7 => b.load(source, at) + b.load(scalar, &[]),
                _ => b.load(source, at),
            };
            b.assign(result, at, value);
        });
        source = result;
    }
    if b.random.percent(10) {
        b.grid(&sizes, |b, at| b.assign(input, at, 1));
    }
    source
}

/// `source` inside a border of a constant, in a temporary that reaches one past `sizes`.
fn pad(b: &mut Builder, source: usize, sizes: [Affine; 2]) -> usize {
    let (padded, before) = (b.temporary(2), [(); 2].map(|()| b.random.within(0..=1)));
    b.grid(&sizes.map(|size| size + 1), |b, at| b.assign(padded, at, 2));
    let margin = b.random.within(0..=2);
    b.grid(&sizes.map(|size| size - margin), |b, at| {
        let value = b.load(source, at);
        b.assign(padded, &[at[0] + before[0], at[1] + before[1]], value);
    });
    padded
}

pub fn folded(b: &mut Builder) {
    let sizes = [b.size(8..=70), b.size(8..=70)];
    let element = b.element();
    if b.random.percent(45) {
        let (narrow, steps) = (super::contractions::operand_type(b), b.size(8..=80));
        let left = match b.random.percent(40) {
            true => produce(b, [sizes[0], steps], 0, narrow),
            false => b.array_of(2, narrow),
        };
        let (right, result) = (produce(b, [steps, sizes[1]], 0, narrow), b.array(2));
        return b.grid(&[sizes[0], sizes[1], steps], |b, at| {
            let term = b.load(left, &[at[0], at[2]]) * b.load(right, &[at[2], at[1]]);
            let target = b.at(result, &at[..2]);
            b.update(&target, Binary::Add, term);
        });
    }
    let made = match b.random.percent(35) {
        true => {
            let source = b.array(2);
            pad(b, source, sizes)
        }
        false => produce(b, sizes, 1, element),
    };
    for _ in 0..b.random.pick(&[1, 1, 2]) {
        let (matrix, vector, kind) = (b.operand(2), b.array(1), b.random.below(3));
        b.grid(&sizes, |b, at| {
            let value = b.load(made, at);
            if kind == 0 {
                let (target, operator) = (b.at(vector, &at[..1]), b.any_reduction());
                return b.update(&target, operator, value);
            }
            let other = b.load(made, &[at[0] + i64::from(kind == 1), at[1] + 1]);
            b.assign(matrix, at, value - other);
        });
    }
}

/// Argmax and argmin, keeping the first or the last, with a branch or with selects.
pub fn position(b: &mut Builder) {
    let (rows, length) = (b.size(1..=9), b.size(256..=3000));
    let (matrix, best, found) = (b.operand(2), b.temporary(1), b.array_of(1, I32));
    let [is_least, keeps_last, has_branch, is_by_columns] =
        [40, 40, 50, 15].map(|share| b.random.percent(share));
    let term_of = b.random.pick(&[Unary::Absolute, Unary::Wrap, Unary::Call]);
    b.each(0, rows, |b, i| {
        let (best, found) = (b.at(best, &[i]), b.at(found, &[i]));
        let first = b.random.pick(&[-3, 0, 2]);
        b.set(&best, first);
        b.each(0, length, |b, k| {
            let term = b
                .load(matrix, &if is_by_columns { [k, i] } else { [i, k] })
                .apply(term_of);
            // A tie is all that a failed test lets through besides.
            let test = match is_least == keeps_last {
                true => term.clone().exceeds(best.load()),
                false => best.load().exceeds(term.clone()),
            };
            let changes = [(&found, Expr::Position(k + 1)), (&best, term)];
            let take = |b: &mut Builder| {
                changes
                    .iter()
                    .for_each(|(target, new)| b.set(target, new.clone()))
            };
            match (has_branch, keeps_last) {
                (true, false) => b.branch(test, take, |_| {}),
                (true, true) => b.branch(test, |_| {}, take),
                (false, _) => {
                    for (target, new) in &changes {
                        let mut sides = [new.clone().into(), target.load().into()];
                        sides.rotate_left(keeps_last.into());
                        let [then, otherwise] = sides;
                        b.set(target, Expr::Choice(test.clone(), then, otherwise));
                    }
                }
            }
        });
    });
}
