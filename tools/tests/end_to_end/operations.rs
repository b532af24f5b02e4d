//! What exporters and C compilers emit beside plain loops on plain numbers.

use std::fs;

use crate::npy::npy;
use crate::support::{Folder, for_each, llvm, programs, project};

#[test]
fn each_function_launches_and_matches() {
    let mut functions = Vec::new();
    for (_, file) in programs(&project("test/operations")) {
        let text = fs::read_to_string(&file).unwrap();
        let names = text
            .split("func.func @")
            .skip(1)
            .filter_map(|rest| rest.split('(').next());
        functions.extend(names.map(|name| {
            (
                format!("{name} of {file:?}"),
                (file.clone(), name.to_owned()),
            )
        }));
    }
    for_each(functions, |(file, name)| {
        let folder = Folder::with_input(file);
        folder
            .polyacc(&format!(
                "verify input.mlir --entry {name} --device emulator --report report.json"
            ))
            .succeeds();
        assert!(folder.report().is_parallel() && folder.report().fallbacks().is_empty());
    });
}

#[test]
fn guards_take_no_launch_of_their_own_and_products_take_tensor_cores() {
    for (file, entry, has_tensor_cores) in [
        ("guarded-row-sums", "guarded", false),
        ("twelve-guards", "k", false),
        ("product-fp8", "f", true),
    ] {
        let folder = Folder::with_input(project(&format!("test/operations/{file}.mlir")));
        folder
            .polyacc(&format!(
                "verify input.mlir --entry {entry} --device emulator --report report.json"
            ))
            .succeeds();
        assert_eq!(folder.report().total("launches"), 1, "{file}");
        assert_eq!(
            folder.report().total("mma_flops") > 0,
            has_tensor_cores,
            "{file}"
        );
    }
}

#[test]
fn what_the_file_lacks_is_named_at_once() {
    let folder = Folder::with_input(project("test/verify/weights-elided.mlir"));
    folder
        .polyacc("compile input.mlir -o out.so")
        .exits(1)
        .says("input.mlir:3:8: error")
        .says("`__elided__`")
        .says("Export it again");
    folder.write(
        "input.mlir",
        "func.func private @missing()\nfunc.func @f() {\n  call @missing() : () -> ()\n  return\n}",
    );
    for command in ["verify", "run"] {
        folder
            .polyacc(&format!("{command} input.mlir --entry f --device emulator"))
            .exits(1)
            .says("input.mlir:3:3: error: `missing` has no body");
    }
}

#[test]
fn the_host_version_reports_an_assertion_on_data() {
    let folder = Folder::with_input(project("test/operations/embedding-with-assertion.mlir"));
    folder.write(
        "table.npy",
        npy("'<f4'", "False", "(4096, 128)", &[0; 4096 * 128 * 4]),
    );
    for (last, status) in [(4095_i64, 0), (4096, 1)] {
        let rows = Vec::from_iter(
            [7; 127]
                .into_iter()
                .chain([last])
                .flat_map(i64::to_le_bytes),
        );
        folder.write("rows.npy", npy("'<i8'", "False", "(128,)", &rows));
        let run = "run input.mlir --entry f --device emulator --min-compute 0 --arg 0=rows.npy --arg 1=table.npy --out out";
        let output = folder
            .polyacc(&format!("{run} --report report.json"))
            .exits(status);
        match status {
            0 => assert!(folder.report().is_parallel() && folder.report().fallbacks().is_empty()),
            _ => drop(output.prints("index must be smaller than dim size")),
        }
    }
}

/// MLIR's own constants say what each conversion must give.
#[test]
fn floats_of_8_bits_convert_as_mlir_folds_them() {
    let formats = [
        "E5M2",
        "E4M3",
        "E3M4",
        "E4M3FN",
        "E5M2FNUZ",
        "E4M3FNUZ",
        "E4M3B11FNUZ",
    ];
    for_each(formats.map(|name| (name.to_owned(), name)), |name| {
        // Every exponent that matters, with each tie and its neighbours, of either sign.
        let fractions = (0..32_u32).flat_map(|high| [0, 1, 0x3ffff].map(|low| high << 18 | low));
        let magnitudes = fractions.flat_map(|fraction| {
            (105..146)
                .chain([0, 255])
                .map(move |exponent| exponent << 23 | fraction)
        });
        let singles = Vec::from_iter(
            magnitudes
                .flat_map(|bits| [bits, bits | 1 << 31])
                .map(f32::from_bits),
        );
        let singles = Vec::from_iter(
            singles
                .into_iter()
                .filter(|own| own.is_finite())
                .map(|own| format!("{:.40e}", own)),
        );
        let (count, list) = (singles.len(), singles.join(", "));
        let (wide, narrow) = (
            format!("memref<{count}xf32>"),
            format!("memref<{count}xf8{name}>"),
        );
        let folder = Folder::new();
        folder.write(
            "input.mlir",
            format!(
                "memref.global @given : {wide} = dense<[{list}]>
                 memref.global @rounded : {narrow} = dense<[{list}]>
                 func.func @wrong() -> i32 {{
                   %given = memref.get_global @given : {wide}
                   %rounded = memref.get_global @rounded : {narrow}
                   %none = arith.constant 0 : i32
                   %count = affine.for %i = 0 to {count} iter_args(%so_far = %none) -> i32 {{
                     %x = affine.load %given[%i] : {wide}
                     %expected = affine.load %rounded[%i] : {narrow}
                     %y = arith.truncf %x : f32 to f8{name}
                     %z = arith.extf %expected : f8{name} to f32
                     %again = arith.truncf %z : f32 to f8{name}
                     %wanted = arith.bitcast %expected : f8{name} to i8
                     %first = arith.bitcast %y : f8{name} to i8
                     %second = arith.bitcast %again : f8{name} to i8
                     %one = arith.cmpi ne, %first, %wanted : i8
                     %other = arith.cmpi ne, %second, %wanted : i8
                     %either = arith.ori %one, %other : i1
                     %term = arith.extui %either : i1 to i32
                     %next = arith.addi %so_far, %term : i32
                     affine.yield %next : i32
                   }}
                   return %count : i32
                 }}"
            ),
        );
        let run = folder.polyacc(
            "run input.mlir --entry wrong --device emulator --min-compute 0 --report report.json",
        );
        assert_eq!(run.succeeds().stdout, "0\n");
        assert!(folder.report().is_parallel());
    });
}

const SCALE: &str = "
func.func @scale(%by: complex<f32>, %x: memref<?xcomplex<f32>>) -> complex<f32> {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xcomplex<f32>>
  %total = affine.for %i = 0 to %n iter_args(%sum = %by) -> complex<f32> {
    %old = affine.load %x[%i] : memref<?xcomplex<f32>>
    %new = complex.mul %old, %by : complex<f32>
    affine.store %new, %x[%i] : memref<?xcomplex<f32>>
    %next = complex.add %sum, %old : complex<f32>
    affine.yield %next : complex<f32>
  }
  return %total : complex<f32>
}";

#[test]
fn complex_numbers_pass_through_the_command_line_and_npy_files() {
    let (folder, bytes) = (Folder::new(), |parts: [f32; 4]| {
        parts.map(f32::to_le_bytes).concat()
    });
    folder.write("f.mlir", SCALE);
    let big_endian = [1.0_f32, 2.0, 3.0, -4.0].map(f32::to_be_bytes).concat();
    for input in [
        npy("'<c8'", "False", "(2,)", &bytes([1.0, 2.0, 3.0, -4.0])),
        npy("'>c8'", "False", "(2,)", &big_endian),
    ] {
        folder.write("x.npy", input);
        let call =
            "f.mlir --entry scale --device emulator --min-compute 0 --arg 0=0.5+1j --arg 1=x.npy";
        assert_eq!(
            folder
                .polyacc(&format!("run {call} --out out"))
                .succeeds()
                .stdout,
            "4.5-1.0j\n"
        );
        assert!(folder.read("out/arg1.npy").contains("'descr': '<c8'"));
        assert!(
            fs::read(folder.path("out/arg1.npy"))
                .unwrap()
                .ends_with(&bytes([-1.5, 2.0, 5.5, 1.0]))
        );
        folder
            .polyacc(&format!("verify {call}"))
            .succeeds()
            .prints("(0.5+1.0j, <2xcomplex<f32>>)");
    }
}

#[test]
fn and_through_the_header() {
    let folder = Folder::new();
    folder.write("f.mlir", SCALE);
    folder.write(
        "caller.c",
        r#"#include <string.h>
           #include "f.h"
           int main(void) {
             float parts[] = {1, 2, 3, -4};
             polyacc_complex_f32 x[2];
             memcpy((void *)x, parts, sizeof x);
             polyacc_complex_f32 sum = scale_plain(0.5f, 1, x, 2);
             float all[6], expected[] = {-1.5f, 2, 5.5f, 1, 4.5f, -1};
             memcpy(all, x, sizeof x);
             memcpy(all + 4, &sum, sizeof sum);
             return memcmp(all, expected, sizeof all) != 0;
           }"#,
    );
    for product in ["f.h", "libf.so"] {
        folder
            .polyacc(&format!(
                "compile f.mlir --min-compute 0 --arch sm_90 -o {product}"
            ))
            .succeeds();
    }
    for language in ["-std=c11 -x c", "-std=c++17 -x c++"] {
        folder
            .command(
                llvm("clang"),
                &format!(
                    "{language} -Wall -Wextra -Werror caller.c -L. -lf -Wl,-rpath,$ORIGIN -o caller"
                ),
            )
            .succeeds();
        folder
            .polyacc("emulate --report report.json -- ./caller")
            .succeeds();
        assert!(folder.report().is_parallel());
    }
}
