//! The order in which the warps of a block take their turns.

use std::env;

/// In the order of their numbers, or shuffled afresh for every round.
#[derive(Clone, Copy)]
pub struct Turns {
    state: Option<u64>,
}

impl Turns {
    /// Read for each launch, so that one process can try many orders.
    pub fn from_environment() -> Self {
        let seed = env::var_os("POLYACC_EMULATOR_WARP_ORDER").filter(|seed| !seed.is_empty());
        Self::seeded(seed.as_ref().map(|seed| seed.as_encoded_bytes()))
    }

    fn seeded(seed: Option<&[u8]>) -> Self {
        let hash = |bytes: &[u8]| (bytes.iter()).fold(0, |hash, &byte| mix(hash ^ u64::from(byte)));
        Self {
            state: seed.map(hash),
        }
    }

    /// A block's order does not depend on which worker runs it.
    pub fn of_block(self, block: u64) -> Self {
        Self {
            state: self.state.map(|state| mix(state ^ block)),
        }
    }

    /// Puts `warps` in the order of the next round.
    pub fn arrange(&mut self, warps: &mut [usize]) {
        let Some(state) = &mut self.state else {
            return;
        };
        for last in (1..warps.len()).rev() {
            *state = mix(*state);
            warps.swap(last, (*state % (last as u64 + 1)) as usize);
        }
    }
}

/// A step of SplitMix64.
fn mix(state: u64) -> u64 {
    let mixed = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_round(seed: Option<&str>, block: u64) -> Vec<usize> {
        let mut warps = Vec::from_iter(0..16);
        let mut turns = Turns::seeded(seed.map(str::as_bytes)).of_block(block);
        turns.arrange(&mut warps);
        warps
    }

    #[test]
    fn a_seed_gives_each_block_a_repeatable_order_of_its_own() {
        let mut shuffled = first_round(Some("1"), 0);
        assert_eq!(shuffled, first_round(Some("1"), 0));
        assert_ne!(shuffled, first_round(Some("2"), 0));
        assert_ne!(shuffled, first_round(Some("1"), 1));
        shuffled.sort_unstable();
        assert_eq!(shuffled, first_round(None, 5));
    }
}
