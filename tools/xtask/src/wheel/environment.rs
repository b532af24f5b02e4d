//! A fresh Python environment outside the repository, with the wheel in it.

use std::path::PathBuf;
use std::process::Command;
use std::{fs, thread};

use crate::outside::Outside;
use crate::shell::{self, command, run};
use crate::{Result, setup};

const TEST_WHEELS: [&str; 2] = ["pytest==9.2.0", "ml_dtypes==0.7.0"];

/// Removed when dropped.
pub struct Environment(Outside);

/// Builds the wheel, and installs it with pip.
pub fn install() -> Result<Environment> {
    let wheel = super::build()?;
    let environment = Environment(Outside::new("wheel")?);
    // Debian's Python can only make one with pip after a further package is installed.
    run(command("python3")
        .args(["-m", "venv", "--without-pip"])
        .arg(environment.prefix()))?;
    let mut pip = command("python3");
    pip.args(["-m", "pip", "--python"])
        .arg(environment.program("python"));
    pip.args(["install", "--quiet", "--disable-pip-version-check"]);
    run(pip
        .arg(wheel)
        .args(TEST_WHEELS)
        .args(setup::NUMPY_WHEELS)
        .args(setup::CUDA_WHEELS))?;
    Ok(environment)
}

impl Environment {
    pub fn prefix(&self) -> PathBuf {
        self.0.path("environment")
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.prefix().join("bin").join(name)
    }

    /// Runs `python/tests` with no driver, and on the emulator. `options` are pytest's.
    pub fn test(&self, options: &[&str]) -> Result {
        for name in ["tests", "pyproject.toml"] {
            let original = shell::root().join("python").join(name);
            run(command("cp").arg("-R").arg(original).arg(self.0.path("")))?;
        }
        let pytest = ["-m", "pytest", "-q", "-ra", "-p", "no:cacheprovider"];
        let mut python = self.bare("python", "home-without-driver")?;
        let mut emulate = self.bare("polyacc", "home-with-emulator")?;
        emulate.args(["emulate", "--", "python"]);
        let test = |command: &mut Command| {
            run(command.args(pytest).args(options)).map_err(|error| error.to_string())
        };
        // Each run keeps only one core busy.
        Ok(thread::scope(|scope| {
            let emulated = scope.spawn(|| test(&mut emulate));
            test(&mut python).and(emulated.join().expect("running a command does not panic"))
        })?)
    }

    /// One of its programs, with an empty home and no other program on `PATH`.
    fn bare(&self, program: &str, home: &str) -> Result<Command> {
        let home = self.0.path(home);
        fs::create_dir(&home)?;
        let mut command = self.0.command(self.program(program));
        command.env_clear().env("HOME", home);
        command.env("PATH", self.prefix().join("bin"));
        // The machine may have a GPU. `polyacc emulate` names its own driver.
        command.env("POLYACC_DRIVER", "none");
        Ok(command)
    }
}
