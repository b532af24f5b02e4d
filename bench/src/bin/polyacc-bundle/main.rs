//! Runs the bundle that it is part of. It needs only libc, libm and libgcc.

mod call;
mod compare;
mod measure;
mod options;
mod table;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

use polyacc_bench::NESTS;

use crate::measure::{Bench, Device};
use crate::options::{Options, Size, USAGE};
use crate::table::Table;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let arguments = Vec::from_iter(env::args_os().skip(1));
    let passed = match &arguments[..] {
        [verb, rest @ ..] if verb == call::VERB => call::main(rest).map(|()| true),
        _ if arguments
            .iter()
            .any(|argument| argument == "--help" || argument == "-h") =>
        {
            println!("{USAGE}");
            Ok(true)
        }
        _ => match Options::parse(arguments) {
            Ok(options) => run(&options),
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

/// Prints the table, and says whether every nest passed.
fn run(options: &Options) -> Result<bool> {
    let runner = env::current_exe()?;
    let bundle = runner
        .ancestors()
        .nth(2)
        .ok_or("the runner is not in a bundle")?;
    let nests = nests(bundle, &options.filters)?;
    let mut bench = Bench::new(bundle, &runner)?;
    let card = bench.choose_device(options.device, &nests[0])?;
    let size = options.size.unwrap_or(if bench.device() == Device::Cuda {
        Size::Large
    } else {
        Size::Small
    });
    let table = Table::new(bench.device(), &nests);
    println!(
        "device: {card}; sizes: {size}; compute-sanitizer: {}\n",
        bench.sanitizer_status()
    );
    println!("{}", table.heading());

    let mut rows = Vec::new();
    for nest in &nests {
        let row = bench.measure(nest, size);
        println!("{}", table.line(&row));
        rows.push(row);
    }
    let failures = Vec::from_iter(
        rows.iter()
            .filter_map(|row| Some((&row.nest, row.failure.as_ref()?))),
    );
    for (nest, failure) in &failures {
        eprintln!("\n{nest}: {failure}");
    }
    println!(
        "\n{} of {} nests passed",
        rows.len() - failures.len(),
        rows.len()
    );
    if let Some(path) = &options.json {
        let json = serde_json::json!({ "schema": 1, "device": card, "nests": rows });
        fs::write(path, format!("{json:#}\n"))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(failures.is_empty())
}

/// The folders of the nests whose names contain one of `filters`, or of all. There is at least one.
fn nests(bundle: &Path, filters: &[String]) -> Result<Vec<PathBuf>> {
    let folder = bundle.join(NESTS);
    let entries = fs::read_dir(&folder)
        .map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
    let mut nests = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    nests.retain(|nest| {
        filters.is_empty() || filters.iter().any(|filter| name_of(nest).contains(filter))
    });
    nests.sort();
    if nests.is_empty() {
        return Err(format!("no nest in {} has such a name", folder.display()).into());
    }
    Ok(nests)
}

fn name_of(nest: &Path) -> String {
    nest.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}
