//! Moving what a loop does not change out of it.

use crate::loops::is_loop;
use crate::operations::{as_memory_op, is_private, is_speculatable};
use crate::{functions, views};
use polyacc_dialects::affine::Expr;
use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;

/// How long a chain of operations [`hoist`] follows.
const MAX_DEPTH: usize = 8;

/// Whether [`hoist`] can make `value` available before `op`.
pub(super) fn is_invariant<'c>(value: Value<'c>, op: Op<'c>) -> bool {
    is_invariant_within(value, op, MAX_DEPTH)
}

fn is_invariant_within<'c>(value: Value<'c>, op: Op<'c>, depth: usize) -> bool {
    let follows = |definition: Op<'c>| {
        let mut operands = definition.operands().into_iter();
        is_speculatable(definition) && operands.all(|each| is_invariant_within(each, op, depth - 1))
    };
    !value.is_defined_in(op) || depth > 0 && value.defining_op().is_some_and(follows)
}

/// Moves the computation of a value that [`is_invariant`] to before `op`.
pub(super) fn hoist<'c>(value: Value<'c>, op: Op<'c>) {
    if let Some(definition) = value.defining_op().filter(|_| value.is_defined_in(op)) {
        for operand in definition.operands() {
            hoist(operand, op);
        }
        definition.move_before(op);
    }
}

/// Takes loads of integers, which may be sizes, out of the loops that cannot change them.
pub(super) fn hoist_loads(function: Op) {
    for load in function.walk() {
        let Some(memref) = fixed_integer(load) else {
            continue;
        };
        let root = views::root(memref);
        let mut stores = views::final_users(root);
        stores.retain(|&user| as_memory_op(user).is_some_and(|access| access.stored.is_some()));
        let is_freed = root.users().iter().any(|user| user.is("memref.dealloc"));
        if !is_constant_global(root) && (!is_private(root) || is_freed) {
            continue;
        }
        let leaves_alone = |&op: &Op| {
            matches!(op.dialect(), "affine" | "scf")
                && !stores.iter().any(|&store| op.contains(store))
                && load.operands().iter().all(|&each| is_invariant(each, op))
        };
        let around = load.ancestors().take_while(leaves_alone);
        if let Some(outermost) = around.filter(|&op| is_loop(op)).last() {
            for operand in load.operands() {
                hoist(operand, outermost);
            }
            load.move_before(outermost);
        }
    }
}

/// The buffer of a load of an integer whose subscripts are constants, and surely in bounds.
fn fixed_integer(load: Op<'_>) -> Option<Value<'_>> {
    let element = as_memory_op(load)?.element;
    let ty = load.results().first()?.ty();
    let mut subscripts = element.subscripts.iter().zip(shape(element.memref.ty())?);
    let is_inside = subscripts.all(|(subscript, size)| {
        let position = match *subscript {
            Expr::Constant(position) => Some(position),
            Expr::Input(at) => element.operands[at].as_constant(),
            Expr::Binary(..) => None,
        };
        (position.zip(size)).is_some_and(|(position, size)| (0..size).contains(&position))
    });
    let is_whole = views::root(element.memref) == element.memref;
    ((ty.is_integer() || ty.is_index()) && is_inside && is_whole).then_some(element.memref)
}

fn is_constant_global(memref: Value) -> bool {
    let look_up = memref.defining_op().filter(|op| op.is("memref.get_global"));
    let global = look_up.and_then(|op| functions::resolve(op, "name"));
    global.is_some_and(|global| global.has_attr("constant"))
}
