//! `polyacc-import`: each maximal static control part (SCoP) becomes a `polyacc.scop`.
//!
//! This file finds the SCoPs. For each, [`reader`] describes the source without touching it,
//! [`statements`] cuts that into statements, and [`emit`] builds the operation.

mod affine;
mod body;
mod emit;
mod expr;
mod liveness;
mod operations;
mod reader;
mod refusal;
mod source;
mod statements;
mod tree;

use crate::{Options, functions};
use polyacc_dialects::prelude::*;
use reader::Reader;
use refusal::{Reason, Refusal};
use source::Source;
use std::collections::HashSet;

/// Dialects whose regions are not plain host code, and so hold no SCoP.
const FOREIGN_REGIONS: &[&str] = &["polyacc", "gpu", "omp", "acc", "async", "linalg"];

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    for function in functions::selected(module, options)? {
        let mut search = Search {
            context,
            remarked: HashSet::new(),
        };
        search.inside(function);
    }
    Ok(())
}

struct Search<'c> {
    context: &'c Context,
    /// One operation can keep many loops on the host. It gets one remark.
    remarked: HashSet<Op<'c>>,
}

impl<'c> Search<'c> {
    fn inside(&mut self, op: Op<'c>) {
        if !FOREIGN_REGIONS.contains(&op.dialect()) {
            op.blocks().into_iter().for_each(|block| self.block(block));
        }
    }

    fn block(&mut self, block: Block<'c>) {
        let ops = block.ops();
        let mut rest = &ops[..];
        while let [op, ..] = *rest {
            if is_nest(op) {
                match self.longest_scop(rest) {
                    Ok((length, source)) => {
                        emit::scop(self.context, &rest[..length], &source);
                        rest = &rest[length..];
                        continue;
                    }
                    Err(refusal) => self.remark(refusal),
                }
            } else if operations::is_other_loop(op) {
                self.remark(Reason::OtherLoop.at(op));
            }
            self.inside(op);
            rest = &rest[1..];
        }
    }

    /// How many of `ops`, of which the first is a nest, make up a SCoP, and what they do.
    fn longest_scop(&mut self, ops: &[Op<'c>]) -> Result<(usize, Source<'c>), Refusal<'c>> {
        let mut reader = Reader::default();
        reader.top_level(ops[0])?;
        let mut length = 1;
        for (position, &op) in ops.iter().enumerate().skip(1) {
            match reader.top_level(op) {
                Ok(()) if is_nest(op) => length = position + 1,
                Ok(()) => {}
                Err(refusal) => {
                    // A nest speaks for itself when its turn comes; it may well start a SCoP.
                    if !is_nest(op) && ops[position..].iter().copied().any(is_nest) {
                        self.remark(refusal);
                    }
                    break;
                }
            }
        }

        // A SCoP has no results, so it must end before any value that is needed after it.
        let source = reader.finish();
        let computed: HashSet<_> = source.units.iter().map(|unit| unit.op).collect();
        let mut position = length;
        while position > 0 {
            position -= 1;
            if computed.contains(&ops[position]) && is_used_after(ops[position], ops[length - 1]) {
                self.remark(Reason::UsedAfter.at(ops[position]));
                length = 1 + ops[..position]
                    .iter()
                    .copied()
                    .rposition(is_nest)
                    .unwrap_or(0);
                position = length;
            }
        }

        let mut reader = Reader::default();
        ops[..length]
            .iter()
            .try_for_each(|&op| reader.top_level(op))?;
        Ok((length, reader.finish()))
    }

    fn remark(&mut self, refusal: Refusal<'c>) {
        if self.remarked.insert(refusal.op) {
            refusal
                .op
                .remark(format_args!("stays on the host: {refusal}"));
        }
    }
}

/// Whether a SCoP may start or end with `op`.
fn is_nest(op: Op) -> bool {
    let is_loop = |op: Op| matches!(op.name(), "affine.for" | "affine.parallel");
    is_loop(op) || op.is("affine.if") && op.walk().into_iter().any(is_loop)
}

/// Whether a result of `op` has a use after `last`, which is in the same block.
fn is_used_after<'c>(op: Op<'c>, last: Op<'c>) -> bool {
    let mut users = op.results().into_iter().flat_map(Value::users);
    users.any(|user| {
        let sibling = last.block().and_then(|block| user.ancestor_in(block));
        sibling.is_none_or(|sibling| last.is_before(sibling))
    })
}
