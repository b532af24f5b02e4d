//! The compiler under valgrind, on its good paths and its bad ones. `cargo xtask leaks` runs this.

use crate::support::{Folder, POLYACC, for_each, project};

const OPT: &str = env!("CARGO_BIN_EXE_polyacc-opt");

const VALGRIND: &str = "--error-exitcode=99 --leak-check=full --num-callers=24 \
    --show-leak-kinds=definite,indirect --errors-for-leak-kinds=definite,indirect --suppressions=kept";

/// Passes are registered once, for the life of the process. `mlir-opt` drops its registry at exit.
const KEPT: &str = "{
    the descriptions of the passes
    Memcheck:Leak
    ...
    fun:*polyacc_lowering*pipeline*register*
}
";

/// isl stops in the middle of its last line.
const BAD_SCHEDULE: &str = r#"polyacc-schedule: 1
---
function: "jacobi"
scop: 0
domain: "{ S0[i] }"
child:
  schedule: "[{ S0[i] -> [(-i)] "
"#;

#[test]
#[ignore = "needs valgrind, and takes minutes"]
fn nothing_is_lost_or_used_after_it_is_freed() {
    #[rustfmt::skip]
    let runs = [
        ("bench/nests/product-f64.mlir", POLYACC, "compile --arch sm_90 -o out.o", 0),
        ("bench/nests/stencil.mlir", POLYACC, "compile --arch sm_90 -o out.ptx", 0),
        ("bench/nests/elimination.mlir", POLYACC, "explain --arch sm_90 --show all", 0),
        ("bench/nests/softmax.mlir", POLYACC, "explain --arch sm_90 --format json", 0),
        ("bench/nests/elimination.mlir", POLYACC, "compile --target cpu -o out.o", 0),
        ("test/cases/linalg-matmul-accumulates.mlir", OPT, "--polyacc-pipeline=arch=sm_90 -o out.mlir", 0),
        // isl gives up in the middle of one phase after another.
        ("bench/nests/elimination.mlir", OPT, "--polyacc-pipeline=isl-budget=3000 -o out.mlir", 0),
        ("bench/nests/elimination.mlir", OPT, "--polyacc-pipeline=isl-budget=40000 -o out.mlir", 0),
        ("examples/jacobi.mlir", POLYACC, "compile --schedule bad.yaml -o out.o", 1),
        ("README.md", POLYACC, "compile -o out.o", 1),
    ];
    let named = runs.map(|run| (format!("{} {}", run.0, run.2), run));
    for_each(named, |(source, program, arguments, status)| {
        let folder = Folder::with_input(project(source));
        folder.write("bad.yaml", BAD_SCHEDULE);
        folder.write("kept", KEPT);
        let command = folder.command("valgrind", VALGRIND).arg(program);
        let words = arguments.split(' ').chain(["input.mlir"]);
        let command = words.fold(command, |command, word| command.arg(word));
        command.exits(status).says("ERROR SUMMARY: 0 errors");
    });
}
