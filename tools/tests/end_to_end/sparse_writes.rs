//! A call writes only the elements that its source writes. `devices/sparse_writes.c` makes the other
//! pages read-only, and checks every result.

use std::sync::LazyLock;

use crate::client::Client;

/// Seven functions, each on dense rows and on rows with gaps.
const CALLS: usize = 14;

static CLIENT: LazyLock<Client> = LazyLock::new(|| client(""));

fn client(options: &str) -> Client {
    Client::new(
        "sparse_writes",
        &format!("--arch sm_90 --min-compute 0 {options}"),
    )
}

/// Runs a scenario that must not fall back, and returns its log.
fn on_the_device(client: &Client, scenario: &str, calls: usize) -> String {
    let log = client
        .run(scenario)
        .env("POLYACC_LOG", "debug")
        .succeeds()
        .stderr;
    assert!(log.matches("ran on the device").count() >= calls, "{log}");
    assert!(!log.contains("on the host"), "{log}");
    log
}

#[test]
fn by_a_copy_out() {
    on_the_device(&CLIENT, "on_host_arrays", CALLS);
}

#[test]
fn in_place_and_by_a_repack() {
    let log = on_the_device(&CLIENT, "through_device_entries", CALLS);
    assert!(
        log.contains(": in place") && log.contains(": repack "),
        "{log}"
    );
}

#[test]
fn on_managed_memory() {
    on_the_device(&client("--memory managed"), "on_managed_arrays", CALLS);
}

#[test]
fn on_the_cpu() {
    client("--target cpu").run("on_host_arrays").succeeds();
}

#[test]
fn so_two_threads_may_share_an_array() {
    on_the_device(&CLIENT, "even_and_odd_threads", 20);
}
