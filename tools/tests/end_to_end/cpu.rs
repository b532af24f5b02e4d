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
fn register_tiles_take_any_strides_and_sizes() {
    let folder = Folder::new();
    let program = "!any = memref<?x?xf32, strided<[?, ?]>>
    !gaps = memref<?x?xf32, strided<[400, 2]>>
    func.func @product(%A: !any, %B: !any, %C: !gaps, %m: index, %n: index, %l: index, %alpha: f32) {
      affine.for %i = 0 to %m {
        affine.for %j = 0 to %n {
          affine.for %k = 0 to %l {
            %a = affine.load %A[%i, %k] : !any
            %b = affine.load %B[%k, %j] : !any
            %c = affine.load %C[%i, %j] : !gaps
            %scaled = arith.mulf %alpha, %a : f32
            %term = arith.mulf %scaled, %b : f32
            %sum = arith.addf %c, %term : f32
            affine.store %sum, %C[%i, %j] : !gaps
          }
        }
      }
      return
    }";
    folder.write("input.mlir", program);
    verify(&folder, "--arg 3=19 --arg 4=117 --arg 5=70");
    let compile = "compile input.mlir --target cpu --processor x86-64-v4 -o out.ll";
    folder.polyacc(compile).succeeds();
    assert!(folder.read("out.ll").contains("scatter.v16f32"));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn avx512_is_used_only_where_the_processor_has_it() {
    let folder = Folder::with_input(project("bench/nests/product-f64.mlir"));
    let command = "verify input.mlir --target cpu --processor x86-64-v4 --report report.json";
    let sizes = "--arg 0=131 --arg 1=263 --arg 2=70";
    let output = on_threads(&folder, "3", &format!("{command} {sizes}"));
    output.succeeds().prints(": passed");
    let has_it = fs::read_to_string("/proc/cpuinfo")
        .unwrap()
        .contains(" avx512vl");
    assert_eq!(folder.report().total("launches"), u64::from(has_it));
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

#[test]
fn as_a_fallback_it_runs_where_the_device_does_not() {
    let folder = Folder::with_input(project("bench/nests/product-f64.mlir"));
    let command = "verify input.mlir --fallback cpu --device none --report report.json";
    let sizes = "--arg 0=131 --arg 1=63 --arg 2=70";
    let output = on_threads(&folder, "3", &format!("{command} {sizes}"));
    output.succeeds().prints(": passed");
    assert_eq!(folder.report().total("launches"), 1);
}

#[test]
fn the_device_is_weighed_against_the_fallback() {
    let folder = Folder::with_input(project("bench/nests/product-f64.mlir"));
    let host_ms = |fallback: &str, threads: u32| {
        folder.write(
            "rates",
            format!("polyacc-calibration 1\nhost-threads {threads}"),
        );
        let sizes = "--arg 0=768 --arg 1=768 --arg 2=768";
        let explain = format!("explain input.mlir --format json --fallback {fallback} {sizes}");
        let output = folder.polyacc(&explain).env("POLYACC_CALIBRATION", "rates");
        let json: serde_json::Value = serde_json::from_str(&output.succeeds().stdout).unwrap();
        json["scops"][0]["estimate"]["host_ms"].as_f64().unwrap()
    };
    let (plain, alone, shared) = (host_ms("original", 8), host_ms("cpu", 1), host_ms("cpu", 8));
    assert!(
        plain > 4.0 * alone && alone > 6.0 * shared,
        "{plain} {alone} {shared}"
    );
}

#[test]
fn functions_are_vectorised_unless_fp_is_strict() {
    let folder = Folder::new();
    let program = "func.func @f(%x: memref<1003xf32>, %y: memref<1003xf64>) {
      affine.for %i = 0 to 1003 {
        %a = affine.load %x[%i] : memref<1003xf32>
        %b = math.exp %a : f32
        %c = math.erf %b : f32
        affine.store %c, %x[%i] : memref<1003xf32>
        %d = affine.load %y[%i] : memref<1003xf64>
        %e = math.tanh %d : f64
        %f = math.atan2 %e, %d : f64
        affine.store %f, %y[%i] : memref<1003xf64>
      }
      return
    }";
    folder.write("input.mlir", program);
    verify(&folder, "");
    let calls = |fp: &str| {
        let compile = format!("compile input.mlir --target cpu --fp {fp} -o out.ll");
        folder.polyacc(&compile).succeeds();
        let code = folder.read("out.ll");
        let names = ["8v_expf(", "8v_erff(", "4v_tanh(", "4vv_atan2("];
        names.map(|name| (code.lines()).any(|line| line.contains("call") && line.contains(name)))
    };
    assert_eq!((calls("reorder"), calls("strict")), ([true; 4], [false; 4]));
}
