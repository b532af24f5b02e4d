//! Tells the tests whether the corpus is there, so that those which need it can show as ignored.
//! Also makes `polyacc-c++`, since Cargo allows no `+` in the name of a program.

use std::env;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

fn main() {
    // OUT_DIR is PROFILE/build/PACKAGE-HASH/out.
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    if let Some(profile) = out.ancestors().nth(3) {
        // An earlier build may have made it.
        let _ = symlink("polyacc-cxx", profile.join("polyacc-c++"));
    }

    let root = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join("..");
    let corpus = root.join(env::var_os("POLYACC_CORPUS").unwrap_or("../shared/corpus".into()));
    println!("cargo::rerun-if-env-changed=POLYACC_CORPUS");
    println!("cargo::rustc-env=POLYACC_CORPUS={}", corpus.display());
    println!("cargo::rustc-check-cfg=cfg(corpus)");
    if corpus.is_dir() {
        println!("cargo::rustc-cfg=corpus");
        // Watching a folder that is absent would rebuild the tools every time.
        println!("cargo::rerun-if-changed={}", corpus.display());
    }
}
