//! A session's device arrays, and the copies to and from them.

use super::Session;
use crate::layout::HostBox;
use crate::output::Slice;
use crate::problem::{Problem, Result};
use crate::resident::Candidate;
use crate::{abi, repack};

impl Session {
    /// If the device is full, arrays that the span has kept there go home.
    pub(super) fn allocate(&mut self, bytes: usize) -> Result<u64> {
        let (queue, mut span) = self.queue_and_span()?;
        loop {
            let outcome = queue.allocate(bytes);
            let is_full = outcome.as_ref().is_err_and(Problem::is_out_of_memory);
            if !is_full || !span.as_mut().map_or(Ok(false), |span| span.evict(queue))? {
                return outcome;
            }
        }
    }

    pub(crate) fn alloc(&mut self, element_bytes: i64, extents: &[i64], limit: i64) -> u64 {
        self.attempt(|session| {
            let bytes = array_bytes(element_bytes, extents, limit)?;
            Ok(session.allocate_rows(bytes, extents)?.0)
        })
    }

    /// A cleared byte for each element of `device`, or 0 if that is the caller's own array.
    pub(crate) fn mask(&mut self, device: u64, extents: &[i64]) -> u64 {
        if self.residents.in_place_at(device).is_some() {
            return 0;
        }
        self.attempt(|session| {
            let bytes = array_bytes(1, extents, i64::MAX)?;
            let mask = match session.lasting_mask(device, bytes)? {
                Some(mask) => mask,
                None => {
                    let (mask, own) = session.allocate_rows(bytes, extents)?;
                    (session.queue()?).clear(own.start, (own.end - own.start) as usize)?;
                    mask
                }
            };
            session.results.add_mask(device, mask);
            Ok(mask)
        })
    }

    pub(crate) fn flag(&mut self) -> u64 {
        self.attempt(|session| {
            if session.results.flag.is_none() {
                let flag = session.allocate(size_of::<u32>())?;
                session.queue()?.clear(flag, size_of::<u32>())?;
                session.results.flag = Some(flag);
                session.save_what_is_at_risk()?;
            }
            Ok(session.results.flag.unwrap_or_default())
        })
    }

    /// The array that kernels use for one of the caller's: that very one, the copy of it that stays
    /// on the device, or else a new one.
    pub(crate) fn place(&mut self, mut array: Candidate<'_>, is_argument: bool) -> u64 {
        let is_in_place = self.attempt(|session| {
            if array.is_empty() || session.slab().is_some() {
                return Ok(false);
            }
            match session.is_resident([array.address, array.last_address()], is_argument)? {
                true => Ok(session.residents.add(&mut array)),
                false => session.keep(&mut array),
            }
        });
        if is_in_place {
            tracing::debug!(address = array.address, "in place");
            return array.address;
        }
        let extents = Vec::from_iter(array.axes.iter().map(|axis| axis.extent));
        self.alloc(array.element_bytes, &extents, array.limit)
    }

    /// Whether the array with these first and last elements is where the device can reach it.
    fn is_resident(&mut self, ends: [u64; 2], is_argument: bool) -> Result<bool> {
        if self.call.is_some() {
            return self.is_on_the_device(ends, is_argument);
        }
        let is_managed = self.uses_managed_memory && self.queue()?.driver().is_managed(ends[0])?;
        let touched = self
            .touched
            .iter()
            .filter(|own| is_managed && own.address == ends[0]);
        for hull in Vec::from_iter(touched.map(|own| own.hull.clone())) {
            self.queue()?.prefetch(&hull)?;
        }
        Ok(is_managed)
    }

    /// # Safety
    /// The host box stays valid until the session is closed, and in a span until the host announces a write.
    pub(crate) unsafe fn copy_in(&mut self, region: HostBox<'_>, device: u64) {
        if region.is_empty() {
            return;
        }
        self.deliver_earlier_outputs();
        self.results.add_input(device);
        if region.address() == device {
            return;
        }
        self.attempt(|session| {
            require_inside(region.axes, &[])?;
            let axes = session.within_slab(region.axes, &[], device);
            let region = HostBox {
                axes: &axes,
                ..region
            };
            if region.is_empty() {
                return Ok(());
            }
            if session.residents.contains(region.address()) {
                return repack::input(session.queue()?, region, device);
            }
            if session.call.is_some() && region.axes.is_empty() {
                // SAFETY: the caller's promise.
                let value = unsafe { abi::list(region.host, region.element_bytes) };
                return session.queue()?.set(device, value);
            }
            // SAFETY: the caller's promise.
            match unsafe { session.bring_near(region)? }.map(|shift| region.moved(shift)) {
                Some(near) if near.address() == device => Ok(()),
                Some(near) => repack::input(session.queue()?, near, device),
                // SAFETY: the caller's promise.
                None => unsafe { session.add_upload(region, device) },
            }
        });
    }

    /// Each axis has indices that are `steps` apart, or next to each other if it has none.
    ///
    /// # Safety
    /// Those elements stay writable until the session is closed, and in a span until it ends or the
    /// host announces a write.
    pub(crate) unsafe fn copy_out(&mut self, region: HostBox<'_>, steps: &[i64], device: u64) {
        if region.is_empty() || region.address() == device {
            return;
        }
        self.attempt(|session| {
            let axes = session.within_slab(region.axes, steps, device);
            let region = HostBox {
                axes: &axes,
                ..region
            };
            if !region.is_empty() {
                let slices = require_inside(region.axes, steps)?;
                // SAFETY: the caller's promise.
                if !unsafe { session.leave_on_the_device(region, (steps, &slices), device)? } {
                    session.results.add_box(region, slices, device);
                }
            }
            Ok(())
        });
    }
}

/// Declines an array of more than `limit` elements.
pub(super) fn array_bytes(element_bytes: i64, extents: &[i64], limit: i64) -> Result<usize> {
    let elements = match extents.iter().any(|&extent| extent <= 0) {
        true => Some(0),
        false => extents
            .iter()
            .try_fold(1, |count: i64, &extent| count.checked_mul(extent)),
    };
    elements
        .filter(|&elements| elements <= limit)
        .and_then(|elements| usize::try_from(elements.checked_mul(element_bytes)?).ok())
        .ok_or_else(|| {
            Problem::Declined(format!(
                "an array of extents {extents:?} is too large for the kernels' indices"
            ))
        })
}

/// The indices of a copy, which must be within its device array.
fn require_inside(axes: &[abi::Axis], steps: &[i64]) -> Result<Vec<Slice>> {
    let slice = |(dimension, axis): (usize, &abi::Axis)| {
        let step = steps.get(dimension).copied().unwrap_or(1);
        let last = (axis.size - 1)
            .saturating_mul(step)
            .saturating_add(axis.origin);
        (axis.origin >= 0 && step > 0 && last < axis.extent)
            .then(|| Slice::new(axis.origin, axis.size, step))
            .ok_or_else(|| Problem::Unusable(format!("a copy leaves its device array: {axis:?}")))
    };
    axes.iter().enumerate().map(slice).collect()
}
