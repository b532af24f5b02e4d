//! The device side of a session or a span: one stream, and the memory that its work uses.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, slice};

use polyacc_cost::Specification;

use crate::batch::{self, Batch};
use crate::constants::Constant;
use crate::context::{Context, LoadedProgram};
use crate::current::Current;
use crate::driver::{Driver, Launch, Stream};
use crate::kernels::Kernel;
use crate::lane::Lane;
use crate::problem::{Problem, Result};
use crate::program::Program;
use crate::report::{self, Usage};
use crate::section::{Section, contains};
use crate::staging;
use crate::stopwatch::{Activity, Stopwatch};
use crate::tensor::Tensor;
use crate::transfer::{Channel, Direction, Rows, Transfer};

pub(crate) struct Queue {
    program: Program,
    loaded: Arc<LoadedProgram>,
    lane: Lane,
    /// The address and the bytes of each of the session's arrays.
    allocations: Vec<(u64, usize)>,
    /// Those that the session uses.
    constants: Vec<Arc<Constant>>,
    /// Launches that the driver has not seen yet.
    batch: Batch,
    /// Kept between launches so that they do not allocate.
    argument_pointers: Vec<*const u64>,
    /// Only when a report is wanted.
    usage: Option<Usage>,
    /// The same, unless the work is captured: then it takes no time.
    stopwatch: Option<Stopwatch>,
    /// Whether nothing was queued since the last successful wait.
    idle: bool,
    /// Whether a copy from or to host memory was queued since then.
    is_copying: bool,
    /// Whether the driver has taken any of the session's kernels.
    has_launched: bool,
    own_launches: u64,
    /// Otherwise its span is between two sessions.
    is_in_session: bool,
    /// Last, so that the context is current while the other fields are dropped.
    context: Current,
}

impl Queue {
    /// With no stream of the caller's, it takes one for itself.
    pub fn new(program: Program, stream: Option<Stream>) -> Result<Self> {
        let context = Current::enter()?;
        let loaded = context.program(program)?;
        let lane = Lane::new(&context, stream)?;
        let usage = report::is_wanted().then(Usage::default);
        let is_timed = usage.is_some() && !lane.is_captured;
        let stopwatch = is_timed.then(|| Stopwatch::new(context.driver, lane.stream));
        Ok(Self {
            program,
            loaded,
            lane,
            allocations: Vec::new(),
            constants: Vec::new(),
            batch: Batch::default(),
            argument_pointers: Vec::new(),
            usage,
            stopwatch,
            idle: true,
            is_copying: false,
            has_launched: false,
            own_launches: 0,
            is_in_session: true,
            context,
        })
    }

    pub fn arch(&self) -> i32 {
        self.loaded.arch
    }

    pub fn card(&self) -> Specification {
        self.context.card.speeds
    }

    pub fn driver(&self) -> &Driver {
        self.context.driver
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn is_for(&self, program: Program) -> bool {
        self.program.id() == program.id()
    }

    pub fn has_launched(&self) -> bool {
        self.has_launched
    }

    pub fn has_queued_kernels(&self) -> bool {
        self.has_launched || self.batch.len() > 0
    }

    /// How many of the runtime's own kernels the driver has taken.
    pub fn own_launches(&self) -> u64 {
        self.own_launches
    }

    pub fn is_copying(&self) -> bool {
        self.is_copying
    }

    pub fn begin_session(&mut self) {
        (self.has_launched, self.is_in_session) = (false, true);
    }

    /// Lets go of what the session has used, for the next of its span. Launches that the driver has
    /// not seen are dropped.
    pub fn end_session(&mut self) {
        self.batch.clear();
        self.stopwatch.iter_mut().for_each(Stopwatch::release);
        for (address, _) in mem::take(&mut self.allocations).into_iter().rev() {
            self.lane.release_block(address);
        }
        self.constants.clear();
        self.report();
        self.is_in_session = false;
    }

    fn report(&mut self) {
        if let Some(usage) = self.usage.as_mut().map(mem::take) {
            let device = &self.context.card.name;
            report::add_usage(device, self.program, &usage, self.is_in_session);
        }
    }

    /// Waits for what the driver has been given. After a fault, managed memory cannot be relied on.
    pub fn has_faulted(&self) -> bool {
        self.wait().is_err()
    }

    pub fn is_capturing(&self) -> bool {
        self.lane.is_captured
    }

    fn refuse_under_capture(&self) -> Result<()> {
        let reason = "it cannot be captured in a graph, since the host waits for a value that it \
                      computes: a result, a global, or one that code outside its loops reads";
        match self.is_capturing() {
            true => Err(Problem::Declined(reason.into())),
            false => Ok(()),
        }
    }

    /// What turns an address in the constant `host` into one in the device's copy of it.
    ///
    /// # Safety
    /// The constant is readable for as long as the program is loaded.
    pub unsafe fn constant(&mut self, host: &Range<u64>) -> Result<u64> {
        if let Some(shift) = self.held_constant(host) {
            return Ok(shift);
        }
        let constants = &self.context.constants;
        // SAFETY: the caller's promise.
        let (constant, is_new) =
            unsafe { constants.get(&self.context, self.program, host.clone())? };
        constant.is_captured.fetch_or(self.is_capturing(), Relaxed);
        if let Some(usage) = self.usage.as_mut().filter(|_| is_new) {
            usage.add_copy(Direction::ToDevice, (host.end - host.start) as usize);
        }
        let shift = constant.device.wrapping_sub(host.start);
        self.constants.push(constant);
        Ok(shift)
    }

    /// The same for `bytes` of a constant that the session has asked for.
    pub fn held_constant(&self, bytes: &Range<u64>) -> Option<u64> {
        let held = (self.constants.iter()).find(|own| contains(&own.host, bytes))?;
        Some(held.device.wrapping_sub(held.host.start))
    }

    /// A copy of a global that each launch of the captured graph makes anew.
    ///
    /// # Safety
    /// The global is readable for as long as the program is loaded.
    pub unsafe fn capture_global(&mut self, host: &Range<u64>) -> Result<u64> {
        let bytes = Section::run(host.clone()).bytes() as usize;
        let device = self.allocate(bytes)?;
        self.start_other_work()?;
        let rows = Rows {
            host: std::ptr::with_exposed_provenance_mut(host.start as usize),
            host_pitch: 0,
            device,
            device_pitch: 0,
            bytes,
            count: 1,
        };
        // SAFETY: the caller's promise.
        unsafe { (self.driver()).copy(Direction::ToDevice, rows, self.lane.stream)? };
        if let Some(usage) = &mut self.usage {
            usage.add_copy(Direction::ToDevice, bytes);
        }
        Ok(device)
    }

    /// Memory that lasts until the session ends.
    pub fn allocate(&mut self, bytes: usize) -> Result<u64> {
        let address = match self.lane.allocate(&self.context, bytes) {
            Err(problem) if problem.is_out_of_memory() && self.lane.has_released() => {
                self.finish()?;
                self.lane.allocate(&self.context, bytes)?
            }
            outcome => outcome?,
        };
        self.allocations.push((address, bytes));
        Ok(address)
    }

    /// Lets the allocation at `address` outlast the session.
    pub fn keep(&mut self, address: u64) {
        self.allocations.retain(|&(own, _)| own != address);
    }

    /// Frees an allocation, after the work that is queued.
    pub fn release(&mut self, address: u64) {
        self.keep(address);
        self.lane.release_block(address);
    }

    /// Frees allocations that no queued work uses.
    pub fn release_quiet(&mut self, addresses: &[u64]) {
        addresses.iter().for_each(|&address| self.keep(address));
        self.lane.recycle_blocks(&self.context, addresses);
    }

    /// The addresses of the session's arrays, in the order of their allocation.
    pub fn allocations(&self) -> impl Iterator<Item = u64> {
        self.allocations.iter().map(|&(address, _)| address)
    }

    /// The bytes of the array that it has allocated at `address`.
    pub fn allocation(&self, address: u64) -> Option<usize> {
        let found = self.allocations.iter().find(|(own, _)| *own == address);
        found.map(|&(_, bytes)| bytes)
    }

    /// Whether no work from before its allocation may be using the array at `address`.
    pub fn is_quiet(&self, address: u64) -> bool {
        self.lane.is_quiet(address)
    }

    /// With `is_quiet`, no queued work has anything to do with the copy, so a large one runs beside it.
    ///
    /// # Safety
    /// The host box stays valid until the queue is finished or dropped.
    pub unsafe fn copy(&mut self, transfer: &Transfer, is_quiet: bool) -> Result<()> {
        let (direction, bytes) = (transfer.direction, transfer.bytes());
        tracing::debug!(?direction, bytes, "copy");
        if direction == Direction::ToHost {
            self.refuse_under_capture()?;
        }
        self.submit_batch()?;
        if let Some(usage) = &mut self.usage {
            usage.add_copy(direction, bytes);
        }
        if bytes >= staging::LEAST_BYTES && !self.is_capturing() {
            if !is_quiet {
                self.settle()?;
            }
            // SAFETY: the caller's promise.
            return unsafe { staging::copy(&self.context, transfer) };
        }
        (self.idle, self.is_copying) = (false, !self.is_capturing());
        // SAFETY: the caller's promise; both finishing and dropping wait.
        unsafe { transfer.run(self) }
    }

    pub fn clear(&mut self, address: u64, bytes: usize) -> Result<()> {
        if bytes > 0 {
            self.start_other_work()?;
            (self.context.driver).set_bytes(address, 0, bytes, self.lane.stream)?;
        }
        Ok(())
    }

    /// Starts to move managed memory to the device, which saves the kernels a fault for each page.
    pub fn prefetch(&mut self, bytes: &Range<u64>) -> Result<()> {
        if self.context.card.can_prefetch {
            self.start_other_work()?;
            let (card, count) = (&self.context.card, (bytes.end - bytes.start) as usize);
            // It is only a hint, and the driver module has logged a failure.
            let _ = (self.driver()).prefetch(bytes.start, count, card.device, self.lane.stream);
            tracing::debug!(bytes = count, "prefetch");
        }
        Ok(())
    }

    /// `arguments` are device addresses and numbers that the runtime has worked out for `kernel`.
    pub fn launch_own(&mut self, kernel: Kernel, blocks: u32, arguments: &[u64]) -> Result<()> {
        self.start_other_work()?;
        let (context, scratch) = (&self.context, &mut self.argument_pointers);
        let launch = Launch {
            function: context.own_kernel(kernel)?,
            blocks,
            threads: kernel.threads(),
            shared_bytes: 0,
            arguments,
        };
        // SAFETY: the arguments come from the kernel's own module.
        let launch = || unsafe { context.driver.launch(launch, self.lane.stream, scratch) };
        context
            .making_room(launch)
            .inspect(|()| self.own_launches += 1)
    }

    /// Writes a scalar. Unlike a copy, it needs no host memory once the call has returned.
    pub fn set(&mut self, device: u64, value: &[u8]) -> Result<()> {
        self.start_other_work()?;
        let (driver, stream) = (self.context.driver, self.lane.stream);
        let (words, bytes) = value.as_chunks();
        for (address, &word) in (device..).step_by(4).zip(words) {
            driver.set_word(address, u32::from_ne_bytes(word), stream)?;
        }
        (device + 4 * words.len() as u64..)
            .zip(bytes)
            .try_for_each(|(address, &byte)| driver.set_bytes(address, byte, 1, stream))
    }

    pub fn tensor_map(&self, tensor: &Tensor) -> Result<[u64; 16]> {
        self.context.driver.tensor_map(tensor)
    }

    fn start_other_work(&mut self) -> Result<()> {
        self.submit_batch()?;
        self.idle = false;
        Ok(())
    }

    /// # Safety
    /// `arguments` are those that the kernel takes.
    pub unsafe fn launch(
        &mut self,
        kernel: i64,
        blocks: i64,
        threads: i64,
        shared_bytes: i64,
        arguments: &[u64],
    ) -> Result<()> {
        let known = usize::try_from(kernel)
            .ok()
            .filter(|&kernel| kernel < self.program.kernel_count());
        let (Some(kernel), Ok(threads), Ok(shared_bytes)) =
            (known, u32::try_from(threads), u32::try_from(shared_bytes))
        else {
            return Err(Problem::Unusable(format!(
                "cannot launch kernel {kernel} with {threads} threads and {shared_bytes} bytes of shared memory"
            )));
        };
        if blocks > self.context.card.max_blocks {
            return Err(Problem::Declined(format!(
                "a grid of {blocks} blocks is past the limit of the card"
            )));
        }
        tracing::trace!(kernel = ?self.program.kernel_name(kernel), blocks, threads, "launch");
        let function = self
            .context
            .function(&self.loaded, self.program, kernel, shared_bytes)?;
        let launch = Launch {
            function,
            blocks: blocks as u32,
            threads,
            shared_bytes,
            arguments,
        };
        self.batch.push(kernel, launch);
        if self.batch.len() == batch::CAPACITY {
            self.submit_batch()?;
        }
        Ok(())
    }

    pub fn submit_batch(&mut self) -> Result<()> {
        if self.batch.len() == 0 {
            return Ok(());
        }
        if self.stopwatch.as_ref().is_some_and(Stopwatch::is_full) {
            self.settle()?;
        }
        self.idle = false;
        if self.launch_as_graph()? {
            self.has_launched = true;
        } else {
            self.launch_one_by_one()?;
        }
        self.batch.clear();
        self.stopwatch.as_mut().map_or(Ok(()), Stopwatch::stop)
    }

    fn launch_as_graph(&mut self) -> Result<bool> {
        let (batch, stopwatch) = (&self.batch, &mut self.stopwatch);
        let starting = || match stopwatch {
            Some(stopwatch) => stopwatch.switch_to(Activity::graph(batch)),
            None => Ok(()),
        };
        // SAFETY: the promise made to `launch`.
        let launched = unsafe { self.context.graphs.launch(batch, &self.lane, starting)? };
        if launched && let Some(usage) = &mut self.usage {
            for (kernel, launch) in batch.launches() {
                usage.add_launch(kernel, launch, true);
            }
        }
        Ok(launched)
    }

    fn launch_one_by_one(&mut self) -> Result<()> {
        let (context, scratch) = (&self.context, &mut self.argument_pointers);
        for (kernel, launch) in self.batch.launches() {
            if let Some(stopwatch) = &mut self.stopwatch {
                stopwatch.switch_to(Activity::Kernel(kernel))?;
            }
            if let Some(usage) = &mut self.usage {
                usage.add_launch(kernel, launch, false);
            }
            context.making_room(|| {
                // SAFETY: the promise made to `launch`.
                unsafe { context.driver.launch(launch, self.lane.stream, scratch) }
            })?;
            self.has_launched = true;
        }
        Ok(())
    }

    /// Waits for all that was queued, and says whether it succeeded.
    pub fn finish(&mut self) -> Result<()> {
        self.refuse_under_capture()?;
        self.submit_batch()?;
        self.settle()
    }

    /// The same, if a copy from or to host memory may be under way.
    pub fn finish_copies(&mut self) -> Result<()> {
        match self.is_copying {
            true => self.finish(),
            false => Ok(()),
        }
    }

    /// The same, before the host runs a kernel's code itself.
    pub fn finish_for_the_host(&mut self) -> Result<()> {
        self.finish()?;
        self.has_launched = true;
        Ok(())
    }

    /// Gives the driver all that was queued. Waits for it, unless the caller's stream may run on.
    pub fn hand_over(&mut self) -> Result<()> {
        self.submit_batch()?;
        if self.must_wait() {
            self.settle()
        } else {
            Ok(())
        }
    }

    /// The same for a session of a span, which waits only to read the stopwatch.
    pub fn hand_over_in_span(&mut self) -> Result<()> {
        match self.stopwatch {
            Some(_) => self.finish(),
            None => self.submit_batch(),
        }
    }

    fn must_wait(&self) -> bool {
        self.lane.must_drain() || self.is_copying || self.stopwatch.is_some()
    }

    /// Waits for what the driver has been given, and reads the stopwatch.
    fn settle(&mut self) -> Result<()> {
        if !self.idle {
            self.wait()?;
            (self.idle, self.is_copying) = (true, false);
        }
        self.lane.recycle(&self.context);
        match self.stopwatch.as_mut().zip(self.usage.as_mut()) {
            Some((stopwatch, usage)) => {
                stopwatch.read(|activity, time| usage.add_time(activity, time))
            }
            None => Ok(()),
        }
    }
}

impl Channel for Queue {
    fn max_pitch(&self) -> usize {
        self.context.card.max_pitch
    }

    unsafe fn send(&self, direction: Direction, rows: Rows) -> Result<()> {
        let (driver, stream) = (self.context.driver, self.lane.stream);
        if !self.is_capturing() {
            // SAFETY: the caller's promise.
            return unsafe { driver.copy(direction, rows, stream) };
        }
        // A graph reads host memory when it is launched, so it gets a copy that it owns.
        let mut bytes = Vec::with_capacity(rows.count * rows.bytes);
        for start in (0..rows.count).map(|row| rows.host.wrapping_add(row * rows.host_pitch)) {
            // SAFETY: the caller's promise.
            bytes.extend_from_slice(unsafe { slice::from_raw_parts(start, rows.bytes) });
        }
        let kept = Rows {
            host: bytes.as_mut_ptr(),
            host_pitch: rows.bytes,
            ..rows
        };
        driver.give_to_capture(bytes, stream)?;
        // SAFETY: the bytes last as long as the graph.
        unsafe { driver.copy(direction, kept, stream) }
    }

    fn wait(&self) -> Result<()> {
        match self.is_capturing() {
            // `send` is done with its rows.
            true => Ok(()),
            false => self.context.driver.synchronize(self.lane.stream),
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.release();
        }
        // Work in flight may still read host arrays and write our blocks.
        let has_failed = self.must_wait() && !self.idle && self.wait().is_err();
        self.lane.release(&self.context, has_failed);
        self.report();
    }
}
