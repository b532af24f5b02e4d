//! What memory one operation of host code touches, apart from what it holds.

use crate::functions;
use crate::operations::{MemoryOp, as_memory_op, element_bits};
use crate::raise::math_operation;
use crate::views;
use polyacc_dialects::ir::strides;
use polyacc_dialects::prelude::*;

/// Library functions that read at most their arguments: those of MLIR's runner, and of C for text.
const PRINTERS: &[&str] = &[
    "printF16",
    "printBF16",
    "printF32",
    "printF64",
    "printI64",
    "printU64",
    "printOpen",
    "printClose",
    "printComma",
    "printNewline",
    "printString",
    "printFlops",
    "rtclock",
    "printf",
    "puts",
    "putchar",
];
const ARRAY_PRINTER: &str = "printMemref";

const READERS: &[&str] = &[
    "affine.vector_load",
    "vector.expandload",
    "vector.gather",
    "vector.load",
    "vector.maskedload",
    "vector.transfer_read",
];

pub(super) enum Effect<'c> {
    None,
    Element(MemoryOp<'c>),
    /// Any part of these memrefs, and whether it may write each.
    Whole(Vec<(Value<'c>, bool)>),
    /// Whatever this function of the file does.
    Call(Op<'c>),
    /// Anything, or it lets another thread do so.
    Unknown,
}

pub(super) fn is_memref(value: &Value) -> bool {
    value.ty().is_mem_ref() || value.ty().is_unranked_mem_ref()
}

/// Whether the runtime can be told of a box of `memref`.
pub(super) fn has_known_layout(memref: Value) -> bool {
    let element = MemRefType::try_from(memref.ty()).map(|ty| ty.element());
    element.is_ok_and(|ty| element_bits(ty).is_some()) && strides(memref.ty()).is_some()
}

pub(super) fn of(op: Op<'_>) -> Effect<'_> {
    if let Some(access) = as_memory_op(op) {
        return Effect::Element(access);
    }
    let whole = |is_written: &dyn Fn(usize) -> bool| {
        let operands = op.operands().into_iter().enumerate();
        let arrays = operands.filter(|(_, value)| is_memref(value));
        match Vec::from_iter(arrays.map(|(position, array)| (array, is_written(position)))) {
            none if none.is_empty() => Effect::None,
            arrays => Effect::Whole(arrays),
        }
    };
    match op.name() {
        "func.call" | "llvm.call" => match functions::resolve(op, "callee") {
            Some(callee) if callee.is("func.func") && callee.entry(0).is_some() => {
                Effect::Call(callee)
            }
            Some(callee) if callee.entry(0).is_none() && is_harmless(op, callee) => {
                whole(&|_| false)
            }
            _ => Effect::Unknown,
        },
        "llvm.load" | "llvm.store" if op.operands().last().is_some_and(is_llvms_own) => {
            Effect::None
        }
        "memref.atomic_rmw" | "memref.generic_atomic_rmw" => Effect::Unknown,
        "memref.copy" => whole(&|position| position == 1),
        "affine.for"
        | "affine.if"
        | "affine.parallel"
        | "affine.prefetch"
        | "affine.yield"
        | "func.return"
        | "llvm.alloca"
        | "memref.alloca_scope.return"
        | "memref.dealloc"
        | "memref.dim"
        | "memref.prefetch" => Effect::None,
        name if READERS.contains(&name) => whole(&|_| false),
        _ if views::is_view(op) || op.regions().is_empty() && op.is_pure() => Effect::None,
        _ => match op.dialect() {
            "arith" | "cf" | "complex" | "index" | "math" | "polyacc" | "scf" | "ub" => {
                Effect::None
            }
            "affine" | "bufferization" | "linalg" | "memref" | "vector" => whole(&|_| true),
            _ => Effect::Unknown,
        },
    }
}

fn is_harmless(call: Op, callee: Op) -> bool {
    let name = callee.string("sym_name").unwrap_or_default();
    let is_pointer = |value: &Value| value.ty().to_string().starts_with("!llvm.");
    (PRINTERS.contains(&name)
        || name.starts_with(ARRAY_PRINTER)
        || math_operation(name, call).is_some())
        && (call.operands().into_iter().filter(is_pointer)).all(|pointer| is_llvms_own(&pointer))
}

/// Whether a pointer is to a variable of the LLVM dialect, which no memref shows.
fn is_llvms_own(pointer: &Value) -> bool {
    pointer.defining_op().is_some_and(|op| match op.name() {
        "llvm.alloca" | "llvm.mlir.addressof" => true,
        "llvm.getelementptr" => is_llvms_own(&op.operand(0)),
        _ => false,
    })
}
