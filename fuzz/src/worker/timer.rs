//! Measures and limits each phase in CPU time, which a busy machine does not stretch.

use std::ffi::{c_int, c_long};

use crate::message::{Message, Phase};

const ITIMER_PROF: c_int = 2;

/// C's `struct itimerval`: seconds and microseconds, twice.
#[repr(C)]
#[derive(Default)]
struct Timer {
    interval: [c_long; 2],
    left: [c_long; 2],
}

unsafe extern "C" {
    safe fn setitimer(which: c_int, new: &Timer, old: &mut Timer) -> c_int;
}

pub struct Clock {
    pub seconds: u32,
}

impl Clock {
    /// `SIGPROF` ends the process if `work` takes too long.
    pub fn time<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        Message::Started(phase).send();
        let (limit, mut timer) = (self.seconds.into(), Timer::default());
        setitimer(
            ITIMER_PROF,
            &Timer {
                left: [limit, 0],
                ..Timer::default()
            },
            &mut timer,
        );
        let start = cpu_microseconds();
        let result = work();
        setitimer(ITIMER_PROF, &Timer::default(), &mut timer);
        Message::Spent(phase, cpu_microseconds() - start).send();
        result
    }
}

fn cpu_microseconds() -> u64 {
    unsafe extern "C" {
        safe fn clock() -> c_long;
    }
    clock() as u64
}
