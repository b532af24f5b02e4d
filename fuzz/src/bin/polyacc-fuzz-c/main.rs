//! The fuzzer of C, which `docs/internals/testing.md` describes. It runs the commands that lie beside it.

mod nest;
mod program;
#[path = "../../random.rs"]
#[allow(dead_code, reason = "the other fuzzer uses the rest")]
mod random;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{env, fs, thread};

use clap::Parser;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Compares random C programs, compiled by polyacc-cc and run on the emulator, with clang's.
#[derive(Parser)]
struct Arguments {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many programs to run
    #[arg(long, default_value_t = 1000)]
    count: u64,
    /// The folder for failing programs
    #[arg(long, default_value = "target/fuzz")]
    out: PathBuf,
    /// Print the program of --seed, and run nothing
    #[arg(long)]
    print: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if arguments.print {
        print!("{}", program::generate(arguments.seed));
        return ExitCode::SUCCESS;
    }
    let [taken, offloaded, findings] = [const { AtomicU64::new(0) }; 3];
    let work = || {
        while let Some(number) =
            Some(taken.fetch_add(1, Relaxed)).filter(|&own| own < arguments.count)
        {
            let seed = arguments.seed.wrapping_add(number);
            let (source, path) = (
                program::generate(seed),
                arguments.out.join(format!("{seed}.c")),
            );
            match judge(&source) {
                Ok(has_launched) => _ = offloaded.fetch_add(has_launched.into(), Relaxed),
                Err(finding) => {
                    findings.fetch_add(1, Relaxed);
                    let saved =
                        fs::create_dir_all(&arguments.out).and_then(|()| fs::write(&path, source));
                    println!(
                        "{}: {finding}",
                        saved.map_or_else(
                            |error| format!("seed {seed} (not saved: {error})"),
                            |()| path.display().to_string()
                        )
                    );
                }
            }
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from))
            .for_each(|_| _ = scope.spawn(work))
    });
    println!(
        "{} programs, {offloaded:?} with launches, {findings:?} findings",
        arguments.count
    );
    ExitCode::from(u8::from(findings.into_inner() > 0))
}

/// Says whether any kernel ran. The first line of `source` has its flags.
fn judge(source: &str) -> Result<bool> {
    let (scratch, own) = (tempfile::tempdir()?, env::current_exe()?);
    fs::write(scratch.path().join("case.c"), source)?;
    let run = |program: &Path, arguments: &str| -> Result<String> {
        let mut command = Command::new("timeout");
        let output = command
            .arg("120")
            .arg(program)
            .args(arguments.split_whitespace())
            .current_dir(&scratch)
            .output()?;
        match output.status.success() && output.stderr.is_empty() {
            true => Ok(String::from_utf8(output.stdout)?),
            false => Err(format!(
                "{}: {}\n{}",
                program.display(),
                output.status,
                String::from_utf8_lossy(&output.stderr)
            )
            .into()),
        }
    };
    let flags = source
        .lines()
        .next()
        .unwrap_or_default()
        .trim_start_matches("// ");
    run(
        &polyacc_driver::Language::C.find_compiler()?,
        &format!("{flags} case.c -o plain"),
    )?;
    let expected = run(Path::new("./plain"), "")?;
    run(
        &own.with_file_name("polyacc-cc"),
        &format!("{flags} --polyacc-min-compute=0 --polyacc-arch=sm_80 case.c -o case"),
    )?;
    let printed = run(
        &own.with_file_name("polyacc"),
        "emulate --arch sm_80 --report report.json -- ./case",
    )?;
    if let Some(line) = expected
        .lines()
        .map(Some)
        .chain([None])
        .zip(printed.lines().map(Some).chain([None]))
        .position(|(one, other)| one != other)
    {
        return Err(format!("mismatch in line {}", line + 1).into());
    }
    Ok(fs::read_to_string(scratch.path().join("report.json"))?.contains("\"launches\""))
}
