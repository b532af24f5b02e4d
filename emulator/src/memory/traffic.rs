//! What one warp's request costs the memory system.

use crate::lanes::{ALL_LANES, Mask, WARP_SIZE, lanes};

pub const SECTOR_BYTES: u64 = 32;
/// Shared memory serves one word from each of 32 banks in a pass.
const PASS_BYTES: usize = 128;

/// A set of at most one value per lane, quickest for values that come in order.
#[derive(Default)]
struct Distinct {
    values: [u64; WARP_SIZE],
    count: usize,
    greatest: u64,
}

impl Distinct {
    #[inline(always)]
    fn insert(&mut self, value: u64) -> bool {
        if value <= self.greatest && self.values[..self.count].iter().rev().any(|&v| v == value) {
            return false;
        }
        self.values[self.count] = value;
        self.count += 1;
        self.greatest = self.greatest.max(value);
        true
    }
}

/// An aligned access lies in one sector, so its size does not matter.
#[inline(always)]
pub fn global_sectors(addresses: &[u64; WARP_SIZE], active: Mask) -> u64 {
    let sector = |lane: usize| addresses[lane] / SECTOR_BYTES;
    if active == ALL_LANES {
        // Sectors are far below 2^63, so the top bit of a difference is its sign.
        let (mut rises, mut falls) = (0, 0);
        for lane in 1..WARP_SIZE {
            rises += sector(lane - 1).wrapping_sub(sector(lane)) >> 63;
            falls |= sector(lane).wrapping_sub(sector(lane - 1)) >> 63;
        }
        if falls == 0 {
            return rises + 1;
        }
    }
    let mut sectors = Distinct::default();
    lanes(active)
        .filter(|&lane| sectors.insert(sector(lane)))
        .count() as u64
}

/// The card interleaves the lanes' local memories word by word.
pub fn local_sectors(addresses: &[u64; WARP_SIZE], active: Mask, size: usize) -> u64 {
    let word = |lane: usize| u64::from(addresses[lane] as u32) / 4;
    let interleaved = std::array::from_fn(|lane| (word(lane) * WARP_SIZE as u64 + lane as u64) * 4);
    global_sectors(&interleaved, active) * size.div_ceil(4) as u64
}

/// The passes that a shared access would take with no bank conflict, and those that it takes.
#[inline(always)]
pub fn shared_passes(addresses: &[u64; WARP_SIZE], active: Mask, size: usize) -> (u64, u64) {
    // Aligned accesses of one size share all their banks or none, so each is one unit.
    let unit_bits = size.max(4).ilog2();
    let lanes_per_pass = PASS_BYTES >> unit_bits;
    let (mut requests, mut wavefronts) = (0, 0);
    for first in (0..WARP_SIZE).step_by(lanes_per_pass) {
        let group = active & (ALL_LANES >> (WARP_SIZE - lanes_per_pass) << first);
        if group == 0 {
            continue;
        }
        let unit = |lane: usize| addresses[lane] as u32 >> unit_bits;
        let bank = |lane: usize| unit(lane) as usize & (lanes_per_pass - 1) & (WARP_SIZE - 1);
        requests += 1;
        let (mut least, mut greatest) = (u32::MAX, 0);
        for lane in first..first + lanes_per_pass {
            (least, greatest) = (least.min(unit(lane)), greatest.max(unit(lane)));
        }
        // Neighbours are in different banks.
        if ((greatest - least) as usize) < lanes_per_pass {
            wavefronts += 1;
            continue;
        }
        let mut served = [0; WARP_SIZE];
        lanes(group).for_each(|lane| served[bank(lane)] = unit(lane));
        if lanes(group).all(|lane| served[bank(lane)] == unit(lane)) {
            wavefronts += 1;
            continue;
        }
        let (mut units, mut load) = (Distinct::default(), [0u8; WARP_SIZE]);
        for lane in lanes(group) {
            load[bank(lane)] += u8::from(units.insert(unit(lane).into()));
        }
        wavefronts += u64::from(load.into_iter().fold(0, u8::max));
    }
    (requests, wavefronts)
}
