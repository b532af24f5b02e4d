//! Annotated loops as C-like text.

use std::collections::BTreeMap;

use super::{Annotated, Call, LoopFacts};
use crate::code::listing;
use crate::isl::tuple;
use crate::reduction::Operator;
use crate::scop::Scop;

impl Annotated {
    /// The code with a pragma for each fact, under `run_condition` unless that is empty. `scop` is
    /// the one that was annotated.
    pub fn listing(&self, scop: &Scop, run_condition: &str) -> String {
        let call = |call: &Call| {
            format!(
                "{}({});",
                scop.statements[call.statement.0].name,
                tuple(&call.iterators)
            )
        };
        let mut loops = self.loops.iter();
        let code = listing(&self.code, &call, &mut || {
            loops
                .next()
                .map_or(Vec::new(), |facts| pragmas(scop, facts))
        });
        if run_condition.is_empty() {
            return code;
        }
        let code = String::from_iter(code.lines().map(|line| format!("  {line}\n")));
        format!("if ({run_condition}) {{\n{code}}} else {{\n  /* original code */\n}}\n")
    }
}

fn pragmas(scop: &Scop, facts: &LoopFacts) -> Vec<String> {
    let (reductions, mut lines) = (reductions(scop, facts), Vec::new());
    if let Some(distance) = &facts.minimal_dependence_distance {
        lines.push(format!("#pragma minimal dependence distance: {distance}"));
    }
    if facts.innermost_parallel {
        lines.push(format!("#pragma simd{reductions}"));
    }
    if facts.executed_in_parallel {
        lines.push(format!("#pragma omp parallel for{reductions}"));
    } else if facts.outermost_parallel {
        lines.push(format!("#pragma known-parallel{reductions}"));
    }
    lines
}

/// ` reduction (+ : x, y)` for each operator.
fn reductions(scop: &Scop, facts: &LoopFacts) -> String {
    let mut arrays = BTreeMap::<_, Vec<_>>::new();
    for broken in &facts.broken_reductions {
        arrays
            .entry(symbol(broken.operator))
            .or_default()
            .push(&scop.arrays[broken.array.0].name);
    }
    let clause = |(symbol, names)| format!(" reduction ({symbol} : {})", tuple(names));
    arrays.into_iter().map(clause).collect()
}

/// As OpenMP writes it.
fn symbol(operator: Operator) -> &'static str {
    match operator {
        Operator::Add => "+",
        Operator::Multiply => "*",
        Operator::And => "&",
        Operator::Or => "|",
        Operator::Xor => "^",
        Operator::Min(_) => "min",
        Operator::Max(_) => "max",
    }
}
