//! Development tasks of polyacc, run as `cargo xtask TASK`.
//!
//! This crate needs nothing but Rust, since it is what installs the rest.

mod bench_cpu;
mod bundle;
mod dist;
mod docs;
mod examples;
mod fuzz;
mod installs;
mod outside;
mod setup;
mod shell;
mod tasks;
mod wheel;

use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
usage: cargo xtask TASK

Each task first installs what it needs.

  bench-cpu time --target cpu beside stock lowering and Polly; name the folder of PolyBench
  build     build the tools into target/release
  bundle    pack kernels for another machine into target/bundle; add folders of .mlir, or --npbench FOLDER
  counters  hold the emulator's counters to bench/baseline.tsv; --write records them there
  demo      take an example to a cubin and a library, then run and verify it
  dist      pack the release archive into target/dist
  docs      run the manual's examples and check its links; name parts of paths to take only those pages
  examples  build the examples outside the repository, and run them on the emulator
  fuzz      compare random programs with stock lowering; --help lists the options
  fuzz-c    compare random C programs with clang's; likewise
  installs  try cargo install, cmake --install and the release archive; takes minutes
  leaks     run the compiler under valgrind; takes minutes
  test      run the tests and the examples, with no need of a GPU; --quick runs fewer, and --all more
  wheel     pack the Python package into target/dist; --test also tests it, and takes pytest's options
  lint      check formatting and lints, with warnings denied";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["bench-cpu", ref arguments @ ..] => bench_cpu::bench_cpu(arguments),
        ["build"] => tasks::build(),
        ["bundle", ref arguments @ ..] => bundle::bundle(arguments),
        ["counters"] => bundle::check_counters(),
        ["counters", "--write"] => bundle::write_counters(),
        ["demo"] => tasks::demo(),
        ["dist"] => dist::dist().map(drop),
        ["docs", ref filters @ ..] => {
            wheel::install().and_then(|environment| docs::check(&environment.prefix(), filters))
        }
        ["examples"] => wheel::install().and_then(|environment| examples::examples(&environment)),
        ["fuzz", ref arguments @ ..] => fuzz::fuzz("polyacc-fuzz", arguments),
        ["fuzz-c", ref arguments @ ..] => fuzz::fuzz("polyacc-fuzz-c", arguments),
        ["installs"] => installs::installs(),
        ["leaks"] => tasks::leaks(),
        ["test"] => tasks::test(),
        ["test", "--all"] => tasks::full_test(),
        ["test", "--quick"] => tasks::quick_test(),
        ["lint"] => tasks::lint(),
        ["wheel"] => wheel::build().map(drop),
        ["wheel", "--test", ref arguments @ ..] => {
            wheel::install().and_then(|environment| environment.test(arguments))
        }
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: error: {error}");
            ExitCode::FAILURE
        }
    }
}
