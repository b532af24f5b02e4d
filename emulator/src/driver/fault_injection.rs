//! Makes one call of the driver fail, so that a program's handling of errors can be tested.

use super::status::{Error, Status};
use super::{Driver, print_line};

/// `POLYACC_EMULATOR_FAIL`.
pub struct Injection {
    /// Counted from 1.
    call: u64,
    error: Error,
    calls_so_far: u64,
}

impl Injection {
    /// Reads `N` or `N:CURESULT`.
    pub fn parse(text: &str) -> Option<Self> {
        let (call, error) = match text.split_once(':') {
            Some((call, code)) => (call, Error::with_code(code.parse().ok()?)?),
            None => (text, Error::Unknown),
        };
        Some(Self {
            call: call.parse().ok().filter(|&call| call > 0)?,
            error,
            calls_so_far: 0,
        })
    }
}

impl Driver {
    /// Counts a call, and fails if it is the chosen one. That is no failed check.
    pub(super) fn admit(&mut self, name: &str) -> Status {
        let Some(injection) = &mut self.settings.injection else {
            return Ok(());
        };
        injection.calls_so_far += 1;
        let Injection { call, error, .. } = *injection;
        if injection.calls_so_far != call {
            return Ok(());
        }
        print_line(&format!("note: call {call}, {name}, fails as asked"));
        if let Ok(context) = self.contexts.current()
            && error.is_sticky()
        {
            self.contexts.set_failed(context, error);
        }
        Err(error)
    }
}
