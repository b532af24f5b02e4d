//! The programs of `test/cases`, each about one hazard, print exactly their `.out`.

use std::fs;

use crate::support::{Folder, for_each, programs, project};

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
            assert!(
                folder.report().is_parallel(),
                "no parallel kernel ran:
{}",
                output.stderr
            );
        }
    });
}
