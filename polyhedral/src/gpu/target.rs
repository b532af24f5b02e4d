//! The table of cards, and what the mapper derives from a card and a [`Config`].
//!
//! Limits are from the CUDA Programming Guide's table of compute capabilities, and instructions from the
//! PTX ISA. Speeds are in `polyacc-cost`, since the runtime needs them too.

use polyacc_cost::Specification;

use super::config::Config;
use crate::scop::Precision;

/// The threads that run in lockstep.
pub const WARP: i64 = 32;
/// The threads that take part in a `wgmma`.
pub const WARPGROUP: i64 = 4 * WARP;
/// The size of an mbarrier in shared memory.
pub const MBARRIER_BYTES: i64 = 8;
/// The most threads of a block.
pub const MAX_THREADS: i64 = 1024;
/// The unit in which global memory is fetched.
pub const SECTOR_BYTES: i64 = 32;
/// The widest load or store.
pub const VECTOR_BYTES: i64 = 16;
pub const SHARED_BANKS: i64 = 32;
pub const BANK_BYTES: i64 = 4;

/// The most elements that one load or store moves.
pub fn vector_width(element_bytes: i64) -> i64 {
    (VECTOR_BYTES / element_bytes).max(1)
}

/// What a buffer takes in shared memory: whole vectors, since LLVM may widen its last loads to one.
pub fn buffer_bytes(length: i64, element_bytes: i64) -> i64 {
    (length * element_bytes + VECTOR_BYTES - 1) / VECTOR_BYTES * VECTOR_BYTES
}

/// The least power of two that is at least `number`, but at most `most`.
pub fn power_of_two(number: i64, most: i64) -> i64 {
    number
        .clamp(1, most)
        .cast_unsigned()
        .next_power_of_two()
        .cast_signed()
}

/// The `M x 8 x K` product that a warp's tensor core adds to a tile. PTX's `mma.sync` says which
/// lane holds which element.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MmaShape {
    /// The type of its operands.
    pub precision: Precision,
    /// `M`
    pub rows: i64,
    /// `K`
    pub steps: i64,
}

const fn mma(precision: Precision, rows: i64, steps: i64) -> MmaShape {
    MmaShape {
        precision,
        rows,
        steps,
    }
}

impl MmaShape {
    /// That of `wgmma`, which takes any number of columns at once.
    pub(super) fn of_warpgroup(precision: Precision) -> Self {
        mma(precision, 64, 16)
    }

    pub(super) fn is_of_warpgroup(self) -> bool {
        self == Self::of_warpgroup(self.precision)
    }
}

const HOPPER_MMA: &[MmaShape] = &[
    mma(Precision::Double, 16, 4),
    mma(Precision::Double, 8, 4),
    mma(Precision::Single, 16, 8),
    mma(Precision::Half, 16, 16),
    mma(Precision::Brain, 16, 16),
    mma(Precision::Byte, 16, 32),
];
const AMPERE_MMA: &[MmaShape] = HOPPER_MMA.split_at(1).1;

/// What a GPU has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Card {
    /// The `NN` of `sm_NN`.
    pub arch: u32,
    /// The oldest PTX that has the architecture, but no older than CUDA 12's: 80 is 8.0.
    pub ptx_version: u32,
    /// The threads that one of its multiprocessors holds.
    pub threads_per_sm: i64,
    /// Its 32-bit registers.
    pub registers_per_sm: i64,
    /// The most shared memory of a block.
    pub shared_bytes: i64,
    /// Whether it has `cp.async`.
    pub has_async_copy: bool,
    /// Whether it has `wgmma` and TMA. Code that uses them runs on no other architecture.
    pub has_wgmma: bool,
    /// The shapes of `mma.sync` that kernels use, fastest first.
    pub mma: &'static [MmaShape],
}

const fn card(
    arch: u32,
    ptx_version: u32,
    threads_per_sm: i64,
    shared_kib: i64,
    mma: &'static [MmaShape],
) -> Card {
    Card {
        arch,
        ptx_version,
        threads_per_sm,
        registers_per_sm: 64 << 10,
        shared_bytes: shared_kib << 10,
        has_async_copy: arch >= 80,
        has_wgmma: arch == 90,
        mma,
    }
}

/// Architecture, PTX, threads of a multiprocessor, KiB of shared memory, tensor cores.
const CARDS: &[Card] = &[
    card(75, 80, 1024, 64, &[]),          // T4
    card(80, 80, 2048, 163, AMPERE_MMA),  // A100
    card(86, 80, 1536, 99, AMPERE_MMA),   // A40
    card(87, 80, 1536, 163, AMPERE_MMA),  // Jetson AGX Orin
    card(88, 90, 1536, 99, AMPERE_MMA),   // Taken to be a small sm_86.
    card(89, 80, 1536, 99, AMPERE_MMA),   // RTX 4090
    card(90, 80, 2048, 227, HOPPER_MMA),  // H100 SXM
    card(100, 86, 2048, 227, HOPPER_MMA), // B200
    card(101, 86, 1536, 227, HOPPER_MMA), // CUDA 12's name of sm_110.
    card(103, 88, 2048, 227, HOPPER_MMA), // B300
    card(110, 90, 1536, 227, HOPPER_MMA), // Jetson Thor
    card(120, 87, 1536, 99, HOPPER_MMA),  // RTX 5090
    card(121, 88, 1536, 99, HOPPER_MMA),  // GB10
];

impl Card {
    /// The card whose architecture is `sm_<arch>`, if the table has it.
    pub fn of_arch(arch: u32) -> Option<Self> {
        CARDS.iter().copied().find(|card| card.arch == arch)
    }

    /// How fast the card that stands for its architecture is.
    pub fn speeds(&self) -> Specification {
        Specification::of_arch(self.arch)
    }

    /// The card, with only what every newer one has too. Code for it runs on them all.
    #[must_use]
    pub fn portable(self) -> Self {
        let newer = CARDS.iter().filter(|card| card.arch >= self.arch);
        let shared_bytes = newer.fold(self.shared_bytes, |least, card| {
            least.min(card.shared_bytes)
        });
        Self {
            shared_bytes,
            has_wgmma: false,
            ..self
        }
    }
}

/// What a SCoP is mapped for.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub card: Card,
    pub config: &'a Config,
}

impl Target<'_> {
    /// The most shared memory for a block's tiles.
    pub fn shared_bytes(&self) -> i64 {
        (self.card.shared_bytes).min(self.config.shared_bytes.unwrap_or(i64::MAX))
    }

    /// The same for a kernel that hides latency by running many blocks at once.
    pub fn cache_bytes(&self) -> i64 {
        self.shared_bytes().min(self.config.cache_bytes)
    }

    /// Whether kernels may use `wgmma`. A limit on shared memory that makes them portable rules it out.
    pub fn has_wgmma(&self) -> bool {
        self.card.has_wgmma
            && self.shared_bytes() > self.card.portable().shared_bytes
            && !self.config.unaligned
            && self.config.allows("wgmma")
    }

    /// The threads of a block that would do well with `usual`, and could do with any number.
    pub fn threads(&self, usual: i64) -> i64 {
        self.config.block_size.unwrap_or(usual)
    }

    /// The blocks that fill the card: one for each multiprocessor. Sizes tend to be powers of two, so
    /// this is the nearest one.
    pub fn full_blocks(&self) -> i64 {
        1 << (self.card.speeds().multiprocessors * 3 / 2).ilog2()
    }

    /// The threads of that many blocks.
    pub fn full_threads(&self) -> i64 {
        self.full_blocks() * self.config.threads
    }

    /// The blocks that the card holds at once.
    pub fn resident_blocks(&self) -> i64 {
        self.full_blocks() * self.card.threads_per_sm / self.config.threads
    }
}
