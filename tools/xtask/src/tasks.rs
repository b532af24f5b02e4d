//! Building, showing, testing and linting.
//!
//! Every Cargo command covers the whole workspace in the release profile, so all of them share one
//! build of isl and of MLIR's bindings.

use std::fs;
use std::path::{Path, PathBuf};

use crate::shell::{self, cargo, command, polyacc, run};
use crate::{Result, bundle, docs, examples, setup, wheel};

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
        .args([
            "run",
            EXAMPLE,
            "--only",
            "matmul",
            "--min-compute",
            "0",
            "--report",
        ])
        .arg(folder.join("report.json")))?;
    run(polyacc()?.args(["verify", EXAMPLE]))?;
    eprintln!(
        "\nThe cubin, the library and the run's report are in {}.",
        folder.display()
    );
    Ok(())
}

/// Parts of the names of the tests that CI has no time for.
const LONG: [&str; 10] = [
    "corpus::",
    "polybench::each_assembles",
    "polybench::each_matches",
    "cpu::each_polybench",
    "speed::no_polybench",
    "speed::products_are_tiled",
    "speed::unrolled_products",
    "products::a_covering_sample",
    "attention::the_scores",
    "explain::every_case",
];

/// Likewise, of the others that go through a collection of programs or of their variants.
const SWEEPS: [&str; 11] = [
    "polybench",
    "random_programs",
    "what_compilers_and_exporters",
    "across_host_code",
    "every_case",
    "every_operator",
    "cpu::each_case",
    "attention::",
    "operations::each",
    "products::",
    "speed::",
];

pub fn test() -> Result {
    checks_but(&LONG)
}

pub fn full_test() -> Result {
    checks_but(&[])
}

pub fn quick_test() -> Result {
    tests_but(&[&LONG[..], &SWEEPS].concat())
}

fn checks_but(skipped: &[&str]) -> Result {
    tests_but(skipped)?;
    show_example()?;
    let environment = wheel::install()?;
    environment.test(&[])?;
    docs::check(&environment.prefix(), &[])?;
    examples::examples(&environment)?;
    bundle::check_counters()
}

fn tests_but(skipped: &[&str]) -> Result {
    build()?;
    let skips = skipped.iter().flat_map(|name| ["--skip", name]);
    run(cargo()
        .args(["test", "--no-fail-fast"])
        .args(WORKSPACE)
        .arg("--")
        .args(skips))?;
    setup::program("chromium")?;
    setup::flang()?;
    run(cargo()
        .args(["test", "--test", "end_to_end"])
        .args(WORKSPACE)
        .args(["--", "--ignored", "sass::", "page::", "fortran"])
        .env("POLYACC_SASS_TOOLS", setup::sass_tools()?))?;
    let mut lit = command(shell::llvm()?.join("bin/lit"));
    run(lit
        .args(["--succinct", "--verbose", "test"])
        .env("CARGO_TARGET_DIR", shell::target()?))
}

pub fn leaks() -> Result {
    build()?;
    setup::program("valgrind")?;
    run(cargo()
        .args(["test", "--test", "end_to_end"])
        .args(WORKSPACE)
        .args(["--", "--ignored", "leaks::"]))
}

pub fn lint() -> Result {
    setup::system()?;
    setup::rust_linters()?;
    let linters = setup::python_linters()?;
    run(cargo().args(["fmt", "--all", "--check"]))?;
    run(cargo().args(["fmt", "--check", "--manifest-path", wheel::MANIFEST]))?;
    // The examples lie outside the workspace. Clippy sees them when they are built.
    let programs = files(&shell::root().join("examples"), "rs")?;
    run(command("rustfmt")
        .args(["--check", "--edition=2024"])
        .args(programs))?;
    run(cargo()
        .args(["clippy", "--all-targets"])
        .args(WORKSPACE)
        .args(["--features", "polyacc/rustacuda", "--", "-D", "warnings"]))?;

    run(wheel::cargo("clippy")?.args(["--", "-D", "warnings"]))?;

    let scripts = [files(shell::root(), "py")?, files(shell::root(), "pyi")?].concat();
    let ruff = || command(linters.join("bin/ruff"));
    run(ruff().args(["check", "--no-cache"]).args(&scripts))?;
    run(ruff()
        .args(["format", "--no-cache", "--check"])
        .args(&scripts))?;
    let mut mypy = command("python3");
    let packages = std::env::join_paths([&linters, &setup::numpy()?])?;
    mypy.env("PYTHONPATH", packages).args([
        "-m",
        "mypy",
        "--strict",
        "--scripts-are-modules",
        "--cache-dir",
    ]);
    // Tests need no annotations.
    let tests = shell::root().join("python/tests");
    let sources = scripts.iter().filter(|script| !script.starts_with(&tests));
    run(mypy.arg(shell::target()?.join("mypy")).args(sources))
}

/// The project's own files under `folder` that have the extension `wanted`.
pub fn files(folder: &Path, wanted: &str) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name());
        let is_foreign =
            name == "target" || name == "build" || name.to_string_lossy().starts_with('.');
        if entry.file_type()?.is_dir() && !is_foreign {
            found.extend(files(&path, wanted)?);
        } else if path
            .extension()
            .is_some_and(|extension| extension == wanted)
        {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}
