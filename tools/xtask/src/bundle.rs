//! `cargo xtask bundle` and `counters`. The packing needs the compiler, so `polyacc-pack` does it.

use std::path::PathBuf;
use std::process::Command;

use crate::{Result, shell, tasks, wheel};

const BASELINE: &str = "bench/baseline.tsv";

/// Packs the project's own nests into `target/bundle`. `arguments` are options and more folders.
pub fn bundle(arguments: &[&str]) -> Result {
    tasks::build()?;
    let mut pack = packer("bundle")?;
    if arguments.iter().any(|it| it.starts_with("--npbench")) {
        pack.arg("--package").arg(python_package()?);
    }
    shell::run(pack.args(arguments))
}

/// The wheel's files as an archive, which xz makes far smaller than the wheel.
fn python_package() -> Result<PathBuf> {
    let site = shell::target()?.join("bundled-package");
    let mut pip = shell::command("python3");
    pip.args(["-m", "pip", "install", "--quiet", "--upgrade"]);
    pip.args(["--no-index", "--no-deps", "--no-compile", "--target"]);
    shell::run(pip.arg(&site).arg(wheel::build()?))?;
    let archive = site.with_extension("tar.xz");
    let mut tar = shell::command("tar");
    tar.args(["--create", "--use-compress-program=xz --x86 --lzma2 -T0"]);
    tar.arg("--file").arg(&archive).arg("-C").arg(&site);
    shell::run(tar.arg("polyacc"))?;
    std::fs::remove_dir_all(site)?;
    Ok(archive)
}

/// Fails if a counter of the emulator is worse than in the baseline.
pub fn check_counters() -> Result {
    count("--baseline").map_err(|error| {
        format!("{error}\nIf a regression is meant, run `cargo xtask counters --write`.").into()
    })
}

pub fn write_counters() -> Result {
    count("--write-baseline")
}

fn count(baseline_option: &str) -> Result {
    tasks::build()?;
    let mut pack = packer("counters/bundle")?;
    pack.args(["--arch", "sm_90", "--tiles", "none"]);
    shell::run(pack.args(polybench()))?;
    let folder = shell::target()?.join("counters");
    let mut run = shell::command(folder.join("bundle/run.sh"));
    shell::run(run.args([baseline_option, BASELINE, "--out"]).arg(folder))
}

fn packer(out: &str) -> Result<Command> {
    let target = shell::target()?;
    // Not run in the repository's root, since added folders are relative to where the user is.
    let mut pack = Command::new(target.join("release/polyacc-pack"));
    pack.arg(target.join(out));
    pack.arg(shell::root().join("bench/nests"));
    Ok(pack)
}

/// The folder of PolyBench's kernels, where the end-to-end tests also look for it.
fn polybench() -> Option<PathBuf> {
    let corpus = shell::variable("POLYACC_CORPUS");
    let corpus = corpus.unwrap_or_else(|| shell::root().join("../shared/corpus"));
    let folder = corpus.join("polybench");
    if !folder.is_dir() {
        let folder = folder.display();
        eprintln!("xtask: PolyBench is skipped: no {folder}; set POLYACC_CORPUS");
        return None;
    }
    Some(folder)
}
