//! How a band's loops walk through memory, and so their order, tile sizes and unrolling.

use super::group::{Effect, Group};
use crate::code::{Var, from_isl};
use crate::isl::{Dim, Map, Result};

/// A tile's extent along its innermost loop, where that is contiguous: long enough for the
/// hardware's prefetcher, and short enough for a few rows to stay in the first cache.
const ROW_BYTES: i64 = 2048;
/// Its other extents. A tile of each operand then fits the second cache.
const SIDE: i64 = 64;
/// The extent of an innermost loop that takes a new cache line at each step, and the tile's others.
const STRIDED_ROW: i64 = 128;
const STRIDED_SIDE: i64 = 32;
/// The iterations that a thread takes at a time of a loop that is all of its nest.
const STRIP: i64 = 4096;
/// The same of an outer loop that is unrolled, and otherwise has no need for tiles.
const UNROLLED_STRIP: i64 = 8;
/// A loop with fewer iterations fills no vector.
const SHORT: i64 = 8;

/// What one step of a loop does to a reference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stride {
    Stays,
    Next,
    Far,
}

/// One loop of a band.
pub(super) struct Walk {
    /// Its position among the group's dimensions.
    pub(super) dim: usize,
    pub(super) effect: Effect,
    /// For each reference of the pieces that have the most loops.
    strides: Vec<Stride>,
    extent: Option<i64>,
}

impl Walk {
    fn cost_if_innermost(&self) -> u32 {
        let memory = self.strides.iter().map(|stride| match stride {
            Stride::Stays => 0,
            Stride::Next => 2,
            Stride::Far => 16,
        });
        let is_short = self.extent.is_some_and(|extent| extent < SHORT);
        memory.sum::<u32>()
            + 24 * u32::from(self.effect.orders)
            + 3 * u32::from(self.effect.reduces)
            + 40 * u32::from(is_short)
    }

    fn exceeds(&self, size: i64) -> bool {
        self.extent.is_none_or(|extent| extent > size)
    }

    /// Whether unrolling it into `inner` saves loads or cache lines, or gives a chain of results company.
    fn gains_by_jamming(&self, inner: &Self) -> bool {
        let mut both = self.strides.iter().zip(&inner.strides);
        both.any(|(&own, &inner)| own < inner) || (inner.effect.orders && self.effect.is_parallel())
    }
}

/// Permutable loops, in the order that suits a cache: the cheapest innermost, and the parallel ones
/// outermost.
pub(super) struct Band {
    pub(super) loops: Vec<Walk>,
    element_bytes: i64,
}

impl Band {
    /// `dims` are the group's, each with its effect. They must be all the loops that it has left.
    pub(super) fn ordered(group: &Group, dims: &[(usize, Effect)]) -> Result<Self> {
        let mut loops = Vec::new();
        for &(dim, effect) in dims {
            let mut extent = Some(1);
            for piece in &group.pieces {
                let own = piece.domain.apply(&piece.dims[dim])?.static_extent(0)?;
                extent = extent.zip(own).map(|(one, other)| one.max(other));
            }
            loops.push(Walk {
                dim,
                effect,
                strides: Vec::new(),
                extent,
            });
        }
        let depths = group
            .pieces
            .iter()
            .map(|piece| group.statement(piece).depth());
        let depths = depths.collect::<Result<Vec<_>>>()?;
        let mut element_bytes = 1;
        for (piece, depth) in group.pieces.iter().zip(&depths) {
            if Some(depth) != depths.iter().max() {
                continue;
            }
            let with = |known: Map, walk: &Walk| known.flat_range_product(&piece.dims[walk.dim]);
            let time = loops.iter().try_fold(piece.fixed.clone(), with)?;
            let first = time.dim(Dim::Out)? - loops.len() as u32;
            let instance = time.intersect_domain(&piece.domain)?.reverse()?;
            for access in &group.statement(piece).accesses {
                element_bytes = element_bytes.max(group.scop.arrays[access.array.0].element_bytes);
                let subscripts = from_isl::outputs(&instance.apply_range(&access.affine_part()?)?)?;
                for (position, walk) in (first..).zip(&mut loops) {
                    let steps = subscripts
                        .iter()
                        .map(|each| each.stride(Var::Time(position)));
                    let steps = Vec::from_iter(steps);
                    let moves = steps.iter().position(|&step| step != Some(0));
                    walk.strides.push(match moves.map(|at| &steps[at..]) {
                        None if access.indirect.is_empty() => Stride::Stays,
                        Some([None | Some(-2..=2)]) if access.indirect.is_empty() => Stride::Next,
                        _ => Stride::Far,
                    });
                }
            }
        }
        let cheapest = (0..loops.len())
            .rev()
            .min_by_key(|&at| loops[at].cost_if_innermost());
        let inner = cheapest.map(|at| loops.remove(at));
        loops.sort_by_key(|walk| !walk.effect.is_parallel());
        loops.extend(inner);
        Ok(Self {
            loops,
            element_bytes: element_bytes.into(),
        })
    }

    pub(super) fn dims(&self) -> Vec<usize> {
        self.loops.iter().map(|walk| walk.dim).collect()
    }

    /// For each loop, the extent of a tile. With 1 it goes outside the tiles, and with `None` inside.
    pub(super) fn tile_sizes(&self) -> Vec<Option<i64>> {
        let Some((inner, outer)) = self.loops.split_last() else {
            return Vec::new();
        };
        let is_strided = !outer.is_empty() && inner.strides.contains(&Stride::Far);
        let is_reused = |walk: &Walk| walk.strides.contains(&Stride::Stays);
        let has_tiles = is_strided || (outer.len() >= 2 && outer.iter().any(is_reused));
        let shared = self.shared();
        let size = |(at, walk): (usize, &Walk)| {
            let within = outer.len() - at;
            let size = match within {
                3.. => return Some(1),
                0 if is_strided => STRIDED_ROW,
                _ if is_strided => STRIDED_SIDE,
                0 if outer.is_empty() => STRIP,
                0 if has_tiles || shared == Some(at) => ROW_BYTES / self.element_bytes,
                _ if has_tiles => SIDE,
                _ if shared != Some(at) => return None,
                _ if walk.gains_by_jamming(inner) => UNROLLED_STRIP,
                _ => return Some(1),
            };
            walk.exceeds(size).then_some(size)
        };
        self.loops.iter().enumerate().map(size).collect()
    }

    /// The loop that threads should share: the outermost parallel one that is long, if any is.
    pub(super) fn shared(&self) -> Option<usize> {
        let mut parallel = (0..self.loops.len()).filter(|&at| self.loops[at].effect.is_parallel());
        let long = parallel.clone().find(|&at| self.loops[at].exceeds(SIDE));
        long.or_else(|| parallel.next())
    }

    /// For each loop, the iterations that are jammed into the innermost one.
    pub(super) fn unrolling(&self, operations: u32) -> Vec<i64> {
        /// Bodies of up to this many operations are copied 8 times, and of four times as many, 4 times.
        const SMALL_BODY: u32 = 16;
        let mut factors = vec![1; self.loops.len()];
        let available: &[i64] = match operations.div_ceil(SMALL_BODY) {
            ..=1 => &[4, 2],
            2..=4 => &[4],
            _ => &[],
        };
        if let Some((inner, outer)) = self.loops.split_last() {
            let gaining = (0..outer.len())
                .rev()
                .filter(|&at| outer[at].gains_by_jamming(inner));
            for (at, &factor) in gaining.zip(available) {
                factors[at] = if outer[at].exceeds(factor - 1) {
                    factor
                } else {
                    1
                };
            }
        }
        factors
    }
}
