//! Scans run in parallel in each of their spellings, and give the sequential program's answer.

use crate::support::{Folder, Report, for_each};

#[derive(Clone, Copy, Debug)]
enum Spelling {
    Inclusive,
    Exclusive,
    /// `Y[i] = Y[i - 1] + X[i]`, after `Y[0] = X[0]`.
    Recurrence,
    /// `Y[i] = Y[i - 1] + X[i - 1]`, in which the two arrays cannot both be aligned.
    Offsets,
}

/// A scan along `%i`. `subscripts` may use `%r`, which counts rows, and `I` for the step.
fn source(ty: &str, operation: &str, spelling: Spelling, subscripts: &str, output: &str) -> String {
    let has_rows = subscripts.contains("%r");
    let memref = format!("memref<{}?x{ty}>", if has_rows { "?x" } else { "" });
    let at =
        |array: &str, step: &str| format!("{array}[{}] : {memref}", subscripts.replace('I', step));
    let step = match spelling {
        Spelling::Offsets => "(%i - 1)",
        _ => "%i",
    };
    let (term, result) = (at("%X", step), at(output, "%i"));
    let update = match operation.starts_with("cmp") {
        true => format!(
            "%wins = arith.{operation}, %x, %old : {ty}\n%new = arith.select %wins, %x, %old : {ty}"
        ),
        false => format!("%new = arith.{operation} %old, %x : {ty}"),
    };
    let first = format!("%first = affine.load {}", at("%X", "0"));
    let body = match spelling {
        Spelling::Recurrence | Spelling::Offsets => format!(
            "affine.store %first, {}
             affine.for %i = 1 to %n {{
               %old = affine.load {}
               %x = affine.load {term}
               {update}
               affine.store %new, {result}
             }}",
            at(output, "0"),
            at(output, "(%i - 1)")
        ),
        _ => format!(
            "affine.for %i = 0 to %n iter_args(%old = %first) -> {ty} {{
               %x = affine.load {term}
               {update}
               affine.store {}, {result}
               affine.yield %new : {ty}
             }}",
            if let Spelling::Inclusive = spelling {
                "%new"
            } else {
                "%old"
            }
        ),
    };
    let body = match has_rows {
        true => format!("affine.for %r = 0 to %m {{\n{first}\n{body}\n}}"),
        false => format!("{first}\n{body}"),
    };
    format!(
        "func.func @scan(%n: index, %m: index, %X: {memref}, %Y: {memref}) {{\n{body}\nreturn\n}}"
    )
}

fn verify(source: String, length: u64, rows: u64) -> Report {
    let folder = Folder::new();
    folder.write("input.mlir", source);
    let sizes = format!("--arg 0={length} --arg 1={rows}");
    folder
        .polyacc(&format!(
            "verify input.mlir --device emulator --report report.json {sizes}"
        ))
        .succeeds();
    folder.report()
}

const SPELLINGS: [Spelling; 3] = [
    Spelling::Inclusive,
    Spelling::Exclusive,
    Spelling::Recurrence,
];

#[test]
fn a_long_scan_reads_twice_and_writes_once() {
    const LENGTH: u64 = 1 << 22;
    let cases = [
        (Spelling::Inclusive, "I", "%Y"),
        (Spelling::Exclusive, "symbol(%n) - 1 - I", "%X"),
        (Spelling::Recurrence, "I", "%X"),
        (Spelling::Offsets, "I", "%Y"),
    ];
    for_each(
        cases.map(|case| (format!("{case:?}"), case)),
        |(spelling, subscripts, output)| {
            let report = verify(
                source("f64", "addf", spelling, subscripts, output),
                LENGTH,
                1,
            );
            let (launches, span) = (report.total("launches"), report.total("span"));
            let traffic = 32.0 * report.total("global_sectors") as f64 / (8 * LENGTH) as f64;
            println!(
                "{spelling:?}: {launches} launches, span {span}, traffic {traffic:.3} of the array"
            );
            assert!(launches <= 3 && span <= 5000 && traffic <= 3.2);
        },
    );
}

#[test]
fn every_operator_matches() {
    let operators = [
        ("i64", "muli"),
        ("i8", "subi"),
        ("i32", "minsi"),
        ("i16", "maxui"),
        ("i1", "xori"),
        ("f32", "maximumf"),
        ("f64", "minnumf"),
        ("f32", "cmpf ogt"),
        ("f64", "mulf"),
    ];
    let cases = operators.into_iter().zip(SPELLINGS.into_iter().cycle());
    for_each(
        cases.map(|case| (format!("{case:?}"), case)),
        |((ty, operation), spelling)| {
            let report = verify(source(ty, operation, spelling, "I", "%Y"), 5001, 1);
            assert_eq!(report.total("launches"), 3);
        },
    );
}

#[test]
fn rows_and_columns_of_any_shape_take_a_short_time() {
    let shapes = [
        ("%r, I", 90_001, 3),
        ("%r, I", 301, 1100),
        ("I, %r", 30_001, 5),
        ("symbol(%n) - 1 - I, %r", 9000, 33),
    ];
    let cases = shapes.into_iter().zip(SPELLINGS.into_iter().cycle());
    for_each(
        cases.map(|case| (format!("{case:?}"), case)),
        |((subscripts, length, rows), spelling)| {
            let report = verify(
                source("i32", "addi", spelling, subscripts, "%X"),
                length,
                rows,
            );
            assert!(
                report.total("span") < length.min(2000),
                "{}",
                report.total("span")
            );
        },
    );
}

#[test]
fn floats_are_scanned_only_where_they_may_be_reordered() {
    let folder = Folder::new();
    folder.write(
        "input.mlir",
        source("f64", "addf", Spelling::Recurrence, "I", "%Y"),
    );
    let strict = folder.polyacc("explain input.mlir --fp strict").succeeds();
    strict
        .prints("stays as it is")
        .prints("with --fp reorder it could be a scan");
    let output = folder
        .polyacc("explain input.mlir")
        .succeeds()
        .prints("scan: ");
    assert!(!output.stdout.contains("sequential"), "{}", output.stdout);
}

#[test]
fn a_term_that_reads_the_running_value_under_another_spelling_is_no_term() {
    let plain = source("i32", "addi", Spelling::Recurrence, "I", "%Y");
    let term = "%x = affine.load %X[%i] : memref<?xi32>";
    let source = plain.replace("1 to %n", "1 to 20000").replace(
        term,
        "%again = affine.load %Y[(%i - 1) mod 32768] : memref<?xi32>
         %own = affine.load %X[%i] : memref<?xi32>
         %x = arith.xori %again, %own : i32",
    );
    assert!(plain.contains(term));
    let folder = Folder::new();
    folder.write("input.mlir", source);
    let output = folder.polyacc("explain input.mlir").succeeds();
    output.prints("stays as it is");
}
