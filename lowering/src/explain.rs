//! What the passes did with each SCoP, and why.
//!
//! With the `explain` option, the pass that replaces a SCoP says so in remarks, and leaves the same
//! facts on the module as JSON.

mod facts;
mod lines;
mod loops;
mod text;

pub use facts::{
    ArrayFacts, DependenceFacts, Estimate, KernelEstimate, KernelFacts, KillFacts, LoopFacts,
    Parameter, ReductionFacts, ScopExplanation, StatementFacts, Variable,
};
pub use text::{Detail, duration, quantity};

use crate::emit::run_condition::{Needs, Worth};
use crate::notes;
use crate::options::Options;
use crate::scop::{Model, describe, function_of};
use lines::Lines;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::annotate::{self, Annotated, annotate};
use polyacc_polyhedral::gpu::{Kernel, Program};
use polyacc_polyhedral::isl::{self, Budget};
use polyacc_polyhedral::sequential::Analysis;
use polyacc_polyhedral::tree::Node;
use polyacc_polyhedral::{ArrayId, Scop, Statement, StmtId, Storage, cpu};
use std::fmt::Display;

const ATTRIBUTE: &str = "polyacc.explanations";
/// In a remark, this comes between the reason and what would change it.
pub const ADVICE: &str = ". To change that: ";
/// The remark that holds a SCoP's explanation starts with this.
pub const SUMMARY: &str = "explanation of ";

pub(crate) fn advise(reason: impl Display, advice: &str) -> String {
    format!("{reason}{ADVICE}{advice}")
}

/// What has become of a SCoP.
#[derive(Clone, Copy)]
pub(crate) enum Outcome<'a> {
    /// It stays as it is.
    Unchanged,
    /// It runs as this program, whose kernels have these names.
    Gpu(&'a Program, &'a [String], &'a Model<'a>),
    /// It runs as this program, on the host's cores.
    Cpu(&'a cpu::Program),
}

/// The explanations that the passes have left on `module`, in order.
pub fn explanations(module: Op) -> Vec<ScopExplanation> {
    notes::read(module, ATTRIBUTE)
}

/// Explains a SCoP, if the options ask for that. `number` is its place among its function's.
pub(crate) fn record<'c>(
    context: &'c Context,
    model: &Model<'c>,
    number: Option<usize>,
    outcome: Outcome,
    options: &Options,
) {
    if !options.explain {
        return;
    }
    let mut facts = ScopExplanation {
        number,
        ..outline(model, outcome, options)
    };
    if let Err(error) = analyse(model, outcome, options, &mut facts) {
        model
            .op
            .remark(format!("the explanation is incomplete: {error}"));
    }
    model.op.remark(format!(
        "{SUMMARY}{}",
        facts
            .to_text(&[Detail::Tree, Detail::Ast, Detail::Host])
            .trim_end()
    ));
    notes::add(context, model.op, ATTRIBUTE, &facts);
}

fn names(scop: &Scop, statements: &[StmtId]) -> Vec<String> {
    statements
        .iter()
        .map(|id| scop.statements[id.0].name.clone())
        .collect()
}

/// The facts that take no analysis.
fn outline(model: &Model, outcome: Outcome, options: &Options) -> ScopExplanation {
    let scop = &model.scop;
    let lines = Lines::of(model.op);
    let mut facts = ScopExplanation {
        function: function_of(model.op).to_owned(),
        is_cut: model
            .op
            .ancestors()
            .any(|op| op.has_attr(crate::import::cuts::MARK)),
        file: lines.file.clone(),
        first_line: lines.first,
        last_line: lines.last,
        source_names: model.source_names(),
        kills: kills(scop),
        ..ScopExplanation::default()
    };
    for (number, &value) in model.parameters.iter().enumerate() {
        facts.parameters.push(Parameter {
            name: format!("p{number}"),
            source: describe(value, "value"),
        });
    }
    for (statement, &op) in scop.statements.iter().zip(&model.statements) {
        let (name, line) = (statement.name.clone(), lines.line(op));
        facts
            .reductions
            .extend(statement.accumulator().and_then(|write| {
                let (array, operator) = (
                    scop.arrays[write.array.0].name.clone(),
                    write.reduction?.name().to_owned(),
                );
                Some(ReductionFacts {
                    statement: name.clone(),
                    line,
                    array,
                    operator,
                })
            }));
        facts.statements.push(statement_facts(statement, op, line));
    }
    let used = match outcome {
        Outcome::Gpu(program, kernels, on_device) => {
            let scop = &on_device.scop;
            let statements = scop.statements.iter().zip(&on_device.statements);
            for (number, (statement, &op)) in statements.enumerate() {
                match facts.statements.get_mut(number) {
                    Some(known) => known.replaced = op.string("replaced").map(str::to_owned),
                    None => facts
                        .statements
                        .push(statement_facts(statement, op, lines.line(op))),
                }
            }
            facts.offloaded = true;
            facts.run_condition = run_condition(model, &Needs::of_gpu(program, options));
            facts.host = program.host_listing(scop, kernels);
            facts.kernels = program
                .kernels
                .iter()
                .zip(kernels)
                .map(|(each, name)| kernel(scop, program, each, name))
                .collect();
            &program.arrays[..]
        }
        Outcome::Cpu(program) => {
            facts.offloaded = true;
            facts.run_condition = run_condition(model, &Needs::of_cpu(program, options))
                + " && has_avx2_and_fma()"
                + if options.has_avx512() {
                    " && has_avx512()"
                } else {
                    ""
                };
            &program.arrays[..]
        }
        Outcome::Unchanged => &[],
    };
    for (index, (array, buffer)) in scop.arrays.iter().zip(&model.arrays).enumerate() {
        let on_device = used.iter().find(|each| each.id.0 == index);
        if scop
            .statements
            .iter()
            .flat_map(|s| &s.accesses)
            .any(|access| access.array.0 == index)
        {
            facts.arrays.push(ArrayFacts {
                name: array.name.clone(),
                source: model.describe(ArrayId(index)),
                element: buffer.element.to_string(),
                extents: on_device.map(|array| array.touched.ranges()),
                copied_in: on_device.is_some_and(|array| array.copy_in.is_some() || array.by_value),
                copied_out: on_device.is_some_and(|array| !array.copy_out.is_empty()),
            });
        }
    }
    facts
}

fn statement_facts(statement: &Statement, op: Op, line: usize) -> StatementFacts {
    StatementFacts {
        name: statement.name.clone(),
        line,
        domain: op.string("domain").unwrap_or_default().to_owned(),
        replaced: None,
    }
}

fn kills(scop: &Scop) -> Vec<KillFacts> {
    let mut kills = Vec::new();
    for (index, array) in scop.arrays.iter().enumerate() {
        let births = scop
            .kills
            .iter()
            .filter(|kill| kill.array.0 == index)
            .map(|_| "where it is allocated");
        let end = (array.storage != Storage::Live).then_some("at the end");
        kills.extend(births.chain(end).map(|when| KillFacts {
            array: array.name.clone(),
            when: when.to_owned(),
        }));
    }
    kills
}

/// Its parts in the order of their tests, joined by `&&`.
fn run_condition(model: &Model, needs: &Needs) -> String {
    let mut parts = Vec::new();
    if !model.parameters.is_empty() {
        parts.push(format!("parameters_within({})", needs.parameter_limit));
    }
    let assumed = model
        .conditions
        .iter()
        .filter_map(|assume| assume.string("reason"));
    let reasons = assumed.chain(needs.requirements.iter().map(|(_, reason)| reason.as_str()));
    parts.extend(reasons.map(|reason| format!("!{reason:?}")));
    match needs.worth {
        Worth::Operations(_, 0) => {}
        Worth::Operations(work, least) => {
            let terms = work.iter().map(|work| {
                let factors = work
                    .extents
                    .iter()
                    .map(|extent| format!(" * {}", extent.as_factor()));
                work.operations.to_string() + &String::from_iter(factors)
            });
            parts.push(format!("{} >= {least}", Vec::from_iter(terms).join(" + ")));
        }
        Worth::Time(..) => parts.push("device_is_expected_to_win()".into()),
    }
    let on_host = needs.arrays.iter().filter(|array| {
        model
            .arrays
            .get(array.id.0)
            .is_some_and(|buffer| buffer.host.is_some())
    });
    let arrays = Vec::from_iter(on_host.map(|array| model.scop.arrays[array.id.0].name.clone()));
    parts.push(format!("in_bounds_and_apart({})", arrays.join(", ")));
    parts.join(" && ")
}

fn kernel(scop: &Scop, program: &Program, kernel: &Kernel, name: &str) -> KernelFacts {
    let variables = |prefix: &str, buffers: &[(ArrayId, i64)]| {
        let variable = |(number, &(array, length)): (usize, &(ArrayId, i64))| Variable {
            name: format!("{prefix}{number}"),
            array: scop.arrays[array.0].name.clone(),
            bytes: length.unsigned_abs() * u64::from(scop.arrays[array.0].element_bytes),
        };
        buffers.iter().enumerate().map(variable).collect()
    };
    KernelFacts {
        name: name.to_owned(),
        statements: names(scop, &kernel.statements),
        strategy: kernel.strategy.clone(),
        grid: kernel.grid_size(),
        block: kernel.threads,
        shared: variables("shared", &kernel.shared),
        private: variables("private", &kernel.locals),
        registers: None,
        estimate: None,
        listing: program.kernel_listing(scop, kernel),
    }
}

/// Adds what takes isl, and remarks on the sequential loops.
fn analyse(
    model: &Model,
    outcome: Outcome,
    options: &Options,
    facts: &mut ScopExplanation,
) -> isl::Result<()> {
    let (scop, budget) = (&model.scop, Budget(options.isl_budget));
    let (tree, placements) = match outcome {
        Outcome::Gpu(program, ..) => (model.tree()?, Some(&program.placements)),
        Outcome::Cpu(program) => (Node::root_of(&program.schedule)?, Some(&program.threads)),
        Outcome::Unchanged => (model.tree()?, None),
    };
    facts.schedule_tree = tree.to_text()?;
    let analysis = Analysis::new(scop, budget)?;
    for relation in analysis.relations()? {
        facts.dependences.push(DependenceFacts {
            kind: relation.kind.to_owned(),
            pairs: relation.pairs,
        });
    }
    let concurrent = match outcome {
        Outcome::Cpu(program) => Some(&program.lanes),
        _ => placements,
    };
    for found in analysis.sequential_loops(concurrent)? {
        loops::remark(model, &found, options);
    }
    let schedule = tree.schedule()?;
    let mut annotated = annotate(scop, &schedule, budget)?;
    match placements {
        Some(placements) => {
            placements.mark_parallel_loops(scop, &schedule, &mut annotated, budget)?
        }
        None => annotated.execute_in_parallel(|_| false),
    }
    list(scop, &annotated, facts);
    Ok(())
}

fn list(scop: &Scop, annotated: &Annotated, facts: &mut ScopExplanation) {
    let broken = |each: &annotate::Reduction| {
        format!(
            "{}: {}",
            each.operator.name(),
            scop.arrays[each.array.0].name
        )
    };
    let of_loop = |found: &annotate::LoopFacts| LoopFacts {
        counter: polyacc_polyhedral::code::Var::Counter(found.dimension).to_string(),
        statements: names(scop, &found.statements),
        innermost: found.innermost,
        parallel: found.parallel,
        innermost_parallel: found.innermost_parallel,
        outermost_parallel: found.outermost_parallel,
        reduction_parallel: found.reduction_parallel,
        executed_in_parallel: found.executed_in_parallel,
        broken_reductions: found.broken_reductions.iter().map(broken).collect(),
        minimal_dependence_distance: found
            .minimal_dependence_distance
            .as_ref()
            .map(ToString::to_string),
    };
    facts.loops = annotated.loops.iter().map(of_loop).collect();
    facts.ast = annotated.listing(scop, &facts.run_condition);
}
