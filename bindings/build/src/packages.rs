//! Builds the programs and libraries that a crate embeds.
//!
//! Stable Cargo cannot depend on such artefacts, so this runs Cargo again, in a folder of its own.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;

/// Builds `polyacc-NAME`, which is in `root/NAME`, for each of `names`. Returns the folder of what they give.
pub fn build_packages(root: &Path, names: &[&str]) -> Result<PathBuf> {
    let (out, target) = (PathBuf::from(env::var("OUT_DIR")?), env::var("TARGET")?);
    // OUT_DIR is PROFILE/build/PACKAGE-HASH/out. One folder per profile serves builds and lints alike.
    let folder = out.ancestors().nth(3).unwrap_or(&out).join("embedded");

    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .args(["build", "--release", "--target", &target, "--target-dir"])
        .arg(&folder);
    // Under `cargo clippy` the wrapper would lint these packages a second time.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    // The outer build holds the lock of a configured build folder.
    cargo.env("CARGO_BUILD_BUILD_DIR", &folder);
    for name in names {
        cargo.args(["--package", &format!("polyacc-{name}")]);
        let inputs =
            ["Cargo.toml", "build.rs", "cpp", "src"].map(|input| root.join(name).join(input));
        for input in inputs.iter().filter(|input| input.exists()) {
            println!("cargo::rerun-if-changed={}", input.display());
        }
    }
    if !cargo.status()?.success() {
        return Err(format!("cannot build the {}", names.join(", the ")).into());
    }
    Ok(folder.join(target).join("release"))
}
