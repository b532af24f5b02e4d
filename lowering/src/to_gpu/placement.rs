//! Lets a program's kernels take the caller's own device arrays in place of padded copies.
//!
//! A SCoP is mapped once. Its kernels get the caller's extents as arguments where they had the
//! copy's, and the runtime repacks any array whose layout they cannot use.

use crate::emit::stored_type;
use crate::options::{Memory, Options};
use crate::scop::Model;
use crate::{device_entry, mirrors, views};
use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::ArrayId;
use polyacc_polyhedral::code::{Address, Code, Expr, Node, Var, walk};
use polyacc_polyhedral::gpu::{Operation, Program, VECTOR_BYTES};
use polyacc_polyhedral::offload::{DeviceArray, ROW_ALIGNMENT};
use std::collections::BTreeMap;

/// What the kernels ask of an array that may be the caller's.
pub(super) struct Placement {
    /// Of its start and of the length of its rows, in bytes.
    pub alignment: i64,
    /// The extents of a copy. Those of the [`DeviceArray`] are now variables, where they may differ.
    pub copy_extents: Vec<Expr>,
}

pub(super) type Placements = BTreeMap<ArrayId, Placement>;

/// Adapts `program` to the arrays that may be on the device already.
pub(super) fn adapt(
    program: &mut Program,
    model: &Model,
    has_device_entry: bool,
    options: &Options,
) -> Placements {
    let is_managed = options.memory == Memory::Managed;
    let mut placements = Placements::new();
    for position in 0..program.arrays.len() {
        let array = &program.arrays[position];
        let host = model.arrays.get(array.id.0).and_then(|own| own.host);
        let may_be_on_device = |&host: &Value| {
            let is_mirrored = |kind| !(array.by_value && kind == mirrors::Kind::Constant);
            let is_kept =
                || device_entry::is_argument(host) || mirrors::kind(host).is_some_and(is_mirrored);
            (has_device_entry && is_kept())
                || (is_managed && !array.by_value && may_be_managed(host))
        };
        let Some(host) = host.filter(may_be_on_device) else {
            continue;
        };
        // To fetch a scalar, the host would have to wait. So kernels get its address, and load it.
        if let array @ DeviceArray { by_value: true, .. } = &mut program.arrays[position] {
            (array.by_value, array.copy_in) = (false, Some(array.touched.clone()));
        }
        let array = &program.arrays[position];
        let shares_extents = |other: &&DeviceArray| {
            other.id == array.id || other.is_double_buffer && other.like == array.id
        };
        let buffers = Vec::from_iter(
            program
                .arrays
                .iter()
                .filter(shares_extents)
                .map(|buffer| buffer.id),
        );

        let sizes = shape(host.ty()).unwrap_or_default();
        let element_bytes = i64::from(model.scop.arrays[array.id.0].element_bytes);
        let is_whole = |size: i64, unit: i64| size.wrapping_mul(element_bytes) % unit == 0;
        // LLVM widens accesses too, where it knows the length of a row.
        let may_be_widened =
            matches!(sizes.last(), Some(&Some(row)) if is_whole(row, VECTOR_BYTES));
        let is_wide = may_be_widened
            || program
                .kernels
                .iter()
                .any(|kernel| has_wide_access(&kernel.body, &buffers));
        let alignment = if is_wide && !options.unaligned {
            VECTOR_BYTES
        } else {
            element_bytes
        };

        let extent = |(dim, copy): (usize, &Expr)| {
            let is_row = dim + 1 == sizes.len();
            let variable = Var::Extent(array.id, dim as u32).into();
            let is_read = program.kernels.iter().any(|kernel| {
                buffers
                    .iter()
                    .any(|&id| kernel.arguments.contains(&Var::Extent(id, dim as u32)))
            });
            match (copy.as_constant(), sizes[dim]) {
                // The caller's array has at least as many rows as are touched.
                _ if dim == 0 && !is_row => copy.clone(),
                _ if !is_read => variable,
                (None, _) => variable,
                (Some(needed), Some(size)) if dim == 0 && needed <= size => copy.clone(),
                // Its own size suits a copy as well, if that is padded and not much larger.
                (Some(needed), Some(size))
                    if (needed..=needed.saturating_mul(2)).contains(&size)
                        && (!is_row || is_whole(size, ROW_ALIGNMENT)) =>
                {
                    size.into()
                }
                // A constant makes for faster kernels, so only an option trades it for fewer repacks.
                _ if is_managed || options.unaligned => variable,
                _ => copy.clone(),
            }
        };
        let extents = Vec::from_iter(array.extents.iter().enumerate().map(extent));
        let for_copy =
            |(new, old): (&Expr, &Expr)| new.as_constant().map_or_else(|| old.clone(), Expr::from);
        let copy_extents = extents.iter().zip(&array.extents).map(for_copy).collect();
        placements.insert(
            array.id,
            Placement {
                alignment,
                copy_extents,
            },
        );
        for buffer in program
            .arrays
            .iter_mut()
            .filter(|other| buffers.contains(&other.id))
        {
            buffer.extents.clone_from(&extents);
        }
    }
    placements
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

fn may_be_managed(host: Value) -> bool {
    let source = views::root(host).defining_op();
    !source.is_some_and(|op| matches!(op.name(), "memref.alloca" | "memref.get_global"))
}

fn has_wide_access(code: &Code<Operation>, arrays: &[ArrayId]) -> bool {
    let is_ours =
        |address: &Address| matches!(address, Address::Global(array, _) if arrays.contains(array));
    let mut found = false;
    walk(code, &mut |node| match node {
        Node::Leaf(Operation::Load(registers, address) | Operation::Store(registers, address)) => {
            found |= registers.len() > 1 && is_ours(address);
        }
        Node::Leaf(Operation::Copy { from, count, .. }) => found |= *count > 1 && is_ours(from),
        _ => {}
    });
    found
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
