//! Tiles in shared memory.
//!
//! A tile holds what one read-only reference touches while a block works on one tile of time. It is
//! indexed by time, not by subscripts, so a transposed, reversed or strided operand needs no case of
//! its own.

use std::collections::{BTreeMap, BTreeSet};

use super::partition::{Region, Stage};
use super::shape::{SECTOR_BYTES, Shape, Span, WARP, digits, vector_width};
use super::timeline::{Element, Timeline};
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
    width: i64,
    /// The threads that copy.
    threads: i64,
}

/// What each thread copies in one go.
pub(super) struct Piece {
    /// Whether this thread takes part.
    pub(super) active: Cond,
    /// Of the first element. The others follow it in global memory.
    pub(super) subscripts: Vec<Expr>,
    /// Of each element in the tile.
    pub(super) offsets: Vec<Expr>,
}

impl Tile {
    /// The tile of `element` over those of `spans` that it depends on, or `None` if it depends on
    /// none. Threads will read `run` elements at once along the first; with a `run` of 1 the layout
    /// is free.
    pub(super) fn new(
        timeline: &Timeline,
        element: &Element,
        spans: &[Span],
        shape: &Shape,
        run: i64,
    ) -> Option<Self> {
        let spans: Vec<_> = spans
            .iter()
            .copied()
            .filter(|span| element.depends_on(span.dim))
            .collect();
        let element_bytes = timeline.element_bytes(element.array);
        let copying = |(copy_along, width)| Self {
            element: element.clone(),
            element_bytes,
            spans: spans.clone(),
            pitch: spans[0].size,
            copy_along,
            width,
            threads: shape.threads(),
        };
        let widths = [vector_width(element_bytes), 1];
        let mut tile = (0..spans.len())
            .flat_map(|along| widths.map(|width| (along, width)))
            .map(copying)
            .filter(Self::is_aligned)
            .min_by_key(|tile| (tile.fetched_sectors(), -tile.width))?;
        if tile.spans.len() > 1 {
            let pitches = (tile.pitch..tile.pitch + WARP).step_by(run as usize);
            let padded = pitches.map(|pitch| Self {
                pitch,
                ..tile.clone()
            });
            tile = padded.min_by_key(|padded| padded.passes(shape))?;
        }
        Some(tile)
    }

    fn is_aligned(&self) -> bool {
        let along = self.spans[self.copy_along];
        self.width == 1
            || self.element.stride(along.dim) == Some(1)
                && along.size % self.width == 0
                && self.pieces()[0]
                    .subscripts
                    .last()
                    .is_some_and(|s| s.is_multiple_of(self.width))
    }

    /// The number of elements, padding included.
    pub(super) fn len(&self) -> i64 {
        self.pitch
            * self.spans[1..]
                .iter()
                .map(|span| span.size)
                .product::<i64>()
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
            let at = |lane: i64| -> Bindings {
                let mut inside = digits(&number, &radices);
                inside[0] = inside[0].clone() * self.width + lane;
                let time =
                    |(span, inside): (&Span, _)| (Var::Time(span.dim), span.origin() + inside);
                spans.iter().zip(inside).map(time).collect()
            };
            let everyone = first + self.threads <= count;
            Piece {
                subscripts: self
                    .element
                    .subscripts
                    .iter()
                    .map(|s| s.substitute(&at(0)))
                    .collect(),
                offsets: (0..self.width).map(|lane| self.offset(&at(lane))).collect(),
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

    /// The passes that a warp takes for one read from the tile and one write to it.
    fn passes(&self, shape: &Shape) -> usize {
        let written = &self.pieces()[0].offsets;
        let write_bytes = self.element_bytes * if is_vector(written) { self.width } else { 1 };
        let read_bytes =
            self.element_bytes * (shape.run() as i64).min(vector_width(self.element_bytes));
        bank_passes(&(written[0].clone() * self.element_bytes), write_bytes)
            + bank_passes(
                &(self.offset(&shape.points()[0]) * self.element_bytes),
                read_bytes,
            )
    }
}

/// Whether `indices` are consecutive, and aligned to their number.
pub(super) fn is_vector(indices: &[Expr]) -> bool {
    indices[0].is_multiple_of(indices.len() as i64)
        && (0..)
            .zip(indices)
            .all(|(lane, index)| (index - &indices[0]).as_constant() == Some(lane))
}

/// The value in one thread of the first block, with every other variable at 0.
fn sample(expr: &Expr, thread: i64) -> i64 {
    let value = |var| (var, if var == Var::Thread { thread } else { 0 }.into());
    let values = expr.variables().into_iter().map(value).collect();
    expr.substitute(&values).as_constant().unwrap_or(0)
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
    let mut references = timeline.references(region.statements());
    !references.any(|other| other.element.array == element.array && other.kind.writes())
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
    /// A copy passes through registers.
    const MAX_BYTES_PER_THREAD: i64 = 288;
    if shape.threads() < WARP {
        return Vec::new();
    }
    let spans: Vec<_> = shape
        .axes
        .iter()
        .map(|axis| axis.span())
        .chain(step)
        .collect();
    let known = Vec::from_iter(
        spans
            .iter()
            .map(|span| span.dim)
            .chain(region.host.iter().copied()),
    );
    let (point, lanes) = (&shape.points()[0], WARP);
    let requests = shape.threads() / lanes * step.map_or(1, |step| step.size);

    let (mut seen, mut candidates, mut traffic) = (Vec::new(), Vec::new(), 0);
    for reference in timeline.references(stage.statements.iter().copied()) {
        let element = &reference.element;
        if seen.contains(&element) || step.is_some_and(|step| !element.depends_on(step.dim)) {
            continue;
        }
        seen.push(element);
        let bytes = timeline.element_bytes(element.array);
        let subscripts: Vec<_> = element
            .subscripts
            .iter()
            .map(|s| s.substitute(point))
            .collect();
        let per_request = sectors(&subscripts, bytes, lanes);
        traffic += requests * per_request;
        // Without a loop, caches serve reuse well enough; only a scattered read is worth a barrier.
        let scattered = per_request * SECTOR_BYTES > 2 * lanes * bytes.max(4);
        if (step.is_some() || scattered)
            && element.is_fixed_by(&known)
            && is_read_only(timeline, region, element)
            && let Some(tile) = Tile::new(timeline, element, &spans, shape, 1)
            && 2 * tile.fetched_sectors() <= requests * per_request
        {
            candidates.push((requests * per_request - tile.fetched_sectors(), tile));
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
