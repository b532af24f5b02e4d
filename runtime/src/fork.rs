//! Notices that this process is a child of `fork`.
//!
//! The driver does not work in such a child, and a lock may be held there by a thread that no
//! longer exists. So the child must stay away from both.

use std::process;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The process that something belongs to: the first that asks.
pub(crate) struct Owner(AtomicU32);

impl Owner {
    pub const fn nobody() -> Self {
        Self(AtomicU32::new(0))
    }

    pub fn is_this_process(&self) -> bool {
        let this = process::id();
        match self.0.compare_exchange(0, this, Relaxed, Relaxed) {
            Ok(_) => true,
            Err(owner) => owner == this,
        }
    }
}
