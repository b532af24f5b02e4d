//! Compiles the view of LLVM's analyses.

use polyacc_build::{Llvm, Result};

fn main() -> Result {
    println!("cargo:rerun-if-changed=cpp");
    let mut build = cc::Build::new();
    build
        .cpp(true)
        .opt_level(1)
        .debug(false)
        .flags(Llvm::find()?.cxx_flags()?);
    Ok(build.file("cpp/View.cpp").try_compile("PolyaccView")?)
}
