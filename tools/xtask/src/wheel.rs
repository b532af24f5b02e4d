//! `cargo xtask wheel`: the Python package, with the `polyacc` command of the release build in it.

mod environment;
mod licenses;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub use self::environment::{Environment, install};
use crate::shell::{self, ask, command, run};
use crate::{Result, setup, tasks};

pub const MANIFEST: &str = "python/Cargo.toml";
/// The `data` of `python/pyproject.toml`.
const DATA: &str = "python/build/data";
const PYPI_LIMIT_BYTES: u64 = 100_000_000;

/// Packs the wheel into `target/dist`, and returns its path.
pub fn build() -> Result<PathBuf> {
    tasks::build()?;
    let tools = setup::packaging_tools()?;
    let data = shell::root().join(DATA);
    if data.exists() {
        fs::remove_dir_all(&data)?;
    }
    let package = data.join("platlib/polyacc");
    stage_compiler(&package.join("bin"), &tools.join("patchelf"))?;
    licenses::gather(&package.join("licenses"))?;

    // maturin would judge by the extension alone, but the compiler needs this machine's glibc.
    let libc = ask(command("getconf").arg("GNU_LIBC_VERSION")).ok_or("the wheel needs glibc")?;
    let platform = libc
        .trim()
        .replace("glibc ", "manylinux_")
        .replace('.', "_");
    let folder = shell::target()?.join("dist");
    let mut maturin = shell::for_cargo(tools.join("maturin"));
    maturin.args([
        "build",
        "--auditwheel",
        "skip",
        "--compatibility",
        &platform,
    ]);
    run(for_extension(&mut maturin)?.arg("--out").arg(&folder))?;
    fs::remove_dir_all(data)?;

    let (version, arch) = (env!("CARGO_PKG_VERSION"), env::consts::ARCH);
    let wheel = folder.join(format!(
        "polyacc-{version}-cp311-abi3-{platform}_{arch}.whl"
    ));
    let found = fs::metadata(&wheel).map_err(|error| format!("{}: {error}", wheel.display()))?;
    let size = format!("{} is {} MB", wheel.display(), found.len() / 1_000_000);
    if found.len() >= PYPI_LIMIT_BYTES {
        return Err(format!("{size}, which PyPI does not take").into());
    }
    eprintln!("\n{size}.");
    Ok(wheel)
}

/// A subcommand of Cargo for the extension, which is a workspace of its own.
pub fn cargo(subcommand: &str) -> Result<Command> {
    let mut cargo = shell::cargo();
    for_extension(cargo.arg(subcommand))?;
    Ok(cargo)
}

fn for_extension(command: &mut Command) -> Result<&mut Command> {
    command.args(["--release", "--locked", "--manifest-path", MANIFEST]);
    let folder = shell::target()?.join("python");
    Ok(command.arg("--target-dir").arg(folder))
}

/// Puts the compiler into `folder`, beside the libraries that a machine cannot be expected to have.
fn stage_compiler(folder: &Path, patchelf: &Path) -> Result {
    fs::create_dir_all(folder)?;
    let (built, staged) = (shell::polyacc()?, folder.join("polyacc"));
    run(command("strip")
        .arg(built.get_program())
        .arg("-o")
        .arg(&staged))?;
    run(command(patchelf)
        .args(["--set-rpath", "$ORIGIN"])
        .arg(staged))?;

    // Cached code finds it by this name, wherever the environment has moved.
    const RUNTIME: &str = "libpolyacc_runtime.so";
    let runtime = folder.join(RUNTIME);
    fs::copy(shell::target()?.join("release").join(RUNTIME), &runtime)?;
    run(command(patchelf)
        .args(["--set-soname", RUNTIME])
        .arg(runtime))?;

    const ZSTD: &str = "libzstd.so.1";
    let zstd = ask(command("c++").arg(format!("-print-file-name={ZSTD}")));
    fs::copy(zstd.ok_or("cannot run c++")?.trim(), folder.join(ZSTD))
        .map_err(|error| format!("{ZSTD}: {error}"))?;

    const OPENMP: &str = "libomp.so.5";
    let openmp = fs::read(shell::llvm()?.join("lib").join(OPENMP))
        .map_err(|error| format!("{OPENMP}: {error}"))?;
    Ok(fs::write(folder.join(OPENMP), isolated(openmp)?)?)
}

/// Lets libomp share a process with another of LLVM's or Intel's OpenMP runtimes, such as MKL's.
fn isolated(mut library: Vec<u8>) -> Result<Vec<u8>> {
    const DT_RELACOUNT: [u8; 8] = 0x6fff_fff9_u64.to_le_bytes();
    const DT_SYMBOLIC: [u8; 8] = 16_u64.to_le_bytes();
    let changes: [(&[u8], &[u8]); 2] = [
        // They find each other by this name, and the second to start aborts the process.
        (b"__KMP_REGISTERED_LIB_%d", b"__POLYACC_OPENMP_LIB_%d"),
        // Its own symbols come first, or it would take the other's locks, and `fork` would hang.
        // The entry that makes way is only a hint to the loader.
        (&DT_RELACOUNT, &DT_SYMBOLIC),
    ];
    for (old, new) in changes {
        let parts = library.windows(old.len()).enumerate();
        let [(start, _)] = Vec::from_iter(parts.filter(|(_, part)| *part == old))[..] else {
            return Err(format!("libomp does not hold {} exactly once", old.escape_ascii()).into());
        };
        library[start..][..new.len()].copy_from_slice(new);
    }
    Ok(library)
}
