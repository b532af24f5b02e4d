//! `polyacc explain` calls arrays and sizes what the source calls them.

use serde_json::{Value as Json, json};

use crate::support::{Folder, llvm};

const SHIFT: &str = "
memref.global @table : memref<4096xf32>
func.func @shift(%n: i32, %C: memref<?x?xf32>) {
  %c1 = arith.constant 1 : index
  %2 = arith.index_cast %n : i32 to index
  %0 = memref.dim %C, %c1 : memref<?x?xf32>
  %1 = memref.get_global @table : memref<4096xf32>
  affine.for %i = 1 to %2 {
    affine.for %j = 0 to %0 {
      %a = affine.load %C[%i - 1, %j] : memref<?x?xf32>
      %b = affine.load %1[%j] : memref<4096xf32>
      %c = arith.divf %b, %a : f32
      affine.store %c, %C[%i, %j] : memref<?x?xf32>
    }
  }
  return
}";

fn folder(source: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    folder.write("input.mlir", source);
    folder
}

fn scop(folder: &Folder, file: &str) -> Json {
    let output = folder.polyacc(&format!("explain {file} --format json"));
    serde_json::from_str::<Json>(&output.succeeds().stdout).unwrap()["scops"][0].take()
}

fn names(folder: &Folder, file: &str) -> Vec<String> {
    let scop = scop(folder, file);
    let names = scop["source_names"].as_object().unwrap().values();
    names.map(|name| name.as_str().unwrap().into()).collect()
}

#[test]
fn text_has_the_sources_names_and_isl_keeps_its_own() {
    let folder = folder(SHIFT);
    let text = (folder
        .polyacc("explain input.mlir --show ast,host,kernels")
        .succeeds())
    .prints("in_bounds_and_apart(C, table)")
    .prints("copy_in(table[0:dim(C, 1)])")
    .prints("writes C[1, 0] before")
    .stdout;
    for ours in ["A0", "A1", "p0", "p1"] {
        assert!(!text.contains(ours), "{text}");
    }
    (folder.polyacc("explain input.mlir --show tree").succeeds())
        .prints("p0 is n, p1 is dim(C, 1)")
        .prints("domain: \"[p0, p1] ->");
    let scop = scop(&folder, "input.mlir");
    assert_eq!(
        scop["source_names"],
        json!({"A0": "C", "A1": "table", "p0": "n", "p1": "dim(C, 1)"})
    );
    assert_eq!(scop["arrays"][0]["name"], "A0");
    assert!(scop["host"].as_str().unwrap().contains("copy_in(A1[0:p1])"));
}

#[test]
fn names_are_found_however_the_text_is_saved_and_bytecode_has_arguments() {
    let parts = format!("\u{feff}// é\n// -----{}", SHIFT.replace('\n', "\r\n"));
    let wide = Vec::from_iter(parts.encode_utf16().flat_map(u16::to_le_bytes));
    for saved in [wide, SHIFT.replace('\n', "\t").into()] {
        assert_eq!(
            names(&folder(saved), "input.mlir"),
            ["C", "table", "n", "dim(C, 1)"]
        );
    }
    let folder = folder(SHIFT);
    (folder.command(
        llvm("mlir-opt"),
        "input.mlir --emit-bytecode -o input.mlirbc",
    ))
    .succeeds();
    assert_eq!(
        names(&folder, "input.mlirbc"),
        ["arg1", "table", "arg0", "dim(arg1, 1)"]
    );
}

#[test]
fn a_size_that_a_rewrite_adds_does_not_take_the_name_of_its_operation() {
    let folder = folder(
        "func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32> {bufferization.writable = true}) -> tensor<?xf32> {
           %result = linalg.exp ins(%x : tensor<?xf32>) outs(%y : tensor<?xf32>) -> tensor<?xf32>
           return %result : tensor<?xf32>
         }",
    );
    assert_eq!(
        scop(&folder, "input.mlir")["source_names"]["p0"],
        "dim(x, 0)"
    );
}

#[test]
fn a_queried_size_and_a_carried_value_keep_their_names() {
    let folder = folder(
        "func.func @f(%x: memref<?xf32>, %zero: f32) -> f32 {
           %c0 = arith.constant 0 : index
           %length = memref.dim %x, %c0 : memref<?xf32>
           %result = affine.for %i = 0 to %length iter_args(%sum = %zero) -> f32 {
             %a = affine.load %x[%i] : memref<?xf32>
             %b = arith.addf %sum, %a : f32
             affine.yield %b : f32
           }
           return %result : f32
         }",
    );
    assert_eq!(names(&folder, "input.mlir"), ["sum", "x", "length"]);
}

#[test]
fn awkward_names_stay_apart_and_other_text_stays_as_it_is() {
    let folder = Folder::new();
    folder.write(
        "A0 p0.mlir",
        r#"func.func @p0(%t1: index, %ok: i1, %p0: memref<?xf32>, %x: memref<?xf32> loc("a\1B\n\"b"), %a___b: memref<?xf32>) {
          %A0 = memref.alloc(%t1) : memref<?xf32>
          affine.for %t = 0 to %t1 {
            affine.for %i = 0 to %t1 {
              cf.assert %ok, "\"A0 && p0"
              %a = affine.load %p0[%i] : memref<?xf32>
              %b = affine.load %x[%i] : memref<?xf32>
              %c = affine.load %A0[%i] : memref<?xf32>
              %d = math.fma %a, %b, %c : f32
              affine.store %d, %a___b[%i] : memref<?xf32>
              %e = math.fma %c, %c, %c : f32
              affine.store %e, %A0[%i] : memref<?xf32>
            }
          }
          return
        }"#,
    );
    (folder
        .polyacc("explain --show ast,host")
        .arg("A0 p0.mlir")
        .succeeds())
    .prints("%t1 is argument 0")
    .prints("in_bounds_and_apart(%p0, a___b, %A0, a___b#2)")
    .prints("%A0[0:%t1] of f32 is the array at A0 p0.mlir:2:17")
    .prints("; %A0 is the array at A0 p0.mlir:2:17")
    .prints(r#"\"A0 && p0""#)
    .prints(" p0_0<<<");
}
