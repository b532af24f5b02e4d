//! The programs of `test/cases`, each about one hazard, print exactly their `.out`.

use std::fs;

use crate::support::{Folder, for_each, programs, project};

/// Cases that say `expect: gpu` and stay on the host. Their output must still be right.
const ON_THE_HOST: &[&str] = &[
    // They are not written as affine loops with affine subscripts.
    "gather-beyond-loop-range",
    "linalg-matmul-accumulates",
    "linearised-runtime-stride",
    "pure-function-call",
    "scf-for-index-arithmetic",
];

#[test]
fn each_prints_its_expected_output() {
    for_each(programs(&project("test/cases")), |case| {
        let folder = Folder::with_input(&case);
        let run =
            "run input.mlir --device emulator --only kernel --min-compute 0 --report report.json";
        let output = folder.polyacc(run).succeeds();
        assert_eq!(
            output.stdout,
            fs::read_to_string(case.with_extension("out")).unwrap()
        );

        if folder.read("input.mlir").contains("// expect: gpu") {
            let is_excused = ON_THE_HOST
                .iter()
                .any(|name| case.file_stem().unwrap() == *name);
            let launched = folder.report().is_parallel();
            assert!(
                launched || is_excused,
                "no parallel kernel ran:\n{}",
                output.stderr
            );
            assert!(
                !(launched && is_excused),
                "it launches now: take it out of ON_THE_HOST"
            );
        }
    });
}
