//! Runs `polyacc`, which has an LLVM of its own and so cannot share this process.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::process::{Command, Stdio};

use crate::llvm::Module;
use crate::mlir::DECLARATIONS;
use crate::options::Options;
use crate::search::Candidate;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Modules that define the gate of each candidate that is offloaded, and no other.
pub fn compile(module: Module, candidates: &[Candidate], options: &Options) -> Result<Vec<Module>> {
    let mut sources = BTreeMap::<&str, String>::new();
    for own in candidates {
        *sources.entry(&own.fp).or_insert(DECLARATIONS.into()) += &own.functions.text;
    }
    if let Some(path) = options.mlir.as_ref().filter(|_| !sources.is_empty()) {
        fs::write(
            path,
            Vec::from_iter(sources.values().cloned()).join("// -----\n"),
        )?;
    }
    let mut modules = Vec::new();
    for (fp, source) in sources {
        let folder = tempfile::tempdir()?;
        let [input, output] = ["nests.mlir", "nests.ll"].map(|name| folder.path().join(name));
        fs::write(&input, source)?;
        let run = |verb: &str, more: &[&std::path::Path]| -> Result<String> {
            let mut command = Command::new(&options.compiler);
            command
                .args([verb, "-", "--fp", fp])
                .args(&options.passed)
                .args(more);
            let outcome = command
                .stdin(fs::File::open(&input)?)
                .stderr(Stdio::piped())
                .output();
            let outcome = outcome
                .map_err(|error| format!("cannot run {}: {error}", options.compiler.display()))?;
            match outcome.status.success() {
                true => Ok(String::from_utf8_lossy(&outcome.stdout).into_owned()),
                false => Err(format!(
                    "{}\n{}",
                    outcome.status,
                    String::from_utf8_lossy(&outcome.stderr).trim_end()
                )
                .into()),
            }
        };
        run("compile", &["-o".as_ref(), &output])?;
        if options.explains {
            eprint!("{}", run("explain", &[])?);
        }
        modules.push(module.parse(&fs::read(output)?)?);
    }
    Ok(modules)
}
