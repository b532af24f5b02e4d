//! `polyacc-raise`: rewrites what import cannot read into loops, loads, stores and `arith`.
//!
//! Every rewrite is exact, since its result is also what the host runs. Whatever needs an
//! assumption is left to import, which keeps the original code beside its model.

mod calls;
mod carried;
mod cell;
mod constants;
mod counters;
mod invariants;
mod plain;
mod reduction;
mod stores;
mod whiles;

pub(crate) use calls::math_operation;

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
        counters::close(context, function);
        carried::move_to_cells(context, function);
    }
    Ok(())
}
