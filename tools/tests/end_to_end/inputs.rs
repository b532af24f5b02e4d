//! Files as producers write them: stale attributes, foreign dialects, old syntax, modules, tensors.

use crate::support::{Folder, for_each, llvm, programs, project};

fn with_example(name: &str) -> Folder {
    Folder::with_input(project(&format!("test/inputs/{name}.mlir")))
}

#[test]
fn the_kernel_of_each_kind_of_file_compiles_and_verifies() {
    for_each(programs(&project("test/inputs")), |file| {
        let folder = Folder::with_input(file);
        for product in ["so", "ptx"] {
            let command = format!("compile input.mlir --only kernel -o out.{product}");
            folder.polyacc(&command).succeeds();
        }
        assert!(folder.read("out.ptx").contains(".entry kernel_0"));
        let verify = folder.polyacc("verify input.mlir --device emulator");
        verify.succeeds().prints("kernel: passed");
    });
}

#[test]
fn stale_and_foreign_attributes_are_dropped_with_a_warning_each() {
    let folder = with_example("stale-attributes");
    let output = folder.polyacc("compile input.mlir -o out.mlir").succeeds();
    let output = output
        .says("input.mlir:4:1: warning: dropping the attribute `dlti.dl_spec`")
        .says("input.mlir:4:1: warning: dropping the attribute `frontend.target-cpu`")
        .says("input.mlir:5:3: warning: dropping the attribute `frontend.name`")
        .says("input.mlir:6:5: warning: dropping the attribute `directive`");
    assert_eq!(output.stderr.lines().count(), 4);
    folder.command(llvm("mlir-opt"), "out.mlir").succeeds();
}

#[test]
fn a_function_with_foreign_operations_is_named_or_dropped() {
    let folder = with_example("foreign-operations");
    for command in [
        "compile -o out.so",
        "compile -o out.ptx",
        "verify --entry harness",
    ] {
        folder
            .polyacc(&format!("{command} input.mlir"))
            .exits(1)
            .says("input.mlir:13:8: error: cannot compile `harness`: `frontend.buffer`");
    }
    folder
        .polyacc("compile input.mlir --only kernel -o out.so")
        .succeeds()
        .says("input.mlir:13:8: warning: dropping `harness`");
}

#[test]
fn functions_are_found_in_every_module() {
    let folder = with_example("modules");
    let output = folder.polyacc("compile input.mlir -o out.h").succeeds();
    output.says("input.mlir:23:1: warning: another module has a `kernel` too");
    for name in ["kernel", "answer", "kernel_1"] {
        assert!(
            folder
                .read("out.h")
                .contains(&format!("_mlir_ciface_{name}("))
        );
    }
    let run = folder.polyacc("run input.mlir --entry answer --device none");
    assert_eq!(run.succeeds().stdout, "42\n");
    let verify = folder.polyacc("verify input.mlir --only kernel_1 --device emulator");
    verify.succeeds().prints("kernel_1: passed").prints("xi32>");
}

#[test]
fn tensors_are_passed_as_memrefs() {
    let folder = with_example("tensors");
    folder.polyacc("compile input.mlir -o out.h").succeeds();
    let declaration = "void _mlir_ciface_kernel(polyacc_memref_2d_f32 *result, \
                       polyacc_memref_2d_f32 *arg0, polyacc_memref_2d_f32 *arg1);";
    assert!(folder.read("out.h").contains(declaration));
    let run =
        "run input.mlir --entry corner --device emulator --min-compute 0 --report report.json";
    assert_eq!(folder.polyacc(run).succeeds().stdout, "16.75\n");
    assert!(folder.report().is_parallel());
}

#[test]
fn old_syntax_is_called_old() {
    let cases = [
        ("func @g() { return }", "`func` is now `func.func`"),
        (
            "%c = constant 0 : index",
            "`constant` is now `arith.constant`",
        ),
        ("%y = addf %x, %x : f32", "`addf` is now `arith.addf`"),
        ("%y = arith.maxf %x, %x : f32", "way to `arith.maximumf`"),
        (
            "%t = linalg.init_tensor [4] : tensor<4xf32>",
            "way to `tensor.empty`",
        ),
        (
            "%p = llvm.mlir.undef : !llvm.ptr<i8>",
            "pointers have no element type",
        ),
        (
            "%p = llvm.mlir.undef : !llvm.i32",
            "builtin integer and float types",
        ),
        (
            "%n = memref.alloc() : memref<4xf32, offset: 0, strides: [1]>",
            "`strided<",
        ),
        (
            "%n = memref.expand_shape %m [[0, 1]] : memref<4xf32> into memref<2x2xf32>",
            "`output_shape`",
        ),
        (
            "%t = bufferization.to_tensor %m : memref<4xf32>",
            "ends in `to`",
        ),
        ("linalg.fill(%x, %m) : f32, memref<4xf32>", "`ins(..)`"),
    ];
    let folder = Folder::new();
    let compile = |line: &str| {
        let source = format!("func.func @f(%x: f32, %m: memref<4xf32>) {{\n{line}\nreturn\n}}");
        folder.write("input.mlir", source);
        folder.polyacc("compile input.mlir -o out.so").exits(1)
    };
    for (line, change) in cases {
        compile(line)
            .says("input.mlir:2:")
            .says("error: this is old syntax, and polyacc reads MLIR 22")
            .says(change);
    }
    let output = compile("%y = arith.addf %x : f32").says("note: polyacc reads MLIR 22");
    assert!(!output.stderr.contains("old"), "{}", output.stderr);
}

#[test]
fn run_says_why_a_function_cannot_be_its_entry() {
    let folder = Folder::new();
    folder.write(
        "input.mlir",
        "func.func @takes(%x: f32) { return }
         func.func @array() -> memref<f32> { %m = memref.alloc() : memref<f32> return %m : memref<f32> }
         func.func @vector() -> vector<2xf32> { %v = ub.poison : vector<2xf32> return %v : vector<2xf32> }
         func.func private @absent()
         func.func @calls() { call @absent() : () -> () return }",
    );
    for (entry, reason) in [
        (
            "takes",
            "input.mlir:1:1: error: 'takes' cannot be run: it takes arguments",
        ),
        (
            "array",
            "input.mlir:2:10: error: 'array' cannot be run: it returns an array",
        ),
        ("vector", "it takes or returns vector<2xf32>"),
        ("calls", "`absent` has no body"),
    ] {
        let command = format!("run input.mlir --device none --entry {entry}");
        folder.polyacc(&command).exits(1).says(reason);
    }
}

#[test]
fn only_a_library_that_prints_memrefs_has_a_run_path() {
    let declaration = "func.func private @printMemrefF32(memref<*xf32>)";
    for (body, prints) in [
        ("", false),
        ("vector.print %x : f32", false),
        ("call @printMemrefF32(%m) : (memref<*xf32>) -> ()", true),
    ] {
        let folder = Folder::new();
        folder.write(
            "input.mlir",
            format!("{declaration} func.func @f(%x: f32, %m: memref<*xf32>) {{ {body}\n return }}"),
        );
        folder.polyacc("compile input.mlir -o out.so").succeeds();
        let dynamic = folder
            .command(llvm("llvm-readelf"), "--dynamic out.so")
            .succeeds()
            .stdout;
        assert_eq!(dynamic.contains("PATH)"), prints, "{dynamic}");
    }
}
