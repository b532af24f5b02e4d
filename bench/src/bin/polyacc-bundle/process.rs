//! Child processes that cannot outlast a limit.

use std::io::{Read, Seek};
use std::process::{Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crate::Result;

/// The lines of a failed child's output that are shown.
const OUTPUT_LINES: usize = 30;
const POLL: Duration = Duration::from_millis(5);

/// A child was stopped at its limit.
#[derive(Debug)]
pub struct TooSlow(pub Duration);

impl std::fmt::Display for TooSlow {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "it was stopped after {:.0} s", self.0.as_secs_f64())
    }
}

impl std::error::Error for TooSlow {}

/// A child ended with a failure.
#[derive(Debug)]
pub struct Failed {
    pub status: ExitStatus,
    said: String,
}

impl std::fmt::Display for Failed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the process failed ({})", self.status)?;
        (self.said.lines().take(OUTPUT_LINES)).try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl std::error::Error for Failed {}

/// Runs `command` to its end, and returns what it printed.
pub fn run(command: &mut Command, limit: Duration) -> Result<String> {
    let mut log = tempfile::tempfile()?;
    let mut child = (command.stdin(Stdio::null()))
        .stdout(log.try_clone()?)
        .stderr(log.try_clone()?)
        .spawn()?;
    let start = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if start.elapsed() > limit {
            child.kill()?;
            child.wait()?;
            return Err(TooSlow(limit).into());
        }
        thread::sleep(POLL);
    };
    let mut said = Vec::new();
    log.rewind()?;
    log.read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said).into_owned();
    if !status.success() {
        return Err(Failed { status, said }.into());
    }
    Ok(said)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_child_is_stopped() {
        let error = run(Command::new("sleep").arg("60"), Duration::from_millis(20)).unwrap_err();
        assert!(error.is::<TooSlow>(), "{error}");
    }
}
