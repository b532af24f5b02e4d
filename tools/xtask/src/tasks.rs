//! Building, showing, testing and linting.
//!
//! Every Cargo command covers the whole workspace in the release profile, so all of them share one
//! build of isl and of MLIR's bindings.

use std::fs;
use std::path::{Path, PathBuf};

use crate::shell::{self, cargo, command, polyacc, run};
use crate::{Result, bundle, setup};

const WORKSPACE: [&str; 3] = ["--release", "--workspace", "--locked"];

pub fn build() -> Result {
    setup::system()?;
    run(cargo().arg("build").args(WORKSPACE))?;
    setup::toolkit()
}

pub fn demo() -> Result {
    build()?;
    show_example()
}

fn show_example() -> Result {
    const EXAMPLE: &str = "examples/matmul.mlir";
    let folder = shell::target()?.join("demo");
    fs::create_dir_all(&folder)?;
    for product in ["matmul.cubin", "libmatmul.so"] {
        run(polyacc()?
            .args(["compile", EXAMPLE, "--only", "matmul", "-o"])
            .arg(folder.join(product)))?;
    }
    run(polyacc()?
        .args(["run", EXAMPLE, "--only", "matmul", "--report"])
        .arg(folder.join("report.json")))?;
    run(polyacc()?.args(["verify", EXAMPLE]))?;
    eprintln!(
        "\nThe cubin, the library and the run's report are in {}.",
        folder.display()
    );
    Ok(())
}

pub fn test() -> Result {
    build()?;
    run(cargo().args(["test", "--no-fail-fast"]).args(WORKSPACE))?;
    let mut lit = command(shell::llvm()?.join("bin/lit"));
    run(lit
        .args(["--succinct", "--verbose", "test"])
        .env("CARGO_TARGET_DIR", shell::target()?))?;
    show_example()?;
    bundle::bundle(&[])?;
    run(command(shell::target()?.join("bundle/run.sh")).args(["--device", "emulator"]))
}

pub fn lint() -> Result {
    setup::system()?;
    let linters = setup::linters()?;
    run(cargo().args(["fmt", "--all", "--check"]))?;
    run(cargo()
        .args(["clippy", "--all-targets"])
        .args(WORKSPACE)
        .args(["--", "-D", "warnings"]))?;

    let scripts = python_files(shell::root())?;
    let ruff = || command(linters.join("bin/ruff"));
    run(ruff().args(["check", "--no-cache"]).args(&scripts))?;
    run(ruff()
        .args(["format", "--no-cache", "--check"])
        .args(&scripts))?;
    let mut mypy = command("python3");
    mypy.env("PYTHONPATH", &linters).args([
        "-m",
        "mypy",
        "--strict",
        "--scripts-are-modules",
        "--cache-dir",
    ]);
    run(mypy.arg(shell::target()?.join("mypy")).args(&scripts))
}

/// The project's own Python files under `folder`.
fn python_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name());
        let is_foreign =
            name == "target" || name == "build" || name.to_string_lossy().starts_with('.');
        if entry.file_type()?.is_dir() && !is_foreign {
            files.extend(python_files(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "py") {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
