//! `--target cpu`.

use std::fs;

use crate::support::{Folder, Invocation, corpus, for_each, programs, project};

/// A command on `threads` threads, however many cores there are. Idle ones must not spin, since other
/// tests need the cores.
fn on_threads(folder: &Folder, threads: &str, arguments: &str) -> Invocation {
    let command = folder.polyacc(arguments).env("OMP_NUM_THREADS", threads);
    command.env("OMP_WAIT_POLICY", "passive")
}

fn verify(folder: &Folder, options: &str) -> String {
    let command = format!("verify input.mlir --target cpu --report report.json {options}");
    let output = on_threads(folder, "3", &command).succeeds();
    assert!(!output.stderr.contains("source order"), "{}", output.stderr);
    assert!(folder.report().fallbacks().is_empty(), "{}", output.stdout);
    output.prints(": passed").stdout
}

#[test]
fn each_case_prints_its_expected_output() {
    for_each(programs(&project("test/cases")), |case| {
        let folder = Folder::with_input(&case);
        let run = "run input.mlir --target cpu --only kernel --min-compute 0 --report report.json";
        let output = on_threads(&folder, "3", run).succeeds();
        let expected = fs::read_to_string(case.with_extension("out")).unwrap();
        assert_eq!(output.stdout, expected);
        if folder.read("input.mlir").contains("// expect: gpu") {
            assert!(folder.report().total("launches") > 0, "{}", output.stderr);
        }
    });
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs POLYACC_CORPUS")]
fn each_polybench_kernel_matches_stock_mlir() {
    for_each(programs(&corpus().join("polybench")), |file| {
        verify(&Folder::with_input(file), "");
    });
}

/// The sizes span several tiles, and are no multiple of a tile or an unrolling.
#[test]
fn tiles_and_their_remainders_match_stock_mlir() {
    let nests = [
        ("product-f64", "--arg 0=131 --arg 1=263 --arg 2=70"),
        ("elimination", "--arg 0=301"),
        ("cheapest-path", "--arg 0=203 --arg 1=301"),
    ];
    for_each(
        nests.map(|nest| (nest.0.to_owned(), nest)),
        |(name, sizes)| {
            let folder = Folder::with_input(project(&format!("bench/nests/{name}.mlir")));
            verify(&folder, sizes);
            let strict = verify(&folder, &format!("{sizes} --fp strict"));
            assert!(strict.contains("with no difference"), "{strict}");
        },
    );
}

#[test]
fn a_sum_has_the_same_bits_on_any_number_of_threads() {
    let folder = Folder::new();
    let program = "func.func @main(%n: index) -> f32 {
      %zero = arith.constant 0.0 : f32
      %sum = affine.for %i = 0 to %n iter_args(%total = %zero) -> f32 {
        %word = arith.index_cast %i : index to i32
        %real = arith.sitofp %word : i32 to f32
        %term = math.sqrt %real : f32
        %next = arith.addf %total, %term : f32
        affine.yield %next : f32
      }
      return %sum : f32
    }";
    folder.write("input.mlir", program);
    let sum = |threads| {
        let run =
            "run input.mlir --target cpu --min-compute 0 --arg 0=1000000 --report report.json";
        let output = on_threads(&folder, threads, run).succeeds();
        assert_eq!(folder.report().total("launches"), 1);
        output.stdout.trim().parse::<f64>().unwrap()
    };
    let alone = sum("1");
    assert!((alone / (2e9 / 3.0) - 1.0).abs() < 1e-5, "{alone}");
    assert_eq!(sum("3"), alone);
}

#[test]
fn a_library_has_threads_and_vectors_and_needs_no_toolkit() {
    let folder = Folder::with_input(project("bench/nests/product-f64.mlir"));
    let nothing = folder.toolkit(false, None);
    for product in ["out.ll", "out.so"] {
        let compile = folder.polyacc(&format!("compile input.mlir --target cpu -o {product}"));
        compile.env("POLYACC_CUDA_HOME", &nothing).succeeds();
    }
    let code = folder.read("out.ll");
    assert!(code.contains("__kmpc_fork_call") && code.contains(" x double>"));
    assert!(!code.contains("polyacc_connect"));
    assert!(folder.read("out.so").contains("libomp.so"));
}
