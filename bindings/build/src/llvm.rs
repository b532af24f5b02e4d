//! Finds LLVM.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Result, output};

const PREFIX: &str = "MLIR_SYS_220_PREFIX";

/// An installation of LLVM 22, by its `llvm-config`.
pub struct Llvm(PathBuf);

impl Llvm {
    /// The one in `MLIR_SYS_220_PREFIX`, or else on `PATH`.
    pub fn find() -> Result<Self> {
        println!("cargo::rerun-if-env-changed={PREFIX}");
        let candidates = match env::var_os(PREFIX) {
            Some(prefix) => vec![Path::new(&prefix).join("bin/llvm-config")],
            None => vec!["llvm-config".into(), "llvm-config-22".into()],
        };
        let failure = format!("found no LLVM 22 at {candidates:?}; set {PREFIX} to its prefix");
        let is_22 = |llvm: &Self| llvm.config("--version").is_ok_and(|v| v.starts_with("22."));
        let found = candidates.into_iter().map(Self).find(is_22);
        Ok(found.ok_or(failure)?)
    }

    /// The flags for C++ that includes its headers.
    pub fn cxx_flags(&self) -> Result<Vec<String>> {
        let (mut flags, own) = (
            vec!["-isystem".into(), self.config("--includedir")?],
            self.config("--cxxflags")?,
        );
        flags.extend(
            own.split_whitespace()
                .filter(|flag| !flag.starts_with("-I"))
                .map(String::from),
        );
        // The layout of some classes depends on it.
        flags.extend((self.config("--assertion-mode")? == "OFF").then(|| "-DNDEBUG".into()));
        Ok(flags)
    }

    /// What `llvm-config` answers, for static linking.
    pub fn config(&self, query: &str) -> Result<String> {
        output(Command::new(&self.0).args(["--link-static", "--ignore-libllvm", query]))
    }
}
