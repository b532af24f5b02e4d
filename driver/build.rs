//! Builds the files that the drivers embed: the plugin, and the runtime as one small object.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use polyacc_build::{Llvm, Result, build_packages, output};

const HEADER: &str = include_str!("../runtime/include/polyacc_runtime.h");

fn main() -> Result {
    let (out, bin) = (
        PathBuf::from(env::var("OUT_DIR")?),
        PathBuf::from(Llvm::find()?.config("--bindir")?),
    );
    let [plugin, object, archive] =
        ["libpolyacc_plugin.so", "runtime.o", "libpolyacc_runtime.a"].map(|name| out.join(name));
    let built = build_packages(Path::new(".."), &["plugin"])?.join("libpolyacc_plugin.so");
    output(
        Command::new(bin.join("llvm-objcopy"))
            .arg("--strip-all")
            .args([&built, &plugin]),
    )?;

    // Rust's archive also defines functions of libm and libgcc, which must not take the place of the program's.
    let runtime = env::var("DEP_POLYACC_RUNTIME")?;
    println!("cargo::rerun-if-changed={runtime}");
    let calls = HEADER
        .split_inclusive('(')
        .filter_map(|text| text.strip_suffix('(')?.rsplit([' ', '*']).next());
    let roots = calls
        .filter(|name| name.starts_with("polyacc_") && !name.ends_with(')'))
        .map(|name| format!("--undefined={name}"));
    let mut link = Command::new("ld");
    output(
        link.args(["-r", "--gc-sections", "--force-group-allocation", &runtime])
            .args(roots)
            .arg("-o")
            .arg(&object),
    )?;
    let mut trim = Command::new(bin.join("llvm-objcopy"));
    trim.args([
        "--wildcard",
        "--keep-global-symbol=polyacc_*",
        "--strip-unneeded",
        "--remove-section=.llvm*",
    ]);
    output(trim.arg(&object))?;
    output(
        Command::new(bin.join("llvm-ar"))
            .arg("rcsD")
            .args([&archive, &object]),
    )?;

    let mut hasher = DefaultHasher::new();
    for file in [plugin, archive, "src/files.rs".into()] {
        hasher.write(&fs::read(file)?);
    }
    println!("cargo::rerun-if-changed=src/files.rs");
    println!(
        "cargo::rustc-env=POLYACC_FILES_HASH={:016x}",
        hasher.finish()
    );
    println!("cargo::rustc-env=POLYACC_LLVM_BINDIR={}", bin.display());
    Ok(())
}
