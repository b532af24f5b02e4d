//! The buffers that stay on the device whole: constants, and in a `NAME_device` some others too.
//!
//! A copy from or to the host's buffer would make the call wait, and so break a stream capture.

use crate::device_entry::{host_users, is_host_version};
use crate::operations::as_memory_op;
use crate::to_gpu::fallback;
use crate::{functions, views};
use polyacc_dialects::ir::{is_identity, shape};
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
    let is_offloaded = |op: Op| op.is("polyacc.scop") && !fallback::is_marked(op);
    let never_runs = |op: Op| (op.ancestors()).any(|op| is_offloaded(op) || is_host_version(op));
    if !MemRefType::try_from(buffer.ty()).is_ok_and(is_identity) {
        return None;
    }
    match source.name() {
        "memref.get_global" => global_kind(source, never_runs),
        "memref.alloc" | "memref.alloca" => {
            let is_harmless = |op: Op| {
                matches!(
                    op.name(),
                    "func.return" | "memref.dealloc" | "memref.extract_aligned_pointer_as_index"
                ) && !is_dereferenced(op)
                    || never_runs(op)
            };
            host_users(buffer, &is_harmless)
                .is_empty()
                .then_some(Kind::Local)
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
    if is_constant(source.result(0)) {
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

/// Whether `memref` shows a global that never changes.
pub(crate) fn is_constant(memref: Value) -> bool {
    let source = views::owner(memref)
        .defining_op()
        .filter(|op| op.is("memref.get_global"));
    (source.and_then(|op| functions::resolve(op, "name"))).is_some_and(|op| op.has_attr("constant"))
}

/// The uses of constant arrays that a session may be given, and whether each is handed to other code.
pub(crate) fn constants(module: Op<'_>) -> Vec<(Op<'_>, bool)> {
    let of = |op: Op<'_>| {
        let array = op.result(0);
        let ty = MemRefType::try_from(array.ty()).ok();
        ty.filter(|&ty| ty.rank() > 0 && is_identity(ty) && is_constant(array))?;
        let is_handed_on = !host_users(array, &|user| as_memory_op(user).is_some()).is_empty();
        let is_touched = |user: &Op| user.dialect() == "polyacc" || views::is_base(*user);
        (is_handed_on || views::final_users(array).iter().any(is_touched)).then_some(is_handed_on)
    };
    let uses = module.find_all("memref.get_global").into_iter();
    uses.filter_map(|op| Some((op, of(op)?))).collect()
}

/// Marks the sessions that may read a constant.
pub(crate) fn mark_constants<'c>(context: &'c Context, module: Op<'c>) {
    let is_any_handed_on = constants(module)
        .iter()
        .any(|&(_, is_handed_on)| is_handed_on);
    for touch in module.find_all("polyacc.touch") {
        let (array, source) = (
            touch.operand(1),
            views::owner(touch.operand(1)).defining_op(),
        );
        let is_known = source.is_some_and(|op| {
            op.dialect() == "memref" && op.operands().iter().all(|own| own.ty().is_index())
        });
        let may_be_constant = if is_known {
            is_constant(array)
        } else {
            is_any_handed_on
        };
        let is_array = shape(array.ty()).is_some_and(|sizes| !sizes.is_empty());
        if let Some(open) = touch.operand(0).defining_op()
            && may_be_constant
            && is_array
            && !touch.has_attr("written")
        {
            open.set_attr("constants", Attribute::unit(context));
        }
    }
}
