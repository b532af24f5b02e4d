//! `polyacc-import`: each maximal static control part (SCoP) becomes a `polyacc.scop`.
//!
//! This file finds the SCoPs. For each, [`reader`] describes the source without touching it,
//! [`statements`] cuts that into statements, and [`emit`] builds the operation.

mod body;
mod coalesced;
mod condition;
mod control;
pub(crate) mod cuts;
mod emit;
mod expr;
mod instances;
mod integers;
mod linearised;
mod liveness;
mod params;
mod polynomial;
mod reader;
mod refusal;
mod remainder;
mod rounded;
mod scope;
mod source;
mod stand_ins;
mod statements;
mod swaps;
mod tiles;
mod unrolled;

pub(crate) use params::are_equal;

use crate::loops::{holds_loop, is_counted_loop, is_loop};
use crate::operations::is_branch;
use crate::options::FloatMode;
use crate::{Options, functions};
use emit::Found;
use polyacc_dialects::prelude::*;
use reader::Reader;
use refusal::{MAX_DEPTH, Reason, Refusal};
use stand_ins::StandIns;
use std::collections::HashSet;

/// What precedes an assertion's text in the reason for a run condition.
pub(crate) const FAILED_ASSERTION: &str = "an assertion fails: ";

/// Dialects whose regions are not plain host code, and so hold no SCoP.
const FOREIGN_REGIONS: &[&str] = &["polyacc", "gpu", "omp", "acc", "async", "linalg"];

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    let allows_cuts = crate::schedule::allows_cuts(options);
    for function in functions::selected(module, options)? {
        swaps::unroll(context, function);
        let stand_ins = StandIns::new(context, function);
        let mut search = Search::new(context, options);
        if allows_cuts && cuts::mark_if_long(context, function) {
            search.cuts = cuts::find(function);
        }
        search.inside(function);
        stand_ins.restore();
    }
    Ok(())
}

/// Imports `ops`, which were too much as one SCoP, as smaller ones: each nest alone, or else what is
/// inside the only one.
pub(crate) fn in_parts<'c>(context: &'c Context, ops: &[Op<'c>], options: &Options) -> Vec<Op<'c>> {
    let mut search = Search::new(context, options);
    match Vec::from_iter(ops.iter().copied().filter(|&op| is_nest(op)))[..] {
        [only] => search.inside(only),
        ref nests => nests.chunks(1).for_each(|nest| search.run(nest)),
    }
    search.scops
}

struct Search<'c> {
    context: &'c Context,
    fp: FloatMode,
    /// One operation can keep many loops on the host. It gets one remark.
    remarked: HashSet<Op<'c>>,
    /// The nests with which a SCoP must end.
    cuts: HashSet<Op<'c>>,
    scops: Vec<Op<'c>>,
}

impl<'c> Search<'c> {
    fn new(context: &'c Context, options: &Options) -> Self {
        Self {
            context,
            fp: options.fp,
            remarked: HashSet::new(),
            cuts: HashSet::new(),
            scops: Vec::new(),
        }
    }

    fn inside(&mut self, op: Op<'c>) {
        if !FOREIGN_REGIONS.contains(&op.dialect()) {
            op.blocks()
                .into_iter()
                .for_each(|block| self.run(&block.ops()));
        }
    }

    /// Searches consecutive operations of one block.
    fn run(&mut self, mut rest: &[Op<'c>]) {
        while let [op, ..] = *rest {
            // A condition on the host is cheaper than one in the model.
            if is_nest(op) && !op.is("scf.if") {
                match self.longest_scop(rest) {
                    Ok(found) => {
                        rest = &rest[found.ops.len()..];
                        self.scops.extend(emit::scop(self.context, found, self.fp));
                        continue;
                    }
                    Err(refusal) => self.remark(refusal),
                }
            } else if is_loop(op) {
                self.remark(Reason::OtherLoop.at(op));
            }
            self.inside(op);
            rest = &rest[1..];
        }
    }

    /// The SCoP that `ops` start with, of which the first is a nest.
    fn longest_scop<'a>(&mut self, ops: &'a [Op<'c>]) -> Result<Found<'a, 'c>, Refusal<'c>> {
        let ops = ops
            .split_inclusive(|op| self.cuts.contains(op))
            .next()
            .unwrap_or(ops);
        if is_deeper_than(ops[0], MAX_DEPTH) {
            return Err(Reason::TooDeep.at(ops[0]));
        }
        let mut reader = Reader::default();
        reader.top_level(ops[0])?;
        let mut length = 1;
        // A buffer that is picked from others would overlap one of them.
        let picks_a_buffer = |op: Op| op.is("arith.select") && op.result(0).ty().is_mem_ref();
        let shallow = ops
            .iter()
            .take_while(|&&op| !is_deeper_than(op, MAX_DEPTH) && !picks_a_buffer(op));
        for (position, &op) in shallow.enumerate().skip(1) {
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

        loop {
            let ops = &ops[..length];
            let mut reader = Reader::default();
            ops.iter().try_for_each(|&op| reader.top_level(op))?;
            let source = reader.finish()?;
            match liveness::needed_after(ops, &source) {
                Ok(repeated) => {
                    return Ok(Found {
                        ops,
                        source,
                        repeated,
                    });
                }
                Err(used) => {
                    let last = ops
                        .iter()
                        .rposition(|&op| op.is_before(used) && is_nest(op));
                    length = 1 + last.ok_or(Reason::UsedAfter.at(used))?;
                    self.remark(Reason::UsedAfter.at(used));
                }
            }
        }
    }

    fn remark(&mut self, refusal: Refusal<'c>) {
        if self.remarked.insert(refusal.op) {
            refusal.op.remark(crate::explain::advise(
                format_args!("stays on the host: {refusal}"),
                refusal.advice(),
            ));
        }
    }
}

/// Whether a SCoP may end with `op`.
fn is_nest(op: Op) -> bool {
    is_counted_loop(op) || is_branch(op) && holds_loop(op)
}

fn is_deeper_than(op: Op, depth: usize) -> bool {
    let Some(left) = depth.checked_sub(usize::from(is_loop(op))) else {
        return true;
    };
    op.blocks()
        .into_iter()
        .flat_map(Block::ops)
        .any(|inner| is_deeper_than(inner, left))
}
