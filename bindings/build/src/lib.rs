//! What polyacc's build scripts share.
//!
//! The build scripts of melior, mlir-sys and isl-rs are steered only by environment variables, which
//! a package cannot set for those who depend on it. So the packages in `bindings/` compile the same
//! sources under scripts of their own.

mod llvm;
mod packages;
mod sources;

pub use llvm::Llvm;
pub use packages::build_packages;
pub use sources::Sources;

use std::process::Command;

/// The result of a build script.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Whether this is `cargo clippy` in polyacc's workspace. It links nothing, and has build folders of its own, so
/// C and C++ need not be compiled for it.
pub const IS_LINTING: bool = cfg!(clippy);

/// What `command` prints. It must succeed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{command:?} failed: {stderr}").into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
