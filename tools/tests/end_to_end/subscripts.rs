//! Subscripts that depend on data, and leave their dimension. `devices/subscripts.c` checks the results.

use crate::client::Client;

const REASON: &str = "a subscript that depends on data";

fn client(options: &str) -> Client {
    Client::new(
        "subscripts",
        &format!("--arch sm_90 --min-compute 0 {options}"),
    )
}

#[test]
fn the_host_version_runs_or_the_device_entry_fails() {
    let client = client("");
    let log = client
        .run("on_host_arrays")
        .env("POLYACC_LOG", "info")
        .succeeds()
        .stderr;
    assert_eq!(log.matches(REASON).count(), 2, "{log}");
    assert!(!log.contains("polyacc-emulator"), "{log}");
    client.run("on_the_device").succeeds().says(REASON);
}

#[test]
fn in_place_it_is_an_error_that_a_handler_may_take() {
    let client = client("--memory managed");
    client
        .run("on_managed_arrays")
        .exits(1)
        .says("error: scatter at input.mlir:15:3")
        .says(REASON);
    let handled = client.run("with_a_handler").succeeds().prints(REASON);
    assert_eq!(handled.stderr, "");
}

#[test]
fn the_cpu_reads_as_the_source_does_but_works_in_place() {
    let output = client("--target cpu").run("on_host_arrays").exits(1);
    output
        .says("error: scatter at input.mlir:15:3")
        .says(REASON);
}
