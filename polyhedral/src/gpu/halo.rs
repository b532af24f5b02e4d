//! The strategy for one sweep of a stencil or a convolution: reads that overlap.
//!
//! A block copies what its tile reads, halo included, to a patch. Each thread takes a few rows, and
//! reuses in registers what they share. In three dimensions the block marches along the outermost,
//! so that only a few planes are held at a time.

use super::partition::{Region, all};
use super::patch::{Patch, Ranges, ranges_of};
use super::reference::Element;
use super::shape::{Shape, Span, power_of_two};

use super::timeline::Timeline;
use crate::code::{Expr, Var};
use crate::isl::{Result, Set, tuple};

/// The points of a thread.
const POINTS: i64 = 4;
/// The planes that a block marches through.
const PLANES: i64 = 16;
/// The most iterations of a point's loops.
const MAX_TRIPS: i64 = 512;
/// How often an element must be read, on average, to be worth its copy.
const MIN_REUSE: f64 = 2.0;

/// The shape and patches for `region`, if it has such reads and they fit in `room` bytes. `plain` is
/// its shape with one point for each thread.
pub(super) fn plan(
    timeline: &Timeline,
    region: &Region,
    plain: &Shape,
    room: i64,
) -> Result<Option<(Shape, Vec<Patch>)>> {
    if plain.axes.is_empty() {
        return Ok(None);
    }
    let times = timeline.times(region.statements())?;
    let mut candidates = Vec::new();
    for marches in [true, false] {
        let mut shape = plain.clone();
        if marches {
            if shape.axes.get(2).is_none_or(|axis| axis.threads > 1) {
                continue;
            }
            shape.march = Some(Span {
                dim: shape.axes.remove(2).dim,
                size: PLANES,
            });
        }
        let axis = &mut shape.axes[plain.axes.len().min(2) - 1];
        let most = if marches { POINTS / 2 } else { POINTS };
        let extent = times.static_extent(axis.dim)?;
        let points = extent.map_or(most, |extent| power_of_two(extent / axis.threads, most));
        // Along a row, neighbouring threads must keep neighbouring banks.
        *if plain.axes.len() == 1 {
            &mut axis.repeats
        } else {
            &mut axis.run
        } = points;
        candidates.push(shape);
    }
    for shape in candidates {
        let Some(patches) = patches(timeline, region, &shape)? else {
            return Ok(None);
        };
        let bytes = |patch: &Patch| patch.len() * timeline.element_bytes(patch.array);
        let reuses_planes = |patch: &Patch| patch.rolling.is_some_and(|dim| patch.sizes[dim] > 1);
        if !patches.is_empty()
            && patches.iter().map(bytes).sum::<i64>() <= room
            && (shape.march.is_none() || patches.iter().any(reuses_planes))
        {
            return Ok(Some((shape, patches)));
        }
    }
    Ok(None)
}

/// The patches that pay, or `None` if a loop is too long for any.
fn patches(timeline: &Timeline, region: &Region, shape: &Shape) -> Result<Option<Vec<Patch>>> {
    let mut tile = ranges_of(&shape.spans());
    if let Some(Span { dim, .. }) = shape.march {
        tile.insert(dim, (Var::Time(dim).into(), 1));
    }
    let points: i64 = tile.values().map(|(_, size)| size).product();
    let (mut patches, mut reads) = (Vec::new(), Vec::<(&Element, i64, Option<Patch>)>::new());
    for stage in &region.stages {
        let statements = || stage.statements.iter().copied();
        let (mut ranges, mut trips, times) = (tile.clone(), 1i64, timeline.times(statements())?);
        for &dim in &stage.loops {
            let Some((low, high)) = times.static_range(dim)? else {
                return Ok(None);
            };
            ranges.insert(dim, (low.into(), high - low + 1));
            trips = trips.saturating_mul(high - low + 1);
        }
        if trips > MAX_TRIPS {
            return Ok(None);
        }
        for element in timeline.references(statements()).map(|r| &r.element) {
            if element.depends_on(shape.axes[0].dim) {
                reads.push((element, trips, around(element, &ranges, region, shape)));
            }
        }
    }
    // Code finds a patch by the element, which has another range in each stage.
    let is_unambiguous = |element: &Element, own: &Patch| {
        let same_box = |other: &Patch| other.origin == own.origin && other.sizes == own.sizes;
        let mut others = reads.iter().filter(|(other, ..)| *other == element);
        others.all(|(_, _, other)| other.as_ref().is_some_and(same_box))
    };
    for (element, _, patch) in &reads {
        let is_new = !patches
            .iter()
            .any(|known: &Patch| known.elements.contains(element));
        if let Some(patch) = patch
            .as_ref()
            .filter(|patch| is_new && is_unambiguous(element, patch))
            && is_unwritten(timeline, region, patch)?
        {
            Patch::add(&mut patches, patch.clone());
        }
    }
    patches.retain(|patch| {
        let trips = |element| {
            reads
                .iter()
                .find(|(read, ..)| *read == element)
                .map_or(0, |read| read.1)
        };
        let read: i64 = patch.elements.iter().map(trips).sum::<i64>() * points;
        let copied = patch.cells() / patch.rolling.map_or(1, |dim| patch.sizes[dim]);
        overlaps(patch, &tile) && read as f64 >= MIN_REUSE * copied as f64
    });
    let mut widened = Vec::new();
    for patch in patches {
        // Two planes that are merged may have a written one between them.
        if is_unwritten(timeline, region, &patch)? {
            let bytes = timeline.element_bytes(patch.array);
            widened.push(patch.widened(bytes));
        }
    }
    Ok(Some(widened))
}

/// Whether a launch writes none of the rows in `patch`: not its array, or only other planes of it,
/// as `A[t + 1][i] = A[t][i - 1]` does. A patch has elements that no instance reads, so the
/// dependences cannot tell.
fn is_unwritten(timeline: &Timeline, region: &Region, patch: &Patch) -> Result<bool> {
    let misses = |dim: usize, written: &Expr| {
        let distance = written - &patch.origin[dim];
        let is_per_launch = |expr| Element::is_fixed(expr, &region.host);
        let (true, Some(text)) = (
            is_per_launch(written) && is_per_launch(&patch.origin[dim]),
            distance.to_isl(),
        ) else {
            return Ok(false);
        };
        let (variables, size) = (tuple(distance.variables()), patch.sizes[dim]);
        Set::parse(&format!("[{variables}] -> {{ : 0 <= {text} < {size} }}"))?.is_empty()
    };
    let references = timeline.references(region.statements());
    let writes = references.filter(|r| r.element.array == patch.array && r.kind.writes());
    all(writes, |write| {
        let outer = write.element.subscripts.iter().enumerate().rev().skip(1);
        all(outer, |(dim, written)| Ok(!misses(dim, written)?)).map(|may_meet| !may_meet)
    })
}

fn around(element: &Element, ranges: &Ranges, region: &Region, shape: &Shape) -> Option<Patch> {
    let mut patch = Patch::around(element, ranges, &region.host)?;
    if let Some(Span { dim, .. }) = shape.march.filter(|march| element.depends_on(march.dim)) {
        let strides = Vec::from_iter(element.subscripts.iter().map(|s| s.stride(Var::Time(dim))));
        let rolling = strides.iter().position(|&stride| stride == Some(1))?;
        let moving = strides.iter().filter(|&&stride| stride != Some(0)).count();
        if moving > 1 || rolling + 1 == strides.len() {
            return None;
        }
        patch.rolling = Some(rolling);
    }
    Some(patch)
}

/// Whether different references or steps meet in it. Reuse of any other kind is for shared tiles.
fn overlaps(patch: &Patch, tile: &Ranges) -> bool {
    let slides = |subscript: &Expr| {
        let times = subscript
            .variables()
            .into_iter()
            .filter_map(|var| match var {
                Var::Time(dim) => Some(tile.contains_key(&dim)),
                _ => None,
            });
        let in_tile = Vec::from_iter(times);
        in_tile.contains(&true) && in_tile.contains(&false)
    };
    patch.elements.len() > 1 || patch.elements[0].subscripts.iter().any(slides)
}
