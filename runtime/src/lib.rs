//! What code compiled by polyacc calls to reach a GPU.
//!
//! Compiled code opens a *session* for each call of an offloaded loop nest, states its
//! assumptions, copies, launches and closes. If anything goes wrong before the first host array
//! is written, closing tells it to run the host version instead.
//!
//! [`abi`] is the whole interface. The crate links neither LLVM nor isl, and loads the CUDA
//! driver when the first session needs it, so a compiled library also starts where there is none.

pub mod abi;
mod context;
mod driver;
mod layout;
mod log;
mod memref_copy;
mod overlap;
mod pool;
mod problem;
mod program;
mod queue;
mod report;
mod session;
mod settings;
mod stopwatch;
mod transfer;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: a panic in the runtime aborts at the C boundary, so none can be observed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
