//! `cargo xtask bench-cpu`. The catalogue of sizes and inputs is in `bench/`, so a program there does it.

use std::process::Command;

use crate::{Result, shell, tasks};

/// `arguments` are PolyBench's folder, and perhaps options and the names of kernels.
pub fn bench_cpu(arguments: &[&str]) -> Result {
    tasks::build()?;
    // Not run in the repository's root, since the folder is relative to where the user is.
    let mut bench = Command::new(shell::target()?.join("release/polyacc-bench-cpu"));
    shell::run(bench.arg(shell::llvm()?).args(arguments))
}
