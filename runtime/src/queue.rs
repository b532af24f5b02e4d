//! The device side of a session: one stream, and the memory that its work uses.

use std::sync::Arc;
use std::{mem, ptr};

use crate::context::{Current, LoadedProgram};
use crate::driver::Stream;
use crate::pool::Block;
use crate::problem::{Problem, Result};
use crate::program::Program;
use crate::report::{self, Usage};
use crate::stopwatch::Stopwatch;
use crate::transfer::{Channel, Direction, Rows, Transfer};

pub(crate) struct Queue {
    program: Program,
    loaded: Arc<LoadedProgram>,
    stream: Stream,
    blocks: Vec<Block>,
    /// Kept between launches so that they do not allocate.
    argument_pointers: Vec<*const u64>,
    /// Only when a report is wanted.
    measurement: Option<(Stopwatch, Usage)>,
    /// Whether nothing was queued since the last successful wait.
    idle: bool,
    /// Last, so that the context is current while the other fields are dropped.
    context: Current,
}

impl Queue {
    pub fn new(program: Program) -> Result<Self> {
        let context = Current::enter()?;
        let loaded = context.program(program)?;
        let stream = context.take_stream()?;
        let measurement =
            report::is_wanted().then(|| (Stopwatch::new(context.driver, stream), Usage::default()));
        Ok(Self {
            program,
            loaded,
            stream,
            blocks: Vec::new(),
            argument_pointers: Vec::new(),
            measurement,
            idle: true,
            context,
        })
    }

    pub fn arch(&self) -> i32 {
        self.loaded.arch
    }

    /// The driver aligns every allocation to 256 bytes, and refuses an empty one.
    pub fn allocate(&mut self, bytes: usize) -> Result<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        let block = self.context.take_memory(bytes)?;
        self.blocks.push(block);
        Ok(block.address)
    }

    /// # Safety
    /// The host box stays valid until the queue is finished or dropped.
    pub unsafe fn copy(&mut self, direction: Direction, transfer: &Transfer) -> Result<()> {
        tracing::debug!(?direction, bytes = transfer.bytes(), "copy");
        self.idle = false;
        if let Some((stopwatch, usage)) = &mut self.measurement {
            stopwatch.switch_to(None)?;
            usage.add_copy(direction, transfer.bytes());
        }
        // SAFETY: the caller's promise; both finishing and dropping wait.
        unsafe { transfer.run(self) }
    }

    /// # Safety
    /// `arguments` are those that the kernel takes.
    pub unsafe fn launch(
        &mut self,
        kernel: i64,
        blocks: i64,
        threads: i64,
        arguments: &[u64],
    ) -> Result<()> {
        let known = usize::try_from(kernel)
            .ok()
            .filter(|&kernel| kernel < self.program.kernel_count());
        let (Some(kernel), Ok(threads)) = (known, u32::try_from(threads)) else {
            return Err(Problem::Unusable(format!(
                "cannot launch kernel {kernel} with {threads} threads"
            )));
        };
        if blocks > self.context.card.max_blocks {
            return Err(Problem::Declined(format!(
                "a grid of {blocks} blocks is past the limit of the card"
            )));
        }
        tracing::trace!(kernel = ?self.program.kernel_name(kernel), blocks, threads, "launch");
        let function = self.context.function(&self.loaded, self.program, kernel)?;
        if self
            .measurement
            .as_ref()
            .is_some_and(|(stopwatch, _)| stopwatch.is_full())
        {
            self.finish()?;
        }
        self.idle = false;
        if let Some((stopwatch, usage)) = &mut self.measurement {
            stopwatch.switch_to(Some(kernel))?;
            usage.add_launch(kernel, blocks as u64, threads.into());
        }
        self.argument_pointers.clear();
        self.argument_pointers
            .extend(arguments.iter().map(ptr::from_ref));
        let Self {
            context,
            stream,
            argument_pointers,
            ..
        } = self;
        // SAFETY: the caller's promise; on a little-endian host a word starts with its low bytes.
        context.making_room(|| unsafe {
            context
                .driver
                .launch(function, blocks as u32, threads, *stream, argument_pointers)
        })
    }

    /// Waits for all that was queued, and says whether it succeeded.
    pub fn finish(&mut self) -> Result<()> {
        if let Some((stopwatch, _)) = &mut self.measurement {
            stopwatch.switch_to(None)?;
        }
        if !self.idle {
            self.wait()?;
            self.idle = true;
        }
        match &mut self.measurement {
            Some((stopwatch, usage)) => stopwatch.read(|kernel, time| usage.add_time(kernel, time)),
            None => Ok(()),
        }
    }
}

impl Channel for Queue {
    fn max_pitch(&self) -> usize {
        self.context.card.max_pitch
    }

    unsafe fn send(&self, direction: Direction, rows: Rows) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.context.driver.copy(direction, rows, self.stream) }
    }

    fn wait(&self) -> Result<()> {
        self.context.driver.synchronize(self.stream)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // Work in flight may still read host arrays and write our blocks.
        let blocks = mem::take(&mut self.blocks);
        if self.idle || self.wait().is_ok() {
            self.context.recycle(self.stream, blocks);
        } else {
            self.context.discard(self.stream, blocks);
        }
        if let Some((_, usage)) = &self.measurement {
            report::add_session(&self.context.card.name, self.program, usage);
        }
    }
}
