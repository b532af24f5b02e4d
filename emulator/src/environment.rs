//! The host's floating-point environment. A program that is linked with `-ffast-math` flushes to zero, and a card does not.

use std::ffi::c_int;
use std::ptr;

/// Room for C's `fenv_t`.
type State = [u64; 8];

unsafe extern "C" {
    fn fegetenv(state: *mut State) -> c_int;
    fn fesetenv(state: *const State) -> c_int;
}

/// Keeps the default one on this thread, and on those that it starts, until it is dropped.
pub struct DefaultEnvironment(State);

impl DefaultEnvironment {
    pub fn enter() -> Self {
        let mut state = State::default();
        // SAFETY: the state has room, and the address is `FE_DFL_ENV`.
        unsafe {
            fegetenv(&mut state);
            fesetenv(ptr::without_provenance(usize::MAX));
        }
        Self(state)
    }
}

impl Drop for DefaultEnvironment {
    fn drop(&mut self) {
        // SAFETY: `fegetenv` has written it.
        unsafe { fesetenv(&self.0) };
    }
}
