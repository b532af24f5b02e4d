//! Large copies at the link's speed.
//!
//! The driver moves pageable memory through its own pinned buffer on one thread, whose `memcpy` is
//! slower than the link. Here several threads each fill one pinned buffer while another is in flight.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use std::{ptr, thread};

use crate::context::Context;
use crate::current::Entered;
use crate::driver::Stream;
use crate::lock;
use crate::problem::{Result, without_unwinding};
use crate::transfer::{Channel, Direction, Rows, Transfer};

/// A copy of one buffer takes many times the link's latency.
const BUFFER_BYTES: usize = 2 << 20;
/// The least copy that is staged, and the least share of a thread.
pub(crate) const LEAST_BYTES: usize = 2 * BUFFER_BYTES;
/// Enough cores' bandwidth for the fastest link.
const MAX_THREADS: usize = 8;

/// Two pinned buffers, one after the other, and their stream.
struct Stage {
    buffers: u64,
    stream: Stream,
}

/// A context's idle stages.
#[derive(Default)]
pub(crate) struct Stages(Mutex<Vec<Stage>>);

struct OwnStream<'a>(&'a Context, Stream);

impl Channel for OwnStream<'_> {
    fn max_pitch(&self) -> usize {
        self.0.card.max_pitch
    }

    unsafe fn send(&self, direction: Direction, rows: Rows) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.0.driver.copy(direction, rows, self.1) }
    }

    fn wait(&self) -> Result<()> {
        self.0.driver.synchronize(self.1)
    }
}

/// Does a copy beside the work of all other streams, and waits for it. `context` is current.
///
/// # Safety
/// The host box is valid, and no queued work conflicts with the copy.
pub(crate) unsafe fn copy(context: &Context, transfer: &Transfer) -> Result<()> {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    let wanted = (transfer.bytes() / LEAST_BYTES)
        .min(MAX_THREADS)
        .min(*CORES);
    // Memory that the driver knows is pinned already, or managed.
    let wanted = match wanted > 0 && !context.driver.reaches(transfer.host_address())? {
        true => wanted,
        false => 0,
    };
    let stages = Vec::from_iter((0..wanted).map_while(|_| take(context).ok()));
    let Some((own, others)) = stages.split_first() else {
        // SAFETY: the caller's promise.
        return unsafe { unstaged(context, transfer) };
    };
    tracing::debug!(threads = stages.len(), "staged");
    let (parts, next) = (transfer.parts(BUFFER_BYTES), AtomicUsize::new(0));
    let work = |stage: &Stage| {
        let mut mine = std::iter::from_fn(|| parts.get(next.fetch_add(1, Relaxed)));
        let channel = OwnStream(context, stage.stream);
        // SAFETY: the caller's promise, and each part goes to one thread.
        let outcome = without_unwinding(|| unsafe { stage.run(&channel, &mut mine) });
        outcome.and(channel.wait())
    };
    let outcome = thread::scope(|scope| {
        let helper = |stage| {
            // A thread that cannot start, or cannot enter the context, leaves its parts to the others.
            let run = move || Entered::new(context).map_or(Ok(()), |_entered| work(stage));
            thread::Builder::new().spawn_scoped(scope, run).ok()
        };
        let helpers = Vec::from_iter(others.iter().filter_map(helper));
        let outcome = work(own);
        let joined = helpers.into_iter().flat_map(|helper| helper.join());
        joined.fold(outcome, Result::and)
    });
    // After a failure, a copy may still be using the buffers.
    outcome.inspect(|()| lock(&context.stages.0).extend(stages))
}

fn take(context: &Context) -> Result<Stage> {
    if let Some(idle) = lock(&context.stages.0).pop() {
        return Ok(idle);
    }
    let stream = context.take_stream()?;
    let buffers = context.driver.allocate_pinned(2 * BUFFER_BYTES);
    let buffers = buffers.inspect_err(|_| context.recycle(Some(stream), Vec::new()))?;
    Ok(Stage { buffers, stream })
}

/// # Safety
/// As for [`copy`].
unsafe fn unstaged(context: &Context, transfer: &Transfer) -> Result<()> {
    let stream = context.take_stream()?;
    let channel = OwnStream(context, stream);
    // SAFETY: the caller's promise, and the wait follows.
    let outcome = unsafe { transfer.run(&channel) }.and(channel.wait());
    match outcome {
        Ok(()) => context.recycle(Some(stream), Vec::new()),
        Err(_) => context.discard(Some(stream), Vec::new()),
    }
    outcome
}

impl Stage {
    /// # Safety
    /// As for [`copy`], and each part fits a buffer.
    unsafe fn run<'a>(
        &self,
        channel: &impl Channel,
        parts: &mut impl Iterator<Item = &'a Transfer>,
    ) -> Result<()> {
        let buffer = |turn: usize| {
            ptr::with_exposed_provenance_mut(self.buffers as usize + turn % 2 * BUFFER_BYTES)
        };
        let mut in_flight: Option<(&Transfer, *mut u8)> = None;
        // SAFETY: the caller's promise. Each wait ends the copy of the buffer that is used next.
        unsafe {
            for (turn, part) in parts.enumerate() {
                part.gather(buffer(turn));
                channel.wait()?;
                part.send_dense(channel, buffer(turn))?;
                if let Some((landed, buffer)) = in_flight.replace((part, buffer(turn))) {
                    landed.scatter(buffer);
                }
            }
            channel.wait()?;
            in_flight
                .into_iter()
                .for_each(|(last, buffer)| last.scatter(buffer));
        }
        Ok(())
    }
}
