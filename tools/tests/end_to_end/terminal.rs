//! The version, completions, and the colour and progress that only a terminal gets.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Folder, Invocation, POLYACC, found, project};

/// Runs polyacc with a terminal as all its streams, and copies that to stdout.
fn on_terminal(folder: &Folder, arguments: &str) -> Invocation {
    let script = folder.command("script", "--quiet --return /dev/null --command");
    let script = script.arg(format!(r#""$POLYACC" {arguments}"#));
    script
        .env("POLYACC", POLYACC)
        .env("SHELL", "/bin/sh")
        .env("TERM", "xterm")
        .env("NO_COLOR", "")
}

#[test]
fn the_version_is_the_packages() {
    let expected = format!("polyacc {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(
        Folder::new().polyacc("--version").succeeds().stdout,
        expected
    );
}

#[test]
fn bash_completes_commands_and_values() {
    let folder = Folder::new();
    folder.write(
        "script",
        folder.polyacc("completions bash").succeeds().stdout,
    );
    let complete = |words: &[&str]| {
        let [.., previous, current] = words else {
            unreachable!()
        };
        let program = format!(
            "source ./script; COMP_WORDS=({}); COMP_CWORD={}; _polyacc polyacc {current} {previous}; echo $COMPREPLY",
            words.join(" "),
            words.len() - 1
        );
        folder.command("bash", "-c").arg(program).succeeds().stdout
    };
    assert_eq!(complete(&["polyacc", "veri"]), "verify\n");
    assert_eq!(
        complete(&["polyacc", "compile", "--memory", "m"]),
        "managed\n"
    );
}

#[test]
fn only_a_terminal_gets_colour() {
    let folder = Folder::new();
    folder.write("bad.mlir", "nonsense");
    let arguments = "compile bad.mlir -o out.h";
    on_terminal(&folder, arguments)
        .exits(1)
        .prints("bad.mlir:1:1: \x1b[31merror:\x1b[0m");
    let declined = on_terminal(&folder, arguments)
        .env("NO_COLOR", "1")
        .exits(1);
    assert!(!declined.prints("error:").stdout.contains('\x1b'));
    assert!(!folder.polyacc(arguments).exits(1).stderr.contains('\x1b'));
}

#[test]
fn only_a_terminal_gets_progress_and_it_is_erased() {
    let folder = Folder::with_input(project("examples/sum.mlir"));
    let toolkit = folder.toolkit(false, Some(&found("libdevice")));
    let slow = format!(
        "#!/bin/sh\nsleep 1.5\nexec '{}' \"$@\"",
        found("ptxas").display()
    );
    folder.write("toolkit/bin/ptxas", slow);
    std::fs::set_permissions(toolkit.join("bin/ptxas"), PermissionsExt::from_mode(0o755)).unwrap();

    let arguments = "compile input.mlir -o out.ptx";
    let shown = on_terminal(&folder, arguments)
        .env("POLYACC_CUDA_HOME", &toolkit)
        .succeeds();
    assert!(
        shown
            .prints("polyacc: polyacc-to-cubin (")
            .stdout
            .ends_with("\r\x1b[K")
    );
    let piped = folder
        .polyacc(arguments)
        .env("POLYACC_CUDA_HOME", &toolkit)
        .succeeds();
    assert_eq!(piped.stderr, "");
}
