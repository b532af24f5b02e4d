//! The host's side of an offloaded SCoP: the run condition, the copies and the launches.

use super::images::Family;
use super::kernel::{self, tile_count, value_type};
use super::placement::{self, Placements};
use super::shared;
use crate::emit::control;
use crate::emit::integers::Scope;
use crate::emit::run_condition::{Needs, open_checked, parameters, part};
use crate::options::{FloatMode, Options};
use crate::scop::{Model, function_of};
use polyacc_cost::encode;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::code::Var;
use polyacc_polyhedral::gpu::{Kernel, Program};
use polyacc_polyhedral::offload::{DeviceArray, Window};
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
    // Work and host arrays are the same for every family, and their times differ little.
    let newest = families
        .iter()
        .zip(&programs)
        .max_by_key(|(family, _)| family.card.arch);
    let needs = Needs {
        parameter_limit: programs
            .iter()
            .map(|each| each.parameter_limit)
            .min()
            .unwrap_or(0),
        ..Needs::of_gpu(newest.expect("an architecture").1, options)
    };
    let (session, scope) = open_checked(builder, model, &needs);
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
        if !program.choices.is_empty() {
            let (formulas, count) = (encode(&program.choices), program.choices.len());
            let choices = builder.choose(session, &parameters(scope, self.model), &formulas, count);
            (0..)
                .zip(choices)
                .for_each(|(number, choice)| scope.bind(Var::Choice(number), choice));
        }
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
            let on_host = kernel.on_host.map(|choice| {
                let (name, inside) = family.host_function(builder, &name);
                kernel::define_for_host(
                    inside,
                    &name,
                    self.model,
                    (program, kernel),
                    (&signature, placements),
                    self.fp,
                );
                (choice, name)
            });
            (kernel, name, signature, on_host)
        }));
        control::emit(scope, &program.host, &|scope, &position| {
            let (builder, (kernel, name, signature, on_host)) = (scope.builder, &kernels[position]);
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
            for map in &kernel.tensor_maps {
                let found = devices.iter().find(|(array, ..)| array.id == map.array);
                let (_, device, extents) =
                    found.expect("a program lists the arrays that TMA copies");
                let mut ends = extents.clone();
                ends[map.end.0] = scope.value(&map.end.1);
                arguments.extend(builder.tensor_map(
                    session,
                    *device,
                    [extents, &ends],
                    &map.sizes,
                ));
            }
            let blocks = blocks(scope, kernel);
            let launch = |builder: Builder<'c>| {
                let launch = builder.launch(
                    session,
                    (&family.name, name),
                    blocks,
                    kernel.threads,
                    &arguments,
                );
                if let Some(bytes) = shared::dynamic_bytes(kernel) {
                    launch.set_attr("shared_bytes", builder.i32_attr(bytes as i32));
                }
                Vec::new()
            };
            let Some((choice, function)) = on_host else {
                return drop(launch(builder));
            };
            let is_chosen = builder.cmpi(
                Compare::Eq,
                scope.value(&(*choice).into()),
                scope.constant(1),
            );
            let call = |inside| {
                self.call_on_copies(inside, function, kernel, &arguments);
                Vec::new()
            };
            builder.if_else(is_chosen, &[], call, launch);
        });

        for (array, device, extents) in &devices {
            control::emit(scope, &array.copy_out, &|scope, strided| {
                if let Some(part) = part(self.model, scope, array, &strided.window) {
                    (scope.builder).copy_out(session, (&part, &strided.steps), *device, extents);
                }
            });
        }
    }

    /// Calls the host's `function` for a kernel, with a copy of each device array among its `arguments`.
    fn call_on_copies(
        &self,
        builder: Builder<'c>,
        function: &str,
        kernel: &Kernel,
        arguments: &[Value<'c>],
    ) {
        let is_array = |argument: &Value| argument.ty() == builder.pointer_type(1);
        // Scalars are only read. Masks and the flag come after them.
        let is_written = |position: usize| match kernel.arrays.get(position) {
            Some(&(_, is_written)) => is_written,
            None => position >= kernel.arrays.len() + kernel.values.len(),
        };
        let arrays = arguments
            .iter()
            .enumerate()
            .filter(|(_, argument)| is_array(argument));
        let arrays = Vec::from_iter(arrays.map(|(position, &array)| (array, is_written(position))));
        let results = builder.borrow(self.session, &arrays);
        builder.if_then(results[0], |inside| {
            let mut copies = results[1..].iter().copied();
            let passed = |argument: &Value<'c>| {
                is_array(argument)
                    .then(|| copies.next())
                    .flatten()
                    .unwrap_or(*argument)
            };
            inside.call(function, &Vec::from_iter(arguments.iter().map(passed)), &[]);
            inside.give_back(self.session);
        });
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
