//! A program's kernels in each of their forms, and the host code that launches one.

use super::alike::Origin;
use super::images::Family;
use super::kernel::{self, Signature, tile_count};
use super::placement::{self, Placements};
use super::shared;
use crate::emit::integers::Scope;
use crate::options::FloatMode;
use crate::scop::{Model, function_of};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::ArrayId;
use polyacc_polyhedral::code::Var;
use polyacc_polyhedral::gpu::{Kernel, Program};
use std::collections::BTreeMap;

/// After a kernel's name, it names the form for unaligned rows.
pub(crate) const UNALIGNED: &str = "_unaligned";

/// What a session has for its kernels.
#[derive(Default)]
pub(super) struct Arrays<'c> {
    /// Each array with its extents, or the value of a scalar.
    pub devices: BTreeMap<ArrayId, (Value<'c>, Vec<Value<'c>>)>,
    pub masks: BTreeMap<ArrayId, Value<'c>>,
    pub flag: Option<Value<'c>>,
}

struct Forms<'c> {
    name: String,
    signature: Signature<'c>,
    /// The arrays whose rows must be aligned, or else the form for unaligned rows runs.
    aligned: Vec<ArrayId>,
    /// The choice that has the host run it, and the function for that.
    on_host: Option<(Var, String)>,
}

pub(super) struct Launches<'a, 'c> {
    model: &'a Model<'c>,
    pub program: &'a Program,
    pub placements: &'a Placements,
    module: String,
    kernels: Vec<Forms<'c>>,
}

impl<'a, 'c> Launches<'a, 'c> {
    pub fn define(
        builder: Builder<'c>,
        family: &mut Family<'c>,
        model: &'a Model<'c>,
        (program, placements): (&'a Program, &'a Placements),
        (origin, fp): (Origin, FloatMode),
    ) -> Self {
        let (known, card) = (family.known.programs.remove(&origin), family.card);
        let forms = |(position, kernel): (usize, &Kernel)| {
            let signature = Signature::new(builder, model, (program, kernel));
            let second = placement::second_form(kernel, placements);
            let narrow = second.as_ref().map(|(narrow, _)| narrow);
            let define = |inside, name: &str| {
                let all = [
                    (name.to_owned(), Some(kernel)),
                    (format!("{name}{UNALIGNED}"), narrow),
                ];
                Vec::from_iter(all.into_iter().filter_map(|(name, form)| {
                    Some(kernel::define(
                        inside,
                        &name,
                        model,
                        (program, form?),
                        (&signature, placements),
                        (card, fp),
                    ))
                }))
            };
            let name = match &known {
                Some(names) => names[position].clone(),
                None => family.add_kernel(builder, function_of(model.op), define),
            };
            let on_host = kernel.on_host.map(|choice| {
                let (name, inside) = family.host_function(builder, &name);
                let own = (program, narrow.unwrap_or(kernel));
                kernel::define_for_host(inside, &name, model, own, (&signature, placements), fp);
                (choice, name)
            });
            Forms {
                name,
                signature,
                aligned: second.map_or(Vec::new(), |(_, arrays)| arrays),
                on_host,
            }
        };
        let launches = Self {
            kernels: program.kernels.iter().enumerate().map(forms).collect(),
            module: family.name.clone(),
            model,
            program,
            placements,
        };
        family.known.programs.insert(origin, launches.names());
        launches
    }

    pub fn names(&self) -> Vec<String> {
        self.kernels
            .iter()
            .map(|forms| forms.name.clone())
            .collect()
    }

    /// Runs the kernel at `position`.
    pub fn emit(
        &self,
        scope: &mut Scope<'c>,
        session: Value<'c>,
        position: usize,
        arrays: &Arrays<'c>,
    ) {
        let (builder, kernel, forms) = (
            scope.builder,
            &self.program.kernels[position],
            &self.kernels[position],
        );
        let arguments = arguments(scope, session, (kernel, &forms.signature), arrays);
        let blocks = blocks(scope, kernel);
        let launch = |builder: Builder<'c>, name: &str| {
            let launch = builder.launch(
                session,
                (&self.module, name),
                blocks,
                kernel.threads,
                &arguments,
            );
            if let Some(bytes) = shared::dynamic_bytes(kernel) {
                launch.set_attr("shared_bytes", builder.i32_attr(bytes as i32));
            }
            Vec::new()
        };
        let on_device = |builder: Builder<'c>| {
            let is_aligned = |id: &ArrayId| {
                let ((device, extents), array) =
                    (&arrays.devices[id], &self.model.scop.arrays[id.0]);
                placement::is_aligned(
                    builder,
                    *device,
                    extents[extents.len() - 1],
                    array.element_bytes,
                )
            };
            let all = forms.aligned.iter().map(is_aligned);
            let Some(all) = all.reduce(|one, other| builder.andi(one, other)) else {
                return launch(builder, &forms.name);
            };
            let narrow = |builder| launch(builder, &format!("{}{UNALIGNED}", forms.name));
            builder.if_else(all, &[], |builder| launch(builder, &forms.name), narrow)
        };
        let Some((choice, function)) = &forms.on_host else {
            return drop(on_device(builder));
        };
        let is_chosen = builder.cmpi(
            Compare::Eq,
            scope.value(&(*choice).into()),
            scope.constant(1),
        );
        let call = |inside| {
            call_on_copies(inside, session, function, kernel, &arguments);
            Vec::new()
        };
        builder.if_else(is_chosen, &[], call, on_device);
    }
}

fn arguments<'c>(
    scope: &mut Scope<'c>,
    session: Value<'c>,
    (kernel, signature): (&Kernel, &Signature<'c>),
    arrays: &Arrays<'c>,
) -> Vec<Value<'c>> {
    let builder = scope.builder;
    let passed = kernel.arrays.iter().map(|(id, _)| id).chain(&kernel.values);
    let mut arguments = Vec::from_iter(passed.map(|id| arrays.devices[id].0));
    for integer in scope.values(&signature.integers) {
        arguments.push(builder.int_cast(integer, signature.index_type));
    }
    arguments.extend(&signature.scalars);
    arguments.extend(signature.masks.iter().map(|id| arrays.masks[id]));
    arguments.extend(arrays.flag.filter(|_| signature.has_flag));
    for map in &kernel.tensor_maps {
        let (device, extents) = &arrays.devices[&map.array];
        let mut ends = extents.clone();
        ends[map.end.0] = scope.value(&map.end.1);
        arguments.extend(builder.tensor_map(session, *device, [extents, &ends], &map.sizes));
    }
    arguments
}

/// Calls the host's `function` for a kernel, with a copy of each device array among its `arguments`.
fn call_on_copies<'c>(
    builder: Builder<'c>,
    session: Value<'c>,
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
    let results = builder.borrow(session, &arrays);
    builder.if_then(results[0], |inside| {
        let mut copies = results[1..].iter().copied();
        let passed = |argument: &Value<'c>| {
            is_array(argument)
                .then(|| copies.next())
                .flatten()
                .unwrap_or(*argument)
        };
        inside.call(function, &Vec::from_iter(arguments.iter().map(passed)), &[]);
        inside.give_back(session);
    });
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
