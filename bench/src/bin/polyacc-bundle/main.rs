//! Runs the bundle that it is part of. It needs only libc, libm and libgcc.

mod baseline;
mod bundle;
mod call;
mod card;
mod compare;
mod device;
mod driver;
mod frame;
mod library;
mod measure;
mod options;
mod plot;
mod process;
mod report;
mod results;
mod run;
mod sanitizer;
mod table;
mod targets;
mod timing;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use serde::de::DeserializeOwned;

use crate::options::{Options, USAGE};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> ExitCode {
    let arguments = Vec::from_iter(env::args_os().skip(1));
    let passed = match &arguments[..] {
        [verb, request] if verb == call::VERB => call::main(request).map(|()| true),
        [verb] if verb == card::VERB => card::main().map(|()| true),
        [verb, tool, flag] if verb == sanitizer::VERB => {
            sanitizer::plant(tool, flag == "1").map(|()| true)
        }
        _ if (arguments.iter()).any(|argument| argument == "--help" || argument == "-h") => {
            println!("{USAGE}");
            Ok(true)
        }
        _ => match Options::parse(arguments) {
            Ok(options) => run::run(&options),
            Err(error) => {
                eprintln!("error: {error}\n\n{USAGE}");
                return ExitCode::from(2);
            }
        },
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
