//! The nests of `bench/nests`. The large arrays of those that stream are several times a GPU's cache.

use polyacc_bench::Scalar;
use polyacc_bench::Target;

use super::Entry;
use super::call::Values::{Dominant, Positive, Signed, Within};
use super::call::{Call, F16, F32, F64, I32};

pub fn entries() -> Vec<Entry> {
    let cubes = &[[256], [4096]];
    vec![
        Entry::new("product-f64", cubes, |[n]| {
            product(n, F64, F64).target(Target::Library)
        })
        .contraction(),
        Entry::new("product-f32", cubes, |[n]| {
            product(n, F32, F32).target(Target::Library)
        })
        .contraction(),
        Entry::new("product-f16", cubes, |[n]| product(n, F16, F32)).contraction(),
        Entry::new("convolution", &[[256], [8192]], |[n]| {
            Call::with_indices(&[n, n])
                .arrays(F32, Signed, &[&[n + 4, n + 4]])
                .static_array(F32, Signed, &[5, 5])
                .arrays(F32, Signed, &[&[n, n]])
                .floors(4 * ((n + 4) * (n + 4) + n * n), 50 * n * n)
                .bandwidth_bound(0)
        }),
        Entry::new("softmax", &[[256, 1024], [16384, 4096]], |[m, n]| {
            Call::with_indices(&[m, n])
                .arrays(F32, Within(-4.0..4.0), &[&[m, n], &[m, n]])
                .floors(8 * m * n, 5 * m * n)
                .bandwidth_bound(0)
        }),
        Entry::new("sum", &[[1 << 20], [1 << 26]], |[n]| {
            Call::with_indices(&[n])
                .arrays(F64, Positive, &[&[n], &[]])
                .floors(8 * n, n)
                .bandwidth_bound(0)
        }),
        Entry::new("scan", &[[1 << 18], [1 << 26]], |[n]| {
            Call::with_indices(&[n])
                .arrays(F64, Positive, &[&[n], &[n]])
                .floors(16 * n, n)
        }),
        Entry::new("transpose", &[[512], [8192]], |[n]| {
            Call::with_indices(&[n, n])
                .arrays(F32, Signed, &[&[n, n], &[n, n]])
                .floors(8 * n * n, 0)
                .bandwidth_bound(0)
        }),
        Entry::new("matrix-vector", &[[512], [8192]], |[n]| {
            Call::with_indices(&[n, n])
                .arrays(F64, Signed, &[&[n, n], &[n], &[n]])
                .floors(8 * (n * n + 2 * n), 2 * n * n)
                .bandwidth_bound(0)
        }),
        Entry::new("stencil", &[[256], [4096]], |[n]| {
            let (points, sweeps) = ((n - 2) * (n - 2), 16);
            let bytes = 16 * points * sweeps;
            Call::with_indices(&[n, n])
                .arrays(F64, Positive, &[&[n, n], &[n, n]])
                .floors(24 * points, 4 * points * sweeps)
                .target(Target::CopyPerSweep { bytes })
        }),
        Entry::new("elimination", &[[128], [2048]], |[n]| {
            Call::with_indices(&[n])
                .arrays(F64, Dominant, &[&[n, n]])
                .floors(8 * n * (2 * n - 1), 2 * (n - 1) * n * n / 3)
        }),
        Entry::new("cheapest-path", &[[256], [4096]], |[n]| {
            Call::with_indices(&[n, n])
                .arrays(I32, Within(0.0..100.0), &[&[n, n], &[n, n]])
                .floors(8 * (n - 1) * (n - 1), 0)
        }),
        Entry::new("row-gather", &[[256, 512], [16384, 4096]], |[m, n]| {
            const ROWS: i64 = 200;
            Call::with_indices(&[m, n])
                .arrays(F32, Signed, &[&[ROWS, n]])
                .arrays(I32, Within(0.0..(ROWS - 1) as f64), &[&[m]])
                .arrays(F32, Signed, &[&[m, n]])
                .floors(4 * (ROWS * n + m + m * n), 0)
        }),
        Entry::new("conditional-copy", &[[1 << 18], [1 << 26]], |[n]| {
            Call::with_indices(&[n])
                .arrays(F32, Signed, &[&[n], &[n]])
                .floors(6 * n, 0)
        }),
        Entry::new("negated-maximum", &[[1 << 18], [1 << 26]], |[n]| {
            Call::with_indices(&[n])
                .arrays(I32, Within(-100.0..100.0), &[&[n], &[n], &[n]])
                .floors(16 * n, 0)
        }),
        Entry::new("map-recurrence", &[[1 << 18], [1 << 24]], |[n]| {
            Call::with_indices(&[n])
                .arrays(F64, Signed, &[&[n], &[n]])
                .floors(16 * n, n)
        }),
    ]
}

fn product(n: i64, operand: Scalar, accumulator: Scalar) -> Call {
    let bytes = 2 * (operand.size() + accumulator.size()) as i64 * n * n;
    Call::with_indices(&[n, n, n])
        .arrays(operand, Signed, &[&[n, n], &[n, n]])
        .arrays(accumulator, Signed, &[&[n, n]])
        .floors(bytes, 2 * n * n * n)
}
