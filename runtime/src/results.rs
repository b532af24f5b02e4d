//! What a session's kernels leave for the caller, and how it gets there.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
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
/// The header's `POLYACC_FAILED_ASSERTION`.
const FAILED_ASSERTION: u32 = 2;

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
    /// The text for each value of that from [`FAILED_ASSERTION`] on, if the call stops at one.
    pub assertions: Vec<&'static CStr>,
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
        let output = Output::new(region, device, self.mask(device), self.is_input(device));
        output.add_to(&mut self.outputs, slices);
    }

    pub fn has_outputs(&self) -> bool {
        !self.outputs.is_empty()
    }

    /// Whether copying back has changed an array that the host version would read.
    pub fn has_overwritten_input(&self) -> bool {
        self.download.has_overwritten_input
    }

    pub fn is_input(&self, device: u64) -> bool {
        self.inputs.contains(&device)
    }

    pub fn mask(&self, device: u64) -> Option<u64> {
        self.masks.get(&device).copied()
    }

    /// Whether the host version would put right what kernels have written to `device`. After a bad
    /// subscript they may have written elements that it does not.
    pub fn can_be_redone(&self, device: u64) -> bool {
        self.flag.is_none() && !self.is_input(device)
    }

    /// The outputs so far. The addresses of their arrays may then be used for others.
    pub fn take_outputs(&mut self) -> Vec<Output> {
        self.masks.clear();
        mem::take(&mut self.outputs)
    }

    /// Copies outputs whose kernels have succeeded, beside those that are still running.
    ///
    /// # Safety
    /// As for [`Self::deliver`].
    pub unsafe fn download(&mut self, queue: &mut Queue, outputs: &[Output]) -> Result<()> {
        self.download.is_quiet = true;
        // SAFETY: the caller's promise.
        unsafe { self.download.all(queue, outputs) }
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
        let (on_device, on_host): (Vec<_>, Vec<_>) =
            (outputs.into_iter()).partition(|output| residents.contains(output.host.address));
        if !on_host.is_empty() {
            queue.finish()?;
            // SAFETY: the caller's promise.
            unsafe { self.download(queue, &on_host)? };
        }
        for output in on_device {
            let before = queue.own_launches();
            let outcome = repack::output(queue, &output);
            self.download.has_overwritten_input |= output.is_input && queue.own_launches() > before;
            outcome?;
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
        // SAFETY: the word outlives the queue's work.
        unsafe { queue.copy(&Transfer::new(Direction::ToHost, word, flag), false)? };
        queue.finish()?;
        if self.raised == 0 {
            return Ok(());
        }
        let number = self.raised.checked_sub(FAILED_ASSERTION);
        Err(
            match number.map(|number| self.assertions.get(number as usize)) {
                Some(Some(text)) => Problem::Assertion(text.to_string_lossy().into_owned()),
                Some(None) => Problem::Declined("an assertion on data fails".into()),
                None => Problem::Declined(OUT_OF_BOUNDS.into()),
            },
        )
    }
}
