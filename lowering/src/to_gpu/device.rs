//! The SCoP as the device runs it: a copy in which argmax is a reduction, pivots are saved, and producers are folded.
//!
//! The source's statements and arrays keep their numbers, so a program for the copy is explained in their terms.

use super::folding::{self, Foldings};
use super::{argmax, pivots};
use crate::options::Options;
use crate::scop::{Model, Texts};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::gpu::Card;
use polyacc_polyhedral::isl::{self, Budget};
use polyacc_polyhedral::{StmtId, is_usual_schedule};

/// On a statement of the copy, the name of the rewrite that has made it.
pub(super) const REWRITTEN_BY: &str = "rewritten_by";

/// `None` if it is `source` itself. The copy has no schedule, and the caller must erase it.
pub(super) fn rewritten<'c>(
    context: &'c Context,
    source: &Model<'c>,
    (card, foldings): (Card, &mut Foldings),
    texts: &Texts,
    options: &Options,
) -> Result<Option<Model<'c>>, Failed> {
    if crate::schedule::is_too_intricate(source.op, options) {
        return Ok(None);
    }
    // A user's tree has a place for each statement, unless it is just the one that they were shown.
    let is_usual = |tree| is_usual_schedule(&source.scop, tree, Budget(options.isl_budget));
    if source.op.has_attr("user_schedule") && !source.schedule.as_ref().is_some_and(is_usual) {
        return Ok(None);
    }
    let replace = |latest: &mut Option<Model<'c>>, copy| {
        let earlier = latest.replace(Model::read_among(copy, options.fp, texts)?);
        earlier.into_iter().for_each(|model| model.op.erase());
        Ok(())
    };
    let mut latest = None;
    while let Some(copy) =
        argmax::as_reductions(context, latest.as_ref().unwrap_or(source), options)
    {
        replace(&mut latest, copy)?;
    }
    if let Some(copy) = folding::folded(
        context,
        latest.as_ref().unwrap_or(source),
        (card, foldings),
        options,
    )? {
        replace(&mut latest, copy)?;
    }
    // Folding would undo some of these.
    while let Some(copy) =
        pivots::with_snapshots(context, latest.as_ref().unwrap_or(source), options)
    {
        replace(&mut latest, copy)?;
    }
    Ok(latest)
}

/// A copy with no schedule and no original code, beside the SCoP.
pub(super) fn copy_of<'c>(context: &'c Context, model: &Model<'c>) -> Op<'c> {
    let builder = Builder::before(context, model.op);
    let copy = builder.clone_shell(model.op, &[]);
    copy.remove_attr("schedule");
    copy.remove_attr("user_schedule");
    let inside = builder.in_block(copy.append_block(0, &[]));
    copy.append_block(1, &[]);
    for op in model.op.body().ops() {
        inside.duplicate(op);
    }
    copy
}

/// Leaves one of `model`'s statements in its `copy` with no instances and no body. `how` is for `explain`.
pub(super) fn retire<'c>(
    builder: Builder<'c>,
    copy: Op<'c>,
    model: &Model,
    id: StmtId,
    how: &str,
) -> isl::Result<()> {
    let statement = copy.find_all("polyacc.stmt")[id.0];
    let nothing = model.scop.statements[id.0].no_instances()?.to_text()?;
    statement.set_attr("domain", builder.string_attr(&nothing));
    statement.set_attr("replaced", builder.string_attr(how));
    statement.body().ops().into_iter().rev().for_each(Op::erase);
    Ok(())
}
