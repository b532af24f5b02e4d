//! Schedules that a user gives, which the checker must pass.

use crate::options::Options;
use crate::scop::{Model, function_of};
use polyacc_dialects::ir::{error_at, file_position};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::isl::Budget;
use polyacc_polyhedral::tree::{Node, TreeError};
use polyacc_polyhedral::{Illegal, judge};
use std::collections::HashMap;

/// Which SCoP a schedule tree is for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScopId {
    /// The function that it is in.
    pub function: String,
    /// Which of that function's SCoPs it is, from 0.
    pub number: usize,
    /// The line at which it starts, or 0 if that is not known.
    pub line: usize,
}

/// Takes the root of a SCoP's tree, and returns any node of the tree that is to replace it.
pub type Steering = dyn Fn(&ScopId, Node) -> Result<Node, TreeError> + Send + Sync;

/// The `polyacc.scop`s of a module, in order.
pub(crate) fn scops(module: Op) -> Vec<(ScopId, Op)> {
    let mut counts = HashMap::<_, usize>::new();
    let identify = |op| {
        let function = function_of(op);
        let count = counts.entry(function).or_default();
        *count += 1;
        let line = file_position(op.location()).map_or(0, |position| position.line);
        (
            ScopId {
                function: function.to_owned(),
                number: *count - 1,
                line,
            },
            op,
        )
    };
    module
        .find_all("polyacc.scop")
        .into_iter()
        .map(identify)
        .collect()
}

/// Lets `steering` replace the tree of each SCoP of a module that `polyacc-schedule` has been run on.
pub fn steer<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
    steering: &Steering,
) -> Result<(), Failed> {
    for (id, op) in scops(module) {
        let model = Model::read(op, options.fp)?;
        let trees = model
            .tree()
            .and_then(|old| Ok((old.to_text()?, steering(&id, old)?)));
        let (old, new) = trees
            .map_err(|error| op.error(format!("the schedule cannot be changed so: {error}")))?;
        if new.to_text().as_ref() != Ok(&old) {
            adopt(context, &model, &new, op.location(), options)?;
        }
    }
    Ok(())
}

/// Makes `tree` a SCoP's schedule, or reports at `location` why it cannot be.
pub(super) fn adopt<'c>(
    context: &'c Context,
    model: &Model<'c>,
    tree: &Node,
    location: Location<'c>,
    options: &Options,
) -> Result<(), Failed> {
    let refuse = |reason: &dyn std::fmt::Display| {
        error_at(location, format!("the schedule is refused: {reason}"))
    };
    let schedule = tree.schedule().map_err(|error| refuse(&error))?;
    judge(&model.scop, &schedule, Budget(options.isl_budget)).map_err(|illegal| match illegal {
        Illegal::Dependence(_) => refuse(&model.in_source_names(illegal)),
        // This is about the tree's own text.
        _ => refuse(&illegal),
    })?;
    let (builder, text) = (
        Builder::before(context, model.op),
        schedule.to_text().map_err(|error| refuse(&error))?,
    );
    model.op.set_attr("schedule", builder.string_attr(&text));
    model.op.set_attr("user_schedule", builder.unit_attr());
    Ok(())
}
