//! How `wgmma` and bulk copies reach shared memory: in swizzled chunks of 16 bytes.

use super::clocks::{Group, VectorClock};
use super::history::{Actor, Attempt};
use super::{Access, Place, Port};
use crate::fault::{Check, Checked};
use crate::lanes::{Mask, WARP_SIZE, first_lane};
use std::ops::Range;
use std::sync::Arc;

pub const CHUNK_BYTES: usize = 16;

/// One operand in shared memory.
pub struct SharedTile {
    instruction: &'static str,
    access: Access,
    group: Group,
    issuers: Mask,
    clock: Arc<VectorClock>,
    /// The address and the extent of the variable in which it starts.
    variable: (u64, Range<usize>),
    /// The bytes in a row of the swizzle, which are 16 for none.
    swizzle: usize,
}

impl<'m> Port<'m> {
    /// `start` is an offset in the block's shared memory, since a matrix descriptor has no room
    /// for the bits of an address that name its variable.
    pub fn shared_tile(
        &self,
        instruction: &'static str,
        issuers: Mask,
        (access, group): (Access, Group),
        start: usize,
        swizzle: usize,
    ) -> Checked<SharedTile> {
        let variable = self.shared.0.at_offset(start).ok_or_else(|| {
            let detail = format!("{instruction} at shared offset {start}, which is in no variable");
            Check::OutOfBounds.fault(first_lane(issuers), detail)
        })?;
        Ok(SharedTile {
            instruction,
            access,
            group,
            issuers,
            clock: self.order.clocks.common(self.warp, issuers),
            variable,
            swizzle,
        })
    }

    /// Checks the access to the chunk that would be at `offset` with no swizzle.
    pub fn chunk(&mut self, tile: &SharedTile, offset: usize) -> Checked<Place<'m>> {
        // The swizzle is a function of the address, wherever the tile starts.
        let offset = offset ^ (offset >> 3 & (tile.swizzle - CHUNK_BYTES));
        let ((address, extent), lane) = (&tile.variable, first_lane(tile.issuers));
        let (segment, memory) = self.shared;
        let describe = || {
            let address = (*address as usize - extent.start + offset) as u32;
            let place = segment.describe("shared", address);
            format!("{} by {} at {place}", tile.access, tile.instruction)
        };
        if offset < extent.start || offset + CHUNK_BYTES > extent.end {
            return Err(Check::OutOfBounds.fault(lane, describe()));
        }
        let attempt = Attempt {
            actor: Actor::Async(tile.group),
            access: tile.access,
            thread: (tile.issuers == 1 << lane).then_some(self.warp * WARP_SIZE + lane),
            clock: &tile.clock,
        };
        (self.history.record(&attempt, offset, CHUNK_BYTES))
            .map_err(|earlier| Check::Race.fault(lane, describe() + " follows " + &earlier))?;
        Ok(Place { memory, offset })
    }
}
