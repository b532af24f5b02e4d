//! Generates the dialect's C++ from its ODS, and compiles it with the glue.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use polyacc_build::{IS_LINTING, Llvm, Result, output};

const GENERATORS: [(&str, &str); 6] = [
    ("-gen-dialect-decls", "Dialect.h.inc"),
    ("-gen-dialect-defs", "Dialect.cpp.inc"),
    ("-gen-typedef-decls", "Types.h.inc"),
    ("-gen-typedef-defs", "Types.cpp.inc"),
    ("-gen-op-decls", "Ops.h.inc"),
    ("-gen-op-defs", "Ops.cpp.inc"),
];

fn main() -> Result {
    println!("cargo:rerun-if-changed=cpp");
    if IS_LINTING {
        return Ok(());
    }
    let llvm = Llvm::find()?;
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let include = llvm.config("--includedir")?;
    let tblgen = Path::new(&llvm.config("--bindir")?).join("mlir-tblgen");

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
    build.flags(llvm.cxx_flags()?).flag("-isystem").flag(&out);

    thread::scope(|scope| {
        for name in ["Dialect", "Glue"] {
            let mut build = build.clone();
            build.file(format!("cpp/{name}.cpp"));
            scope.spawn(move || build.compile(&format!("Polyacc{name}")));
        }
    });
    Ok(())
}
