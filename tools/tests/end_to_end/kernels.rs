//! Fused kernels, solvers and tensor cores meet their targets at sm_90, match stock MLIR, and do not spill.

use crate::speed::{Limit, assert_within, measure};
use crate::support::{Folder, Report, for_each, found, project};

/// The PTX of `input.mlir`, once ptxas has assembled it with no spill and no serialised `wgmma`.
fn assembled(folder: &Folder) -> String {
    folder
        .polyacc("compile input.mlir --arch sm_90 -o out.ptx")
        .succeeds();
    let ptx = folder.read("out.ptx");
    let arch = if ptx.contains(".target sm_90a") {
        "sm_90a"
    } else {
        "sm_90"
    };
    let assemble = folder.command(
        found("ptxas"),
        &format!("-v -arch {arch} out.ptx -o out.cubin"),
    );
    let log = assemble.succeeds().says("spill").stderr;
    let mut spills = log.lines().filter(|line| line.contains("spill"));
    assert!(
        spills.all(|line| line.contains(" 0 bytes spill stores")) && !log.contains("(C75"),
        "{log}"
    );
    ptx
}

fn check(file: &str, sizes: &[u64], limits: impl Fn(&Report) -> Vec<Limit>) -> String {
    let folder = Folder::with_input(project(&format!("{file}.mlir")));
    assert_within(file, &limits(&measure(&folder, sizes)));
    assembled(&folder)
}

fn launches(report: &Report, most: f64) -> Limit {
    ("launches", report.per("launches", 1), most)
}

/// The traffic over the size of the inputs and outputs.
fn passes(report: &Report, most: f64) -> Limit {
    let copied = ["bytes_to_device", "bytes_to_host"].map(|own| report.0[own].as_u64().unwrap());
    ("passes", report.bytes_per(copied.iter().sum()), most)
}

fn off_tensor_cores(report: &Report, flops: u64, most: f64) -> Limit {
    (
        "share of flops not on tensor cores",
        1.0 - report.per("mma_flops", flops),
        most,
    )
}

#[test]
fn narrow_products_of_ragged_sizes_run_on_tensor_cores() {
    let kinds = [
        ("f16", "wgmma.mma_async"),
        ("bf16", "wgmma.mma_async"),
        ("i8", "m16n8k32"),
    ];
    for_each(
        kinds.map(|kind| (kind.0.to_owned(), kind)),
        |(ty, instruction)| {
            let ptx = check(
                &format!("bench/nests/product-{ty}"),
                &[300, 270, 203],
                |report| vec![off_tensor_cores(report, 2 * 300 * 270 * 203, 0.0)],
            );
            assert!(ptx.contains(instruction));
            assert_eq!(ptx.contains("cp.async.bulk.tensor"), ty != "i8");
        },
    );
}

#[test]
fn f32_products_are_rounded_to_tf32_only_when_asked() {
    let folder = Folder::with_input(project("bench/nests/product-f32.mlir"));
    for (fp, is_rounded) in [("reorder", false), ("fast", true)] {
        let sizes = "--arg 0=150 --arg 1=140 --arg 2=99";
        folder
            .polyacc(&format!(
                "verify input.mlir --fp {fp} {sizes} --device emulator --report report.json"
            ))
            .succeeds();
        assert_eq!(folder.report().total("mma_flops") > 0, is_rounded);
    }
}

#[test]
fn solvers_update_their_trailing_matrices_on_tensor_cores() {
    const N: u64 = 384;
    let solvers = [
        ("elimination", &[N][..], 2 * N.pow(3) / 3),
        ("cholesky-right-looking", &[N], N.pow(3) / 3),
        ("triangular-solve", &[N, 256], N * N * 256),
    ];
    for_each(
        solvers.map(|own| (own.0.to_owned(), own)),
        |(name, sizes, flops)| {
            check(&format!("bench/nests/{name}"), sizes, |report| {
                vec![
                    launches(report, N as f64 / 4.0),
                    off_tensor_cores(report, flops, 0.4),
                ]
            });
        },
    );
}

#[test]
fn producers_fold_into_one_kernel() {
    for name in ["linear-layer", "product-dequantised"] {
        check(&format!("test/speed/{name}"), &[], |report| {
            vec![launches(report, 1.0)]
        });
    }
    check("test/speed/horizontal-diffusion", &[8, 128], |report| {
        vec![
            launches(report, 1.0),
            ("bytes per point", report.bytes_per(8 * 124 * 124), 45.0),
        ]
    });
}

#[test]
fn convolutions_are_implicit_products() {
    let shapes = [
        ("padded-nchw", 2 * 28 * 28 * 32 * 32 * 9),
        ("small-image", 2 * 7 * 7 * 128 * 128 * 9),
    ];
    for_each(
        shapes.map(|own| (own.0.to_owned(), own)),
        |(name, flops)| {
            check(&format!("test/speed/convolution-{name}"), &[], |report| {
                vec![
                    launches(report, 2.0),
                    passes(report, 10.0),
                    off_tensor_cores(report, flops, 0.0),
                ]
            });
        },
    );
}

#[test]
fn a_softmax_of_unknown_length_takes_one_pass() {
    check("bench/nests/softmax", &[64, 1000], |report| {
        vec![passes(report, 1.2)]
    });
}

#[test]
fn few_long_rows_fill_the_card() {
    let nests = [
        ("bench/nests/sums-of-few-rows", &[16, 1 << 18][..], 100),
        ("test/speed/argmax-of-few-rows", &[], 8),
    ];
    for_each(
        nests.map(|own| (own.0.to_owned(), own)),
        |(name, sizes, blocks)| {
            check(name, sizes, |report| {
                let most = |field| {
                    let kernels = report.0["kernels"].as_array().unwrap().iter();
                    kernels.filter_map(|own| own[field].as_u64()).max().unwrap()
                };
                assert!(most("max_blocks") >= blocks && most("max_threads") >= 1024);
                vec![("span", report.per("span", 1), 3000.0)]
            });
        },
    );
}

#[test]
fn other_forms_of_a_time_loop_are_tiled_in_time() {
    let forms = ["ring-of-planes", "red-black", "swapped-buffers"];
    for_each(forms.map(|own| (own.to_owned(), own)), |name| {
        // An odd number of steps leaves the buffers swapped.
        check(&format!("test/speed/{name}"), &[21, 300], |report| {
            vec![
                launches(report, 8.0),
                ("bytes per update", report.bytes_per(21 * 299 * 299), 10.0),
            ]
        });
    });
}

#[test]
fn buffers_that_go_round_are_right_for_any_number_of_steps() {
    let folder = Folder::new();
    folder.write(
        "input.mlir",
        "!Line = memref<?xi32>
         func.func @wave(%end: i32, %n: index, %A: !Line, %B: !Line, %C: !Line) {
           %start = arith.constant 5 : i32
           %step = arith.constant 2 : i32
           %last:3 = scf.for %t = %start to %end step %step iter_args(%old = %A, %now = %B, %new = %C)
               -> (!Line, !Line, !Line) : i32 {
             affine.for %i = 0 to %n {
               %before = affine.load %old[%i] : !Line
               %beside = affine.load %now[%i + 1] : !Line
               %change = arith.subi %beside, %before : i32
               %next = arith.addi %change, %t : i32
               affine.store %next, %new[%i] : !Line
             }
             scf.yield %now, %new, %old : !Line, !Line, !Line
           }
           affine.for %i = 0 to %n {
             affine.store %end, %last#1[%i] : !Line
           }
           return
         }",
    );
    for end in [4, 6, 9, 11, 12, 20] {
        let report = measure(&folder, &[end, 500]);
        assert!(report.fallbacks().is_empty());
        assert!(report.0["bytes_to_device"].as_u64().unwrap() <= 3 * 4 * 501);
    }
}

#[test]
fn shortest_paths_are_found_in_panels_even_with_negative_cycles() {
    // The integers that `verify` draws include negative ones.
    check("test/speed/shortest-paths", &[200], |report| {
        vec![launches(report, 9.0 * 4.0)]
    });
}

#[test]
fn a_pad_folds_into_a_window() {
    check("test/speed/padded-pooling", &[], |report| {
        vec![launches(report, 1.0)]
    });
}

#[test]
fn the_sums_of_a_few_long_columns_get_a_narrow_tile() {
    // A warp along each row would take over 30.
    check("test/speed/column-sums", &[3, 1_000_000], |report| {
        vec![(
            "instructions per row",
            report.per("instructions", 1_000_000),
            8.0,
        )]
    });
}
