//! The child process in which polyacc runs compiled code. The library of this package describes it.

mod call;
mod device;
mod probe;

use std::path::PathBuf;
use std::process::ExitCode;

use polyacc_launcher::Result;

fn main() -> ExitCode {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let result = match arguments.as_slice() {
        [verb] if verb.as_os_str() == "device" => device::describe(),
        [verb] if verb.as_os_str() == "calibrate" => device::calibrate(),
        [verb, library, call, reply] if verb.as_os_str() == "call" => {
            call::perform(library, call, reply)
        }
        _ => Err("usage: polyacc-launcher device | calibrate | call LIBRARY CALL REPLY".into()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
