//! The header's wrappers on plain pointers, and names from the source in generated text.

use crate::support::{Folder, llvm};

const STRICT: &str = "-Wall -Wextra -Wcast-qual -Wconversion -pedantic -Werror";

const FUNCTIONS: &str = "
!view = memref<?x2xi32, strided<[?, 3], offset: 7>>
func.func @corner(%x: !view, %y: memref<2x?x?xi32>) -> i32 {
  %a = affine.load %x[1, 1] : !view
  %b = affine.load %y[1, 1, 1] : memref<2x?x?xi32>
  %sum = arith.addi %a, %b : i32
  return %sum : i32
}
func.func @set(%cell: memref<f64>, %v: f64) -> (f64, memref<f64>) {
  affine.store %v, %cell[] : memref<f64>
  return %v, %cell : f64, memref<f64>
}
func.func @nothing() { return }
func.func @fill(%n: index, %x: memref<?x4xf32, strided<[?, 1]>>, %v: memref<f32>) {
  affine.for %i = 0 to %n {
    %w = affine.load %v[] : memref<f32>
    affine.store %w, %x[%i, 0] : memref<?x4xf32, strided<[?, 1]>>
  }
  return
}";

const CALLER: &str = r#"
#include "f.h"
#include "f.h"
int main(void) {
  int32_t numbers[40];
  for (int i = 0; i < 40; i++) numbers[i] = i;
  const int32_t *constant = numbers;
  double cell = 0;
  nothing_plain();
  polyacc_set_results set = set_plain(&cell, 2.5);
  if (cell != 2.5 || set.result0 != 2.5 || set.result1.aligned != &cell) return 3;
  return corner_plain(constant, 2, 10, constant, 3, 5) == (10 + 3) + (15 + 5 + 1) ? 0 : 4;
}"#;

#[test]
fn plain_wrappers_reach_the_right_elements_from_c_and_cpp() {
    let folder = Folder::new();
    folder.write("f.mlir", FUNCTIONS);
    folder.write("caller.c", CALLER);
    for command in ["compile f.mlir -o f.h", "compile f.mlir -o libf.so"] {
        folder.polyacc(command).succeeds();
    }
    for compiler in ["cc".into(), llvm("clang")] {
        for language in ["-std=c11 -x c", "-std=c++17 -x c++"] {
            let arguments =
                format!("{language} {STRICT} caller.c -L. -lf -Wl,-rpath,$ORIGIN -o caller");
            folder.command(&compiler, &arguments).succeeds();
            folder.command(folder.path("caller"), "").succeeds();
        }
    }
}

#[test]
fn only_a_function_that_stays_on_the_device_has_a_device_entry() {
    let folder = Folder::new();
    folder.write("f.mlir", FUNCTIONS);
    folder.polyacc("compile f.mlir -o f.h").succeeds();
    let header = folder.read("f.h");
    let declaration = "int32_t fill_device(int64_t arg0, float *arg1, int64_t arg1_size0, \
                       int64_t arg1_stride0, const float *arg2, void *stream);";
    assert!(
        header.contains(declaration) && !header.contains("corner_device"),
        "{header}"
    );
}

#[test]
fn odd_names_stay_data() {
    #[rustfmt::skip]
    let names = [
        r#"a\22; } \0A#error x\0A/* $(touch y) `z` %s \\"#, r"\1B[2J", "é", "1st", "int", "-o",
        "polyacc_trampoline", "a b", "a_b",
    ];
    // Kernels that are alike would be one.
    let function = |(first, name)| {
        format!(
            r#"func.func @"{name}"(%x: memref<64xi32>, %v: i32) {{
                 affine.for %i = {first} to 64 {{ affine.store %v, %x[%i] : memref<64xi32> }}
                 return
               }}
            "#
        )
    };
    let folder = Folder::new();
    folder.write("f.mlir", String::from_iter((0..).zip(names).map(function)));
    folder
        .polyacc("compile f.mlir -o f.h")
        .succeeds()
        .says("gets no C interface");
    folder.write("f.c", "#include \"f.h\"");
    folder
        .command("cc", &format!("-std=c11 {STRICT} -c f.c"))
        .succeeds();
    assert!(folder.read("f.h").contains("int_plain(") && !folder.read("f.h").contains("#error"));

    // ptxas has judged the kernels' names.
    folder.polyacc("compile f.mlir -o f.ptx").succeeds();
    assert_eq!(folder.read("f.ptx").matches(".entry").count(), names.len());

    for entry in [
        "a\"; } \n#error x\n/* $(touch y) `z` %s \\",
        "polyacc_trampoline",
    ] {
        let verify = || {
            folder
                .polyacc("verify f.mlir --report report.json --entry")
                .arg(entry)
        };
        verify().arg("--device=emulator").succeeds();
        assert_eq!(folder.report().total("launches"), 1);
        verify().arg("--device=none").exits(1);
        assert!(!folder.report().fallbacks().is_empty());
    }
    let listing = folder.polyacc("run f.mlir --device none").exits(1);
    assert!(!listing.says(r"\u{1b}[2J").stderr.contains('\x1b'));
    assert_eq!(
        folder.files(),
        ["f.c", "f.h", "f.mlir", "f.o", "f.ptx", "report.json"]
    );
}

#[test]
fn a_name_that_no_object_can_have_is_refused() {
    let folder = Folder::new();
    for name in ["", r"\FF", r"a\00b", r"\01a", "llvm.sqrt.f32"] {
        folder.write("f.mlir", format!("\nfunc.func @\"{name}\"() {{ return }}"));
        let refusal = folder.polyacc("compile f.mlir -o f.so").exits(1);
        refusal.says("f.mlir:2:1: error: an object file cannot have this name");
    }
}
