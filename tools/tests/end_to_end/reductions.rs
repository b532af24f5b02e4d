//! Reductions run in parallel, with every operator, and give the sequential program's answer.

use crate::support::{Folder, for_each, project};

/// Operations on `%old` and `%term`.
const INTEGER: [&str; 11] = [
    "addi", "subi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui", "cmpi ult",
];
const FLOAT: [&str; 8] = [
    "addf", "subf", "minimumf", "maximumf", "minnumf", "maxnumf", "cmpf ogt", "cmpf ole",
];

/// One nest for each operation, which accumulates `A[i, j]` in `Out[number, subscript]`.
fn source(ty: &str, operations: &[&str], subscript: &str) -> String {
    let memref = format!("memref<?x?x{ty}>");
    let nests = operations.iter().enumerate().map(|(number, operation)| {
        let update = match operation.starts_with("cmp") {
            true => format!(
                "%better = arith.{operation}, %term, %old : {ty}
                 %new = arith.select %better, %term, %old : {ty}"
            ),
            false => format!("%new = arith.{operation} %old, %term : {ty}"),
        };
        format!(
            "affine.for %i = 0 to %n {{ affine.for %j = 0 to %m {{
               %term = affine.load %A[%i, %j] : {memref}
               %old = affine.load %Out[{number}, {subscript}] : {memref}
               {update}
               affine.store %new, %Out[{number}, {subscript}] : {memref}
             }} }}\n"
        )
    });
    let nests = String::from_iter(nests);
    format!(
        "func.func @reduce(%n: index, %m: index, %A: {memref}, %Out: {memref}) {{\n{nests} return\n}}"
    )
}

fn verify(folder: &Folder, options: &str) {
    let command = format!("verify input.mlir --device emulator --report report.json {options}");
    folder.polyacc(&command).succeeds();
}

#[test]
fn every_operator_matches_for_totals_and_for_rows() {
    let mut programs = Vec::new();
    for (ty, operations) in [
        ("i1", &INTEGER[..]),
        ("i8", &INTEGER),
        ("i64", &INTEGER),
        ("f32", &FLOAT),
        ("f64", &FLOAT),
    ] {
        for subscript in ["0", "%i"] {
            programs.push((
                format!("{ty} into {subscript}"),
                (ty, operations, subscript),
            ));
        }
    }
    for_each(programs, |(ty, operations, subscript)| {
        let folder = Folder::new();
        folder.write("input.mlir", source(ty, operations, subscript));
        // Few terms leave most lanes with the identity, so a wrong one shows.
        verify(&folder, "--arg 0=3 --arg 1=5");
        folder
            .polyacc("compile input.mlir --arch sm_90 -o out.ptx")
            .succeeds();
        let shuffles = folder.read("out.ptx").matches("shfl.sync.bfly").count();
        assert!(shuffles >= 5 * operations.len(), "{shuffles} shuffles");
    });
}

#[test]
fn more_rows_than_blocks_and_more_columns_than_threads_are_all_counted() {
    let folder = Folder::new();
    folder.write("input.mlir", source("i32", &["addi"], "0"));
    verify(&folder, "--arg 0=1500 --arg 1=300");
}

#[test]
fn a_long_sum_is_read_once_by_a_whole_card() {
    const LENGTH: u64 = 1 << 22;
    let folder = Folder::with_input(project("examples/sum.mlir"));
    verify(&folder, &format!("--arg 0={LENGTH}"));
    let report = folder.report();
    let (launches, span) = (report.total("launches"), report.total("span"));
    let traffic = 32.0 * report.total("global_sectors") as f64 / (8 * LENGTH) as f64;
    println!("{launches} launches, span {span}, traffic {traffic:.4} of the array");
    assert!(launches <= 2 && span <= 1000 && traffic <= 1.01);
}

#[test]
fn strict_mode_leaves_a_float_sum_in_order_and_says_so() {
    let folder = Folder::with_input(project("examples/sum.mlir"));
    let output = folder
        .polyacc("compile input.mlir --fp strict -o out.ll")
        .succeeds();
    output.says("remark: this stays on the host: no loop is parallel");
}

/// The hardware's atomic f32 addition would flush these terms to zero.
#[test]
fn a_scattered_sum_keeps_subnormals_and_is_flagged() {
    let folder = Folder::new();
    folder.write(
        "input.mlir",
        "func.func @main() {
           %bins = memref.alloca() : memref<100xindex>
           %sums = memref.alloca() : memref<2xf32>
           %zero = arith.constant 0.0 : f32
           %least = arith.constant 0x00000001 : f32
           affine.store %zero, %sums[0] : memref<2xf32>
           affine.store %zero, %sums[1] : memref<2xf32>
           affine.for %i = 0 to 100 {
             %bin = affine.apply affine_map<(i) -> (i floordiv 70)>(%i)
             affine.store %bin, %bins[%i] : memref<100xindex>
           }
           affine.for %i = 0 to 100 {
             %bin = affine.load %bins[%i] : memref<100xindex>
             %old = memref.load %sums[%bin] : memref<2xf32>
             %new = arith.addf %old, %least : f32
             memref.store %new, %sums[%bin] : memref<2xf32>
           }
           %sum = affine.load %sums[0] : memref<2xf32>
           %bits = arith.bitcast %sum : f32 to i32
           vector.print %bits : i32
           return
         }",
    );
    let run = "run input.mlir --device emulator --min-compute 0 --report report.json";
    let output = folder
        .polyacc(run)
        .succeeds()
        .says("remark: this sum is scattered with atomics");
    assert_eq!(output.stdout, "70\n");
    assert!(folder.report().is_parallel());
}
