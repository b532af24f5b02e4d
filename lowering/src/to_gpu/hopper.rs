//! TMA, mbarriers and `wgmma`.
//!
//! They are written as PTX, which is what `nvvm`'s operations for most of them become too. A fence and its
//! `wgmma`s are one piece, so that LLVM cannot put a move of a sum between them.

use super::memory::Memory;
use crate::emit::advance;
use crate::emit::integers::Scope;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::Precision;
use polyacc_polyhedral::code::{Address, Expr, Register};
use polyacc_polyhedral::gpu::{Hopper, MBARRIER_BYTES, SWIZZLE};

/// The size of a `CUtensorMap`.
pub(super) const TENSOR_MAP_BYTES: i64 = 128;
/// A row of a swizzled tile, and the steps of one `wgmma`.
const ROW_BYTES: i64 = 2 * SWIZZLE;
const STEPS: i64 = 16;

/// Where a kernel's mbarriers are in shared memory, and its tensor maps among its parameters.
#[derive(Clone, Copy)]
pub(super) struct Pointers<'c> {
    pub mbarriers: Value<'c>,
    pub maps: Value<'c>,
}

pub(super) fn emit<'c>(
    scope: &mut Scope<'c>,
    memory: &Memory<'_, 'c>,
    Pointers { mbarriers, maps }: Pointers<'c>,
    operation: &Hopper,
) {
    let builder = scope.builder;
    let word = |scope: &mut Scope<'c>, expr: &Expr| {
        builder.int_cast(scope.value(expr), builder.int_type(32))
    };
    let mbarrier = |scope: &mut Scope<'c>, number: &Expr| {
        let offset = word(scope, &(number.clone() * MBARRIER_BYTES));
        builder.addi(integer(builder, mbarriers, 32), offset)
    };
    let run = |text: &str, operands: &[Value<'c>]| drop(ptx(builder, text, &[], operands));
    let with_sums = |text: &str, sums: &[Register], operands: &[Value<'c>]| {
        let values = Vec::from_iter(sums.iter().map(|&sum| memory.get(builder, sum)));
        memory.set_all(builder, sums, ptx(builder, text, &values, operands));
    };
    match operation {
        Hopper::Initialise(arrivals) => {
            for (number, count) in (0..).zip(arrivals) {
                let text = format!("mbarrier.init.shared::cta.b64 [$0], {count};");
                run(&text, &[mbarrier(scope, &number.into())]);
            }
            run("fence.proxy.async.shared::cta;", &[]);
        }
        Hopper::Wait {
            mbarrier: number,
            parity,
        } => run(
            "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; @!done bra again; }",
            &[mbarrier(scope, number), word(scope, parity)],
        ),
        Hopper::Expect(number, bytes) => run(
            &format!("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], {bytes};"),
            &[mbarrier(scope, number)],
        ),
        Hopper::Arrive(number, unless) => run(
            "{ .reg .pred arrives; setp.eq.b32 arrives, $1, 0; @arrives mbarrier.arrive.shared::cta.b64 _, [$0]; }",
            &[mbarrier(scope, number), word(scope, unless)],
        ),
        Hopper::Copy {
            map,
            from,
            to,
            mbarrier: number,
        } => {
            let offset = builder.const_i64(*map as i64 * TENSOR_MAP_BYTES);
            let mut operands = vec![
                integer(builder, memory.pointer(scope, to), 32),
                mbarrier(scope, number),
                advance(builder, maps, offset, builder.int_type(8)),
            ];
            operands.extend(from.indices().iter().rev().map(|index| word(scope, index)));
            let (rank, corner) = (from.indices().len(), placeholders(3..operands.len()));
            let text = format!(
                "cp.async.bulk.tensor.{rank}d.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$2, {{{corner}}}], [$1];"
            );
            run(&text, &operands);
        }
        Hopper::Multiply {
            precision,
            operands,
            sums,
        } => {
            let mut descriptors = Vec::new();
            for first in (0..SWIZZLE).step_by(STEPS as usize) {
                descriptors.extend(
                    operands
                        .iter()
                        .map(|operand| descriptor(scope, memory, operand, first)),
                );
            }
            with_sums(
                &products(*precision, operands, sums.len()),
                sums,
                &descriptors,
            );
            builder.op("nvvm.wgmma.commit.group.sync.aligned").build();
            let wait = builder.op("nvvm.wgmma.wait.group.sync.aligned");
            wait.attr("group", builder.i64_attr(1)).build();
        }
        Hopper::Finish(sums) => with_sums("wgmma.wait_group.sync.aligned 0;", sums, &[]),
        Hopper::Registers(count, is_more) => {
            let change = if *is_more { "inc" } else { "dec" };
            run(
                &format!("setmaxnreg.{change}.sync.aligned.u32 {count};"),
                &[],
            );
        }
    }
}

/// A fence and a tile's `wgmma`s. The sums come first, both as results and as operands, and then the descriptors.
fn products(precision: Precision, operands: &[(Address, bool); 2], sums: usize) -> String {
    let ty = if precision == Precision::Brain {
        "bf16"
    } else {
        "f16"
    };
    let [left, right] = [0, 1].map(|side| u8::from(operands[side].1));
    let each = (0..(SWIZZLE / STEPS) as usize).map(|number| {
        let first = 2 * (sums + number);
        format!(
            " wgmma.mma_async.sync.aligned.m64n{}k{STEPS}.f32.{ty}.{ty} {{{}}}, {}, adds, 1, 1, {left}, {right};",
            2 * sums,
            placeholders(0..sums),
            placeholders(first..first + 2),
        )
    });
    let each = String::from_iter(each);
    format!("{{ .reg .pred adds; setp.eq.b32 adds, 0, 0; wgmma.fence.sync.aligned;{each} }}")
}

/// PTX's matrix descriptor for the steps from `first` of a tile with the 128-byte swizzle. Its fields count
/// 16 bytes: the start, the distance between boxes, and that between groups of 8 rows.
fn descriptor<'c>(
    scope: &mut Scope<'c>,
    memory: &Memory<'_, 'c>,
    (start, is_transposed): &(Address, bool),
    first: i64,
) -> Value<'c> {
    const SWIZZLE_MODE: i64 = 1 << 62;
    let builder = scope.builder;
    let start = integer(builder, memory.pointer(scope, start), 32);
    let start = builder.andi(
        builder.shrui(start, builder.const_i32(4)),
        builder.const_i32(0x3fff),
    );
    let (step_bytes, box_bytes) = match is_transposed {
        true => (ROW_BYTES, SWIZZLE * ROW_BYTES),
        false => (2, 16),
    };
    let low = builder.const_i32((((box_bytes / 16) << 16) + first * step_bytes / 16) as i32);
    let low = builder.int_cast(builder.addi(start, low), builder.int_type(64));
    builder.ori(
        low,
        builder.const_i64(SWIZZLE_MODE + ((8 * ROW_BYTES / 16) << 32)),
    )
}

fn integer<'c>(builder: Builder<'c>, pointer: Value<'c>, bits: u32) -> Value<'c> {
    let cast = builder.op("llvm.ptrtoint").operands(&[pointer]);
    cast.value(builder.int_type(bits))
}

/// `$2, $3, $4`
fn placeholders(numbers: std::ops::Range<usize>) -> String {
    Vec::from_iter(numbers.map(|number| format!("${number}"))).join(", ")
}

/// Instructions that keep their place among accesses to memory. Returns the new values of the f32s that are `updated`.
fn ptx<'c>(
    builder: Builder<'c>,
    text: &str,
    updated: &[Value<'c>],
    operands: &[Value<'c>],
) -> Vec<Value<'c>> {
    let class = |operand: &Value<'c>| match operand.ty() == builder.int_type(32) {
        true => "r".to_owned(),
        false => "l".to_owned(),
    };
    let constraints = (updated.iter().map(|_| "=f".to_owned()))
        .chain((0..updated.len()).map(|number| number.to_string()))
        .chain(operands.iter().map(class))
        .chain(["~{memory}".to_owned()]);
    let op = (builder
        .op("llvm.inline_asm")
        .operands(updated)
        .operands(operands))
    .string("asm_string", text)
    .string("constraints", &Vec::from_iter(constraints).join(","))
    .flag("has_side_effects", true);
    match updated {
        [] => {
            op.build();
            Vec::new()
        }
        [first, ..] => super::warp::fields(builder, op, first.ty(), updated.len()),
    }
}
