//! `NAME_device`, for the functions that [`crate::device_entry`] has marked.
//!
//! `NAME` and `NAME_device` share one body, which takes a `polyacc_call` or null after its other
//! arguments, so the second entry costs no compile time. They are made after upstream's lowering,
//! when a memref is plain numbers and a function can return from anywhere. Until then, calls of two
//! placeholders stand for the extra argument and for such a return.

use crate::device_entry::{MARK, symbol};
use melior::dialect::llvm::r#type::function;
use melior::ir::r#type::FunctionType;
use polyacc_dialects::ir::{complex_part, is_identity, offset, shape, strides};
use polyacc_dialects::prelude::*;
use std::collections::HashMap;

/// The placeholder that returns the `polyacc_call`.
pub(super) const CALL: &str = "polyacc.current_call";
/// The placeholder that leaves the function.
pub(super) const LEAVE: &str = "polyacc.leave";
/// The runtime's functions whose effects last until [`END_CALL`].
pub(super) const MIRROR: &str = "polyacc_mirror";
pub(super) const BIND: &str = "polyacc_bind";
/// After the `polyacc_call` come the address and the dynamic sizes of the buffer for each returned array.
pub(super) const FIRST_RESULT_WORD: usize = 2;
const END_CALL: &str = "polyacc_end_call";

/// The types of the marked functions, which upstream's lowering would lose.
pub(super) struct Entries<'c>(HashMap<&'c str, FunctionType<'c>>);

impl<'c> Entries<'c> {
    pub fn find(module: Op<'c>) -> Result<Self, Failed> {
        let mut marked = module.body().ops();
        marked.retain(|op| op.has_attr(MARK));
        let entry = |op: Op<'c>| {
            // The mark is printable, so it may have been put there by hand.
            let ty = crate::device_entry::plain_type(op)
                .filter(|_| op.is("func.func") && op.entry(0).is_some());
            let ty = ty.ok_or_else(|| op.error(format_args!("this cannot have a `{MARK}`")))?;
            Ok((op.string("sym_name").unwrap_or_default(), ty))
        };
        marked
            .into_iter()
            .map(entry)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// Adds them to the module, which is now in the LLVM dialect.
    pub fn define(&self, context: &'c Context, module: Op<'c>) {
        for function in module.body().ops() {
            function.remove_attr(MARK);
            return_at_placeholders(context, function);
        }
        let mut symbols = module.body().ops().into_iter();
        let mirror = symbols.find(|op| matches!(op.string("sym_name"), Some(MIRROR | BIND)));
        if let Some(b) = mirror.map(|op| Builder::before(context, op)) {
            super::declare(b, END_CALL, b.parse_type("!llvm.func<void (ptr)>"));
        }
        for op in module.body().ops() {
            let name = op.string("sym_name").unwrap_or_default();
            if let Some(&source) = self.0.get(name) {
                let b = Builder::before(context, op);
                let host_entry = b.clone_shell(op, &[]);
                let body = Body::new(b, op, name);
                body.define_host_entry(b, host_entry);
                body.define_device_entry(b, &symbol(name), source);
            }
        }
        for op in module.body().ops() {
            if matches!(op.string("sym_name"), Some(CALL | LEAVE)) {
                op.erase();
            }
        }
    }
}

/// None, one scalar, or a structure of them.
fn result_type(function: Op<'_>) -> Option<Type<'_>> {
    let exits = function.find_all("llvm.return").into_iter();
    exits.flat_map(Op::operands).next().map(Value::ty)
}

/// Returns zeros at each [`LEAVE`], since the call has failed.
fn return_at_placeholders<'c>(context: &'c Context, function: Op<'c>) {
    let (result, calls) = (result_type(function), function.find_all("llvm.call"));
    // Backwards, since what follows each is erased.
    for placeholder in calls.into_iter().rev() {
        if placeholder.symbol("callee").as_deref() == Some(&[LEAVE]) {
            let b = Builder::before(context, placeholder);
            let zero = result.map(|ty| b.op("llvm.mlir.zero").value(ty));
            b.op("llvm.return").operands(zero.as_slice()).build();
            let rest = Vec::from_iter(std::iter::successors(Some(placeholder), |op| op.next()));
            rest.into_iter().rev().for_each(Op::erase);
        }
    }
}

/// The function that both entries call.
struct Body<'c> {
    name: String,
    /// Without the `polyacc_call`.
    inputs: Vec<Type<'c>>,
    result: Option<Type<'c>>,
    has_mirrors: bool,
}

impl<'c> Body<'c> {
    /// Turns `op` into the body.
    fn new(b: Builder<'c>, op: Op<'c>, name: &str) -> Self {
        let body = Self {
            name: format!("polyacc.body.{name}"),
            inputs: Vec::from_iter(op.body().arguments().iter().map(|value| value.ty())),
            result: result_type(op),
            has_mirrors: (op.find_all("llvm.call").iter())
                .any(|call| matches!(call.symbol("callee").as_deref(), Some([MIRROR | BIND]))),
        };
        let call = op.body().add_argument(b.pointer_type(0), op.location());
        let inputs = [&body.inputs[..], &[call.ty()]].concat();
        let result = body.result.unwrap_or_else(|| b.parse_type("!llvm.void"));
        op.set_attr("sym_name", b.string_attr(&body.name));
        op.set_attr(
            "function_type",
            b.type_attr(function(result, &inputs, false)),
        );
        op.set_attr("linkage", b.parse_attr("#llvm.linkage<internal>"));
        for attribute in ["arg_attrs", "res_attrs", "llvm.emit_c_interface"] {
            op.remove_attr(attribute);
        }
        for placeholder in op.find_all("llvm.call") {
            if placeholder.symbol("callee").as_deref() == Some(&[CALL]) {
                placeholder.replace_with(&[call]);
            }
        }
        body
    }

    fn call(&self, b: Builder<'c>, arguments: &[Value<'c>], call: Value<'c>) -> Vec<Value<'c>> {
        let arguments = [arguments, &[call]].concat();
        super::call(b, &self.name, &arguments, self.result.as_slice()).results()
    }

    fn define_host_entry(&self, b: Builder<'c>, entry: Op<'c>) {
        let b = b.in_block(entry.append_block(0, &self.inputs));
        let null = b.op("llvm.mlir.zero").value(b.pointer_type(0));
        let results = self.call(b, &b.block().arguments(), null);
        b.op("llvm.return").operands(&results).build();
    }

    /// `docs/reference/device-memory.md` gives its parameters.
    fn define_device_entry(&self, b: Builder<'c>, name: &str, source: FunctionType<'c>) {
        let (pointer, status_type) = (b.pointer_type(0), b.int_type(32));
        let entry = b
            .op("llvm.func")
            .string("sym_name", name)
            .regions(1)
            .build();
        let b = b.in_block(entry.append_block(0, &[]));
        let parameter = |ty| b.block().add_argument(ty, b.location());

        let mut arguments = Vec::new();
        for ty in (0..source.input_count()).flat_map(|position| source.input(position)) {
            match MemRefType::try_from(ty) {
                Ok(memref) => arguments.extend(descriptor(b, memref, parameter)),
                Err(_) => arguments.push(parameter(self.inputs[arguments.len()])),
            }
        }
        let (mut outputs, mut buffers) = (Vec::new(), Vec::new());
        for (position, ty) in
            (0..source.result_count()).flat_map(|at| Some((at, source.result(at).ok()?)))
        {
            let Some(sizes) = shape(ty) else {
                outputs.push((position, ty, parameter(pointer)));
                continue;
            };
            buffers.push(parameter(pointer));
            buffers.extend(
                sizes
                    .iter()
                    .filter(|size| size.is_none())
                    .map(|_| parameter(b.int_type(64))),
            );
        }
        let stream = parameter(pointer);
        let inputs = Vec::from_iter(b.block().arguments().iter().map(|value| value.ty()));
        entry.set_attr(
            "function_type",
            b.type_attr(function(status_type, &inputs, false)),
        );

        let call_type = b.parse_type("!llvm.struct<(ptr, i32)>");
        let calls = (FIRST_RESULT_WORD + buffers.len()).div_ceil(FIRST_RESULT_WORD);
        let call = b.op("llvm.alloca").operands(&[constant(b, calls as i64)]);
        let call = call
            .attr("elem_type", b.type_attr(call_type))
            .value(pointer);
        store(b, b.op("llvm.mlir.zero").value(call_type), call);
        store(b, stream, call);
        for (position, &word) in (FIRST_RESULT_WORD..).zip(&buffers) {
            store(b, word, super::sessions::slot(b, call, position));
        }
        let results = self.call(b, &arguments, call);
        if self.has_mirrors {
            super::call(b, END_CALL, &[call], &[]);
        }
        let outcome = b.op("llvm.load").operands(&[call]).value(call_type);
        let status = field(b, outcome, 1, status_type);

        let zero = b.op("llvm.mlir.zero").value(status_type);
        let has_succeeded = super::is_equal(b, status, zero);
        for (position, ty, output) in outputs {
            let result = match source.result_count() {
                1 => results[0],
                _ => field(b, results[0], position, lowered(b, ty)),
            };
            // After a failure it goes to the call, which is of no more use and has room.
            let target = b.op("llvm.select").operands(&[has_succeeded, output, call]);
            store(b, result, target.value(pointer));
        }
        b.op("llvm.return").operands(&[status]).build();
    }
}

/// MLIR's arguments for a memref, from a pointer to its first element and what its type leaves open.
fn descriptor<'c>(
    b: Builder<'c>,
    memref: MemRefType<'c>,
    parameter: impl Fn(Type<'c>) -> Value<'c>,
) -> Vec<Value<'c>> {
    let (ty, word) = (memref.into(), b.int_type(64));
    let given = |numbers: Option<Vec<Option<i64>>>| {
        let value = |number: Option<i64>| {
            number.map_or_else(|| parameter(word), |number| constant(b, number))
        };
        Vec::from_iter(numbers.unwrap_or_default().into_iter().map(value))
    };
    let first = parameter(b.pointer_type(0));
    let sizes = given(shape(ty));
    let strides = if is_identity(memref) {
        let mut strides = vec![constant(b, 1); sizes.len()];
        for dimension in (1..sizes.len()).rev() {
            strides[dimension - 1] = b.binary("llvm.mul", strides[dimension], sizes[dimension]);
        }
        strides
    } else {
        given(strides(ty))
    };
    // Code adds a static offset whatever the descriptor says.
    let offset = offset(ty).unwrap_or(0);
    let base = (b
        .op("llvm.getelementptr")
        .operands(&[first, constant(b, offset.wrapping_neg())]))
    .attr("rawConstantIndices", b.i32_array_attr(&[i32::MIN]))
    .attr("elem_type", b.type_attr(lowered(b, memref.element())))
    .value(first.ty());
    [vec![base, base, constant(b, offset)], sizes, strides].concat()
}

/// The type of an element as the LLVM dialect has it.
fn lowered<'c>(b: Builder<'c>, ty: Type<'c>) -> Type<'c> {
    match (complex_part(ty), crate::operations::element_bits(ty)) {
        (Some(part), _) => b.parse_type(&format!("!llvm.struct<({part}, {part})>")),
        (_, Some(bits)) if !ty.is_float() || bits == 8 => b.int_type(bits),
        _ => ty,
    }
}

fn constant<'c>(b: Builder<'c>, value: i64) -> Value<'c> {
    b.op("llvm.mlir.constant")
        .attr("value", b.i64_attr(value))
        .value(b.int_type(64))
}

fn field<'c>(b: Builder<'c>, record: Value<'c>, position: usize, ty: Type<'c>) -> Value<'c> {
    let extract = b.op("llvm.extractvalue").operands(&[record]);
    extract
        .attr("position", b.i64_array_attr(&[position as i64]))
        .value(ty)
}

/// An `i1` fills its byte, as C's `bool` does.
fn store<'c>(b: Builder<'c>, mut value: Value<'c>, address: Value<'c>) {
    if value.ty() == b.int_type(1) {
        value = b.op("llvm.zext").operands(&[value]).value(b.int_type(8));
    }
    b.op("llvm.store").operands(&[value, address]).build();
}
