//! Times kernels with events, for the report.

use crate::driver::{Driver, Event, Stream};
use crate::problem::Result;

/// Bounds the events of a session that launches millions of kernels.
const MAX_MARKS: usize = 4096;

/// Cuts a stream's time at each change of kernel, so a run of one kernel costs a single event.
pub(crate) struct Stopwatch {
    driver: &'static Driver,
    stream: Stream,
    /// Each event, with the kernel that runs from there to the next.
    marks: Vec<(Event, Option<usize>)>,
    spare: Vec<Event>,
}

impl Stopwatch {
    pub fn new(driver: &'static Driver, stream: Stream) -> Self {
        Self {
            driver,
            stream,
            marks: Vec::new(),
            spare: Vec::new(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.marks.len() >= MAX_MARKS
    }

    /// Charges what is queued from now on to `kernel`, or to none.
    pub fn switch_to(&mut self, kernel: Option<usize>) -> Result<()> {
        if self.marks.last().and_then(|&(_, running)| running) == kernel {
            return Ok(());
        }
        let event = self
            .spare
            .pop()
            .map_or_else(|| self.driver.create_event(), Ok)?;
        self.marks.push((event, kernel));
        self.driver.record(event, self.stream)
    }

    /// Hands out each kernel's milliseconds. The stream has finished since `switch_to(None)`.
    pub fn read(&mut self, mut charge: impl FnMut(usize, f64)) -> Result<()> {
        for pair in self.marks.windows(2) {
            if let [(start, Some(kernel)), (end, _)] = *pair {
                charge(kernel, self.driver.milliseconds(start, end)?.into());
            }
        }
        self.spare
            .extend(self.marks.drain(..).map(|(event, _)| event));
        Ok(())
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        for event in self.marks.iter().map(|(event, _)| event).chain(&self.spare) {
            // The driver module has logged a failure, and there is nothing else to try.
            let _ = self.driver.destroy_event(*event);
        }
    }
}
