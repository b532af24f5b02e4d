//! Compiling from a Cargo build script.

use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use crate::callables::{Callables, Caller, Symbols};
use crate::error::{Error, Result};
use crate::{Compiler, Diagnostic, Severity, Source, bindings, host, write_whole};

impl Compiler {
    /// For a build script: compiles a file, tells Cargo to link the result, and writes a typed Rust
    /// function for each of its public functions to `$OUT_DIR/STEM.rs`.
    ///
    /// The package depends on `polyacc-call`, and its programs need no LLVM. Cargo shows errors and
    /// warnings, and runs the script again when the file changes.
    ///
    /// ```no_run
    /// // In build.rs. The package then has `include!(concat!(env!("OUT_DIR"), "/kernels.rs"));`.
    /// polyacc::Compiler::default().build("src/kernels.mlir")?;
    /// # Ok::<(), polyacc::Error>(())
    /// ```
    pub fn build(&self, file: impl AsRef<Path>) -> Result<()> {
        (self.build_file(file.as_ref()))
            .inspect_err(|error| tell_cargo("error", &error.to_string()))
    }

    fn build_file(&self, file: &Path) -> Result<()> {
        let folder = output_folder()?;
        tell_cargo("rerun-if-changed", &file.to_string_lossy());
        let source = Source::from_file(file)?;
        // Several files, and several packages of one program, must not share a name.
        let mut hasher = DefaultHasher::new();
        (&folder, file).hash(&mut hasher);
        let name = format!("polyacc_{:016x}", hasher.finish());

        let listener = |diagnostic: &Diagnostic| {
            if diagnostic.severity == Severity::Warning {
                tell_cargo("warning", &diagnostic.to_string());
            }
            (self.listener)(diagnostic);
        };
        let callables = self.with_unit_and_listener(&source, &listener, |unit| {
            Callables::compile(
                unit,
                &self.options,
                Symbols(name.clone()),
                Caller::Rust,
                bindings::check_name,
            )
        })?;
        write_whole(
            folder.join(format!("lib{name}.a")),
            &host::archive(&callables.object)?,
        )?;
        let mut rust = file.file_stem().unwrap_or_default().to_owned();
        rust.push(".rs");
        write_whole(folder.join(rust), bindings::generate(&callables).as_bytes())?;
        tell_cargo("rustc-link-search", &format!("native={}", folder.display()));
        tell_cargo("rustc-link-lib", &format!("static={name}"));
        Ok(())
    }
}

fn output_folder() -> Result<PathBuf> {
    const HOST: &str = env!("POLYACC_HOST_TRIPLE");
    match (env::var_os("OUT_DIR"), env::var("TARGET")) {
        (Some(folder), Ok(target)) if target == HOST => Ok(folder.into()),
        (Some(_), Ok(target)) => Err(Error::BuildScript(format!(
            "polyacc compiles host code for {HOST} only, not for {target}"
        ))),
        _ => Err(Error::BuildScript(
            "`Compiler::build` is for build scripts, to which Cargo gives OUT_DIR and TARGET"
                .into(),
        )),
    }
}

/// Every line gets the key, so that no text from the input can pass for another instruction.
fn tell_cargo(key: &str, text: &str) {
    for line in text.lines() {
        println!("cargo::{key}={line}");
    }
}
