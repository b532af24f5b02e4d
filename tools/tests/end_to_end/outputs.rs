//! An output file appears whole or not at all.

use crate::support::{Folder, POLYACC};

/// Writes the runtime archive over an earlier one, while no file may grow past a few kilobytes.
fn write_past_the_size_limit(preparation: &str, status: i32) -> String {
    let folder = Folder::new();
    folder.write("libpolyacc_runtime.a", "earlier");
    let script = format!(r#"{preparation}; ulimit -f 8; ulimit -c 0; "$0" runtime -o .; exit $?"#);
    let output = folder
        .command("sh", "-c")
        .arg(script)
        .arg(POLYACC)
        .exits(status);
    assert_eq!(folder.files(), ["libpolyacc_runtime.a"]);
    assert_eq!(folder.read("libpolyacc_runtime.a"), "earlier");
    output.stderr
}

#[test]
fn a_write_that_fails_halfway_leaves_the_earlier_file() {
    let said = write_past_the_size_limit("trap '' XFSZ", 1);
    assert!(
        said.contains("cannot write ./libpolyacc_runtime.a: File too large"),
        "{said}"
    );
}

#[test]
fn a_process_killed_while_it_writes_leaves_nothing_behind() {
    const SIGXFSZ: i32 = 25;
    write_past_the_size_limit("true", 128 + SIGXFSZ);
}

#[test]
fn a_full_device_is_an_error() {
    let folder = Folder::new();
    folder
        .polyacc("emulate --report /dev/full -- true")
        .exits(1)
        .says("No space left on device");
}
