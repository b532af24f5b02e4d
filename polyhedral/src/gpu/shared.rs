//! Tiles in shared memory.
//!
//! A tile holds what one read-only reference touches while a block works on one tile of time. It is
//! indexed by time, not by subscripts, so a transposed, reversed or strided operand needs no case of
//! its own.

use std::collections::{BTreeMap, BTreeSet};

use super::partition::{Region, Stage};
use super::reference::Element;
use super::shape::{SECTOR_BYTES, Shape, Span, WARP, digits, vector_width};
use super::timeline::Timeline;
use crate::code::{Bindings, Cond, Expr, Var};

#[derive(Clone)]
pub(super) struct Tile {
    pub(super) element: Element,
    element_bytes: i64,
    /// Its dimensions in memory order, fastest first.
    spans: Vec<Span>,
    /// The padded length of the first.
    pitch: i64,
    /// The span along which the copy from global memory runs.
    copy_along: usize,
    /// How many elements a thread fetches at once.
    pub(super) width: i64,
    /// The threads that copy.
    threads: i64,
}

/// What each thread copies in one go: [`Tile::width`] elements that are neighbours in both memories.
pub(super) struct Piece {
    /// Whether this thread takes part.
    pub(super) active: Cond,
    pub(super) subscripts: Vec<Expr>,
    pub(super) offset: Expr,
}

/// The order of a tile's dimensions in shared memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    /// That of the spans given, fastest first.
    AsGiven,
    /// Whichever makes the copy widest.
    AsInMemory,
}

/// The tiles of one stage.
pub(super) struct Staging {
    pub(super) tiles: Vec<Tile>,
    /// The loop that the block goes through together, a tile at a time.
    pub(super) step: Option<Span>,
    /// How many steps' tiles are held at once: one in use, and the others on their way.
    pub(super) depth: i64,
}

impl Tile {
    /// The tile of `element` over those of `spans` that it depends on, or `None` if it depends on
    /// none.
    pub(super) fn new(
        timeline: &Timeline,
        element: &Element,
        spans: &[Span],
        threads: i64,
        layout: Layout,
    ) -> Option<Self> {
        let spans = Vec::from_iter(
            spans
                .iter()
                .copied()
                .filter(|span| element.depends_on(span.dim)),
        );
        let element_bytes = timeline.element_bytes(element.array);
        let copying = |(mut copy_along, width): (usize, i64)| {
            let mut spans = spans.clone();
            if layout == Layout::AsInMemory {
                spans[..=std::mem::take(&mut copy_along)].rotate_right(1);
            }
            Self {
                element: element.clone(),
                element_bytes,
                pitch: spans[0].size,
                spans,
                copy_along,
                width,
                threads,
            }
        };
        let widths = [vector_width(element_bytes), 1];
        (0..spans.len())
            .flat_map(|along| widths.map(|width| (along, width)))
            .map(copying)
            .filter(Self::is_aligned)
            .min_by_key(|tile| (tile.fetched_sectors(), -tile.width))
    }

    /// Pads its rows so that neither its copy nor a read has more bank conflicts than it must. In
    /// that read, each thread takes `run` elements from the time `at`.
    pub(super) fn padded(self, at: &Bindings, run: i64) -> Self {
        const READS_PER_WRITE: usize = 4;
        if self.spans.len() == 1 {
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
    pub(super) fn fastest(&self) -> u32 {
        self.spans[0].dim
    }

    fn is_aligned(&self) -> bool {
        let along = self.spans[self.copy_along];
        self.width == 1
            || self.copy_along == 0
                && self.element.stride_in_runs(along.dim, self.width) == Some(1)
                && along.size % self.width == 0
                && self.pieces()[0]
                    .subscripts
                    .last()
                    .is_some_and(|s| s.is_multiple_of(self.width))
    }

    /// The number of elements, padding included. Copies of the tile may follow each other.
    pub(super) fn len(&self) -> i64 {
        let rows: i64 = self.spans[1..].iter().map(|span| span.size).product();
        let unit = vector_width(self.element_bytes);
        (self.pitch * rows + unit - 1) / unit * unit
    }

    pub(super) fn bytes(&self) -> i64 {
        self.len() * self.element_bytes
    }

    /// Where the tile has the element of the time `at`.
    pub(super) fn offset(&self, at: &Bindings) -> Expr {
        let (mut offset, mut stride) = (Expr::default(), 1);
        for (position, span) in self.spans.iter().enumerate() {
            let time = Expr::from(Var::Time(span.dim)).substitute(at);
            offset = offset + (&time - &span.origin()) * stride;
            stride *= if position == 0 { self.pitch } else { span.size };
        }
        offset
    }

    /// The copy that fills the tile. Dimensions of time that the tile does not span stay symbolic.
    pub(super) fn pieces(&self) -> Vec<Piece> {
        let mut spans = self.spans.clone();
        spans[..=self.copy_along].rotate_right(1);
        let mut radices: Vec<_> = spans.iter().map(|span| span.size).collect();
        radices[0] /= self.width;
        let count: i64 = radices.iter().product();
        let piece = |first: i64| {
            let number = Expr::from(Var::Thread) + first;
            let mut inside = digits(&number, &radices);
            inside[0] = inside[0].clone() * self.width;
            let time = |(span, inside): (&Span, _)| (Var::Time(span.dim), span.origin() + inside);
            let at = spans.iter().zip(inside).map(time).collect();
            let everyone = first + self.threads <= count;
            Piece {
                subscripts: self.element.at(&at),
                offset: self.offset(&at),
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
    fn fetched_sectors(&self) -> i64 {
        let vectors = self.spans.iter().map(|span| span.size).product::<i64>() / self.width;
        let lanes = vectors.min(self.threads).min(WARP);
        vectors / lanes * sectors(&self.pieces()[0].subscripts, self.element_bytes, lanes)
    }
}

/// The value in one thread of the first block, with every other variable at 0.
fn sample(expr: &Expr, thread: i64) -> i64 {
    expr.evaluate(|var| if var == Var::Thread { thread } else { 0 })
        .unwrap_or(0)
}

/// The sectors that the first `lanes` threads touch, if rows share none.
fn sectors(subscripts: &[Expr], element_bytes: i64, lanes: i64) -> i64 {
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
    const BANKS: i64 = 32;
    const BANK_BYTES: i64 = 4;
    let words = (bytes / BANK_BYTES).max(1);
    let threads: Vec<_> = (0..WARP).collect();
    let served_together = |lanes: &[i64]| {
        let mut banks = BTreeMap::<_, BTreeSet<_>>::new();
        for first in lanes
            .iter()
            .map(|&thread| sample(address, thread) / BANK_BYTES)
        {
            for word in first..first + words {
                banks
                    .entry(word.rem_euclid(BANKS))
                    .or_default()
                    .insert(word);
            }
        }
        banks.values().map(BTreeSet::len).max().unwrap_or(0)
    };
    threads
        .chunks((BANKS / words) as usize)
        .map(served_together)
        .sum()
}

/// Whether `element` can be read ahead of time: the kernel writes nothing of its array. A tile may
/// hold elements that no instance reads, so even writes to other elements would race with the copy.
pub(super) fn is_read_only(timeline: &Timeline, region: &Region, element: &Element) -> bool {
    !timeline.writes(region.statements(), element.array)
}

/// The tiles worth having for a stage in which each thread has one point, most useful first.
/// `step` strip-mines its outermost loop, and `room` is the shared memory left, in bytes.
pub(super) fn choose(
    timeline: &Timeline,
    region: &Region,
    stage: &Stage,
    shape: &Shape,
    step: Option<Span>,
    room: &mut i64,
) -> Vec<Tile> {
    /// More would leave a multiprocessor with few threads.
    const MAX_BYTES_PER_THREAD: i64 = 288;
    if shape.threads() < WARP {
        return Vec::new();
    }
    let spans = Vec::from_iter(shape.spans().into_iter().chain(step));
    let known = Vec::from_iter(
        spans
            .iter()
            .map(|span| span.dim)
            .chain(region.host.iter().copied()),
    );
    let (point, lanes) = (&shape.points()[0], WARP);
    let requests =
        shape.threads() * shape.points().len() as i64 / lanes * step.map_or(1, |step| step.size);

    let (mut seen, mut candidates, mut traffic) = (Vec::new(), Vec::new(), 0);
    for reference in timeline.references(stage.statements.iter().copied()) {
        let element = &reference.element;
        if seen.contains(&element) || step.is_some_and(|step| !element.depends_on(step.dim)) {
            continue;
        }
        seen.push(element);
        let bytes = timeline.element_bytes(element.array);
        let per_request = sectors(&element.at(point), bytes, lanes);
        traffic += requests * per_request;
        // Without a loop, caches serve reuse well enough; only a scattered read is worth a barrier.
        let scattered = per_request * SECTOR_BYTES > 2 * lanes * bytes.max(4);
        if (step.is_some() || scattered)
            && element.is_fixed_by(&known)
            && is_read_only(timeline, region, element)
            && let Some(tile) =
                Tile::new(timeline, element, &spans, shape.threads(), Layout::AsGiven)
            && 2 * tile.fetched_sectors() <= requests * per_request
        {
            candidates.push((
                requests * per_request - tile.fetched_sectors(),
                tile.padded(point, 1),
            ));
        }
    }

    // Sectors saved for each byte of shared memory, highest first.
    candidates.sort_by(|(saved, tile), (rival_saved, rival)| {
        (rival_saved * tile.bytes()).cmp(&(saved * rival.bytes()))
    });
    let mut left = (*room).min(MAX_BYTES_PER_THREAD * shape.threads());
    candidates.retain(|(_, tile)| {
        let fits = tile.bytes() <= left;
        left -= if fits { tile.bytes() } else { 0 };
        fits
    });
    // The barriers cost something too.
    if 4 * candidates.iter().map(|(saved, _)| saved).sum::<i64>() < traffic {
        return Vec::new();
    }
    *room -= candidates.iter().map(|(_, tile)| tile.bytes()).sum::<i64>();
    candidates.into_iter().map(|(_, tile)| tile).collect()
}
