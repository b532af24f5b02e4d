//! The IR that both targets write: integers, control flow, statements and the run condition.

pub(crate) mod checks;
pub(crate) mod control;
pub(crate) mod integers;
pub(crate) mod run_condition;
pub(crate) mod statement;

use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;

/// The type that stands for `element` in the LLVM dialect.
pub(crate) fn stored_type<'c>(builder: Builder<'c>, element: Type<'c>) -> Type<'c> {
    if element.is_index() {
        builder.int_type(64)
    } else {
        element
    }
}

/// The pointer `count` elements after `pointer`, or for a vector of counts a vector of pointers.
pub(crate) fn advance<'c>(
    builder: Builder<'c>,
    pointer: Value<'c>,
    count: Value<'c>,
    element: Type<'c>,
) -> Value<'c> {
    const DYNAMIC_INDEX: i32 = i32::MIN;
    let ty = match count
        .ty()
        .is_vector()
        .then(|| shape(count.ty()))
        .flatten()
        .as_deref()
    {
        Some([Some(lanes)]) => builder.parse_type(&format!("vector<{lanes}x{}>", pointer.ty())),
        _ => pointer.ty(),
    };
    builder
        .op("llvm.getelementptr")
        .operands(&[pointer, count])
        .attr(
            "rawConstantIndices",
            builder.i32_array_attr(&[DYNAMIC_INDEX]),
        )
        .attr("elem_type", builder.type_attr(element))
        .value(ty)
}
