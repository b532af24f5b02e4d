//! The strategy for solvers and recurrences: a wavefront of tiles.
//!
//! isl finds loops along which no dependence goes backwards, and they are tiled. The tiles of an
//! anti-diagonal are independent, so each launch takes one. Within a tile, a block goes through one
//! of the loops with barriers, or through the tile's own anti-diagonals. That divides the launches
//! by the size of a tile, and lets shared memory serve all of its steps.

use std::collections::BTreeMap;

use super::block::{Block, Grid, MAX_THREADS};
use super::edge::{Edge, Link, cycles, within_iterations};
use super::estimate::Estimate;
use super::partition::{Item, Level, all, any_parallel, partition};
use super::shape::{Span, WARP};
use super::timeline::{Timeline, first_inner, varies};
use crate::code::{Expr, from_isl};
use crate::isl::{Dim, Map, Result, Schedule, Set, tuple};
use crate::schedule::{permutable, with_budget};
use crate::scop::{Scop, StmtId, numbered};
use crate::tree::Node;

const TILE: i64 = 32;
/// isl's scheduler takes far more than linear time.
const MAX_STATEMENTS: usize = 8;

/// Tiles for the sequential loop `item` over `dim`, if they take far fewer launches than it does.
pub(super) fn plan<'a>(
    timeline: &Timeline<'a>,
    host: &[u32],
    item: &Item,
    dim: u32,
) -> Result<Option<Block<'a>>> {
    let (statements, budget) = (item.statements(), timeline.target.budget);
    let mut written = timeline
        .references(statements.iter().copied())
        .filter(|r| r.kind.writes());
    // A loop over time has whole sweeps in parallel, which tiles would give up.
    let sweeps = !written.any(|reference| reference.element.depends_on(dim))
        && !pivots(timeline, &statements, dim);
    if statements.len() > MAX_STATEMENTS || sweeps {
        return Ok(None);
    }
    let Some(band) = with_budget(budget, || Band::find(timeline, host, &statements))? else {
        return Ok(None);
    };
    let rebased = budget.spend("tiling", || match band.sequential(&statements)? {
        Some(sequential) if band.saves_launches(timeline, &statements, dim)? => {
            let rebased = timeline.rebased(host, band.ordered(&sequential)?)?;
            rebased
                .map(|rebased| Ok((rebased.with_edges(timeline, host)?, sequential.len())))
                .transpose()
        }
        _ => Ok(None),
    })?;
    let Some((mut rebased, summed)) = rebased else {
        return Ok(None);
    };

    let chosen = timeline.target.tuning.wavefront_tile;
    let first = first_inner(host) + u32::from(summed > 1);
    let mut tiles = Vec::from_iter((first..first + band.members.len() as u32).map(|dim| Span {
        dim,
        size: chosen.unwrap_or(TILE),
    }));
    if summed == 3 && chosen.is_none() {
        // Then a thread for each point of an anti-diagonal is not too many.
        tiles[0].size = MAX_THREADS / TILE;
    }
    let items = partition(&mut rebased, host, Level::Block)?;
    let regions = Vec::from_iter(items.iter().flat_map(Item::regions));
    let is_tiled = |dim: &u32| tiles.iter().any(|span| span.dim == *dim);
    if !regions
        .iter()
        .all(|region| region.parallel.iter().all(is_tiled))
        || !any_parallel(&rebased, &items, budget)?
    {
        return Ok(None);
    }
    let depth = regions
        .iter()
        .map(|region| region.depth())
        .max()
        .unwrap_or(0);
    // A narrow tile still has threads enough to fetch its operands quickly.
    let threads = timeline
        .target
        .threads(if depth > 1 { MAX_THREADS } else { 4 * WARP });
    let grid = Grid::Wavefront {
        tiles,
        summed: if summed > 1 { summed } else { 0 },
    };
    Ok(Some(Block {
        timeline: rebased,
        host: host.to_vec(),
        grid,
        items,
        threads,
    }))
}

/// Whether the loop over `dim` picks which elements of a written array are read, as a pivot does.
fn pivots(timeline: &Timeline, statements: &[StmtId], dim: u32) -> bool {
    let own = || statements.iter().copied();
    timeline
        .references(own())
        .any(|r| r.element.depends_on(dim) && timeline.writes(own(), r.element.array))
}

/// The times of `schedule` with no constant in its first `depth` loops, and then in the source's order,
/// if that differs and is as good. isl shifts statements against each other to save a step, and then
/// their tiles are not the same tiles of an array.
fn unshifted(
    scop: &Scop,
    schedule: &Schedule,
    depth: u32,
    edges: &[Edge],
) -> Result<Option<Vec<(StmtId, Map)>>> {
    let (mut bands, mut differs) = (BTreeMap::new(), false);
    for time in schedule.get_map()?.maps()? {
        let shifts = Vec::from_iter(
            from_isl::outputs(&time)?
                .iter()
                .map(Expr::constant)
                .take(depth as usize),
        );
        differs |= shifts.iter().any(|&shift| shift != 0);
        let outputs = tuple(
            shifts
                .iter()
                .enumerate()
                .map(|(dim, shift)| format!("x{dim} - ({shift})")),
        );
        let back = Map::parse(&format!(
            "{{ [{}] -> [{outputs}] }}",
            numbered("x", time.dim(Dim::Out)?)
        ))?;
        bands.insert(
            scop.statement_named(time.name(Dim::In)?)?,
            time.apply_range(&back)?,
        );
    }
    let goes_forward = |edge: &Edge| {
        let distances = edge
            .pairs
            .apply_domain(&bands[&edge.source])?
            .apply_range(&bands[&edge.sink])?
            .deltas()?;
        all(0..depth, |dim| {
            distances.upper_bound_si(Dim::Set, dim, -1)?.is_empty()
        })
    };
    if !differs
        || !all(
            edges.iter().filter(|edge| edge.link != Link::Exclusion),
            goes_forward,
        )?
    {
        return Ok(None);
    }
    let source = scop.times(&scop.source_order)?;
    let time = |(id, band): (StmtId, Map)| {
        Some(
            band.flat_range_product(source[id.0].as_ref()?)
                .map(|time| (id, time)),
        )
    };
    bands
        .into_iter()
        .filter_map(time)
        .collect::<Result<_>>()
        .map(Some)
}

/// A schedule that starts with loops that may be tiled.
struct Band {
    /// `{ Stmt[i] -> [t] }`
    times: Vec<(StmtId, Map)>,
    /// The dimensions of those loops.
    members: Vec<u32>,
    /// With their distances in `times`.
    edges: Vec<Edge>,
}

impl Band {
    fn find(timeline: &Timeline, host: &[u32], statements: &[StmtId]) -> Result<Option<Self>> {
        // isl's search can be very slow on loops with gaps.
        if !all(statements, |id| {
            timeline.scop.statements[id.0].domain.is_solid()
        })? {
            return Ok(None);
        }
        let mut edges = timeline.edges_within(statements, host)?;
        let dependences = Vec::from_iter(
            edges
                .iter()
                .map(|edge| (&edge.pairs, edge.link != Link::Exclusion)),
        );
        let schedule = permutable(timeline.scop, statements, &dependences)?;
        let depth = Node::root_of(&schedule)?.child(0)?.coincidence()?.len() as u32;
        let mut times = Vec::new();
        for time in schedule.get_map()?.maps()? {
            let id = timeline.scop.statement_named(time.name(Dim::In)?)?;
            times.push((
                id,
                time.intersect_domain(&timeline.scop.statements[id.0].domain)?,
            ));
        }
        times.sort_by_key(|&(id, _)| id);
        if let Some(unshifted) = unshifted(timeline.scop, &schedule, depth, &edges)? {
            times = unshifted;
        }

        // A member may only repeat a host loop.
        let iteration = timeline.projection(host)?;
        let (mut members, fixed) = (Vec::new(), Vec::from_iter(0..host.len() as u32));
        for member in 0..depth {
            let is_still = |(id, time): &(StmtId, Map)| {
                let both = timeline.statements[id]
                    .time
                    .apply_range(&iteration)?
                    .flat_range_product(time)?;
                Ok(!varies(&both.range()?, &fixed, host.len() as u32 + member)?)
            };
            members.extend((!all(&times, is_still)?).then_some(member));
        }
        if !(2..=3).contains(&members.len()) {
            return Ok(None);
        }
        for edge in &mut edges {
            let of = |wanted| {
                times
                    .iter()
                    .find(|(id, _)| *id == wanted)
                    .map(|(_, time)| time)
            };
            if let (Some(source), Some(sink)) = (of(edge.source), of(edge.sink)) {
                edge.distances = edge
                    .pairs
                    .apply_domain(source)?
                    .apply_range(sink)?
                    .deltas()?;
            }
        }
        // Updates that commute have no say in the band, but must not meet in two tiles of one launch.
        for Edge { distances, .. } in edges.iter().filter(|edge| edge.link == Link::Exclusion) {
            for &forward in &members {
                let ahead = distances.lower_bound_si(Dim::Set, forward, 1)?;
                if !all(&members, |&back| {
                    ahead.upper_bound_si(Dim::Set, back, -1)?.is_empty()
                })? {
                    return Ok(None);
                }
            }
        }
        Ok(Some(Self {
            times,
            members,
            edges,
        }))
    }

    /// The fewest members that leave the others parallel, once their sum is fixed.
    fn sequential(&self, statements: &[StmtId]) -> Result<Option<Vec<u32>>> {
        let mut subsets = Vec::from_iter(1u32..1 << self.members.len());
        subsets.sort_by_key(|subset| subset.count_ones());
        for subset in subsets {
            let chosen = self
                .members
                .iter()
                .enumerate()
                .filter(|(index, _)| subset >> index & 1 == 1);
            let chosen = Vec::from_iter(chosen.map(|(_, &member)| member));
            let edges = within_iterations(&self.edges, &chosen)?;
            let cycles = cycles(statements, &edges, |_| 0);
            let inside = edges
                .iter()
                .filter(|edge| cycles.iter().any(|cycle| edge.is_among(cycle)));
            if all(inside, |edge| {
                all(&self.members, |&member| edge.stays_at(member))
            })? {
                return Ok(Some(chosen));
            }
        }
        Ok(None)
    }

    fn saves_launches(&self, timeline: &Timeline, statements: &[StmtId], dim: u32) -> Result<bool> {
        let scop = timeline.scop;
        let Some(times) = Set::union_of(self.times.iter().map(|(_, time)| time.range()))? else {
            return Ok(false);
        };
        let mut waves = Estimate::constant(scop, 0.0);
        for &member in &self.members {
            let extent = Estimate::extent(scop, &times, member)?;
            waves = waves.with(&extent, |waves, extent| waves + extent / TILE as f64);
        }
        let steps = Estimate::extent(scop, &timeline.times(statements.iter().copied())?, dim)?;
        Ok(waves.always(&steps, |waves, steps| 4.0 * waves <= steps))
    }

    /// The times with the sum of `sequential` first if they are several, then those members, the
    /// other members, and the rest of the schedule.
    fn ordered(&self, sequential: &[u32]) -> Result<Vec<(StmtId, Map)>> {
        let name = |dim: &u32| format!("x{dim}");
        let reorder = |(id, time): &(StmtId, Map)| {
            let dims = time.dim(Dim::Out)?;
            let sum = (sequential.len() > 1)
                .then(|| Vec::from_iter(sequential.iter().map(name)).join(" + "));
            let others = self
                .members
                .iter()
                .copied()
                .filter(|member| !sequential.contains(member));
            let rest = (0..dims).filter(|dim| !self.members.contains(dim));
            let order = sequential.iter().copied().chain(others).chain(rest);
            let outputs = tuple(sum.into_iter().chain(order.map(|dim| name(&dim))));
            let order = Map::parse(&format!("{{ [{}] -> [{outputs}] }}", numbered("x", dims)))?;
            Ok((*id, time.apply_range(&order)?))
        };
        self.times.iter().map(reorder).collect()
    }
}
