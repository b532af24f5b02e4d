//! `cargo xtask fuzz` and `fuzz-c`. A fuzzer needs the compiler, so another program does the work.

use std::process::Command;

use crate::{Result, shell, tasks};

pub fn fuzz(program: &str, arguments: &[&str]) -> Result {
    tasks::build()?;
    // Not run in the repository's root, since named files are relative to where the user is.
    let mut fuzzer = Command::new(shell::target()?.join("release").join(program));
    if !arguments
        .iter()
        .any(|argument| argument.starts_with("--out"))
    {
        fuzzer.arg("--out").arg(shell::target()?.join("fuzz"));
    }
    shell::run(fuzzer.args(arguments))
}
