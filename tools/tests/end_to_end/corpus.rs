//! Files from other projects, as they were published, against what `index.tsv` says that stock
//! MLIR makes of them. They are not part of the repository.

use std::fs;

use crate::support::{Folder, Invocation, POLYACC, corpus, for_each};

/// Files that parse and that stock MLIR cannot lower either, with the function at fault.
const NOT_LOWERED: &[(&str, &str)] = &[
    ("enzyme-jax/affinecfg.mlir", "c"),
    ("heir/box_blur_16x16.mlir", "box_blur"),
];

/// Files that have no answer to compare with, and what `verify` says of each. One stores a constant
/// NaN, and the others leave their arrays whatever the input.
const NO_ANSWER: &[(&str, &str)] = &[
    (
        "enzyme-jax/northsouth.mlir",
        "leaves an array's static shape",
    ),
    ("enzyme-jax/solved_tridiagonal.mlir", "is not finite"),
    ("peqc-mlir/fdtd-2d-4-after-mliropt.mlir", "out of range"),
    ("peqc-mlir/jacobi-2d-3-after-inline.mlir", "out of range"),
    ("peqc-mlir/seidel-2d-3-after-inline.mlir", "out of range"),
    (
        "scalehls/remove-variable-bound.mlir",
        "leaves an array's static shape",
    ),
];

/// It orthogonalises 30 vectors of length 20, so the last ten are rounding errors.
const ONLY_EXACTLY: &str = "peqc-mlir/gramschmidt-1-original.mlir";

/// A line of `index.tsv`.
struct Entry<'a> {
    file: &'a str,
    /// Whether MLIR 22 parses it, if need be without some attributes.
    parses: bool,
    /// Whether one of the pipelines that check dependences finds a kernel.
    has_kernel: bool,
}

impl<'a> Entry<'a> {
    fn read(line: &'a str) -> Self {
        let [file, parses, _, results] = Vec::from_iter(line.split('\t'))[..] else {
            panic!("a line of index.tsv does not have four fields: {line}");
        };
        let finds_kernel =
            |result: &str| !result.starts_with("for-to-gpu") && result.contains(": cubin");
        Self {
            file,
            parses: ["yes", "no: stale", "no: attribute"]
                .iter()
                .any(|start| parses.starts_with(start)),
            has_kernel: results.split("; ").any(finds_kernel),
        }
    }

    fn look_up(&self, table: &[(&str, &'static str)]) -> Option<&'static str> {
        table.iter().find(|row| row.0 == self.file).map(|row| row.1)
    }
}

/// A command that would hang fails instead.
fn polyacc(folder: &Folder, arguments: &str) -> Invocation {
    let timeout = folder.command("timeout", "300").arg(POLYACC);
    let arguments = arguments
        .split(' ')
        .chain(["input.mlir", "--arch", "sm_90"]);
    arguments.fold(timeout, Invocation::arg)
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs POLYACC_CORPUS")]
fn each_file_compiles_and_verifies_or_gets_a_located_error() {
    let index = fs::read_to_string(corpus().join("index.tsv")).unwrap();
    // PolyBench has tests of its own.
    let entries = index
        .lines()
        .skip(1)
        .map(Entry::read)
        .filter(|entry| !entry.file.starts_with("polybench/"));
    for_each(
        entries.map(|entry| (entry.file.to_owned(), entry)),
        |entry| {
            let folder = Folder::with_input(corpus().join(entry.file));
            if !entry.parses {
                return is_refused(&folder, "this is old syntax, and polyacc reads MLIR 22");
            }
            if let Some(function) = entry.look_up(NOT_LOWERED) {
                return is_refused(&folder, &format!("cannot compile `{function}`"));
            }
            let remarks = polyacc(&folder, "compile -o out.so").succeeds().stderr;
            // The library holds its PTX as text.
            assert!(
                !entry.has_kernel
                    || remarks.contains("every function is private")
                    || folder.read("out.so").contains(".visible .entry"),
                "no kernel:\n{remarks}"
            );
            verify(&folder, &entry);
        },
    );
}

fn is_refused(folder: &Folder, reason: &str) {
    let stderr = polyacc(folder, "compile -o out.so").exits(1).stderr;
    let is_located =
        |line: &str| line.starts_with("input.mlir:") && !line.starts_with("input.mlir:1:1:");
    let is_reason = |line: &str| line.contains(&format!(": error: {reason}"));
    assert!(
        stderr
            .lines()
            .any(|line| is_located(line) && is_reason(line)),
        "{stderr}"
    );
}

fn verify(folder: &Folder, entry: &Entry) {
    let fp = if entry.file == ONLY_EXACTLY {
        "strict"
    } else {
        "reorder"
    };
    let verify = polyacc(folder, &format!("verify --device emulator --fp {fp}"));
    if let Some(reason) = entry.look_up(NO_ANSWER) {
        verify.exits(1).prints(": inconclusive: ").prints(reason);
    } else if entry.has_kernel {
        verify.succeeds();
    } else {
        let verdict = verify.exits_with_any(&[0, 1]).stdout;
        let allowed = [": passed", ": inconclusive: no kernel was launched"];
        assert!(
            allowed.iter().any(|text| verdict.contains(text)),
            "{verdict}"
        );
    }
}
