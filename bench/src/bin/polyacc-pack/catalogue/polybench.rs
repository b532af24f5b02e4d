//! The 30 kernels of PolyBench/C 4.2.1, with the signatures that Polygeist gives them.
//!
//! Each has a small size of this project's choosing, and then PolyBench's LARGE and EXTRALARGE.

use polyacc_bench::Target;

use super::Entry;
use super::call::Values::{Dominant, Positive, Signed, Within};
use super::call::{Call, F32, F64, I8, I32};

const ALPHA: f64 = 1.5;
const BETA: f64 = 1.2;

pub fn entries() -> Vec<Entry> {
    let contractions = contractions().into_iter().map(Entry::contraction);
    let others = [matrix_vector(), stencils(), solvers(), recurrences()];
    let entries = contractions.chain(others.into_iter().flatten());
    Vec::from_iter(entries.map(|mut entry| {
        let is_identifier = entry.name.starts_with(char::is_alphabetic);
        let prefix = if is_identifier { "" } else { "polybench_" };
        entry.function = format!("{prefix}{}_kernel", entry.function);
        entry
    }))
}

/// The elements of a triangle, with its diagonal.
fn triangle(n: i64) -> i64 {
    n * (n + 1) / 2
}

#[rustfmt::skip]
fn contractions() -> Vec<Entry> {
    let blas = &[[200, 240], [1000, 1200], [2000, 2600]];
    let statistics = &[[240, 260], [1200, 1400], [2600, 3000]];
    vec![
        Entry::new("gemm", &[[200, 220, 240], [1000, 1100, 1200], [2000, 2300, 2600]], |[i, j, k]| {
            Call::with_integers(&[i, j, k])
                .scalars(F64, &[ALPHA, BETA])
                .arrays(F64, Signed, &[&[i, j], &[i, k], &[k, j]])
                .floors(8 * (2 * i * j + i * k + k * j), 2 * i * j * k)
        }),
        Entry::new(
            "2mm",
            &[[180, 190, 210, 220], [800, 900, 1100, 1200], [1600, 1800, 2200, 2400]],
            |[i, j, k, l]| {
                Call::with_integers(&[i, j, k, l])
                    .scalars(F64, &[ALPHA, BETA])
                    .arrays(F64, Signed, &[&[i, j], &[i, k], &[k, j], &[j, l], &[i, l]])
                    .floors(8 * (i * j + i * k + k * j + j * l + 2 * i * l), 2 * i * j * (k + l))
            },
        ),
        Entry::new(
            "3mm",
            &[[180, 190, 200, 210, 220], [800, 900, 1000, 1100, 1200], [1600, 1800, 2000, 2200, 2400]],
            |[i, j, k, l, m]| {
                Call::with_integers(&[i, j, k, l, m])
                    .arrays(F64, Signed, &[&[i, j], &[i, k], &[k, j], &[j, l], &[j, m], &[m, l], &[i, l]])
                    .floors(
                        8 * (i * j + i * k + k * j + j * l + j * m + m * l + i * l),
                        2 * j * (i * k + l * m + i * l),
                    )
            },
        ),
        Entry::new("doitgen", &[[50, 40, 60], [150, 140, 160], [250, 220, 270]], |[r, q, p]| {
            Call::with_integers(&[r, q, p])
                .arrays(F64, Signed, &[&[r, q, p], &[p, p], &[p]])
                .floors(8 * (2 * r * q * p + p * p), 2 * r * q * p * p)
        }),
        Entry::new("symm", blas, |[m, n]| {
            Call::with_integers(&[m, n])
                .scalars(F64, &[ALPHA, BETA])
                .arrays(F64, Signed, &[&[m, n], &[m, m], &[m, n]])
                .floors(8 * (3 * m * n + triangle(m)), 2 * m * m * n)
        }),
        Entry::new("syrk", blas, |[m, n]| {
            Call::with_integers(&[n, m])
                .scalars(F64, &[ALPHA, BETA])
                .arrays(F64, Signed, &[&[n, n], &[n, m]])
                .floors(8 * (2 * triangle(n) + n * m), 2 * triangle(n) * m)
        }),
        Entry::new("syr2k", blas, |[m, n]| {
            Call::with_integers(&[n, m])
                .scalars(F64, &[ALPHA, BETA])
                .arrays(F64, Signed, &[&[n, n], &[n, m], &[n, m]])
                .floors(16 * (triangle(n) + n * m), 4 * triangle(n) * m)
        }),
        Entry::new("trmm", blas, |[m, n]| {
            Call::with_integers(&[m, n])
                .scalars(F64, &[ALPHA])
                .arrays(F64, Signed, &[&[m, m], &[m, n]])
                .floors(8 * (triangle(m - 1) + 2 * m * n), 2 * triangle(m - 1) * n)
        }),
        Entry::new("covariance", statistics, |[m, n]| {
            Call::with_integers(&[m, n])
                .scalars(F64, &[n as f64])
                .arrays(F64, Signed, &[&[n, m], &[m, m], &[m]])
                .floors(8 * (2 * n * m + m * m + m), 2 * triangle(m) * n)
        }),
        Entry::new("correlation", statistics, |[m, n]| {
            Call::with_integers(&[m, n])
                .scalars(F64, &[n as f64])
                .arrays(F64, Signed, &[&[n, m], &[m, m], &[m], &[m]])
                .floors(8 * (2 * n * m + m * m + 2 * m), 2 * triangle(m - 1) * n)
        }),
    ]
}

#[rustfmt::skip]
fn matrix_vector() -> Vec<Entry> {
    let oblongs = &[[490, 530], [1900, 2100], [1800, 2200]];
    let squares = &[[500], [2000], [4000]];
    vec![
        Entry::new("atax", oblongs, |[m, n]| {
            Call::with_integers(&[m, n])
                .arrays(F64, Signed, &[&[m, n], &[n], &[n], &[m]])
                .floors(8 * (m * n + 2 * n + m), 4 * m * n)
                .bandwidth_bound(8 * m * n)
        }),
        Entry::new("bicg", oblongs, |[m, n]| {
            Call::with_integers(&[m, n])
                .arrays(F64, Signed, &[&[n, m], &[m], &[n], &[m], &[n]])
                .floors(8 * (m * n + 2 * (m + n)), 4 * m * n)
                .bandwidth_bound(0)
        }),
        Entry::new("mvt", squares, |[n]| {
            Call::with_integers(&[n])
                .arrays(F64, Signed, &[&[n], &[n], &[n], &[n], &[n, n]])
                .floors(8 * (n * n + 6 * n), 4 * n * n)
                .bandwidth_bound(0)
        }),
        Entry::new("gemver", squares, |[n]| {
            Call::with_integers(&[n])
                .scalars(F64, &[ALPHA, BETA])
                .arrays(F64, Signed, &[&[n, n]])
                .arrays(F64, Signed, &[&[n][..]; 8])
                .floors(8 * (2 * n * n + 10 * n), 8 * n * n)
                .bandwidth_bound(8 * n * n)
        }),
        Entry::new("gesummv", &[[500], [1300], [2800]], |[n]| {
            Call::with_integers(&[n])
                .scalars(F64, &[ALPHA, BETA])
                .arrays(F64, Signed, &[&[n, n], &[n, n], &[n], &[n], &[n]])
                .floors(8 * (2 * n * n + 3 * n), 4 * n * n)
                .bandwidth_bound(0)
        }),
    ]
}

#[rustfmt::skip]
fn stencils() -> Vec<Entry> {
    vec![
        Entry::new("jacobi-1d", &[[50, 2000], [500, 2000], [1000, 4000]], |[steps, n]| {
            Call::with_integers(&[steps, n])
                .arrays(F64, Positive, &[&[n], &[n]])
                .floors(24 * (n - 2), 2 * steps * 3 * (n - 2))
        }),
        Entry::new("jacobi-2d", &[[8, 250], [500, 1300], [1000, 2800]], |[steps, n]| {
            let points = (n - 2).pow(2);
            Call::with_integers(&[steps, n])
                .arrays(F64, Positive, &[&[n, n], &[n, n]])
                .floors(24 * points, 2 * steps * 5 * points)
                .target(Target::CopyPerSweep { bytes: 2 * steps * 16 * points })
        }),
        Entry::new("heat-3d", &[[4, 40], [500, 120], [1000, 200]], |[steps, n]| {
            let points = (n - 2).pow(3);
            Call::with_integers(&[steps, n])
                .arrays(F64, Positive, &[&[n, n, n], &[n, n, n]])
                .floors(24 * points, 2 * steps * 13 * points)
        }),
        Entry::new("fdtd-2d", &[[8, 200, 240], [500, 1000, 1200], [1000, 2000, 2600]], |[steps, x, y]| {
            let points = (x - 1) * (y - 1);
            Call::with_integers(&[steps, x, y])
                .arrays(F64, Signed, &[&[x, y], &[x, y], &[x, y], &[steps]])
                .floors(48 * points, steps * 11 * points)
        }),
        Entry::new("seidel-2d", &[[4, 120], [500, 2000], [1000, 4000]], |[steps, n]| {
            let points = (n - 2).pow(2);
            Call::with_integers(&[steps, n])
                .arrays(F64, Positive, &[&[n, n]])
                .floors(16 * points, steps * 9 * points)
        }),
        Entry::new("adi", &[[4, 60], [500, 1000], [1000, 2000]], |[steps, n]| {
            let points = (n - 2).pow(2);
            Call::with_integers(&[steps, n])
                .arrays(F64, Positive, &[&[n, n][..]; 4])
                .floors(40 * points, 2 * steps * 13 * points)
        }),
    ]
}

#[rustfmt::skip]
fn solvers() -> Vec<Entry> {
    let squares = &[[150], [2000], [4000]];
    vec![
        Entry::new("cholesky", squares, |[n]| {
            Call::with_integers(&[n])
                .arrays(F64, Dominant, &[&[n, n]])
                .floors(16 * triangle(n), n * n * n / 3)
        }),
        Entry::new("lu", squares, |[n]| {
            Call::with_integers(&[n])
                .arrays(F64, Dominant, &[&[n, n]])
                .floors(8 * n * (2 * n - 1), 2 * (n - 1) * n * n / 3)
        }),
        Entry::new("ludcmp", squares, |[n]| {
            Call::with_integers(&[n])
                .arrays(F64, Dominant, &[&[n, n]])
                .arrays(F64, Signed, &[&[n], &[n], &[n]])
                .floors(16 * n * (n + 1), 2 * n * n * n / 3)
        }),
        Entry::new("trisolv", &[[400], [2000], [4000]], |[n]| {
            Call::with_integers(&[n])
                .arrays(F64, Dominant, &[&[n, n]])
                .arrays(F64, Signed, &[&[n], &[n]])
                .floors(8 * (triangle(n) + 2 * n), n * n)
        }),
        // PolyBench's M and N are swapped: more columns than rows cannot be independent, and the
        // answer would be rounding errors divided by one another.
        Entry::new("gramschmidt", &[[120, 80], [1200, 1000], [2600, 2000]], |[m, n]| {
            Call::with_integers(&[m, n])
                .arrays(F64, Signed, &[&[m, n], &[n, n], &[m, n]])
                .floors(8 * (m * (3 * n - 1) + triangle(n)), 2 * m * n * n)
        }),
        // So small that the Toeplitz matrix, whose diagonal is 1, is dominant.
        Entry::new("durbin", &[[400], [2000], [4000]], |[n]| {
            let limit = 0.5 / n as f64;
            Call::with_integers(&[n])
                .arrays(F64, Within(-limit..limit), &[&[n], &[n]])
                .floors(16 * n, 2 * n * n)
        }),
    ]
}

#[rustfmt::skip]
fn recurrences() -> Vec<Entry> {
    vec![
        Entry::new("deriche", &[[192, 128], [4096, 2160], [7680, 4320]], |[w, h]| {
            Call::with_integers(&[w, h])
                .scalars(F32, &[0.25])
                .arrays(F32, Within(0.0..1.0), &[&[w, h][..]; 4])
                .floors(16 * w * h, 30 * w * h)
        }),
        Entry::new("floyd-warshall", &[[60], [2800], [5600]], |[n]| {
            Call::with_integers(&[n])
                .arrays(I32, Within(1.0..1000.0), &[&[n, n]])
                .floors(8 * n * n, 0)
        }),
        Entry::new("nussinov", &[[120], [2500], [5500]], |[n]| {
            Call::with_integers(&[n])
                .arrays(I8, Within(0.0..4.0), &[&[n]])
                .arrays(I32, Within(0.0..0.0), &[&[n, n]])
                .floors(8 * triangle(n - 1), 0)
        }),
    ]
}
