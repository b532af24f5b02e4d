//! The host's side of an offloaded SCoP: the run condition, the arrays and their copies.

use super::alike::Origin;
use super::images::Family;
use super::kernel::value_type;
use super::launches::{Arrays, Launches};
use super::placement::{self, Callers, Placements};
use crate::emit::integers::Scope;
use crate::emit::run_condition::{Needs, open_checked, parameters, part};
use crate::emit::{checks, control};
use crate::options::Options;
use crate::scop::Model;
use polyacc_cost::encode;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::code::Var;
use polyacc_polyhedral::gpu::Program;
use polyacc_polyhedral::offload::{DeviceArray, Window};

/// Runs the program of the device's family, if the run condition holds. Returns whether it did, and for
/// each family the names of its kernels.
pub(super) fn offload<'c>(
    builder: Builder<'c>,
    model: &Model<'c>,
    families: &mut [Family<'c>],
    programs: &[&Program],
    callers: Callers,
    options: &Options,
) -> (Value<'c>, Vec<Vec<String>>) {
    // Work and host arrays are the same for every family, and their times differ little.
    let newest = families
        .iter()
        .zip(programs)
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
    let unwinds = options.unwind;
    let (host, mut names) = (
        Host {
            model,
            session,
            unwinds,
        },
        Vec::new(),
    );
    let arch = builder.connect(session);
    for (family, &mapped) in families.iter_mut().zip(programs) {
        let mut program = mapped.clone();
        let placements = placement::adapt(&mut program, model, callers, options);
        program.limit_to_a_piece();
        let is_arch =
            |number: u32| builder.cmpi(Compare::Eq, arch, builder.const_i32(number.cast_signed()));
        let matches = family.archs.iter().map(|arch| is_arch(arch.number()));
        let chosen = matches
            .reduce(|one, other| builder.ori(one, other))
            .expect("an architecture");
        let origin = Origin::new(model, [mapped, &program], &placements);
        builder.if_then(chosen, |inside| {
            let launches = Launches::define(
                inside,
                family,
                model,
                (&program, &placements),
                (origin, options.fp),
            );
            host.run(&mut scope.nested(inside), &launches);
            names.push(launches.names());
        });
    }
    (builder.close(session), names)
}

struct Host<'a, 'c> {
    model: &'a Model<'c>,
    session: Value<'c>,
    unwinds: bool,
}

impl<'c> Host<'_, 'c> {
    fn flag(&self, builder: Builder<'c>) -> Value<'c> {
        let (flag, assertions) = (builder.flag(self.session), checks::assertions(self.model));
        let texts = Vec::from_iter(assertions.iter().filter_map(|op| op.attr("msg")));
        if let Some(op) = flag
            .defining_op()
            .filter(|_| self.unwinds && !texts.is_empty())
        {
            op.set_attr(checks::TEXTS, builder.array_attr(&texts));
        }
        flag
    }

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
                if extents.len() == 1 {
                    place.set_attr("any_length", builder.unit_attr());
                }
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

    /// Gives `arrays` those of the program's that are `wanted`, with their values.
    fn bring(
        &self,
        scope: &mut Scope<'c>,
        (program, placements): (&Program, &Placements),
        wanted: impl Fn(&DeviceArray) -> bool,
        arrays: &mut Arrays<'c>,
    ) {
        let (builder, session) = (scope.builder, self.session);
        for array in program.arrays.iter().filter(|array| wanted(array)) {
            let (device, extents) = self.provide(scope, program, array, placements);
            if let Some(part) = array
                .copy_in
                .as_ref()
                .and_then(|window| part(self.model, scope, array, window))
            {
                builder.copy_in(session, &part, device, &extents);
            }
            if array.is_masked {
                arrays
                    .masks
                    .insert(array.id, builder.mask(session, device, &extents));
            }
            arrays.devices.insert(array.id, (device, extents));
        }
    }

    fn run(&self, scope: &mut Scope<'c>, launches: &Launches<'_, 'c>) {
        let (program, placements) = (launches.program, launches.placements);
        let mut arrays = Arrays::default();
        let Some(pieces) = &program.pieces else {
            return self.piece(scope, launches, arrays);
        };
        let is_shared =
            |array: &DeviceArray| array.id == array.like && !pieces.sliced.contains(&array.id);
        self.bring(scope, (program, placements), is_shared, &mut arrays);
        let rows = (scope.value(&pieces.rows), pieces.unit);
        scope
            .builder
            .for_each_piece(self.session, rows, |inside, ends| {
                let mut scope = scope.nested(inside);
                (0..)
                    .zip(ends)
                    .for_each(|(number, end)| scope.bind(Var::Piece(number), end));
                self.piece(&mut scope, launches, arrays);
            });
    }

    /// Runs the program or a piece of it, given some of its `arrays`.
    fn piece(&self, scope: &mut Scope<'c>, launches: &Launches<'_, 'c>, mut arrays: Arrays<'c>) {
        let (builder, session, program) = (scope.builder, self.session, launches.program);
        if !program.choices.is_empty() {
            let (formulas, count) = (encode(&program.choices), program.choices.len());
            let choices = builder.choose(session, &parameters(scope, self.model), &formulas, count);
            (0..)
                .zip(choices)
                .for_each(|(number, choice)| scope.bind(Var::Choice(number), choice));
        }
        let given = Vec::from_iter(arrays.devices.keys().copied());
        let is_missing = |array: &DeviceArray| !given.contains(&array.id);
        self.bring(
            scope,
            (program, launches.placements),
            is_missing,
            &mut arrays,
        );
        arrays.flag = (!program.bounds.is_empty()).then(|| self.flag(builder));
        control::emit(scope, &program.host, &|scope, &position| {
            launches.emit(scope, session, position, &arrays);
        });
        for array in &program.arrays {
            let (device, extents) = &arrays.devices[&array.id];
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
