//! What the code after a SCoP needs of it.

use super::source::{Kind, Source};
use crate::operations::{as_memory_op, is_private};
use crate::views;
use polyacc_dialects::prelude::*;
use std::collections::BTreeSet;

/// Whether `memref` shows a local buffer that surely no load sees after `scop` has run.
pub(super) fn is_dead_after<'c>(memref: Value<'c>, scop: Op<'c>) -> bool {
    let root = views::root(memref);
    let allocation = root.defining_op().filter(|_| is_private(root));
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
    let is_load = |&user: &Op| as_memory_op(user).is_some_and(|access| access.stored.is_none());
    let users = views::final_users(root).into_iter();
    users.filter(is_load).all(never_follows)
}

/// The units of the SCoP `ops` whose values are used after it, and those that they need. A SCoP has
/// no results, so they must run again there. Fails with the first that could not.
pub(super) fn needed_after<'c>(ops: &[Op<'c>], source: &Source<'c>) -> Result<Vec<Op<'c>>, Op<'c>> {
    // Arguments may overlap, so only a private buffer surely keeps its value.
    let can_repeat = |&position: &usize| {
        let unit = &source.units[position];
        let memref = as_memory_op(unit.op).map(|load| load.element.memref);
        let is_safe = memref.is_none_or(|each| is_private(each) && source.is_sole_view(each));
        matches!(unit.kind, Kind::Whole)
            && unit.outer == unit.op
            && unit.op.regions().is_empty()
            && is_safe
            && (unit.op.operands().iter()).all(|operand| {
                unit.inputs.contains(operand) || !source.definitions.contains_key(operand)
            })
            && source.first_clobber(position, usize::MAX).is_none()
    };
    let mut repeated = BTreeSet::new();
    for &op in ops {
        for result in op.results() {
            let is_outside = |&user: &Op| !ops.iter().any(|op| op.contains(user));
            let unit = source.definitions.get(&result);
            if let Some(&unit) = unit.filter(|_| result.users().iter().any(is_outside)) {
                let needed = source.slice(unit, 0);
                if !needed.iter().all(can_repeat) {
                    return Err(op);
                }
                repeated.extend(needed);
            }
        }
    }
    Ok(repeated
        .into_iter()
        .map(|unit| source.units[unit].op)
        .collect())
}

/// Copies `ops`, which are in `scop`, to after it, for the uses that are there.
pub(super) fn repeat_after<'c>(context: &'c Context, ops: &[Op<'c>], scop: Op<'c>) {
    let (b, mut copies) = (Builder::after(context, scop), ValueMap::default());
    for &op in ops {
        b.clone_op(op, &mut copies);
        for user in op.results().into_iter().flat_map(Value::users) {
            if !scop.contains(user) {
                user.set_operands(&copies.lookup_all(&user.operands()));
            }
        }
    }
}
