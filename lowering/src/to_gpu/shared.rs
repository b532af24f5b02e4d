//! Where a kernel's buffers are in shared memory.

use crate::emit::{advance, stored_type};
use crate::scop::Model;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::ArrayId;
use polyacc_polyhedral::gpu::{Kernel, buffer_bytes};

/// What a kernel may declare. It must ask the launch for any more.
const STATIC_BYTES: i64 = 48 << 10;

fn bytes(model: &Model, &(array, length): &(ArrayId, i64)) -> i64 {
    buffer_bytes(length, model.scop.arrays[array.0].element_bytes.into())
}

/// The shared memory that a launch must provide, if the kernel cannot declare its own. Where
/// statements update a declared buffer, LLVM moves loads from it out of their guards whatever the
/// kernel's attributes. That is harmless, but still a race.
pub(super) fn dynamic_bytes(kernel: &Kernel) -> Option<i64> {
    Some(kernel.shared_bytes).filter(|&all| {
        all > STATIC_BYTES || kernel.updates_shared || !kernel.tensor_maps.is_empty()
    })
}

fn workgroup<'c>(builder: Builder<'c>, shape: &str) -> Type<'c> {
    builder.parse_type(&format!("memref<{shape}, #gpu.address_space<workgroup>>"))
}

/// The types of the buffers that the kernel declares. Apart, LLVM can tell that they do not overlap.
pub(super) fn declared<'c>(
    builder: Builder<'c>,
    model: &Model<'c>,
    kernel: &Kernel,
) -> Vec<Type<'c>> {
    let buffer = |buffer @ &(array, _): &(ArrayId, i64)| {
        let length = bytes(model, buffer) / i64::from(model.scop.arrays[array.0].element_bytes);
        workgroup(
            builder,
            &format!(
                "{length}x{}",
                stored_type(builder, model.arrays[array.0].element)
            ),
        )
    };
    match dynamic_bytes(kernel) {
        Some(_) => Vec::new(),
        None => kernel.shared.iter().map(buffer).collect(),
    }
}

/// A pointer to each of [`Kernel::shared`], given the buffers that were [`declared`]. Any that follows is to
/// the mbarriers.
pub(super) fn pointers<'c>(
    builder: Builder<'c>,
    model: &Model<'c>,
    kernel: &Kernel,
    declared: &[Value<'c>],
) -> Vec<Value<'c>> {
    let pointer = |buffer: Value<'c>| {
        let address = builder
            .op("memref.extract_aligned_pointer_as_index")
            .operands(&[buffer]);
        let address = builder.int_cast(address.value(builder.index_type()), builder.int_type(64));
        builder
            .op("llvm.inttoptr")
            .operands(&[address])
            .value(builder.pointer_type(3))
    };
    if dynamic_bytes(kernel).is_none() {
        return declared.iter().copied().map(pointer).collect();
    }
    let start = pointer(
        builder
            .op("gpu.dynamic_shared_memory")
            .value(workgroup(builder, "?xi8")),
    );
    let mut offsets = vec![0];
    for buffer in &kernel.shared {
        offsets.push(offsets[offsets.len() - 1] + bytes(model, buffer));
    }
    offsets.truncate(kernel.shared.len() + usize::from(!kernel.tensor_maps.is_empty()));
    let at = |offset| {
        advance(
            builder,
            start,
            builder.const_i64(offset),
            builder.int_type(8),
        )
    };
    offsets.into_iter().map(at).collect()
}
