//! `polyacc explain --arg`.

use serde_json::Value as Json;

use crate::support::{Folder, project};

fn folder() -> Folder {
    Folder::with_input(project("test/time/calls.mlir"))
}

/// The one SCoP of a function of `calls.mlir`.
fn scop(function: &str, options: &str) -> Json {
    let command = format!("explain input.mlir --only {function} --format json {options}");
    let mut all: Json =
        serde_json::from_str(&folder().polyacc(&command).succeeds().stdout).unwrap();
    all["scops"][0].take()
}

fn kernels_ms(scop: &Json) -> f64 {
    let kernels = scop["kernels"].as_array().unwrap().iter();
    kernels
        .map(|own| own["estimate"]["ms"].as_f64().unwrap())
        .sum()
}

#[test]
fn no_estimate_beats_the_cards_limits() {
    let [hopper, ampere] =
        ["h100", "A100"].map(|card| scop("product", &format!("--arg 0=4096 --card {card}")));
    assert!((2.05..6.0).contains(&kernels_ms(&hopper)), "{hopper}");
    assert!((7.0..14.0).contains(&kernels_ms(&ampere)), "{ampere}");
    let (estimate, matrix) = (&hopper["estimate"], 8 << 24);
    assert_eq!(
        [
            &estimate["launches"],
            &estimate["bytes_to_device"],
            &estimate["bytes_to_host"]
        ],
        [1, 3 * matrix, matrix]
    );
    let ms = |field: &str| estimate[field].as_f64().unwrap();
    assert!((ms("device_ms") - ms("transfer_ms") - kernels_ms(&hopper)).abs() < 1e-6);
    assert!((ms("flops") / 2_f64.powi(37) - 1.0).abs() < 0.01);

    let axpy = scop("axpy", "--arg 0=100000000 --card h100");
    assert!((2.4e9 / 3.35e9..1.5).contains(&kernels_ms(&axpy)), "{axpy}");
    assert_eq!(axpy["kernels"][0]["estimate"]["bound"], "memory");
}

#[test]
fn the_estimate_says_where_a_call_runs() {
    for (function, arguments, expected) in [
        ("dot", "--arg 0=100000000", [false, false]),
        ("product", "--arg 0=32", [false, false]),
        ("product", "--arg 0=1024", [true, true]),
        ("sweeps", "--arg 0=50 --arg 1=1024", [true, false]),
    ] {
        let estimate = &scop(function, &format!("--card h100 {arguments}"))["estimate"];
        assert_eq!(
            [&estimate["on_device"], &estimate["on_device_at_once"]],
            expected,
            "{estimate}"
        );
    }
}

#[test]
fn the_summary_labels_its_estimates_and_names_what_it_lacks() {
    let folder = folder();
    let explain = |arguments: &str| {
        folder.polyacc(&format!(
            "explain input.mlir --only sweeps --card h100 {arguments}"
        ))
    };
    (explain("--arg 0=50 --arg 1=1024 --arg 2=1024x1024").succeeds())
        .prints("for the h100 at steps = 50, n = 1024; not measured")
        .prints("offload pays from steps = ");
    explain("--arg 0=50")
        .succeeds()
        .prints("none, since no --arg gives n");
    explain("--arg 2=1024")
        .exits(2)
        .says("argument 2: it is an array, and '1024' is not a shape of the form ?x?");
    explain("--arg 0=4x4")
        .exits(2)
        .says("argument 0: it is a scalar");
    explain("--arg 9=1").exits(2).says("takes 4 arguments");
    explain("--entry absent").exits(1).says("absent");
    for size in ["0", "-5", "9223372036854775807"] {
        let said = explain(&format!("--arg 0={size} --arg 1={size}"))
            .succeeds()
            .stdout;
        assert!(!said.contains("NaN") && !said.contains("inf "), "{said}");
    }
}

#[test]
fn a_shape_gives_the_sizes_that_come_from_an_array() {
    let folder = Folder::new();
    folder.write(
        "input.mlir",
        "func.func @f(%A: memref<?x?xf32>, %B: memref<?x?xf32>, %C: memref<?x?xf32>) {
           linalg.matmul ins(%A, %B : memref<?x?xf32>, memref<?x?xf32>) outs(%C : memref<?x?xf32>)
           return
         }",
    );
    let explain = "explain input.mlir --card h100 --arg 0=1024x512 --arg 1=512x256 --arg 2=1024x256 --format json";
    folder
        .polyacc(explain)
        .succeeds()
        .prints(r#""bytes_to_host": 1048576"#);
}
