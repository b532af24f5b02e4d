//! Whether anything reads what a SCoP leaves in a buffer.

use super::operations::{as_memory_op, is_allocation};
use polyacc_dialects::prelude::*;

/// Whether `memref` is a local buffer that surely no load sees after `scop` has run.
pub(super) fn is_dead_after<'c>(memref: Value<'c>, scop: Op<'c>) -> bool {
    let allocation = memref.defining_op().filter(|&op| is_allocation(op));
    let Some(holder) = allocation.and_then(|op| scop.ancestor_in(op.block()?)) else {
        return false;
    };
    // What holds the SCoP, from the inside out, within one life of the buffer.
    let mut path = vec![scop];
    path.extend(scop.ancestors().take_while(|&op| holder.contains(op)));
    let may_repeat = |op: &Op| *op != scop && !matches!(op.name(), "affine.if" | "scf.if");
    let outermost_loop = path.iter().rposition(may_repeat);

    let never_follows = |load: Op<'c>| {
        if outermost_loop.is_some_and(|position| path[position].contains(load)) {
            return false;
        }
        // With no loop around both, a load in the SCoP or in another branch cannot follow.
        let mut meetings = path
            .iter()
            .filter_map(|&op| Some((op, load.ancestor_in(op.block()?)?)));
        meetings
            .next()
            .is_some_and(|(op, sibling)| !op.is_before(sibling))
    };
    memref
        .users()
        .into_iter()
        .all(|user| match as_memory_op(user) {
            Some(access) => access
                .stored
                .map_or_else(|| never_follows(user), |value| value != memref),
            // The loads of a SCoP are in its `original` region.
            None => matches!(
                user.name(),
                "memref.dealloc" | "memref.dim" | "polyacc.array"
            ),
        })
}
