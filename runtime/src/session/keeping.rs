//! What a session does with the arrays that outlast it on the device: constants, and its span's mirrors.

use std::mem;
use std::ops::Range;

use super::arrays::array_bytes;
use super::{Session, State};
use crate::layout::HostBox;
use crate::mirror::Mirror;
use crate::output::{Output, Slice};
use crate::problem::{Problem, Result};
use crate::queue::Queue;
use crate::repack;
use crate::resident::{Candidate, Residents};
use crate::section::{Section, around, contains, overlap};
use crate::span::Access;

/// A mirror may take this many times the memory of a dense copy, or else so many bytes.
const MAX_WASTE: u64 = 4;
const SMALL_BYTES: u64 = 1 << 20;

/// The session's changes to its span, which count only once it has succeeded.
#[derive(Default)]
pub(super) struct Kept {
    /// By their device addresses.
    pub residents: Residents,
    /// What kernels write in place.
    written: Vec<Written>,
    /// The device addresses of mirrors that no work has used yet.
    unused: Vec<u64>,
    /// The arrays that kernels overwrite, with device bytes of which the host has no copy.
    at_risk: Vec<(u64, Range<u64>)>,
    /// Some of those bytes, and where they have been saved.
    saved: Vec<(Range<u64>, u64)>,
    /// From arrays of the session's own to mirrors.
    repacks: Vec<Output>,
    /// By the host address of their array, with their mask or 0.
    dirty: Vec<(u64, u64, Vec<Section>)>,
    /// What goes straight to the host.
    downloaded: Vec<Section>,
    /// Whether the host lacked anything when the session began.
    was_dirty: bool,
    /// Whether the host version could no longer start from what the span has.
    is_lost: bool,
    /// Whether a host version needs more than it announces.
    pub must_go_home: bool,
}

struct Written {
    device: u64,
    host: Range<u64>,
    element_bytes: u64,
}

impl Kept {
    /// Forgets the arrays that kernels were to write. None has run.
    pub fn forget_outputs(&mut self) {
        self.written.clear();
        self.at_risk.clear();
    }

    pub fn has_risks(&self) -> bool {
        !self.at_risk.is_empty()
    }
}

impl Session {
    pub(super) fn take_from_the_span(&mut self) -> Result<Option<Queue>> {
        let Some(span) = &mut self.span else {
            return Ok(None);
        };
        if span
            .queue
            .as_ref()
            .is_some_and(|queue| !queue.is_for(self.program))
        {
            span.go_home().inspect_err(|_| self.kept.is_lost = true)?;
        }
        self.kept.was_dirty = span.is_dirty();
        let mut queue = span.queue.take();
        queue.iter_mut().for_each(Queue::begin_session);
        Ok(queue)
    }

    /// Gives `array` a copy that outlasts the session, if it can have one. If kernels can use that
    /// in place, changes its address and says so.
    pub(super) fn keep(&mut self, array: &mut Candidate<'_>) -> Result<bool> {
        let (host, own) = (array.address, self.touched.iter());
        let hulls = own.filter(|own| own.address == host && own.written == array.is_written);
        let Some(hull) = (hulls.map(|own| own.hull.clone())).reduce(|all, own| around(&all, &own))
        else {
            return Ok(false);
        };
        let found = match self.constant_around(&hull) {
            Some(constant) => self.constant(&constant)?.map(|shift| (constant, shift)),
            None => self.mirror_for(array, &hull)?,
        };
        let Some((room, shift)) = found else {
            return Ok(false);
        };
        array.address = host.wrapping_add(shift);
        let moved =
            |bytes: &Range<u64>| bytes.start.wrapping_add(shift)..bytes.end.wrapping_add(shift);
        let bytes = (array.bytes_in_place()).filter(|bytes| contains(&moved(&room), bytes));
        let Some(bytes) = bytes.filter(|_| self.kept.residents.add(array)) else {
            array.address = host;
            return Ok(false);
        };
        if array.is_written {
            self.kept.written.push(Written {
                device: array.address,
                host: host..host + (bytes.end - bytes.start),
                element_bytes: array.element_bytes as u64,
            });
            let mirror = self.span.as_mut().and_then(|span| span.pin(&hull));
            if mirror.is_some_and(|mirror| mirror.may_be_dirty_in(&hull)) {
                self.kept.at_risk.push((array.address, moved(&hull)));
            }
        }
        Ok(true)
    }

    /// `None` if the device has no room for the whole of it.
    fn constant(&mut self, host: &Range<u64>) -> Result<Option<u64>> {
        // SAFETY: the promise made to `polyacc_constants`.
        match unsafe { self.queue()?.constant(host) } {
            Err(problem) if problem.is_out_of_memory() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// The host bytes and the shift of a mirror that has `hull`, unless that would waste memory.
    fn mirror_for(
        &mut self,
        array: &Candidate<'_>,
        hull: &Range<u64>,
    ) -> Result<Option<(Range<u64>, u64)>> {
        let Some(span) = &mut self.span else {
            return Ok(None);
        };
        // A mirror cannot grow once kernels have its address, so it takes in all views of its bytes.
        let (mut wanted, mut end) = (hull.clone(), hull.end);
        for _ in 0..self.touched.len() {
            for own in &self.touched {
                let rows = (own.ends).map_or(own.hull.clone(), |[rows, _]| own.address..rows);
                if overlap(&rows, &wanted) {
                    wanted = around(&wanted, &rows);
                    end = end.max(own.ends.map_or(0, |[_, whole]| whole));
                }
            }
        }
        if span.pin(&wanted).is_none() {
            let extents = Vec::from_iter(array.axes.iter().map(|axis| axis.extent));
            let dense = array_bytes(array.element_bytes, &extents, array.limit)? as u64;
            let length = wanted.end - wanted.start;
            // Room to grow into, so that a loop over rows does not move it each time.
            wanted.end = end.clamp(wanted.end, wanted.end.saturating_add(length));
            let is_modest = length <= dense.saturating_mul(MAX_WASTE).max(SMALL_BYTES);
            if let Some(host) = span.with_neighbours(&wanted).filter(|_| is_modest) {
                let device = self.allocate((host.end - host.start) as usize)?;
                let (queue, span) = self.queue_and_span()?;
                queue.keep(device);
                if !span.map_or(Ok(true), |span| span.add(queue, Mirror::new(host, device)))? {
                    self.kept.unused.push(device);
                }
            }
        }
        let mirror = self.span.as_mut().and_then(|span| span.pin(hull));
        Ok(mirror.map(|mirror| (mirror.host.clone(), mirror.shift())))
    }

    /// Makes the box current in a constant or a mirror, and returns the shift to that. Without
    /// either, makes it current on the host.
    ///
    /// # Safety
    /// As for [`Self::copy_in`].
    pub(super) unsafe fn bring_near(&mut self, region: HostBox<'_>) -> Result<Option<u64>> {
        if self.span.is_none() && self.constants.is_empty() {
            return Ok(None);
        }
        let section = section_of(region, &[])?;
        if let Some(constant) = self.constant_around(&section.hull()) {
            return match self.slab() {
                Some(_) => Ok(self.queue()?.held_constant(&constant)),
                None => self.constant(&constant),
            };
        }
        let (is_whole, unused) = (self.slab().is_none(), self.kept.unused.clone());
        let (queue, Some(span)) = self.queue_and_span()? else {
            return Ok(None);
        };
        let mirror = span.pin(&section.hull());
        let Some(mirror) = mirror.filter(|own| is_whole && is_aligned(region, own)) else {
            // SAFETY: the caller's promise.
            return unsafe { span.access(queue, &section, Access::READ) }.map(|()| None);
        };
        let (device, shift) = (mirror.device, mirror.shift());
        // SAFETY: the caller's promise.
        unsafe { mirror.upload(queue, &section, unused.contains(&device))? };
        self.kept.unused.retain(|&own| own != device);
        Ok(Some(shift))
    }

    /// The mask of an array that is written in place in a mirror. It lasts until the host writes there.
    pub(super) fn lasting_mask(&mut self, device: u64, bytes: usize) -> Result<Option<u64>> {
        let Some(written) = self.kept.written.iter().find(|own| own.device == device) else {
            return Ok(None);
        };
        let (array, element_bytes) = (written.host.clone(), written.element_bytes);
        let mirror = self.span.as_mut().and_then(|span| span.pin(&array));
        if let Some(mask) = mirror.and_then(|mirror| mirror.mask(&array, element_bytes)) {
            let mask = mask.device;
            self.kept.at_risk.push((device, mask..mask + bytes as u64));
            return Ok(Some(mask));
        }
        let mask = self.allocate(bytes)?;
        let (queue, span) = self.queue_and_span()?;
        queue.keep(mask);
        queue.clear(mask, bytes)?;
        if let Some(mirror) = span.and_then(|span| span.pin(&array)) {
            mirror.add_mask(array, element_bytes, mask);
        }
        Ok(Some(mask))
    }

    /// The device bytes of an array or a mask that outlasts the session.
    pub(super) fn lasting_bytes(&self, device: u64) -> Option<usize> {
        let masked = self
            .kept
            .written
            .iter()
            .find(|own| self.results.mask(own.device) == Some(device));
        let mask = masked.map(|own| (own.host.end - own.host.start) / own.element_bytes);
        let array = self
            .kept
            .residents
            .in_place_at(device)
            .map(|own| own.end - own.start);
        mask.or(array).map(|bytes| bytes as usize)
    }

    /// Whether the host version would put right what kernels have written to an array.
    fn is_redone(&self, array: u64) -> bool {
        !self.results.is_input(array) && self.results.mask(array).is_none()
    }

    /// Saves the only copy of what kernels overwrite, so that the host version can still take over
    /// once they have met a subscript out of bounds.
    pub(super) fn save_what_is_at_risk(&mut self) -> Result<()> {
        for (array, bytes) in self.kept.at_risk.clone() {
            if !self.is_redone(array) {
                let copy = self.allocate((bytes.end - bytes.start) as usize)?;
                repack::copy(self.queue()?, [bytes.start, copy], bytes.end - bytes.start)?;
                self.kept.saved.push((bytes, copy));
            }
        }
        self.kept.at_risk.clear();
        Ok(())
    }

    /// Notes a box that kernels have written, if a mirror will have it.
    ///
    /// # Safety
    /// As for [`Self::copy_out`].
    pub(super) unsafe fn leave_on_the_device(
        &mut self,
        region: HostBox<'_>,
        (steps, slices): (&[i64], &[Slice]),
        device: u64,
    ) -> Result<bool> {
        let (is_whole, mask) = (self.slab().is_none(), self.results.mask(device));
        let (State::Running(queue), Some(span)) = (&mut self.state, &mut self.span) else {
            return Ok(false);
        };
        let section = section_of(region, steps)?;
        let is_in_place = |mirror: &Mirror| region.moved(mirror.shift()).address() == device;
        let takes_it = |own: &&mut Mirror| {
            is_in_place(own) || is_whole && mask.is_none() && is_aligned(region, own)
        };
        let Some(mirror) = span.pin(&section.hull()).filter(takes_it) else {
            // SAFETY: the caller's promise.
            unsafe { span.access(queue, &section, Access::READ)? };
            self.kept.downloaded.push(section);
            return Ok(false);
        };
        if !is_in_place(mirror) {
            let is_at_risk =
                self.results.is_input(device) && mirror.may_be_dirty_in(&section.hull());
            let output = Output::new(region.moved(mirror.shift()), device, None, is_at_risk);
            output.add_to(&mut self.kept.repacks, slices.to_vec());
        }
        let key = (mirror.host.start, mask.unwrap_or(0));
        match self.kept.dirty.last_mut() {
            Some((host, mask, sections)) if (*host, *mask) == key => sections.push(section),
            _ => self.kept.dirty.push((key.0, key.1, vec![section])),
        }
        Ok(true)
    }

    /// Ends a session that has succeeded so far.
    pub(super) fn leave_to_the_span(&mut self) -> Result<()> {
        let (State::Running(queue), Some(span)) = (&mut self.state, &mut self.span) else {
            return Ok(());
        };
        queue.submit_batch()?;
        for output in mem::take(&mut self.kept.repacks) {
            self.kept.is_lost |= output.is_input;
            repack::output(queue, &output)?;
        }
        // While the host has all the inputs, a failure still costs nothing, if it is seen now.
        match self.kept.was_dirty {
            true => queue.hand_over_in_span()?,
            false => queue.finish()?,
        }
        self.kept.is_lost = true;
        // SAFETY: the promise made to `copy_out`.
        unsafe {
            for (host, mask, sections) in mem::take(&mut self.kept.dirty) {
                if let Some(mirror) = span.pin(&(host..host + 1)) {
                    mirror.add_dirty(queue, sections, mask)?;
                }
            }
            for section in &self.kept.downloaded {
                span.access(queue, section, Access::OVERWRITE)?;
            }
        }
        queue.end_session();
        span.pinned.clear();
        span.name = self.name;
        if let State::Running(queue) = mem::replace(&mut self.state, State::Checking) {
            span.queue = Some(queue);
        }
        Ok(())
    }

    /// Ends a session that has failed, and empties its span. Says whether the host now has all that
    /// its version starts from.
    pub(super) fn go_home(&mut self, queue: Option<Queue>) -> Result<bool> {
        let mut is_whole = !self.kept.is_lost;
        let is_redone = (self.kept.at_risk.iter()).all(|&(array, _)| self.is_redone(array));
        let Some(span) = &mut self.span else {
            return Ok(true);
        };
        if let Some(mut queue) = queue {
            queue.end_session();
            if queue.has_launched() {
                is_whole &= is_redone;
                for (bytes, copy) in &self.kept.saved {
                    let ends = [*copy, bytes.start];
                    is_whole &= repack::copy(&mut queue, ends, bytes.end - bytes.start).is_ok();
                }
            }
            span.queue = Some(queue);
        }
        span.pinned.clear();
        span.go_home().map(|()| is_whole)
    }
}

fn section_of(region: HostBox<'_>, steps: &[i64]) -> Result<Section> {
    Section::of(region, steps)
        .ok_or_else(|| Problem::Declined("an array has strides that overflow".into()))
}

/// A mirror that starts at an odd byte may not suit the elements of another view.
fn is_aligned(region: HostBox<'_>, mirror: &Mirror) -> bool {
    (region.moved(mirror.shift()).address()).is_multiple_of(region.element_bytes as u64)
}
