//! A remark for each loop of the source that is left sequential: why, and what would change it.

use super::advise;
use crate::loops::counted_loops;
use crate::options::{FloatMode, Options, Target};
use crate::schedule::{could_be_reduction, updates};
use crate::scop::Model;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::gpu::Strategy;
use polyacc_polyhedral::sequential::{Carried, Cause, SequentialLoop};

pub(super) fn remark(model: &Model, found: &SequentialLoop, options: &Options) {
    let Some(source) = source_loop(model, found) else {
        return;
    };
    let array = |dependence: &Carried| {
        format!(
            "{} is {}",
            model.scop.arrays[dependence.array.0].name,
            model.describe(dependence.array)
        )
    };
    let (reason, advice) = match &found.cause {
        Cause::Dependence(dependence) => {
            let may = if dependence.is_indirect { "for all that is known, " } else { "" };
            (format!("{may}{}; {}", dependence.example, array(dependence)), advice(model, dependence, options))
        }
        Cause::Reduction(dependence) => {
            let reason = format!("it is a reduction that each thread does alone, in which {}; {}", dependence.example, array(dependence));
            let advice = match options.disabled.contains(&Strategy::Reduction) {
                true => "do not disable the reduction strategy",
                false => "nothing need be done, unless the other loops are short; with constant bounds the mapper can tell",
            };
            (reason, advice)
        }
        Cause::Unused if options.target == Target::Cpu => (
            "it carries no dependence, but threads and vector lanes take other loops".to_owned(),
            "nothing need be done; with --schedule, threads take the outermost parallel loop and lanes the innermost",
        ),
        Cause::Unused => (
            "it carries no dependence, but the schedule has it inside a loop that does, or beside statements that share no such loop".to_owned(),
            "move what it computes to a nest of its own, or give a schedule with --schedule",
        ),
    };
    source.remark(advise(
        model.in_source_names(format_args!("this loop is sequential: {reason}")),
        advice,
    ));
}

fn advice(model: &Model, dependence: &Carried, options: &Options) -> &'static str {
    let passes_value = dependence.example.earlier_writes && !dependence.example.later_writes;
    let is_update = dependence.source == dependence.sink
        && could_be_reduction(model.statements[dependence.source.0]);
    let is_step =
        |fp| passes_value && !updates(model.statements[dependence.source.0], fp).is_empty();
    if is_update && options.fp == FloatMode::Strict {
        "with --fp reorder it would be a reduction"
    } else if is_step(FloatMode::Reorder) && !is_step(options.fp) {
        "with --fp reorder it could be a scan"
    } else if is_step(options.fp) && options.disabled.contains(&Strategy::Scan) {
        "do not disable the scan strategy"
    } else if dependence.is_indirect {
        "if no two iterations meet at one element, say so with affine.parallel or scf.parallel"
    } else if !passes_value {
        "write the results to another array, so that no iteration overwrites what another uses"
    } else if dependence.is_conditional {
        "if no iteration means to see an earlier one's value, store to the element on every path"
    } else {
        "only another algorithm removes a flow of values; a loop around this one over independent problems would be parallel"
    }
}

/// The loop in the SCoP's original code, or else its first statement. A copy that a rewrite has
/// added has neither.
fn source_loop<'c>(model: &Model<'c>, found: &SequentialLoop) -> Option<Op<'c>> {
    let statement = model.statements[found.statement.0];
    let (original, depth) = (model.op.entry(1)?.ops(), statement.body().arguments().len());
    let around = |op: Op<'c>| {
        let inner = op.ancestors().take_while(|&outer| outer != model.op);
        let loops = inner
            .flat_map(|outer| vec![outer; counted_loops(outer).map_or(0, |loops| loops.len())]);
        Vec::from_iter(loops)
    };
    let same_place = original
        .into_iter()
        .flat_map(Op::walk)
        .filter(|op| op.location() == statement.location());
    let mut nests = same_place.map(around).peekable();
    nests.peek()?;
    let nest = nests.find(|loops| loops.len() == depth);
    Some(nest.map_or(statement, |loops| loops[depth - 1 - found.depth as usize]))
}
