//! The kinds of operation in a statement's body.

use super::accesses;
use crate::loops::is_loop;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::{Mix, Operations};
use std::collections::HashMap;

/// How often a loop inside a statement is taken to run. Data decides, and too few keep a call on the host.
const TRIPS: f64 = 8.0;

pub(super) fn mix(statement: Op) -> Mix {
    let contents = &statement.walk()[1..];
    let weighed = |op: Op| {
        let around = op.ancestors().take_while(|&outer| outer != statement);
        kind(op).repeated(TRIPS.powi(around.filter(|&outer| is_loop(outer)).count().min(4) as i32))
    };
    // For each value, the slowest way from it to a write.
    let mut chains = HashMap::<Value, Operations>::new();
    let slower = |one: Operations, other: Operations| {
        if one.latency() < other.latency() {
            other
        } else {
            one
        }
    };
    for &op in contents.iter().rev() {
        let results = if op.is("scf.yield") {
            op.parent().map(Op::results).unwrap_or_default()
        } else {
            op.results()
        };
        let after = results
            .iter()
            .filter_map(|result| chains.get(result).copied())
            .reduce(slower);
        let Some(after) = after.or(op.is("polyacc.write").then(Operations::default)) else {
            continue;
        };
        for operand in op.operands() {
            let known = chains.entry(operand).or_default();
            *known = slower(*known, after + weighed(op));
        }
    }
    let chain = |access: Op| {
        access
            .results()
            .first()
            .and_then(|read| chains.get(read).copied())
    };
    Mix {
        operations: contents
            .iter()
            .map(|&op| weighed(op))
            .fold(Operations::default(), |all, own| all + own),
        is_double: contents
            .iter()
            .flat_map(|op| op.results())
            .any(|value| value.ty().is_f64()),
        uses_counters_or_branches: (statement.body().arguments().into_iter()).any(Value::is_used)
            || contents.iter().any(|op| !op.regions().is_empty()),
        chains: accesses(statement)
            .into_iter()
            .map(|access| chain(access).unwrap_or_default())
            .collect(),
    }
}

fn kind(op: Op) -> Operations {
    let mut kind = Operations::default();
    match op.name().split_once('.').unwrap_or_default() {
        ("polyacc" | "scf", _) | ("arith", "constant" | "index_cast") => return kind,
        // A product is fused into each sum that uses it.
        ("arith", "mulf") => {
            let users = op.results().into_iter().flat_map(Value::users);
            let sums = users.filter(|user| user.is("arith.addf") || user.is("arith.subf"));
            kind.float = sums.count().max(1) as f64;
        }
        ("arith", "addf" | "subf" | "maximumf" | "minimumf" | "maxnumf" | "minnumf") => {
            kind.float = 1.0
        }
        ("math", "fma") => kind.float = 2.0,
        ("arith", "divf") | ("math", "sqrt") => kind.divisions = 1.0,
        ("math", "rsqrt") => kind.divisions = 2.0,
        (
            "arith",
            "divsi" | "divui" | "remsi" | "remui" | "floordivsi" | "ceildivsi" | "ceildivui",
        ) => kind.simple = 8.0,
        ("math", "absf" | "absi" | "copysign" | "ctlz" | "cttz" | "ctpop") => kind.simple = 1.0,
        // Without SSE4 these are calls, but short ones.
        ("math", "floor" | "ceil" | "round" | "roundeven" | "trunc") => kind.simple = 6.0,
        ("math", _) | ("arith", "remf") => kind.functions = 1.0,
        _ => kind.simple = 1.0,
    }
    if [op.operands(), op.results()]
        .concat()
        .iter()
        .any(|value| value.ty().is_f16())
    {
        kind.halves = 1.0;
    }
    kind
}
