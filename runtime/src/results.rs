//! What a session's kernels leave for the caller, and how it gets there.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use crate::download::Download;
use crate::kernels::Kernel;
use crate::layout::HostBox;
use crate::output::{Output, Slice};
use crate::problem::{Problem, Result};
use crate::queue::Queue;
use crate::repack;
use crate::resident::Residents;
use crate::transfer::{Direction, Transfer};

pub(crate) const OUT_OF_BOUNDS: &str = "a subscript that depends on data is outside its dimension";

/// It must outlive the work of its queue, which may be writing it.
#[derive(Default)]
pub(crate) struct Results {
    /// The device arrays that hold values which the host version would read.
    inputs: BTreeSet<u64>,
    /// For each device array that has one, its mask.
    masks: BTreeMap<u64, u64>,
    /// The word that kernels set when a subscript is out of bounds.
    pub flag: Option<u64>,
    raised: u32,
    /// They wait until all are known, so that many small boxes can share a copy.
    outputs: Vec<Output>,
    download: Download,
}

impl Results {
    pub fn add_input(&mut self, device: u64) {
        self.inputs.insert(device);
    }

    pub fn add_mask(&mut self, device: u64, mask: u64) {
        self.masks.insert(device, mask);
    }

    pub fn add_box(&mut self, region: HostBox<'_>, slices: Vec<Slice>, device: u64) {
        let (mask, is_input) = (self.masks.get(&device), self.inputs.contains(&device));
        let output = Output::new(region, device, mask.copied(), is_input);
        if !self
            .outputs
            .last()
            .is_some_and(|last| last.has_arrays_of(&output))
        {
            self.outputs.push(output);
        }
        if let Some(output) = self.outputs.last_mut() {
            output.boxes.push(slices);
        }
    }

    pub fn has_outputs(&self) -> bool {
        !self.outputs.is_empty()
    }

    /// Whether copying back has changed an array that the host version would read.
    pub fn has_overwritten_input(&self) -> bool {
        self.download.has_overwritten_input
    }

    /// Whether the host version would put right what kernels have written to `device`. After a bad
    /// subscript they may have written elements that it does not.
    pub fn can_be_redone(&self, device: u64) -> bool {
        self.flag.is_none() && !self.inputs.contains(&device)
    }

    /// Checks the flag, and copies the outputs so far. The host's arrays are written only once every
    /// kernel has succeeded.
    ///
    /// # Safety
    /// The boxes are writable until the queue is finished or dropped.
    pub unsafe fn deliver(&mut self, queue: &mut Queue, residents: &Residents) -> Result<()> {
        self.check_flag(queue)?;
        let mut outputs = mem::take(&mut self.outputs);
        // Inputs go last: until then, the host version can still take over.
        outputs.sort_by_key(|output| output.is_input);
        let (on_device, on_host): (Vec<_>, Vec<_>) = outputs
            .iter()
            .partition(|output| residents.contains(output.host.address));
        if !on_host.is_empty() {
            queue.finish()?;
            // SAFETY: the caller's promise.
            unsafe {
                on_host
                    .into_iter()
                    .try_for_each(|output| self.download.add(queue, output))?;
                self.download.finish(queue)?;
            }
        }
        for output in on_device {
            tracing::debug!(bytes = output.bytes(), "repack");
            repack::output(output, &mut |blocks, arguments| {
                queue.launch_own(Kernel::Repack, blocks, arguments)?;
                self.download.has_overwritten_input |= output.is_input;
                Ok(())
            })?;
        }
        Ok(())
    }

    fn check_flag(&mut self, queue: &mut Queue) -> Result<()> {
        let Some(flag) = self.flag else {
            return Ok(());
        };
        if queue.is_capturing() {
            return queue.launch_own(Kernel::TrapIfRaised, 1, &[flag]);
        }
        let word = HostBox {
            host: (&raw mut self.raised).cast(),
            element_bytes: size_of::<u32>() as i64,
            axes: &[],
        };
        let direction = Direction::ToHost;
        // SAFETY: the word outlives the queue's work.
        unsafe { queue.copy(direction, &Transfer::new(direction, word, flag))? };
        queue.finish()?;
        if self.raised != 0 {
            return Err(Problem::Declined(OUT_OF_BOUNDS.into()));
        }
        Ok(())
    }
}
