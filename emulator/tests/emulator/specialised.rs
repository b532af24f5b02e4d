//! A warp-specialised product from `mlir-opt`, with TMA, mbarriers and `wgmma`, and its mistakes.

use crate::harness::{Failure, Gpu, Shape, counters};
use crate::matrices::{encode, known_product};
use crate::tensor_maps::{FLOAT16, Tiling};
use crate::toolchain::{mlir_opt_for, source};
use std::fs;

const COLUMNS: usize = 512;

/// Leaves out the lines whose comment is `dropped`.
fn compile(name: &str, dropped: &str) -> String {
    let text = fs::read_to_string(source("specialised.mlir")).unwrap();
    let kept = (text.lines()).filter(|line| !line.ends_with(&format!(" // {dropped}")));
    let constants = [0, 1, 2, 3, 4, 16, 32, 64, 128, 512, 1024, 16383, 32768]
        .map(|n| format!("%n{n} = arith.constant {n} : i32\n"));
    let stores = (0..64).map(|at| {
        let offset = at / 2 % 2 * 8 * COLUMNS + at / 4 * 8 + at % 2;
        format!(
            "%sum{at} = llvm.extractvalue %last[{at}] : !sums
             %to{at} = llvm.getelementptr %out[{offset}] : (!llvm.ptr<1>) -> !llvm.ptr<1>, f32
             llvm.store %sum{at}, %to{at} : f32, !llvm.ptr<1>\n"
        )
    });
    let body = (Vec::from_iter(kept).join("\n"))
        .replace("@specialised", &format!("@{name}"))
        .replace("CONSTANTS", &constants.concat())
        .replace("STORES", &String::from_iter(stores));
    let module = format!(
        "!sums = !llvm.struct<({})>
         module attributes {{gpu.container_module}} {{ gpu.module @m {{\n{body}\n}} }}",
        ["f32"; 64].join(", ")
    );
    mlir_opt_for("sm_90a", 86, &module, &[])
}

/// Checks the result of a launch that passes.
fn multiply(name: &str, dropped: &str, rows: usize, depth: usize) -> Result<(), Failure> {
    let gpu = Gpu::load(&compile(name, dropped));
    let [a, b, c, sums] = known_product(rows, COLUMNS, depth);
    let [a, b] = [a, b].map(|matrix| gpu.array(&encode(&matrix, "f16")));
    let a = Tiling::matrix(FLOAT16, a.address, [depth, rows], [64, 128], 3).map();
    let b = Tiling::matrix(FLOAT16, b.address, [COLUMNS, depth], [64, 64], 3).map();
    let out = gpu.fresh::<f32>(rows * COLUMNS);
    let shape = Shape {
        grid: [COLUMNS as u32 / 128, rows as u32 / 128, 1],
        block: [384, 1, 1],
        dynamic_shared: 3 << 15,
    };
    gpu.allow_shared(name, shape.dynamic_shared);
    let steps = depth.div_ceil(64) as u64;
    gpu.try_run_wide(name, shape, &[&a.0, &b.0, &[out.address], &[steps]])?;
    let expected = sums.iter().zip(c).map(|(sum, c)| (sum - c) as f32);
    assert!(out.read().into_iter().eq(expected), "{name} is wrong");
    Ok(())
}

#[test]
fn a_ring_of_stages_needs_no_block_barrier() {
    multiply("whole_ring", "nothing", 512, 512).unwrap();
    let (counted, blocks, steps) = (counters("whole_ring"), 16, 8);
    assert_eq!((counted.flops, counted.mma_flops), (2 << 27, 2 << 27));
    let (loaded, stored) = (blocks * steps * 32768, 512 * 512 * 4);
    // Each sector of `c` is stored in two halves.
    assert_eq!(counted.global_sectors, (loaded + 2 * stored) / 32);
    let read = blocks * steps * 2 * (64 + 128) * 64 * 2;
    assert_eq!(counted.shared_requests, (loaded + read) / 128);
    assert_eq!(counted.shared_wavefronts, counted.shared_requests);
}

#[test]
fn the_last_step_is_filled_with_zeros() {
    multiply("ragged_ring", "nothing", 128, 264).unwrap();
}

#[test]
fn each_line_of_synchronisation_is_needed() {
    for (dropped, phrase) in [
        ("full wait", "a bulk copy"),
        ("empty wait", "no wait on its mbarrier lies between"),
        ("group wait", "no `wgmma.wait_group` lies between"),
        ("last wait", "an accumulator is read before"),
        ("fence", "no `wgmma.fence` comes before the first"),
        ("first barrier", "with no barrier between them"),
        ("arrival", "lacks 2 of 2 arrivals"),
        ("last copy", "lacks 0 of 1 arrivals and 8192 bytes"),
        ("decrease", "`setmaxnreg.inc` needs more than the 0"),
    ] {
        let failure = multiply("broken_ring", dropped, 128, 512).expect_err(dropped);
        assert!(failure.message.contains(phrase), "{dropped}: {failure:?}");
    }
}
