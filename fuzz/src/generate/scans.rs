//! Running sums and their like, along any dimension and in either direction.

use super::builder::Builder;
use crate::program::{Affine, Expr};

pub fn scan(b: &mut Builder) {
    let (others, longest) = b.random.pick(&[
        (0, 20_000),
        (0, 20_000),
        (0, 900),
        (1, 9_000),
        (1, 9_000),
        (1, 400),
        (2, 5_000),
    ]);
    let most = if longest < 1000 { 70 } else { 5 };
    let (rows, length) = (
        Vec::from_iter((0..others).map(|_| b.size(1..=most))),
        b.size(longest / 4..=longest),
    );
    let (input, position) = (b.operand(others + 1), b.random.below(others + 1));
    let output = if b.random.percent(40) {
        input
    } else {
        b.array(others + 1)
    };
    let (operator, direction) = (b.any_reduction(), b.random.pick(&[1, 1, -1]));
    let (has_accumulator, is_exclusive) = (b.random.percent(55), b.random.percent(40));
    let (sets_first, keeps_total) = (b.random.percent(60), b.random.percent(30));
    let at = |row: &[Affine], step: Affine| {
        let mut subscripts = row.to_vec();
        subscripts.insert(
            position,
            if direction > 0 {
                step
            } else {
                length - 1 - step
            },
        );
        subscripts
    };
    let term = |b: &mut Builder, subscripts: &[Affine]| -> Expr {
        let term = b.load(input, subscripts);
        if b.random.percent(30) {
            b.any_function(term)
        } else {
            term
        }
    };
    b.grid(&rows, |b, row| {
        if !has_accumulator {
            if sets_first {
                let first = b.load(input, &at(row, 0.into()));
                b.assign(output, &at(row, 0.into()), first);
            }
            return b.each(1, length, |b, step| {
                let (previous, term) = (
                    b.at(output, &at(row, step - 1)),
                    term(b, &at(row, step - i64::from(is_exclusive))),
                );
                b.assign(
                    output,
                    &at(row, step),
                    Builder::combined(&previous, operator, term),
                );
            });
        }
        let running = if sets_first {
            b.scalar()
        } else {
            let array = b.array(others);
            b.at(array, row)
        };
        if sets_first {
            b.set(&running, 1);
        }
        b.each(0, length, |b, step| {
            let (term, subscripts) = (term(b, &at(row, step)), at(row, step));
            let store = |b: &mut Builder| b.assign(output, &subscripts, running.load());
            let keep = |b: &mut Builder| match b.random.below(8) {
                0 => b.branch(running.load().exceeds(0), store, |_| {}),
                1 => {
                    let test = b.load(input, &subscripts).exceeds(0);
                    b.branch(test, store, |_| {});
                }
                _ => store(b),
            };
            if is_exclusive {
                keep(b);
            }
            b.update(&running, operator, term);
            if !is_exclusive {
                keep(b);
            }
        });
        if keeps_total {
            let totals = b.array(others);
            b.assign(totals, row, running.load());
        }
    });
}
