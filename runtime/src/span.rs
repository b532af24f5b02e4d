//! Keeps arrays on the device from one session to the next, while compiled host code runs in between.
//!
//! That code announces its accesses, and arrays are looked up by address. A thread has at most one
//! span, which a session takes for as long as it is open.

use std::cell::Cell;
use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::ops::Range;

use crate::credit::Credits;
use crate::errors;
use crate::layout::HostBox;
use crate::mirror::Mirror;
use crate::problem::{Result, without_unwinding};
use crate::queue::Queue;
use crate::section::{Section, around, contains, overlap};

pub(crate) const ONLY_COPY: &str = "the device had the only copy of an array";

const PAGE: u64 = 4096;
/// The small accesses to a mirror that fetch only what they name, and those that fetch their page.
/// Host code that goes on is in a loop: each further read fetches twice as much, and a write ends the mirror.
const EXACT_MISSES: u32 = 4;
const PAGE_MISSES: u32 = 16;

#[derive(Default)]
pub(crate) struct Span {
    /// Apart from each other, and least recently used first.
    mirrors: Vec<Mirror>,
    /// Host addresses in the mirrors that the open session uses.
    pub pinned: Vec<u64>,
    pub credits: Credits,
    /// Of the last session that ran on the device.
    pub name: &'static CStr,
    /// It has the mirrors' memory. A session that connects takes it.
    pub queue: Option<Queue>,
}

/// What the host is about to do with some elements.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    /// Whether it needs their values, as it does if it may leave some as they are.
    pub reads: bool,
    pub writes: bool,
    /// Whether it is a session's host version, which would not run if they were on the device.
    pub is_host_version: bool,
}

impl Access {
    pub const READ: Self = Self {
        reads: true,
        writes: false,
        is_host_version: false,
    };
    pub const OVERWRITE: Self = Self {
        reads: false,
        writes: true,
        is_host_version: false,
    };
}

thread_local! {
    /// How many functions have begun a span since control last came from other code.
    static DEPTH: Cell<u64> = const { Cell::new(0) };
    /// No thread ends inside a span, and with nothing to drop it works in other destructors too.
    static SPAN: Cell<ManuallyDrop<Option<Box<Span>>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

fn take_existing() -> Option<Box<Span>> {
    ManuallyDrop::into_inner(SPAN.take())
}

/// The thread's span, if it is in one. [`put`] follows.
pub(crate) fn take() -> Option<Box<Span>> {
    (DEPTH.get() > 0).then(|| take_existing().unwrap_or_default())
}

pub(crate) fn put(span: Box<Span>) {
    SPAN.set(ManuallyDrop::new(Some(span)));
}

pub(crate) fn begin() {
    DEPTH.set(DEPTH.get() + 1);
}

pub(crate) fn end() {
    DEPTH.set(DEPTH.get().saturating_sub(1));
    if DEPTH.get() == 0 {
        suspend();
    }
}

/// Brings everything home, and returns what [`resume`] takes. Compiled code that is called in
/// between has a span of its own.
pub(crate) fn suspend() -> u64 {
    let depth = DEPTH.replace(0);
    if let Some(mut span) = take_existing()
        && let Err(problem) = span.go_home()
    {
        let name = span.name.to_string_lossy();
        errors::raise(&format!("{name}: {problem} while {ONLY_COPY}"));
    }
    depth
}

pub(crate) fn resume(depth: u64) {
    DEPTH.set(depth);
}

/// Whether a session of this thread's span has been opened.
pub(crate) fn is_in_use() -> bool {
    take_existing().map(put).is_some()
}

pub(crate) fn has_device_data() -> bool {
    let span = take_existing();
    let has_data = span.as_ref().is_some_and(|span| span.queue.is_some());
    span.into_iter().for_each(put);
    has_data
}

/// Precedes the host's access to a box.
///
/// # Safety
/// All that kernels have written is still writable.
pub(crate) unsafe fn announce(region: HostBox<'_>, access: Access) {
    let Some(mut span) = take_existing() else {
        return;
    };
    // SAFETY: the caller's promise.
    let outcome = without_unwinding(|| unsafe { span.announce(region, access) });
    if outcome.unwrap_or(false) {
        return put(span);
    }
    // A host version would not have run, had its arrays been on the device.
    let credits = access
        .is_host_version
        .then(|| std::mem::take(&mut span.credits));
    put(span);
    resume(suspend());
    if let Some(credits) = credits {
        put(Box::new(Span {
            credits,
            ..Span::default()
        }));
    }
}

impl Span {
    pub fn is_dirty(&self) -> bool {
        self.mirrors.iter().any(Mirror::is_dirty)
    }

    /// The bytes of `section` that the device has, and those that only it has.
    pub fn holds(&self, section: &Section) -> [u64; 2] {
        let hull = section.hull();
        let near = self.mirrors.iter().filter(|own| overlap(&own.host, &hull));
        near.fold([0; 2], |[valid, dirty], own| {
            [
                valid + own.valid_bytes(section),
                dirty + own.dirty_bytes(section),
            ]
        })
    }

    /// The mirror that has all of `bytes`, which now stays until the session closes.
    pub fn pin(&mut self, bytes: &Range<u64>) -> Option<&mut Mirror> {
        let position = (self.mirrors.iter()).rposition(|own| contains(&own.host, bytes))?;
        self.mirrors[position..].rotate_left(1);
        let mirror = self.mirrors.last_mut()?;
        if !self.pinned.iter().any(|at| mirror.host.contains(at)) {
            self.pinned.push(bytes.start);
        }
        mirror.misses = 0;
        Some(mirror)
    }

    fn is_pinned(&self, mirror: &Mirror) -> bool {
        self.pinned.iter().any(|at| mirror.host.contains(at))
    }

    /// `bytes` with the mirrors that it meets, unless the session uses one of those where it is.
    pub fn with_neighbours(&self, bytes: &Range<u64>) -> Option<Range<u64>> {
        let mut near = self.mirrors.iter().filter(|own| overlap(&own.host, bytes));
        near.try_fold(bytes.clone(), |all, own| {
            (!self.is_pinned(own)).then(|| around(&all, &own.host))
        })
    }

    /// Adds a mirror in place of those within it. Says whether there were any.
    pub fn add(&mut self, queue: &mut Queue, mut mirror: Mirror) -> Result<bool> {
        let host = mirror.host.clone();
        let is_within = |own: &Mirror| overlap(&own.host, &host);
        let mut within = self.mirrors.iter().filter(|own| is_within(own));
        within.try_for_each(|own| mirror.copy_from(queue, own))?;
        let smaller = Vec::from_iter(self.mirrors.extract_if(.., |own| is_within(own)));
        let has_grown = !smaller.is_empty();
        smaller
            .into_iter()
            .for_each(|own| mirror.absorb(queue, own));
        self.mirrors.push(mirror);
        Ok(has_grown)
    }

    /// Sends home the least recently used mirror that the session does not use, if there is one.
    pub fn evict(&mut self, queue: &mut Queue) -> Result<bool> {
        let Some(position) = (self.mirrors.iter()).position(|own| !self.is_pinned(own)) else {
            return Ok(false);
        };
        // SAFETY: compiled code keeps what is dirty writable.
        unsafe { self.mirrors[position].fetch_all(queue)? };
        let mirror = self.mirrors.remove(position);
        tracing::debug!(bytes = mirror.host.end - mirror.host.start, "evicted");
        mirror.release(queue);
        Ok(true)
    }

    /// Says whether the box could be understood.
    ///
    /// # Safety
    /// As for [`announce`].
    unsafe fn announce(&mut self, region: HostBox<'_>, access: Access) -> Result<bool> {
        if region.axes.iter().any(|axis| axis.extent < 0) {
            return Ok(false);
        }
        if region.is_empty() {
            return Ok(true);
        }
        let Some(hull) = region.hull(&[]) else {
            return Ok(false);
        };
        if !access.is_host_version {
            let elements = region.axes.iter().map(|axis| axis.size as f64);
            (self.credits).charge(
                &hull,
                elements.product::<f64>() * region.element_bytes as f64,
            );
        }
        let Some(mut queue) = self.queue.take_if(|queue| {
            let is_affected = |own: &Mirror| match access.writes {
                true => overlap(&own.host, &hull),
                false => overlap(&own.host, &hull) && own.is_dirty(),
            };
            access.writes && queue.is_copying() || self.mirrors.iter().any(is_affected)
        }) else {
            return Ok(true);
        };
        let outcome = without_unwinding(|| match Section::of(region, &[]) {
            // SAFETY: the caller's promise.
            Some(section) => unsafe { self.access(&mut queue, &section, access) }.map(|()| true),
            None => Ok(false),
        });
        self.queue = Some(queue);
        outcome
    }

    /// # Safety
    /// As for [`announce`].
    pub unsafe fn access(
        &mut self,
        queue: &mut Queue,
        section: &Section,
        access: Access,
    ) -> Result<()> {
        let (hull, is_small) = (section.hull(), section.bytes() < PAGE);
        if access.writes {
            // An upload may still be reading it.
            queue.finish_copies()?;
        }
        for mirror in (self.mirrors.iter_mut()).filter(|own| overlap(&own.host, &hull)) {
            let mut is_miss = false;
            // SAFETY: the caller's promise.
            unsafe {
                if access.reads && mirror.dirty_bytes(section) > 0 {
                    is_miss = true;
                    if is_small && mirror.misses >= EXACT_MISSES {
                        let window = PAGE << mirror.misses.saturating_sub(PAGE_MISSES).min(32);
                        let start = hull.start - hull.start % window;
                        mirror.fetch(queue, &Section::run(start..start + window))?;
                    }
                    mirror.fetch(queue, section)?;
                }
                if access.writes && is_small && mirror.misses >= PAGE_MISSES {
                    mirror.fetch_all(queue)?;
                    mirror.overwrite(queue, &Section::run(mirror.host.clone()))?;
                } else if access.writes {
                    is_miss |= mirror.overwrite(queue, section)?;
                }
            }
            mirror.misses += u32::from(is_miss && is_small);
        }
        if self.pinned.is_empty() {
            let empty = self.mirrors.extract_if(.., |own| own.is_empty());
            empty.for_each(|own| own.release(queue));
        }
        Ok(())
    }

    /// Fetches all that is dirty, and lets go of the device. It fails only if something is lost.
    pub fn go_home(&mut self) -> Result<()> {
        let (mirrors, queue) = (std::mem::take(&mut self.mirrors), self.queue.take());
        let Some(mut queue) = queue else {
            return Ok(());
        };
        without_unwinding(move || {
            mirrors.into_iter().try_for_each(|mut mirror| {
                // SAFETY: compiled code keeps what is dirty writable.
                let mut fetch = || unsafe { mirror.fetch_all(&mut queue) };
                // It is the only copy, and not every failure ends the context.
                fetch().or_else(|_| fetch())
            })
        })
    }
}
