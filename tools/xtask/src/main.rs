//! Development tasks of polyacc, run as `cargo xtask TASK`.
//!
//! This crate needs nothing but Rust, since it is what installs the rest.

mod bundle;
mod setup;
mod shell;
mod tasks;

use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
usage: cargo xtask TASK

Each task first installs what it needs.

  build   build the tools into target/release
  bundle  pack kernels for another machine into target/bundle; name folders of .mlir files to add
  demo    take an example to a cubin and a library, then run and verify it
  test    run every test; no GPU is needed
  lint    check formatting and lints, with warnings denied";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["build"] => tasks::build(),
        ["bundle", ref folders @ ..] => bundle::bundle(folders),
        ["demo"] => tasks::demo(),
        ["test"] => tasks::test(),
        ["lint"] => tasks::lint(),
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
