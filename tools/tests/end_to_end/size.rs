//! Long programs, deep nests, huge arrays, and an assembler that does not come back.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Instant;

use crate::exported::{bert, perceptron, resnet};
use crate::support::{Folder, POLYACC, for_each, found};

const MATRIX: &str = "memref<?x?xf32>";

fn function(arrays: usize, ty: &str, body: &str) -> String {
    let arrays = String::from_iter((0..arrays).map(|number| format!(", %A{number}: {ty}")));
    format!("func.func @f(%n: index{arrays}) {{\n{body}return\n}}")
}

fn nest(body: &str) -> String {
    format!("affine.for %i = 1 to %n {{ affine.for %j = 1 to %n {{\n{body}}} }}\n")
}

/// `A[to][i, j] = one op other`, where each operand is an array and its subscripts.
fn statement(name: usize, to: usize, operation: &str, [one, other]: [(usize, &str); 2]) -> String {
    format!(
        "%a{name} = affine.load %A{}[{}] : {MATRIX}
         %b{name} = affine.load %A{}[{}] : {MATRIX}
         %c{name} = arith.{operation} %a{name}, %b{name} : f32
         affine.store %c{name}, %A{to}[%i, %j] : {MATRIX}\n",
        one.0, one.1, other.0, other.1
    )
}

/// A program of some shape with `count` statements.
fn program(shape: &str, count: usize) -> String {
    let link = |k| statement(k, k + 1, "subf", [(k, "%i, %j"), (0, "%i, %j")]);
    let sweep = |k| {
        nest(&statement(
            k,
            1 - k % 2,
            "subf",
            [(k % 2, "%i - 1, %j"), (k % 2, "%i, %j + 1")],
        ))
    };
    let product = |k: usize| {
        nest(&format!(
            "affine.for %k = 0 to %n {{
               %a = affine.load %A{k}[%i, %k] : {MATRIX}
               %b = affine.load %A0[%k, %j] : {MATRIX}
               %c = affine.load %A{0}[%i, %j] : {MATRIX}
               %term = arith.mulf %a, %b : f32
               %sum = arith.addf %c, %term : f32
               affine.store %sum, %A{0}[%i, %j] : {MATRIX}
             }}\n",
            k + 1
        ))
    };
    let each = |part: &dyn Fn(usize) -> String| String::from_iter((0..count).map(part));
    match shape {
        "one nest" => function(count + 1, MATRIX, &nest(&each(&link))),
        "many nests" => function(count + 1, MATRIX, &each(&|k| nest(&link(k)))),
        "stencils" => function(
            2,
            MATRIX,
            &format!("affine.for %t = 0 to %n {{\n{}}}\n", each(&sweep)),
        ),
        _ => function(count + 1, MATRIX, &each(&product)),
    }
}

/// The seconds of processor time that a compilation takes, within 2 GB of data. It must offload all.
fn compile(source: &str) -> f64 {
    let folder = Folder::new();
    folder.write("input.mlir", source);
    let script = "ulimit -d 2000000; \"$0\" compile input.mlir --arch sm_90 -o out.cubin && times";
    let output = folder
        .command("sh", "-c")
        .arg(script)
        .arg(POLYACC)
        .succeeds();
    assert!(
        !output.stderr.contains("host") && !output.stderr.contains("in parts"),
        "{}",
        output.stderr
    );
    let seconds = |time: &str| {
        let (minutes, seconds) = time.trim_end_matches('s').split_once('m').unwrap();
        60.0 * minutes.parse::<f64>().unwrap() + seconds.parse::<f64>().unwrap()
    };
    output
        .stdout
        .lines()
        .last()
        .unwrap()
        .split(' ')
        .map(seconds)
        .sum()
}

fn grows_about_linearly(shape: &str) {
    let [short, long] = [30, 300].map(|count| compile(&program(shape, count)));
    println!("{shape}: {short:.1} s for 30 statements, {long:.1} s for 300");
    assert!(long <= 15.0 * short);
}

#[test]
#[ignore = "takes minutes, and times are noisy on a shared machine"]
fn compile_time_grows_about_linearly() {
    for_each(
        ["one nest", "many nests", "stencils", "products"].map(|shape| (shape.to_owned(), shape)),
        grows_about_linearly,
    );
}

#[test]
#[ignore = "takes a minute, and times are noisy on a shared machine"]
fn networks_compile_in_seconds() {
    let seconds = |name: &str, source: String| {
        let (folder, start) = (Folder::new(), Instant::now());
        folder.write("input.mlir", source);
        let script = "ulimit -d 2000000; \"$0\" compile input.mlir --arch sm_90 -o out.so";
        folder
            .command("sh", "-c")
            .arg(script)
            .arg(POLYACC)
            .succeeds();
        println!("{name}: {:.1?}", start.elapsed());
        start.elapsed().as_secs_f64()
    };
    let [few, usual, many] = [4, 12, 48]
        .map(|layers| seconds(&format!("BERT of {layers} layers"), bert(layers, 128, 768)));
    assert!(many <= 4.0 * few && usual <= 20.0);
    assert!(seconds("ResNet-50", resnet(&[3, 4, 6, 3], 224, 64)) <= 20.0);
}

#[test]
fn networks_match_and_like_layers_share_their_kernels() {
    let networks = [
        ("bert", bert(3, 16, 64), 20),
        ("resnet", resnet(&[3, 2], 16, 4), 30),
        ("perceptron", perceptron(24, 16), 4),
    ];
    for_each(
        networks.map(|(name, source, most)| (name.to_owned(), (source, most))),
        |(source, most)| {
            let folder = Folder::new();
            folder.write("input.mlir", source);
            folder
                .polyacc("verify input.mlir --device emulator --report report.json")
                .succeeds();
            let report = folder.report();
            let kernels = report.0["kernels"].as_array().unwrap().len();
            assert!(
                report.fallbacks().is_empty() && kernels <= most,
                "{kernels}"
            );
        },
    );
}

#[test]
fn the_output_is_the_same_on_one_core() {
    let folder = Folder::new();
    folder.write("input.mlir", perceptron(24, 48));
    folder
        .polyacc("compile input.mlir --arch sm_90 -o all.o")
        .succeeds();
    let pinned = "taskset -c \"$(taskset -pc $$ | sed 's/.*[ ,-]//')\" \"$0\" compile input.mlir --arch sm_90 -o one.o";
    folder
        .command("sh", "-c")
        .arg(pinned)
        .arg(POLYACC)
        .succeeds();
    folder.command("cmp", "all.o one.o").succeeds();
}

#[test]
fn long_programs_run_on_the_device_and_match() {
    for_each(
        ["one nest", "many nests", "stencils"].map(|shape| (shape.to_owned(), shape)),
        |shape| {
            let folder = Folder::new();
            folder.write("input.mlir", program(shape, 40));
            folder.polyacc("verify input.mlir --fp strict --arg 0=3 --device emulator --report report.json").succeeds();
            assert!(folder.report().fallbacks().is_empty());
        },
    );
}

#[test]
fn a_deep_nest_is_offloaded_from_its_sixteenth_loop_inwards() {
    for (depth, remarks) in [(10, 0), (200, 184)] {
        let (ty, folder) = ("memref<?x?xf32>", Folder::new());
        let loops = String::from_iter(
            (0..depth).map(|level| format!("affine.for %i{level} = 0 to %n {{\n")),
        );
        let (last, ends) = (depth - 1, "}\n".repeat(depth));
        let body = format!(
            "{loops}%a = affine.load %A0[%i0, %i{last}] : {ty}
             %b = arith.mulf %a, %a : f32
             affine.store %b, %A0[%i0, %i{last}] : {ty}\n{ends}"
        );
        folder.write("input.mlir", function(1, ty, &body));
        let output = folder
            .polyacc("compile input.mlir --arch sm_90 -o out.ptx")
            .succeeds();
        assert_eq!(output.stderr.matches("more than 16 deep").count(), remarks);
        assert!(folder.read("out.ptx").contains(".entry f_0"));
    }
}

/// Only a few elements past the 2³¹st are touched, so little is copied.
#[test]
fn elements_past_two_to_the_31_are_reached() {
    let flat = ("memref<?xi8>", "%length", "%i + symbol(%start)");
    let rows = ("memref<?x?xi8>", "%rows, %width", "symbol(%last), %i");
    for (ty, sizes, element) in [flat, rows] {
        let folder = Folder::new();
        folder.write(
            "input.mlir",
            format!(
                "func.func @fill(%start: index, %last: index, %A: {ty}) {{
                   affine.for %i = 0 to 100 {{
                     %value = arith.index_cast %i : index to i8
                     affine.store %value, %A[{element}] : {ty}
                   }}
                   return
                 }}
                 func.func @main() {{
                   %length = arith.constant 2147484000 : index
                   %start = arith.constant 2147483700 : index
                   %rows = arith.constant 16777300 : index
                   %last = arith.constant 16777299 : index
                   %width = arith.constant 128 : index
                   %i = arith.constant 77 : index
                   %A = memref.alloc({sizes}) : {ty}
                   func.call @fill(%start, %last, %A) : (index, index, {ty}) -> ()
                   %found = affine.load %A[{element}] : {ty}
                   vector.print %found : i8
                   return
                 }}"
            ),
        );
        let command =
            "run input.mlir --only fill --min-compute 0 --device emulator --report report.json";
        folder.polyacc(command).succeeds().prints("77");
        assert!(
            folder.report().is_parallel() && folder.report().fallbacks().is_empty(),
            "{ty}"
        );
    }
}

#[test]
fn an_assembler_that_fails_hangs_or_is_killed_is_named() {
    for (script, message) in [
        (
            "echo 'ptxas fatal: out of luck' >&2; exit 3",
            "exit status: 3; ptxas fatal: out of luck",
        ),
        ("exec sleep 600", "it did not finish in 1 s"),
        ("kill -KILL $$", "signal: 9"),
        ("exit 0", "it wrote no cubin"),
    ] {
        let folder = Folder::new();
        folder.write("input.mlir", program("one nest", 1));
        let toolkit = folder.toolkit(false, Some(&found("libdevice")));
        folder.write("toolkit/bin/ptxas", format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(toolkit.join("bin/ptxas"), fs::Permissions::from_mode(0o755)).unwrap();
        let command = folder
            .polyacc("compile input.mlir -o out.cubin")
            .env("POLYACC_CUDA_HOME", &toolkit);
        command
            .env("POLYACC_PTXAS_SECONDS", "1")
            .exits(1)
            .says("ptxas failed for sm_90")
            .says(message);
        assert!(!folder.path("out.cubin").exists());
    }
}
