//! Builds the files that the crate embeds: the runtime archive, the emulated driver and the launcher.
//!
//! Stable Cargo cannot depend on such artefacts, so this runs Cargo again, in a folder of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSymbol, SymbolScope};
use polyacc_build::{Llvm, Result};

/// Each package's folder, which is also the end of its name, and the file that it gives.
const ARTEFACTS: [(&str, &str); 3] = [
    ("runtime", "libpolyacc_runtime.a"),
    ("emulator", "libpolyacc_emulator.so"),
    ("launcher", "polyacc-launcher"),
];

/// What a shared library exports of the runtime.
const EXPORTED: [&str; 4] = [
    "polyacc_catch_errors",
    "polyacc_caught_error",
    "polyacc_handle_error",
    "polyacc_set_error_handler",
];

fn main() -> Result {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let target = env::var("TARGET")?;
    // OUT_DIR is PROFILE/build/PACKAGE-HASH/out. One folder per profile serves builds and lints alike.
    let folder = out.ancestors().nth(3).unwrap_or(&out).join("embedded");

    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .args(["build", "--release", "--target", &target, "--target-dir"])
        .arg(&folder);
    // Under `cargo clippy` the wrapper would lint these packages a second time.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    // The outer build holds the lock of a configured build folder.
    cargo.env("CARGO_BUILD_BUILD_DIR", &folder);
    for (package, _) in ARTEFACTS {
        cargo.args(["--package", &format!("polyacc-{package}")]);
        for input in ["Cargo.toml", "build.rs", "src"] {
            let input = Path::new(package).join(input);
            if input.exists() {
                println!("cargo::rerun-if-changed={}", input.display());
            }
        }
    }
    println!("cargo::rerun-if-changed=cost/src");
    if !cargo.status()?.success() {
        return Err("cannot build the runtime, the emulator and the launcher".into());
    }
    let built = folder.join(&target).join("release");
    for (_, file) in ARTEFACTS {
        fs::copy(built.join(file), out.join(file))?;
    }
    fs::write(out.join("runtime.map"), version_script(&built)?)?;
    fs::write(out.join("runtime.names"), dynamic_symbols(&built)?)?;

    println!("cargo::rustc-env=POLYACC_HOST_TRIPLE={target}");
    // It holds MLIR's runner utilities.
    let libdir = Llvm::find()?.config("--libdir")?;
    println!("cargo::rustc-env=POLYACC_LLVM_LIBDIR={libdir}");
    Ok(())
}

/// A script for the linker that hides the rest of the runtime's archive.
fn version_script(built: &Path) -> Result<String> {
    let bytes = fs::read(built.join("libpolyacc_runtime.a"))?;
    let mut script = String::from("{ local:\n");
    for member in ArchiveFile::parse(&*bytes)?.members() {
        for symbol in object::File::parse(member?.data(&*bytes)?)?.symbols() {
            let name = symbol.name()?;
            if symbol.scope() == SymbolScope::Dynamic
                && !symbol.is_undefined()
                && !EXPORTED.contains(&name)
            {
                script += &format!("\"{name}\";\n");
            }
        }
    }
    Ok(script + "};\n")
}

/// What the runtime defines and what it takes from the system. The archive also names all that the
/// unused parts of Rust's library would take, so the shared build is asked.
fn dynamic_symbols(built: &Path) -> Result<String> {
    let bytes = fs::read(built.join("libpolyacc_runtime.so"))?;
    let library = object::File::parse(&*bytes)?;
    let names = library.dynamic_symbols().map(|symbol| symbol.name());
    Ok(names.collect::<object::Result<Vec<_>>>()?.join("\n"))
}
