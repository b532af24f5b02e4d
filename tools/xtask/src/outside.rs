//! A temporary folder outside the repository, in which polyacc is used as a user would.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::Result;
use crate::shell::{self, run};

/// Removed when dropped.
pub struct Outside(PathBuf);

impl Outside {
    pub fn new(purpose: &str) -> Result<Self> {
        let folder = env::temp_dir().join(format!("polyacc-{purpose}-{}", std::process::id()));
        fs::create_dir(&folder)?;
        Ok(Self(folder))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Copies a file or a folder of `examples`, and returns the copy's path.
    pub fn example(&self, name: &str) -> Result<PathBuf> {
        let original = shell::root().join("examples").join(name);
        run(shell::command("cp").arg("-R").arg(original).arg(&self.0))?;
        Ok(self.path(name))
    }

    /// A command that runs in this folder.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        // Cargo sets it for what it runs, and it names the target folder.
        command.current_dir(&self.0).env_remove("LD_LIBRARY_PATH");
        command
    }

    /// Runs `program` on the emulated driver of `polyacc`. It must succeed, and launch a kernel.
    pub fn emulate(&self, polyacc: &Path, program: &Command) -> Result {
        let report = self.path("report.json");
        let mut emulate = self.command(polyacc);
        emulate.args(["emulate", "--report"]).arg(&report).arg("--");
        emulate.arg(program.get_program()).args(program.get_args());
        emulate.envs(
            program
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        run(emulate.env("POLYACC_REQUIRE_GPU", "1"))?;
        if !fs::read_to_string(report)?.contains("\"launches\"") {
            return Err(format!("{} launched no kernel", program.get_program().display()).into());
        }
        Ok(())
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.0) {
            eprintln!(
                "xtask: warning: cannot remove {}: {error}",
                self.0.display()
            );
        }
    }
}
