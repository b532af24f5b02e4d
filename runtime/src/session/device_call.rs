//! What only the sessions of a `NAME_device` do, whose arguments and results are in device memory.

use std::ops::Range;
use std::ptr;

use super::Session;
use crate::layout::HostBox;
use crate::problem::{Problem, Result};
use crate::section::contains;
use crate::transfer::{Direction, Transfer};
use crate::{abi, locals, repack};

impl Session {
    /// The address that stands for a whole buffer: its own, or that of a copy on the device.
    ///
    /// # Safety
    /// A global is readable for as long as the program is loaded.
    pub(crate) unsafe fn mirror(&mut self, host: Range<u64>, kind: i32) -> u64 {
        let Some(call) = self.call.filter(|_| !host.is_empty()) else {
            return host.start;
        };
        let device = self.attempt(|session| {
            let queue = session.queue()?;
            // SAFETY: the caller's promise.
            unsafe {
                match (kind, locals::find(call, &host)) {
                    (abi::MIRROR_CONSTANT, _) => {
                        Ok(Some(host.start.wrapping_add(queue.constant(&host)?)))
                    }
                    (abi::MIRROR_INPUT, _) if queue.is_capturing() => {
                        queue.capture_global(&host).map(Some)
                    }
                    (abi::MIRROR_LOCAL, Some(local)) => {
                        let last = local.device + (host.end - host.start - 1);
                        if local.is_callers {
                            session.require_reachable([local.device, last], "a result")?;
                        }
                        Ok(Some(local.device))
                    }
                    (abi::MIRROR_LOCAL, None) if queue.context().card.has_memory_pools => {
                        locals::allocate(queue.context(), call, &host).map(Some)
                    }
                    _ => Ok(None),
                }
            }
        });
        (self.locals).extend(device.map(|start| start..start + (host.end - host.start)));
        device.unwrap_or(host.start)
    }

    /// Whether kernels can reach the array with these first and last elements.
    pub(super) fn is_on_the_device(&mut self, ends: [u64; 2], is_argument: bool) -> Result<bool> {
        // Host code may use any other array next, and a call does not wait for what is in place.
        if !is_argument {
            return Ok(self.locals.iter().any(|local| local.contains(&ends[0])));
        }
        self.require_reachable(ends, "an argument").map(|()| true)
    }

    /// A kernel that faults would take the caller's whole context with it.
    fn require_reachable(&mut self, ends: [u64; 2], noun: &str) -> Result<()> {
        let driver = self.queue()?.driver();
        if driver.reaches(ends[0])? && driver.reaches(ends[1])? {
            return Ok(());
        }
        let array = self.touched.iter().find(|array| array.address == ends[0]);
        Err(Problem::Declined(format!(
            "{} is not in memory that the current context's device can reach",
            array.map_or(noun.into(), |array| array.name.to_string_lossy())
        )))
    }

    /// One element of an argument, in the low bytes of a word.
    ///
    /// # Safety
    /// The element is readable: by the device in a call of `NAME_device`, and else by the host.
    pub(crate) unsafe fn fetch(&mut self, element: HostBox<'_>) -> u64 {
        // If the session fails with the copy under way, it waits while this is still alive.
        let mut word = [0; 8];
        let (host, address) = (word.as_mut_ptr(), element.address());
        self.attempt(|session| {
            let bytes = element.element_bytes.clamp(0, 8);
            if session.call.is_none() {
                // SAFETY: the caller's promise.
                unsafe { ptr::copy(element.host, host, bytes as usize) };
                return Ok(());
            }
            session.is_on_the_device([address; 2], true)?;
            let target = HostBox {
                host,
                element_bytes: bytes,
                axes: &[],
            };
            let queue = session.queue()?;
            // SAFETY: the word outlives the wait.
            unsafe { queue.copy(&Transfer::new(Direction::ToHost, target, address), false)? };
            queue.finish()
        });
        u64::from_le_bytes(word)
    }

    pub(crate) fn store(&mut self, address: u64, value: &[u8]) {
        self.attempt(|session| {
            session.is_on_the_device([address; 2], true)?;
            session.queue()?.set(address, value)
        });
    }

    /// Copies a whole array to the caller's buffer, unless kernels have written it there. The extents
    /// are that buffer's. `owner` has the host's bytes that it is a view of, unless it is an argument.
    ///
    /// # Safety
    /// An array that is on the host is readable until the session is closed.
    pub(crate) unsafe fn give_result(
        &mut self,
        array: HostBox<'_>,
        owner: Option<Range<u64>>,
        target: u64,
    ) {
        self.attempt(|session| {
            let shape = |size: fn(&abi::Axis) -> i64| Vec::from_iter(array.axes.iter().map(size));
            let (own, given) = (shape(|axis| axis.size), shape(|axis| axis.extent));
            if own != given {
                return Err(Problem::Declined(format!(
                    "a result has the sizes {own:?}, and its buffer {given:?}"
                )));
            }
            session.queue()?;
            let Some(hull) = array.hull(&[]).filter(|_| !array.is_empty()) else {
                return Ok(());
            };
            let bytes = own.iter().product::<i64>() * array.element_bytes;
            session.require_reachable([target, target + (bytes as u64 - 1)], "a result")?;
            let shift = match (owner, session.call) {
                (Some(owner), Some(call)) => (locals::find(call, &owner))
                    .filter(|_| contains(&owner, &hull))
                    .map(|local| local.device.wrapping_sub(owner.start)),
                _ => Some(
                    session
                        .require_reachable([hull.start, hull.end - 1], "an argument")
                        .map(|()| 0)?,
                ),
            };
            let queue = session.queue()?;
            match shift.map(|shift| array.moved(shift)) {
                Some(array)
                    if array.address() == target && hull.end - hull.start == bytes as u64 =>
                {
                    Ok(())
                }
                Some(array) => repack::input(queue, array, target),
                // SAFETY: the caller's promise.
                None => unsafe {
                    queue.copy(&Transfer::new(Direction::ToDevice, array, target), false)
                },
            }
        });
    }
}
