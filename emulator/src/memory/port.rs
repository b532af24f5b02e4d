//! A warp's way to memory: turns addresses into places, after checking and counting them.

use super::history::{Actor, Attempt, History};
use super::race::{Access, Conflict, Order, Shadow};
use super::{GlobalMemory, Place, Placement, Places, Segment, traffic};
use crate::fault::{Check, Checked, Fault};
use crate::lanes::{ALL_LANES, Mask, WARP_SIZE, first_lane, lanes, mask_where, per_lane, union};
use crate::simd;
use polyacc_launcher::Counters;
use std::sync::atomic::AtomicU32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Any of the others, told apart by [`Space::window`].
    Generic,
    Global,
    /// Lives among the global allocations, but its traffic is not counted.
    Const,
    Shared,
    Local,
    /// The kernel's parameters.
    Param,
    /// The arguments of a call: local memory that a card keeps in registers, and so not counted.
    Argument,
}

impl Space {
    /// What is added to an address in this space to make it generic.
    pub fn window(self) -> u64 {
        match self {
            Self::Generic | Self::Global | Self::Const => 0,
            Self::Shared => 0xFF00 << 32,
            Self::Local | Self::Argument => 0xFF02 << 32,
            Self::Param => 0xFF04 << 32,
        }
    }

    pub fn of_generic(address: u64) -> Self {
        [Self::Shared, Self::Local, Self::Param]
            .into_iter()
            .find(|space| space.window() >> 32 == address >> 32)
            .unwrap_or(Self::Global)
    }
}

/// One access by each of the active lanes.
#[derive(Clone, Copy)]
pub struct Request<'r> {
    pub space: Space,
    pub access: Access,
    /// A power of two, up to 32 bytes.
    pub size: usize,
    pub addresses: &'r [u64; WARP_SIZE],
    pub active: Mask,
}

impl Request<'_> {
    /// Two lanes at one address tell the race check all that more of them would.
    #[inline(always)]
    fn lanes_to_check(&self, among: Mask) -> Mask {
        let first = self.addresses[first_lane(among)];
        if union(|lane| self.addresses[lane] ^ first) == 0 {
            return lanes(among).take(2).fold(0, |two, lane| two | 1 << lane);
        }
        // Elsewhere repeats are too rare to pay for the search.
        if self.space != Space::Shared {
            return among;
        }
        let these = per_lane(|lane| self.addresses[lane] as u32);
        let mut previous = these;
        previous[1..].copy_from_slice(&these[..WARP_SIZE - 1]);
        let repeats = mask_where(|lane| these[lane] == previous[lane]) & among & among << 1;
        among & !(repeats & repeats << 1)
    }
}

/// An allocation or a variable.
struct Region<'m> {
    address: u64,
    size: usize,
    memory: &'m [AtomicU32],
    /// Where it starts in `memory`, in bytes, and how much further for each next lane.
    offset: usize,
    lane_stride: usize,
    sharing: Sharing<'m>,
}

/// Which other threads can reach a region.
#[derive(Clone, Copy)]
enum Sharing<'m> {
    Launch(&'m Shadow),
    Block,
    None,
}

pub struct Port<'m> {
    pub global: &'m GlobalMemory,
    pub shared: (&'m Segment, &'m [AtomicU32]),
    pub shared_shadow: &'m Shadow,
    /// Takes the shadow's place if the kernel keeps vector clocks.
    pub history: &'m mut History,
    /// The lanes' memories, one after another.
    pub local: (&'m Segment, &'m [AtomicU32]),
    pub parameters: (&'m Segment, &'m [AtomicU32]),
    pub order: &'m mut Order,
    pub counters: &'m mut Counters,
    /// The warp's index in its block.
    pub warp: usize,
}

impl<'m> Port<'m> {
    /// Checks and counts a request, and adds the place of each active lane.
    pub fn resolve(&mut self, request: Request<'_>, places: &mut Places<'m>) -> Checked {
        if request.space == Space::Generic {
            return self.resolve_generic(request, places);
        }
        simd::widest(
            #[inline(always)]
            || {
                // Constant sizes unroll the loops over words.
                match request.size {
                    4 => self.count_and_locate(Request { size: 4, ..request }, places),
                    8 => self.count_and_locate(Request { size: 8, ..request }, places),
                    16 => self.count_and_locate(
                        Request {
                            size: 16,
                            ..request
                        },
                        places,
                    ),
                    _ => self.count_and_locate(request, places),
                }
            },
        )
    }

    /// For the parts and the later stages of a request that is counted as a whole.
    pub fn resolve_uncounted(&mut self, request: Request<'_>, places: &mut Places<'m>) -> Checked {
        let counted = *self.counters;
        let result = self.resolve(request, places);
        *self.counters = counted;
        result
    }

    fn resolve_generic(&mut self, request: Request<'_>, places: &mut Places<'m>) -> Checked {
        let space_of = |lane: usize| Space::of_generic(request.addresses[lane]);
        let mut remaining = request.active;
        while remaining != 0 {
            let space = space_of(first_lane(remaining));
            let active = remaining & mask_where(|lane| space_of(lane) == space);
            self.resolve(
                Request {
                    space,
                    active,
                    ..request
                },
                places,
            )?;
            remaining &= !active;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn count(&mut self, request: Request<'_>) {
        let Request {
            addresses,
            active,
            size,
            ..
        } = request;
        let counters = &mut *self.counters;
        match request.space {
            Space::Global => counters.global_sectors += traffic::global_sectors(addresses, active),
            Space::Local => {
                counters.global_sectors += traffic::local_sectors(addresses, active, size);
            }
            Space::Shared => {
                let (requests, wavefronts) = traffic::shared_passes(addresses, active, size);
                counters.shared_requests += requests;
                counters.shared_wavefronts += wavefronts;
            }
            Space::Generic | Space::Const | Space::Param | Space::Argument => {}
        }
    }

    #[inline(always)]
    pub fn check_alignment(&self, request: Request<'_>) -> Checked {
        let low_bits = request.size as u64 - 1;
        if union(|lane| request.addresses[lane]) & low_bits == 0 {
            return Ok(());
        }
        let misaligned =
            request.active & mask_where(|lane| request.addresses[lane] & low_bits != 0);
        if misaligned != 0 {
            return Err(self.fault(Check::Misaligned, request, first_lane(misaligned)));
        }
        Ok(())
    }

    #[inline(always)]
    fn count_and_locate(&mut self, request: Request<'_>, places: &mut Places<'m>) -> Checked {
        self.count(request);
        self.check_alignment(request)?;
        let mut remaining = request.active;
        // One round for each allocation or variable, which is nearly always one in all.
        while remaining != 0 {
            let region = self.region(request, first_lane(remaining))?;
            let address_bits = match region.sharing {
                Sharing::Launch(_) => u64::MAX,
                _ => u32::MAX.into(),
            };
            let distances = per_lane(|lane| {
                (request.addresses[lane] & address_bits).wrapping_sub(region.address)
            });
            let last = (region.size - request.size) as u64;
            // A distance is out of range if either of these has its top bit set.
            let inside =
                match union(|lane| distances[lane] | last.wrapping_sub(distances[lane])) >> 63 {
                    0 => remaining,
                    _ => remaining & mask_where(|lane| distances[lane] <= last),
                };
            let mut offsets = per_lane(|lane| region.offset.wrapping_add(distances[lane] as usize));
            if region.lane_stride != 0 {
                offsets = per_lane(|lane| offsets[lane].wrapping_add(lane * region.lane_stride));
            }
            match region.sharing {
                Sharing::Launch(shadow) => {
                    self.check_races::<false>(request, shadow, inside, &offsets)?
                }
                Sharing::Block if self.order.clocks.are_kept() => {
                    self.check_history(request, inside, &offsets)?
                }
                Sharing::Block => {
                    self.check_races::<true>(request, self.shared_shadow, inside, &offsets)?
                }
                Sharing::None => {}
            }
            places.add(inside, region.memory, &offsets);
            remaining &= !inside;
        }
        Ok(())
    }

    /// The allocation or variable that holds all of one lane's access.
    #[inline(always)]
    fn region(&self, request: Request<'_>, lane: usize) -> Checked<Region<'m>> {
        let address = request.addresses[lane];
        let outside = || self.fault(Check::OutOfBounds, request, lane);
        let read_only = || self.fault(Check::ReadOnly, request, lane);
        let ((segment, memory), sharing, lane_stride) = match request.space {
            Space::Shared => (self.shared, Sharing::Block, 0),
            Space::Local | Space::Argument => (
                self.local,
                Sharing::None,
                self.local.1.len() / WARP_SIZE * 4,
            ),
            Space::Param if request.access.writes() => return Err(read_only()),
            Space::Param => (self.parameters, Sharing::None, 0),
            Space::Generic | Space::Global | Space::Const => {
                let found = self.global.reach(address).ok_or_else(outside)?;
                found.offset_of(address, request.size).ok_or_else(outside)?;
                if found.placement == Placement::Constant && request.access.writes() {
                    return Err(read_only());
                }
                return Ok(Region {
                    address: found.address,
                    size: found.size,
                    memory: found.buffer.words(),
                    offset: 0,
                    lane_stride: 0,
                    sharing: Sharing::Launch(found.shadow()),
                });
            }
        };
        let (address, extent) = segment
            .find(address as u32, request.size)
            .ok_or_else(outside)?;
        Ok(Region {
            address,
            size: extent.len(),
            memory,
            offset: extent.start,
            lane_stride,
            sharing,
        })
    }

    #[inline(always)]
    fn check_races<const SHARED: bool>(
        &self,
        request: Request<'_>,
        shadow: &Shadow,
        among: Mask,
        offsets: &[usize; WARP_SIZE],
    ) -> Checked {
        let visit = self.order.visit::<SHARED>(request.access, self.warp);
        let checked = request.lanes_to_check(among);
        if checked == ALL_LANES && shadow.is_settled(&visit, offsets, request.size) {
            return Ok(());
        }
        for lane in lanes(checked) {
            shadow
                .record(
                    &visit,
                    self.warp * WARP_SIZE + lane,
                    offsets[lane],
                    request.size,
                )
                .map_err(|conflict| self.race(request, lane, conflict))?;
        }
        Ok(())
    }

    #[inline(never)]
    fn check_history(
        &mut self,
        request: Request<'_>,
        among: Mask,
        offsets: &[usize; WARP_SIZE],
    ) -> Checked {
        for lane in lanes(among) {
            let thread = self.warp * WARP_SIZE + lane;
            let attempt = Attempt {
                actor: Actor::Lanes {
                    warp: self.warp,
                    lanes: 1 << lane,
                    time: self.order.now(),
                },
                access: request.access,
                thread: Some(thread),
                clock: self.order.clocks.of(thread),
            };
            if let Err(earlier) = self.history.record(&attempt, offsets[lane], request.size) {
                let mut fault = self.fault(Check::Race, request, lane);
                fault.detail += &format!(" follows {earlier}");
                return Err(fault);
            }
        }
        Ok(())
    }

    /// Checks a lane's bulk access to `size` bytes of global memory from the start of a word.
    pub fn global_chunk(
        &self,
        lane: usize,
        access: Access,
        address: u64,
        size: usize,
    ) -> Checked<Place<'m>> {
        let request = Request {
            space: Space::Global,
            access,
            size,
            addresses: &[address; WARP_SIZE],
            active: 1 << lane,
        };
        let region = self.region(request, lane)?;
        let offset = (address - region.address) as usize;
        if let Sharing::Launch(shadow) = region.sharing {
            let visit = self.order.visit::<false>(access, self.warp);
            for at in (0..size).step_by(4) {
                let thread = self.warp * WARP_SIZE + lane;
                (shadow.record(&visit, thread, offset + at, (size - at).min(4)))
                    .map_err(|conflict| self.race(request, lane, conflict))?;
            }
        }
        Ok(Place {
            memory: region.memory,
            offset,
        })
    }

    #[cold]
    pub fn fault(&self, check: Check, request: Request<'_>, lane: usize) -> Box<Fault> {
        let address = request.addresses[lane];
        let place = match request.space {
            Space::Generic | Space::Global | Space::Const => self.global.describe(address),
            Space::Shared => self.shared.0.describe("shared", address as u32),
            Space::Local | Space::Argument => self.local.0.describe("local", address as u32),
            Space::Param => self.parameters.0.describe("parameter", address as u32),
        };
        check.fault(
            lane,
            format!("{}-byte {} at {place}", request.size, request.access),
        )
    }

    #[cold]
    fn race(&self, request: Request<'_>, lane: usize, conflict: Conflict) -> Box<Fault> {
        let mut fault = self.fault(Check::Race, request, lane);
        fault.detail += " follows ";
        fault.detail += &conflict.describe(request.access, self.warp * WARP_SIZE + lane);
        fault
    }
}
