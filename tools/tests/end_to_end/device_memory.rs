//! Data that stays on the device: `NAME_device` and `--memory managed`.

use std::sync::LazyLock;

use crate::client::Client;
use crate::support::{Folder, for_each, project};

/// With so high a threshold the plain functions run on the host, and give the expected results.
const OPTIONS: &str = "--arch sm_90 --min-compute 1000000000000";

static CLIENT: LazyLock<Client> = LazyLock::new(|| Client::new("in_place", OPTIONS));

/// Runs a scenario, and returns how many arrays were copied across the bus and how many repacked.
fn copies_and_repacks(client: &Client, scenario: &str) -> [usize; 2] {
    let log = client
        .run(scenario)
        .env("POLYACC_LOG", "debug")
        .succeeds()
        .stderr;
    assert!(log.contains("ran on the device"), "{log}");
    [": copy ", ": repack "].map(|event| log.matches(event).count())
}

#[test]
fn buffers_that_start_on_16_bytes_are_used_in_place_whatever_their_sizes() {
    assert_eq!(copies_and_repacks(&CLIENT, "aligned"), [0, 0]);
    assert_eq!(copies_and_repacks(&CLIENT, "odd_sizes"), [0, 0]);
}

#[test]
fn results_go_to_the_callers_buffers_and_host_code_reaches_single_elements() {
    let client = Client::new("results", OPTIONS);
    assert_eq!(copies_and_repacks(&client, "tensor"), [0, 0]);
    // The element is fetched, and the argument that is returned is copied on the device.
    assert_eq!(copies_and_repacks(&client, "several"), [1, 1]);
    client.run("elements").succeeds();
    (client.run("unfit_buffers").succeeds())
        .says("a result is not in memory that the current context's device can reach")
        .says("a result has the sizes [43], and its buffer [42]");
}

#[test]
fn an_explanation_says_why_a_function_has_no_device_entry() {
    let folder = Folder::with_input(project("test/lit/to-gpu/device-entries.mlir"));
    (folder.polyacc("explain input.mlir").succeeds())
        .prints("there is no `peeks_device`: host code hands argument 0 to `func.call`")
        .prints(
            "there is no `sequential_device`: a loop that stays on the host accesses argument 0",
        )
        .prints("there is no `fill_device`: the file has a symbol of that name");
}

#[test]
fn misaligned_buffers_are_repacked_unless_kernels_are_made_for_them() {
    assert!(matches!(
        copies_and_repacks(&CLIENT, "misaligned"),
        [0, (1..)]
    ));
    let client = Client::new("in_place", &format!("{OPTIONS} --unaligned"));
    assert_eq!(copies_and_repacks(&client, "misaligned"), [0, 0]);
}

#[test]
fn any_strides_will_do() {
    assert!(matches!(copies_and_repacks(&CLIENT, "strided"), [_, (1..)]));
}

#[test]
fn linearised_arrays_stay_on_the_device() {
    assert_eq!(copies_and_repacks(&CLIENT, "linearised"), [0, 0]);
    assert!(matches!(
        copies_and_repacks(&CLIENT, "linearised_with_gaps"),
        [0, (1..)]
    ));
}

#[test]
fn a_call_with_no_result_does_not_wait() {
    assert!(matches!(
        copies_and_repacks(&CLIENT, "never_waits"),
        [0, (1..)]
    ));
}

#[test]
fn bad_arguments_give_a_status_and_a_reason() {
    (CLIENT.run("bad_arguments").succeeds())
        .says("error: product at input.mlir:5:3: argument 5 overlaps argument 3")
        .says("argument 5 is not in memory that the current context's device can reach")
        .says("a view of argument 4")
        .says("argument 2 is subscripted from 0 to 16 in dimension 0, whose size is 16");
}

#[test]
fn managed_programs_copy_no_array() {
    let names = [
        "imperfect-nest",
        "jacobi-time-steps",
        "linalg-matmul-accumulates",
        "overlapping-subviews",
        "strided-write-keeps-gaps",
    ];
    for_each(names.map(|name| (name.to_owned(), name)), |name| {
        let source = project("test/cases").join(name);
        let expected = std::fs::read_to_string(source.with_extension("out")).unwrap();
        let folder = Folder::with_input(source.with_extension("mlir"));
        let run = |device| {
            let options = "--memory managed --min-compute 0 --only kernel --report report.json";
            let output = folder.polyacc(&format!("run input.mlir --device {device} {options}"));
            assert_eq!(output.succeeds().stdout, expected);
            folder.report()
        };
        let report = run("emulator");
        assert!(report.is_parallel());
        assert_eq!(
            [&report.0["bytes_to_device"], &report.0["bytes_to_host"]],
            [0, 0]
        );
        if name == names[0] {
            assert!(!run("none").fallbacks().is_empty());
        }
    });
}
