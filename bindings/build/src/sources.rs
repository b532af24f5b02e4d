//! Copies of the packages that this one's manifest pins.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::{Result, output};

/// A copy of a package's files, in `$OUT_DIR/sources`.
pub struct Sources(PathBuf);

impl Sources {
    /// Copies `package` afresh.
    pub fn copy(package: &str) -> Result<Self> {
        let mut cargo = Command::new(env::var("CARGO")?);
        let metadata = output(cargo.args(["metadata", "--locked", "--format-version=1"]))?;
        let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
        let original = (metadata["packages"].as_array().into_iter().flatten())
            .find(|listed| listed["name"] == package)
            .and_then(|listed| Path::new(listed["manifest_path"].as_str()?).parent())
            .ok_or_else(|| format!("Cargo does not list {package}"))?;

        let copy = Path::new(&env::var("OUT_DIR")?).join("sources");
        if copy.exists() {
            fs::remove_dir_all(&copy)?;
        }
        output(Command::new("cp").arg("-R").arg(original).arg(&copy))?;
        println!("cargo::rerun-if-changed=build.rs");
        Ok(Self(copy))
    }

    /// A path in the copy.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.join(relative)
    }

    /// Replaces `old`, which must occur once in `file`.
    pub fn replace(&self, file: &str, old: &str, new: &str) -> Result {
        let text = fs::read_to_string(self.path(file))?;
        if text.matches(old).count() != 1 {
            return Err(format!("{file} does not hold {old:?} exactly once").into());
        }
        Ok(fs::write(self.path(file), text.replace(old, new))?)
    }
}
