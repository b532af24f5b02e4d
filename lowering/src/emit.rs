//! The IR that both targets write: integers, control flow, statements and the run condition.

pub(crate) mod checks;
pub(crate) mod control;
pub(crate) mod integers;
pub(crate) mod run_condition;
pub(crate) mod statement;

use polyacc_dialects::prelude::*;

/// The type that stands for `element` in the LLVM dialect.
pub(crate) fn stored_type<'c>(builder: Builder<'c>, element: Type<'c>) -> Type<'c> {
    if element.is_index() {
        builder.int_type(64)
    } else {
        element
    }
}

/// The pointer `count` elements after `pointer`.
pub(crate) fn advance<'c>(
    builder: Builder<'c>,
    pointer: Value<'c>,
    count: Value<'c>,
    element: Type<'c>,
) -> Value<'c> {
    const DYNAMIC_INDEX: i32 = i32::MIN;
    builder
        .op("llvm.getelementptr")
        .operands(&[pointer, count])
        .attr(
            "rawConstantIndices",
            builder.i32_array_attr(&[DYNAMIC_INDEX]),
        )
        .attr("elem_type", builder.type_attr(element))
        .value(pointer.ty())
}
