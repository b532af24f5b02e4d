//! Functions that run their loops on the device or not at all, since their caller has the host version.
//!
//! The plugin for C, C++ and Fortran writes one for each loop. Its first result says whether the work is done. Of those
//! that can be offloaded the outermost stay, and the others go, with all that calls them.

use crate::operations::{as_memory_op, is_allocation, is_speculatable};
use crate::symbols;
use polyacc_dialects::prelude::*;

/// It holds the name of the attempt for the loop around this one's, or is empty.
const MARK: &str = "polyacc.attempt";

pub(crate) fn is_attempt(op: Op) -> bool {
    op.has_attr(MARK)
}

pub(crate) fn all(module: Op<'_>) -> Vec<Op<'_>> {
    let mut functions = module.find_all("func.func");
    functions.retain(|&function| is_attempt(function));
    functions
}

/// The attempt that `op` is in.
pub(crate) fn around(op: Op<'_>) -> Option<Op<'_>> {
    op.ancestors().find(|&outer| is_attempt(outer))
}

/// Those that take the place of `outer`, or without that the outermost.
pub(crate) fn within<'c>(attempts: &[Op<'c>], outer: Option<Op<'c>>) -> Vec<Op<'c>> {
    let name = outer.map_or(Some(""), |outer| outer.string("sym_name"));
    attempts
        .iter()
        .copied()
        .filter(|own| own.string(MARK) == name)
        .collect()
}

/// Its SCoP, if that is all that it does.
pub(crate) fn only_scop(attempt: Op<'_>) -> Option<Op<'_>> {
    let is_harmless = |op: Op| match as_memory_op(op) {
        Some(access) => access
            .element
            .memref
            .defining_op()
            .is_some_and(is_allocation),
        None => is_speculatable(op) || op.is("memref.alloca"),
    };
    let mut ops = attempt.body().ops();
    ops.retain(|&op| !is_harmless(op));
    let &[scop, end] = &ops[..] else {
        return None;
    };
    let says_whether = end.is("func.return")
        && end
            .operands()
            .first()
            .is_some_and(|own| own.ty().to_string() == "i1");
    (scop.is("polyacc.scop") && says_whether).then_some(scop)
}

pub(crate) fn set_outcome<'c>(attempt: Op<'c>, done: Value<'c>) {
    for end in attempt.find_all("func.return") {
        end.set_operands(&[&[done], &end.operands()[1..]].concat());
    }
}

pub(crate) fn drop_those_on_the_host(module: Op<'_>) {
    let ops = module.body().ops();
    let is_idle = Vec::from_iter(
        ops.iter()
            .map(|&op| is_attempt(op) && op.find_all("polyacc.open").is_empty()),
    );
    if is_idle.contains(&true) {
        let users = ops.iter().zip(symbols::needs(&ops));
        users
            .filter(|(_, needs)| needs.iter().any(|&own| is_idle[own]))
            .for_each(|(op, _)| op.erase());
    }
}
