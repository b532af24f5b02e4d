//! A kernel as a `gpu.func`, or as a function of the host.

use super::device::REWRITTEN_BY;
use super::hopper::{self, TENSOR_MAP_BYTES};
use super::memory::{Arguments, Memory};
use super::placement::Placements;
use super::{shared, warp};
use crate::emit::checks::{Checks, uses_flag};
use crate::emit::control;
use crate::emit::integers::Scope;
use crate::emit::statement::{Inliner, captures, literal};
use crate::options::FloatMode;
use crate::reduce;
use crate::scop::Model;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::ArrayId;
use polyacc_polyhedral::code::{Expr, Node, Register, Var};
use polyacc_polyhedral::gpu::{
    Card, GridAxis, IndexWidth, Kernel, Operation, Program, VECTOR_BYTES,
};

/// What the runtime's allocations are aligned to.
const ARRAY_ALIGNMENT: i64 = 256;

/// What a launch passes to a kernel, after its [`Kernel::arrays`] and [`Kernel::values`].
pub(super) struct Signature<'c> {
    /// Evaluated on the host, and passed as `index_type`.
    pub integers: Vec<Expr>,
    pub index_type: Type<'c>,
    pub scalars: Vec<Value<'c>>,
    /// The arrays whose masks come next.
    pub masks: Vec<ArrayId>,
    /// Whether the session's flag comes next. The kernel's tensor maps are one last parameter.
    pub has_flag: bool,
}

pub(super) fn tile_count(axis: &GridAxis) -> Expr {
    &axis.last - &axis.first + 1
}

/// How one of [`Kernel::values`] is passed. PTX has no parameters of odd widths.
pub(super) fn value_type<'c>(builder: Builder<'c>, element: Type<'c>) -> Type<'c> {
    if element.is_float() {
        element
    } else {
        builder.int_type(64)
    }
}

/// The value on the host of one of [`Kernel::arguments`].
fn on_host(program: &Program, var: Var) -> Expr {
    let extent = program.arrays.iter().find_map(|array| match var {
        Var::Extent(id, dim) if id == array.id => Some(array.extents[dim as usize].clone()),
        _ => None,
    });
    extent.unwrap_or(var.into())
}

impl<'c> Signature<'c> {
    pub fn new(
        builder: Builder<'c>,
        model: &Model<'c>,
        (program, kernel): (&Program, &Kernel),
    ) -> Self {
        let variables = kernel.arguments.iter().map(|&var| on_host(program, var));
        let origins = kernel.grid.iter().map(|axis| axis.first.clone());
        // The slowest digit of the block's number needs no radix.
        let radices = kernel.grid.iter().rev().skip(1).map(tile_count);
        let mut integers = Vec::new();
        for expr in variables.chain(origins).chain(radices) {
            if expr.as_constant().is_none() && !integers.contains(&expr) {
                integers.push(expr);
            }
        }
        Self {
            integers,
            index_type: builder.int_type(if program.width == IndexWidth::Narrow {
                32
            } else {
                64
            }),
            scalars: captured(model, kernel)
                .into_iter()
                .filter(|&value| literal(value).is_none())
                .collect(),
            masks: program.masks(kernel),
            has_flag: uses_flag(model, &program.bounds, &kernel.statements),
        }
    }

    fn types(
        &self,
        builder: Builder<'c>,
        model: &Model<'c>,
        kernel: &Kernel,
        placements: &Placements,
    ) -> Vec<Type<'c>> {
        let mut types = vec![builder.pointer_type(1); kernel.arrays.len()];
        let passed = |id: &ArrayId| match placements.contains_key(id) {
            true => builder.pointer_type(1),
            false => value_type(builder, model.arrays[id.0].element),
        };
        types.extend(kernel.values.iter().map(passed));
        types.extend(self.integers.iter().map(|_| self.index_type));
        types.extend(self.scalars.iter().map(|value| value.ty()));
        let pointers = self.masks.len() + usize::from(self.has_flag);
        types.extend(vec![builder.pointer_type(1); pointers]);
        types.extend((!kernel.tensor_maps.is_empty()).then(|| builder.pointer_type(0)));
        types
    }
}

/// Builds the `gpu.func`, at the location of its first statement.
pub(super) fn define<'c>(
    builder: Builder<'c>,
    name: &str,
    model: &Model<'c>,
    (program, kernel): (&Program, &Kernel),
    (signature, placements): (&Signature<'c>, &Placements),
    (card, fp): (Card, FloatMode),
) -> Op<'c> {
    let builder = builder.at(model.statements[kernel.statements[0].0].location());
    let types = signature.types(builder, model, kernel, placements);
    let body = declare(builder, name, model, (kernel, card), placements, types);
    fill(
        builder.in_block(body),
        body,
        model,
        (program, kernel),
        signature,
        fp,
    );
    builder.in_block(body).op("gpu.return").build();
    body.parent().expect("it is the function's")
}

/// Builds a private function with the same arguments, which runs the threads of a lone block in turn.
pub(super) fn define_for_host<'c>(
    builder: Builder<'c>,
    name: &str,
    model: &Model<'c>,
    (program, kernel): (&Program, &Kernel),
    (signature, placements): (&Signature<'c>, &Placements),
    fp: FloatMode,
) {
    let builder = builder.at(model.statements[kernel.statements[0].0].location());
    let types = signature.types(builder, model, kernel, placements);
    let function = (builder.op("func.func").string("sym_name", name))
        .string("sym_visibility", "private")
        .attr(
            "function_type",
            builder.type_attr(builder.function_type(&types, &[])),
        );
    let body = function.regions(1).build().append_block(0, &types);
    fill(
        builder.in_block(body),
        body,
        model,
        (program, kernel),
        signature,
        fp,
    );
    builder.in_block(body).op("func.return").build();
}

fn captured<'c>(model: &Model<'c>, kernel: &Kernel) -> Vec<Value<'c>> {
    captures(kernel.statements.iter().map(|id| model.statements[id.0]))
}

/// Emits the code of either.
fn fill<'c>(
    builder: Builder<'c>,
    body: Block<'c>,
    model: &Model<'c>,
    (program, kernel): (&Program, &Kernel),
    signature: &Signature<'c>,
    fp: FloatMode,
) {
    let is_on_host = body
        .parent()
        .is_some_and(|function| function.is("func.func"));
    let arguments = body.arguments();
    let (arrays, rest) = arguments.split_at(kernel.arrays.len());

    let (by_value, rest) = rest.split_at(kernel.values.len());
    let by_value = &super::placement::load_scalars(builder, model, &kernel.values, by_value);
    let (integers, rest) = rest.split_at(signature.integers.len());
    let (scalars, rest) = rest.split_at(signature.scalars.len());
    let (masks, rest) = rest.split_at(signature.masks.len());
    let (flag, rest) = rest.split_at(signature.has_flag.into());
    let (maps, declared) = rest.split_at(kernel.tensor_maps.len().min(1));

    let mut scope = Scope::exact(builder, signature.index_type);
    let passed = |expr: Expr| match signature.integers.iter().position(|other| *other == expr) {
        Some(position) => integers[position],
        None => builder.const_int(signature.index_type, expr.constant()),
    };
    for &var in &kernel.arguments {
        scope.bind(var, passed(on_host(program, var)));
    }
    let mut digits = if is_on_host {
        scope.constant(0)
    } else {
        scope.bind(Var::Thread, hardware_id(&scope, "gpu.thread_id"));
        hardware_id(&scope, "gpu.block_id")
    };
    for (position, axis) in kernel.grid.iter().enumerate() {
        let mut digit = digits;
        if position + 1 < kernel.grid.len() {
            let radix = passed(tile_count(axis));
            (digit, digits) = (builder.remui(digits, radix), builder.divui(digits, radix));
        }
        scope.bind(axis.var, scope.add(passed(axis.first.clone()), digit));
    }

    let mut values = ValueMap::default();
    values.insert_all(&signature.scalars, scalars);
    for op in captured(model, kernel).into_iter().filter_map(literal) {
        builder.clone_op(op, &mut values);
    }
    let shared = shared::pointers(builder, model, kernel, declared);
    let memory = Memory::new(
        &mut scope,
        model,
        (program, kernel),
        Arguments {
            arrays,
            masks: signature
                .masks
                .iter()
                .copied()
                .zip(masks.iter().copied())
                .collect(),
            values: by_value,
            shared: &shared,
        },
    );
    let inliner = Inliner {
        statements: &model.statements,
        memory: &memory,
        captured: values,
        checks: (flag.first()).map(|&flag| Checks::new(builder, model, &program.bounds, flag)),
        fp,
    };
    let pointers = (maps.first().zip(shared.last()))
        .map(|(&maps, &mbarriers)| hopper::Pointers { mbarriers, maps });
    let each_thread = is_on_host.then(|| {
        let (first, last) = (0.into(), (i64::from(kernel.threads) - 1).into());
        vec![Node::For {
            var: Var::Thread,
            first,
            last,
            step: 1,
            body: kernel.body.clone(),
        }]
    });
    control::emit(
        &mut scope,
        each_thread.as_ref().unwrap_or(&kernel.body),
        &|scope, operation| emit(scope, &inliner, pointers, operation),
    );
}

fn emit<'c>(
    scope: &mut Scope<'c>,
    inliner: &Inliner<'_, 'c, Memory<'_, 'c>>,
    pointers: Option<hopper::Pointers<'c>>,
    operation: &Operation,
) {
    let (builder, memory) = (scope.builder, inliner.memory);
    let get = |registers: &[Register]| {
        Vec::from_iter(registers.iter().map(|&each| memory.get(builder, each)))
    };
    match operation {
        Operation::Compute(instance) => inliner.instance(scope, instance),
        Operation::Factors {
            into,
            instances,
            term,
            factors,
        } => {
            let each = instances.iter();
            let values =
                Vec::from_iter(each.map(|own| inliner.factors(scope, own, *term, factors)));
            memory.set(builder, *into, warp::pack(builder, &values));
        }
        Operation::Mma {
            shape,
            left,
            right,
            sums,
        } => {
            memory.set_all(
                builder,
                sums,
                warp::mma(
                    builder,
                    *shape,
                    &[get(left), get(right)].concat(),
                    &get(sums),
                ),
            );
        }
        Operation::LoadMatrices {
            into,
            row,
            transposed,
        } => {
            memory.set_all(
                builder,
                into,
                warp::load_matrices(builder, memory.pointer(scope, row), *transposed),
            );
        }
        Operation::Copy { from, to, count } => {
            warp::copy(
                builder,
                memory.pointer(scope, from),
                memory.pointer(scope, to),
                memory.bytes(from) * count,
            );
        }
        Operation::Commit => warp::commit(builder),
        Operation::Await(pending) => warp::wait(builder, *pending),
        Operation::Move(into, from) => memory.set(builder, *into, memory.get(builder, *from)),
        Operation::Rescale { factor, maximum } => {
            let [old, new] = [*factor, *maximum].map(|own| memory.get(builder, own));
            let new = builder.binary(
                "arith.maximumf",
                new,
                builder.const_float(new.ty(), f32::MIN.into()),
            );
            let exponent = builder.binary("arith.subf", old, new);
            let power = builder.op("math.exp").operands(&[exponent]).value(new.ty());
            memory.set_all(builder, &[*factor, *maximum], vec![power, new]);
        }
        Operation::Mask(register, bits) => {
            let kept = builder.andi(
                memory.get(builder, *register),
                builder.const_i32(bits.cast_signed()),
            );
            memory.set(builder, *register, kept);
        }
        Operation::Divide(into, by) => {
            let [dividend, divisor] = [*into, *by].map(|own| memory.get(builder, own));
            memory.set(
                builder,
                *into,
                builder.binary("arith.divf", dividend, divisor),
            );
        }
        Operation::Swap(one, other) => {
            memory.set_all(builder, &[*one, *other], get(&[*other, *one]))
        }
        Operation::Load(registers, address) => memory.load_registers(scope, registers, address),
        Operation::Store(registers, address) => memory.store_registers(scope, registers, address),
        Operation::StoreIfWritten(registers, address) => {
            memory.store_if_written(scope, registers, address)
        }
        Operation::Clear(registers) => registers
            .iter()
            .for_each(|&register| memory.clear(builder, register)),
        Operation::Identity(register, operator) => memory.reset(builder, *register, *operator),
        Operation::Combine {
            operator,
            into,
            from,
        } => memory.combine(scope, *operator, into, *from),
        Operation::CombineIfChanged {
            operator,
            into,
            from,
        } => memory.combine_if_changed(scope, *operator, into, *from),
        Operation::Exchange { into, from, mask } => {
            memory.set(
                builder,
                *into,
                reduce::exchange(builder, memory.get(builder, *from), *mask),
            );
        }
        Operation::Hopper(operation) => {
            let pointers = pointers.expect("the kernel has tensor maps");
            hopper::emit(scope, memory, pointers, operation);
        }
        Operation::Barrier => drop(builder.op("gpu.barrier").build()),
    }
}

/// Returns the body, whose arguments are `types` and then the shared buffers.
fn declare<'c>(
    builder: Builder<'c>,
    name: &str,
    model: &Model<'c>,
    (kernel, card): (&Kernel, Card),
    placements: &Placements,
    mut types: Vec<Type<'c>>,
) -> Block<'c> {
    let (has_barrier, buffers) = (
        kernel.has_barrier(),
        shared::declared(builder, model, kernel),
    );
    let alignment = |array| {
        placements
            .get(&array)
            .map_or(ARRAY_ALIGNMENT, |placed| placed.declared_alignment())
    };
    // A written array gets no alignment, though its accesses have theirs. With one, LLVM would merge
    // loads across the gaps between them, where another thread may be writing.
    let pointer = |&(array, written): &(ArrayId, bool)| {
        builder.parse_attr(&match written {
            false => format!(
                "{{llvm.align = {}, llvm.noalias, llvm.readonly}}",
                alignment(array)
            ),
            // LLVM would move its accesses across the barrier, since nothing else could reach it.
            true if has_barrier => "{}".into(),
            true => "{llvm.noalias}".into(),
        })
    };
    let mut argument_attributes = Vec::from_iter(kernel.arrays.iter().map(pointer));
    argument_attributes.resize(types.len(), builder.parse_attr("{}"));
    let aligned = builder.parse_attr(&format!("{{llvm.align = {VECTOR_BYTES}}}"));
    let rewrites =
        (kernel.statements.iter()).filter_map(|id| model.statements[id.0].string(REWRITTEN_BY));
    let mut chosen_by = Vec::from_iter(rewrites.chain(kernel.chosen_by.iter().copied()));
    chosen_by.dedup();
    let function = builder
        .op("gpu.func")
        .string("sym_name", name)
        .attr(
            "function_type",
            builder.type_attr(builder.function_type(&types, &[])),
        )
        .attr("arg_attrs", builder.array_attr(&argument_attributes))
        .attr(
            "workgroup_attributions",
            builder.i64_attr(buffers.len() as i64),
        )
        .attr(
            "workgroup_attrib_attrs",
            builder.array_attr(&vec![aligned; buffers.len()]),
        )
        .attr(
            "known_block_size",
            builder.i32_array_attr(&[kernel.threads.cast_signed(), 1, 1]),
        )
        .flag("gpu.kernel", true)
        .string("polyacc.strategy", &kernel.strategy)
        .string("polyacc.chosen_by", &chosen_by.join(","))
        .regions(1)
        .build();
    if let count @ 1.. = kernel.tensor_maps.len() {
        let bytes = builder.i64_attr(count as i64 * TENSOR_MAP_BYTES);
        function.set_attr("polyacc.tensor_map_bytes", bytes);
    }
    if !kernel.shared.is_empty() {
        // Left to itself, ptxas would spill tiles from registers to fit more.
        let blocks = kernel.blocks_per_sm(&card).cast_signed();
        function.set_attr("nvvm.minctasm", builder.i32_attr(blocks));
        // LLVM would move a load from a declared buffer out of its guard, to where another thread
        // may be writing. This attribute forbids that, and no sanitizer pass runs to act on it.
        function.set_attr("passthrough", builder.parse_attr(r#"["sanitize_thread"]"#));
    }
    types.extend(buffers);
    function.append_block(0, &types)
}

fn hardware_id<'c>(scope: &Scope<'c>, name: &str) -> Value<'c> {
    let builder = scope.builder;
    let id = builder
        .op(name)
        .attr("dimension", builder.parse_attr("#gpu<dim x>"));
    builder.int_cast(id.value(builder.index_type()), scope.ty)
}
