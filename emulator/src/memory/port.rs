//! A warp's way to memory: turns addresses into places, after checking and counting them.

use super::race::{Access, Conflict, Order, Shadow};
use super::{GlobalMemory, Placement, Segment, traffic};
use crate::fault::{Check, Checked, Fault};
use crate::lanes::{Mask, WARP_SIZE, first_lane, lanes, mask_where};
use crate::report::Counters;
use crate::simd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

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

/// The words that one lane's access touches.
#[derive(Clone, Copy, Default)]
pub struct Place<'m>(&'m [AtomicU32]);

impl<'m> Place<'m> {
    #[inline(always)]
    pub fn new(memory: &'m [AtomicU32], offset: usize, size: usize) -> Self {
        Self(&memory[offset / 4..][..size.div_ceil(4)])
    }

    #[inline(always)]
    pub fn word(self, index: usize) -> u32 {
        self.0[index].load(Relaxed)
    }

    #[inline(always)]
    pub fn set_word(self, index: usize, value: u32) {
        self.0[index].store(value, Relaxed);
    }

    /// Reads up to 8 bytes, `offset` bytes into the first word. Bits above them mean nothing.
    #[inline(always)]
    pub fn read(self, offset: usize, size: usize) -> u64 {
        let index = offset / 4;
        match size {
            8 => u64::from(self.word(index)) | u64::from(self.word(index + 1)) << 32,
            _ => (self.word(index) >> (offset % 4 * 8)).into(),
        }
    }

    /// Writes up to 8 bytes, `offset` bytes into the first word.
    #[inline(always)]
    pub fn write(self, offset: usize, size: usize, value: u64) {
        if size >= 4 {
            for index in 0..size / 4 {
                self.set_word(offset / 4 + index, (value >> (32 * index)) as u32);
            }
            return;
        }
        // Another worker may be writing the rest of the word.
        let shift = offset % 4 * 8;
        let field = ((1 << (8 * size)) - 1) << shift;
        let merge = |word: u32| Some(word & !field | (value as u32) << shift & field);
        _ = self.0[offset / 4].fetch_update(Relaxed, Relaxed, merge);
    }
}

pub type Places<'m> = [Place<'m>; WARP_SIZE];

pub struct Port<'m> {
    pub global: &'m GlobalMemory,
    pub shared: (&'m Segment, &'m [AtomicU32]),
    pub shared_shadow: &'m Shadow,
    /// The lanes' memories, one after another.
    pub local: (&'m Segment, &'m [AtomicU32]),
    pub parameters: (&'m Segment, &'m [AtomicU32]),
    pub order: &'m mut Order,
    pub counters: &'m mut Counters,
    /// The warp's index in its block.
    pub warp: usize,
}

impl<'m> Port<'m> {
    /// Checks and counts a request, and gives the place of each active lane.
    pub fn resolve(&mut self, request: Request<'_>, places: &mut Places<'m>) -> Checked {
        if request.space == Space::Generic {
            return self.resolve_generic(request, places);
        }
        simd::widest(
            #[inline(always)]
            || {
                self.count(request);
                // Constant sizes unroll the loops over words.
                match request.size {
                    4 => self.locate(Request { size: 4, ..request }, places),
                    8 => self.locate(Request { size: 8, ..request }, places),
                    16 => self.locate(
                        Request {
                            size: 16,
                            ..request
                        },
                        places,
                    ),
                    _ => self.locate(request, places),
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
        let misaligned =
            request.active & mask_where(|lane| request.addresses[lane] & low_bits != 0);
        if misaligned != 0 {
            return Err(self.fault(Check::Misaligned, request, first_lane(misaligned)));
        }
        Ok(())
    }

    #[inline(always)]
    fn locate(&self, request: Request<'_>, places: &mut Places<'m>) -> Checked {
        self.check_alignment(request)?;
        match request.space {
            Space::Generic | Space::Global | Space::Const => self.locate_global(request, places),
            Space::Shared => self.locate_shared(request, places),
            Space::Local | Space::Argument => {
                let stride = self.local.1.len() / WARP_SIZE * 4;
                self.locate_private(request, self.local, stride, places)
            }
            Space::Param if request.access.writes() => {
                Err(self.fault(Check::ReadOnly, request, first_lane(request.active)))
            }
            Space::Param => self.locate_private(request, self.parameters, 0, places),
        }
    }

    #[inline(always)]
    fn locate_global(&self, request: Request<'_>, places: &mut Places<'m>) -> Checked {
        let Request {
            addresses,
            size,
            access,
            ..
        } = request;
        let visit = self.order.visit::<false>(access);
        let mut remaining = request.active;
        // One round per allocation, which is nearly always one in all.
        while remaining != 0 {
            let lane = first_lane(remaining);
            let allocation = (self.global.find(addresses[lane]))
                .filter(|allocation| allocation.offset_of(addresses[lane], size).is_some())
                .ok_or_else(|| self.fault(Check::OutOfBounds, request, lane))?;
            if allocation.placement == Placement::Constant && access.writes() {
                return Err(self.fault(Check::ReadOnly, request, lane));
            }
            let (words, shadow) = (allocation.buffer.words(), allocation.shadow());
            let (start, last) = (allocation.address, (allocation.size - size) as u64);
            let inside = remaining & mask_where(|lane| addresses[lane].wrapping_sub(start) <= last);
            for lane in lanes(inside) {
                let offset = (addresses[lane] - start) as usize;
                shadow
                    .record(&visit, self.warp * WARP_SIZE + lane, offset, size)
                    .map_err(|conflict| self.race(request, lane, conflict))?;
                places[lane] = Place::new(words, offset, size);
            }
            remaining &= !inside;
        }
        Ok(())
    }

    #[inline(always)]
    fn locate_shared(&self, request: Request<'_>, places: &mut Places<'m>) -> Checked {
        let (segment, words) = self.shared;
        let visit = self.order.visit::<true>(request.access);
        for lane in lanes(request.active) {
            let offset = segment
                .offset_of(request.addresses[lane] as u32, request.size)
                .ok_or_else(|| self.fault(Check::OutOfBounds, request, lane))?;
            self.shared_shadow
                .record(&visit, self.warp * WARP_SIZE + lane, offset, request.size)
                .map_err(|conflict| self.race(request, lane, conflict))?;
            places[lane] = Place::new(words, offset, request.size);
        }
        Ok(())
    }

    /// Memory that no other thread writes; each lane's starts `stride` bytes after the last.
    fn locate_private(
        &self,
        request: Request<'_>,
        (segment, words): (&Segment, &'m [AtomicU32]),
        stride: usize,
        places: &mut Places<'m>,
    ) -> Checked {
        for lane in lanes(request.active) {
            let offset = segment
                .offset_of(request.addresses[lane] as u32, request.size)
                .ok_or_else(|| self.fault(Check::OutOfBounds, request, lane))?;
            places[lane] = Place::new(words, lane * stride + offset, request.size);
        }
        Ok(())
    }

    #[cold]
    fn fault(&self, check: Check, request: Request<'_>, lane: usize) -> Box<Fault> {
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
