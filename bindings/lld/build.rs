//! Compiles the glue, and links lld statically.

use std::path::Path;

use polyacc_build::{IS_LINTING, Llvm, Result};

fn main() -> Result {
    println!("cargo::rerun-if-changed=cpp");
    if IS_LINTING {
        return Ok(());
    }
    let llvm = Llvm::find()?;
    let folder = llvm.config("--libdir")?;
    if !Path::new(&folder).join("liblldELF.a").exists() {
        let advice = "Debian: apt-get install liblld-22-dev";
        return Err(format!("lld's libraries are not in {folder} ({advice})").into());
    }
    let mut build = cc::Build::new();
    build.cpp(true).debug(false).flags(llvm.cxx_flags()?);
    build.file("cpp/Link.cpp").try_compile("PolyaccLld")?;
    println!("cargo::rustc-link-search=native={folder}");
    println!("cargo::rustc-link-lib=static=lldELF");
    println!("cargo::rustc-link-lib=static=lldCommon");
    Ok(())
}
