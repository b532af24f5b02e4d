//! `polyacc-raise`: rewrites what import cannot read into loops, loads, stores and `arith`.
//!
//! Every rewrite is exact, since its result is also what the host runs. Whatever needs an
//! assumption is left to import, which keeps the original code beside its model.

mod calls;
mod carried;
mod cell;
mod constants;
mod counters;
mod guards;
mod invariants;
mod plain;
mod reduction;
mod stores;
mod whiles;

pub(crate) use calls::math_operation;

use crate::loops::holds_loop;
use crate::parts::{self, Kind};
use crate::{Options, functions};
use polyacc_dialects::prelude::*;

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    let mut room = constants::MAX_BYTES;
    for function in functions::selected(module, options)? {
        calls::inline(context, function, options.only.is_some());
        constants::evaluate(context, function, &mut room);
        plain::simplify(context, function)?;
        invariants::hoist_loads(function);
        stores::join(context, function);
        whiles::count(context, function);
        guards::drop_needless(context, function);
        counters::close(context, function);
        carried::move_to_cells(context, function);
        split_numbers(context, function)?;
    }
    Ok(())
}

/// Complex numbers and the like become their parts.
fn split_numbers<'c>(context: &'c Context, function: Op<'c>) -> Result<(), Failed> {
    let ops = function.walk();
    if holds_loop(function) && ops.iter().any(|&op| Kind::Numbers.occurs_in(op)) {
        if ops.iter().any(|op| op.dialect() == "complex") {
            function.run_pipeline("convert-complex-to-standard")?;
        }
        parts::split(context, function, Kind::Numbers);
    }
    Ok(())
}
