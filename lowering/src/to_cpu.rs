//! `polyacc-to-cpu`: replaces each SCoP with tiled loops for OpenMP and the vectoriser, behind the run
//! condition, or with its original code and a remark.

mod arrays;
mod estimate;
mod memory;
mod nest;
mod openmp;
mod vectors;

pub use nest::VECTOR_MATH;

use crate::emit::run_condition::{Needs, is_large, open_checked};
use crate::explain::{self, Outcome};
use crate::import;
use crate::loops::is_loop;
use crate::options::Options;
use crate::schedule::{schedule, scops};
use crate::scop::Model;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::cpu::{self, Freedom, Program};
use polyacc_polyhedral::isl::Budget;
use polyacc_polyhedral::offload::Refusal;
use std::collections::HashSet;

/// The runtime's test for the instructions that [`nest`] allows itself.
pub(crate) const HAS_VECTOR_UNITS: &str = "polyacc_has_vector_units";

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    let scops = scops(module).into_iter();
    replace_all(
        context,
        module,
        scops.map(|(id, op)| (op, Some(id.number))),
        options,
    )
}

pub(crate) fn replace_all<'c>(
    context: &'c Context,
    module: Op<'c>,
    mut scops: impl Iterator<Item = (Op<'c>, Option<usize>)>,
    options: &Options,
) -> Result<(), Failed> {
    let names = module.body().ops().into_iter();
    let mut symbols = Symbols {
        module,
        taken: HashSet::from_iter(names.filter_map(|op| op.string("sym_name").map(str::to_owned))),
    };
    scops.try_for_each(|scop| replace(context, scop, &mut symbols, options))
}

/// `number` is the SCoP's place among its function's, unless it is a part of one.
fn replace<'c>(
    context: &'c Context,
    (op, number): (Op<'c>, Option<usize>),
    symbols: &mut Symbols<'c>,
    options: &Options,
) -> Result<(), Failed> {
    let _span = tracing::info_span!("scop", at = %op.location()).entered();
    let model = Model::read(op, options.fp)?;
    let freedom = if op.has_attr("user_schedule") {
        Freedom::KeepOrder
    } else {
        Freedom::Reorder
    };
    let builder = Builder::before(context, op);
    let original = op.entry(1).map(Block::ops).unwrap_or_default();
    let restore = |builder: Builder<'c>| original.iter().for_each(|&source| builder.insert(source));
    let budget = Budget(options.isl_budget);
    let (schedule_tree, config) = (model.schedule.as_ref(), options.cpu_config());
    match cpu::map(&model.scop, schedule_tree, freedom, config, budget) {
        Ok(program) => {
            program
                .setbacks
                .iter()
                .for_each(|setback| op.remark(setback));
            explain::record(context, &model, number, Outcome::Cpu(&program), options);
            let mut attempt = |builder| optimised(builder, &model, &program, symbols, options);
            // Even a session that is declined takes longer than a short nest, and a loop would pay that often.
            let done = if options.threshold().is_none() && op.ancestors().any(is_loop) {
                let is_large = is_large(builder, &model, &program.work, Options::CPU_THRESHOLD);
                let (then, otherwise) = (
                    |b| vec![attempt(b)],
                    |b: Builder<'c>| vec![b.const_bool(false)],
                );
                builder.if_else(is_large, &[is_large.ty()], then, otherwise)[0]
            } else {
                attempt(builder)
            };
            builder.if_then(builder.xori(done, builder.const_bool(true)), restore);
        }
        Err(Refusal::Rejected(violation)) if freedom == Freedom::KeepOrder => {
            return Err(op.error(format!("the schedule is illegal: {violation}")));
        }
        Err(Refusal::Isl(error)) if freedom == Freedom::Reorder => {
            op.remark(format!("this is optimised in parts, if at all: {error}"));
            restore(builder);
            for part in import::in_parts(context, &original, options) {
                schedule(context, &[part], options)?;
                replace(context, (part, None), symbols, options)?;
            }
        }
        Err(refusal) => {
            op.remark(format!("this stays as it is: {refusal}"));
            explain::record(context, &model, number, Outcome::Unchanged, options);
            restore(builder);
        }
    }
    op.erase();
    Ok(())
}

/// Runs the program if the run condition holds. Returns whether it did.
fn optimised<'c>(
    builder: Builder<'c>,
    model: &Model<'c>,
    program: &Program,
    symbols: &mut Symbols<'c>,
    options: &Options,
) -> Value<'c> {
    let needs = Needs::of_cpu(program, options);
    let (session, mut scope) = open_checked(builder, model, &needs);
    let wide = options
        .has_avx512()
        .then_some(("polyacc_has_avx512", "AVX-512"));
    for (test, units) in [(HAS_VECTOR_UNITS, "AVX2 or FMA")].into_iter().chain(wide) {
        let is_able = symbols.call_runtime(builder, test);
        let is_able = builder.cmpi(Compare::Ne, is_able, builder.const_i32(0));
        builder.require(session, is_able, &format!("this processor lacks {units}"));
    }
    let (views, buffers) = arrays::provide(&mut scope, session, model, program);

    let done = builder.close(session);
    builder.if_then(done, |inside| {
        nest::define_and_call(
            &mut scope.nested(inside),
            (model, program),
            &views,
            symbols,
            options,
        );
    });
    for buffer in buffers {
        builder.op("memref.dealloc").operands(&[buffer]).build();
    }
    done
}

/// The module's top-level names.
struct Symbols<'c> {
    module: Op<'c>,
    taken: HashSet<String>,
}

impl<'c> Symbols<'c> {
    /// A new private function with no body, named `PREFIX_N`.
    fn function(&mut self, builder: Builder<'c>, prefix: &str, inputs: &[Type<'c>]) -> Op<'c> {
        let mut names = (0..).map(|number| format!("{prefix}_{number}"));
        let name = names.find(|name| self.taken.insert(name.clone()));
        self.declare(
            builder,
            &name.unwrap_or_default(),
            builder.function_type(inputs, &[]),
        )
    }

    /// Calls a function of the runtime that takes nothing and returns an `i32`.
    fn call_runtime(&mut self, builder: Builder<'c>, name: &str) -> Value<'c> {
        let results = [builder.int_type(32)];
        if self.taken.insert(name.to_owned()) {
            self.declare(builder, name, builder.function_type(&[], &results));
        }
        builder.call(name, &[], &results).result(0)
    }

    fn declare(&self, builder: Builder<'c>, name: &str, ty: Type<'c>) -> Op<'c> {
        (builder.in_block(self.module.body()).op("func.func"))
            .string("sym_name", name)
            .string("sym_visibility", "private")
            .attr("function_type", builder.type_attr(ty))
            .regions(1)
            .build()
    }
}
