//! The card that the emulator plays, and its limits.

pub const MAX_BLOCK_THREADS: u32 = 1024;
pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
/// Static shared memory, and all shared memory unless the kernel opts in to more.
pub const DEFAULT_SHARED_BYTES: usize = 48 << 10;
pub const MAX_LOCAL_BYTES: usize = 512 << 10;
pub const MAX_CONST_BYTES: usize = 64 << 10;
pub const MAX_DEVICES: usize = 16;
pub const MEMORY_BYTES: usize = 16 << 30;
pub const BARRIERS: usize = 16;
pub const WARPGROUP_WARPS: usize = 4;
/// In the largest block.
pub const WARPGROUPS: usize = 8;
pub const REGISTERS: usize = 64 << 10;
pub const BLOCKS_PER_MULTIPROCESSOR: usize = 16;
/// The newest PTX that the driver reads.
pub const PTX_VERSION: (u32, u32) = (9, 0);
pub const DRIVER_VERSION: i32 = 13_000;

#[derive(Clone, Copy, Debug)]
pub struct Card {
    /// `NN` of `sm_NN`.
    pub arch: u32,
    pub multiprocessors: u32,
    pub threads_per_multiprocessor: u32,
    /// The most shared memory that a block can opt in to.
    pub max_shared_bytes: usize,
    /// What the driver says of its speed: the clock in MHz, and the memory in GB/s.
    pub speeds: [usize; 2],
}

const fn card(
    arch: u32,
    multiprocessors: u32,
    threads: u32,
    shared_kib: usize,
    speeds: [usize; 2],
) -> Card {
    Card {
        arch,
        multiprocessors,
        threads_per_multiprocessor: threads,
        max_shared_bytes: shared_kib << 10,
        speeds,
    }
}

pub const CARDS: [Card; 12] = [
    card(75, 40, 1024, 64, [1590, 320]),
    card(80, 108, 2048, 163, [1410, 2039]),
    card(86, 84, 1536, 99, [1740, 696]),
    card(87, 16, 1536, 163, [1300, 205]),
    card(88, 16, 1536, 99, [1300, 205]),
    card(89, 128, 1536, 99, [2520, 1008]),
    card(90, 132, 2048, 227, [1980, 3350]),
    card(100, 148, 2048, 227, [1965, 7700]),
    card(103, 148, 2048, 227, [1965, 7700]),
    card(110, 20, 1536, 227, [1575, 273]),
    card(120, 170, 1536, 99, [2407, 1792]),
    card(121, 48, 1536, 99, [2400, 273]),
];

impl Card {
    /// The card called `sm_NN`.
    pub fn named(name: &str) -> Option<Self> {
        let arch: u32 = name.strip_prefix("sm_")?.parse().ok()?;
        CARDS.into_iter().find(|card| card.arch == arch)
    }
}

/// How many bytes of parameters a kernel may take in this version of PTX.
pub fn max_parameter_bytes(version: (u32, u32)) -> usize {
    if version >= (8, 1) { 32_764 } else { 4352 }
}
