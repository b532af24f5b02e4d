//! `cargo xtask installs`: tries each way to install, and the Rust examples under Cargo.
//!
//! Cargo gets the last commit, from a clone that is removed before the tools are tried.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::outside::Outside;
use crate::shell::{self, ask, command, run};
use crate::{Result, dist, examples};

const TOOLS: [&str; 2] = ["bin/polyacc", "bin/polyacc-opt"];

/// The workspace's own, so that its builds of the dependencies serve.
const PROFILE: [&str; 5] = [
    "--config=profile.release.opt-level=1",
    "--config=profile.release.lto='off'",
    "--config=profile.release.package.polyacc-isl.opt-level=2",
    "--config=profile.release.package.polyacc-runtime.opt-level=3",
    "--config=profile.release.package.polyacc-runtime.codegen-units=1",
];

pub fn installs() -> Result {
    let archive = dist::dist()?;
    let outside = Outside::new("installs")?;

    let unpacked = outside.path("unpacked");
    fs::create_dir(&unpacked)?;
    let mut tar = command("tar");
    run(tar
        .args(["--strip-components=1", "-xf"])
        .arg(archive)
        .arg("-C")
        .arg(&unpacked))?;
    try_tools(&outside, &unpacked)?;
    examples::c_and_cpp(&outside, &unpacked)?;

    let installed = outside.path("cmake");
    dist::cmake_install(&installed)?;
    try_tools(&outside, &installed)?;

    let root = outside.path("cargo");
    let programs = with_cargo(&outside, &root)?;
    try_tools(&outside, &root)?;
    for program in programs {
        outside.emulate(&root.join(TOOLS[0]), &outside.command(program))?;
    }
    eprintln!("\nAll three installs work.");
    Ok(())
}

/// Installs the tools into `root`, and returns the programs of the Rust examples.
fn with_cargo(outside: &Outside, root: &Path) -> Result<Vec<PathBuf>> {
    let clone = Checkout::new(outside)?;
    let target = seeded_target()?;
    let cargo = || {
        let mut cargo = shell::cargo();
        cargo
            .current_dir(outside.path(""))
            .env_remove("MLIR_SYS_220_PREFIX")
            .env("CARGO_TARGET_DIR", &target);
        cargo
    };
    let mut install = cargo();
    install.args([
        "install",
        "--locked",
        "--git",
        &clone.url(),
        "polyacc-tools",
    ]);
    run(install.arg("--root").arg(root))?;

    let mut programs = Vec::new();
    for name in ["rust-library", "rust-build-script"] {
        let folder = outside.example(name)?;
        let git = format!("git = \"{}\"", clone.url());
        let manifest = fs::read_to_string(folder.join("Cargo.toml"))?;
        let manifest = manifest
            .replace("path = \"../..\"", &git)
            .replace("path = \"../../call\"", &git);
        fs::write(folder.join("Cargo.toml"), manifest)?;
        fs::copy(shell::root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
        run(cargo()
            .current_dir(folder)
            .args(["build", "--release"])
            .args(PROFILE))?;
        programs.push(target.join("release").join(name));
    }
    Ok(programs)
}

/// A target folder that starts as a copy of the workspace's, which these builds must not disturb.
fn seeded_target() -> Result<PathBuf> {
    let (own, target) = (
        shell::target()?.join("release"),
        shell::target()?.join("installs"),
    );
    if target.exists() {
        fs::remove_dir_all(&target)?;
    }
    fs::create_dir_all(target.join("release"))?;
    let parts = [".fingerprint", "build", "deps"].map(|part| own.join(part));
    run(command("cp")
        .args(["-a", "--reflink=auto"])
        .args(parts)
        .arg(target.join("release")))?;
    // Only the dependencies may be kept: Cargo would take the project's own packages for the clone's.
    for record in fs::read_dir(target.join("release/.fingerprint"))? {
        let record = record?;
        if record.file_name().to_string_lossy().starts_with("polyacc") {
            fs::remove_dir_all(record.path())?;
        }
    }
    Ok(target)
}

/// The main job, from a folder that holds nothing else of polyacc's.
fn try_tools(outside: &Outside, prefix: &Path) -> Result {
    let [polyacc, opt] = TOOLS.map(|tool| prefix.join(tool));
    // The checkout cannot be removed here, but a tool that does not name it cannot need it.
    for tool in [&polyacc, &opt] {
        if names_the_checkout(&fs::read(tool)?) {
            return Err(format!("{} names the checkout", tool.display()).into());
        }
    }
    outside.example("matmul.mlir")?;
    let expect = |command: &mut Command, text: &str| -> Result {
        match ask(command) {
            Some(output) if output.contains(text) => Ok(()),
            _ => Err(format!("{command:?} failed, or did not print {text:?}").into()),
        }
    };
    let polyacc = |arguments: &str| {
        let mut command = outside.command(&polyacc);
        command.args(arguments.split(' '));
        command
    };
    expect(&mut polyacc("--version"), env!("CARGO_PKG_VERSION"))?;
    run(&mut polyacc(
        "compile matmul.mlir --only matmul -o libmatmul.so",
    ))?;
    expect(
        &mut polyacc("run matmul.mlir --only matmul --device emulator"),
        "1500",
    )?;
    expect(
        &mut polyacc("verify matmul.mlir --device emulator"),
        "passed",
    )?;
    expect(
        outside
            .command(opt)
            .args(["matmul.mlir", "--polyacc-pipeline"]),
        "polyacc_launch",
    )
}

/// The bindings' sources are copies in the target folder, whose names are only for messages of panics.
fn names_the_checkout(program: &[u8]) -> bool {
    let (text, root) = (
        String::from_utf8_lossy(program),
        shell::root().to_string_lossy(),
    );
    let is_binding = |path: &str| path.contains("/out/sources/src/") && path.ends_with(".rs");
    let mut paths = text
        .split(&*root)
        .skip(1)
        .flat_map(|rest| rest.split('\0').next());
    !paths.all(is_binding)
}

/// A clone of the repository. Dropping it also removes the copies that Cargo made of it.
struct Checkout(PathBuf);

impl Checkout {
    fn new(outside: &Outside) -> Result<Self> {
        let folder = outside.path(&format!("polyacc-clone-{}", std::process::id()));
        run(command("git").args(["clone", "--quiet", "."]).arg(&folder))?;
        Ok(Self(folder))
    }

    fn url(&self) -> String {
        format!("file://{}", self.0.display())
    }

    fn remove(&self) -> Result {
        fs::remove_dir_all(&self.0)?;
        let home = shell::variable("CARGO_HOME").or_else(|| Some(env::home_dir()?.join(".cargo")));
        let cache = home
            .ok_or("neither CARGO_HOME nor HOME is set")?
            .join("git");
        let prefix = format!("{}-", self.0.file_name().unwrap_or_default().display());
        for copy in fs::read_dir(cache.join("db"))?.chain(fs::read_dir(cache.join("checkouts"))?) {
            let copy = copy?;
            if copy.file_name().to_string_lossy().starts_with(&prefix) {
                fs::remove_dir_all(copy.path())?;
            }
        }
        Ok(())
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        if let Err(error) = self.remove() {
            eprintln!("xtask: warning: cannot remove the clone and its copies: {error}");
        }
    }
}
