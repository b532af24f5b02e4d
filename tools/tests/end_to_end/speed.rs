//! Each class of kernel meets its targets on the emulator's counters, and matches stock MLIR.

use std::path::PathBuf;

use crate::support::{Folder, Report, corpus, for_each, project};

/// Verifies `input.mlir` with the first arguments set to `sizes`.
pub fn measure(folder: &Folder, sizes: &[u64]) -> Report {
    let sizes = sizes
        .iter()
        .enumerate()
        .map(|(position, size)| format!(" --arg {position}={size}"));
    let command = "verify input.mlir --device emulator --report report.json".to_owned();
    folder
        .polyacc(&(command + &String::from_iter(sizes)))
        .succeeds();
    folder.report()
}

fn polybench(name: &str) -> PathBuf {
    corpus().join(format!("polybench/MLIRPolybench{name}.mlir"))
}

/// A figure with the most that it may be.
pub type Limit = (&'static str, f64, f64);

pub fn assert_within(name: &str, limits: &[Limit]) {
    let figures = limits
        .iter()
        .map(|(what, found, most)| format!("{what} {found:.3} (at most {most})"));
    let figures = format!("{name}: {}", Vec::from_iter(figures).join(", "));
    println!("{figures}");
    assert!(
        limits.iter().all(|(_, found, most)| found <= most),
        "{figures}"
    );
}

impl Report {
    pub fn per(&self, counter: &str, unit: u64) -> f64 {
        self.total(counter) as f64 / unit as f64
    }

    pub fn bytes_per(&self, unit: u64) -> f64 {
        32.0 * self.per("global_sectors", unit)
    }
}

/// Checks PolyBench kernels at `sizes`: as they are, and with those sizes as constants.
fn check_polybench<T: Copy + Send>(
    kernels: &[(&str, &[u64], T)],
    limits: impl Fn(&Report, T) -> Vec<Limit> + Sync,
) {
    let cases = kernels.iter().flat_map(|&(name, sizes, target)| {
        let file = polybench(name);
        [false, true].map(|is_static| {
            let name = format!("{name}{}", if is_static { ", static" } else { "" });
            (name.clone(), (name, file.clone(), sizes, is_static, target))
        })
    });
    for_each(cases, |(name, file, sizes, is_static, target)| {
        let folder = Folder::with_input(file);
        let mut source = folder.read("input.mlir");
        for (position, size) in sizes.iter().enumerate().filter(|_| is_static) {
            let cast = format!("arith.index_cast %arg{position} : i32 to index");
            source = source.replace(&cast, &format!("arith.constant {size} : index"));
        }
        folder.write("input.mlir", source);
        assert_within(&name, &limits(&measure(&folder, sizes), target));
    });
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs POLYACC_CORPUS")]
fn gemm_runs_on_tensor_cores() {
    let flops = 2 * 512u64.pow(3);
    check_polybench(&[("Gemm", &[512; 3], ())], |report, ()| {
        vec![
            (
                "share of flops not on tensor cores",
                1.0 - report.per("mma_flops", flops),
                0.1,
            ),
            ("flops", report.per("flops", flops), 1.1),
            ("bytes per flop", report.bytes_per(flops), 0.16),
        ]
    });
}

const N: u64 = 1024;

fn bandwidth_limits(report: &Report, (matrices, passes, span): (u64, f64, f64)) -> Vec<Limit> {
    vec![
        ("passes", report.bytes_per(matrices * N * N * 8), passes),
        ("span", report.per("span", 1), span),
    ]
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs POLYACC_CORPUS")]
fn matrix_vector_kernels_read_their_matrices_as_seldom_as_they_can() {
    check_polybench(
        &[
            ("Bicg", &[N, N], (1, 1.3, 1500.0)),
            ("Mvt", &[N], (1, 1.3, 1500.0)),
            ("Gesummv", &[N], (2, 1.3, 1500.0)),
            ("Atax", &[2 * N, 2 * N], (4, 1.5, 2500.0)),
            ("Gemver", &[N], (1, 3.5, 2000.0)),
        ],
        bandwidth_limits,
    );
}

#[test]
fn row_and_column_sums_take_one_pass_in_either_loop_order() {
    let cases = [["i", "j"], ["j", "i"]]
        .into_iter()
        .flat_map(|loops| [&["i"][..], &["j"], &["i", "j"]].map(|kept| (loops, kept)));
    for_each(
        cases.map(|case| (format!("{case:?}"), case)),
        |case @ ([outer, inner], kept)| {
            let updates = String::from_iter(kept.iter().map(|index| {
                format!(
                    "%old_{index} = affine.load %sums_{index}[%{index}] : memref<?xf64>
                 %new_{index} = arith.addf %old_{index}, %a : f64
                 affine.store %new_{index}, %sums_{index}[%{index}] : memref<?xf64>\n"
                )
            }));
            let folder = Folder::new();
            folder.write(
            "input.mlir",
            format!(
                "func.func @sums(%n: index, %A: memref<?x?xf64>, %sums_i: memref<?xf64>, %sums_j: memref<?xf64>) {{
                   affine.for %{outer} = 0 to %n {{ affine.for %{inner} = 0 to %n {{
                     %a = affine.load %A[%i, %j] : memref<?x?xf64>
                     {updates}
                   }} }}
                   return
                 }}"
            ),
        );
            assert_within(
                &format!("{case:?}"),
                &bandwidth_limits(&measure(&folder, &[N]), (1, 1.3, 1500.0)),
            );
        },
    );
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs POLYACC_CORPUS")]
fn stencils_reuse_what_they_load() {
    let updates = 2 * 16 * 510 * 510;
    check_polybench(&[("Jacobi2D", &[16, 512], ())], |report, ()| {
        vec![
            ("bytes per update", report.bytes_per(updates), 8.0),
            ("launches", report.per("launches", 1), 10.0),
            ("flops", report.per("flops", 5 * updates), 1.5),
        ]
    });
    check_polybench(&[("Heat3D", &[2, 130], ())], |report, ()| {
        vec![(
            "bytes per update",
            report.bytes_per(2 * 2 * 128u64.pow(3)),
            14.0,
        )]
    });
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs POLYACC_CORPUS")]
fn factorisations_run_as_wavefronts_of_tiles() {
    check_polybench(
        &[("Lu", &[256], ()), ("Cholesky", &[256], ())],
        |report, ()| {
            assert!(report.total("max_blocks") >= 8);
            vec![
                ("launches", report.per("launches", 1), 64.0),
                ("passes", report.bytes_per(256 * 256 * 8), 20.0),
                ("span per row", report.per("span", 256), 400.0),
            ]
        },
    );
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs POLYACC_CORPUS")]
fn recurrences_take_few_launches_and_short_chains() {
    check_polybench(
        &[
            ("Trisolv", &[256], (256, 64.0, 100.0)),
            ("Seidel2D", &[4, 256], (256, 64.0, 400.0)),
            ("Nussinov", &[256], (256, 64.0, 800.0)),
            ("FloydWarshall", &[128], (128, 9.0 * 2.0, 3000.0)),
        ],
        |report, (rows, launches, span)| {
            vec![
                ("launches", report.per("launches", 1), launches),
                ("span per row", report.per("span", rows), span),
            ]
        },
    );
}

/// With the sizes doubled, launches may double but not quadruple. And no chain of instructions is a
/// large part of all of them, as it would be if one thread or warp did the work.
#[test]
#[cfg_attr(not(corpus), ignore = "needs POLYACC_CORPUS")]
fn no_polybench_kernel_has_quadratic_launches_or_one_busy_thread() {
    for_each(
        crate::support::programs(&corpus().join("polybench")),
        |file| {
            let folder = Folder::with_input(&file);
            let source = folder.read("input.mlir");
            let signature = source
                .split_once("_kernel(")
                .unwrap()
                .1
                .split_once(')')
                .unwrap()
                .0;
            let sizes = signature
                .split(", ")
                .take_while(|argument| argument.ends_with(": i32"))
                .count();
            // Gram-Schmidt needs more rows than columns, and the deepest nests would take long.
            let base = |position| {
                if sizes > 2 || signature.contains("?x?x?") {
                    16
                } else {
                    56 - 8 * position as u64
                }
            };
            let [small, large] = [1, 2].map(|factor| {
                measure(
                    &folder,
                    &Vec::from_iter((0..sizes).map(|position| factor * base(position))),
                )
            });
            let growth = large.per("launches", small.total("launches") + 2);
            let name = file.file_stem().unwrap().to_string_lossy();
            // Its nine launches for each 64 pivots are only one at the smaller size, which has a lone panel.
            assert_within(
                &name,
                &[match name.ends_with("FloydWarshall") {
                    true => ("launches", large.per("launches", 1), 9.0 * 2.0),
                    false => ("growth of launches", growth, 2.2),
                }],
            );
            assert!(large.0["kernels"].as_array().unwrap().iter().all(|kernel| {
                kernel["max_threads"].as_u64().unwrap() >= 32
                    || 10 * kernel["instructions"].as_u64().unwrap() < large.total("instructions")
            }));
        },
    );
}

#[test]
fn the_projects_own_nests_get_their_strategies() {
    type Figure = fn(&Report) -> f64;
    let cases: [(&str, &[u64], &str, Figure, f64); 5] = [
        (
            "softmax",
            &[256, 1024],
            "launches",
            |report| report.per("launches", 1),
            1.0,
        ),
        (
            "transpose",
            &[512, 512],
            "passes",
            |report| report.bytes_per(512 * 512 * 4),
            2.0,
        ),
        (
            "convolution",
            &[256, 256],
            "bytes per pixel",
            |report| report.bytes_per(256 * 256),
            16.0,
        ),
        (
            "product-f16",
            &[256; 3],
            "share of flops not on tensor cores",
            |report| 1.0 - report.per("mma_flops", 2 << 24),
            0.0,
        ),
        // One tile of results, whose long sum would be one long chain.
        (
            "product-f64",
            &[32, 32, 4096],
            "span",
            |report| report.per("span", 1),
            12_000.0,
        ),
    ];
    for_each(
        cases.map(|case| (case.0.to_owned(), case)),
        |(name, sizes, what, figure, most)| {
            let report = measure(
                &Folder::with_input(project(&format!("bench/nests/{name}.mlir"))),
                sizes,
            );
            assert_within(name, &[(what, figure(&report), most)]);
        },
    );
}

#[test]
fn a_sweep_between_planes_of_one_array_reuses_what_it_loads() {
    let report = measure(
        &Folder::with_input(project("test/speed/planes.mlir")),
        &[258],
    );
    assert_within(
        "planes",
        &[("bytes per update", report.bytes_per(8 * 256 * 256), 20.0)],
    );
}

#[test]
fn a_wavefront_keeps_its_expanded_scalars_in_shared_memory() {
    let report = measure(
        &Folder::with_input(project("test/speed/doolittle.mlir")),
        &[256],
    );
    assert_within(
        "doolittle",
        &[("passes", report.bytes_per(256 * 256 * 8), 20.0)],
    );
}

/// Checks functions of one of the project's files, whose first argument is `size`.
fn check_entries(
    file: &str,
    entries: &[&str],
    size: u64,
    limits: impl Fn(&Report) -> Vec<Limit> + Sync,
) {
    for_each(
        entries.iter().map(|&entry| (entry.to_owned(), entry)),
        |entry| {
            let folder = Folder::with_input(project(file));
            let command = "verify input.mlir --device emulator --report report.json";
            folder
                .polyacc(&format!("{command} --only {entry} --arg 0={size}"))
                .succeeds();
            assert_within(entry, &limits(&folder.report()));
        },
    );
}

/// For a product of doubles at 512³.
fn product_limits(report: &Report) -> Vec<Limit> {
    const FLOPS: u64 = 2 * 512 * 512 * 512;
    let off_tensor_cores = 1.0 - report.per("mma_flops", FLOPS);
    vec![
        ("flops off the tensor cores", off_tensor_cores, 0.1),
        ("flops", report.per("flops", FLOPS), 1.1),
        ("bytes per flop", report.bytes_per(FLOPS), 0.16),
    ]
}

#[test]
fn products_are_tiled_well_however_their_loops_count() {
    let entries = ["from_one", "by_twos", "of_higher_rank"];
    check_entries("test/speed/coalesced.mlir", &entries, 512, product_limits);
}

#[test]
fn unrolled_products_are_tiled_as_plain_ones() {
    let entries = ["stored", "carried", "summed", "jammed", "with_remainder"];
    check_entries("test/speed/unrolled.mlir", &entries, 512, product_limits);
}

#[test]
fn sums_with_few_results_are_split() {
    let entries = ["channels", "middle", "flat_columns"];
    check_entries("test/speed/few-sums.mlir", &entries, 32, |report| {
        vec![
            ("passes", report.bytes_per(8 << 20), 1.3),
            ("span", report.per("span", 1), 1500.0),
        ]
    });
}
