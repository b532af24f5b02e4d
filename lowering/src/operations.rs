//! What raise and import know of single operations and types.

use crate::parts;
use crate::views::{self, Element};
use melior::ir::r#type::IntegerType;
use polyacc_dialects::affine::{Expr, Map, Operator};
use polyacc_dialects::prelude::*;

/// A load or a store.
pub(crate) struct MemoryOp<'c> {
    pub element: Element<'c>,
    pub stored: Option<Value<'c>>,
}

pub(crate) fn as_memory_op(op: Op<'_>) -> Option<MemoryOp<'_>> {
    let mut operands = op.operands().into_iter();
    let stored = match op.name() {
        "affine.load" | "memref.load" => None,
        "affine.store" | "memref.store" => operands.next(),
        _ => return None,
    };
    let (memref, operands) = (operands.next()?, Vec::from_iter(operands));
    let subscripts = match op.dialect() {
        "affine" => Map::read(op.attr("map")?)?.results,
        _ => (0..operands.len()).map(Expr::Input).collect(),
    };
    let element = Element {
        memref,
        subscripts,
        operands,
    };
    Some(MemoryOp { element, stored })
}

/// Whether `memref` shows a buffer of the function's own that nothing else can reach.
pub(crate) fn is_private(memref: Value) -> bool {
    let root = views::root(memref);
    let is_plain = |user: Op| match as_memory_op(user) {
        Some(access) => access.stored.is_none_or(|value| !value.ty().is_mem_ref()),
        // The accesses of a SCoP are in its `original` region.
        None => matches!(
            user.name(),
            "memref.dealloc" | "memref.dim" | "polyacc.array"
        ),
    };
    root.defining_op().is_some_and(is_allocation)
        && views::final_users(root).into_iter().all(is_plain)
}

/// The operands of `op` that `affine` requires to be dimensions or symbols.
pub(crate) fn map_operands(op: Op<'_>) -> Vec<Value<'_>> {
    match op.name() {
        "affine.for" => op.operand_segments()[..2].concat(),
        "affine.store" => op.operands().split_off(1),
        "affine.yield" => Vec::new(),
        _ if op.dialect() == "affine" => op.operands(),
        _ => Vec::new(),
    }
}

pub(crate) fn is_allocation(op: Op) -> bool {
    matches!(op.name(), "memref.alloc" | "memref.alloca")
}

pub(crate) fn is_branch(op: Op) -> bool {
    matches!(op.name(), "affine.if" | "scf.if")
}

/// Whether `op` evaluates an affine map.
pub(crate) fn is_affine_arithmetic(op: Op) -> bool {
    matches!(op.name(), "affine.apply" | "affine.min" | "affine.max")
}

/// Whether a kernel can compute `op` from its operands alone, given that their types are fine.
pub(crate) fn is_arithmetic(op: Op) -> bool {
    match op.name() {
        // Upstream lowers it to a function of the host.
        "math.ipowi" => false,
        "llvm.mlir.undef" | "ub.poison" => true,
        _ => matches!(op.dialect(), "arith" | "math") && op.regions().is_empty(),
    }
}

/// Whether `op` depends on its operands alone, and has no effect except perhaps to trap.
pub(crate) fn is_function_of_operands(op: Op) -> bool {
    is_arithmetic(op) || op.is_pure() && op.regions().is_empty() && !op.results().is_empty()
}

/// Whether `op` may also run where the source would not run it.
///
/// Upstream's `Pure` is not enough: it covers some operations that divide.
pub(crate) fn is_speculatable(op: Op) -> bool {
    match op.name() {
        "arith.divsi" | "arith.divui" | "arith.remsi" | "arith.remui" | "arith.floordivsi"
        | "arith.ceildivsi" | "arith.ceildivui" => op
            .operand(1)
            .as_constant()
            .is_some_and(|divisor| divisor > 0),
        "memref.dim"
        | "memref.get_global"
        | "memref.cast"
        | "memref.subview"
        | "memref.transpose"
        | "memref.view"
        | "memref.reinterpret_cast"
        | "memref.collapse_shape"
        | "memref.expand_shape"
        | parts::VIEW => op.is_pure(),
        _ if is_affine_arithmetic(op) => {
            let map = op.attr("map").and_then(Map::read);
            map.is_some_and(|map| !map.results.iter().any(can_trap))
        }
        _ => is_arithmetic(op),
    }
}

fn can_trap(expr: &Expr) -> bool {
    match expr {
        Expr::Constant(_) | Expr::Input(_) => false,
        Expr::Binary(Operator::Add | Operator::Mul, left, right) => {
            can_trap(left) || can_trap(right)
        }
        Expr::Binary(_, left, right) => can_trap(left) || !matches!(**right, Expr::Constant(1..)),
    }
}

/// Whether a statement can compute with values of this type.
pub(crate) fn is_scalar(ty: Type) -> bool {
    match IntegerType::try_from(ty) {
        Ok(integer) => integer.is_signless() && (1..=64).contains(&integer.width()),
        Err(_) => ty.is_index() || ty.is_f16() || ty.is_bf16() || ty.is_f32() || ty.is_f64(),
    }
}

/// The bits of an integer or index type.
pub(crate) fn width(ty: Type) -> Option<u32> {
    let integer = IntegerType::try_from(ty).ok().map(|ty| ty.width());
    integer.or(ty.is_index().then_some(64))
}

/// The bits of an integer, an index, or a float that kernels compute with.
pub(crate) fn scalar_bits(ty: Type) -> Option<u32> {
    match width(ty) {
        None if ty.is_f16() || ty.is_bf16() => Some(16),
        None if ty.is_f32() => Some(32),
        None if ty.is_f64() => Some(64),
        integer => integer,
    }
}

/// The bits of an element that the runtime can copy: a scalar, or one with [`parts`].
pub(crate) fn element_bits(ty: Type) -> Option<u32> {
    (scalar_bits(ty).filter(|bits| (1..=64).contains(bits))).or_else(|| parts::bits(ty))
}

/// The width that an integer type must be extended to, if it is none that arrays can have.
pub(crate) fn padded_width(ty: Type) -> Option<u32> {
    let odd = width(ty).filter(|&width| width > 16 && !width.is_power_of_two());
    odd.map(u32::next_power_of_two)
}
