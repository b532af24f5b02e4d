//! The host's side of an offloaded SCoP: the run condition, the copies and the launches.

use super::integers::Scope;
use super::kernel::{self, tile_count, value_type};
use super::{Family, control};
use crate::options::{FloatMode, Options};
use crate::scop::Model;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::code::Var;
use polyacc_polyhedral::gpu::{DeviceArray, Kernel, Program, Window, Work};
use std::collections::BTreeMap;

/// Runs the program of the device's family, if the run condition holds. Returns whether it did.
pub(super) fn offload<'c>(
    builder: Builder<'c>,
    model: &Model<'c>,
    families: &mut [Family<'c>],
    programs: &[Program],
    options: &Options,
) -> Value<'c> {
    let function = model
        .op
        .ancestors()
        .find_map(|op| op.string("sym_name"))
        .unwrap_or_default();
    let session = builder.open(&format!("{function} at {}", place(model.op.location())));
    let host = Host {
        model,
        function,
        session,
        fp: options.fp,
    };
    let mut scope = Scope::wrapping(builder);
    for (number, &parameter) in (0..).zip(&model.parameters) {
        scope.bind(Var::Param(number), builder.int_cast(parameter, scope.ty));
    }
    host.run_condition(&mut scope, programs, options.min_compute);

    let arch = builder.connect(session);
    for (family, program) in families.iter_mut().zip(programs) {
        let is_arch =
            |number: u32| builder.cmpi(Compare::Eq, arch, builder.const_i32(number.cast_signed()));
        let matches = family.archs.iter().map(|arch| is_arch(arch.number()));
        let chosen = matches
            .reduce(|one, other| builder.ori(one, other))
            .expect("an architecture");
        builder.if_then(chosen, |inside| {
            host.run(&mut scope.nested(inside), family, program)
        });
    }
    builder.close(session)
}

/// `file:line:col`, where the location is that simple.
fn place(location: Location) -> String {
    let text = location.to_string();
    let inner = text
        .strip_prefix("loc(")
        .and_then(|text| text.strip_suffix(')'));
    inner.unwrap_or(&text).replace('"', "")
}

struct Host<'a, 'c> {
    model: &'a Model<'c>,
    function: &'a str,
    session: Value<'c>,
    fp: FloatMode,
}

impl<'c> Host<'_, 'c> {
    fn run_condition(&self, scope: &mut Scope<'c>, programs: &[Program], min_compute: u64) {
        let builder = scope.builder;
        // Work and host arrays are the same for every family.
        let Some(program) = programs.first() else {
            return;
        };
        let limit = programs
            .iter()
            .map(|program| program.parameter_limit)
            .min()
            .unwrap_or(0);
        let in_range = (0..self.model.parameters.len() as u32).map(|number| {
            let shifted = builder.addi(
                scope.value(&Var::Param(number).into()),
                scope.constant(limit),
            );
            builder.cmpi(Compare::Ule, shifted, scope.constant(2 * limit))
        });
        if let Some(fit) = in_range.reduce(|one, other| builder.andi(one, other)) {
            let reason = format!("a size or offset is beyond {limit}, so indices might overflow");
            builder.require(self.session, fit, &reason);
        }
        for &assume in &self.model.conditions {
            builder.require(
                self.session,
                assume.operand(0),
                assume.string("reason").unwrap_or_default(),
            );
        }
        for (condition, reason) in &program.requirements {
            builder.require(self.session, scope.condition(condition), reason);
        }
        if min_compute > 0 {
            let reason = format!("the estimated work is below --min-compute {min_compute}");
            builder.require(
                self.session,
                enough_work(scope, &program.work, min_compute),
                &reason,
            );
        }
        for array in &program.arrays {
            if let Some(part) = self.part(scope, array, &array.touched) {
                builder.touch(
                    self.session,
                    &self.describe(array, part.host),
                    &part,
                    array.written,
                );
            }
        }
    }

    /// An array as its user knows it.
    fn describe(&self, array: &DeviceArray, host: Value<'c>) -> String {
        let arguments = host.block().map(Block::arguments).unwrap_or_default();
        match (
            host.defining_op(),
            arguments.iter().position(|&argument| argument == host),
        ) {
            (Some(op), _) => format!("the array at {}", place(op.location())),
            (None, Some(position)) => format!("argument {position}"),
            (None, None) => self.model.scop.arrays[array.id.0].name.clone(),
        }
    }

    /// `None` for a temporary.
    fn part(
        &self,
        scope: &mut Scope<'c>,
        array: &DeviceArray,
        window: &Window,
    ) -> Option<HostBox<'c>> {
        let host = self.model.arrays[array.id.0].host?;
        Some(HostBox {
            host,
            origin: scope.values(&window.origin),
            sizes: scope.values(&window.sizes),
        })
    }

    fn run(&self, scope: &mut Scope<'c>, family: &mut Family<'c>, program: &Program) {
        let (builder, session) = (scope.builder, self.session);
        let (mut devices, limit) = (Vec::new(), program.width.element_limit());
        for array in &program.arrays {
            let buffer = self.model.arrays[array.id.0];
            match buffer.host {
                Some(host) if array.by_value => {
                    let value = builder.memref_load(host, &[]);
                    devices.push((
                        array,
                        builder.int_cast(value, value_type(builder, buffer.element)),
                        Vec::new(),
                    ));
                    continue;
                }
                Some(_) => {}
                None => self.require_cells(scope, &array.touched),
            }
            let extents = scope.values(&array.extents);
            let device = builder.alloc(session, &extents, buffer.element, limit);
            if let Some(part) = array
                .copy_in
                .as_ref()
                .and_then(|window| self.part(scope, array, window))
            {
                builder.copy_in(session, &part, device, &extents);
            }
            devices.push((array, device, extents));
        }

        let mut scratch = BTreeMap::new();
        for buffer in program.kernels.iter().filter_map(|kernel| kernel.scratch) {
            let element = self.model.arrays[buffer.array.0].element;
            let allocate =
                || builder.alloc(session, &[scope.constant(buffer.length)], element, limit);
            scratch.entry(buffer.statement).or_insert_with(allocate);
        }

        let kernels = Vec::from_iter(program.kernels.iter().map(|kernel| {
            let (name, inside) = family.next_kernel(builder, self.function);
            let signature = kernel::define(inside, &name, self.model, (program, kernel), self.fp);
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
            arguments.extend(kernel.scratch.map(|buffer| scratch[&buffer.statement]));
            arguments.extend(kernel.values.iter().copied().map(passed));
            for integer in scope.values(&signature.integers) {
                arguments.push(builder.int_cast(integer, signature.index_type));
            }
            arguments.extend(&signature.scalars);
            builder.launch(
                session,
                (&family.name, name),
                blocks(scope, kernel),
                kernel.threads,
                &arguments,
            );
        });

        for (array, device, extents) in &devices {
            if let Some(part) = array
                .copy_out
                .as_ref()
                .and_then(|window| self.part(scope, array, window))
            {
                builder.copy_out(session, &part, *device, extents);
            }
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
