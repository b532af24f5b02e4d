//! The differential fuzzer, which `docs/internals/testing.md` describes.
//!
//! | module | job |
//! |---|---|
//! | `generate` | a seed to a `program`, which is a tree |
//! | `print` | a tree to a `case`: MLIR text, options and calls |
//! | `worker` | a process that compiles a case both ways, runs both and compares |
//! | `supervisor` | starts workers, and reports their crashes and time-outs as findings |
//! | `shrink` | a failing tree to a smaller one |
//! | `campaign` | all of that for a range of seeds |

mod arguments;
mod campaign;
mod case;
mod element;
mod generate;
mod message;
mod print;
mod program;
mod random;
mod shrink;
mod supervisor;
mod tally;
mod worker;

use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, thread};

use arguments::Arguments;
use clap::Parser;
use supervisor::Supervisor;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Unoptimised host code never gives back what a loop has put on the stack.
const WORKER_STACK_BYTES: usize = 256 << 20;

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("polyacc-fuzz: error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Returns whether nothing was found.
fn run(arguments: Arguments) -> Result<bool> {
    if let Some(folder) = arguments.worker {
        let serve = move || worker::serve(&folder, arguments.limit, arguments.sabotage);
        let thread = thread::Builder::new()
            .stack_size(WORKER_STACK_BYTES)
            .spawn(serve)?;
        thread.join().map_err(|_| "the worker panicked")??;
        Ok(true)
    } else if arguments.print {
        print!(
            "{}",
            generate::generate(arguments.seed, arguments.family).case
        );
        Ok(true)
    } else if arguments.files.is_empty() {
        campaign::run(&arguments)
    } else {
        replay(&arguments.files)
    }
}

fn replay(files: &[PathBuf]) -> Result<bool> {
    let (mut supervisor, mut has_passed) = (Supervisor::default(), true);
    for file in files {
        let name = file.display();
        let text =
            fs::read_to_string(file).map_err(|error| format!("cannot read {name}: {error}"))?;
        let outcome =
            supervisor.judge(&text.parse().map_err(|error| format!("{name}: {error}"))?)?;
        let strategies = case::joined(outcome.strategies, ", ");
        match &outcome.finding {
            Some(finding) => println!("{name} [{strategies}]: {finding}"),
            None => println!("{name} [{strategies}]: passed"),
        }
        for remark in &outcome.remarks {
            println!("  {remark}");
        }
        has_passed &= outcome.finding.is_none();
    }
    Ok(has_passed)
}
