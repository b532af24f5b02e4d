//! Runs the bundle that it is part of. It needs only libc, libm and libgcc.

mod baseline;
mod bundle;
mod call;
mod card;
mod device;
mod estimates;
mod library;
mod measure;
mod npbench;
mod options;
mod plot;
mod process;
mod rates;
mod report;
mod results;
mod run;
mod sanitizer;
mod table;
mod targets;
mod timing;

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::ExitCode;

use polyacc_bench::Result;
use serde::de::DeserializeOwned;

use crate::options::Options;

fn main() -> ExitCode {
    let options = Options::read();
    let passed = match (&options.call, &options.plant[..]) {
        (Some(request), _) => call::main(request).map(|()| true),
        (_, [tool, flag]) => sanitizer::plant(tool, flag == "1").map(|()| true),
        _ if options.card => card::main().map(|()| true),
        _ if options.rates => rates::main().map(|()| true),
        _ => run::run(&options),
    };
    match passed {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let failure = |error: &dyn Error| format!("cannot read {}: {error}", path.display());
    let bytes = fs::read(path).map_err(|error| failure(&error))?;
    Ok(serde_json::from_slice(&bytes).map_err(|error| failure(&error))?)
}

/// A run may be cut off at any moment, so the file is replaced whole.
fn write(path: &Path, text: &str) -> Result<()> {
    let partial = path.with_extension("partial");
    let outcome = fs::write(&partial, text).and_then(|()| fs::rename(&partial, path));
    Ok(outcome.map_err(|error| format!("cannot write {}: {error}", path.display()))?)
}
