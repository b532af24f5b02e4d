//! Makes device arithmetic mean what it means on the host, where upstream's lowering does not.

use crate::emit::statement::literal;
use melior::ir::r#type::IntegerType;
use polyacc_dialects::prelude::*;

/// Keeps only `contract` of the fast-math flags. The others would select approximate division
/// and libdevice's `fast` functions.
pub(super) fn forbid_approximations<'c>(context: &'c Context, gpu_module: Op<'c>) {
    let b = Builder::before(context, gpu_module);
    let [none, contract] =
        ["none", "contract"].map(|flag| b.parse_attr(&format!("#arith.fastmath<{flag}>")));
    for op in gpu_module.walk() {
        if let Some(flags) = op
            .attr("fastmath")
            .filter(|&flags| flags != none && flags != contract)
        {
            let flags = flags.to_string();
            let fuses = flags.contains("contract") || flags.contains("<fast>");
            op.set_attr("fastmath", if fuses { contract } else { none });
        }
    }
}

/// Under LLVM, libdevice's `__nv_sqrtf` is `sqrt.approx.f32`. `__nv_fsqrt_rn` rounds correctly.
pub(super) fn round_square_roots<'c>(context: &'c Context, gpu_module: Op<'c>) {
    const APPROXIMATE: &str = "__nv_sqrtf";
    const ROUNDED: &str = "__nv_fsqrt_rn";
    let b = Builder::before(context, gpu_module);
    for op in gpu_module.walk() {
        if op.string("sym_name") == Some(APPROXIMATE) {
            op.set_attr("sym_name", b.string_attr(ROUNDED));
        } else if op
            .symbol("callee")
            .is_some_and(|callee| callee == [APPROXIMATE])
        {
            op.set_attr("callee", b.symbol_attr(ROUNDED, &[]));
        }
    }
}

/// LLVM narrows `sitofp` to the types that its operand comes from and its result goes to. NVPTX then
/// converts a true `i1` to the `bf16` 1, not -1.
pub(super) fn keep_signs_of_booleans<'c>(context: &'c Context, gpu_module: Op<'c>) {
    let ops = gpu_module.walk();
    if !ops
        .iter()
        .flat_map(|op| op.results())
        .any(|result| result.ty().is_bf16())
    {
        return;
    }
    for op in ops.into_iter().filter(|op| op.name() == "arith.sitofp") {
        if let Some(hidden) = hide(Builder::before(context, op), op.operand(0)) {
            op.set_operands(&[hidden]);
        }
    }
}

/// NVPTX turns `n < 64 ? x << n : 0` into PTX's shift, which clamps, but sees only 32 bits of `n`.
pub(super) fn keep_guards_of_shifts<'c>(context: &'c Context, gpu_module: Op<'c>) {
    for op in gpu_module.walk() {
        let is_logical = op.is("arith.shli") || op.is("arith.shrui");
        if is_logical && literal(op.operand(1)).is_none() {
            let (b, amount) = (Builder::before(context, op), op.operand(1));
            if let Some(hidden) = hide(b, amount) {
                op.set_operands(&[op.operand(0), b.int_cast(hidden, amount.ty())]);
            }
        }
    }
}

/// NVPTX converts a float to an `i1` by testing it for zero, which gives the opposite.
pub(super) fn widen_conversions_to_booleans<'c>(context: &'c Context, gpu_module: Op<'c>) {
    for op in gpu_module.walk() {
        let b = Builder::before(context, op);
        if (op.is("arith.fptosi") || op.is("arith.fptoui")) && op.result(0).ty() == b.int_type(1) {
            let wide = b.op(op.name()).operands(&op.operands());
            op.replace_with(&[b.int_cast(wide.value(b.int_type(32)), b.int_type(1))]);
        }
    }
}

/// An integer in 32 or 64 bits, behind a `mov` that LLVM cannot see through and ptxas removes.
fn hide<'c>(b: Builder<'c>, value: Value<'c>) -> Option<Value<'c>> {
    let width = IntegerType::try_from(value.ty()).map(|ty| ty.width()).ok();
    let (mov, constraints, width) = match width.or(value.ty().is_index().then_some(64))? {
        ..=32 => ("mov.b32 $0, $1;", "=r,r", 32),
        33..=64 => ("mov.b64 $0, $1;", "=l,l", 64),
        _ => return None,
    };
    let hidden = b
        .op("llvm.inline_asm")
        .operands(&[b.int_cast(value, b.int_type(width))])
        .attr("asm_string", b.string_attr(mov))
        .attr("constraints", b.string_attr(constraints));
    Some(hidden.value(b.int_type(width)))
}

/// Lowers `math.isnormal`, which no upstream pass does. It serves host code too.
pub(crate) fn lower_is_normal<'c>(context: &'c Context, root: Op<'c>) {
    /// `fcNormal` of `llvm.is.fpclass`.
    const NORMAL: i32 = 0x108;
    for op in root.find_all("math.isnormal") {
        let b = Builder::before(context, op);
        let test = b.op("llvm.intr.is.fpclass").operands(&op.operands());
        op.replace_with(&[test
            .attr("bit", b.i32_attr(NORMAL))
            .value(op.result(0).ty())]);
    }
}

/// Expands the integer powers that libdevice lacks: it has only a float to an `i32`.
pub(super) fn expand_powers<'c>(context: &'c Context, gpu_module: Op<'c>) {
    for op in gpu_module.walk() {
        let is_float = match op.name() {
            "math.fpowi" => true,
            "math.ipowi" => false,
            _ => continue,
        };
        let b = Builder::before(context, op);
        let (base, exponent) = (op.operand(0), op.operand(1));
        let width = match IntegerType::try_from(exponent.ty()) {
            Ok(ty) => ty.width(),
            Err(_) if exponent.ty().is_index() => 64,
            Err(_) => continue,
        };
        if is_float && width <= 32 {
            op.set_operands(&[base, b.int_cast(exponent, b.int_type(32))]);
        } else {
            let exponent = b.int_cast(exponent, b.int_type(width.max(64)));
            let power = if is_float { float_power } else { integer_power };
            op.replace_with(&[power(b, base, exponent)]);
        }
    }
}

fn float_power<'c>(b: Builder<'c>, base: Value<'c>, exponent: Value<'c>) -> Value<'c> {
    let one = b.const_float(base.ty(), 1.0);
    let power = square_and_multiply(b, "arith.mulf", one, base, exponent);
    b.select(is_negative(b, exponent), b.divf(one, power), power)
}

fn integer_power<'c>(b: Builder<'c>, base: Value<'c>, exponent: Value<'c>) -> Value<'c> {
    let [minus_one, zero, one] = [-1, 0, 1].map(|value| b.const_int(base.ty(), value));
    let power = square_and_multiply(b, "arith.muli", one, base, exponent);
    // A reciprocal rounds to zero, except those of 1 and -1, which are themselves.
    let is_unit = b.ori(
        b.cmpi(Compare::Eq, base, one),
        b.cmpi(Compare::Eq, base, minus_one),
    );
    b.select(
        is_negative(b, exponent),
        b.select(is_unit, power, zero),
        power,
    )
}

fn is_negative<'c>(b: Builder<'c>, value: Value<'c>) -> Value<'c> {
    b.cmpi(Compare::Slt, value, b.const_int(value.ty(), 0))
}

/// `base` to the absolute value of `exponent`.
fn square_and_multiply<'c>(
    b: Builder<'c>,
    multiply: &str,
    unit: Value<'c>,
    base: Value<'c>,
    exponent: Value<'c>,
) -> Value<'c> {
    let ty = exponent.ty();
    let [zero, one] = [0, 1].map(|value| b.const_int(ty, value));
    let leading_zeros = |value| b.op("math.ctlz").operands(&[value]).value(ty);
    let magnitude = b.select(is_negative(b, exponent), b.subi(zero, exponent), exponent);
    let bits = b.subi(leading_zeros(zero), leading_zeros(magnitude));
    b.for_carrying(zero, bits, one, &[unit, base], |b, bit, carried| {
        let (power, square) = (carried[0], carried[1]);
        let is_set = b.int_cast(b.shrui(magnitude, bit), b.int_type(1));
        let power = b.select(is_set, b.binary(multiply, power, square), power);
        vec![power, b.binary(multiply, square, square)]
    })[0]
}
