//! Where checked accesses go.

use crate::lanes::{Mask, WARP_SIZE, for_each_lane};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// The start of one lane's access.
#[derive(Clone, Copy)]
pub struct Place<'m> {
    pub memory: &'m [AtomicU32],
    /// In bytes.
    pub offset: usize,
}

impl Place<'_> {
    #[inline(always)]
    pub fn word(self, index: usize) -> u32 {
        self.memory[self.offset / 4 + index].load(Relaxed)
    }

    #[inline(always)]
    pub fn set_word(self, index: usize, value: u32) {
        self.memory[self.offset / 4 + index].store(value, Relaxed);
    }

    /// Reads the `index`-th element of `size` bytes, up to 8. The bits above it mean nothing.
    #[inline(always)]
    pub fn read(mut self, index: usize, size: usize) -> u64 {
        self.offset += index * size;
        match size {
            8 => u64::from(self.word(0)) | u64::from(self.word(1)) << 32,
            _ => (self.word(0) >> (self.offset % 4 * 8)).into(),
        }
    }

    /// Writes the `index`-th element of `size` bytes, up to 8.
    #[inline(always)]
    pub fn write(mut self, index: usize, size: usize, value: u64) {
        self.offset += index * size;
        if size >= 4 {
            (0..size / 4).for_each(|word| self.set_word(word, (value >> (32 * word)) as u32));
            return;
        }
        // Another worker may be writing the rest of the word.
        let shift = self.offset % 4 * 8;
        let field = ((1 << (8 * size)) - 1) << shift;
        let merge = |word: u32| Some(word & !field | (value as u32) << shift & field);
        _ = self.memory[self.offset / 4].fetch_update(Relaxed, Relaxed, merge);
    }
}

/// The places of one request's lanes.
pub struct Places<'m> {
    offsets: [usize; WARP_SIZE],
    /// Nearly always, all lanes are in the first.
    first: (Mask, &'m [AtomicU32]),
    others: Vec<(Mask, &'m [AtomicU32])>,
}

impl<'m> Places<'m> {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            offsets: [0; WARP_SIZE],
            first: (0, &[]),
            others: Vec::new(),
        }
    }

    #[inline(always)]
    pub(super) fn add(
        &mut self,
        lanes: Mask,
        memory: &'m [AtomicU32],
        offsets: &[usize; WARP_SIZE],
    ) {
        if self.first.0 == 0 {
            (self.first, self.offsets) = ((lanes, memory), *offsets);
        } else {
            self.others.push((lanes, memory));
            for_each_lane(lanes, |lane| self.offsets[lane] = offsets[lane]);
        }
    }

    /// `lane` must have been active.
    #[inline(always)]
    pub fn of(&self, lane: usize) -> Place<'m> {
        let other = self.others.iter().find(|(lanes, _)| lanes >> lane & 1 != 0);
        Place {
            memory: other.unwrap_or(&self.first).1,
            offset: self.offsets[lane],
        }
    }

    /// Visits the active lanes, in no particular order.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, Place<'m>)) {
        for &(lanes, memory) in std::iter::once(&self.first).chain(&self.others) {
            for_each_lane(
                lanes,
                #[inline(always)]
                |lane| {
                    visit(
                        lane,
                        Place {
                            memory,
                            offset: self.offsets[lane],
                        },
                    )
                },
            );
        }
    }
}
