//! Cuts a long run of nests into several SCoPs, at places where there is nothing to fuse.
//!
//! isl's work grows faster than a SCoP. And the places depend only on the nests around them, so the layers of a
//! network become SCoPs that are alike, and are mapped once. A span keeps their data on the device.

use super::is_nest;
use crate::loops::is_loop;
use crate::operations::as_memory_op;
use crate::views;
use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;
use std::collections::{HashMap, HashSet};

/// The attribute of a function that is cut.
pub(crate) const MARK: &str = "polyacc.long";

const MIN_NESTS: usize = 8;
const MAX_NESTS: usize = 64;

/// Whether `function` has a block with too many nests for one SCoP, or had before it was rewritten.
pub(crate) fn mark_if_long<'c>(context: &'c Context, function: Op<'c>) -> bool {
    let is_long =
        |block: Block| block.ops().into_iter().filter(|&op| is_loop(op)).count() > MAX_NESTS;
    if function
        .walk()
        .into_iter()
        .flat_map(Op::blocks)
        .any(is_long)
    {
        function.set_attr(MARK, Attribute::unit(context));
    }
    function.has_attr(MARK)
}

/// The nests after which a SCoP ends.
pub(super) fn find(function: Op<'_>) -> HashSet<Op<'_>> {
    let mut cuts = HashSet::new();
    for block in function.walk().into_iter().flat_map(Op::blocks) {
        let nests = Vec::from_iter(block.ops().into_iter().filter(|&op| is_nest(op)));
        let (losses, mut start) = (losses(&nests), 0);
        while start + MIN_NESTS < nests.len() {
            let candidates = start + MIN_NESTS - 1..(start + MAX_NESTS).min(nests.len() - 1);
            let best = candidates.min_by_key(|&gap| losses[gap].max(NO_LOSS));
            match best.filter(|&gap| losses[gap] <= NO_LOSS || nests.len() - start > MAX_NESTS) {
                Some(gap) => start = gap + 1,
                None => break,
            }
            cuts.insert(nests[start - 1]);
        }
    }
    cuts
}

/// Of the arrays whose values cross a gap between nests: their number, and whether one might never have been stored.
type Loss = (usize, bool);

/// One array crosses, and a product or the like needs that in memory anyway.
const NO_LOSS: Loss = (1, false);

/// For the gap after each nest.
fn losses(nests: &[Op]) -> Vec<Loss> {
    let (mut losses, mut last_uses) = (vec![(0, false); nests.len()], HashMap::new());
    for (position, nest) in nests.iter().enumerate() {
        let accesses = Vec::from_iter(
            nest.walk()
                .into_iter()
                .filter_map(|op| Some((op, as_memory_op(op)?))),
        );
        for (op, access) in accesses {
            let (memref, is_store) = (access.element.memref, access.stored.is_some());
            let buffer = views::root(memref);
            match last_uses.get(&buffer) {
                Some(&last) if !is_store => {
                    let loops = op
                        .ancestors()
                        .filter(|&outer| nest.contains(outer) && is_loop(outer));
                    let reads_again =
                        loops.count() > shape(memref.ty()).map_or(0, |sizes| sizes.len());
                    for loss in &mut losses[last..position] {
                        *loss = (loss.0 + 1, loss.1 || !reads_again);
                    }
                }
                // It comes from before the block.
                None if !is_store => continue,
                _ => {}
            }
            last_uses.insert(buffer, position);
        }
    }
    losses
}
