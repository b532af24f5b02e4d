//! Upstream's lowering of host code.

use crate::obstacles::Stuck;
use polyacc_dialects::prelude::*;

const CAST: &str = "builtin.unrealized_conversion_cast";

/// Takes host code to the LLVM dialect. Only upstream's passes run, so it also gives the reference
/// for a program's meaning.
pub fn lower_as_stock(module: Op) -> Result<(), Failed> {
    module.run_pipeline(&stock_pipeline())?;
    // Upstream gives that flag to a memref's address arithmetic, which a negative stride then makes poison.
    module.drop_nuw();
    Ok(())
}

fn stock_pipeline() -> String {
    [
        "convert-linalg-to-loops",
        "convert-bufferization-to-memref",
        "func.func(lower-vector-mask,lower-vector-multi-reduction)",
        // Unrolled transfers need no buffer, which in a loop would grow the stack.
        "convert-vector-to-scf{full-unroll}",
        "expand-realloc",
        "memref-expand",
        "expand-strided-metadata",
        "affine-expand-index-ops",
        "lower-affine",
        "convert-complex-to-standard",
        "math-expand-ops{ops=clampf}",
        "convert-math-to-funcs",
        "convert-scf-to-cf",
        "convert-vector-to-llvm",
        "convert-math-to-llvm{approximate-log1p=false}",
        "convert-math-to-libm",
        "convert-to-llvm",
        "reconcile-unrealized-casts",
    ]
    .join(",")
}

/// The first operation inside `root` that is in none of `dialects`. A cast is only a symptom, so
/// it is blamed last.
pub(crate) fn first_unlowered<'c>(root: Op<'c>, dialects: &[&str]) -> Option<Op<'c>> {
    let inside = root.walk().into_iter().skip(1);
    inside
        .filter(|op| !dialects.contains(&op.dialect()))
        .min_by_key(|op| op.is(CAST))
}

/// Takes a module to the LLVM dialect.
pub(super) fn lower(module: Op) -> Result<(), Stuck> {
    lower_as_stock(module)?;
    let Some(op) = first_unlowered(module, &["llvm", "omp"]) else {
        return Ok(());
    };
    let reason = match op.name() {
        CAST | "func.func" => "it uses a type that has no lowering to LLVM".into(),
        name => format!("`{name}` has no lowering to LLVM"),
    };
    Err(Stuck::At(op, reason))
}
