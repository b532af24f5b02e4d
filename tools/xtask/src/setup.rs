//! Installs what is missing: system packages by apt, and NVIDIA's tools and the linters by pip.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;
use crate::shell::{self, ask, command, run};

/// Where Debian's packages put LLVM and MLIR.
const DEBIAN_LLVM: &str = "/usr/lib/llvm-22";

#[rustfmt::skip]
const LLVM_PACKAGES: [&str; 9] = [
    "libmlir-22-dev", "mlir-22-tools", "llvm-22-dev", "llvm-22-tools", "libpolly-22-dev",
    "libclang-22-dev", "clang-22", "libomp-22-dev", "liblld-22-dev",
];

/// Only the tests of `polyacc-fortran` need it.
const FLANG: &str = "flang-22";

/// LLVM's static libraries need the three libraries. The examples use Make and CMake.
#[rustfmt::skip]
const BUILD_PACKAGES: [&str; 7] = [
    "libzstd-dev", "zlib1g-dev", "libxml2-dev", "g++", "make", "cmake", "python3",
];

/// ptxas and libdevice.
pub const CUDA_WHEELS: [&str; 2] = ["nvidia-cuda-nvcc==13.4.92", "nvidia-nvvm==13.4.92"];
/// A ptxas that has the faults which our PTX must avoid, and the disassembler that shows them.
const SASS_WHEELS: [&str; 2] = ["nvidia-cuda-nvcc==13.0.88", "nvidia-cuda-nvdisasm==13.4.92"];
const LINT_WHEELS: [&str; 2] = ["ruff==0.17.8", "mypy==2.5.0"];
pub const NUMPY_WHEELS: [&str; 1] = ["numpy==2.2.6"];
const PACKAGING_WHEELS: [&str; 2] = ["maturin==1.17.3", "patchelf==0.19.3.0"];

const ELSEWHERE: &str = "\
polyacc needs LLVM, MLIR, lld and libclang 22 with their headers, static libraries and tools (lit and
FileCheck among them); the development files of zstd, zlib and libxml2; a C++ compiler, make and
CMake; and Python 3 with pip. Set MLIR_SYS_220_PREFIX to LLVM's prefix.";

/// Provides what building needs.
pub fn system() -> Result {
    let llvm = shell::llvm()?;
    if has("apt-get") && has("dpkg-query") {
        // Whoever names another LLVM has brought their own.
        let llvm_packages = if llvm == Path::new(DEBIAN_LLVM) {
            &LLVM_PACKAGES[..]
        } else {
            &[]
        };
        apt(&[llvm_packages, &BUILD_PACKAGES].concat()).map_err(|error| {
            format!("{error}\nIf your release has no LLVM 22, add the repository of apt.llvm.org.\n{ELSEWHERE}")
        })?;
    }
    let files = [
        "bin/llvm-config",
        "bin/mlir-tblgen",
        "include/mlir-c/IR.h",
        "include/lld/Common/Driver.h",
    ]
    .map(|file| llvm.join(file));
    let files = files
        .iter()
        .filter(|file| !file.exists())
        .map(|file| file.display().to_string());
    let programs = ["c++", "make"].into_iter();
    let missing =
        Vec::from_iter(files.chain(programs.filter(|program| !has(program)).map(String::from)));
    if !missing.is_empty() {
        return Err(format!("cannot find {}\n{ELSEWHERE}", missing.join(", ")).into());
    }
    Ok(())
}

/// Provides flang, unless the user has brought their own LLVM.
pub fn flang() -> Result {
    match shell::llvm()? == Path::new(DEBIAN_LLVM) {
        true => program(FLANG),
        false => Ok(()),
    }
}

/// Provides ptxas and libdevice, unless the `polyacc` that was built finds the user's own toolkit.
pub fn toolkit() -> Result {
    let folder = shell::cache()?.join("cuda");
    let findings = ask(shell::polyacc()?.arg("doctor"));
    if findings.is_none_or(|text| text.contains(&*folder.to_string_lossy())) {
        provide(&folder, &CUDA_WHEELS, &[])?;
    }
    Ok(())
}

/// Provides what the tests of SASS run, and returns the folder that holds those programs.
pub fn sass_tools() -> Result<PathBuf> {
    let folder = shell::cache()?.join("sass");
    provide(&folder, &SASS_WHEELS, &["--no-deps"])?;
    Ok(folder.join("nvidia/cu13/bin"))
}

/// Provides a program whose package has the same name.
pub fn program(name: &str) -> Result {
    match has(name) {
        true => Ok(()),
        false if has("apt-get") => apt(&[name]),
        false => Err(format!("cannot find {name}").into()),
    }
}

/// Provides rustfmt and clippy.
pub fn rust_linters() -> Result {
    for (subcommand, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if ask(shell::cargo().args([subcommand, "--version"])).is_none() {
            run(command("rustup").args(["component", "add", component]))?;
        }
    }
    Ok(())
}

/// Provides ruff and mypy, and returns the folder that holds them.
pub fn python_linters() -> Result<PathBuf> {
    python_packages("lint", &LINT_WHEELS)
}

/// Provides NumPy, and returns the folder that holds it.
pub fn numpy() -> Result<PathBuf> {
    python_packages("numpy", &NUMPY_WHEELS)
}

/// Provides maturin and patchelf, and returns the folder that holds those programs.
pub fn packaging_tools() -> Result<PathBuf> {
    Ok(python_packages("packaging", &PACKAGING_WHEELS)?.join("bin"))
}

fn python_packages(purpose: &str, wheels: &[&str]) -> Result<PathBuf> {
    // They are compiled for one version of Python.
    let python =
        ask(command("python3").args(["-c", "import sys; print(sys.implementation.cache_tag)"]));
    let python = python.ok_or("cannot run python3")?;
    let folder = shell::cache()?.join(format!("{purpose}-{}", python.trim()));
    provide(&folder, wheels, &[])?;
    Ok(folder)
}

fn has(program: &str) -> bool {
    ask(command(program).arg("--version")).is_some()
}

/// Installs those of `packages` that are not installed.
fn apt(packages: &[&str]) -> Result {
    let installed = |package: &str| {
        let status = ask(command("dpkg-query").args([
            "--show",
            "--showformat=${db:Status-Status}\n",
            package,
        ]));
        status.is_some_and(|status| status.lines().any(|line| line == "installed"))
    };
    let missing = Vec::from_iter(packages.iter().filter(|package| !installed(package)));
    if missing.is_empty() {
        return Ok(());
    }
    // One unreachable repository fails the update, and need not be one that holds these packages.
    if let Err(error) = run(apt_get().arg("update")) {
        eprintln!("xtask: warning: {error}");
    }
    run(apt_get()
        .args(["install", "--yes", "--no-install-recommends"])
        .args(missing))
}

fn apt_get() -> Command {
    let is_root = ask(command("id").arg("-u")).is_some_and(|id| id.trim() == "0");
    let mut apt_get = command(if is_root { "env" } else { "sudo" });
    if !is_root {
        apt_get.arg("env");
    }
    apt_get.args([
        "DEBIAN_FRONTEND=noninteractive",
        "apt-get",
        "-qq",
        "-o",
        "DPkg::Lock::Timeout=300",
    ]);
    apt_get
}

/// Installs `wheels` into a folder of their own, which leaves the user's Python as it was.
fn provide(folder: &Path, wheels: &[&str], pip_options: &[&str]) -> Result {
    let installed = |wheel: &&str| {
        let record = wheel.replace('-', "_").replace("==", "-") + ".dist-info";
        folder.join(record).is_dir()
    };
    if wheels.iter().all(installed) {
        return Ok(());
    }
    if ask(command("python3").args(["-m", "pip", "--version"])).is_none() {
        if !has("apt-get") {
            return Err(format!(
                "Python 3 with pip is needed to install {}",
                wheels.join(" and ")
            )
            .into());
        }
        apt(&["python3-pip"])?;
    }
    let mut pip = command("python3");
    pip.args([
        "-m",
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        "--upgrade",
    ]);
    run(pip
        .args(pip_options)
        .arg("--target")
        .arg(folder)
        .args(wheels))
}
