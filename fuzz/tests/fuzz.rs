//! The fuzzer passes the compiler as it is, and fails one with a fault put in.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use polyacc_lowering::Strategy;
use tempfile::TempDir;

/// What must be reached besides the strategies that can be disabled.
const OTHERS: [&str; 12] = [
    "argmax",
    "pivot snapshots",
    "time tiles of planes",
    "fission",
    "beside a part for the host",
    "host-loop",
    "one thread",
    "parallel",
    "peeling",
    "reduction in many blocks",
    "scan by rows",
    "scan by tiles",
];

/// Whether the fuzzer found nothing, and what it printed.
fn fuzz(arguments: impl IntoIterator<Item: AsRef<OsStr>>, out: &TempDir) -> (bool, String) {
    run(env!("CARGO_BIN_EXE_polyacc-fuzz"), arguments, out)
}

fn fuzz_c(arguments: &[&str]) -> (bool, String) {
    let out = TempDir::new().unwrap();
    run(env!("CARGO_BIN_EXE_polyacc-fuzz-c"), arguments, &out)
}

fn run(
    fuzzer: &str,
    arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    out: &TempDir,
) -> (bool, String) {
    let mut command = Command::new(fuzzer);
    command.args(arguments).arg("--out").arg(out.path());
    let output = command.output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    (output.status.success(), String::from_utf8(said).unwrap())
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn random_programs_agree_with_stock_lowering_and_reach_every_strategy() {
    let out = TempDir::new().unwrap();
    // The slowest program needs most of the default limit, and this machine may be a slow one.
    let (has_passed, mut said) = fuzz(["--count", "150", "--shrink", "0", "--limit", "60"], &out);
    assert!(has_passed, "{said}");
    // These have strategies that other families seldom reach.
    for family in [
        "attention",
        "narrow-product",
        "blocked-solver",
        "position",
        "volume",
        "normal-equations",
        "pivot",
        "producers",
        "red-black",
    ] {
        let (has_passed, more) = fuzz(
            [
                "--family", family, "--seed", "12", "--count", "12", "--shrink", "0", "--limit",
                "60",
            ],
            &out,
        );
        assert!(has_passed, "{more}");
        said += &more;
    }
    // The first seeds that reach split-k and fission.
    for seed in ["200", "269"] {
        let (has_passed, more) = fuzz(["--seed", seed, "--count", "1", "--limit", "60"], &out);
        assert!(has_passed, "{more}");
        said += &more;
    }
    for strategy in Strategy::NAMES.iter().map(|&(_, name)| name).chain(OTHERS) {
        assert!(
            said.contains(&format!("strategy {strategy}:")),
            "no {strategy} in {said}"
        );
    }
}

#[test]
fn a_subscript_that_leaves_its_row_gets_the_hosts_answer() {
    let arguments = [
        "--family",
        "stray-subscript",
        "--count",
        "30",
        "--shrink",
        "0",
    ];
    let (has_passed, said) = fuzz(arguments, &TempDir::new().unwrap());
    assert!(has_passed, "{said}");
}

#[test]
fn data_stays_right_across_host_code() {
    for (family, count) in [("host-code", "40"), ("short-of-memory", "12")] {
        let arguments = ["--family", family, "--count", count, "--limit", "60"];
        let (has_passed, said) = fuzz(arguments, &TempDir::new().unwrap());
        assert!(has_passed, "{said}");
        assert!(
            family != "host-code" || said.contains("strategy unaligned rows:"),
            "{said}"
        );
    }
}

#[test]
fn what_compilers_and_exporters_emit_stays_right() {
    let families = [
        ("counted-while", "120"),
        ("guards", "12"),
        ("complex", "12"),
        ("vectors", "12"),
        ("atomics", "30"),
        ("layers", "2"),
    ];
    for (family, count) in families {
        let arguments = ["--family", family, "--count", count, "--limit", "60"];
        let (has_passed, said) = fuzz(arguments, &TempDir::new().unwrap());
        assert!(has_passed && said.contains("  strategy "), "{said}");
    }
}

#[test]
fn saved_cases_pass() {
    let cases = files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("regressions"));
    assert!(!cases.is_empty());
    let (has_passed, said) = fuzz(&cases, &TempDir::new().unwrap());
    assert!(has_passed, "{said}");
    assert_eq!(said.matches("]: passed").count(), cases.len(), "{said}");
}

/// The fault is found and shrunk, and the saved file fails with it and passes without it.
fn is_caught(fault: &str, family: &str, finding: &str) {
    let out = TempDir::new().unwrap();
    let search = [
        "--sabotage",
        fault,
        "--family",
        family,
        "--first",
        "--count",
        "40",
        "--jobs",
        "1",
    ];
    let (has_passed, said) = fuzz(search, &out);
    assert!(!has_passed && said.contains(finding), "{said}");

    let case = files_in(out.path()).pop().unwrap();
    let text = fs::read_to_string(&case).unwrap();
    assert!(text.lines().count() <= 40, "{text}");
    let case = case.to_str().unwrap();
    let (has_passed, said) = fuzz([case, "--sabotage", fault], &out);
    assert!(!has_passed && said.contains(finding), "{said}");
    let (has_passed, said) = fuzz([case], &out);
    assert!(has_passed, "{said}");
}

#[test]
fn a_dropped_barrier_is_caught() {
    is_caught("barrier", "reduction", "check: data race");
}

#[test]
fn a_dropped_dependence_is_caught() {
    is_caught("dependence", "time-loop", "mismatch: ");
}

#[test]
fn a_skipped_copy_in_is_caught() {
    is_caught("copy-in", "nest", "mismatch: ");
}

#[test]
fn a_read_that_is_not_announced_is_caught() {
    let search = [
        "--sabotage",
        "access",
        "--family",
        "host-code",
        "--first",
        "--count",
        "40",
    ];
    let (has_passed, said) = fuzz(search, &TempDir::new().unwrap());
    assert!(!has_passed && said.contains("mismatch: "), "{said}");
}

#[test]
fn random_programs_in_c_agree_with_clang() {
    let (has_passed, said) = fuzz_c(&["--count", "40"]);
    assert!(has_passed, "{said}");
    let launched = said
        .split(", ")
        .nth(1)
        .and_then(|own| own.split(' ').next()?.parse::<u32>().ok());
    assert!(launched >= Some(20), "{said}");
}

/// A load of three elements was widened to four, and a sum with no access in its loop was reordered.
#[test]
fn programs_in_c_that_found_faults_pass() {
    for seed in ["751", "1876"] {
        let (has_passed, said) = fuzz_c(&["--seed", seed, "--count", "1"]);
        assert!(has_passed, "{said}");
    }
}
