//! `cargo xtask bundle`. The packing needs the compiler, so `polyacc-pack` does it.

use std::process::Command;

use crate::{Result, shell, tasks};

/// Packs the project's own nests, and those of `folders`, into `target/bundle`.
pub fn bundle(folders: &[&str]) -> Result {
    tasks::build()?;
    let target = shell::target()?;
    // Not run in the repository's root, since the folders are relative to where the user is.
    let mut pack = Command::new(target.join("release/polyacc-pack"));
    pack.arg(target.join("bundle"))
        .arg(shell::root().join("bench/nests"));
    shell::run(pack.args(folders))
}
