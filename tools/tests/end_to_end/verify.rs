//! `polyacc verify` finds inputs for any signature, and fails when it should.

use std::path::PathBuf;

use crate::support::{Folder, for_each, llvm, programs, project};

#[test]
fn inputs_are_found_for_each_kind_of_signature() {
    let cases = [
        ("integers", "(263, 1, 127, <"),
        ("narrow_floats", "1.0e-1 for bf16 and 2.0e-2 for f16"),
        ("strided", "(19, 263, <"),
        ("static_bound", "(263, 5, <266x6xf64>)"),
        ("far_subscripts", "(263, <2101xf32>, <"),
        ("mutual_bounds", "(<265xf32>, <265xf32>)"),
        ("views", "(<50xf32>, <50xf32>, <1002xf32>, <2003xf32>)"),
        ("divisors_and_shifts", "integers in [1, 15]"),
        ("logarithms", "floats in [0.5, 1.5]"),
        ("cancellation", "floats in [0.5, 1.5]"),
        ("results", "(<33x45xf64>)"),
    ];
    for_each(
        cases.map(|case| (case.0.to_owned(), case)),
        |(entry, input)| {
            let folder = Folder::with_input(project("test/verify/signatures.mlir"));
            let output = folder
                .polyacc(&format!(
                    "verify input.mlir --device emulator --entry {entry}"
                ))
                .succeeds();
            output.prints(&format!("{entry}: passed")).prints(input);
        },
    );
}

#[test]
fn the_examples_pass_and_are_exact_under_strict_arithmetic() {
    for_each(programs(&project("examples")), |example| {
        let folder = Folder::with_input(example);
        let verify = "verify input.mlir --device emulator --arch sm_80 --arg 0=9";
        folder.polyacc(verify).succeeds().prints("relative");
        // A sum in the order of the source has no parallel loop.
        let status = i32::from(folder.read("input.mlir").contains("func.func @sum("));
        let strict = folder
            .polyacc(&format!("{verify} --fp strict"))
            .exits(status);
        strict
            .prints("every bit must be equal")
            .prints([": passed", "no kernel"][status as usize]);
    });
}

#[test]
fn arrays_grow_to_suit_a_fixed_argument() {
    let folder = Folder::with_input(project("examples/matmul.mlir"));
    let output = folder
        .polyacc("verify input.mlir --device emulator --arg 0=5000 --arg 2=2")
        .succeeds();
    output.prints("(5000, 37, 2, <5003x41xf32>, <43x45xf32>, <5003x41xf32>)");
}

#[test]
fn showing_nothing_is_never_a_pass() {
    let folder = Folder::with_input(project("test/verify/inconclusive.mlir"));
    for (entry, reason) in [
        ("no_loop", "no kernel was launched"),
        ("never_finite", "the reference is not finite"),
        ("out_of_bounds", "static shape at input.mlir:21:5"),
        ("changes_nothing", "changes no argument"),
    ] {
        let output = folder
            .polyacc(&format!(
                "verify input.mlir --device emulator --entry {entry}"
            ))
            .exits(1);
        output
            .prints(&format!("{entry}: inconclusive"))
            .prints(reason);
    }
    let folder = Folder::with_input(project("examples/jacobi.mlir"));
    folder
        .polyacc("verify input.mlir --device none")
        .exits(1)
        .prints("inconclusive: no kernel was launched");
}

/// A folder whose input calls `exp`, and a toolkit in whose libdevice `exp(%x)` has this `body`.
fn with_broken_exp(body: &str) -> (Folder, PathBuf) {
    let folder = Folder::with_input(project("test/verify/exponentials.mlir"));
    folder.write("broken.ll", format!("target triple = \"nvptx64-nvidia-cuda\"\ndefine double @__nv_exp(double %x) {{\n{body}\n}}"));
    folder
        .command(llvm("llvm-as"), "broken.ll -o broken.bc")
        .succeeds();
    let toolkit = folder.toolkit(true, Some(&folder.path("broken.bc")));
    (folder, toolkit)
}

#[test]
fn a_wrong_kernel_is_caught() {
    let (folder, toolkit) = with_broken_exp("%y = fadd double %x, 1.0\nret double %y");
    let verify = || folder.polyacc("verify input.mlir --device emulator --report report.json");
    verify().succeeds();
    verify()
        .env("POLYACC_CUDA_HOME", toolkit)
        .exits(1)
        .prints("mismatch: argument 2 at [0] is ");
    assert_eq!(folder.report().total("launches"), 1);
}

#[test]
fn a_failed_check_of_the_emulator_counts_although_the_host_rescues_the_answer() {
    let (folder, toolkit) = with_broken_exp(
        "%y = load volatile double, ptr addrspace(1) inttoptr (i64 8 to ptr addrspace(1))\nret double %y",
    );
    let polyacc = |arguments: &str| folder.polyacc(arguments).env("POLYACC_CUDA_HOME", &toolkit);
    let options = "input.mlir --only exponentials --min-compute 0";
    polyacc(&format!("verify {options} --device emulator"))
        .exits(1)
        .prints("a check of the emulator failed");
    let output = polyacc(&format!(
        "run {options} --device emulator --report report.json"
    ))
    .exits(1);
    assert_eq!(output.says("a check of the emulator failed").stdout, "1\n");
    assert_eq!(folder.report().fallbacks().len(), 1);

    polyacc(&format!("compile {options} -o libprogram.so")).succeeds();
    folder.write("empty.c", "typedef int unused;");
    folder
        .command("cc", "empty.c -L. -lprogram -Wl,-rpath,$ORIGIN -o program")
        .succeeds();
    assert_eq!(
        folder
            .polyacc("emulate -- ./program")
            .exits(1)
            .says("a check of the emulator failed")
            .stdout,
        "1\n"
    );

    // A later process that uses the driver without fault does not hide the failure.
    let sound = format!("compile {options} -o sound/libprogram.so");
    folder.write("sound/empty.c", "typedef int unused;");
    folder.polyacc(&sound).succeeds();
    let link = "sound/empty.c -Lsound -lprogram -Wl,-rpath,$ORIGIN -o sound/program";
    folder.command("cc", link).succeeds();
    folder.polyacc("emulate -- sound/program").succeeds();
    folder.write("script", "./program; sound/program");
    folder
        .polyacc("emulate -- sh script")
        .exits(1)
        .says("a check of the emulator failed");
}

#[test]
fn what_a_function_prints_or_leaves_in_globals_is_compared() {
    let (folder, toolkit) = with_broken_exp("%y = fadd double %x, 1.0\nret double %y");
    let verify = |entry| {
        let command = format!("verify --device emulator --entry {entry}");
        folder
            .polyacc(&command)
            .arg(project("test/verify/outputs.mlir"))
    };
    for entry in ["prints", "keeps"] {
        verify(entry).succeeds();
        verify(entry)
            .env("POLYACC_CUDA_HOME", &toolkit)
            .exits(1)
            .prints("mismatch: result 0 at [0] is ");
    }
    verify("only_prints")
        .exits(1)
        .prints("no kernel was launched");
}

#[test]
fn hazards_are_compiled_right() {
    let file = project("test/verify/hazards.mlir");
    let source = std::fs::read_to_string(&file).unwrap();
    let entries = source
        .split("func.func @")
        .skip(1)
        .filter_map(|rest| rest.split('(').next());
    for_each(entries.map(|entry| (entry.to_owned(), entry)), |entry| {
        let command = format!("verify input.mlir --device emulator --only {entry}");
        let folder = Folder::with_input(&file);
        if entry.ends_with("_wraps") {
            folder
                .polyacc(&command)
                .exits(1)
                .prints("no kernel was launched")
                .prints("i64 index arithmetic wraps");
        } else {
            folder.polyacc(&command).succeeds();
        }
    });
}
