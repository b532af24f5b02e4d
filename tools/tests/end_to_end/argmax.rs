//! A search for a position runs as reductions, with the source's ties and NaNs.

use crate::support::{Folder, for_each};

/// Each row has many ties. Row `i` has a NaN in every `40 * i`-th column from `i - 2` on, but for row 0, which has
/// none. Row 1 has nothing else.
fn source(predicate: &str, best: &str, ty: &str) -> String {
    let nan = if ty == "f64" {
        "0x7FF8000000000000"
    } else if ty == "f32" {
        "0x7FC00000"
    } else {
        "0x7E00"
    };
    format!(
        "func.func @search(%m: index, %n: index, %A: memref<?x?xi32>, %at: memref<?xi64>) {{
           %X = memref.alloc(%m, %n) : memref<?x?x{ty}>
           %nan = arith.constant {nan} : {ty}
           %start = arith.constant 1.0 : {ty}
           %none = arith.constant -1 : i64
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index
           %c2 = arith.constant 2 : index
           %c40 = arith.constant 40 : index
           affine.for %i = 0 to %m {{ affine.for %j = 0 to %n {{
             %a = affine.load %A[%i, %j] : memref<?x?xi32>
             %value = arith.sitofp %a : i32 to {ty}
             %period = arith.muli %i, %c40 : index
             %safe = arith.maxsi %period, %c1 : index
             %place = arith.remui %j, %safe : index
             %first = arith.subi %i, %c2 : index
             %is_hit = arith.cmpi eq, %place, %first : index
             %is_full = arith.cmpi eq, %i, %c1 : index
             %is_nan = arith.ori %is_hit, %is_full : i1
             %x = arith.select %is_nan, %nan, %value : {ty}
             affine.store %x, %X[%i, %j] : memref<?x?x{ty}>
           }} }}
           affine.for %i = 0 to %m {{
             %found:2 = affine.for %j = 0 to %n iter_args(%old = %start, %position = %none) -> ({ty}, i64) {{
               %x = affine.load %X[%i, %j] : memref<?x?x{ty}>
               %here = arith.index_cast %j : index to i64
               %wins = arith.cmpf {predicate}, %x, %old : {ty}
               %new = {best} : {ty}
               %chosen = arith.select %wins, %here, %position : i64
               affine.yield %new, %chosen : {ty}, i64
             }}
             affine.store %found#1, %at[%i] : memref<?xi64>
           }}
           memref.dealloc %X : memref<?x?x{ty}>
           return
         }}"
    )
}

#[test]
fn ties_and_nans_go_as_in_the_source() {
    let chosen = "arith.select %wins, %x, %old";
    // The last two let a NaN win and then lose, so they are no reductions.
    let forms = [
        ("ogt", chosen, true),
        ("oge", chosen, true),
        ("olt", chosen, true),
        ("ogt", "arith.maximumf %x, %old", true),
        ("ole", "arith.minimumf %x, %old", true),
        ("ugt", chosen, false),
        ("ule", chosen, false),
    ];
    // Terms of 64 bits take separate reductions for the value and the position.
    let types = ["f16", "f32", "f64"];
    let all = types
        .map(|ty| (forms[0], ty))
        .into_iter()
        .chain(forms.into_iter().skip(1).zip(types.into_iter().cycle()));
    for_each(
        all.map(|case| (format!("{case:?}"), case)),
        |((predicate, best, is_parallel), ty)| {
            let folder = Folder::new();
            folder.write("input.mlir", source(predicate, best, ty));
            let options = "input.mlir --arg 0=24 --arg 1=1500";
            folder
                .polyacc(&format!("verify {options} --device emulator"))
                .succeeds();
            let text = folder
                .polyacc(&format!("explain {options}"))
                .succeeds()
                .stdout;
            assert_eq!(text.contains("done by reductions"), is_parallel, "{text}");
        },
    );
}
