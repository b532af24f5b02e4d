//! A C program calls compiled code through its header.

use crate::support::{Folder, POLYACC, llvm, project};

/// Exits with 0 if `matmul` is right. Its numbers are small integers, so every order of summation is exact.
const CALLER: &str = r#"
#include "matmul.h"

enum { M = 70, N = 45, K = 33 };
static float a[M][K], b[K][N], c[M][N];

int main(void) {
  for (int k = 0; k < K; k++) {
    for (int i = 0; i < M; i++) a[i][k] = (float)((i + 2 * k) % 7);
    for (int j = 0; j < N; j++) b[k][j] = (float)((3 * k + j) % 5);
  }
  polyacc_memref_2d_f32 A = {*a, *a, 0, {M, K}, {K, 1}};
  polyacc_memref_2d_f32 B = {*b, *b, 0, {K, N}, {N, 1}};
  polyacc_memref_2d_f32 C = {*c, *c, 0, {M, N}, {N, 1}};
  _mlir_ciface_matmul(M, N, K, &A, &B, &C);
  for (int i = 0; i < M; i++)
    for (int j = 0; j < N; j++) {
      float sum = 0;
      for (int k = 0; k < K; k++) sum += a[i][k] * b[k][j];
      if (c[i][j] != sum) return 3;
    }
  return 0;
}
"#;

const STRICT: &str = "-Wall -Wextra -pedantic -Werror";

/// A folder with the caller's source, the header and `product`.
fn compile(product: &str, options: &str) -> Folder {
    let folder = Folder::new();
    // The example without its `main`, which prints and would clash with the caller's.
    let example = std::fs::read_to_string(project("examples/matmul.mlir")).unwrap();
    folder.write(
        "input.mlir",
        example.split_once("func.func @main").unwrap().0,
    );
    folder.write("caller.c", CALLER);
    for output in ["matmul.h", product] {
        folder
            .polyacc(&format!("compile input.mlir {options} -o {output}"))
            .succeeds();
    }
    folder
}

fn link_library(options: &str) -> Folder {
    let folder = compile("libmatmul.so", options);
    folder
        .command(
            "cc",
            &format!("-std=c11 {STRICT} caller.c -L. -lmatmul -Wl,-rpath,$ORIGIN -o caller"),
        )
        .succeeds();
    folder
}

fn launches_under(folder: &Folder, arch: &str) -> u64 {
    folder
        .command(
            POLYACC,
            &format!("emulate --arch {arch} --report report.json -- ./caller"),
        )
        .succeeds();
    folder.report().total("launches")
}

#[test]
fn one_library_is_right_with_any_driver_or_none() {
    let folder = link_library("--min-compute 0");
    // A newer card takes the newest PTX, and an older one the host version.
    assert_eq!(
        ["sm_75", "sm_80", "sm_90", "sm_100"].map(|arch| launches_under(&folder, arch)),
        [0, 1, 1, 1]
    );

    let without_driver = || {
        folder
            .command(folder.path("caller"), "")
            .env("POLYACC_DRIVER", "none")
    };
    assert_eq!(
        without_driver()
            .succeeds()
            .says("warning")
            .stderr
            .lines()
            .count(),
        1
    );
    without_driver()
        .env("POLYACC_REQUIRE_GPU", "1")
        .exits(1)
        .says("error");
    // With whatever the machine has, which as a rule is no driver at all.
    folder.command(folder.path("caller"), "").succeeds();
}

#[test]
fn a_small_call_stays_on_the_host() {
    assert_eq!(launches_under(&link_library(""), "sm_90"), 0);
}

#[test]
fn a_library_needs_only_the_system_and_exports_only_the_source_and_the_error_handler() {
    let folder = compile("libmatmul.so", "");
    let dynamic = folder
        .command(llvm("llvm-readelf"), "--dynamic libmatmul.so")
        .succeeds()
        .prints("libc.so");
    for line in dynamic
        .stdout
        .lines()
        .filter(|line| line.contains("NEEDED"))
    {
        assert!(
            ["[libc.", "[libm.", "[libgcc_s.", "[ld-linux"]
                .iter()
                .any(|name| line.contains(name)),
            "{line}"
        );
    }
    let symbols = folder
        .command(llvm("llvm-nm"), "-D --defined-only -j libmatmul.so")
        .succeeds();
    assert_eq!(
        symbols.stdout,
        "_mlir_ciface_matmul\nmatmul\nmatmul_device\n\
         polyacc_catch_errors\npolyacc_caught_error\npolyacc_handle_error\npolyacc_set_error_handler\n"
    );
}

#[test]
fn an_object_links_with_the_runtime_archive_from_cpp() {
    let folder = compile("matmul.o", "--min-compute 0");
    folder.polyacc("runtime -o runtime").succeeds();
    let sources = "-include runtime/polyacc_runtime.h -x c++ caller.c -x none matmul.o";
    folder
        .command(
            "c++",
            &format!("-std=c++17 {STRICT} {sources} -Lruntime -lpolyacc_runtime -o caller"),
        )
        .succeeds();
    assert_eq!(launches_under(&folder, "sm_90"), 1);
}

#[test]
fn the_header_declares_results_and_leaves_out_what_c_cannot_name() {
    let folder = Folder::new();
    folder.write(
        "input.mlir",
        r#"func.func @pair(%a: memref<i8>, %b: i1) -> (i1, memref<i8>, f64) {
             %c = arith.constant 2.5 : f64
             return %b, %a, %c : i1, memref<i8>, f64
           }
           func.func @"*/ odd"() { return }"#,
    );
    folder.write(
        "caller.c",
        r#"#include "pair.h"
           int main(void) {
             int8_t byte = 9;
             polyacc_memref_0d_i8 a = {&byte, &byte, 0};
             polyacc_pair_results r;
             _mlir_ciface_pair(&r, &a, true);
             return !(r.result0 && *r.result1.aligned == 9 && r.result2 == 2.5);
           }"#,
    );
    folder
        .polyacc("compile input.mlir -o pair.h")
        .succeeds()
        .says("input.mlir:5:12: warning:");
    folder.polyacc("compile input.mlir -o pair.o").succeeds();
    folder
        .command(
            "cc",
            &format!("-std=c11 {STRICT} caller.c pair.o -o caller"),
        )
        .succeeds();
    folder.command(folder.path("caller"), "").succeeds();
}

/// 128-bit division, `powi` and conversions of f16 and bf16 are calls of the compiler's builtins.
const BUILTINS: &str = "
func.func @f(%x: f64, %n: i32) -> (f64, i64) {
  %power = math.fpowi %x, %n : f64, i32
  %half = arith.truncf %power : f64 to f16
  %single = arith.extf %half : f16 to f32
  %brain = arith.truncf %single : f32 to bf16
  %back = arith.extf %brain : bf16 to f64
  %wide = arith.fptosi %half : f16 to i128
  %divisor = arith.extsi %n : i32 to i128
  %quotient = arith.divsi %wide, %divisor : i128
  %narrow = arith.trunci %quotient : i128 to i64
  %root = math.cbrt %back : f64
  %sum = math.exp2 %root : f64
  return %sum, %narrow : f64, i64
}";

#[test]
fn linking_runs_no_other_program() {
    let folder = Folder::new();
    folder.write("input.mlir", BUILTINS);
    let polyacc = |arguments| folder.polyacc(arguments).env("PATH", folder.path("none"));
    polyacc("run input.mlir --target cpu --entry f --arg 0=4 --arg 1=3")
        .succeeds()
        .prints("16")
        .prints("21");

    // An unversioned symbol would get the C library's oldest version.
    polyacc("compile input.mlir --target cpu -o out.so").succeeds();
    let symbols = folder.command(llvm("llvm-nm"), "-D --undefined-only -j out.so");
    let symbols = symbols.succeeds().prints("exp2@GLIBC_2.29").stdout;
    assert!(symbols.lines().all(|name| name.contains('@')), "{symbols}");
}

#[test]
fn a_libomp_beside_the_executable_is_preferred() {
    let folder = compile("usual.so", "--target cpu");
    let found = crate::support::found("libomp");
    std::fs::copy(found.join("libomp.so.5"), folder.path("libomp.so.5")).unwrap();
    // A file that this process wrote could be open in another test's child, and so be busy.
    let copy = folder.command("cp", "--reflink=auto").arg(POLYACC);
    copy.arg("polyacc").succeeds();
    let moved = folder.path("polyacc");
    let compile = "compile input.mlir --target cpu -o beside.so";
    folder.command(&moved, compile).succeeds();
    let beside = moved.parent().unwrap().canonicalize().unwrap();
    for (library, path) in [("usual.so", found), ("beside.so", beside)] {
        let dynamic = folder.command(llvm("llvm-readelf"), "--dynamic");
        (dynamic.arg(library).succeeds())
            .prints("[libomp.so.5]")
            .prints(&format!("runpath: [{}]", path.display()));
    }
}

#[test]
fn printing_needs_no_library_of_llvm_and_gives_the_same_text() {
    let mut source = String::from("func.func @main() {\nvector.print str \"%s\"\n");
    let constants = [
        ("[0x0001, 0x8000, 0x3555, 0xFBFF, 0xFC00, 0x7E00]", "6xf16"),
        ("[0x0001, 0xBEAB, 0x7F80]", "3xbf16"),
        ("[0.1, 1.0e20, 0xFFC00000]", "3xf32"),
        ("[-0.0, 123456789.0]", "2xf64"),
        ("[[-9223372036854775808], [1]]", "2x1xi64"),
        ("[-1, 2]", "2xindex"),
    ];
    for (n, (values, r#type)) in constants.into_iter().enumerate() {
        source += &format!(
            "%v{n} = arith.constant dense<{values}> : vector<{type}>\nvector.print %v{n} : vector<{type}>\n"
        );
    }
    let folder = Folder::new();
    folder.write("input.mlir", source + "return\n}");
    for product in ["libours.so", "theirs.o"] {
        let compile = format!("compile input.mlir --target cpu -o {product}");
        folder.polyacc(&compile).succeeds();
    }
    assert!(!folder.read("libours.so").contains("libmlir"));
    let utilities = crate::support::found("runner utilities");
    let link = format!(
        "theirs.o -L{0} -Wl,-rpath,{0} -lmlir_c_runner_utils -lmlir_float16_utils -o theirs",
        utilities.display()
    );
    folder.command("cc", &link).succeeds();
    // Its `main` returns no status.
    let theirs = folder.command("sh", "-c").arg("./theirs; true").succeeds();
    let ours = folder.polyacc("run input.mlir --target cpu").succeeds();
    assert_eq!(ours.prints("-65504").stdout, theirs.stdout);
}
