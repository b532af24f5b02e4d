//! Times kernels with events, for the report.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use crate::batch::Batch;
use crate::driver::{Driver, Event, Stream};
use crate::problem::Result;

/// Bounds the events of a session that launches millions of kernels.
const MAX_MARKS: usize = 4096;
/// Several times what a batch takes to queue. It ends the hold where a launch waits for the device,
/// as under a profiler.
const LONGEST_HOLD: Duration = Duration::from_millis(25);

/// What a stretch of a stream's time is spent on.
#[derive(PartialEq, Eq)]
pub(crate) enum Activity {
    /// Copies, or nothing.
    Other,
    Kernel(usize),
    /// A graph of several kernels, with the launches of each. No event lies between them.
    Mixed(BTreeMap<usize, u32>),
}

impl Activity {
    pub fn graph(batch: &Batch) -> Self {
        let mut launches = BTreeMap::new();
        for (kernel, _) in batch.launches() {
            *launches.entry(kernel).or_default() += 1;
        }
        match launches.first_key_value() {
            Some((&kernel, _)) if launches.len() == 1 => Self::Kernel(kernel),
            _ => Self::Mixed(launches),
        }
    }
}

/// Cuts a stream's time at each change of kernel, so a run of one kernel costs a single event.
///
/// The stream is held while a batch is queued. So the device never waits for the host between two
/// events that are compared.
pub(crate) struct Stopwatch {
    driver: &'static Driver,
    stream: Stream,
    /// Each event, with what runs from there to the next.
    marks: Vec<(Event, Activity)>,
    spare: Vec<Event>,
    /// The stream goes on when this is dropped.
    hold: Option<Sender<()>>,
}

impl Stopwatch {
    pub fn new(driver: &'static Driver, stream: Stream) -> Self {
        Self {
            driver,
            stream,
            marks: Vec::new(),
            spare: Vec::new(),
            hold: None,
        }
    }

    pub fn is_full(&self) -> bool {
        self.marks.len() >= MAX_MARKS
    }

    /// Charges what is queued from now on to `activity`.
    pub fn switch_to(&mut self, activity: Activity) -> Result<()> {
        let running = self.marks.last().map(|(_, running)| running);
        if *running.unwrap_or(&Activity::Other) == activity {
            return Ok(());
        }
        if self.hold.is_none() {
            let (hold, held) = mpsc::channel();
            self.hold = Some(hold);
            (self.driver).run_in_order(self.stream, move || _ = held.recv_timeout(LONGEST_HOLD))?;
        }
        let event = self
            .spare
            .pop()
            .map_or_else(|| self.driver.create_event(), Ok)?;
        self.marks.push((event, activity));
        self.driver.record(event, self.stream)
    }

    /// Ends a batch, and lets the device start on it.
    pub fn stop(&mut self) -> Result<()> {
        let status = self.switch_to(Activity::Other);
        self.release();
        status
    }

    pub fn release(&mut self) {
        self.hold = None;
    }

    /// Hands out the milliseconds of each stretch of launches. The stream has finished since the
    /// last [`Self::stop`].
    pub fn read(&mut self, mut charge: impl FnMut(&Activity, f64)) -> Result<()> {
        for pair in self.marks.windows(2) {
            if let [(start, activity), (end, _)] = pair
                && *activity != Activity::Other
            {
                charge(activity, self.driver.milliseconds(*start, *end)?.into());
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
