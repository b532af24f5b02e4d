//! The nests of `bench/nests`. The large arrays of those that stream are several times a GPU's cache.

use polyacc::FloatMode;
use polyacc_bench::Scalar;
use polyacc_bench::Target;

use super::Entry;
use super::call::Values::{self, Dominant, Positive, Signed, Within};
use super::call::{BF16, Call, F16, F32, F64, I8, I32, I64};

const BYTES: Values = Within(-127.0..127.0);

pub fn entries() -> Vec<Entry> {
    let cubes = &[[256], [4096]];
    vec![
        Entry::new("product-f64", cubes, |[n]| {
            product(n, F64, F64).beside_library(0.95)
        })
        .contraction(),
        Entry::new("product-f32", cubes, |[n]| {
            product(n, F32, F32).beside_library(0.95)
        })
        .contraction(),
        Entry::new("product-f16", cubes, |[n]| {
            product(n, F16, F32).beside_library(0.85)
        })
        .contraction(),
        Entry::new("product-bf16", cubes, |[n]| {
            product(n, BF16, F32).beside_library(0.85)
        })
        .contraction(),
        Entry::new("product-i8", cubes, |[n]| {
            Call::with_indices(&[n, n, n])
                .arrays(I8, BYTES, &[&[n, n], &[n, n]])
                .arrays(I32, BYTES, &[&[n, n]])
                .floors(6 * n * n, 2 * n * n * n)
        })
        .contraction(),
        Entry::new("product-complex", &[[128], [2048]], |[n]| {
            Call::with_indices(&[n])
                .static_arrays(2..3, F64, Signed, &[&[n, n, 2][..]; 3])
                .floors(48 * n * n, 8 * n * n * n)
        }),
        Entry::new("product-dequantised", &[[512], [16384]], |[n]| {
            const ROWS: i64 = 64;
            Call::with_indices(&[n, n])
                .static_arrays(0..1, F16, Signed, &[&[ROWS, n]])
                .arrays(I8, BYTES, &[&[n, n]])
                .arrays(F16, Within(0.005..0.015), &[&[n]])
                .static_arrays(0..1, F32, Signed, &[&[ROWS, n]])
                .floors(n * n + 2 * n + 10 * ROWS * n, 2 * ROWS * n * n)
        }),
        Entry::new(
            "linear-layer",
            &[[2, 128, 128], [16, 512, 2048]],
            |[b, m, n]| {
                Call::with_indices(&[b, m, n])
                    .arrays(F32, Signed, &[&[b, m, n], &[n, n], &[b, m, n]])
                    .floors(4 * (2 * b * m * n + n * n), 2 * b * m * n * n)
            },
        ),
        Entry::new("convolution-padded-nchw", &[[2], [512]], |[batch]| {
            convolution_layer(batch, 64, [28, 28])
        }),
        Entry::new("convolution-small-image", &[[2], [4096]], |[batch]| {
            convolution_layer(batch, 64, [9, 7])
        }),
        Entry::new("attention", &[[2, 256], [32, 2048]], |[heads, n]| {
            const FEATURES: i64 = 64;
            let shape = &[heads, n, FEATURES][..];
            Call::with_indices(&[heads, n])
                .static_arrays(2..3, F16, Signed, &[shape; 4])
                .floors(8 * heads * n * FEATURES, 4 * heads * n * n * FEATURES)
                .beside_library(0.6)
        })
        .with_fp(FloatMode::Fast),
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
        Entry::new(
            "sums-of-few-rows",
            &[[16, 1 << 16], [16, 1 << 22]],
            |[m, n]| {
                Call::with_indices(&[m, n])
                    .arrays(F64, Positive, &[&[m, n], &[m]])
                    .floors(8 * m * (n + 1), m * n)
                    .bandwidth_bound(0)
            },
        ),
        // Values repeat, so each row has its maximum many times.
        Entry::new(
            "argmax-of-few-rows",
            &[[8, 1 << 16], [8, 1 << 24]],
            |[m, n]| {
                Call::with_indices(&[m, n])
                    .arrays(F32, Signed, &[&[m, n]])
                    .arrays(I64, Within(-100.0..-1.0), &[&[m]])
                    .floors(4 * m * n + 8 * m, 0)
                    .bandwidth_bound(0)
            },
        ),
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
        Entry::new(
            "horizontal-diffusion",
            &[[8, 128], [64, 512]],
            |[levels, n]| {
                let (shape, points) = (&[levels, n, n][..], levels * (n - 4) * (n - 4));
                // The stages never reach three points of each corner.
                let read = levels * (n * n - 12);
                Call::with_indices(&[levels, n])
                    .arrays(F64, Signed, &[shape])
                    .arrays(F64, Within(0.01..0.03), &[shape])
                    .arrays(F64, Signed, &[shape])
                    .floors(8 * (read + 2 * points), 16 * points)
                    .bandwidth_bound(0)
            },
        ),
        Entry::new("triangular-solve", &[[256], [4096]], |[n]| {
            Call::with_indices(&[n, n])
                .arrays(F64, Dominant, &[&[n, n]])
                .arrays(F64, Signed, &[&[n, n]])
                .floors(4 * n * (n + 1) + 16 * n * n, n * n * n)
        }),
        Entry::new("cholesky-right-looking", &[[256], [8192]], |[n]| {
            Call::with_indices(&[n])
                .arrays(F64, Dominant, &[&[n, n]])
                .floors(8 * n * (n + 1), n * n * n / 3)
                .beside_library(0.5)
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
        Entry::new("round-trip", &[[1 << 20], [1 << 26]], |[n]| {
            Call::with_indices(&[n])
                .arrays(F64, Signed, &[&[n]])
                .floors(16 * n, 0)
                .target(Target::Link { bytes: 16 * n })
        }),
        Entry::new(
            "conjugate-gradients",
            &[[255, 5], [8191, 50]],
            |[n, rounds]| {
                Call::with_indices(&[n, rounds])
                    .arrays(F64, Dominant, &[&[n, n]])
                    .arrays(F64, Signed, &[&[n], &[n]])
                    .floors(8 * n * (n + 2), 2 * rounds * n * n)
                    .target(Target::Program { share: 1.0 / 1.2 })
            },
        ),
    ]
}

fn product(n: i64, operand: Scalar, accumulator: Scalar) -> Call {
    let bytes = 2 * (operand.size() + accumulator.size()) as i64 * n * n;
    Call::with_indices(&[n, n, n])
        .arrays(operand, Signed, &[&[n, n], &[n, n]])
        .arrays(accumulator, Signed, &[&[n, n]])
        .floors(bytes, 2 * n * n * n)
}

/// 3x3 filters that keep the number of `channels`, over square images.
fn convolution_layer(batch: i64, channels: i64, [side, out_side]: [i64; 2]) -> Call {
    let [images, out] = [side, out_side].map(|side| [batch, channels, side, side]);
    let filters = [channels, channels, 3, 3];
    let count = |shape: [i64; 4]| shape.iter().product::<i64>();
    let elements = count(images) + count(filters) + count(out);
    Call::with_indices(&[batch])
        .static_arrays(1..4, F16, Signed, &[&images])
        .static_array(F16, Signed, &filters)
        .static_arrays(1..4, F16, Signed, &[&out])
        .floors(2 * elements, 2 * 9 * channels * count(out))
}
