//! Streams and events.

use super::abi::Out;
use super::capture::CapturedEvent;
use super::context::this_thread;
use super::queue::{Ticket, Work};
use super::status::{Error, Status};
use super::{Driver, Handle};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

const CU_STREAM_LEGACY: Handle = 1;
const CU_STREAM_PER_THREAD: Handle = 2;
const CU_STREAM_NON_BLOCKING: u32 = 1;
const CU_EVENT_DISABLE_TIMING: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stream {
    pub context: Handle,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Legacy,
    PerThread(usize),
    Blocking(Handle),
    NonBlocking(Handle),
}

impl Stream {
    pub fn is_legacy(self) -> bool {
        self.kind == Kind::Legacy
    }

    /// Whether work on this stream waits for earlier work on `other`.
    pub fn follows(self, other: Self) -> bool {
        self.context == other.context
            && match (self.kind, other.kind) {
                (Kind::Legacy, kind) | (kind, Kind::Legacy) => {
                    !matches!(kind, Kind::NonBlocking(_))
                }
                _ => self.kind == other.kind,
            }
    }
}

pub struct Event {
    pub context: Handle,
    is_timed: bool,
    /// Its latest recording, and when that happened.
    recording: Option<(Ticket, Arc<OnceLock<Instant>>)>,
    /// In place of that, if it was last recorded in a capture.
    captured: Option<CapturedEvent>,
}

impl Driver {
    /// The stream that a handle names, if work can be done on it.
    pub(super) fn stream(&self, handle: Handle) -> Status<Stream> {
        let kind = match handle {
            0 | CU_STREAM_LEGACY => Kind::Legacy,
            CU_STREAM_PER_THREAD => Kind::PerThread(this_thread()),
            _ => {
                let stream = *self.streams.get(&handle).ok_or(Error::InvalidHandle)?;
                return self.contexts.check(stream.context).map(|()| stream);
            }
        };
        Ok(Stream {
            context: self.contexts.current()?,
            kind,
        })
    }

    fn event(&self, handle: Handle) -> Status<&Event> {
        self.events.get(&handle).ok_or(Error::InvalidHandle)
    }

    /// An event that the host may ask about.
    fn queried_event(&mut self, handle: Handle) -> Status<&Event> {
        if let Some(captured) = self.event(handle)?.captured.clone() {
            self.captures.forbid_query_of(&captured)?;
        }
        self.event(handle)
    }
}

pub fn create(driver: &mut Driver, out: Out<Handle>, flags: u32) -> Status {
    let (context, handle) = (driver.contexts.current()?, driver.new_handle());
    let kind = match flags {
        0 => Kind::Blocking(handle),
        CU_STREAM_NON_BLOCKING => Kind::NonBlocking(handle),
        _ => return Err(Error::InvalidValue),
    };
    out.set(handle)?;
    driver.streams.insert(handle, Stream { context, kind });
    Ok(())
}

pub fn create_with_priority(
    driver: &mut Driver,
    out: Out<Handle>,
    flags: u32,
    _priority: i32,
) -> Status {
    create(driver, out, flags)
}

/// The stream's work stays in the queue.
pub fn destroy(driver: &mut Driver, stream: Handle) -> Status {
    let stream = driver.streams.remove(&stream).ok_or(Error::InvalidHandle)?;
    driver.abandon_captures(|origin| origin == stream);
    Ok(())
}

pub fn get_flags(driver: &mut Driver, stream: Handle, out: Out<u32>) -> Status {
    out.set(matches!(driver.stream(stream)?.kind, Kind::NonBlocking(_)).into())
}

pub fn get_priority(driver: &mut Driver, stream: Handle, out: Out<i32>) -> Status {
    driver.stream(stream)?;
    out.set(0)
}

pub fn get_context(driver: &mut Driver, stream: Handle, out: Out<Handle>) -> Status {
    out.set(driver.stream(stream)?.context)
}

/// Also answers queries: a program that polls must see its work end.
pub fn synchronize(driver: &mut Driver, stream: Handle) -> Status {
    let stream = driver.stream(stream)?;
    driver.captures.forbid_on(stream, "a wait for its stream")?;
    (driver.captures).potentially_unsafe("a wait for another stream")?;
    driver.finish_stream(stream)
}

pub fn wait_event(driver: &mut Driver, stream: Handle, event: Handle, _flags: u32) -> Status {
    let stream = driver.stream(stream)?;
    if let Some(captured) = driver.event(event)?.captured.clone() {
        return driver.captures.wait(stream, &captured);
    }
    if let Some((ticket, _)) = driver.event(event)?.recording {
        driver.captures.forbid_outside_wait(stream)?;
        driver.submit(stream, Work::Wait(ticket));
    }
    Ok(())
}

pub type HostFunction = Option<extern "C" fn(data: usize)>;
pub type Callback = Option<extern "C" fn(stream: Handle, status: u32, data: usize)>;

pub fn launch_host_function(
    driver: &mut Driver,
    stream: Handle,
    function: HostFunction,
    data: usize,
) -> Status {
    let function = function.ok_or(Error::InvalidValue)?;
    let call = move |status: Status| status.into_iter().for_each(|()| function(data));
    let stream = driver.stream(stream)?;
    driver.enqueue(stream, Work::HostFunction(Arc::new(call)), None)
}

pub fn add_callback(
    driver: &mut Driver,
    stream: Handle,
    callback: Callback,
    data: usize,
    _flags: u32,
) -> Status {
    let callback = callback.ok_or(Error::InvalidValue)?;
    let call = move |status| callback(stream, super::status::code(status), data);
    let stream = driver.stream(stream)?;
    driver.captures.forbid_on(stream, "cuStreamAddCallback")?;
    driver.submit(stream, Work::HostFunction(Arc::new(call)));
    Ok(())
}

pub fn create_event(driver: &mut Driver, out: Out<Handle>, flags: u32) -> Status {
    let (context, handle) = (driver.contexts.current()?, driver.new_handle());
    out.set(handle)?;
    let is_timed = flags & CU_EVENT_DISABLE_TIMING == 0;
    driver.events.insert(
        handle,
        Event {
            context,
            is_timed,
            recording: None,
            captured: None,
        },
    );
    Ok(())
}

pub fn destroy_event(driver: &mut Driver, event: Handle) -> Status {
    driver
        .events
        .remove(&event)
        .map(drop)
        .ok_or(Error::InvalidHandle)
}

pub fn record_event(driver: &mut Driver, event: Handle, stream: Handle) -> Status {
    let stream = driver.stream(stream)?;
    if driver.event(event)?.context != stream.context {
        return Err(Error::InvalidHandle);
    }
    let captured = driver.captures.record(stream)?;
    let recording = captured.is_none().then(|| {
        let time = Arc::new(OnceLock::new());
        (driver.submit(stream, Work::Record(time.clone())), time)
    });
    let event = driver.events.entry(event);
    event.and_modify(|event| (event.recording, event.captured) = (recording, captured));
    Ok(())
}

/// Also answers queries.
pub fn synchronize_event(driver: &mut Driver, event: Handle) -> Status {
    let event = driver.queried_event(event)?;
    let (context, ticket) = (event.context, event.recording.as_ref().map(|it| it.0));
    driver.captures.potentially_unsafe("a wait for an event")?;
    match ticket {
        Some(ticket) => driver.finish_ticket(context, ticket),
        None => driver.contexts.check(context),
    }
}

/// The time that the emulation took, which says nothing about a card.
pub fn elapsed_time(driver: &mut Driver, out: Out<f32>, start: Handle, end: Handle) -> Status {
    driver.queried_event(start)?;
    driver.queried_event(end)?;
    let time = |event| {
        let event = driver.event(event)?;
        driver.contexts.check(event.context)?;
        let recording = event.recording.as_ref().filter(|_| event.is_timed);
        recording
            .ok_or(Error::InvalidHandle)?
            .1
            .get()
            .copied()
            .ok_or(Error::NotReady)
    };
    let (start, end) = (time(start)?, time(end)?);
    out.set(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1000.0)
}
