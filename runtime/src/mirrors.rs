//! Device copies of whole host buffers, which let a `NAME_device` queue its work without waiting.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Mutex;

use crate::abi::{self, Call};
use crate::context::Context;
use crate::current::Current;
use crate::driver::{Driver, Stream};
use crate::lock;
use crate::problem::{Result, without_unwinding};
use crate::transfer::{Direction, Rows};

/// A whole buffer of the host's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Buffer {
    pub address: usize,
    pub bytes: usize,
}

impl Buffer {
    pub fn rows(self, device: u64) -> Rows {
        Rows {
            host: ptr::with_exposed_provenance_mut(self.address),
            host_pitch: 0,
            device,
            device_pitch: 0,
            bytes: self.bytes,
            count: 1,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Constant,
    /// A global that the function only reads.
    Input,
    /// A buffer of the function's own, which only its kernels access.
    Local,
}

impl Kind {
    pub fn with_code(code: i32) -> Option<Self> {
        match code {
            abi::MIRROR_CONSTANT => Some(Self::Constant),
            abi::MIRROR_INPUT => Some(Self::Input),
            abi::MIRROR_LOCAL => Some(Self::Local),
            _ => None,
        }
    }
}

/// A program's constants in one context. They are never freed, since a caller's graph may use them.
#[derive(Default)]
pub(crate) struct Constants(Mutex<BTreeMap<Buffer, u64>>);

impl Constants {
    /// The device's copy, and whether this call has made it.
    ///
    /// # Safety
    /// The buffer is readable.
    pub unsafe fn get(&self, context: &Context, buffer: Buffer) -> Result<(u64, bool)> {
        let mut known = lock(&self.0);
        if let Some(&device) = known.get(&buffer) {
            return Ok((device, false));
        }
        // On a stream of its own, so that it is there for every stream, and is in no capture.
        let (driver, stream) = (context.driver, context.take_stream()?);
        let uploaded = (context.making_room(|| driver.allocate(buffer.bytes))).and_then(|device| {
            // SAFETY: the caller's promise, and the wait follows.
            let copied = unsafe { driver.copy(Direction::ToDevice, buffer.rows(device), stream) };
            let done = copied.and(driver.synchronize(stream));
            done.map(|()| device)
                .inspect_err(|_| drop(driver.free(device)))
        });
        let device = uploaded.inspect_err(|_| context.discard(Some(stream), Vec::new()))?;
        context.recycle(Some(stream), Vec::new());
        tracing::debug!(bytes = buffer.bytes, "uploaded a constant");
        known.insert(buffer, device);
        Ok((device, true))
    }
}

/// The mirrors of local buffers, by the addresses of their call and of the buffer, with their sizes.
static LOCALS: Mutex<BTreeMap<(usize, usize), (u64, usize)>> = Mutex::new(BTreeMap::new());

/// The same device memory for every session of `call`. It starts undefined, as the buffer does.
pub(crate) fn local(context: &Context, call: &Call, buffer: Buffer) -> Result<u64> {
    let key = (ptr::from_ref(call).addr(), buffer.address);
    let known = lock(&LOCALS).get(&key).copied();
    if let Some((device, _)) = known.filter(|&(_, bytes)| bytes >= buffer.bytes) {
        return Ok(device);
    }
    let stream = Stream::of_caller(call.stream);
    let device = context.take_ordered_memory(buffer.bytes, stream)?;
    // A smaller buffer at this address has been freed.
    if let Some((old, _)) = lock(&LOCALS).insert(key, (device, buffer.bytes)) {
        context.driver.free_in_order(old, stream)?;
    }
    Ok(device)
}

/// Frees the mirrors of the call's local buffers, after the work that it has queued.
pub(crate) fn end_call(call: &Call) {
    let (own, mut devices) = (ptr::from_ref(call).addr(), Vec::new());
    lock(&LOCALS).retain(|&(owner, _), &mut (device, _)| {
        devices.extend((owner == own).then_some(device));
        owner != own
    });
    for device in devices {
        // The driver module has logged a failure, and there is nothing else to try.
        let _ = without_unwinding(|| {
            // Only a caller with no context of its own needs this to succeed.
            let _current = Current::enter();
            Driver::get()?.free_in_order(device, Stream::of_caller(call.stream))
        });
    }
}
