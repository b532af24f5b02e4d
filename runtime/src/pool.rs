//! Decides which idle device memory to keep and to reuse. Never calls the driver.

use std::collections::VecDeque;

/// Bounds the time of a search.
const MAX_BLOCKS: usize = 256;

/// One device allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    pub address: u64,
    pub bytes: usize,
}

/// The position of the smallest block that holds `bytes`, unless more than half of it would be wasted.
/// Of equal blocks it is the last.
pub(crate) fn best_fit<'a>(
    blocks: impl DoubleEndedIterator<Item = &'a Block> + ExactSizeIterator,
    bytes: usize,
) -> Option<usize> {
    let fitting = bytes..=bytes.saturating_mul(2);
    let found = (blocks.enumerate().rev()).filter(|(_, block)| fitting.contains(&block.bytes));
    Some(found.min_by_key(|(_, block)| block.bytes)?.0)
}

/// Idle blocks, least recently used first.
///
/// Sizes are not rounded up to classes, so that memory checkers see the true end of a new array.
pub(crate) struct Pool {
    idle: VecDeque<Block>,
    bytes: usize,
    capacity: usize,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self {
            idle: VecDeque::new(),
            bytes: 0,
            capacity,
        }
    }

    pub fn take(&mut self, bytes: usize) -> Option<Block> {
        let position = best_fit(self.idle.iter(), bytes)?;
        self.idle
            .remove(position)
            .inspect(|block| self.bytes -= block.bytes)
    }

    /// Adds `block`, and returns the blocks that no longer fit and must be freed.
    #[must_use]
    pub fn put(&mut self, block: Block) -> Vec<Block> {
        if block.bytes > self.capacity {
            return vec![block];
        }
        self.idle.push_back(block);
        self.bytes += block.bytes;
        let mut evicted = Vec::new();
        while self.bytes > self.capacity || self.idle.len() > MAX_BLOCKS {
            evicted.extend(
                self.idle
                    .pop_front()
                    .inspect(|oldest| self.bytes -= oldest.bytes),
            );
        }
        evicted
    }

    /// Empties the pool.
    #[must_use]
    pub fn drain(&mut self) -> Vec<Block> {
        self.bytes = 0;
        self.idle.drain(..).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(bytes: usize) -> Block {
        Block {
            address: bytes as u64,
            bytes,
        }
    }

    #[test]
    fn the_best_fit_is_reused_unless_it_is_wasteful() {
        let mut pool = Pool::new(1000);
        for bytes in [300, 120, 100] {
            assert_eq!(pool.put(block(bytes)), []);
        }
        assert_eq!(pool.take(90), Some(block(100)));
        assert_eq!(pool.take(90), Some(block(120)));
        assert_eq!(pool.take(90), None);
        assert_eq!(pool.drain(), [block(300)]);
    }

    #[test]
    fn the_oldest_blocks_give_way() {
        let mut pool = Pool::new(100);
        assert_eq!(pool.put(block(40)), []);
        assert_eq!(pool.put(block(50)), []);
        assert_eq!(pool.put(block(101)), [block(101)]);
        assert_eq!(pool.put(block(30)), [block(40)]);
    }

    #[test]
    fn the_number_of_blocks_is_bounded() {
        let mut pool = Pool::new(usize::MAX);
        let evicted: Vec<_> = (1..=MAX_BLOCKS + 2)
            .flat_map(|bytes| pool.put(block(bytes)))
            .collect();
        assert_eq!(evicted, [block(1), block(2)]);
    }
}
