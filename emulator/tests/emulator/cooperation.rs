//! Shuffles, votes, atomics, asynchronous copies and matrix instructions, on PTX from clang.

use crate::harness::{Gpu, Shape, counters, shape};
use crate::matrices::known_product;
use crate::toolchain::clang;
use std::sync::LazyLock;

static PTX: LazyLock<String> = LazyLock::new(|| clang("cooperation.cu", &[]));

/// Runs a kernel on two arrays of zeros, and gives the first.
fn run(name: &str, shape: Shape, length: usize) -> Vec<u32> {
    let gpu = Gpu::load(&PTX);
    let [out, other] = [(); 2].map(|()| gpu.array(&vec![0; length]));
    gpu.run(name, shape, &[out.address, other.address]);
    out.read()
}

#[test]
fn shuffles_and_votes() {
    for (row, t) in run("shuffles", shape(1, 32), 32 * 8).chunks(8).zip(0u32..) {
        let up = if t % 8 >= 3 { t - 3 } else { t };
        let down = if t % 16 < 13 { t + 3 } else { t };
        assert_eq!(
            row[..4],
            [up, down, t ^ 5, t / 4 * 4 + 1].map(|lane| 100 + lane)
        );
        assert_eq!(
            row[4..],
            [0x4924_9249, 15 << (t / 4 * 4), 120 + t / 16 * 256, 7]
        );
    }
}

#[test]
fn collectives_wait_for_divergent_lanes() {
    let expected = Vec::from_iter((0..32).map(|t| if t % 8 == 7 { 0 } else { 0x7F7F_7F7E }));
    assert_eq!(run("vote_after_divergence", shape(1, 32), 32), expected);
    assert_eq!(
        run("warp_barriers_in_two_branches", shape(1, 32), 16),
        [7; 16]
    );
}

#[test]
fn atomics_in_shared_and_global_memory() {
    let gpu = Gpu::load(&PTX);
    let (bins, total) = (gpu.array(&[0; 10]), gpu.array(&[0f32]));
    gpu.run(
        "histogram",
        Shape {
            dynamic_shared: 40,
            ..shape(50, 100)
        },
        &[bins.address, total.address],
    );
    assert_eq!((bins.read(), total.read()), (vec![500; 10], vec![2500.0]));
}

#[test]
fn a_spin_lock_makes_progress() {
    assert_eq!(run("spin_lock", shape(3, 70), 2), [0, 210]);
}

#[test]
fn one_request_to_several_spaces() {
    assert_eq!(
        run("mixed_spaces", shape(1, 32), 32),
        Vec::from_iter(1..=32)
    );
}

#[test]
fn three_dimensions() {
    let shape = Shape {
        grid: [2, 3, 4],
        block: [5, 3, 3],
        dynamic_shared: 0,
    };
    let expected = Vec::from_iter((0..24 * 45).map(|at| at / 45 * 100 + at % 45 % 32));
    assert_eq!(run("coordinates", shape, 24 * 45), expected);
}

#[test]
fn asynchronous_copies_land_when_awaited() {
    let gpu = Gpu::load(&PTX);
    let (out, input) = (
        gpu.fresh::<u32>(6),
        gpu.array(&[1u32, 2, 3, 4, 5, 0x1234_5678]),
    );
    let poison = out.read()[0];
    gpu.run("copy_groups", shape(1, 1), &[out.address, input.address]);
    assert_eq!(out.read(), [poison, 4, poison, 5, 0x5678, 0]);
}

#[test]
fn tensor_cores() {
    let gpu = Gpu::load(&PTX);
    for (name, k) in [
        ("double_tile_4", 4),
        ("double_tile_8", 8),
        ("double_tile_16", 16),
        ("bfloat_tile", 16),
    ] {
        let [a, b, c, expected] = known_product(16, 8, k);
        let arrays = [a, b, c].map(|matrix| gpu.array(&matrix));
        gpu.run(
            name,
            shape(1, 32),
            &arrays.each_ref().map(|array| array.address),
        );
        assert_eq!(arrays[2].read(), expected);
        let flops = 2 * 16 * 8 * k as u64;
        assert_eq!(
            (counters(name).flops, counters(name).mma_flops),
            (flops, flops)
        );
    }
    let failure = Gpu::try_load(&PTX.replace(".target sm_90", ".target sm_80"))
        .err()
        .unwrap();
    assert!(failure.message.contains("needs sm_90"), "{failure:?}");
}
