//! Assertions that fail in a call from Rust or Python. `devices/assertions.c` checks the results.

use crate::client::Client;

fn client(options: &str) -> Client {
    let options = format!("unwind=true arch=sm_90 min-compute=0 {options}");
    Client::of_pipeline("assertions", &options)
}

#[test]
fn the_call_stops_and_what_it_wrote_comes_home() {
    let client = client("");
    let log = client.run("on_host_arrays").env("POLYACC_LOG", "info");
    log.succeeds().says("ran on the device");
    assert_eq!(client.run("on_the_device").succeeds().stderr, "");
}

#[test]
fn it_stops_after_kernels_that_work_in_place() {
    client("memory=managed").run("on_managed_arrays").succeeds();
}

#[test]
fn it_stops_after_loops_on_threads() {
    let client = client("target=cpu");
    let run = client.run("on_host_arrays").env("OMP_NUM_THREADS", "3");
    run.env("OMP_WAIT_POLICY", "passive").succeeds();
    assert!(client.0.read("lowered.mlir").contains("omp.wsloop"));
}

#[test]
fn it_stops_in_the_fallback_for_the_cpu() {
    let client = client("fallback=cpu");
    for driver in ["", "none"] {
        let run = client.run("on_host_arrays").env("POLYACC_DRIVER", driver);
        run.env("OMP_WAIT_POLICY", "passive").succeeds();
    }
    client.run("on_the_device").succeeds();
}
