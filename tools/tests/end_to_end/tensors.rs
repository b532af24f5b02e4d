//! Tensors are values, and their buffers are freed. `devices/tensors.c` checks the results.

use crate::client::Client;
use crate::support::{Folder, project};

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
fn freeing_adds_no_loop_to_offload_and_no_warning() {
    let folder = Folder::with_input(project("tools/tests/end_to_end/devices/tensors.mlir"));
    let compile = folder.polyacc("compile input.mlir --arch sm_90 --min-compute 0 -o k.ll");
    let said = compile.succeeds().stderr;
    assert!(!said.contains("warning"), "{said}");
    let code = folder.read("k.ll");
    assert!(code.contains(".entry temporaries_0") && !code.contains(".entry dealloc_helper"));
}

#[test]
fn no_temporary_leaks() {
    Client::new("tensors", "--arch sm_90")
        .run("nothing_leaks")
        .succeeds();
}
