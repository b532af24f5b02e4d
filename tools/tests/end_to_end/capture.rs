//! `NAME_device` under stream capture. `devices/capture.c` checks the results.

use std::sync::LazyLock;

use crate::client::Client;

static CLIENT: LazyLock<Client> = LazyLock::new(|| Client::new("capture", "--arch sm_90"));

#[test]
fn a_call_is_recorded_and_replayed() {
    for scenario in ["cold", "warm"] {
        assert_eq!(CLIENT.run(scenario).succeeds().stderr, "");
        let reporting = CLIENT.run(scenario).env("POLYACC_REPORT", "runtime.json");
        assert_eq!(reporting.succeeds().stderr, "");
    }
}

#[test]
fn a_constant_is_uploaded_once() {
    let log = CLIENT
        .run("warm")
        .env("POLYACC_LOG", "debug")
        .succeeds()
        .stderr;
    assert_eq!(log.matches("uploaded a constant").count(), 1, "{log}");
}

#[test]
fn a_subscript_out_of_bounds_fails_the_replay() {
    let output = CLIENT.run("checked_subscripts").succeeds();
    output.says("trap in kernel `polyacc_subscript_out_of_bounds`");
}
