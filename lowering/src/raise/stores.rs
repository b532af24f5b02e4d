//! A local buffer that both branches of an `scf.if` store to is stored to after it instead. The
//! model would otherwise have two may-writes, and the old value would seem to live on.

use super::carried::move_body;
use crate::loops::is_loop;
use crate::operations::{as_memory_op, is_private};
use crate::views;
use polyacc_dialects::prelude::*;

pub(super) fn join<'c>(context: &'c Context, function: Op<'c>) {
    // Innermost first, so that a chain of `else if` ends as one store.
    for mut op in function.find_all("scf.if").into_iter().rev() {
        while let Some(stores) = matching_stores(op) {
            op = store_after(Builder::before(context, op), op, stores);
        }
    }
}

/// A store in each branch to one element, which nothing later in that branch can see.
fn matching_stores(op: Op<'_>) -> Option<[Op<'_>; 2]> {
    let (then, other) = (op.entry(0)?, op.entry(1)?);
    op.ancestors().find(|&op| is_loop(op))?;
    let is_last_use = |store: Op| {
        let mut users = views::final_users(views::root(store.operand(1))).into_iter();
        users.all(|user| {
            let sibling = store.block().and_then(|block| user.ancestor_in(block));
            sibling.is_none_or(|sibling| !store.is_before(sibling))
        })
    };
    let can_leave = |&store: &Op| {
        as_memory_op(store).is_some_and(|access| access.stored.is_some())
            && !store.operands()[1..]
                .iter()
                .any(|each| each.is_defined_in(op))
            && is_private(store.operand(1))
            && is_last_use(store)
    };
    then.ops().into_iter().filter(can_leave).find_map(|first| {
        let matches = |second: &Op| {
            first.name() == second.name()
                && first.attr("map") == second.attr("map")
                && first.operands()[1..] == second.operands()[1..]
        };
        let second = other.ops().into_iter().filter(matches).find(can_leave)?;
        Some([first, second])
    })
}

/// Replaces `op` by an `scf.if` that also yields the stored value, and returns that.
fn store_after<'c>(b: Builder<'c>, op: Op<'c>, stores: [Op<'c>; 2]) -> Op<'c> {
    let mut operands = stores[0].operands();
    let results = op.results().into_iter().chain([operands[0]]);
    let (joined, branches) = b.open_if(op.operand(0), &Vec::from_iter(results.map(Value::ty)));
    let mut results = joined.results();
    operands[0] = results.remove(results.len() - 1);
    b.clone_shell(stores[0], &operands);
    for ((block, inside), store) in op.blocks().into_iter().zip(branches).zip(stores) {
        let mut yielded = move_body(block, inside);
        yielded.push(store.operand(0));
        inside.scf_yield(&yielded);
        store.erase();
    }
    op.replace_with(&results);
    joined
}
