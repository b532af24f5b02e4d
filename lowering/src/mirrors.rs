//! The buffers besides its arguments that a `NAME_device` keeps on the device, whole.
//!
//! A copy from or to the host's buffer would make the call wait, and so break a stream capture.

use crate::device_entry::{is_host_version, is_left_to_kernels};
use crate::views;
use polyacc_dialects::ir::is_identity;
use polyacc_dialects::prelude::*;

/// The attribute of a `polyacc.place` whose array is part of such a buffer. It holds the [`Kind`].
pub(crate) const MARK: &str = "polyacc.mirror";

/// The `POLYACC_MIRROR_…` of the runtime's header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Constant = 0,
    Input = 1,
    Local = 2,
}

/// How the buffer behind `memref` is mirrored, if the SCoPs that are left are offloaded too.
pub(crate) fn kind(memref: Value) -> Option<Kind> {
    let buffer = views::owner(memref);
    let source = buffer.defining_op()?;
    let never_runs =
        |op: Op| (op.ancestors()).any(|op| op.is("polyacc.scop") || is_host_version(op));
    if !MemRefType::try_from(buffer.ty()).is_ok_and(is_identity) {
        return None;
    }
    match source.name() {
        "memref.get_global" => global_kind(source, never_runs),
        "memref.alloc" | "memref.alloca" => {
            let is_harmless = |op: Op| {
                matches!(
                    op.name(),
                    "memref.dealloc" | "memref.extract_aligned_pointer_as_index"
                ) && !is_dereferenced(op)
                    || never_runs(op)
            };
            is_left_to_kernels(buffer, &is_harmless).then_some(Kind::Local)
        }
        _ => None,
    }
}

/// Deallocation compares addresses. Anything else might follow one.
fn is_dereferenced(op: Op) -> bool {
    let mut users = op.results().into_iter().flat_map(Value::users);
    users.any(|user| !user.is("arith.cmpi"))
}

fn global_kind(source: Op, never_runs: impl Fn(Op) -> bool) -> Option<Kind> {
    let name = source.symbol("name")?;
    let function = source.ancestors().find(|op| op.is("func.func"))?;
    let mut symbols = function
        .ancestors()
        .find(|op| op.is("builtin.module"))?
        .body()
        .ops();
    symbols.retain(|op| op.string("sym_name") == name.last().copied());
    if symbols.first()?.has_attr("constant") {
        return Some(Kind::Constant);
    }
    // A graph reads it when it is launched, long after the function's host code has run.
    let may_write = |op: Op| match op.name() {
        "func.call" | "func.call_indirect" | "llvm.call" => !never_runs(op),
        "memref.get_global" if op.symbol("name").as_ref() == Some(&name) => {
            let users = views::final_users(op.result(0));
            users.into_iter().any(|user| match user.dialect() {
                "polyacc" => user.is("polyacc.touch") && user.has_attr("written"),
                _ => !never_runs(user) && !user.is("memref.dim"),
            })
        }
        _ => false,
    };
    (!function.walk().into_iter().any(may_write)).then_some(Kind::Input)
}

/// Marks the places of a function that has a `NAME_device`, once it has no SCoP left.
pub(crate) fn mark<'c>(context: &'c Context, function: Op<'c>) {
    for place in function.find_all("polyacc.place") {
        if let Some(kind) = kind(place.operand(1)) {
            place.set_attr(MARK, Builder::before(context, place).i32_attr(kind as i32));
        }
    }
}
