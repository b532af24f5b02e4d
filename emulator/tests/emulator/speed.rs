//! Matrix products with known results. With `--nocapture` the tests print the emulator's speed.

use crate::harness::{Gpu, Shape, counters, shape};
use crate::toolchain::clang;
use std::time::Instant;

const N: usize = 512;

fn check_product(name: &str, grid: [u32; 3], block: [u32; 3]) -> polyacc_emulator::Counters {
    // Small integers make every sum exact.
    let matrix = |step: usize| Vec::from_iter((0..N * N).map(|at| (at * step % 11) as f32 - 5.0));
    let (a, b) = (matrix(3), matrix(7));
    let mut expected = vec![0.0; N * N];
    for (a_row, sums) in a.chunks(N).zip(expected.chunks_mut(N)) {
        for (a, b_row) in a_row.iter().zip(b.chunks(N)) {
            sums.iter_mut()
                .zip(b_row)
                .for_each(|(sum, b)| *sum += a * b);
        }
    }

    let gpu = Gpu::load(&clang("products.cu", &[]));
    let (a, b, c) = (gpu.array(&a), gpu.array(&b), gpu.fresh::<f32>(N * N));
    let start = Instant::now();
    gpu.run(
        name,
        Shape {
            grid,
            block,
            dynamic_shared: 0,
        },
        &[a.address, b.address, c.address, N as u64],
    );
    let (seconds, counters) = (start.elapsed().as_secs_f64(), counters(name));
    let millions = 32.0 * counters.instructions as f64 / seconds / 1e6;
    println!("{name}: {seconds:.2} s, {millions:.0} million lane-instructions a second");

    assert!(c.read() == expected);
    assert_eq!(counters.flops, 2 * N.pow(3) as u64);
    counters
}

#[test]
fn naive_product() {
    let counters = check_product("naive_product", [16, 64, 1], [32, 8, 1]);
    // For each step of a warp, one sector of A and four of B; and C once.
    assert_eq!(
        counters.global_sectors as usize,
        N.pow(3) / 32 * 5 + N * N / 8
    );
}

#[test]
fn tiled_product() {
    let counters = check_product("tiled_product", [4, 4, 1], [256, 1, 1]);
    // A and B once for each of four tiles, and C once.
    assert_eq!(counters.global_sectors as usize, (2 * 4 + 1) * N * N / 8);
    // LLVM splits the store of B's tile into four, each with a four-way bank conflict.
    let stores = 4 * 4 * N / 8 * 8;
    assert_eq!(
        (counters.shared_wavefronts - counters.shared_requests) as usize,
        stores * 4 * 3
    );
}

#[test]
fn many_small_launches() {
    const LAUNCHES: i32 = 100_000;
    let gpu = Gpu::load(&clang("products.cu", &[]));
    let counts = gpu.array(&[0; 64]);
    let start = Instant::now();
    for _ in 0..LAUNCHES {
        gpu.run("increment", shape(1, 64), &[counts.address]);
    }
    println!(
        "a small launch and its wait: {:.1?}",
        start.elapsed() / LAUNCHES as u32
    );
    assert_eq!(counts.read(), [LAUNCHES; 64]);
}
