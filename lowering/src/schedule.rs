//! `polyacc-schedule`: finds each SCoP's reductions, removes its dead code, expands its reused
//! storage, and gives it a schedule tree with more outer parallelism.

mod file;
mod reductions;
mod user;
mod write_back;

pub use file::schedule_file;
pub(crate) use file::{allows_cuts, read_text};
pub(crate) use reductions::{could_be_reduction, mark as mark_reduction, same_value_by, updates};
pub(crate) use user::scops;
pub use user::{ScopId, Steering, steer};

use crate::options::Options;
use crate::scop::{Model, Texts};
use crate::{attempts, jobs};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::isl::{self, Budget, Schedule};
use polyacc_polyhedral::{Optimised, optimise};

/// On a SCoP, the budget in which isl could not find its dependences.
const TOO_INTRICATE_FOR: &str = "too_intricate_for";

/// Whether it is of no use to ask isl for a SCoP's dependences again.
pub(crate) fn is_too_intricate(scop: Op, options: &Options) -> bool {
    (scop.integer(TOO_INTRICATE_FOR))
        .is_some_and(|spent| spent.cast_unsigned() >= options.isl_budget)
}

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    // Most attempts are not needed, which shows only as those around them are mapped.
    let mut scops = module.find_all("polyacc.scop");
    scops.retain(|&op| attempts::around(op).is_none());
    schedule(context, &scops, options)?;
    options
        .schedule
        .as_ref()
        .map_or(Ok(()), |path| file::apply(context, module, path, options))
}

pub(crate) fn schedule<'c>(
    context: &'c Context,
    scops: &[Op<'c>],
    options: &Options,
) -> Result<(), Failed> {
    let (mut models, mut texts, known) = (Vec::new(), Vec::new(), Texts::default());
    for &op in scops {
        for statement in op.find_all("polyacc.stmt") {
            reductions::mark(Builder::before(context, op), statement, options.fp);
        }
        let model = Model::read_among(op, options.fp, &known)?;
        texts.push(model.scop.to_text().map_err(|error| op.error(error))?);
        models.push(model);
    }
    let budget = Budget(options.isl_budget);
    let (outcomes, positions) = jobs::run(&texts, |text| {
        let Optimised {
            scop,
            schedule,
            is_too_intricate,
            setbacks,
        } = optimise(&text.parse()?, budget);
        let schedule = schedule.as_ref().map(Schedule::to_text).transpose()?;
        isl::Result::Ok((scop.to_text()?, (schedule, is_too_intricate), setbacks))
    });
    let outcomes = Vec::from_iter(outcomes.into_iter().map(|outcome| {
        outcome.and_then(|(text, schedule, setbacks)| Ok((text.parse()?, schedule, setbacks)))
    }));
    for (model, position) in models.iter().zip(positions) {
        let (scop, (schedule, is_too_intricate), setbacks) = outcomes[position]
            .as_ref()
            .map_err(|error| model.op.error(error))?;
        setbacks.iter().for_each(|setback| model.op.remark(setback));
        if *is_too_intricate {
            let spent = Builder::before(context, model.op).i64_attr(budget.0.cast_signed());
            model.op.set_attr(TOO_INTRICATE_FOR, spent);
        }
        write_back::apply(context, model, scop, schedule.as_deref())
            .map_err(|error| model.op.error(error))?;
    }
    Ok(())
}
