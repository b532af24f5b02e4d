//! `mlir-opt` with the polyacc dialect and passes.

use std::process::ExitCode;

fn main() -> ExitCode {
    polyacc_tools::start_log();
    polyacc_lowering::opt_main(std::env::args_os())
}
