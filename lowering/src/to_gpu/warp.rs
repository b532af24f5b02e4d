//! The instructions that `gpu` has no operation for: tensor cores and asynchronous copies.

use polyacc_dialects::OpBuilder;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::Precision;
use polyacc_polyhedral::gpu::MmaShape;

/// Calls one of LLVM's NVVM intrinsics, which returns `count` values of type `ty`. The `nvvm` dialect
/// lacks the f64 shapes of sm_90.
fn intrinsic<'c>(
    builder: Builder<'c>,
    name: &str,
    operands: &[Value<'c>],
    ty: Type<'c>,
    count: usize,
) -> Vec<Value<'c>> {
    fields(builder, call(builder, name, operands), ty, count)
}

fn call<'c>(builder: Builder<'c>, name: &str, operands: &[Value<'c>]) -> OpBuilder<'c, 'static> {
    let call = builder.op("llvm.call_intrinsic").segments(&[operands, &[]]);
    call.string("intrin", &format!("llvm.nvvm.{name}"))
        .attr("op_bundle_sizes", builder.i32_array_attr(&[]))
}

/// Builds `op`, whose result is a struct of `count` values of type `ty`, and returns those.
pub(super) fn fields<'c>(
    builder: Builder<'c>,
    op: OpBuilder<'c, '_>,
    ty: Type<'c>,
    count: usize,
) -> Vec<Value<'c>> {
    let fields = vec![ty.to_string(); count].join(", ");
    let all = op.value(builder.parse_type(&format!("!llvm.struct<({fields})>")));
    let field = |position| {
        let op = builder.op("llvm.extractvalue").operands(&[all]);
        op.attr("position", builder.i64_array_attr(&[position]))
            .value(ty)
    };
    (0..count as i64).map(field).collect()
}

/// The new `sums`. `operands` are the left ones and then the right ones.
pub(super) fn mma<'c>(
    builder: Builder<'c>,
    shape: MmaShape,
    operands: &[Value<'c>],
    sums: &[Value<'c>],
) -> Vec<Value<'c>> {
    let MmaShape {
        precision,
        rows,
        steps,
    } = shape;
    let types = match precision {
        Precision::Double => "f64",
        Precision::Single => "tf32",
        Precision::Half => "f32.f32",
        Precision::Brain => "bf16",
        Precision::Byte => "s8",
    };
    let typed = |&operand: &Value<'c>| match precision {
        Precision::Half => builder
            .op("llvm.bitcast")
            .operands(&[operand])
            .value(builder.parse_type("vector<2xf16>")),
        _ => operand,
    };
    let operands = Vec::from_iter(operands.iter().map(typed).chain(sums.iter().copied()));
    intrinsic(
        builder,
        &format!("mma.m{rows}n8k{steps}.row.col.{types}"),
        &operands,
        sums[0].ty(),
        sums.len(),
    )
}

/// One register with all of `values`, the first in its lowest bits. An f32 is rounded to TF32.
pub(super) fn pack<'c>(builder: Builder<'c>, values: &[Value<'c>]) -> Value<'c> {
    match *values {
        [only] if only.ty().is_f32() => {
            return call(builder, "f2tf32.rna", values).value(builder.int_type(32));
        }
        [only] => return only,
        _ => {}
    }
    let vector = builder.op("vector.from_elements").operands(values);
    let vector = vector.value(Type::vector(&[values.len() as u64], values[0].ty()));
    let cast = builder.op("llvm.bitcast").operands(&[vector]);
    cast.value(builder.int_type(32))
}

pub(super) fn load_matrices<'c>(
    builder: Builder<'c>,
    row: Value<'c>,
    transposed: bool,
) -> Vec<Value<'c>> {
    let name = format!(
        "ldmatrix.sync.aligned.m8n8.x4{}.b16",
        if transposed { ".trans" } else { "" }
    );
    intrinsic(builder, &name, &[row], builder.int_type(32), 4)
}

pub(super) fn copy<'c>(builder: Builder<'c>, from: Value<'c>, to: Value<'c>, bytes: i64) {
    // Only the widest copy can bypass the L1 cache, where nothing would read it again.
    let cache = if bytes == 16 { "cg" } else { "ca" };
    builder
        .op("nvvm.cp.async.shared.global")
        .operands(&[to, from])
        .attr("size", builder.i32_attr(bytes as i32))
        .attr(
            "modifier",
            builder.parse_attr(&format!("#nvvm<load_cache_modifier {cache}>")),
        )
        .build();
}

pub(super) fn commit(builder: Builder) {
    builder.op("nvvm.cp.async.commit.group").build();
}

pub(super) fn wait(builder: Builder, pending: u32) {
    builder
        .op("nvvm.cp.async.wait.group")
        .attr("n", builder.i32_attr(pending.cast_signed()))
        .build();
}
