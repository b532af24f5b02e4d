//! What the race check and the counters make of `cp.async` and `ldmatrix`.

use crate::harness::{Failure, Gpu, counters, shape};
use crate::toolchain::clang;
use std::sync::LazyLock;

static PTX: LazyLock<String> = LazyLock::new(|| clang("pipelines.cu", &[]));

const STEPS: usize = 7;
const TILE: usize = 256;

/// As in `pipelines.cu`.
#[derive(Clone, Copy, Debug)]
enum Mistake {
    None,
    ShortWait,
    BarrierBeforeWait,
    RefillBeforeBarrier,
    NoDrain,
    TwoCopies,
    LongSource,
}

fn sum_tiles(name: &str, mistake: Mistake) -> Result<Vec<f32>, Failure> {
    let gpu = Gpu::load(&PTX);
    let input = gpu.array(&Vec::from_iter((0..STEPS * TILE).map(|at| at as f32)));
    let out = gpu.fresh::<f32>(TILE);
    let arguments = [out.address, input.address, STEPS as u64, mistake as u64];
    gpu.try_run(name, shape(1, 64), &arguments)?;
    Ok(out.read())
}

#[test]
fn one_barrier_a_step_is_enough() {
    let sum = |at| (0..STEPS).map(|step| (step * TILE + at) as f32).sum();
    let expected: Vec<f32> = (0..TILE).map(sum).collect();
    for (name, stages) in [("two_stages", 2), ("three_stages", 3), ("four_stages", 4)] {
        assert_eq!(sum_tiles(name, Mistake::None).unwrap(), expected);
        // A copy counts once on each side, and reads nothing where it only fills with zeros.
        let counted = counters(name);
        let (copies, reads, staging) = (STEPS + stages - 1, STEPS, 2);
        let passes = ((copies + reads + staging) * TILE * 4 / 128) as u64;
        assert_eq!(
            (counted.shared_requests, counted.shared_wavefronts),
            (passes, passes)
        );
        assert_eq!(counted.global_sectors, ((STEPS + 1) * TILE * 4 / 32) as u64);
    }
}

#[test]
fn mistakes_in_a_pipeline_fail_the_launch() {
    for (mistake, phrase) in [
        (Mistake::ShortWait, "no barrier between them"),
        (Mistake::BarrierBeforeWait, "no barrier between them"),
        (Mistake::RefillBeforeBarrier, "no barrier between them"),
        (Mistake::NoDrain, "still in flight during another write"),
        (Mistake::TwoCopies, "data race"),
        (Mistake::LongSource, "has a source size of 4294967280"),
    ] {
        let failure = sum_tiles("mistaken_stages", mistake).expect_err(&format!("{mistake:?}"));
        assert!(failure.message.contains(phrase), "{mistake:?}: {failure:?}");
    }
}

/// Each lane's 16 halves, from four 8 x 8 matrices whose elements count up.
fn load_rows(name: &str) -> Result<Vec<u16>, Failure> {
    let gpu = Gpu::load(&PTX);
    let (out, input) = (gpu.fresh(32 * 16), gpu.array(&Vec::from_iter(0..256u16)));
    gpu.try_run(name, shape(1, 32), &[out.address, input.address])?;
    Ok(out.read())
}

#[test]
fn each_matrix_of_a_load_is_one_pass() {
    for (name, conflict) in [
        ("rows_of_64_bytes", 4),
        ("rows_of_128_bytes", 8),
        ("padded_rows", 1),
        ("swizzled_rows", 1),
    ] {
        let halves = load_rows(name).unwrap();
        // Lane 6 holds columns 4 and 5 of row 1, and transposed, rows 4 and 5 of column 1.
        let plain = [12, 13, 76, 77, 140, 141, 204, 205];
        let transposed = [33, 41, 97, 105, 161, 169, 225, 233];
        assert_eq!(halves[6 * 16..][..16], [plain, transposed].concat());
        // One copy and two loads, each of four passes.
        let counted = counters(name);
        assert_eq!(
            (counted.shared_requests, counted.shared_wavefronts),
            (12, 12 * conflict),
            "{name}"
        );
    }
}

#[test]
fn a_row_is_read_by_more_lanes_than_the_one_that_names_it() {
    let failure = load_rows("rows_without_barrier").unwrap_err();
    assert!(failure.message.contains("of the same warp"), "{failure:?}");
}
