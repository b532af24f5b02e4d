//! One attempt to run a loop nest on the device, and what happens when it cannot go on.

use std::ffi::CStr;
use std::mem;
use std::sync::LazyLock;

use crate::layout::HostBox;
use crate::overlap::Footprint;
use crate::problem::{self, Problem, Result};
use crate::program::Program;
use crate::queue::Queue;
use crate::settings::SETTINGS;
use crate::transfer::{Direction, Transfer};
use crate::{abi, report};

/// One attempt to run a loop nest on the device. Opaque to compiled code.
pub struct Session {
    name: &'static CStr,
    program: Program,
    touched: Vec<Touched>,
    state: State,
}

enum State {
    /// No driver has been touched.
    Checking,
    /// The host's arrays are as they were.
    Running(Queue),
    /// The host's arrays may have changed, so there is no way back.
    CopyingOut(Queue),
    /// The host version must run.
    Abandoned,
}

struct Touched {
    name: &'static CStr,
    footprint: Footprint,
    written: bool,
}

impl Session {
    pub(crate) fn open(program: Program, name: &'static CStr) -> Self {
        // Reading the settings starts the log.
        LazyLock::force(&SETTINGS);
        let mut session = Self {
            name,
            program,
            touched: Vec::new(),
            state: State::Checking,
        };
        if !(1..=abi::VERSION).contains(&program.abi_version()) {
            session.abandon(Problem::Unusable(format!(
                "the code needs version {} of the runtime's interface, but is linked with version {}",
                program.abi_version(),
                abi::VERSION
            )));
        }
        session
    }

    pub(crate) fn require(&mut self, condition: bool, reason: &CStr) {
        if !condition {
            self.attempt(|_| {
                Err::<(), _>(Problem::Declined(reason.to_string_lossy().into_owned()))
            });
        }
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
                footprint,
                written,
            });
            Ok(())
        });
    }

    pub(crate) fn connect(&mut self) -> i32 {
        self.attempt(|session| Ok(session.queue()?.arch()))
    }

    pub(crate) fn alloc(&mut self, element_bytes: i64, extents: &[i64], limit: i64) -> u64 {
        self.attempt(|session| {
            let elements = match extents.iter().any(|&extent| extent <= 0) {
                true => Some(0),
                false => extents
                    .iter()
                    .try_fold(1, |count: i64, &extent| count.checked_mul(extent)),
            };
            let bytes = elements
                .filter(|&elements| elements <= limit)
                .and_then(|elements| usize::try_from(elements.checked_mul(element_bytes)?).ok())
                .ok_or_else(|| {
                    Problem::Declined(format!(
                        "an array of extents {extents:?} is too large for the kernels' indices"
                    ))
                })?;
            session.queue()?.allocate(bytes)
        })
    }

    /// # Safety
    /// The host box stays valid until the session is closed.
    pub(crate) unsafe fn copy(&mut self, direction: Direction, region: HostBox<'_>, device: u64) {
        if region.is_empty() {
            return;
        }
        self.attempt(|session| {
            if let Some((_, axis)) = region.out_of_bounds() {
                return Err(Problem::Unusable(format!(
                    "a copy leaves its device array: {axis:?}"
                )));
            }
            if direction == Direction::ToHost {
                session.commit()?;
            }
            // SAFETY: the caller's promise.
            unsafe {
                session
                    .queue()?
                    .copy(direction, &Transfer::new(direction, region, device))
            }
        });
    }

    /// # Safety
    /// `arguments` are those that the kernel takes.
    pub(crate) unsafe fn launch(
        &mut self,
        kernel: i64,
        blocks: i64,
        threads: i64,
        arguments: &[u64],
    ) {
        if blocks > 0 {
            // SAFETY: the caller's promise.
            self.attempt(|session| unsafe {
                session.queue()?.launch(kernel, blocks, threads, arguments)
            });
        }
    }

    pub(crate) fn close(mut self) -> bool {
        self.attempt(|session| {
            if let State::Running(queue) | State::CopyingOut(queue) = &mut session.state {
                queue.finish()?;
                tracing::info!(session = ?session.name, "ran on the device");
            }
            Ok(true)
        })
    }

    /// Runs `step` unless the session is abandoned, and abandons it if `step` fails.
    fn attempt<T: Default>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> T {
        if matches!(self.state, State::Abandoned) {
            return T::default();
        }
        step(self).unwrap_or_else(|problem| {
            self.abandon(problem);
            T::default()
        })
    }

    /// The queue of a session that is not abandoned, connecting if need be.
    fn queue(&mut self) -> Result<&mut Queue> {
        if matches!(self.state, State::Checking) {
            self.state = State::Running(Queue::new(self.program)?);
        }
        match &mut self.state {
            State::Running(queue) | State::CopyingOut(queue) => Ok(queue),
            State::Checking | State::Abandoned => {
                unreachable!("`attempt` skips abandoned sessions")
            }
        }
    }

    /// Passes the point of no return, if every kernel has succeeded.
    fn commit(&mut self) -> Result<()> {
        if !matches!(self.state, State::CopyingOut(_)) {
            self.queue()?.finish()?;
            if let State::Running(queue) = mem::replace(&mut self.state, State::Abandoned) {
                self.state = State::CopyingOut(queue);
            }
        }
        Ok(())
    }

    fn abandon(&mut self, problem: Problem) {
        let host_is_intact = !matches!(self.state, State::CopyingOut(_));
        self.state = State::Abandoned;
        let name = self.name.to_string_lossy();
        if !host_is_intact {
            problem::fatal(format_args!(
                "{name}: {problem} while results were being copied back"
            ));
        }
        if !matches!(problem, Problem::Declined(_)) {
            if SETTINGS.require_gpu {
                problem::fatal(format_args!(
                    "{name}: {problem}, and POLYACC_REQUIRE_GPU is set"
                ));
            }
            problem::warn_once(format_args!("{name}: {problem}; running on the host"));
        }
        tracing::info!(session = ?self.name, reason = %problem, "runs on the host");
        if report::is_wanted() {
            report::add_fallback(format!("{name}: {problem}"));
        }
    }
}
