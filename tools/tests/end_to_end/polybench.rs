//! The 30 PolyBench kernels, as their producer wrote them. They are not part of the repository.

use crate::support::{Folder, corpus, for_each, found, programs};

/// Runs `test` on a folder with each file as its input, and on the name of the file's kernel.
fn for_each_kernel(test: impl Fn(&Folder, &str) + Sync) {
    let files = programs(&corpus().join("polybench"));
    assert_eq!(files.len(), 30);
    for_each(files, |file| {
        let folder = Folder::with_input(file);
        let source = folder.read("input.mlir");
        let kernel = source
            .split(['@', '('])
            .find(|word| word.ends_with("_kernel"));
        test(&folder, kernel.unwrap());
    });
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs POLYACC_CORPUS")]
fn each_assembles_without_spills() {
    for_each_kernel(|folder, kernel| {
        for arch in ["sm_80", "sm_90"] {
            folder
                .polyacc(&format!(
                    "compile input.mlir --only {kernel} --arch {arch} -o out.ptx"
                ))
                .succeeds();
            let log = folder
                .command(
                    found("ptxas"),
                    &format!("-v -arch {arch} out.ptx -o out.cubin"),
                )
                .succeeds();
            let log = log
                .says(&format!("entry function '{kernel}_0' for '{arch}'"))
                .says("spill")
                .stderr;
            for line in log.lines().filter(|line| line.contains("spill")) {
                assert!(
                    line.contains(" 0 bytes spill stores, 0 bytes spill loads"),
                    "{log}"
                );
            }
        }
    });
}

/// `verify` picks odd sizes that differ, inside larger arrays, and compares the margins too.
#[test]
#[cfg_attr(not(corpus), ignore = "needs POLYACC_CORPUS")]
fn each_runs_on_the_emulator_and_matches_stock_mlir() {
    for_each_kernel(|folder, kernel| {
        let output = folder
            .polyacc("verify input.mlir --device emulator --report report.json")
            .succeeds();
        let summary = output.prints(&format!("{kernel}: passed")).stdout;
        let report = folder.report();
        assert!(
            report.is_parallel() && report.fallbacks().is_empty(),
            "{summary}"
        );
    });
}

/// `verify` allows no difference at all under `--fp strict`, unless a function calls `exp` or the like.
#[test]
#[cfg_attr(not(corpus), ignore = "needs POLYACC_CORPUS")]
fn each_matches_bit_for_bit_in_strict_mode() {
    for_each_kernel(|folder, kernel| {
        let output = folder
            .polyacc("verify input.mlir --device emulator --fp strict")
            .succeeds();
        if !folder.read("input.mlir").contains("math.exp") {
            output.prints(&format!("{kernel}: passed, with no difference"));
        }
    });
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs POLYACC_CORPUS")]
fn scratch_arrays_cost_neither_launches_nor_copies() {
    for_each_kernel(|folder, kernel| {
        let report = |sizes: &str| {
            let command =
                format!("verify input.mlir --device emulator --report report.json {sizes}");
            folder.polyacc(&command).succeeds();
            folder.report()
        };
        if kernel == "doitgen_kernel" {
            assert!(report("").total("launches") <= 4);
        } else if kernel == "polybench_3mm_kernel" {
            let report = report("--arg 0=64 --arg 1=64 --arg 2=64 --arg 3=64 --arg 4=64");
            assert_eq!(report.0["bytes_to_device"], 4 * 64 * 64 * 8);
        }
    });
}
