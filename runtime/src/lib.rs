//! What code compiled by polyacc calls to reach a GPU.
//!
//! Compiled code opens a *session* for each call of an offloaded loop nest, states its
//! assumptions, copies, launches and closes. If anything goes wrong while the host still has its
//! inputs, closing tells it to run the host version instead. Within a *span*, arrays stay on the device
//! from one session to the next.
//!
//! [`abi`] is the whole interface. The crate links neither LLVM nor isl, and loads the CUDA
//! driver when the first session needs it, so a compiled library also starts where there is none.

pub mod abi;
mod batch;
mod bounds;
mod buffers;
mod constants;
mod context;
mod credit;
mod current;
mod decision;
mod download;
mod driver;
mod errors;
mod fork;
mod graphs;
mod kernels;
mod lane;
mod layout;
mod loan;
mod locals;
mod log;
mod managed;
mod memref_copy;
mod mirror;
mod output;
mod overlap;
mod permuted;
mod pool;
mod problem;
mod program;
mod queue;
mod repack;
mod repeats;
mod report;
mod resident;
mod results;
mod section;
mod session;
mod settings;
mod span;
mod staging;
mod stopwatch;
mod tensor;
mod transfer;
mod unwinding;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: a panic ends one session, and at worst loses an entry of a cache.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
