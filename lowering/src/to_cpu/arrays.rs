//! The arrays of a CPU program as pointers and strides: the host's in place, and temporaries on the
//! heap.

use crate::emit::integers::Scope;
use crate::emit::{advance, stored_type};
use crate::scop::Model;
use polyacc_dialects::ir::strides;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::cpu::Program;
use polyacc_polyhedral::offload::DeviceArray;

/// Past this, a temporary costs more than the order that it allows is likely to gain.
const MAX_TEMPORARY_BYTES: i64 = 1 << 31;
const CACHE_LINE_BYTES: i64 = 64;

/// One of [`Program::arrays`].
#[derive(Clone)]
pub(super) struct View<'c> {
    /// Of element `[0]...[0]`, which need not exist.
    pub pointer: Value<'c>,
    /// `i64`s, in elements.
    pub strides: Vec<Value<'c>>,
}

/// A view of each array, and the buffers to free afterwards. The session is declined if one of those
/// cannot be had.
pub(super) fn provide<'c>(
    scope: &mut Scope<'c>,
    session: Value<'c>,
    model: &Model<'c>,
    program: &Program,
) -> (Vec<View<'c>>, Vec<Value<'c>>) {
    let mut buffers = Vec::new();
    let views = program.arrays.iter().map(|array| {
        match model.arrays.get(array.id.0).and_then(|buffer| buffer.host) {
            Some(host) => in_place(scope, host, model.arrays[array.id.0].element),
            None => {
                let (view, buffer) = temporary(scope, session, model, array);
                buffers.push(buffer);
                view
            }
        }
    });
    (views.collect(), buffers)
}

/// The aligned address of a memref's buffer, as an `i64`.
fn address<'c>(builder: Builder<'c>, memref: Value<'c>) -> Value<'c> {
    let op = builder.op("memref.extract_aligned_pointer_as_index");
    builder.int_cast(
        op.operands(&[memref]).value(builder.index_type()),
        builder.int_type(64),
    )
}

fn element_at<'c>(
    builder: Builder<'c>,
    address: Value<'c>,
    offset: Value<'c>,
    element: Type<'c>,
) -> Value<'c> {
    let start = builder
        .op("llvm.inttoptr")
        .operands(&[address])
        .value(builder.pointer_type(0));
    advance(builder, start, offset, stored_type(builder, element))
}

fn in_place<'c>(scope: &mut Scope<'c>, host: Value<'c>, element: Type<'c>) -> View<'c> {
    let builder = scope.builder;
    let known = strides(host.ty()).unwrap_or_default();
    let space = MemRefType::try_from(host.ty())
        .ok()
        .and_then(|ty| ty.memory_space());
    let metadata = (builder
        .op("memref.extract_strided_metadata")
        .operands(&[host]))
    .results(&[MemRefType::new(element, &[], None, space).into()])
    .results(&vec![builder.index_type(); 1 + 2 * known.len()])
    .build()
    .results();
    let strides = known
        .iter()
        .zip(&metadata[2 + known.len()..])
        .map(|pair| match pair {
            (Some(stride), _) => scope.constant(*stride),
            (None, &stride) => builder.int_cast(stride, scope.ty),
        });
    let offset = builder.int_cast(metadata[1], builder.int_type(64));
    View {
        pointer: element_at(builder, address(builder, metadata[0]), offset, element),
        strides: strides.collect(),
    }
}

/// A dense array for the box that is touched.
fn temporary<'c>(
    scope: &mut Scope<'c>,
    session: Value<'c>,
    model: &Model<'c>,
    array: &DeviceArray,
) -> (View<'c>, Value<'c>) {
    let builder = scope.builder;
    let element_bytes = i64::from(model.scop.arrays[array.like.0].element_bytes);
    let (zero, too_many) = (
        scope.constant(0),
        scope.constant(MAX_TEMPORARY_BYTES / element_bytes),
    );
    let (mut count, mut offset, mut strides) = (scope.constant(1), zero, Vec::new());
    for (origin, size) in array.touched.origin.iter().zip(&array.touched.sizes).rev() {
        strides.insert(0, count);
        offset = builder.subi(offset, builder.muli(scope.value(origin), count));
        // Saturated, the product cannot wrap.
        let size = builder.minsi(builder.maxsi(scope.value(size), zero), too_many);
        count = builder.minsi(builder.muli(count, size), too_many);
    }
    let fits = builder.cmpi(Compare::Slt, count, too_many);
    let bytes = builder.muli(
        builder.select(fits, count, zero),
        scope.constant(element_bytes),
    );
    let buffer = (builder.op("memref.alloc"))
        .segments(&[&[builder.int_cast(bytes, builder.index_type())], &[]])
        .attr("alignment", builder.i64_attr(CACHE_LINE_BYTES))
        .value(builder.parse_type("memref<?xi8>"));
    let start = address(builder, buffer);
    let exists = builder.andi(fits, builder.cmpi(Compare::Ne, start, zero));
    builder.require(session, exists, "a temporary array is too large");
    let pointer = element_at(builder, start, offset, model.arrays[array.like.0].element);
    (View { pointer, strides }, buffer)
}
