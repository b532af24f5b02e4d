//! Generates the dialect's C++ from its ODS, and compiles it with the glue.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

/// Where mlir-sys, which links the libraries that the glue needs, looks for LLVM too.
const PREFIX: &str = "MLIR_SYS_220_PREFIX";

const GENERATORS: [(&str, &str); 6] = [
    ("-gen-dialect-decls", "Dialect.h.inc"),
    ("-gen-dialect-defs", "Dialect.cpp.inc"),
    ("-gen-typedef-decls", "Types.h.inc"),
    ("-gen-typedef-defs", "Types.cpp.inc"),
    ("-gen-op-decls", "Ops.h.inc"),
    ("-gen-op-defs", "Ops.cpp.inc"),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=cpp");
    println!("cargo:rerun-if-env-changed={PREFIX}");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let include = llvm_config("--includedir")?;
    let tblgen = Path::new(&llvm_config("--bindir")?).join("mlir-tblgen");

    for (generator, file) in GENERATORS {
        output(
            Command::new(&tblgen)
                .args([generator, "cpp/Polyacc.td", "-I", &include])
                .args(["-dialect=polyacc", "-typedefs-dialect=polyacc", "-o"])
                .arg(out.join(file)),
        )?;
    }

    let mut build = cc::Build::new();
    build.cpp(true).opt_level(1).debug(false);
    build.flag("-isystem").flag(&include);
    build.flag("-isystem").flag(&out);
    for flag in llvm_config("--cxxflags")?.split_whitespace() {
        if !flag.starts_with("-I") {
            build.flag(flag);
        }
    }
    // The layout of some MLIR classes depends on it.
    if llvm_config("--assertion-mode")? == "OFF" {
        build.define("NDEBUG", None);
    }

    thread::scope(|scope| {
        for name in ["Dialect", "Glue"] {
            let mut build = build.clone();
            build.file(format!("cpp/{name}.cpp"));
            scope.spawn(move || build.compile(&format!("Polyacc{name}")));
        }
    });
    Ok(())
}

fn llvm_config(query: &str) -> Result<String, Box<dyn Error>> {
    let folder = env::var_os(PREFIX).map(|prefix| Path::new(&prefix).join("bin"));
    output(Command::new(folder.unwrap_or_default().join("llvm-config")).arg(query))
}

fn output(command: &mut Command) -> Result<String, Box<dyn Error>> {
    let output = command
        .output()
        .map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{command:?} failed: {stderr}").into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
