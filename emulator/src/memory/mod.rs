//! The card's memories, and the checks and counters on every access to them.
//!
//! All memory is made of `AtomicU32` words with relaxed accesses. They cost what plain ones do,
//! and a kernel with a race cannot make the emulator's own behaviour undefined.

mod async_proxy;
mod buffer;
mod clocks;
mod global;
mod history;
mod place;
mod port;
mod race;
mod segment;
mod traffic;

pub use async_proxy::CHUNK_BYTES;
pub use buffer::Buffer;
pub use clocks::{Group, VectorClock};
pub use global::{Allocation, GlobalMemory, Placement};
pub use history::History;
pub use place::{Place, Places};
pub use port::{Port, Request, Space};
pub use race::{Access, MAX_WORKERS, Order, Shadow};
pub use segment::Segment;
pub use traffic::SECTOR_BYTES;

use std::sync::atomic::AtomicU32;

/// Makes the first `bytes` of `memory` exist and hold poison.
pub fn refresh(memory: &mut Vec<AtomicU32>, bytes: usize) {
    memory.clear();
    memory.resize_with(bytes.div_ceil(4), || AtomicU32::new(crate::lanes::POISON));
}
