//! One attempt to run a loop nest on the device, and what happens when it cannot go on.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::LazyLock;
use std::{mem, ptr};

use polyacc_cost::Specification;

use crate::abi::Call;
use crate::driver::Stream;
use crate::kernels::Kernel;
use crate::layout::HostBox;
use crate::loan::Loan;
use crate::mirrors::{Buffer, Kind};
use crate::output::Slice;
use crate::overlap::Footprint;
use crate::problem::{self, Problem, Result, without_unwinding};
use crate::program::Program;
use crate::queue::Queue;
use crate::resident::{Candidate, Residents};
use crate::results::Results;
use crate::settings::SETTINGS;
use crate::tensor::Tensor;
use crate::transfer::{Direction, Transfer};
use crate::{abi, decision, errors, report};

/// One attempt to run a loop nest on the device. Opaque to compiled code.
pub struct Session {
    name: &'static CStr,
    program: Program,
    /// The call of `NAME_device` that the session is part of.
    call: Option<&'static Call>,
    uses_managed_memory: bool,
    touched: Vec<Touched>,
    residents: Residents,
    /// The device memory that stands for host buffers.
    mirrors: Vec<Range<u64>>,
    /// The formulas, the parameters and the card by which it has been found worth offloading.
    weighed: Option<(&'static [i64], Vec<i64>, Specification)>,
    state: State,
    /// After `state`, so that it is dropped after the queue.
    results: Results,
    /// Likewise.
    loans: Vec<Loan>,
    /// What the caller is told on closing.
    error: Option<String>,
}

#[expect(clippy::large_enum_variant, reason = "a session is boxed as a whole")]
enum State {
    /// No driver has been touched.
    Checking,
    Running(Queue),
    /// The host version must run.
    Abandoned,
    /// The host version cannot run, since its inputs are gone.
    Lost,
}

struct Touched {
    name: &'static CStr,
    address: u64,
    footprint: Footprint,
    written: bool,
}

impl Session {
    pub(crate) fn open(
        program: Program,
        name: &'static CStr,
        call: Option<&'static Call>,
        uses_managed_memory: bool,
    ) -> Self {
        let mut session = Self {
            name,
            program,
            call,
            uses_managed_memory,
            touched: Vec::new(),
            residents: Residents::default(),
            mirrors: Vec::new(),
            weighed: None,
            state: State::Checking,
            loans: Vec::new(),
            results: Results::default(),
            error: None,
        };
        session.attempt(|_| {
            // Reading the settings starts the log.
            LazyLock::force(&SETTINGS);
            match program.abi_version() {
                1..=abi::VERSION => Ok(()),
                version => Err(Problem::Unusable(format!(
                    "the code needs version {version} of the runtime's interface, but is linked with version {}",
                    abi::VERSION
                ))),
            }
        });
        session
    }

    pub(crate) fn require(&mut self, condition: bool, reason: &CStr) {
        if !condition {
            self.attempt(|_| {
                Err::<(), _>(Problem::Declined(reason.to_string_lossy().into_owned()))
            });
        }
    }

    pub(crate) fn weigh(&mut self, formulas: &'static [i64], parameters: &[i64], arch: u32) {
        if self.call.is_none() {
            let card = self.attempt(|_| decision::weigh(formulas, parameters, arch).map(Some));
            self.weighed = card.map(|card| (formulas, parameters.to_vec(), card));
        }
    }

    pub(crate) fn choose(&mut self, formulas: &[i64], parameters: &[i64], choices: &mut [i64]) {
        choices.fill(0);
        self.attempt(|session| {
            let card = session.queue()?.card();
            decision::choose(formulas, parameters, card, session.call.is_none(), choices);
            Ok(())
        });
    }

    pub(crate) fn touch(&mut self, name: &'static CStr, region: HostBox<'_>, written: bool) {
        if region.is_empty() {
            return;
        }
        self.attempt(|session| {
            let decline =
                |what: &str| Problem::Declined(format!("{} {what}", name.to_string_lossy()));
            if let Some((dimension, axis)) = region.out_of_bounds() {
                let last = axis.origin.saturating_add(axis.size - 1);
                return Err(decline(&format!(
                    "is subscripted from {} to {last} in dimension {dimension}, whose size is {}",
                    axis.origin, axis.extent
                )));
            }
            let footprint =
                Footprint::of(region).ok_or_else(|| decline("has strides that overflow"))?;
            if written && footprint.may_overlap_itself() {
                return Err(decline("is written and may overlap itself"));
            }
            let mut conflicting = session
                .touched
                .iter()
                .filter(|other| written || other.written);
            if let Some(other) = conflicting.find(|other| footprint.may_overlap(&other.footprint)) {
                return Err(decline(&format!(
                    "overlaps {}, and one of them is written",
                    other.name.to_string_lossy()
                )));
            }
            session.touched.push(Touched {
                name,
                address: region.address(),
                footprint,
                written,
            });
            Ok(())
        });
    }

    pub(crate) fn connect(&mut self) -> i32 {
        self.attempt(|session| {
            let card = session.queue()?.card();
            if let Some((formulas, parameters, _)) = session
                .weighed
                .take()
                .filter(|&(.., assumed)| assumed != card)
            {
                decision::weigh(formulas, &parameters, card.arch)?;
            }
            Ok(session.queue()?.arch())
        })
    }

    pub(crate) fn alloc(&mut self, element_bytes: i64, extents: &[i64], limit: i64) -> u64 {
        self.attempt(|session| {
            let bytes = array_bytes(element_bytes, extents, limit)?;
            session.queue()?.allocate(bytes)
        })
    }

    /// A cleared byte for each element of `device`, or 0 if that is the caller's own array.
    pub(crate) fn mask(&mut self, device: u64, extents: &[i64]) -> u64 {
        if self.residents.in_place().any(|(array, _)| array == device) {
            return 0;
        }
        self.attempt(|session| {
            let bytes = array_bytes(1, extents, i64::MAX)?;
            let mask = session.queue()?.allocate_zeros(bytes)?;
            session.results.add_mask(device, mask);
            Ok(mask)
        })
    }

    pub(crate) fn flag(&mut self) -> u64 {
        self.attempt(|session| {
            if session.results.flag.is_none() {
                session.results.flag = Some(session.queue()?.allocate_zeros(size_of::<u32>())?);
            }
            Ok(session.results.flag.unwrap_or_default())
        })
    }

    /// The address that stands for a whole buffer: its own, or that of a copy on the device.
    ///
    /// # Safety
    /// As for [`Queue::mirror`].
    pub(crate) unsafe fn mirror(&mut self, buffer: Buffer, kind: Option<Kind>) -> u64 {
        let device = match (self.call, kind, buffer.bytes) {
            (Some(call), Some(kind), 1..) => {
                // SAFETY: the caller's promise.
                self.attempt(|session| unsafe { session.queue()?.mirror(call, buffer, kind) })
            }
            _ => None,
        };
        (self.mirrors).extend(device.map(|start| start..start + buffer.bytes as u64));
        device.unwrap_or(buffer.address as u64)
    }

    /// The array that kernels use for one of the caller's: that very one, or else a new one.
    pub(crate) fn place(&mut self, mut array: Candidate<'_>, is_argument: bool) -> u64 {
        let is_in_place = self.attempt(|session| {
            let ends = [array.address, array.last_address()];
            Ok(!array.is_empty()
                && session.is_resident(ends, is_argument)?
                && session.residents.add(&mut array))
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
        if self.call.is_none() {
            return Ok(self.uses_managed_memory && self.queue()?.driver().is_managed(ends[0])?);
        }
        // Host code may use any other array next, and a call does not wait for what is in place.
        if !is_argument {
            return Ok(self.mirrors.iter().any(|mirror| mirror.contains(&ends[0])));
        }
        // A kernel that faults would take the caller's whole context with it.
        let driver = self.queue()?.driver();
        if driver.reaches(ends[0])? && driver.reaches(ends[1])? {
            return Ok(true);
        }
        let array = self.touched.iter().find(|array| array.address == ends[0]);
        Err(Problem::Declined(format!(
            "{} is not in memory that the current context's device can reach",
            array
                .map_or(c"an argument", |array| array.name)
                .to_string_lossy()
        )))
    }

    /// The one element of an argument of rank 0, in the low bytes of a word.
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
            session.is_resident([address; 2], true)?;
            let target = HostBox {
                host,
                element_bytes: bytes,
                axes: &[],
            };
            let (queue, direction) = (session.queue()?, Direction::ToHost);
            // SAFETY: the word outlives the wait.
            unsafe { queue.copy(direction, &Transfer::new(direction, target, address))? };
            queue.finish()
        });
        u64::from_le_bytes(word)
    }

    /// # Safety
    /// The host box stays valid until the session is closed.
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
            let direction = Direction::ToDevice;
            let transfer = Transfer::new(direction, region, device);
            if session.residents.contains(region.address()) {
                tracing::debug!(bytes = transfer.bytes(), "repack");
                let queue = session.queue()?;
                return transfer.repack(&mut |blocks, arguments| {
                    queue.launch_own(Kernel::Repack, blocks, arguments)
                });
            }
            if session.call.is_some() && region.axes.is_empty() {
                // SAFETY: the caller's promise.
                let value = unsafe { abi::list(region.host, region.element_bytes) };
                return session.queue()?.set(device, value);
            }
            // SAFETY: the caller's promise.
            unsafe { session.queue()?.copy(direction, &transfer) }
        });
    }

    /// Each axis has indices that are `steps` apart, or next to each other if it has none.
    ///
    /// # Safety
    /// Those elements stay writable until the session is closed.
    pub(crate) unsafe fn copy_out(&mut self, region: HostBox<'_>, steps: &[i64], device: u64) {
        if !region.is_empty() && region.address() != device {
            self.attempt(|session| {
                let slices = require_inside(region.axes, steps)?;
                session.results.add_box(region, slices, device);
                Ok(())
            });
        }
    }

    fn deliver(&mut self) -> Result<()> {
        match &mut self.state {
            // SAFETY: the promise made to `copy_out`.
            State::Running(queue) => unsafe { self.results.deliver(queue, &self.residents) },
            _ => Ok(()),
        }
    }

    /// Keeps the order of a copy out and the work after it.
    fn deliver_earlier_outputs(&mut self) {
        if self.results.has_outputs() {
            self.attempt(Self::deliver);
        }
    }

    /// # Safety
    /// `arguments` are those that the kernel takes.
    pub(crate) unsafe fn launch(
        &mut self,
        kernel: i64,
        blocks: i64,
        threads: i64,
        shared_bytes: i64,
        arguments: &[u64],
    ) {
        if blocks > 0 {
            self.deliver_earlier_outputs();
            // SAFETY: the caller's promise.
            self.attempt(|session| unsafe {
                session
                    .queue()?
                    .launch(kernel, blocks, threads, shared_bytes, arguments)
            });
        }
    }

    /// `lists` has the array's extents, its ends and the sizes of a box.
    pub(crate) fn tensor_map(&mut self, device: u64, lists: [&[i64]; 3]) -> [u64; 16] {
        self.attempt(|session| match Tensor::new(device, lists)? {
            Some(tensor) => session.queue()?.tensor_map(&tensor),
            None => Ok([0; 16]),
        })
    }

    /// Arrays that are in place are managed memory, which the host can reach as it is.
    pub(crate) fn borrow(&mut self, arrays: &mut [u64], written: &[i64]) -> bool {
        self.attempt(|session| {
            for (array, &written) in arrays.iter_mut().zip(written) {
                if let Some(bytes) = session.queue()?.allocation(*array) {
                    session.loans.push(Loan::new(*array, bytes, written != 0)?);
                    let (State::Running(queue), Some(loan)) =
                        (&mut session.state, session.loans.last_mut())
                    else {
                        unreachable!("both have just been made");
                    };
                    // SAFETY: loans outlive the queue, or else its next wait.
                    unsafe { loan.copy(Direction::ToHost, queue)? };
                    *array = loan.address().expose_provenance() as u64;
                }
            }
            session.queue()?.finish_for_the_host().map(|()| true)
        })
    }

    pub(crate) fn give_back(&mut self) {
        self.attempt(|session| {
            if let State::Running(queue) = &mut session.state {
                for loan in session.loans.iter_mut().filter(|loan| loan.is_written) {
                    // SAFETY: loans outlive the queue, or else its next wait.
                    unsafe { loan.copy(Direction::ToDevice, queue)? };
                }
                queue.finish()?;
            }
            session.loans.clear();
            Ok(())
        });
    }

    /// Whether the host version is to be skipped.
    pub(crate) fn close(&mut self) -> bool {
        let is_done = self.attempt(|session| {
            session.deliver()?;
            if let State::Running(queue) = &mut session.state {
                queue.hand_over()?;
                tracing::info!(session = ?session.name, "ran on the device");
            } else if report::is_wanted() {
                // Only code for the CPU gets here without having connected.
                report::add_cpu_run(&session.name.to_string_lossy());
            }
            // Dropping the queue calls the driver, so it belongs under the same guard.
            session.state = State::Checking;
            Ok(true)
        });
        if let Some(message) = self.error.take() {
            errors::raise(&message);
        }
        is_done || matches!(self.state, State::Lost)
    }

    /// Runs `step` unless the session is abandoned, and abandons it if `step` fails.
    fn attempt<T: Default>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> T {
        if matches!(self.state, State::Abandoned | State::Lost) {
            return T::default();
        }
        without_unwinding(|| step(self)).unwrap_or_else(|problem| {
            self.abandon(&problem);
            T::default()
        })
    }

    /// The queue of a session that is not abandoned, connecting if need be.
    fn queue(&mut self) -> Result<&mut Queue> {
        if matches!(self.state, State::Checking) {
            let stream = self.call.map(|call| Stream::of_caller(call.stream));
            self.state = State::Running(Queue::new(self.program, stream)?);
        }
        match &mut self.state {
            State::Running(queue) => Ok(queue),
            _ => unreachable!("`attempt` skips sessions that have failed"),
        }
    }

    /// What is going on that the host version could not start again from.
    fn past_return(&self) -> Option<&'static str> {
        let is_spoilt = |(array, is_written)| is_written && !self.results.can_be_redone(array);
        if let State::Running(queue) = &self.state
            && queue.has_launched()
            && !self.residents.is_empty()
            && (self.residents.in_place().any(is_spoilt) || queue.has_faulted())
        {
            return Some("kernels were working on managed memory");
        }
        (self.results.has_overwritten_input()).then_some("results were being copied back")
    }

    #[cold]
    fn abandon(&mut self, problem: &Problem) {
        let past_return = self.call.is_none().then(|| self.past_return()).flatten();
        let state = mem::replace(&mut self.state, State::Abandoned);
        let _ = without_unwinding(|| {
            drop(state);
            Ok(())
        });
        let name = self.name.to_string_lossy();
        if let Some(call) = self.call {
            call.status.set(problem.status());
            return problem::print(format_args!("polyacc: error: {name}: {problem}"));
        }
        if let Some(activity) = past_return {
            self.error = Some(format!("{name}: {problem} while {activity}"));
            self.state = State::Lost;
            return;
        }
        match problem {
            Problem::Declined(_) => {}
            _ if SETTINGS.require_gpu => {
                self.error = Some(format!("{name}: {problem}, and POLYACC_REQUIRE_GPU is set"));
                return;
            }
            _ => problem::warn_once(format_args!("{name}: {problem}; running on the host")),
        }
        tracing::info!(session = ?self.name, reason = %problem, "runs on the host");
        if report::is_wanted() {
            report::add_fallback(format!("{name}: {problem}"));
        }
    }
}

/// Declines an array of more than `limit` elements.
fn array_bytes(element_bytes: i64, extents: &[i64], limit: i64) -> Result<usize> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_ends_the_session_and_not_the_process() {
        let descriptor = abi::Program {
            abi_version: abi::VERSION,
            id: 0.into(),
            image_count: 0,
            images: ptr::null(),
            kernel_count: 0,
            kernel_names: ptr::null(),
        };
        let call = &*Box::leak(Box::new(Call {
            stream: ptr::null_mut(),
            status: 0.into(),
        }));
        // SAFETY: the descriptor outlives the session.
        let program = unsafe { Program::new(&descriptor) };
        let mut session = Session::open(program, c"nest", Some(call), false);
        session.attempt::<()>(|_| panic!());
        assert!(!session.close());
        assert_eq!(call.status.get(), abi::NO_DEVICE);
    }
}
