//! Times `--target cpu` on PolyBench beside stock lowering and Polly, and checks each answer.
//! `cargo xtask bench-cpu` builds and runs this.

#[path = "../polyacc-pack/catalogue/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the packer uses the rest")]
mod catalogue;

mod measure;
mod table;
mod versions;

use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, thread};

use clap::Parser;
use polyacc_bench::{Result, Size, map_in_parallel};

use crate::versions::Tools;

/// Polly packs the operands of each matrix product into 4 MB of stack.
const STACK_BYTES: usize = 256 << 20;

/// Times `--target cpu` on PolyBench beside stock lowering and Polly.
#[derive(Parser)]
#[command(name = "polyacc-bench-cpu", args_override_self = true)]
#[command(override_usage = "cargo xtask bench-cpu <FOLDER> [--small] [KERNEL]...")]
struct Options {
    /// LLVM's prefix, which xtask passes
    #[arg(hide = true)]
    llvm: PathBuf,
    /// PolyBench's kernels, as .mlir files
    folder: String,
    /// Time only these
    #[arg(value_name = "KERNEL")]
    names: Vec<String>,
    /// Try the command on small inputs
    #[arg(long)]
    small: bool,
}

fn main() -> ExitCode {
    let Options {
        llvm,
        folder,
        names,
        small,
    } = Options::parse();
    let size = if small { Size::Small } else { Size::Large };
    let outcome = thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_BYTES);
        let worker = worker.spawn_scoped(scope, || run(llvm, &folder, &names, size))?;
        worker.join().map_err(|_| "the benchmark panicked")?
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(llvm: PathBuf, folder: &str, names: &[String], size: Size) -> Result<()> {
    let mut entries = catalogue::polybench();
    if let Some(name) = names
        .iter()
        .find(|&name| entries.iter().all(|entry| entry.name != name))
    {
        return Err(format!("PolyBench has no kernel `{name}`").into());
    }
    entries.retain(|entry| names.is_empty() || names.iter().any(|name| name == entry.name));
    let mut sources = Vec::new();
    for file in fs::read_dir(folder).map_err(|error| format!("cannot read {folder}: {error}"))? {
        let path = file?.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "mlir")
        {
            sources.push(fs::read(path)?);
        }
    }

    // All are built first, so that nothing else runs while one is timed.
    let tools = Tools::new(llvm)?;
    eprintln!("building {} kernels", entries.len());
    let built = map_in_parallel(&entries, |entry| {
        let source = sources.iter().find(|source| entry.is_in(source));
        let source =
            source.ok_or_else(|| format!("no file in {folder} has @{}", entry.function))?;
        tools.build(entry, source)
    });
    let built = built.into_iter().collect::<Result<Vec<_>>>()?;

    table::print_head(size);
    let mut rows = Vec::new();
    for (entry, versions) in entries.iter().zip(built) {
        let row = measure::all(entry, size, &versions)?;
        table::print_row(&row);
        for mismatch in &row.wrong {
            eprintln!("wrong answer: {mismatch}");
        }
        rows.push(row);
    }
    table::print_summary(&rows);
    if rows.iter().any(|row| !row.wrong.is_empty()) {
        return Err("some answers are wrong".into());
    }
    Ok(())
}
