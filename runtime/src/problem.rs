//! Why a session cannot run on the device, and how the user hears of it.

use std::fmt;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::abi;
use crate::driver::{self, DriverError};

/// Why a session cannot run on the device.
#[derive(Clone, Debug)]
pub(crate) enum Problem {
    /// An assumption of the compiled code does not hold. That is no fault, so nothing is printed.
    Declined(String),
    /// Likewise, but it is this assertion of the source. If the host version cannot run, the call stops.
    Assertion(String),
    /// There is no usable device, or the compiled code misused the runtime.
    Unusable(String),
    /// A driver call failed.
    Driver(DriverError),
}

pub(crate) type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    /// What `NAME_device` returns for it.
    pub fn status(&self) -> i32 {
        match self {
            Self::Declined(_) | Self::Assertion(_) => abi::BAD_ARGUMENTS,
            Self::Unusable(_) => abi::NO_DEVICE,
            Self::Driver(error) => error.code,
        }
    }

    pub fn is_out_of_memory(&self) -> bool {
        self.status() == driver::OUT_OF_MEMORY
    }

    pub fn is_destroyed_context(&self) -> bool {
        self.status() == driver::CONTEXT_IS_DESTROYED
    }
}

/// Turns a panic into a problem. At the C boundary it would abort the caller's process.
pub(crate) fn without_unwinding<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err(Problem::Unusable("internal error in the runtime".into())))
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Declined(reason) | Self::Unusable(reason) => formatter.write_str(reason),
            Self::Assertion(text) => write!(formatter, "an assertion fails: {text}"),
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
