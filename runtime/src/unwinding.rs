//! A call that stops at a failed assertion. Its functions return at once, so what they have allocated
//! is freed here.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;

use crate::{errors, managed, span};

thread_local! {
    static HAS_STOPPED: Cell<bool> = const { Cell::new(false) };
    /// What the call has allocated and not freed.
    static LIVE: RefCell<Vec<*mut c_void>> = const { RefCell::new(Vec::new()) };
}

/// Compiled code may be called from the destructor of another thread-local, and then leaks if it stops.
fn with_live(change: impl FnOnce(&mut Vec<*mut c_void>)) {
    _ = LIVE.try_with(|live| change(&mut live.borrow_mut()));
}

pub(crate) fn begin_call() {
    HAS_STOPPED.set(false);
    with_live(Vec::clear);
}

pub(crate) fn end_call() {
    if HAS_STOPPED.take() {
        // SAFETY: the functions that would have freed or returned these have been left.
        with_live(|live| (live.drain(..)).for_each(|address| unsafe { managed::release(address) }));
    }
}

#[cold]
pub(crate) fn stop(message: &str) {
    errors::raise(message);
    // Now, while the buffers on the stack still exist.
    span::suspend();
    HAS_STOPPED.set(true);
}

pub(crate) fn has_stopped() -> bool {
    HAS_STOPPED.get()
}

pub(crate) fn track(address: *mut c_void) {
    with_live(|live| live.push(address));
}

pub(crate) fn untrack(address: *mut c_void) {
    with_live(|live| {
        if let Some(position) = live.iter().rposition(|&own| own == address) {
            live.remove(position);
        }
    });
}
