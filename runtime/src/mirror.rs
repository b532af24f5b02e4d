//! The device's copy of a range of host memory, byte for byte as it lies, and which side has what.
//!
//! There is one copy however the range is viewed, so a kernel's write never makes another one stale.

use std::mem;
use std::ops::Range;

use crate::download::Download;
use crate::output::Output;
use crate::problem::Result;
use crate::queue::Queue;
use crate::repack;
use crate::section::{Section, Sections, contains, overlap};
use crate::transfer::{Direction, Transfer};

/// Past this many sections, the smallest are no longer known to be valid.
const MAX_VALID: usize = 64;
/// Past this many, all that is dirty goes home. A triangle has one for each row.
const MAX_DIRTY: usize = 1 << 16;

pub(crate) struct Mirror {
    pub host: Range<u64>,
    /// Of its first byte.
    pub device: u64,
    /// At most where the device has the current values.
    valid: Sections,
    /// Exactly where kernels have written since the host last saw it.
    dirty: Sections,
    /// The same, where data decides.
    masks: Vec<Mask>,
    /// The host's small accesses that have cost something, since a kernel last used it.
    pub misses: u32,
}

/// A byte for each element of an array in the mirror, which kernels set as they store.
pub(crate) struct Mask {
    pub array: Range<u64>,
    pub element_bytes: u64,
    pub device: u64,
    /// Where its bytes count.
    dirty: Sections,
}

impl Mirror {
    /// `device` has as many bytes as `host`.
    pub fn new(host: Range<u64>, device: u64) -> Self {
        Self {
            host,
            device,
            valid: Sections::default(),
            dirty: Sections::default(),
            masks: Vec::new(),
            misses: 0,
        }
    }

    /// What turns a host address into the device's.
    pub fn shift(&self) -> u64 {
        self.device.wrapping_sub(self.host.start)
    }

    fn all_dirty(&self) -> impl Iterator<Item = &Sections> {
        std::iter::once(&self.dirty).chain(self.masks.iter().map(|mask| &mask.dirty))
    }

    pub fn is_dirty(&self) -> bool {
        self.all_dirty().any(|dirty| !dirty.is_empty())
    }

    pub fn may_be_dirty_in(&self, bytes: &Range<u64>) -> bool {
        self.all_dirty().any(|dirty| dirty.may_meet(bytes))
    }

    pub fn is_empty(&self) -> bool {
        self.valid.is_empty() && !self.is_dirty()
    }

    /// At least how many bytes of `section` are dirty.
    pub fn dirty_bytes(&self, section: &Section) -> u64 {
        let near = self
            .all_dirty()
            .filter(|dirty| dirty.may_meet(&section.hull()));
        near.map(|dirty| bytes(&dirty.parted(section, |_| true).0))
            .sum()
    }

    /// At most how many are valid.
    pub fn valid_bytes(&self, section: &Section) -> u64 {
        section.bytes() - bytes(&self.valid.lacks(section))
    }

    /// Makes `section` valid. `is_unused` says that no queued work has anything to do with the mirror.
    ///
    /// # Safety
    /// The section is readable until the queue has waited, and what is dirty is writable.
    pub unsafe fn upload(
        &mut self,
        queue: &mut Queue,
        section: &Section,
        is_unused: bool,
    ) -> Result<()> {
        let is_quiet = is_unused && queue.is_quiet(self.device);
        for part in self.valid.lacks(section) {
            let ends = [part.address, part.address.wrapping_add(self.shift())];
            let transfer = Transfer::between(Direction::ToDevice, ends, part.walk());
            // SAFETY: the caller's promise.
            unsafe {
                self.fetch(queue, &part)?;
                queue.copy(&transfer, is_quiet)?;
            }
        }
        self.add_valid(vec![section.clone()]);
        Ok(())
    }

    fn add_valid(&mut self, sections: Vec<Section>) {
        if sections.len() < MAX_VALID {
            self.valid.extend(sections);
        }
        if self.valid.0.len() > MAX_VALID {
            self.valid.0.sort_by_key(Section::bytes);
            self.valid.0.drain(..self.valid.0.len() - MAX_VALID / 2);
        }
    }

    /// Notes what kernels have written, under the mask at `mask` if that is not 0.
    ///
    /// # Safety
    /// The sections are writable until they are fetched or overwritten.
    pub unsafe fn add_dirty(
        &mut self,
        queue: &mut Queue,
        sections: Vec<Section>,
        mask: u64,
    ) -> Result<()> {
        match self.masks.iter_mut().find(|own| own.device == mask) {
            Some(mask) => mask.dirty.extend(sections),
            None => {
                self.add_valid(sections.clone());
                self.dirty.extend(sections);
            }
        }
        let is_scattered = self.all_dirty().any(|dirty| dirty.0.len() > MAX_DIRTY);
        match is_scattered {
            // SAFETY: the caller's promise.
            true => unsafe { self.fetch_all(queue) },
            false => Ok(()),
        }
    }

    pub fn mask(&self, array: &Range<u64>, element_bytes: u64) -> Option<&Mask> {
        (self.masks.iter()).find(|own| own.array == *array && own.element_bytes == element_bytes)
    }

    /// `device` is cleared.
    pub fn add_mask(&mut self, array: Range<u64>, element_bytes: u64, device: u64) {
        self.masks.push(Mask {
            array,
            element_bytes,
            device,
            dirty: Sections::default(),
        });
    }

    /// Brings home at least what is dirty in `section`. After a failure it may be tried again.
    ///
    /// # Safety
    /// What is dirty is writable.
    pub unsafe fn fetch(&mut self, queue: &mut Queue, section: &Section) -> Result<()> {
        if !self.may_be_dirty_in(&section.hull()) {
            return Ok(());
        }
        let shift = self.shift();
        let (wanted, rest) = self.dirty.parted(section, |_| true);
        let (mut outputs, mut rests) = (Output::of_sections(wanted, shift, None), vec![rest]);
        for mask in &self.masks {
            let (wanted, rest) = mask.parted(section);
            outputs.extend(Output::of_sections(wanted, shift, Some(mask)));
            rests.push(rest);
        }
        let mut download = Download::default();
        // SAFETY: the caller's promise.
        unsafe { download.all(queue, &outputs) }
            // A copy may still be writing its buffers.
            .inspect_err(|_| mem::forget(download))?;
        let masked = self.masks.iter_mut().map(|mask| &mut mask.dirty);
        for (dirty, rest) in std::iter::once(&mut self.dirty).chain(masked).zip(rests) {
            dirty.0 = rest;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::fetch`].
    pub unsafe fn fetch_all(&mut self, queue: &mut Queue) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.fetch(queue, &Section::run(self.host.clone())) }
    }

    /// Gives up `section`, all of which the host is about to write. Says whether any of it was valid.
    ///
    /// # Safety
    /// As for [`Self::fetch`].
    pub unsafe fn overwrite(&mut self, queue: &mut Queue, section: &Section) -> Result<bool> {
        self.dirty.0 = self.dirty.parted(section, |_| false).1;
        let hull = section.hull();
        // SAFETY: the caller's promise.
        unsafe { self.fetch_unparted(queue, section)? };
        // A byte that stays set would bring the old value back.
        while let Some(position) = (self.masks.iter()).position(|own| overlap(&own.array, &hull)) {
            let array = Section::run(self.masks[position].array.clone());
            if !contains(&hull, &array.hull()) || section.dims().len() > 1 {
                // SAFETY: the caller's promise.
                unsafe { self.fetch(queue, &array)? };
            }
            queue.release(self.masks.remove(position).device);
        }
        let (lost, rest) = self.valid.parted(section, |_| true);
        self.valid.0 = rest;
        self.add_valid(Vec::new());
        Ok(!lost.is_empty())
    }

    /// Fetches what may be dirty in `section`, though it could not be taken out.
    ///
    /// # Safety
    /// As for [`Self::fetch`].
    unsafe fn fetch_unparted(&mut self, queue: &mut Queue, section: &Section) -> Result<()> {
        let (unparted, _) = self.dirty.parted(section, |_| true);
        // SAFETY: the caller's promise.
        (unparted.iter()).try_for_each(|part| unsafe { self.fetch(queue, part) })
    }

    /// Queues the copy of `smaller`, which lies within it. [`Self::absorb`] follows.
    pub fn copy_from(&self, queue: &mut Queue, smaller: &Self) -> Result<()> {
        let ends = [
            smaller.device,
            smaller.host.start.wrapping_add(self.shift()),
        ];
        repack::copy(queue, ends, smaller.host.end - smaller.host.start)
    }

    pub fn absorb(&mut self, queue: &mut Queue, smaller: Self) {
        self.dirty.0.extend(smaller.dirty.0);
        self.masks.extend(smaller.masks);
        self.add_valid(smaller.valid.0);
        queue.release(smaller.device);
    }

    /// Frees its memory, after the work that is queued.
    pub fn release(self, queue: &mut Queue) {
        let masks = self.masks.iter().map(|mask| mask.device);
        masks
            .chain([self.device])
            .for_each(|device| queue.release(device));
    }
}

impl Mask {
    /// The dirty parts that are in `section`, and the rest. Neither cuts an element.
    fn parted(&self, section: &Section) -> (Vec<Section>, Vec<Section>) {
        let is_whole = |part: &Section| {
            let strides = part.dims().iter().rev().skip(1).map(|dim| dim.stride);
            (strides.chain([part.address - self.array.start, part.run_bytes()]))
                .all(|bytes| bytes.is_multiple_of(self.element_bytes))
        };
        match self.dirty.parted(section, |_| true) {
            (inside, rest) if inside.iter().chain(&rest).all(is_whole) => (inside, rest),
            _ => (self.dirty.0.clone(), Vec::new()),
        }
    }
}

fn bytes(sections: &[Section]) -> u64 {
    sections.iter().map(Section::bytes).sum()
}
