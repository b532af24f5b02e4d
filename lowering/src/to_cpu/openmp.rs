//! A parallel loop in the `omp` dialect.

use polyacc_dialects::prelude::*;

/// Runs `body` for each counter from `first` to below `end`. Threads take equal shares of a `balanced`
/// loop, and of any other one iteration at a time.
pub(super) fn parallel_for<'c>(
    builder: Builder<'c>,
    [first, end, step]: [Value<'c>; 3],
    balanced: bool,
    body: impl FnOnce(Builder<'c>, Value<'c>),
) {
    let none: &[Value] = &[];
    let parallel = builder
        .op("omp.parallel")
        .segments(&[none; 6])
        .regions(1)
        .build();
    let threads = builder.in_block(parallel.append_block(0, &[]));
    let kind = if balanced { "static" } else { "dynamic" };
    // The parallel region ends with a barrier of its own.
    let shared = (threads
        .op("omp.wsloop")
        .segments(&[none; 7])
        .flag("nowait", true))
    .attr(
        "schedule_kind",
        builder.parse_attr(&format!("#omp<schedulekind {kind}>")),
    )
    .regions(1)
    .build();
    threads.op("omp.terminator").build();
    let nest = (builder
        .in_block(shared.append_block(0, &[]))
        .op("omp.loop_nest"))
    .operands(&[first, end, step])
    .regions(1)
    .build();
    let inside = builder.in_block(nest.append_block(0, &[first.ty()]));
    body(inside, inside.block().argument(0));
    inside.op("omp.yield").build();
}
