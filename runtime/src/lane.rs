//! The stream that a session's work goes to, and the device memory that lasts until it is done.

use std::mem;

use crate::context::Context;
use crate::driver::Stream;
use crate::pool::{Block, best_fit};
use crate::problem::{Problem, Result};

pub(crate) struct Lane {
    pub stream: Stream,
    /// Otherwise the session has it to itself.
    pub is_callers: bool,
    /// Whether the caller is making a graph of the work, so that none of it runs yet.
    pub is_captured: bool,
    /// From the context's pool, to which they return once the stream is idle.
    blocks: Vec<Block>,
    /// Those of them that only work which is queued already uses. Later work may take them.
    released: Vec<Block>,
    /// The addresses of those that it has taken, since the stream was last idle.
    reused: Vec<u64>,
    /// Allocated and freed in the order of the caller's stream, so that nobody waits.
    ordered: Vec<u64>,
}

impl Lane {
    pub fn new(context: &Context, callers: Option<Stream>) -> Result<Self> {
        Ok(Self {
            is_captured: callers.map_or(Ok(false), |stream| context.driver.is_capturing(stream))?,
            stream: callers.map_or_else(|| context.take_stream(), Ok)?,
            is_callers: callers.is_some(),
            blocks: Vec::new(),
            released: Vec::new(),
            reused: Vec::new(),
            ordered: Vec::new(),
        })
    }

    /// Whether the stream must be idle before [`Self::release`].
    pub fn must_drain(&self) -> bool {
        !self.is_callers || !self.blocks.is_empty() || self.has_released()
    }

    /// The driver aligns every allocation to 256 bytes, and refuses an empty one.
    pub fn allocate(&mut self, context: &Context, bytes: usize) -> Result<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        if self.is_callers && context.card.has_memory_pools {
            let address = context.take_ordered_memory(bytes, self.stream)?;
            self.ordered.push(address);
            return Ok(address);
        }
        if self.is_captured {
            let reason = "its temporaries cannot be captured on a card with no memory pools";
            return Err(Problem::Declined(reason.into()));
        }
        let block = match best_fit(self.released.iter(), bytes) {
            Some(position) => {
                self.reused.push(self.released[position].address);
                self.released.remove(position)
            }
            None => context.take_memory(bytes)?,
        };
        self.blocks.push(block);
        Ok(block.address)
    }

    /// Whether no work from before its allocation may be using the block at `address`.
    pub fn is_quiet(&self, address: u64) -> bool {
        !self.is_callers && !self.reused.contains(&address)
    }

    pub fn release_block(&mut self, address: u64) {
        let position = self.blocks.iter().rposition(|own| own.address == address);
        (self.released).extend(position.map(|position| self.blocks.remove(position)));
    }

    pub fn has_released(&self) -> bool {
        !self.released.is_empty()
    }

    /// Gives back blocks that no queued work uses.
    pub fn recycle_blocks(&mut self, context: &Context, addresses: &[u64]) {
        let idle = (self.blocks).extract_if(.., |own| addresses.contains(&own.address));
        context.recycle(None, idle.collect());
    }

    /// Follows a wait for all that is queued.
    pub fn recycle(&mut self, context: &Context) {
        self.reused.clear();
        if self.has_released() {
            context.recycle(None, mem::take(&mut self.released));
        }
    }

    /// What has been through a failed wait is not used again.
    pub fn release(&mut self, context: &Context, has_failed: bool) {
        // The driver module has logged any failure, and there is nothing else to try.
        for address in self.ordered.drain(..).rev() {
            let _ = context.driver.free_in_order(address, self.stream);
        }
        let mut blocks = mem::take(&mut self.blocks);
        blocks.append(&mut self.released);
        let own = (!self.is_callers).then_some(self.stream);
        if has_failed {
            context.discard(own, blocks);
        } else {
            context.recycle(own, blocks);
        }
    }
}
