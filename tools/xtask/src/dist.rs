//! `cargo xtask dist`: the release archive, which holds what `cmake --install` installs.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::shell::{self, command, run};
use crate::{Result, tasks};

/// Packs the archive into `target/dist`, and returns its path.
pub fn dist() -> Result<PathBuf> {
    tasks::build()?;
    let (version, arch) = (env!("CARGO_PKG_VERSION"), env::consts::ARCH);
    let name = format!("polyacc-{version}-{arch}-linux");
    let folder = shell::target()?.join("dist");
    let (staged, partial) = (folder.join(&name), folder.join("partial"));
    if staged.exists() {
        fs::remove_dir_all(&staged)?;
    }
    cmake_install(&staged)?;
    run(command("strip").args(
        [
            "polyacc",
            "polyacc-opt",
            "polyacc-cc",
            "polyacc-c++",
            "polyacc-fortran",
        ]
        .map(|tool| staged.join("bin").join(tool)),
    ))?;
    let mut tar = command("tar");
    tar.args([
        "--create",
        "--gzip",
        "--sort=name",
        "--owner=0",
        "--group=0",
        "--numeric-owner",
    ]);
    run(tar
        .arg("--file")
        .arg(&partial)
        .arg("-C")
        .arg(&folder)
        .arg(&name))?;
    fs::remove_dir_all(staged)?;
    let archive = folder.join(format!("{name}.tar.gz"));
    fs::rename(partial, &archive)?;
    eprintln!("\nThe archive is {}.", archive.display());
    Ok(archive)
}

/// Builds by the project's `CMakeLists.txt`, and installs into `prefix`.
pub fn cmake_install(prefix: &Path) -> Result {
    let target = shell::target()?;
    let build = target.join("cmake");
    let cmake = || shell::for_cargo("cmake");
    let shared = format!("-DPOLYACC_TARGET_DIR={}", target.display());
    run(cmake()
        .args(["-S", ".", "-DCMAKE_INSTALL_MESSAGE=NEVER", &shared, "-B"])
        .arg(&build))?;
    run(cmake().arg("--build").arg(&build))?;
    run(cmake()
        .arg("--install")
        .arg(&build)
        .arg("--prefix")
        .arg(prefix))
}
