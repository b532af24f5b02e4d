//! `polyacc-schedule`: gives each SCoP a schedule tree with more outer parallelism.

use crate::options::Options;
use crate::scop::Model;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::isl::Budget;
use polyacc_polyhedral::optimise;

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    for op in module.find_all("polyacc.scop") {
        let _span = tracing::info_span!("scop", at = %op.location()).entered();
        let model = Model::read(op)?;
        let optimised = optimise(&model.scop, Budget(options.isl_budget));
        optimised
            .setbacks
            .iter()
            .for_each(|setback| op.remark(setback));
        model.redirect_accesses(context, &optimised.scop)?;
        match optimised.schedule {
            Some(schedule) => {
                let tree = schedule.to_text().map_err(|error| op.error(error))?;
                op.set_attr("schedule", Builder::before(context, op).string_attr(&tree));
            }
            None => op.remove_attr("schedule"),
        }
    }
    Ok(())
}
