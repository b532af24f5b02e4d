//! The operations of a parallel reduction: identities, combining, shuffles and atomics.

use crate::operations::scalar_bits;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::gpu::WARP;
use polyacc_polyhedral::{Operator, Order};

/// An ordering of LLVM's atomics.
const MONOTONIC: i64 = 2;

fn bits(ty: Type) -> u32 {
    scalar_bits(ty).expect("the model has only scalars that kernels compute with")
}

/// The value that changes nothing when it is combined with another.
pub(crate) fn identity<'c>(builder: Builder<'c>, operator: Operator, ty: Type<'c>) -> Value<'c> {
    if ty.is_float() {
        let value = match operator {
            Operator::Multiply => 1.0,
            Operator::Min(Order::NanLoses) | Operator::Max(Order::NanLoses) => f64::NAN,
            Operator::Min(_) => f64::INFINITY,
            Operator::Max(_) => f64::NEG_INFINITY,
            // Adding +0 would turn a sum of -0 into +0.
            _ => -0.0,
        };
        return builder.const_float(ty, value);
    }
    let lowest = i64::MIN >> (64 - bits(ty));
    let value = match operator {
        Operator::Multiply => 1,
        Operator::Min(Order::Signed) => !lowest,
        Operator::Max(Order::Signed) => lowest,
        Operator::And | Operator::Min(_) => -1,
        Operator::Add | Operator::Or | Operator::Xor | Operator::Max(_) => 0,
    };
    builder.const_int(ty, value)
}

pub(crate) fn combine<'c>(
    builder: Builder<'c>,
    operator: Operator,
    total: Value<'c>,
    term: Value<'c>,
) -> Value<'c> {
    let replaced_if = |predicate| builder.select(builder.cmpf(predicate, term, total), term, total);
    let name = match operator {
        Operator::Add if total.ty().is_float() => "arith.addf",
        Operator::Add => "arith.addi",
        Operator::Multiply if total.ty().is_float() => "arith.mulf",
        Operator::Multiply => "arith.muli",
        Operator::And => "arith.andi",
        Operator::Or => "arith.ori",
        Operator::Xor => "arith.xori",
        Operator::Min(Order::Signed) => "arith.minsi",
        Operator::Max(Order::Signed) => "arith.maxsi",
        Operator::Min(Order::Unsigned) => "arith.minui",
        Operator::Max(Order::Unsigned) => "arith.maxui",
        Operator::Min(Order::NanWins) => "arith.minimumf",
        Operator::Max(Order::NanWins) => "arith.maximumf",
        Operator::Min(Order::NanLoses) => "arith.minnumf",
        Operator::Max(Order::NanLoses) => "arith.maxnumf",
        Operator::Min(Order::Incumbent) => return replaced_if(FloatCompare::Olt),
        Operator::Max(Order::Incumbent) => return replaced_if(FloatCompare::Ogt),
    };
    builder.binary(name, total, term)
}

/// Calls `write` with the combination, unless that is `total` again: the source may not have written
/// it. A `term` that is the identity would still change the bits of a NaN.
pub(crate) fn combine_if_changed<'c>(
    builder: Builder<'c>,
    operator: Operator,
    [total, term]: [Value<'c>; 2],
    write: impl FnOnce(Builder<'c>, Value<'c>),
) {
    let ty = total.ty();
    let raw = |value| match ty.is_float() {
        true => (builder.op("arith.bitcast").operands(&[value])).value(builder.int_type(bits(ty))),
        false => value,
    };
    let differs = |one, other| builder.cmpi(Compare::Ne, raw(one), raw(other));
    let combined = combine(builder, operator, total, term);
    let has_terms = differs(term, identity(builder, operator, ty));
    let has_changed = builder.andi(has_terms, differs(combined, total));
    builder.if_then(has_changed, |inside| write(inside, combined));
}

/// The `value` of the lane whose number differs in the bits of `mask`. A shuffle moves 32 bits.
pub(crate) fn exchange<'c>(builder: Builder<'c>, value: Value<'c>, mask: u32) -> Value<'c> {
    let (ty, word) = (value.ty(), builder.int_type(32));
    let cast = |name, value: Value<'c>, to| {
        if value.ty() == to {
            value
        } else {
            builder.op(name).operands(&[value]).value(to)
        }
    };
    let shuffle = |part: Value<'c>| {
        let operands = [
            builder.int_cast(part, word),
            builder.const_i32(mask.cast_signed()),
            builder.const_i32(WARP as i32),
        ];
        let op = builder
            .op("gpu.shuffle")
            .operands(&operands)
            .results(&[word, builder.int_type(1)]);
        op.attr("mode", builder.parse_attr("#gpu<shuffle_mode xor>"))
            .build()
            .result(0)
    };
    let raw = cast("arith.bitcast", value, builder.int_type(bits(ty)));
    let moved = if bits(ty) <= 32 {
        builder.int_cast(shuffle(raw), raw.ty())
    } else {
        // As a vector, the halves are the two registers that hold it.
        let pair = Type::vector(&[2], word);
        let halves = builder
            .op("vector.to_elements")
            .operands(&[cast("llvm.bitcast", raw, pair)]);
        let halves = Vec::from_iter(
            halves
                .results(&[word, word])
                .build()
                .results()
                .into_iter()
                .map(shuffle),
        );
        cast(
            "llvm.bitcast",
            builder
                .op("vector.from_elements")
                .operands(&halves)
                .value(pair),
            raw.ty(),
        )
    };
    cast("arith.bitcast", moved, ty)
}

/// The number of the `llvm.atomicrmw` operation, if the hardware has it.
pub(crate) fn atomic_operation(operator: Operator, ty: Type) -> Option<i64> {
    if bits(ty) < 32 {
        return None;
    }
    Some(match operator {
        Operator::Add if ty.is_float() => 11,
        Operator::Add => 1,
        Operator::And => 3,
        Operator::Or => 5,
        Operator::Xor => 6,
        Operator::Max(Order::Signed) => 7,
        Operator::Min(Order::Signed) => 8,
        Operator::Max(Order::Unsigned) => 9,
        Operator::Min(Order::Unsigned) => 10,
        _ => return None,
    })
}

/// A store to an integer that other threads may be storing to.
pub(crate) fn store_atomically<'c>(builder: Builder<'c>, value: Value<'c>, pointer: Value<'c>) {
    let store = builder.op("llvm.store").operands(&[value, pointer]).build();
    make_atomic(builder, store, value.ty());
}

pub(crate) fn load_atomically<'c>(
    builder: Builder<'c>,
    pointer: Value<'c>,
    ty: Type<'c>,
) -> Value<'c> {
    let load = builder
        .op("llvm.load")
        .operands(&[pointer])
        .results(&[ty])
        .build();
    make_atomic(builder, load, ty);
    load.result(0)
}

fn make_atomic<'c>(builder: Builder<'c>, access: Op<'c>, ty: Type<'c>) {
    access.set_attr("ordering", builder.i64_attr(MONOTONIC));
    access.set_attr("alignment", builder.i64_attr((bits(ty) / 8).into()));
}

/// Returns the value that it found, unless that is an f32.
pub(crate) fn combine_atomically<'c>(
    builder: Builder<'c>,
    operator: Operator,
    pointer: Value<'c>,
    term: Value<'c>,
) -> Option<Value<'c>> {
    let operation =
        atomic_operation(operator, term.ty()).expect("the model has only atomics that exist");
    let natively = |builder: Builder<'c>| {
        let op = builder
            .op("llvm.atomicrmw")
            .operands(&[pointer, term])
            .attr("bin_op", builder.i64_attr(operation));
        op.attr("ordering", builder.i64_attr(MONOTONIC))
            .string("syncscope", "device")
            .value(term.ty())
    };
    if !term.ty().is_f32() {
        return Some(natively(builder));
    }
    // The f32 instruction flushes subnormals. Beside a term this large they would be rounded away
    // anyway, and no sum can be one.
    let magnitude = builder.op("math.absf").operands(&[term]).value(term.ty());
    let is_tiny = builder.cmpf(
        FloatCompare::Olt,
        magnitude,
        builder.const_float(term.ty(), 2f64.powi(-100)),
    );
    let exactly = |builder: Builder<'c>| {
        // Zeros are common, and retrying is slow.
        let counts = builder.cmpf(
            FloatCompare::Ogt,
            magnitude,
            builder.const_float(term.ty(), 0.0),
        );
        builder.if_then(counts, |builder| add_by_swapping(builder, pointer, term));
        Vec::new()
    };
    builder.if_else(is_tiny, &[], exactly, |builder| {
        natively(builder);
        Vec::new()
    });
    None
}

/// Adds to an f32 with compare-and-swap. The first attempt guesses that it is 0.
fn add_by_swapping<'c>(builder: Builder<'c>, pointer: Value<'c>, term: Value<'c>) {
    let (word, real) = (builder.int_type(32), term.ty());
    let bitcast =
        |builder: Builder<'c>, value, to| builder.op("arith.bitcast").operands(&[value]).value(to);
    let retry = builder
        .op("scf.while")
        .operands(&[builder.const_i32(0)])
        .results(&[word])
        .regions(2)
        .build();
    let attempt = builder.in_block(retry.append_block(0, &[word]));
    let expected = attempt.block().argument(0);
    let sum = bitcast(
        attempt,
        attempt.addf(bitcast(attempt, expected, real), term),
        word,
    );
    let ordering = builder.i64_attr(MONOTONIC);
    let swap = attempt
        .op("llvm.cmpxchg")
        .operands(&[pointer, expected, sum])
        .string("syncscope", "device");
    let swap = swap
        .attr("success_ordering", ordering)
        .attr("failure_ordering", ordering);
    let outcome = swap.value(builder.parse_type("!llvm.struct<(i32, i1)>"));
    let seen = attempt
        .op("llvm.extractvalue")
        .operands(&[outcome])
        .attr("position", builder.i64_array_attr(&[0]))
        .value(word);
    attempt
        .op("scf.condition")
        .operands(&[attempt.cmpi(Compare::Ne, seen, expected), seen])
        .build();
    let again = builder.in_block(retry.append_block(1, &[word]));
    again.scf_yield(&again.block().arguments());
}
