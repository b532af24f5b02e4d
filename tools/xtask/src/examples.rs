//! `cargo xtask examples`: builds each example outside the repository, and runs it on the emulator.

use std::fs;
use std::path::{Path, PathBuf};

use crate::outside::Outside;
use crate::shell::{self, ask, run};
use crate::wheel::Environment;
use crate::{Result, dist, setup};

const C_WARNINGS: &str = "-Wall -Wextra -Wcast-qual -pedantic -Werror";

/// The workspace has been built, and `environment` has its wheel.
pub fn examples(environment: &Environment) -> Result {
    setup::rust_linters()?;
    let outside = Outside::new("examples")?;
    // Moved after it is installed, since the package must not depend on its place.
    let prefix = outside.path("moved prefix");
    dist::cmake_install(&outside.path("prefix"))?;
    fs::rename(outside.path("prefix"), &prefix)?;
    let polyacc = prefix.join("bin/polyacc");

    c_and_cpp(&outside, &prefix)?;
    rust_library(&outside, &polyacc)?;
    rust_build_script(&outside, &polyacc)?;
    python(&outside, environment)?;
    rustacuda(&outside, &polyacc)
}

pub fn c_and_cpp(outside: &Outside, prefix: &Path) -> Result {
    let (source, build) = (outside.example("c")?, outside.path("c-build"));
    let mut configure = outside.command("cmake");
    configure.arg("-S").arg(source).arg("-B").arg(&build);
    configure.arg(format!("-DCMAKE_PREFIX_PATH={}", prefix.display()));
    run(configure
        .args(["C", "CXX"].map(|language| format!("-DCMAKE_{language}_FLAGS={C_WARNINGS}"))))?;
    run(outside.command("cmake").arg("--build").arg(&build))?;
    for program in ["from-c", "from-cpp"] {
        outside.emulate(
            &prefix.join("bin/polyacc"),
            &outside.command(build.join(program)),
        )?;
    }
    Ok(())
}

/// `cuda_tensors.py` needs a card, since the emulator cannot run PyTorch. The bundle takes it to one.
fn python(outside: &Outside, environment: &Environment) -> Result {
    let folder = outside.example("python")?;
    for script in ["numpy_arrays.py", "npy_files.py"] {
        let mut python = outside.command(environment.program("python"));
        python.arg(folder.join(script));
        python.env("PATH", environment.prefix().join("bin"));
        python.env("POLYACC_CACHE_DIR", outside.path("cache"));
        outside.emulate(&environment.program("polyacc"), &python)?;
    }
    Ok(())
}

fn rust_library(outside: &Outside, polyacc: &Path) -> Result {
    let main = outside.example("rust-library")?.join("src/main.rs");
    let program = rustc(outside, &main, "polyacc", &[])?;
    outside.emulate(polyacc, &outside.command(program))
}

/// Builds the library again with its feature, so it comes last.
fn rustacuda(outside: &Outside, polyacc: &Path) -> Result {
    // The whole workspace, so that the other packages keep their features and are not rebuilt.
    run(shell::cargo()
        .args(["build", "--release", "--workspace", "--locked", "--lib"])
        .args(["--features", "polyacc/rustacuda"]))?;
    let emulator = shell::target()?.join("release/libpolyacc_emulator.so");
    fs::copy(emulator, outside.path("libcuda.so"))?;
    let main = outside.example("rustacuda")?.join("src/main.rs");
    let program = rustc(outside, &main, "polyacc", &["-L", "."])?;
    outside.emulate(polyacc, &outside.command(program))?;
    // Its own three uploads and one download, and the sum.
    let report = fs::read_to_string(outside.path("report.json"))?;
    let copies = ["\"bytes_to_device\": 33024,", "\"bytes_to_host\": 260,"];
    if !copies.iter().all(|line| report.contains(line)) || report.contains("polyacc_repack") {
        return Err(format!("the rustacuda example copies its arrays:\n{report}").into());
    }
    Ok(())
}

fn rust_build_script(outside: &Outside, polyacc: &Path) -> Result {
    let folder = outside.example("rust-build-script")?;
    let host =
        ask(shell::command("rustc").args(["--print", "host-tuple"])).ok_or("cannot run rustc")?;
    let mut script = outside.command(rustc(outside, &folder.join("build.rs"), "polyacc", &[])?);
    script
        .current_dir(&folder)
        .env("OUT_DIR", outside.path(""))
        .env("TARGET", host.trim());
    let instructions = ask(&mut script).ok_or("the build script failed")?;
    let mut flags = Vec::new();
    for (key, flag) in [
        ("cargo::rustc-link-search=", "-L"),
        ("cargo::rustc-link-lib=", "-l"),
    ] {
        let values = instructions
            .lines()
            .filter_map(|line| line.strip_prefix(key));
        flags.extend(values.flat_map(|value| [flag, value]));
    }
    let program = rustc(outside, &folder.join("src/main.rs"), "polyacc_call", &flags)?;
    outside.emulate(polyacc, &outside.command(program))
}

/// Lints and compiles a program that uses one of the workspace's libraries, as built. Cargo would
/// build the compiler again for it, which takes minutes and is left to `cargo xtask installs`.
pub fn rustc(outside: &Outside, source: &Path, library: &str, flags: &[&str]) -> Result<PathBuf> {
    let (release, program) = (shell::target()?.join("release"), source.with_extension(""));
    let rlib = release.join(format!("lib{library}.rlib"));
    let mut rustc = outside.command("clippy-driver");
    rustc
        .args(["--edition=2024", "-Dwarnings", "-Cstrip=symbols"])
        .arg(source)
        .args(flags);
    rustc.arg(format!("--extern={library}={}", rlib.display()));
    rustc
        .arg("-L")
        .arg(release.join("deps"))
        .arg("-L")
        .arg(shell::llvm()?.join("lib"));
    run(rustc
        .arg("-o")
        .arg(&program)
        .env("OUT_DIR", outside.path("")))?;
    Ok(program)
}
