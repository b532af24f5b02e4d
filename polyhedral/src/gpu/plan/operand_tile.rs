//! Tiles of an operand in shared memory.
//!
//! A tile holds what one read-only reference touches while a block works on one tile of time. It is
//! indexed by time, not by subscripts, so a transposed, reversed or strided operand needs no case of
//! its own.

use std::collections::{BTreeMap, BTreeSet};

use super::digits;
use crate::analysis::flat::{FlatSchedule, Tiling};
use crate::analysis::reference::Element;
use crate::code::{Bindings, Cond, Expr, Var};
use crate::gpu::target::{BANK_BYTES, SECTOR_BYTES, SHARED_BANKS, WARP, vector_width};
use crate::scop::ArrayId;

/// The 16-bit elements in a row of a tile that TMA swizzles: 128 bytes.
pub const SWIZZLE: i64 = 64;

/// What TMA must know of a device array to copy boxes of it.
#[derive(Debug, Clone)]
pub struct TensorMap {
    /// The array.
    pub array: ArrayId,
    /// The sizes of a box.
    pub sizes: Vec<i64>,
    /// A dimension, and the subscript from which it reads as zeros. Evaluated on the host.
    pub end: (usize, Expr),
}

#[derive(Clone)]
pub struct OperandTile {
    pub element: Element,
    /// The same, as far as it matters for sectors.
    flattened: Element,
    element_bytes: i64,
    /// Its dimensions in memory order, fastest first.
    pub tilings: Vec<Tiling>,
    /// The padded length of the first.
    pitch: i64,
    /// The tiling along which the copy from global memory runs.
    copy_along: usize,
    /// How many elements a thread fetches at once.
    pub width: i64,
    /// The threads that copy.
    threads: i64,
    /// Set if TMA copies it instead.
    pub tensor_map: Option<TensorMap>,
}

/// What each thread copies in one go: [`OperandTile::width`] elements that are neighbours in both memories.
pub struct Piece {
    /// Whether this thread takes part.
    pub active: Cond,
    pub time: Bindings,
    pub offset: Expr,
}

/// The order of a tile's dimensions in shared memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// That of the tilings given, fastest first.
    AsGiven,
    /// Whichever makes the copy widest.
    AsInMemory,
}

impl OperandTile {
    /// The tile of `element` over those of `tilings` that it depends on, or `None` if it depends on
    /// none.
    pub fn new(
        schedule: &FlatSchedule,
        element: &Element,
        tilings: &[Tiling],
        threads: i64,
        order: Order,
    ) -> Option<Self> {
        let tilings = Vec::from_iter(
            tilings
                .iter()
                .copied()
                .filter(|tiling| element.depends_on(tiling.dim)),
        );
        let element_bytes = schedule.arrays.element_bytes(element.array);
        let copying = |(mut copy_along, width): (usize, i64)| {
            let mut tilings = tilings.clone();
            if order == Order::AsInMemory {
                tilings[..=std::mem::take(&mut copy_along)].rotate_right(1);
            }
            Self {
                element: element.clone(),
                flattened: schedule.arrays.flattened(element),
                element_bytes,
                pitch: tilings[0].size,
                tilings,
                copy_along,
                width,
                threads,
                tensor_map: None,
            }
        };
        let widest = match schedule.arrays.has_short_rows(element.array) {
            true => 1,
            false => vector_width(element_bytes),
        };
        let widths = [widest, 1];
        (0..tilings.len())
            .flat_map(|along| widths.map(|width| (along, width)))
            .map(copying)
            .filter(Self::is_aligned)
            .min_by_key(|tile| (tile.fetched_sectors(), -tile.width))
    }

    /// Pads its rows so that neither its copy nor a read has more bank conflicts than it must. In
    /// that read, each thread takes `run` elements from the time `at`.
    pub fn padded(self, at: &Bindings, run: i64) -> Self {
        const READS_PER_WRITE: usize = 4;
        if self.tilings.len() == 1 {
            return self;
        }
        let bytes = self.element_bytes;
        let passes = |tile: &Self| {
            bank_passes(
                &(tile.pieces()[0].offset.clone() * bytes),
                bytes * tile.width,
            ) + READS_PER_WRITE * bank_passes(&(tile.offset(at) * bytes), bytes * run)
        };
        let pitches = (self.pitch..self.pitch + WARP).step_by(run.max(self.width) as usize);
        let padded = pitches.map(|pitch| Self {
            pitch,
            ..self.clone()
        });
        padded.min_by_key(passes).unwrap_or(self)
    }

    /// The dimension along which it is contiguous.
    pub fn fastest(&self) -> u32 {
        self.tilings[0].dim
    }

    fn is_aligned(&self) -> bool {
        let along = self.tilings[self.copy_along];
        self.width == 1
            || self.copy_along == 0
                && self.element.stride_in_runs(along.dim, self.width) == Some(1)
                && along.size % self.width == 0
                && self
                    .element
                    .at(&self.pieces()[0].time)
                    .last()
                    .is_some_and(|s| s.is_multiple_of(self.width))
    }

    /// The number of elements, padding included. Copies of the tile may follow each other.
    pub fn len(&self) -> i64 {
        let rows: i64 = self.tilings[1..].iter().map(|tiling| tiling.size).product();
        let unit = vector_width(self.element_bytes);
        (self.pitch * rows + unit - 1) / unit * unit
    }

    pub fn bytes(&self) -> i64 {
        self.len() * self.element_bytes
    }

    /// Where the tile has the element of the time `at`.
    pub fn offset(&self, at: &Bindings) -> Expr {
        let (mut offset, mut stride) = (Expr::default(), 1);
        for (position, tiling) in self.tilings.iter().enumerate() {
            let time = Expr::from(Var::Time(tiling.dim)).substitute(at);
            offset = offset + (&time - &tiling.origin()) * stride;
            stride *= if position == 0 {
                self.pitch
            } else {
                tiling.size
            };
        }
        offset
    }

    /// The copy that fills the tile. Dimensions of time that the tile does not span stay symbolic.
    pub fn pieces(&self) -> Vec<Piece> {
        let mut tilings = self.tilings.clone();
        tilings[..=self.copy_along].rotate_right(1);
        let mut radices: Vec<_> = tilings.iter().map(|tiling| tiling.size).collect();
        radices[0] /= self.width;
        let count: i64 = radices.iter().product();
        let piece = |first: i64| {
            let number = Expr::from(Var::Thread) + first;
            let mut inside = digits(&number, &radices);
            inside[0] = inside[0].clone() * self.width;
            let time =
                |(tiling, inside): (&Tiling, _)| (Var::Time(tiling.dim), tiling.origin() + inside);
            let at = tilings.iter().zip(inside).map(time).collect();
            let everyone = first + self.threads <= count;
            Piece {
                offset: self.offset(&at),
                time: at,
                active: if everyone {
                    Cond::TRUE
                } else {
                    Cond::AtMost(number, (count - 1).into())
                },
            }
        };
        (0..count)
            .step_by(self.threads as usize)
            .map(piece)
            .collect()
    }

    /// The sectors of global memory that a block requests to fill the tile.
    pub fn fetched_sectors(&self) -> i64 {
        let vectors = self
            .tilings
            .iter()
            .map(|tiling| tiling.size)
            .product::<i64>()
            / self.width;
        let lanes = vectors.min(self.threads).min(WARP);
        vectors / lanes
            * sectors(
                &self.flattened.at(&self.pieces()[0].time),
                self.element_bytes,
                lanes,
            )
    }
}

/// The value in one thread of the first block, with every other variable at 0.
fn sample(expr: &Expr, thread: i64) -> i64 {
    expr.evaluate(|var| if var == Var::Thread { thread } else { 0 })
        .unwrap_or(0)
}

/// The sectors that the first `lanes` threads touch, if rows share none.
pub fn sectors(subscripts: &[Expr], element_bytes: i64, lanes: i64) -> i64 {
    let sector = |thread| {
        let mut position: Vec<_> = subscripts.iter().map(|s| sample(s, thread)).collect();
        if let Some(last) = position.last_mut() {
            *last = last.saturating_mul(element_bytes).div_euclid(SECTOR_BYTES);
        }
        position
    };
    (0..lanes).map(sector).collect::<BTreeSet<_>>().len() as i64
}

/// The passes that the first warp takes to access `bytes` each at `address`.
fn bank_passes(address: &Expr, bytes: i64) -> usize {
    let words = (bytes / BANK_BYTES).max(1);
    let threads: Vec<_> = (0..WARP).collect();
    let passes = |lanes: &[i64]| {
        let mut banks = BTreeMap::<_, BTreeSet<_>>::new();
        for first in lanes
            .iter()
            .map(|&thread| sample(address, thread) / BANK_BYTES)
        {
            for word in first..first + words {
                banks
                    .entry(word.rem_euclid(SHARED_BANKS))
                    .or_default()
                    .insert(word);
            }
        }
        banks.values().map(BTreeSet::len).max().unwrap_or(0)
    };
    threads
        .chunks((SHARED_BANKS / words) as usize)
        .map(passes)
        .sum()
}
