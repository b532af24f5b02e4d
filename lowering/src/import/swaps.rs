//! Unrolls a loop whose `iter_args` only pass buffers round, until each is back in its place. Then every access
//! names its array.

use super::reader::Reader;
use crate::loops::{Bound, Loop, counted_loops, initial_values};
use crate::views::Number;
use polyacc_dialects::affine::Expr;
use polyacc_dialects::prelude::*;

/// A wave equation has three buffers.
const MAX_PERIOD: usize = 4;
/// The body is copied twice for each buffer.
const MAX_OPERATIONS: usize = 2000;

/// Does so for each loop of `function` that can then be modelled.
pub(super) fn unroll<'c>(context: &'c Context, function: Op<'c>) {
    let loops = function
        .walk()
        .into_iter()
        .filter(|op| op.is("scf.for") || op.is("affine.for"));
    for op in Vec::from_iter(loops).into_iter().rev() {
        let Some(swap) = Swap::of(op) else { continue };
        let (before, block) = (op.block().map_or(Vec::new(), Block::ops), op.block());
        let (main, results) = swap.build(Builder::before(context, op));
        let mut reader = Reader::default();
        if !super::is_deeper_than(main, super::MAX_DEPTH)
            && reader.top_level(main).is_ok()
            && reader.finish().is_ok()
        {
            op.replace_with(&results);
        } else {
            let all = block.map_or(Vec::new(), Block::ops).into_iter().rev();
            all.filter(|own| !before.contains(own)).for_each(Op::erase);
        }
    }
}

struct Swap<'c> {
    op: Op<'c>,
    variable: Value<'c>,
    bounds: [Number<'c>; 2],
    step: i64,
    /// What it carries in each iteration of a period.
    rounds: Vec<Vec<Value<'c>>>,
}

impl<'c> Swap<'c> {
    fn of(op: Op<'c>) -> Option<Self> {
        let (carried, first) = (op.body().arguments().split_off(1), initial_values(op));
        if carried.is_empty()
            || !carried.iter().all(|own| own.ty().is_mem_ref())
            || op.walk().len() > MAX_OPERATIONS
        {
            return None;
        }
        let Loop {
            variable,
            lower,
            upper,
            step,
            is_unsigned,
            may_wrap,
            ..
        } = counted_loops(op)?.pop()?;
        let next = op.body().terminator()?.operands().into_iter();
        let sources = next
            .map(|value| carried.iter().position(|&own| own == value))
            .collect::<Option<Vec<_>>>()?;
        let after =
            |round: &Vec<Value<'c>>| Some(Vec::from_iter(sources.iter().map(|&own| round[own])));
        let mut rounds =
            Vec::from_iter(std::iter::successors(Some(first.clone()), after).take(MAX_PERIOD + 1));
        rounds.truncate(1 + rounds[1..].iter().position(|own| *own == first)?);
        let number = |bound: &Bound<'c>| match bound.map.results[..] {
            [Expr::Constant(value)] => Some(Number::Constant(value)),
            [Expr::Input(position)] => Some(Number::Value(bound.operands[position])),
            _ => None,
        };
        // The counter becomes arithmetic, which an affine operation may not take.
        let is_plain = !is_unsigned
            && !may_wrap
            && variable
                .users()
                .iter()
                .all(|user| user.dialect() != "affine");
        is_plain.then_some(Self {
            op,
            variable,
            bounds: [number(&lower)?, number(&upper)?],
            step: Bound::from(step).as_constant().filter(|&step| step > 0)?,
            rounds,
        })
    }

    /// Returns the loop over whole periods, and what stands for the results.
    fn build(&self, builder: Builder<'c>) -> (Op<'c>, Vec<Value<'c>>) {
        let [zero, one, step, period] =
            [0, 1, self.step, self.rounds.len() as i64].map(|own| builder.const_index(own));
        let [lower, upper] = self.bounds.map(|bound| match bound {
            Number::Constant(value) => builder.const_index(value),
            Number::Value(value) => builder.int_cast(value, zero.ty()),
        });
        let span = builder.subi(builder.binary("arith.maxsi", upper, lower), lower);
        let trips = builder.binary("arith.ceildivsi", span, step);
        let [periods, left] =
            ["arith.divsi", "arith.remsi"].map(|name| builder.binary(name, trips, period));
        let ends = (1..self.rounds.len() as i64).map(|end| {
            let [start, end] = [end - 1, end].map(|own| builder.const_index(own));
            (start, builder.binary("arith.minsi", left, end))
        });
        let ends = Vec::from_iter(ends);
        let iteration = |inside: Builder<'c>, periods, round: usize| {
            let count = inside.addi(
                inside.muli(periods, period),
                inside.const_index(round as i64),
            );
            let counter = inside.addi(lower, inside.muli(count, step));
            let mut values = ValueMap::default();
            values.insert(self.variable, inside.int_cast(counter, self.variable.ty()));
            values.insert_all(&self.op.body().arguments()[1..], &self.rounds[round]);
            let body = self.op.body().ops();
            for &op in &body[..body.len() - 1] {
                inside.clone_op(op, &mut values);
            }
        };
        let (main, inside) = builder.open_for(zero, periods, one, &[]);
        (0..self.rounds.len())
            .for_each(|round| iteration(inside, inside.block().argument(0), round));
        inside.scf_yield(&[]);
        // Each of these runs once or not at all. A branch would end the SCoP.
        for (round, (start, end)) in ends.into_iter().enumerate() {
            builder.for_loop(start, end, one, |inside, _| {
                iteration(inside, periods, round)
            });
        }
        let mut results = self.rounds[0].clone();
        for (number, round) in (0..).zip(&self.rounds).skip(1) {
            let is_last = builder.cmpi(Compare::Eq, left, builder.const_index(number));
            for (result, &own) in results.iter_mut().zip(round) {
                *result = builder.select(is_last, own, *result);
            }
        }
        (main, results)
    }
}
