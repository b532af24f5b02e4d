//! Which thread of a block owns which point of a tile.

use crate::analysis::flat::Tiling;
use crate::code::{Bindings, Expr, Var};
use crate::gpu::target::{WARP, power_of_two};

/// One parallel dimension of a block's tile. A thread owns `repeats` runs of `run` neighbouring
/// points, and the runs of `threads` threads interleave. `groups` such pieces lie side by side.
#[derive(Debug, Clone)]
pub struct Axis {
    pub dim: u32,
    pub threads: i64,
    pub run: i64,
    pub repeats: i64,
    pub groups: i64,
    /// Where the tile starts, if that is not at the [`Var::Tile`] of its dimension.
    pub start: Option<Expr>,
}

impl Axis {
    pub fn one_point_each(dim: u32, threads: i64) -> Self {
        Self {
            dim,
            threads,
            run: 1,
            repeats: 1,
            groups: 1,
            start: None,
        }
    }

    pub fn origin(&self) -> Expr {
        self.start.clone().unwrap_or_else(|| self.tiling().origin())
    }

    pub fn tiling(&self) -> Tiling {
        Tiling {
            dim: self.dim,
            size: self.piece() * self.groups,
        }
    }

    /// The points of one group.
    pub fn piece(&self) -> i64 {
        self.threads * self.run * self.repeats
    }

    /// How many of them each thread owns.
    pub fn owned(&self) -> i64 {
        self.run * self.repeats
    }
}

/// A block's threads.
#[derive(Debug, Clone)]
pub struct ThreadLayout {
    /// How many neighbouring threads share each point.
    pub lanes: i64,
    /// Beyond that, neighbouring threads are neighbours along the first.
    pub axes: Vec<Axis>,
}

impl ThreadLayout {
    pub fn new(axes: Vec<Axis>) -> Self {
        Self { lanes: 1, axes }
    }

    /// Up to `threads` threads, of which every `lanes` have `run` neighbouring points. `extents` are
    /// the parallel dimensions in the order of the axes, with their sizes where those are known.
    pub fn plain(extents: &[(u32, Option<i64>)], threads: i64, lanes: i64, run: i64) -> Self {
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
        Self { lanes, axes }
    }

    pub fn threads(&self) -> i64 {
        self.radices().iter().product()
    }

    /// The dimensions of the block's tile.
    pub fn tilings(&self) -> Vec<Tiling> {
        self.axes.iter().map(Axis::tiling).collect()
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

    pub fn lane(&self) -> Expr {
        self.digit(0)
    }

    /// Where in the tile the thread's group starts along an axis.
    pub fn group_offset(&self, axis: usize) -> Expr {
        self.digit(1 + self.axes.len() + axis) * self.axes[axis].piece()
    }

    /// How many consecutive [`Self::points`] are neighbours.
    pub fn run(&self) -> usize {
        self.axes
            .iter()
            .find(|axis| axis.owned() > 1)
            .map_or(1, |axis| axis.run as usize)
    }

    /// The points that a thread owns in the current tile, as values for [`Var::Time`]. The first
    /// axis varies fastest.
    pub fn points(&self) -> Vec<Bindings> {
        self.first_points(usize::MAX)
    }

    /// How many there are of those.
    pub fn owned(&self) -> i64 {
        self.axes.iter().map(Axis::owned).product()
    }

    /// The first `count` of them.
    pub fn first_points(&self, count: usize) -> Vec<Bindings> {
        let mut points = vec![Bindings::new()];
        for (index, axis) in self.axes.iter().enumerate() {
            let first = axis.origin() + self.group_offset(index) + self.digit(1 + index) * axis.run;
            let offsets = (0..axis.owned())
                .map(|owned| owned / axis.run * axis.threads * axis.run + owned % axis.run);
            let extend = |point: &Bindings, offset: i64| {
                let mut point = point.clone();
                point.insert(Var::Time(axis.dim), first.clone() + offset);
                point
            };
            points = offsets
                .flat_map(|offset| points.iter().map(move |point| (point, offset)))
                .take(count)
                .map(|(point, offset)| extend(point, offset))
                .collect();
        }
        points
    }
}

/// The digits of `number`, fastest first, which must be less than the product of `radices`.
pub fn digits(number: &Expr, radices: &[i64]) -> Vec<Expr> {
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
