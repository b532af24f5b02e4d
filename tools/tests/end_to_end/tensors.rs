//! Tensors are values, and their buffers are freed. `devices/tensors.c` checks the results.

use crate::client::Client;

#[test]
fn arguments_are_left_alone_and_results_are_the_callers() {
    for options in ["", "--memory managed", "--target cpu"] {
        let client = Client::new(
            "tensors",
            &format!("--arch sm_90 --min-compute 0 {options}"),
        );
        client.run("values").succeeds();
    }
}

#[test]
fn no_temporary_leaks() {
    Client::new("tensors", "--arch sm_90")
        .run("nothing_leaks")
        .succeeds();
}
