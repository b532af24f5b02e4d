//! The host's side of an offloaded SCoP: the run condition, the copies and the launches.

use super::images::Family;
use super::integers::Scope;
use super::kernel::{self, tile_count, value_type};
use super::placement::{self, Placements};
use super::{control, shared};
use crate::options::{FloatMode, Memory, Options};
use crate::scop::{Model, function_of, place};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::code::{Cond, Var};
use polyacc_polyhedral::cpu;
use polyacc_polyhedral::gpu::{Kernel, Program};
use polyacc_polyhedral::offload::{DeviceArray, Window, Work};
use std::collections::BTreeMap;

/// Runs the program of the device's family, if the run condition holds. Returns whether it did.
pub(super) fn offload<'c>(
    builder: Builder<'c>,
    model: &Model<'c>,
    families: &mut [Family<'c>],
    programs: Vec<Program>,
    has_device_entry: bool,
    options: &Options,
) -> Value<'c> {
    // Work and host arrays are the same for every family.
    let (first, limits) = (programs.first(), programs.iter());
    let needs = Needs {
        parameter_limit: limits.map(|each| each.parameter_limit).min().unwrap_or(0),
        requirements: first.map_or(&[], |program| &program.requirements),
        work: first.map_or(&[], |program| &program.work),
        arrays: first.map_or(&[], |program| &program.arrays),
        is_managed: options.memory == Memory::Managed,
    };
    let (session, scope) = open_checked(builder, model, &needs, options.min_compute);
    let host = Host {
        model,
        function: function_of(model.op),
        session,
        fp: options.fp,
    };

    let arch = builder.connect(session);
    for (family, mut program) in families.iter_mut().zip(programs) {
        let placements = placement::adapt(&mut program, model, has_device_entry, options);
        let is_arch =
            |number: u32| builder.cmpi(Compare::Eq, arch, builder.const_i32(number.cast_signed()));
        let matches = family.archs.iter().map(|arch| is_arch(arch.number()));
        let chosen = matches
            .reduce(|one, other| builder.ori(one, other))
            .expect("an architecture");
        builder.if_then(chosen, |inside| {
            host.run(&mut scope.nested(inside), family, &program, &placements)
        });
    }
    builder.close(session)
}

/// What a program asks of the run condition.
pub(crate) struct Needs<'a> {
    pub parameter_limit: i64,
    pub requirements: &'a [(Cond, String)],
    pub work: &'a [Work],
    pub arrays: &'a [DeviceArray],
    /// Whether arrays in managed memory stay where they are.
    pub is_managed: bool,
}

impl<'a> Needs<'a> {
    pub fn of_gpu(program: &'a Program) -> Self {
        let Program {
            parameter_limit,
            requirements,
            work,
            arrays,
            ..
        } = program;
        Self {
            parameter_limit: *parameter_limit,
            requirements,
            work,
            arrays,
            is_managed: false,
        }
    }

    pub fn of_cpu(program: &'a cpu::Program) -> Self {
        let cpu::Program {
            parameter_limit,
            requirements,
            work,
            arrays,
            ..
        } = program;
        Self {
            parameter_limit: *parameter_limit,
            requirements,
            work,
            arrays,
            is_managed: false,
        }
    }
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
    min_compute: u64,
) -> (Value<'c>, Scope<'c>) {
    let session = builder.open(&session_name(model), needs.is_managed);
    let mut scope = Scope::wrapping(builder);
    for (number, &parameter) in (0..).zip(&model.parameters) {
        scope.bind(Var::Param(number), builder.int_cast(parameter, scope.ty));
    }
    run_condition(&mut scope, session, model, needs, min_compute);
    (session, scope)
}

fn run_condition<'c>(
    scope: &mut Scope<'c>,
    session: Value<'c>,
    model: &Model<'c>,
    needs: &Needs,
    min_compute: u64,
) {
    let (builder, limit) = (scope.builder, needs.parameter_limit);
    let in_range = (0..model.parameters.len() as u32).map(|number| {
        let shifted = builder.addi(
            scope.value(&Var::Param(number).into()),
            scope.constant(limit),
        );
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
    if min_compute > 0 {
        let reason = format!("the estimated work is below --min-compute {min_compute}");
        let is_enough = enough_work(scope, needs.work, min_compute);
        let require = builder.require(session, is_enough, &reason);
        require.set_attr("advisory", builder.unit_attr());
    }
    for array in needs.arrays {
        if let Some(part) = part(model, scope, array, &array.touched) {
            builder.touch(session, &model.describe(array.id), &part, array.written);
        }
    }
}

/// `None` for a temporary or a scratch array.
fn part<'c>(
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

struct Host<'a, 'c> {
    model: &'a Model<'c>,
    function: &'a str,
    session: Value<'c>,
    fp: FloatMode,
}

impl<'c> Host<'_, 'c> {
    /// A scalar that kernels take as an argument.
    fn value(&self, builder: Builder<'c>, host: Value<'c>, element: Type<'c>) -> Value<'c> {
        builder.int_cast(builder.memref_load(host, &[]), value_type(builder, element))
    }

    /// The device's side of an array, and its extents.
    fn provide(
        &self,
        scope: &mut Scope<'c>,
        program: &Program,
        array: &DeviceArray,
        placements: &Placements,
    ) -> (Value<'c>, Vec<Value<'c>>) {
        let (builder, limit) = (scope.builder, program.element_limit(array.id));
        let buffer = self.model.arrays[array.like.0];
        match (
            buffer.host.filter(|_| array.id == array.like),
            placements.get(&array.id),
        ) {
            (Some(host), _) if array.by_value => {
                (self.value(builder, host, buffer.element), Vec::new())
            }
            (Some(host), Some(placement)) => {
                let usable = placement::has_constant_extents(builder, array, host);
                let extents = scope.values(&placement.copy_extents);
                let place = builder.place(
                    self.session,
                    (host, usable),
                    &extents,
                    limit,
                    placement.alignment,
                    array.written,
                );
                let extents = place.results().split_off(1);
                for (dim, &extent) in (0..).zip(&extents) {
                    scope.bind(Var::Extent(array.id, dim), extent);
                }
                (place.result(0), extents)
            }
            (host, _) => {
                if host.is_none() {
                    self.require_cells(scope, &array.touched);
                }
                let extents = scope.values(&array.extents);
                (
                    builder.alloc(self.session, &extents, buffer.element, limit),
                    extents,
                )
            }
        }
    }

    fn run(
        &self,
        scope: &mut Scope<'c>,
        family: &mut Family<'c>,
        program: &Program,
        placements: &Placements,
    ) {
        let (builder, session) = (scope.builder, self.session);
        let (mut devices, mut masks) = (Vec::new(), BTreeMap::new());
        for array in &program.arrays {
            let (device, extents) = self.provide(scope, program, array, placements);
            if let Some(part) = array
                .copy_in
                .as_ref()
                .and_then(|window| part(self.model, scope, array, window))
            {
                builder.copy_in(session, &part, device, &extents);
            }
            if array.is_masked {
                masks.insert(array.id, builder.mask(session, device, &extents));
            }
            devices.push((array, device, extents));
        }
        let flag = (!program.bounds.is_empty()).then(|| builder.flag(session));

        let kernels = Vec::from_iter(program.kernels.iter().map(|kernel| {
            let (name, inside) = family.next_kernel(builder, self.function);
            let signature = kernel::define(
                inside,
                &name,
                self.model,
                (program, kernel),
                placements,
                (family.card, self.fp),
            );
            (kernel, name, signature)
        }));
        control::emit(scope, &program.host, &|scope, &position| {
            let (builder, (kernel, name, signature)) = (scope.builder, &kernels[position]);
            let passed = |id| {
                devices
                    .iter()
                    .find(|(array, ..)| array.id == id)
                    .map(|&(_, value, _)| value)
                    .expect("a program lists the arrays that its kernels use")
            };
            let mut arguments = Vec::from_iter(kernel.arrays.iter().map(|&(id, _)| passed(id)));

            arguments.extend(kernel.values.iter().copied().map(passed));
            for integer in scope.values(&signature.integers) {
                arguments.push(builder.int_cast(integer, signature.index_type));
            }
            arguments.extend(&signature.scalars);
            arguments.extend(signature.masks.iter().map(|id| masks[id]));
            arguments.extend(flag.filter(|_| signature.has_flag));
            let launch = builder.launch(
                session,
                (&family.name, name),
                blocks(scope, kernel),
                kernel.threads,
                &arguments,
            );
            if let Some(bytes) = shared::dynamic_bytes(kernel) {
                launch.set_attr("shared_bytes", builder.i32_attr(bytes as i32));
            }
        });

        for (array, device, extents) in &devices {
            control::emit(scope, &array.copy_out, &|scope, strided| {
                if let Some(part) = part(self.model, scope, array, &strided.window) {
                    (scope.builder).copy_out(session, (&part, &strided.steps), *device, extents);
                }
            });
        }
    }

    /// A temporary has no dimensions to leave, but it too starts at 0.
    fn require_cells(&self, scope: &mut Scope<'c>, touched: &Window) {
        for origin in touched
            .origin
            .iter()
            .filter(|origin| origin.as_constant().is_none_or(|at| at < 0))
        {
            let starts_well =
                scope
                    .builder
                    .cmpi(Compare::Sge, scope.value(origin), scope.constant(0));
            let reason = "a loop that has a scalar for each iteration starts below 0";
            scope.builder.require(self.session, starts_well, reason);
        }
    }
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

/// The size of the grid. It saturates just past the largest grid, which the runtime declines.
fn blocks<'c>(scope: &mut Scope<'c>, kernel: &Kernel) -> Value<'c> {
    let (builder, too_many) = (scope.builder, scope.constant(1 << 31));
    let counts = kernel
        .grid
        .iter()
        .map(|axis| builder.minsi(scope.value(&tile_count(axis)), too_many));
    let product =
        counts.reduce(|product, count| builder.minsi(builder.muli(product, count), too_many));
    product.unwrap_or_else(|| scope.constant(1))
}
