//! How a tile of points is dealt out to the threads of a block.

use super::partition::Region;
use super::timeline::{Element, Timeline};
use crate::code::{Bindings, Expr, Var};
use crate::isl::Result;

pub(super) const WARP: i64 = 32;
/// The threads of a block, unless there is a reason for fewer.
pub(super) const BLOCK: i64 = 256;
pub(super) const SECTOR_BYTES: i64 = 32;

/// The most elements that one load or store moves.
pub(super) fn vector_width(element_bytes: i64) -> i64 {
    const WIDEST_ACCESS_BYTES: i64 = 16;
    // Narrower elements would have to be packed into registers and out again.
    if element_bytes >= 4 {
        (WIDEST_ACCESS_BYTES / element_bytes).max(1)
    } else {
        1
    }
}

/// One parallel dimension of a block's tile. A thread owns `repeats` runs of `run` neighbouring
/// points, and the threads' runs interleave.
#[derive(Debug, Clone, Copy)]
pub(super) struct Axis {
    pub(super) dim: u32,
    pub(super) threads: i64,
    pub(super) run: i64,
    pub(super) repeats: i64,
}

impl Axis {
    pub(super) fn one_point_each(dim: u32, threads: i64) -> Self {
        Self {
            dim,
            threads,
            run: 1,
            repeats: 1,
        }
    }

    pub(super) fn span(&self) -> Span {
        Span {
            dim: self.dim,
            size: self.threads * self.run * self.repeats,
        }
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
}

impl Shape {
    /// One point for every `lanes` threads. `dims` are the parallel dimensions, in the order of the axes.
    pub(super) fn plain(
        timeline: &Timeline,
        region: &Region,
        dims: &[u32],
        lanes: i64,
    ) -> Result<Self> {
        // Where each point is a long loop and there are few of them, small blocks fill more of a card.
        let few_points =
            dims.len() == 1 && region.stages.iter().any(|stage| !stage.loops.is_empty());
        let mut spare = if few_points && lanes == 1 {
            64
        } else {
            BLOCK / lanes
        };
        let times = timeline.times(region.statements())?;
        let mut useful = Vec::new();
        for &dim in dims {
            let extent = times.static_extent(dim)?.unwrap_or(spare).min(spare);
            useful.push(extent.cast_unsigned().next_power_of_two().cast_signed());
        }
        let mut axes: Vec<_> = dims
            .iter()
            .map(|&dim| Axis::one_point_each(dim, 1))
            .collect();
        // A warp along the first axis, then the others, and back to the first with what is left.
        for most in [WARP, spare] {
            for (axis, &useful) in axes.iter_mut().zip(&useful) {
                let factor = (useful.min(most) / axis.threads).min(spare);
                axis.threads *= factor;
                spare /= factor;
            }
        }
        Ok(Self { lanes, axes })
    }

    pub(super) fn threads(&self) -> i64 {
        self.lanes * self.axes.iter().map(|axis| axis.threads).product::<i64>()
    }

    /// The thread's position among its point's lanes, and then along each axis.
    fn position(&self) -> Vec<Expr> {
        let sizes = std::iter::once(self.lanes).chain(self.axes.iter().map(|axis| axis.threads));
        digits(&Var::Thread.into(), &Vec::from_iter(sizes))
    }

    pub(super) fn lane(&self) -> Expr {
        self.position().swap_remove(0)
    }

    /// How many consecutive [`Self::points`] are neighbours along the first axis.
    pub(super) fn run(&self) -> usize {
        self.axes.first().map_or(1, |axis| axis.run as usize)
    }

    /// The points that a thread owns, as values for [`Var::Time`].
    pub(super) fn points(&self) -> Vec<Bindings> {
        let mut points = vec![Bindings::new()];
        for (axis, thread) in self.axes.iter().zip(self.position().split_off(1)) {
            let first = axis.span().origin() + thread * axis.run;
            let offsets = (0..axis.run * axis.repeats)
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
                .stride(dim)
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
