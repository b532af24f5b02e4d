//! How a tile of points is dealt out to the threads of a block.

use super::reference::{Element, Reference};
use super::timeline::Timeline;
use super::tuning::Strategy;
use crate::code::{Bindings, Expr, Var};
use crate::scop::AccessKind;

pub(super) const WARP: i64 = 32;
/// The threads of a block, unless there is a reason for fewer.
pub(super) const BLOCK: i64 = 256;
pub(super) const SECTOR_BYTES: i64 = 32;

/// The most elements that one load or store moves.
pub(super) fn vector_width(element_bytes: i64) -> i64 {
    const WIDEST_ACCESS_BYTES: i64 = 16;
    (WIDEST_ACCESS_BYTES / element_bytes).max(1)
}

/// The least power of two that is at least `number`, but at most `most`.
pub(super) fn power_of_two(number: i64, most: i64) -> i64 {
    number
        .clamp(1, most)
        .cast_unsigned()
        .next_power_of_two()
        .cast_signed()
}

/// How many neighbours along `dim` a thread should take, so that `references` become wide loads and
/// stores. That is 1 if any of them walks along a row but cannot be widened, since neighbouring
/// threads would no longer share its sectors; and if atomics, not loads, set the pace.
pub(super) fn vector_run(timeline: &Timeline, references: &[&Reference], dim: u32) -> i64 {
    const LONGEST: i64 = 8;
    let walks = |reference: &&&Reference| matches!(reference.element.stride(dim), Some(1 | -1));
    let walking = Vec::from_iter(references.iter().filter(walks));
    let widths = walking
        .iter()
        .map(|r| vector_width(timeline.element_bytes(r.element.array)));
    let run = widths.min().unwrap_or(1).min(LONGEST);
    let first = Bindings::from([(Var::Time(dim), Expr::from(Var::Step(0)) * run)]);
    let widens = |Reference { element, .. }: &Reference| {
        let same_array = || {
            references
                .iter()
                .filter(|r| r.element.array == element.array)
        };
        let is_plain =
            |other: &&Reference| other.element == *element && other.kind != AccessKind::MayWrite;
        element.stride(dim) == Some(1)
            && element
                .at(&first)
                .last()
                .is_some_and(|last| last.is_multiple_of(run))
            && same_array().all(|other| !other.element.is_indirect())
            && (same_array().all(|other| !other.kind.writes()) || same_array().all(is_plain))
    };
    if timeline.target.allows(Strategy::WideAccesses)
        && walking.iter().all(|reference| widens(reference))
        && !references.iter().any(|r| r.is_atomic())
    {
        run
    } else {
        1
    }
}

/// One parallel dimension of a block's tile. A thread owns `repeats` runs of `run` neighbouring
/// points, and the runs of `threads` threads interleave. `groups` such pieces lie side by side.
#[derive(Debug, Clone, Copy)]
pub(super) struct Axis {
    pub(super) dim: u32,
    pub(super) threads: i64,
    pub(super) run: i64,
    pub(super) repeats: i64,
    pub(super) groups: i64,
}

impl Axis {
    pub(super) fn one_point_each(dim: u32, threads: i64) -> Self {
        Self {
            dim,
            threads,
            run: 1,
            repeats: 1,
            groups: 1,
        }
    }

    pub(super) fn span(&self) -> Span {
        Span {
            dim: self.dim,
            size: self.piece() * self.groups,
        }
    }

    /// The points of one group.
    pub(super) fn piece(&self) -> i64 {
        self.threads * self.run * self.repeats
    }

    /// How many of them each thread owns.
    pub(super) fn owned(&self) -> i64 {
        self.run * self.repeats
    }
}

/// A dimension of time cut into tiles, which start at multiples of `size`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Span {
    pub(super) dim: u32,
    pub(super) size: i64,
}

impl Span {
    /// Where the current tile starts.
    pub(super) fn origin(&self) -> Expr {
        Expr::from(Var::Tile(self.dim)) * self.size
    }

    /// Where it ends.
    pub(super) fn end(&self) -> Expr {
        self.origin() + (self.size - 1)
    }

    /// The part of a range that is in it.
    pub(super) fn clip(&self, (low, high): (Expr, Expr)) -> (Expr, Expr) {
        (
            Expr::greatest([self.origin(), low]),
            Expr::least([self.end(), high]),
        )
    }

    /// The number of the tile that a time is in, in isl's notation.
    pub(super) fn number(&self) -> String {
        format!("floor(x{} / {})", self.dim, self.size)
    }

    /// The current tile, as a constraint for [`Timeline::constrained`].
    pub(super) fn constraint(&self) -> String {
        let (tile, Self { dim, size }) = (Var::Tile(self.dim), self);
        format!("0 <= x{dim} - {size} * {tile} < {size}")
    }
}

/// A block's threads.
#[derive(Debug, Clone)]
pub(super) struct Shape {
    /// How many neighbouring threads share each point.
    pub(super) lanes: i64,
    /// Beyond that, neighbouring threads are neighbours along the first.
    pub(super) axes: Vec<Axis>,
    /// A parallel dimension along which the block goes through its tile in a loop.
    pub(super) march: Option<Span>,
}

impl Shape {
    pub(super) fn new(axes: Vec<Axis>) -> Self {
        Self {
            lanes: 1,
            axes,
            march: None,
        }
    }

    /// Up to `threads` threads, of which every `lanes` have `run` neighbouring points. `extents` are
    /// the parallel dimensions in the order of the axes, with their sizes where those are known.
    pub(super) fn plain(
        extents: &[(u32, Option<i64>)],
        threads: i64,
        lanes: i64,
        run: i64,
    ) -> Self {
        let mut axes = Vec::from_iter(extents.iter().map(|&(dim, _)| Axis::one_point_each(dim, 1)));
        if let Some(first) = axes.first_mut() {
            first.run = run;
        }
        let mut spare = threads / lanes;
        // A warp along the first axis, then the others, and back to the first with what is left.
        for most in [WARP, threads] {
            for (axis, (_, extent)) in axes.iter_mut().zip(extents) {
                let useful = extent.map_or(most, |extent| (extent + axis.run - 1) / axis.run);
                let factor = (power_of_two(useful, most) / axis.threads).clamp(1, spare);
                axis.threads *= factor;
                spare /= factor;
            }
        }
        Self {
            lanes,
            axes,
            march: None,
        }
    }

    pub(super) fn threads(&self) -> i64 {
        self.radices().iter().product()
    }

    /// The dimensions of the block's tile.
    pub(super) fn spans(&self) -> Vec<Span> {
        self.axes.iter().map(Axis::span).chain(self.march).collect()
    }

    /// The digits of a thread's number are its place among its point's lanes, its place along each
    /// axis, and then its group along each axis.
    fn radices(&self) -> Vec<i64> {
        let each = |size: fn(&Axis) -> i64| self.axes.iter().map(size);
        let inner = std::iter::once(self.lanes).chain(each(|axis| axis.threads));
        inner.chain(each(|axis| axis.groups)).collect()
    }

    fn digit(&self, position: usize) -> Expr {
        digits(&Var::Thread.into(), &self.radices()).swap_remove(position)
    }

    pub(super) fn lane(&self) -> Expr {
        self.digit(0)
    }

    /// Where in the tile the thread's group starts along an axis.
    pub(super) fn group_offset(&self, axis: usize) -> Expr {
        self.digit(1 + self.axes.len() + axis) * self.axes[axis].piece()
    }

    /// How many consecutive [`Self::points`] are neighbours along the first axis.
    pub(super) fn run(&self) -> usize {
        self.axes.first().map_or(1, |axis| axis.run as usize)
    }

    /// The points that a thread owns in the current tile, as values for [`Var::Time`].
    pub(super) fn points(&self) -> Vec<Bindings> {
        self.points_from(|axis| axis.span().origin())
    }

    /// The same, for a tile that starts elsewhere. The first axis varies fastest.
    pub(super) fn points_from(&self, origin: impl Fn(&Axis) -> Expr) -> Vec<Bindings> {
        let mut points = vec![Bindings::new()];
        for (index, axis) in self.axes.iter().enumerate() {
            let first = origin(axis) + self.group_offset(index) + self.digit(1 + index) * axis.run;
            let offsets = (0..axis.owned())
                .map(|owned| owned / axis.run * axis.threads * axis.run + owned % axis.run);
            let extend = |point: &Bindings, offset: i64| {
                let mut point = point.clone();
                point.insert(Var::Time(axis.dim), first.clone() + offset);
                point
            };
            points = offsets
                .flat_map(|offset| points.iter().map(move |point| (point, offset)))
                .map(|(point, offset)| extend(point, offset))
                .collect();
        }
        points
    }
}

/// The digits of `number`, fastest first, which must be less than the product of `radices`.
pub(super) fn digits(number: &Expr, radices: &[i64]) -> Vec<Expr> {
    let top = radices.iter().rposition(|&radix| radix > 1);
    let mut weight = 1;
    let digit = |(position, &radix): (usize, &i64)| {
        let shifted = number.floor_div(weight);
        weight *= radix;
        if Some(position) == top {
            shifted
        } else {
            shifted.modulo(radix)
        }
    };
    radices.iter().enumerate().map(digit).collect()
}

/// The parallel dimensions, best first for neighbouring threads to run along. `elements` are the
/// accesses to global memory, each with the number of loops that repeat it.
pub(super) fn by_coalescing(parallel: &[u32], elements: &[(&Element, usize)]) -> Vec<u32> {
    /// At this stride each thread has a sector to itself.
    const SCATTERED: u64 = 8;
    /// A guess at how often a loop repeats its body.
    const TRIPS: u64 = 16;
    let score = |dim: u32| {
        let (mut waste, mut contiguous) = (0, 0);
        for &(element, loops) in elements {
            let weight = TRIPS.pow(loops.min(8) as u32);
            let stride = element
                .stride_in_runs(dim, 2)
                .map_or(SCATTERED, |s| s.unsigned_abs().min(SCATTERED));
            waste += weight * stride.saturating_sub(1);
            contiguous += weight * u64::from(stride == 1);
        }
        (waste, std::cmp::Reverse((contiguous, dim)))
    };
    let mut dims = parallel.to_vec();
    dims.sort_by_key(|&dim| score(dim));
    dims
}
