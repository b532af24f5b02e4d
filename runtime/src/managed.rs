//! `malloc` and `free` for code that is compiled with `--memory managed`, and `free` for code that has spans.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;

use crate::current::Current;
use crate::driver::Driver;
use crate::layout::HostBox;
use crate::lock;
use crate::problem::{Result, without_unwinding};
use crate::span::{self, Access};

/// The addresses that came from the driver. Any other came from `malloc`.
static LIVE: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

// SAFETY: the signatures are those of stdlib.h and malloc.h.
unsafe extern "C" {
    pub(crate) safe fn malloc(bytes: usize) -> *mut c_void;
    pub(crate) fn free(address: *mut c_void);
    pub(crate) fn malloc_usable_size(address: *mut c_void) -> usize;
}

/// Managed memory if there is any to be had. A session copies the other kind, or says why it cannot.
pub(crate) fn allocate(bytes: usize) -> *mut c_void {
    let managed = || -> Result<u64> {
        let context = Current::enter()?;
        let address = context.making_room(|| context.driver.allocate_managed(bytes))?;
        lock(&LIVE).insert(address);
        tracing::debug!(bytes, "allocated managed memory");
        Ok(address)
    };
    match (bytes > 0).then(|| without_unwinding(managed)) {
        Some(Ok(address)) => ptr::with_exposed_provenance_mut(address as usize),
        _ => malloc(bytes),
    }
}

/// # Safety
/// `address` is null, or came from [`allocate`] or `malloc` and is not used again.
pub(crate) unsafe fn release(address: *mut c_void) {
    let number = address.addr() as u64;
    let was_managed = match Driver::is_ours() {
        true => Some(lock(&LIVE).remove(&number)),
        // A child of `fork` would rather leak than wait for a thread that it does not have.
        false => LIVE.try_lock().ok().map(|mut live| live.remove(&number)),
    };
    match was_managed {
        // The driver module has logged a failure, and there is nothing else to try.
        Some(true) => drop(without_unwinding(|| {
            // Even if there is no context to be had, the driver may know the address.
            let _context = Current::enter();
            Driver::get()?.free(number)
        })),
        // SAFETY: the caller's promise.
        Some(false) => unsafe { free(address) },
        None => {}
    }
}

/// Drops what the thread's span has on the device of memory that is about to be freed.
///
/// # Safety
/// As for `free`.
pub(crate) unsafe fn discard_in_span(address: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe {
        if span::is_in_use() && !address.is_null() {
            let whole = HostBox {
                host: address.cast(),
                element_bytes: malloc_usable_size(address) as i64,
                axes: &[],
            };
            span::announce(whole, Access::OVERWRITE);
        }
    }
}
