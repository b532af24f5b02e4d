//! The device memory that stands for a `NAME_device`'s own buffers, from one of its sessions to the next.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;
use std::sync::Mutex;

use crate::abi::Call;
use crate::context::Context;
use crate::current::Current;
use crate::driver::{Driver, Stream};
use crate::lock;
use crate::problem::{Result, without_unwinding};

#[derive(Clone, Copy)]
pub(crate) struct Local {
    pub device: u64,
    bytes: u64,
    /// Whether it is the caller's buffer for a result.
    pub is_callers: bool,
}

/// By the addresses of their call and of the host's buffer.
static LOCALS: Mutex<BTreeMap<(usize, u64), Local>> = Mutex::new(BTreeMap::new());

fn key(call: &Call, host: u64) -> (usize, u64) {
    (ptr::from_ref(call).addr(), host)
}

pub(crate) fn find(call: &Call, host: &Range<u64>) -> Option<Local> {
    let known = lock(&LOCALS).get(&key(call, host.start)).copied();
    known.filter(|local| local.bytes >= host.end - host.start)
}

/// It starts undefined, as the buffer does.
pub(crate) fn allocate(context: &Context, call: &Call, host: &Range<u64>) -> Result<u64> {
    let bytes = host.end - host.start;
    let device = context.take_ordered_memory(bytes as usize, Stream::of_caller(call.stream))?;
    let local = Local {
        device,
        bytes,
        is_callers: false,
    };
    replace(call, host.start, local);
    Ok(device)
}

/// Lets kernels write a result where the caller wants it.
pub(crate) fn bind(call: &Call, host: &Range<u64>, device: u64) {
    let local = Local {
        device,
        bytes: host.end - host.start,
        is_callers: true,
    };
    replace(call, host.start, local);
}

/// An earlier buffer at that address has been freed.
fn replace(call: &Call, host: u64, local: Local) {
    let old = lock(&LOCALS).insert(key(call, host), local);
    old.into_iter().for_each(|old| free(call, old));
}

/// Frees them all, after the work that the call has queued.
pub(crate) fn end_call(call: &Call) {
    let (own, mut ended) = (key(call, 0).0, Vec::new());
    lock(&LOCALS).retain(|&(owner, _), &mut local| {
        ended.extend((owner == own).then_some(local));
        owner != own
    });
    ended.into_iter().for_each(|local| free(call, local));
}

fn free(call: &Call, local: Local) {
    if !local.is_callers {
        // The driver module has logged a failure, and there is nothing else to try.
        let _ = without_unwinding(|| {
            // Only a caller with no context of its own needs this to succeed.
            let _current = Current::enter();
            Driver::get()?.free_in_order(local.device, Stream::of_caller(call.stream))
        });
    }
}
