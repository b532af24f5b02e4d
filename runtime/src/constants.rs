//! The device's copies of constant globals, which last from call to call.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::context::Context;
use crate::problem::Result;
use crate::program::Program;
use crate::section::Section;
use crate::transfer::{Direction, Transfer};
use crate::{lock, staging};

/// It stays on the device for as long as a session holds it.
pub(crate) struct Constant {
    pub host: Range<u64>,
    pub device: u64,
    /// A caller's graph may use it at any time.
    pub is_captured: AtomicBool,
}

/// Those of one context, by their program and their address.
#[derive(Default)]
pub(crate) struct Constants {
    known: Mutex<BTreeMap<(u64, u64), Arc<Constant>>>,
    /// Held during an upload, so that threads do not repeat it.
    uploading: Mutex<()>,
}

impl Constants {
    /// The device's copy, and whether this call has made it.
    ///
    /// # Safety
    /// The bytes are readable.
    pub unsafe fn get(
        &self,
        context: &Context,
        program: Program,
        host: Range<u64>,
    ) -> Result<(Arc<Constant>, bool)> {
        let (key, _uploading) = ((program.id(), host.start), lock(&self.uploading));
        if let Some(known) = lock(&self.known).get(&key) {
            return Ok((known.clone(), false));
        }
        let (driver, whole) = (context.driver, Section::run(host.clone()));
        let device = context.making_room(|| driver.allocate(whole.bytes() as usize))?;
        let transfer = Transfer::between(Direction::ToDevice, [host.start, device], whole.walk());
        // On streams of its own, so that it is there for every stream, and is in no capture.
        // SAFETY: the caller's promise.
        unsafe { staging::copy(context, &transfer) }.inspect_err(|_| drop(driver.free(device)))?;
        tracing::debug!(bytes = whole.bytes(), "uploaded a constant");
        let constant = Arc::new(Constant {
            host,
            device,
            is_captured: false.into(),
        });
        lock(&self.known).insert(key, constant.clone());
        Ok((constant, true))
    }

    /// Frees the largest that nothing holds, if there is one. The driver waits for its last kernels.
    pub fn evict(&self, context: &Context) -> bool {
        let mut known = lock(&self.known);
        let idle = (known.iter())
            .filter(|(_, own)| Arc::strong_count(own) == 1 && !own.is_captured.load(Relaxed));
        let largest = idle.max_by_key(|(_, own)| own.host.end - own.host.start);
        let Some(evicted) = (largest.map(|(&key, _)| key)).and_then(|key| known.remove(&key))
        else {
            return false;
        };
        tracing::debug!("evicted a constant");
        // The driver module has logged a failure, and there is nothing else to try.
        let _ = context.driver.free(evicted.device);
        true
    }
}
