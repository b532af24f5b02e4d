//! The test that decides whether a call runs the optimised code or the source's.

use super::integers::Scope;
use crate::options::{Memory, Options};
use crate::scop::{Model, function_of, place};
use polyacc_cost::{Figures, Formula, encode};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::code::{Cond, Var};
use polyacc_polyhedral::cpu;
use polyacc_polyhedral::gpu::Program;
use polyacc_polyhedral::offload::{DeviceArray, Window, Work};

/// What a program asks of the run condition.
pub(crate) struct Needs<'a> {
    pub parameter_limit: i64,
    pub requirements: &'a [(Cond, String)],
    pub worth: Worth<'a>,
    pub arrays: &'a [DeviceArray],
    /// Whether arrays in managed memory stay where they are.
    pub is_managed: bool,
}

/// What makes a call worth the optimised code.
pub(crate) enum Worth<'a> {
    /// It has so many operations.
    Operations(&'a [Work], u64),
    /// The time model expects a gain, on this architecture until the card is known.
    Time(&'a Figures<Formula>, u32),
}

impl<'a> Needs<'a> {
    pub fn of_gpu(program: &'a Program, options: &Options) -> Self {
        let arch = options.archs.iter().map(|arch| arch.number()).max();
        Self {
            parameter_limit: program.parameter_limit,
            requirements: &program.requirements,
            worth: match options.threshold() {
                Some(least) => Worth::Operations(&program.work, least),
                None => Worth::Time(&program.figures, arch.unwrap_or_default()),
            },
            arrays: &program.arrays,
            is_managed: options.memory == Memory::Managed,
        }
    }

    pub fn of_cpu(program: &'a cpu::Program, options: &Options) -> Self {
        Self {
            parameter_limit: program.parameter_limit,
            requirements: &program.requirements,
            worth: Worth::Operations(&program.work, options.cpu_threshold()),
            arrays: &program.arrays,
            is_managed: false,
        }
    }
}

/// The values of a SCoP's parameters.
pub(crate) fn parameters<'c>(scope: &mut Scope<'c>, model: &Model) -> Vec<Value<'c>> {
    let numbers = 0..model.parameters.len() as u32;
    numbers
        .map(|number| scope.value(&Var::Param(number).into()))
        .collect()
}

/// What messages call the SCoP.
pub(crate) fn session_name(model: &Model) -> String {
    format!(
        "{} at {}",
        function_of(model.op),
        place(model.op.location())
    )
}

/// Opens a session that is declined unless the run condition holds. The scope has the parameters.
pub(crate) fn open_checked<'c>(
    builder: Builder<'c>,
    model: &Model<'c>,
    needs: &Needs,
) -> (Value<'c>, Scope<'c>) {
    let session = builder.open(&session_name(model), needs.is_managed);
    let mut scope = with_parameters(builder, model);
    run_condition(&mut scope, session, model, needs);
    (session, scope)
}

/// The part of the run condition that needs no session: whether the call has `least` operations.
pub(crate) fn is_large<'c>(
    builder: Builder<'c>,
    model: &Model<'c>,
    work: &[Work],
    least: u64,
) -> Value<'c> {
    enough_work(&mut with_parameters(builder, model), work, least)
}

fn with_parameters<'c>(builder: Builder<'c>, model: &Model<'c>) -> Scope<'c> {
    let mut scope = Scope::wrapping(builder);
    for (number, &parameter) in (0..).zip(&model.parameters) {
        scope.bind(Var::Param(number), builder.int_cast(parameter, scope.ty));
    }
    scope
}

fn run_condition<'c>(scope: &mut Scope<'c>, session: Value<'c>, model: &Model<'c>, needs: &Needs) {
    let (builder, limit) = (scope.builder, needs.parameter_limit);
    let parameters = parameters(scope, model);
    let in_range = parameters.iter().map(|&parameter| {
        let shifted = builder.addi(parameter, scope.constant(limit));
        builder.cmpi(Compare::Ule, shifted, scope.constant(2 * limit))
    });
    if let Some(fit) = in_range.reduce(|one, other| builder.andi(one, other)) {
        let reason = format!("a size or offset is beyond {limit}, so indices might overflow");
        builder.require(session, fit, &reason);
    }
    for &assume in &model.conditions {
        builder.require(
            session,
            assume.operand(0),
            assume.string("reason").unwrap_or_default(),
        );
    }
    for (condition, reason) in needs.requirements {
        builder.require(session, scope.condition(condition), reason);
    }
    match needs.worth {
        Worth::Operations(_, 0) => {}
        Worth::Operations(work, least) => {
            let reason = format!("the estimated work is below --min-compute {least}");
            let require = builder.require(session, enough_work(scope, work, least), &reason);
            require.set_attr("advisory", builder.unit_attr());
        }
        Worth::Time(figures, arch) => {
            let formulas = encode([&figures.host, &figures.transfers(), &figures.device()]);
            builder.weigh(session, &parameters, arch, &formulas);
        }
    }
    for array in needs.arrays {
        if let Some(part) = part(model, scope, array, &array.touched) {
            builder.touch(session, &model.describe(array.id), &part, array.written);
        }
    }
}

/// `None` for a temporary or a scratch array.
pub(crate) fn part<'c>(
    model: &Model<'c>,
    scope: &mut Scope<'c>,
    array: &DeviceArray,
    window: &Window,
) -> Option<HostBox<'c>> {
    let host = model.arrays.get(array.id.0)?.host?;
    Some(HostBox {
        host,
        origin: scope.values(&window.origin),
        sizes: scope.values(&window.sizes),
    })
}

/// In floating point, since the estimate is a product of sizes that may not fit an integer.
fn enough_work<'c>(scope: &mut Scope<'c>, terms: &[Work], min_compute: u64) -> Value<'c> {
    let builder = scope.builder;
    let real = Type::float64(builder.context());
    let zero = builder.const_float(real, 0.0);
    let mut total = zero;
    for term in terms {
        let mut operations = builder.const_float(real, term.operations.into());
        for extent in scope.values(&term.extents) {
            operations = builder.mulf(
                operations,
                builder.op("arith.sitofp").operands(&[extent]).value(real),
            );
        }
        total = builder.addf(
            total,
            builder.select(scope.condition(&term.runs), operations, zero),
        );
    }
    builder.cmpf(
        FloatCompare::Oge,
        total,
        builder.const_float(real, min_compute as f64),
    )
}
