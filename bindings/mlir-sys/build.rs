//! Generates the bindings of MLIR's C API, and links MLIR and LLVM statically.

use std::path::{Path, PathBuf};
use std::{env, fs};

use polyacc_build::{Llvm, Result};

fn main() -> Result {
    if cfg!(feature = "registry") {
        return Ok(());
    }
    let llvm = Llvm::find()?;
    link(&llvm)?;

    let include = PathBuf::from(llvm.config("--includedir")?);
    let headers = headers(&include.join("mlir-c"))?;
    let includes = (headers.iter()).map(|header| format!("#include \"{}\"\n", header.display()));
    bindgen::builder()
        .header_contents("mlir.h", &String::from_iter(includes))
        .clang_arg(format!("-I{}", include.display()))
        .parse_callbacks(Box::new(bindgen::CargoCallbacks::new()))
        .generate()?
        .write_to_file(Path::new(&env::var("OUT_DIR")?).join("bindings.rs"))?;
    Ok(())
}

fn link(llvm: &Llvm) -> Result {
    let folder = llvm.config("--libdir")?;
    println!("cargo::rustc-link-search=native={folder}");
    // Nothing gives MLIR's archives an order, and merged into this crate's they need none.
    for file in entries(Path::new(&folder))? {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if let Some(name) = name
            .strip_prefix("libMLIR")
            .and_then(|rest| rest.strip_suffix(".a"))
        {
            println!("cargo::rustc-link-lib=static=MLIR{name}");
        }
    }
    let libraries = [llvm.config("--libs")?, llvm.config("--system-libs")?].join(" ");
    for library in libraries.split_whitespace().chain(["-lstdc++"]) {
        if let Some(name) = library.strip_prefix("-l") {
            println!("cargo::rustc-link-lib={name}");
        } else if let Some((folder, file)) = library.rsplit_once('/') {
            println!("cargo::rustc-link-search=native={folder}");
            println!("cargo::rustc-link-lib=dylib:+verbatim={file}");
        }
    }
    Ok(())
}

/// All under `folder`, but for those that need Python's.
fn headers(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in entries(folder)? {
        if path.extension().is_some_and(|extension| extension == "h") {
            found.push(path);
        } else if path.is_dir() && !path.ends_with("Bindings") {
            found.extend(headers(&path)?);
        }
    }
    Ok(found)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    let mut paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
