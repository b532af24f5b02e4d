//! Builds the files that the crate embeds: the runtime archive, the emulated driver, the launcher, the
//! functions that print, and the static part of the C library.

use std::path::{Path, PathBuf};
use std::{env, fs};

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSymbol, SymbolScope};
use polyacc_build::{Llvm, Result, build_packages, output};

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
    let packages = ARTEFACTS.map(|(package, _)| package);
    let built = build_packages(Path::new("."), &packages)?;
    println!("cargo::rerun-if-changed=cost/src");
    for (_, file) in ARTEFACTS {
        fs::copy(built.join(file), out.join(file))?;
    }
    fs::write(out.join("runtime.map"), version_script(&built)?)?;
    fs::write(out.join("runtime.names"), dynamic_symbols(&built)?)?;
    println!("cargo::rerun-if-changed=src/host/print.c");
    let mut build = cc::Build::new();
    build.cargo_metadata(false).debug(false);
    build.file("src/host/print.c").try_compile("print")?;
    let mut cc = build.try_get_compiler()?.to_command();
    let nonshared = output(cc.arg("-print-file-name=libc_nonshared.a"))?;
    fs::write(out.join("libc_nonshared.a"), fs::read(nonshared)?)?;

    println!(
        "cargo::metadata=runtime={}",
        out.join(ARTEFACTS[0].1).display()
    );
    println!(
        "cargo::rustc-env=POLYACC_HOST_TRIPLE={}",
        env::var("TARGET")?
    );
    // It holds libomp and MLIR's runner utilities.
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
