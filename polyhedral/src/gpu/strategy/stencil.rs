//! The strategy for one sweep of a stencil or a convolution: reads that overlap.
//!
//! A block copies what its tile reads, halo included, to shared memory. Each thread takes a few rows,
//! and reuses in registers what they share. In three dimensions the block streams through the planes
//! of the outermost, so that only a few are held at a time.

use super::forall::{Mapping, tiles_and_points};
use super::parallel::with_private_storage;
use super::{Candidate, Strategy, launch};
use crate::analysis::all;
use crate::analysis::flat::{FlatSchedule, Tiling, range};
use crate::analysis::reference::Element;
use crate::code::{Cond, Expr, Var, guarded};
use crate::gpu::partition::{Region, Site};
use crate::gpu::plan::{
    BoxTile, Fill, KernelPlan, Ranges, SharedBuffer, Step, ThreadLayout, for_loop, ranges_of,
    sequence,
};
use crate::gpu::target::{Target, power_of_two};
use crate::isl::{Result, Set, tuple};

pub struct Stencil;

impl Strategy for Stencil {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let region = site.region().filter(|region| !region.parallel.is_empty());
        let plan = |region| {
            site.schedule
                .budget
                .spend("planning", || find(site, region, target))
        };
        region.map_or(Ok(None), plan).map(launch)
    }

    fn is_basic(&self) -> bool {
        true
    }
}

fn find<'a>(site: &Site<'a>, region: &Region, target: Target) -> Result<Option<KernelPlan<'a>>> {
    let (schedule, config) = (&site.schedule, target.config);
    let mut mapping = with_private_storage(site, region, target)?;
    let (plain, times) = (mapping.layout.clone(), schedule.times(region.statements())?);
    let may_stream = plain.axes.get(2).is_some_and(|axis| axis.threads == 1);
    // A thread's points cannot share its private arrays.
    for streams in [true, false]
        .into_iter()
        .filter(|&streams| mapping.private.is_empty() && (may_stream || !streams))
    {
        let mut layout = plain.clone();
        let planes = streams.then(|| Tiling {
            dim: layout.axes.remove(2).dim,
            size: config.stencil_planes,
        });
        let axis = &mut layout.axes[plain.axes.len().min(2) - 1];
        let most = config.stencil_points / if streams { 2 } else { 1 };
        let points = times
            .static_extent(axis.dim)?
            .map_or(most, |extent| power_of_two(extent / axis.threads, most));
        // Along a row, neighbouring threads must keep neighbouring banks.
        *if plain.axes.len() == 1 {
            &mut axis.repeats
        } else {
            &mut axis.run
        } = points;

        let Some(boxes) = boxes(schedule, region, &layout, planes, target)? else {
            break;
        };
        let bytes = |tile: &BoxTile| tile.len() * schedule.arrays.element_bytes(tile.array);
        let reuses_planes = |tile: &BoxTile| tile.ring().is_some_and(|ring| ring.window > 1);
        if (1..=target.cache_bytes()).contains(&boxes.iter().map(bytes).sum())
            && (!streams || boxes.iter().any(reuses_planes))
        {
            mapping.layout = layout;
            (mapping.promoted).retain(|own| {
                boxes
                    .iter()
                    .all(|tile| !tile.elements.contains(&own.element))
            });
            return plan(site, &mapping, boxes, planes, target).map(Some);
        }
    }
    Ok(None)
}

fn plan<'a>(
    site: &Site<'a>,
    mapping: &Mapping,
    boxes: Vec<BoxTile>,
    planes: Option<Tiling>,
    target: Target,
) -> Result<KernelPlan<'a>> {
    let (schedule, layout) = (&site.schedule, &mapping.layout);
    let tilings = Vec::from_iter(layout.tilings().into_iter().chain(planes));
    let mut plan = KernelPlan::new(schedule, &site.host, site.statements(), layout.threads())?
        .tiled(&tilings)?;
    let mut rings = Vec::new();
    for tile in boxes {
        let (array, ring) = (tile.array, tile.ring());
        let fill = Fill::whole(plan.add_buffer(SharedBuffer::Boxes(vec![tile])), array);
        match ring {
            Some(ring) => rings.push(Fill {
                ahead: ring.window,
                ..fill
            }),
            None => plan.steps.extend(sequence([Step::Fill(fill)])),
        }
    }
    let context = plan.context.clone();
    let mut forall = mapping.forall(&mut plan, &context, target)?;
    forall.unroll = layout.points().len();
    let mut steps = sequence([forall.into()]);
    if let Some(planes) = planes {
        // While one plane is computed, the last plane that the next one reads is on its way.
        let (var, times) = (Var::Time(planes.dim), schedule.times(site.statements())?);
        let (first, last) = planes.clip(range(&times, &site.host, planes.dim)?);
        let deepest = rings.iter().map(|fill| fill.ahead).max().unwrap_or(0);
        let fills = rings.into_iter().flat_map(|fill| {
            let is_needed =
                Cond::between(first.clone() + -fill.ahead, &var.into(), last.clone() + -1);
            guarded(is_needed, sequence([Step::Fill(fill)]))
        });
        let body = fills
            .chain(guarded(Cond::AtMost(first.clone(), var.into()), steps))
            .collect();
        steps = for_loop(var, (first + -deepest, last), body);
    }
    plan.steps.extend(steps);
    plan.description = format!(
        "stencil: {}{}",
        tiles_and_points(&tilings, layout),
        mapping.describe(&plan)
    );
    Ok(plan)
}

/// The boxes that pay, or `None` if a loop is too long for any.
fn boxes(
    schedule: &FlatSchedule,
    region: &Region,
    layout: &ThreadLayout,
    planes: Option<Tiling>,
    target: Target,
) -> Result<Option<Vec<BoxTile>>> {
    let mut tile = ranges_of(&layout.tilings());
    tile.extend(planes.map(|Tiling { dim, .. }| (dim, (Var::Time(dim).into(), 1))));
    let points: i64 = tile.values().map(|(_, size)| size).product();
    let (mut boxes, mut reads) = (Vec::new(), Vec::<(&Element, i64, Option<BoxTile>)>::new());
    for stage in &region.stages {
        let statements = || stage.statements.iter().copied();
        let (mut ranges, mut trips, times) = (tile.clone(), 1i64, schedule.times(statements())?);
        for &dim in &stage.loops {
            let Some((low, high)) = times.static_range(dim)? else {
                return Ok(None);
            };
            ranges.insert(dim, (low.into(), high - low + 1));
            trips = trips.saturating_mul(high - low + 1);
        }
        if trips > target.config.max_window {
            return Ok(None);
        }
        for element in schedule.references(statements()).map(|r| &r.element) {
            if element.depends_on(layout.axes[0].dim) {
                reads.push((element, trips, around(element, &ranges, region, planes)));
            }
        }
    }
    // Code finds a box by the element, which has another range in each stage.
    let is_unambiguous = |element: &Element, own: &BoxTile| {
        let same_box = |other: &BoxTile| other.origin == own.origin && other.sizes == own.sizes;
        let mut others = reads.iter().filter(|(other, ..)| *other == element);
        others.all(|(_, _, other)| other.as_ref().is_some_and(same_box))
    };
    for (element, _, held) in &reads {
        let is_new = !boxes
            .iter()
            .any(|known: &BoxTile| known.elements.contains(element));
        if let Some(held) = held
            .as_ref()
            .filter(|held| is_new && is_unambiguous(element, held))
            && is_unwritten(schedule, region, held)?
        {
            BoxTile::add(&mut boxes, held.clone());
        }
    }
    boxes.retain(|held| {
        let trips = |element| {
            reads
                .iter()
                .find(|(read, ..)| *read == element)
                .map_or(0, |read| read.1)
        };
        let read: i64 = held.elements.iter().map(trips).sum::<i64>() * points;
        let copied = held.cells() / held.ring().map_or(1, |ring| ring.window);
        overlaps(held, &tile) && read as f64 >= target.config.min_reuse * copied as f64
    });
    let mut widened = Vec::new();
    for held in boxes {
        // Two planes that are merged may have a written one between them.
        if is_unwritten(schedule, region, &held)? {
            let bytes = schedule.arrays.element_bytes(held.array);
            widened.push(held.widened(bytes));
        }
    }
    Ok(Some(widened))
}

/// Whether a launch writes none of the rows in `held`: not its array, or only other planes of it,
/// as `A[t + 1][i] = A[t][i - 1]` does. A box has elements that no instance reads, so the
/// dependences cannot tell.
fn is_unwritten(schedule: &FlatSchedule, region: &Region, held: &BoxTile) -> Result<bool> {
    let misses = |dim: usize, written: &Expr| {
        let distance = written - &held.origin[dim];
        let is_per_launch = |expr| Element::is_fixed(expr, &region.host);
        let (true, Some(text)) = (
            is_per_launch(written) && is_per_launch(&held.origin[dim]),
            distance.to_isl(),
        ) else {
            return Ok(false);
        };
        let (variables, size) = (tuple(distance.variables()), held.sizes[dim]);
        Set::parse(&format!("[{variables}] -> {{ : 0 <= {text} < {size} }}"))?.is_empty()
    };
    let references = schedule.references(region.statements());
    let writes = references.filter(|r| r.element.array == held.array && r.kind.writes());
    all(writes, |write| {
        let outer = write.element.subscripts.iter().enumerate().rev().skip(1);
        all(outer, |(dim, written)| Ok(!misses(dim, written)?)).map(|may_meet| !may_meet)
    })
}

fn around(
    element: &Element,
    ranges: &Ranges,
    region: &Region,
    planes: Option<Tiling>,
) -> Option<BoxTile> {
    let mut held = BoxTile::around(element, ranges, &region.host)?;
    if let Some(Tiling { dim, .. }) = planes.filter(|planes| element.depends_on(planes.dim)) {
        let strides = Vec::from_iter(element.subscripts.iter().map(|s| s.stride(Var::Time(dim))));
        let rolling = strides.iter().position(|&stride| stride == Some(1))?;
        let moving = strides.iter().filter(|&&stride| stride != Some(0)).count();
        if moving > 1 || rolling + 1 == strides.len() {
            return None;
        }
        held.rolling = Some((rolling, Var::Time(dim)));
    }
    Some(held)
}

/// Whether different references or steps meet in it. Reuse of any other kind is for shared tiles.
fn overlaps(held: &BoxTile, tile: &Ranges) -> bool {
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
    held.elements.len() > 1 || held.elements[0].subscripts.iter().any(slides)
}
