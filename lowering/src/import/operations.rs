//! What import knows of single operations and types.

use melior::ir::r#type::IntegerType;
use polyacc_dialects::affine::{Expr, Map, Operator};
use polyacc_dialects::prelude::*;

/// A load or a store.
pub(super) struct MemoryOp<'c> {
    pub memref: Value<'c>,
    /// The subscripts, or the operands of the `map` that gives them.
    pub indices: Vec<Value<'c>>,
    pub stored: Option<Value<'c>>,
}

pub(super) fn as_memory_op(op: Op<'_>) -> Option<MemoryOp<'_>> {
    let mut operands = op.operands().into_iter();
    let stored = match op.name() {
        "affine.load" | "memref.load" => None,
        "affine.store" | "memref.store" => operands.next(),
        _ => return None,
    };
    Some(MemoryOp {
        memref: operands.next()?,
        indices: operands.collect(),
        stored,
    })
}

pub(super) fn is_allocation(op: Op) -> bool {
    matches!(op.name(), "memref.alloc" | "memref.alloca")
}

/// Whether `op` is a loop that import does not read.
pub(super) fn is_other_loop(op: Op) -> bool {
    let is_scf_loop = matches!(
        op.name(),
        "scf.for" | "scf.parallel" | "scf.forall" | "scf.while"
    );
    is_scf_loop || op.dialect() == "linalg" && !op.blocks().is_empty()
}

/// Whether `op` evaluates an affine map.
pub(super) fn is_affine_arithmetic(op: Op) -> bool {
    matches!(op.name(), "affine.apply" | "affine.min" | "affine.max")
}

/// Whether a kernel can compute `op` from its operands alone, given that their types are fine.
pub(super) fn is_arithmetic(op: Op) -> bool {
    match op.name() {
        // Upstream lowers it to a function of the host.
        "math.ipowi" => false,
        "llvm.mlir.undef" | "ub.poison" => true,
        _ => matches!(op.dialect(), "arith" | "math") && op.regions().is_empty(),
    }
}

/// Whether `op` depends on its operands alone, and has no effect except perhaps to trap.
pub(super) fn is_function_of_operands(op: Op) -> bool {
    is_arithmetic(op) || op.is_pure() && op.regions().is_empty() && !op.results().is_empty()
}

/// Whether `op` may also run where the source would not run it.
///
/// Upstream's `Pure` is not enough: it covers some operations that divide.
pub(super) fn is_speculatable(op: Op) -> bool {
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
        | "memref.view"
        | "memref.reinterpret_cast"
        | "memref.collapse_shape"
        | "memref.expand_shape" => op.is_pure(),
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
pub(super) fn is_scalar(ty: Type) -> bool {
    match IntegerType::try_from(ty) {
        Ok(integer) => integer.is_signless() && (1..=64).contains(&integer.width()),
        Err(_) => ty.is_index() || ty.is_f16() || ty.is_bf16() || ty.is_f32() || ty.is_f64(),
    }
}

/// The width that an integer type must be extended to, if it is none that arrays can have.
pub(super) fn padded_width(ty: Type) -> Option<u32> {
    let width = IntegerType::try_from(ty).ok()?.width();
    let padded = width.next_power_of_two().max(8);
    (width != 1 && width != padded).then_some(padded)
}
