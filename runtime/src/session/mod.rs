//! One attempt to run a loop nest on the device, and what happens when it cannot go on.

mod arrays;
mod device_call;
mod keeping;
mod launches;
mod pieces;
mod run_condition;

use std::ffi::CStr;
use std::mem;
use std::sync::LazyLock;

use self::keeping::Kept;
use self::launches::Upload;
use self::pieces::Pieces;
use self::run_condition::{Touched, Weighed};
use crate::abi::{Call, Constant};
use crate::driver::Stream;
use crate::loan::Loan;
use crate::problem::{self, Problem, Result, without_unwinding};
use crate::program::Program;
use crate::queue::Queue;
use crate::resident::Residents;
use crate::results::Results;
use crate::settings::SETTINGS;
use crate::span::{self, Span};
use crate::{abi, errors, report, unwinding};

/// One attempt to run a loop nest on the device. Opaque to compiled code.
pub struct Session {
    name: &'static CStr,
    program: Program,
    /// The call of `NAME_device` that the session is part of.
    call: Option<&'static Call>,
    uses_managed_memory: bool,
    /// The program's.
    constants: &'static [Constant],
    touched: Vec<Touched>,
    weighed: Option<Weighed>,
    residents: Residents,
    /// The device memory that stands for host buffers in a call of `NAME_device`.
    locals: Vec<std::ops::Range<u64>>,
    /// Those that wait for the first kernel that needs them.
    uploads: Vec<Upload>,
    pieces: Option<Pieces>,
    /// The thread's, if it is in one.
    span: Option<Box<Span>>,
    kept: Kept,
    state: State,
    /// After `state` and `span`, so that it is dropped after the queue.
    results: Results,
    /// Likewise.
    loans: Vec<Loan>,
    /// What the caller is told on closing.
    error: Option<String>,
    /// Whether the call then stops.
    stops: bool,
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
            constants: &[],
            touched: Vec::new(),
            weighed: None,
            residents: Residents::default(),
            locals: Vec::new(),
            uploads: Vec::new(),
            pieces: None,
            span: call.map_or_else(span::take, |_| None),
            kept: Kept::default(),
            state: State::Checking,
            loans: Vec::new(),
            results: Results::default(),
            error: None,
            stops: false,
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

    /// Whether the host version is to be skipped.
    pub(crate) fn close(&mut self) -> bool {
        let is_done = self.attempt(|session| {
            if matches!(session.state, State::Checking) {
                // Only code for the CPU gets here without having connected.
                if report::is_wanted() {
                    report::add_cpu_run(&session.name.to_string_lossy());
                }
                return Ok(true);
            }
            session.deliver()?;
            match session.span {
                Some(_) => session.leave_to_the_span()?,
                None => session.queue()?.hand_over()?,
            }
            tracing::info!(session = ?session.name, "ran on the device");
            // Dropping the queue calls the driver, so it belongs under the same guard.
            session.state = State::Checking;
            Ok(true)
        });
        self.span.take().into_iter().for_each(span::put);
        match self.error.take() {
            Some(message) if self.stops => unwinding::stop(&message),
            Some(message) => errors::raise(&message),
            None => {}
        }
        is_done || matches!(self.state, State::Lost)
    }

    fn deliver(&mut self) -> Result<()> {
        self.upload(|_| true)?;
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

    /// Runs `step` unless the session or its piece is abandoned, and abandons it if `step` fails.
    fn attempt<T: Default>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> T {
        if matches!(self.state, State::Abandoned | State::Lost)
            || self.pieces.as_ref().is_some_and(Pieces::is_too_large)
        {
            return T::default();
        }
        without_unwinding(|| step(self)).unwrap_or_else(|problem| {
            if !(self.pieces.as_mut()).is_some_and(|pieces| pieces.will_shrink_for(&problem)) {
                self.abandon(&problem);
            }
            T::default()
        })
    }

    /// The queue of a session that is not abandoned, connecting if need be.
    fn queue(&mut self) -> Result<&mut Queue> {
        Ok(self.queue_and_span()?.0)
    }

    fn queue_and_span(&mut self) -> Result<(&mut Queue, Option<&mut Span>)> {
        if matches!(self.state, State::Checking) {
            let stream = self.call.map(|call| Stream::of_caller(call.stream));
            self.state = State::Running(match self.take_from_the_span()? {
                Some(queue) => queue,
                None => Queue::new(self.program, stream)?,
            });
        }
        match &mut self.state {
            State::Running(queue) => Ok((queue, self.span.as_deref_mut())),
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
        let mut past_return = self.call.is_none().then(|| self.past_return()).flatten();
        let state = mem::replace(&mut self.state, State::Abandoned);
        if let (State::Running(queue), Problem::Declined(_), Some(weighed)) =
            (&state, problem, &self.weighed)
            && queue.has_launched()
        {
            crate::decision::set_back(weighed.formulas);
        }
        let is_home = without_unwinding(|| match state {
            State::Running(queue) => self.go_home(Some(queue)),
            _ if self.kept.must_go_home => self.go_home(None),
            _ => Ok(true),
        });
        if self.span.is_some() && !is_home.unwrap_or(false) {
            past_return = Some(span::ONLY_COPY);
        }
        let name = self.name.to_string_lossy();
        if let Some(call) = self.call {
            call.status.set(problem.status());
        }
        if let Problem::Assertion(text) = problem
            && (self.call.is_some() || past_return.is_some())
        {
            (self.error, self.stops) = (Some(format!("{name}: {text}")), true);
            return;
        }
        if self.call.is_some() {
            return problem::print(format_args!("polyacc: error: {name}: {problem}"));
        }
        if let Some(activity) = past_return {
            self.error = Some(format!("{name}: {problem} while {activity}"));
            self.state = State::Lost;
            return;
        }
        match problem {
            Problem::Declined(_) | Problem::Assertion(_) => {}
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

/// For a call that has had no session.
pub(crate) fn note_fallback(message: impl std::fmt::Display) {
    LazyLock::force(&SETTINGS);
    tracing::info!(reason = %message, "runs on the host");
    if report::is_wanted() {
        report::add_fallback(message.to_string());
    }
}

#[cfg(test)]
mod tests {
    use std::ptr;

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
