//! Why a session cannot run on the device, and how the user hears of it.

use std::fmt;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::driver::DriverError;

/// Why a session cannot run on the device.
#[derive(Clone, Debug)]
pub(crate) enum Problem {
    /// An assumption of the compiled code does not hold. That is no fault, so nothing is printed.
    Declined(String),
    /// There is no usable device, or the compiled code misused the runtime.
    Unusable(String),
    /// A driver call failed.
    Driver(DriverError),
}

pub(crate) type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    pub fn is_out_of_memory(&self) -> bool {
        matches!(self, Self::Driver(error) if error.is_out_of_memory())
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Declined(reason) | Self::Unusable(reason) => formatter.write_str(reason),
            Self::Driver(error) => error.fmt(formatter),
        }
    }
}

/// Writes one whole line to stderr. Unlike `eprintln!`, does not panic if stderr is closed.
pub(crate) fn print(line: fmt::Arguments<'_>) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Prints the first warning of the process, and no other.
pub(crate) fn warn_once(message: fmt::Arguments<'_>) {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.swap(true, Ordering::Relaxed) {
        print(format_args!("polyacc: warning: {message}"));
    }
}

/// Ends the process. Compiled functions keep their signatures, so they have no status to return.
pub(crate) fn fatal(message: fmt::Arguments<'_>) -> ! {
    print(format_args!("polyacc: error: {message}"));
    std::process::exit(1)
}
