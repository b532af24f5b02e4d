//! Lets a program's kernels take arrays that are on the device already, as they lie there.
//!
//! A SCoP is mapped once, for padded copies. Its kernels get their extents as arguments where those may
//! differ, and a kernel that loads rows 16 bytes at a time gets a second form that does not. The
//! runtime repacks any array whose layout is still of no use.

use crate::emit::stored_type;
use crate::options::{Memory, Options};
use crate::scop::Model;
use crate::{device_entry, mirrors, views};
use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::ArrayId;
use polyacc_polyhedral::code::{Expr, Var};
use polyacc_polyhedral::gpu::{Kernel, Misalignment, Program, Unaligned, VECTOR_BYTES};
use polyacc_polyhedral::offload::{DeviceArray, ROW_ALIGNMENT};
use std::collections::BTreeMap;

/// How a SCoP's function may be called.
#[derive(Clone, Copy)]
pub(super) struct Callers {
    pub has_device_entry: bool,
    pub is_in_span: bool,
}

/// What the kernels ask of an array that may be on the device already.
#[derive(Debug)]
pub(super) struct Placement {
    /// Of its start, and of the length of its rows unless it is a vector, in bytes.
    pub alignment: i64,
    /// The extents of a copy. Those of the [`DeviceArray`] are now variables, where they may differ.
    pub copy_extents: Vec<Expr>,
    /// The arrays that share its extents, if their rows may be unaligned.
    unaligned: BTreeMap<ArrayId, Unaligned>,
    /// What all kernels allow for.
    allowed: Option<Misalignment>,
}

impl Placement {
    /// The alignment that LLVM may know of. It would widen a load of a vector's last elements to all of that.
    pub fn declared_alignment(&self) -> i64 {
        match self.allowed {
            Some(Misalignment::End) => 1,
            _ => self.alignment,
        }
    }
}

pub(super) type Placements = BTreeMap<ArrayId, Placement>;

/// Adapts `program` to the arrays that may be on the device already.
pub(super) fn adapt(
    program: &mut Program,
    model: &Model,
    callers: Callers,
    options: &Options,
) -> Placements {
    let mut placements = Placements::new();
    for position in 0..program.arrays.len() {
        let array = &program.arrays[position];
        let Some(host) = model.arrays.get(array.id.0).and_then(|own| own.host) else {
            continue;
        };
        let is_placed = may_be_on_device(array, host, callers, options);
        // To fetch a scalar, the host would have to wait. So kernels get its address, and load it.
        if let array @ DeviceArray { by_value: true, .. } = &mut program.arrays[position]
            && is_placed
        {
            (array.by_value, array.copy_in) = (false, Some(array.touched.clone()));
        }
        let array = program.arrays[position].clone();
        let shares_extents = |other: &&DeviceArray| {
            other.id == array.id || other.is_double_buffer && other.like == array.id
        };
        let buffers = Vec::from_iter(
            program
                .arrays
                .iter()
                .filter(shares_extents)
                .map(|own| own.id),
        );
        let any = |test: fn(&Kernel, ArrayId) -> bool| {
            (program.kernels.iter()).any(|kernel| buffers.iter().any(|&id| test(kernel, id)))
        };
        let has_tensor_map = any(|kernel, id| kernel.tensor_maps.iter().any(|map| map.array == id));
        let is_wide = any(Kernel::has_wide_access);

        let sizes = shape(host.ty()).unwrap_or_default();
        let element_bytes = i64::from(model.scop.arrays[array.id.0].element_bytes);
        let row_bytes = sizes
            .last()
            .copied()
            .flatten()
            .map(|row| row.wrapping_mul(element_bytes));
        // LLVM widens accesses too, where it knows the length of a row.
        let is_aligned =
            row_bytes.is_some_and(|bytes| bytes % VECTOR_BYTES == 0) && !options.unaligned;
        let takes_any_rows =
            is_placed && is_wide && !is_aligned && !has_tensor_map && sizes.len() > 1;
        let needs_vectors = has_tensor_map || is_wide && !takes_any_rows;
        let unpadded = array.with_short_rows_unpadded(false);
        let row = |extents: &[Expr]| extents.last().and_then(Expr::as_constant);
        // Even a copy would never be aligned, and that must not slow the accesses to other arrays.
        let is_narrow = takes_any_rows
            && row(&unpadded).is_some_and(|row| row * element_bytes % VECTOR_BYTES != 0);
        let has_second_form = takes_any_rows && !is_narrow;
        let unaligned = |misalignment| {
            let own = Unaligned {
                misalignment,
                like: array.id,
                element_bytes,
            };
            BTreeMap::from_iter(buffers.iter().map(|&id| (id, own)))
        };
        let may_end_early = is_placed && sizes.len() == 1 && !is_aligned;
        let allowed = (is_narrow.then_some(Misalignment::Rows))
            .or(may_end_early.then_some(Misalignment::End));
        if let Some(misalignment) = allowed {
            let is_affected = |kernel: &&mut Kernel| {
                is_narrow || buffers.iter().any(|id| kernel.rounds_up.contains(id))
            };
            (program.kernels.iter_mut().filter(is_affected))
                .for_each(|kernel| kernel.allow_for(&unaligned(misalignment)));
        }

        let mut extents = match needs_vectors || is_aligned {
            true => array.extents.clone(),
            false => array.with_short_rows_unpadded(has_second_form),
        };
        if is_placed {
            let is_read = |dim: usize| {
                let takes =
                    |kernel: &Kernel, id| kernel.arguments.contains(&Var::Extent(id, dim as u32));
                (program.kernels.iter()).any(|kernel| buffers.iter().any(|&id| takes(kernel, id)))
            };
            let copy = extents.clone();
            for (dim, extent) in extents.iter_mut().enumerate() {
                let is_row = dim + 1 == sizes.len();
                match (extent.as_constant(), sizes[dim]) {
                    // An array has at least as many rows as are touched.
                    _ if dim == 0 && !is_row => {}
                    (Some(needed), Some(size)) if is_read(dim) && dim == 0 && needed <= size => {}
                    // Its own size suits a copy as well, if that is padded and not much larger.
                    (Some(needed), Some(size))
                        if is_read(dim)
                            && (needed..=needed.saturating_mul(2)).contains(&size)
                            && (!is_row
                                || size == needed
                                || row_bytes.is_some_and(|bytes| bytes % ROW_ALIGNMENT == 0)) =>
                    {
                        *extent = size.into();
                    }
                    _ => *extent = Var::Extent(array.id, dim as u32).into(),
                }
            }
            let for_copy = |(new, old): (&Expr, Expr)| new.as_constant().map_or(old, Expr::from);
            let placement = Placement {
                alignment: if needs_vectors || is_aligned {
                    VECTOR_BYTES
                } else {
                    element_bytes
                },
                allowed,
                copy_extents: extents.iter().zip(copy).map(for_copy).collect(),
                unaligned: if has_second_form {
                    unaligned(Misalignment::Rows)
                } else {
                    BTreeMap::new()
                },
            };
            placements.insert(array.id, placement);
        }
        for buffer in (program.arrays.iter_mut()).filter(|other| buffers.contains(&other.id)) {
            buffer.extents.clone_from(&extents);
        }
    }
    placements
}

fn may_be_on_device(array: &DeviceArray, host: Value, callers: Callers, options: &Options) -> bool {
    let is_mirrored = |kind| !(array.by_value && kind == mirrors::Kind::Constant);
    let is_kept =
        || device_entry::is_argument(host) || mirrors::kind(host).is_some_and(is_mirrored);
    let source = views::root(host).defining_op();
    let may_be_managed = options.memory == Memory::Managed
        && !source.is_some_and(|op| matches!(op.name(), "memref.alloca" | "memref.get_global"));
    callers.has_device_entry && is_kept()
        || !array.by_value && (callers.is_in_span || may_be_managed || mirrors::is_constant(host))
}

/// The form of `kernel` for unaligned rows, if it needs one, and the arrays whose rows decide.
pub(super) fn second_form(
    kernel: &Kernel,
    placements: &Placements,
) -> Option<(Kernel, Vec<ArrayId>)> {
    let is_wide = |own: &Placement| own.unaligned.keys().any(|&id| kernel.has_wide_access(id));
    let deciding = Vec::from_iter(placements.iter().filter(|(_, own)| is_wide(own)));
    (!deciding.is_empty()).then(|| {
        let mut narrow = kernel.clone();
        narrow.allow_for(
            &deciding
                .iter()
                .flat_map(|(_, own)| own.unaligned.clone())
                .collect(),
        );
        (narrow, deciding.into_iter().map(|(&id, _)| id).collect())
    })
}

/// Whether an array's start and the length of its rows are multiples of the widest access.
pub(super) fn is_aligned<'c>(
    builder: Builder<'c>,
    device: Value<'c>,
    row: Value<'c>,
    element_bytes: u32,
) -> Value<'c> {
    let address = builder
        .op("llvm.ptrtoint")
        .operands(&[device])
        .value(builder.int_type(64));
    let bytes = builder.muli(row, builder.const_i64(element_bytes.into()));
    let rest = builder.andi(
        builder.ori(address, bytes),
        builder.const_i64(VECTOR_BYTES - 1),
    );
    builder.cmpi(Compare::Eq, rest, builder.const_i64(0))
}

/// The values of a kernel's scalars, from what it is `passed`: a value, or the address of one.
pub(super) fn load_scalars<'c>(
    builder: Builder<'c>,
    model: &Model<'c>,
    scalars: &[ArrayId],
    passed: &[Value<'c>],
) -> Vec<Value<'c>> {
    let value = |(id, &passed): (&ArrayId, &Value<'c>)| {
        if passed.ty() != builder.pointer_type(1) {
            return passed;
        }
        let element = stored_type(builder, model.arrays[id.0].element);
        builder.op("llvm.load").operands(&[passed]).value(element)
    };
    scalars.iter().zip(passed).map(value).collect()
}

/// Whether `host` has the extents that are constants in the kernels.
pub(super) fn has_constant_extents<'c>(
    builder: Builder<'c>,
    array: &DeviceArray,
    host: Value<'c>,
) -> Value<'c> {
    let constants = array
        .extents
        .iter()
        .enumerate()
        .filter_map(|(dim, extent)| Some((dim, extent.as_constant()?)));
    constants.fold(builder.const_bool(true), |all, (dim, extent)| {
        let predicate = if dim == 0 { Compare::Sge } else { Compare::Eq };
        builder.andi(
            all,
            builder.cmpi(
                predicate,
                builder.memref_dim(host, dim),
                builder.const_index(extent),
            ),
        )
    })
}
