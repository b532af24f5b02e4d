//! `polyacc-schedule`: finds each SCoP's reductions, removes its dead code, expands its reused
//! storage, and gives it a schedule tree with more outer parallelism.

mod file;
mod reductions;
mod user;
mod write_back;

pub(crate) use file::read_text;
pub use file::schedule_file;
pub(crate) use reductions::{could_be_reduction, mark as mark_reduction, same_value_by, updates};
pub(crate) use user::scops;
pub use user::{ScopId, Steering, steer};

use crate::options::Options;
use crate::scop::Model;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::isl::Budget;
use polyacc_polyhedral::{Optimised, optimise};

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    module
        .find_all("polyacc.scop")
        .into_iter()
        .try_for_each(|op| schedule(context, op, options))?;
    options
        .schedule
        .as_ref()
        .map_or(Ok(()), |path| file::apply(context, module, path, options))
}

pub(crate) fn schedule<'c>(
    context: &'c Context,
    op: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    let _span = tracing::info_span!("scop", at = %op.location()).entered();
    for statement in op.find_all("polyacc.stmt") {
        reductions::mark(Builder::before(context, op), statement, options.fp);
    }
    let model = Model::read(op, options.fp)?;
    let Optimised {
        scop,
        schedule,
        setbacks,
    } = optimise(&model.scop, Budget(options.isl_budget));
    setbacks.iter().for_each(|setback| op.remark(setback));
    write_back::apply(context, &model, &scop, schedule.as_ref()).map_err(|error| op.error(error))
}
