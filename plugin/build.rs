//! Compiles the view of LLVM's analyses.

use polyacc_build::{IS_LINTING, Llvm, Result};

fn main() -> Result {
    println!("cargo:rerun-if-changed=cpp");
    if IS_LINTING {
        return Ok(());
    }
    let mut build = cc::Build::new();
    build
        .cpp(true)
        .opt_level(1)
        .debug(false)
        .flags(Llvm::find()?.cxx_flags()?);
    Ok(build.file("cpp/View.cpp").try_compile("PolyaccView")?)
}
