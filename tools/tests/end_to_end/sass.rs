//! What ptxas makes of forms that some of its releases miscompile. The emulator runs PTX, and so
//! cannot see these faults.
//!
//! `cargo xtask test` installs nvdisasm and a faulty ptxas, and names their folder in
//! `POLYACC_SASS_TOOLS`.

use std::env;
use std::path::PathBuf;

use crate::support::{Folder, for_each, found};

fn tool(name: &str) -> PathBuf {
    PathBuf::from(env::var_os("POLYACC_SASS_TOOLS").unwrap()).join(name)
}

/// The SASS of `source`, from the ptxas in use and from the faulty one.
fn listings(source: &str, arch: &str, options: &str) -> [String; 2] {
    let folder = Folder::new();
    folder.write("input.mlir", source);
    let compile = format!("compile input.mlir --min-compute 0 --arch {arch} {options} -o k.ptx");
    folder.polyacc(&compile).succeeds();
    [found("ptxas"), tool("ptxas")].map(|ptxas| {
        let assemble = format!("-arch {arch} k.ptx -o k.cubin");
        folder.command(ptxas, &assemble).succeeds();
        let disassemble = folder.command(tool("nvdisasm"), "--print-code k.cubin");
        disassemble.succeeds().stdout
    })
}

/// `R[i] = body(X[i], Y[i], Z[i])`
fn elementwise(ty: &str, body: &str) -> String {
    let array = format!("memref<4096x{ty}>");
    format!(
        "func.func @f(%X: {array}, %Y: {array}, %Z: {array}, %R: {array}) {{
           affine.for %i = 0 to 4096 {{
             %x = affine.load %X[%i] : {array}
             %y = affine.load %Y[%i] : {array}
             %z = affine.load %Z[%i] : {array}
             {body}
             affine.store %r, %R[%i] : {array}
           }}
           return
         }}"
    )
}

fn negated_extremum(ty: &str, extremum: &str) -> String {
    let body = format!(
        "%zero = arith.constant 0 : {ty}
         %negated = arith.subi %zero, %y : {ty}
         %inner = arith.{extremum} %x, %negated : {ty}
         %r = arith.{extremum} %inner, %z : {ty}"
    );
    elementwise(ty, &body)
}

const PRODUCT_AND_SUM: &str = "%product = arith.mulf %x, %y : f32
    %r = arith.addf %product, %z : f32";

#[test]
#[ignore = "needs the tools that `cargo xtask test` installs"]
fn a_negation_survives_nested_extrema() {
    let forms = ["i32", "i16"].map(|ty| ["maxsi", "minsi"].map(|extremum| (ty, extremum)));
    let cases = forms.concat().into_iter().flat_map(|(ty, extremum)| {
        let named = move |arch| (format!("{extremum} {ty} {arch}"), (ty, extremum, arch));
        ["sm_90", "sm_100", "sm_103"].map(named)
    });
    for_each(cases, |(ty, extremum, arch)| {
        for sass in listings(&negated_extremum(ty, extremum), arch, "") {
            // The instruction of three operands can negate none of them.
            assert!(sass.contains("MNMX") && !sass.contains("VIMNMX3"), "{sass}");
            assert!(sass.contains(" -R"), "{sass}");
        }
    });
}

#[test]
#[ignore = "needs the tools that `cargo xtask test` installs"]
fn strict_arithmetic_is_not_fused() {
    for arch in ["sm_90", "sm_100", "sm_120"] {
        for sass in listings(&elementwise("f32", PRODUCT_AND_SUM), arch, "--fp strict") {
            assert!(sass.contains("FMUL") && !sass.contains("FFMA"), "{sass}");
        }
    }
}

#[test]
fn the_rewritten_forms_compute_the_same() {
    let extrema = ["i32", "i16", "i8"].map(|ty| negated_extremum(ty, "maxsi"));
    for source in extrema
        .into_iter()
        .chain([elementwise("f32", PRODUCT_AND_SUM)])
    {
        let folder = Folder::new();
        folder.write("input.mlir", source);
        let verify =
            "verify input.mlir --device emulator --min-compute 0 --arch sm_100 --fp strict";
        folder.polyacc(verify).succeeds().prints("passed");
    }
}
