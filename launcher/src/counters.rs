//! What the emulator counts in a child, and polyacc and the bundle read from its report.

use serde::{Deserialize, Serialize};

/// The emulator's counters, which decide a kernel's speed on a card. `docs/reference/emulator.md` defines each counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counters {
    /// PTX instructions executed, one per warp.
    pub instructions: u64,
    /// The longest chain of instructions in a launch, summed over launches.
    pub span: u64,
    /// Float operations of active lanes, a multiply-add counting two.
    pub flops: u64,
    /// The part of `flops` done by `mma`.
    pub mma_flops: u64,
    /// Distinct 32-byte sectors per warp request to global or local memory.
    pub global_sectors: u64,
    /// Passes that shared accesses would take with no bank conflict.
    pub shared_requests: u64,
    /// Passes that shared accesses take.
    pub shared_wavefronts: u64,
}

impl Counters {
    /// Adds work that ran at the same time.
    #[doc(hidden)]
    pub fn add_parallel(&mut self, other: &Self) {
        self.instructions += other.instructions;
        self.span = self.span.max(other.span);
        self.flops += other.flops;
        self.mma_flops += other.mma_flops;
        self.global_sectors += other.global_sectors;
        self.shared_requests += other.shared_requests;
        self.shared_wavefronts += other.shared_wavefronts;
    }

    /// Adds work that ran afterwards.
    #[doc(hidden)]
    pub fn add_sequential(&mut self, other: &Self) {
        let span = self.span + other.span;
        self.add_parallel(other);
        self.span = span;
    }
}
