//! The strategy for solvers and recurrences: a wavefront of tiles.
//!
//! isl finds loops along which no dependence goes backwards, and they are tiled. The tiles of an
//! anti-diagonal are independent, so each launch takes one. Within a tile, a block goes through one
//! of the loops with barriers, or through the tile's own anti-diagonals. That divides the launches
//! by the size of a tile, and lets shared memory serve all of its steps.

use std::collections::BTreeMap;

use super::block::{Block, Grid};
use super::{Candidate, Strategy, launch};
use crate::analysis::all;
use crate::analysis::distance::{ScheduledEdge, within_iterations};
use crate::analysis::flat::{FlatSchedule, Tiling, first_inner, varies};
use crate::analysis::graph::{Edge, Kind, cycles};
use crate::code::{Expr, from_isl};
use crate::gpu::config::Config;
use crate::gpu::partition::{Item, Level, Site, is_parallel, partition};
use crate::gpu::target::Target;
use crate::isl::{Dim, Map, Result, Schedule, tuple};
use crate::schedule::{permutable, with_budget};
use crate::scop::{Scop, StmtId, numbered};
use crate::tree::Node;

pub struct Wavefront;

impl Strategy for Wavefront {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let block = site
            .sequential_loop()
            .map_or(Ok(None), |(dim, _)| find(site, dim, target))?;
        block
            .map(|block| block.plan(target))
            .transpose()
            .map(launch)
    }

    fn variations(&self, _: &Site, _: &Candidate, config: &Config) -> Vec<Config> {
        config.varied(&[16, 64], 0, |own, side| own.wavefront_side = side)
    }

    fn is_asked_for(&self, config: &Config) -> bool {
        config.wavefront_tile.is_some()
    }
}

/// Tiles for the sequential loop over `dim`.
fn find<'a>(site: &Site<'a>, dim: u32, target: Target) -> Result<Option<Block<'a>>> {
    let (schedule, host, config) = (&site.schedule, &site.host[..], target.config);
    let (statements, budget) = (site.statements(), schedule.budget);
    let mut written = schedule
        .references(statements.iter().copied())
        .filter(|r| r.kind.writes());
    // A loop over time has whole sweeps in parallel, which tiles would give up.
    let sweeps = !written.any(|reference| reference.element.depends_on(dim))
        && !pivots(schedule, &statements, dim);
    if statements.len() > config.max_wavefront_statements || sweeps {
        return Ok(None);
    }
    let Some(band) = with_budget(budget, || Band::find(schedule, host, &statements))? else {
        return Ok(None);
    };
    let rebased = budget.spend("tiling", || match band.sequential(&statements)? {
        Some(sequential) => {
            let rebased = schedule.rebased(host, band.ordered(&sequential)?)?;
            rebased
                .map(|rebased| Ok((rebased.with_edges(schedule, host)?, sequential.len())))
                .transpose()
        }
        None => Ok(None),
    })?;
    let Some((mut rebased, summed)) = rebased else {
        return Ok(None);
    };

    let chosen = config.wavefront_tile;
    let first = first_inner(host) + u32::from(summed > 1);
    let mut tiles = Vec::from_iter(
        (first..first + band.members.len() as u32).map(|dim| Tiling {
            dim,
            size: chosen.unwrap_or(config.wavefront_side),
        }),
    );
    if summed == 3 && chosen.is_none() {
        // Then a thread for each point of an anti-diagonal is not too many.
        tiles[0].size = config.loop_block_threads / config.wavefront_side;
    }
    let items = partition(&mut rebased, host, Level::Block, target)?;
    let regions = Vec::from_iter(items.iter().flat_map(Item::regions));
    let is_tiled = |dim: &u32| tiles.iter().any(|tiling| tiling.dim == *dim);
    if !regions
        .iter()
        .all(|region| region.parallel.iter().all(is_tiled))
        || !is_parallel(&rebased, &items, Level::Block, target)?
    {
        return Ok(None);
    }
    let depth = regions
        .iter()
        .map(|region| region.depth())
        .max()
        .unwrap_or(0);
    let threads = target.threads(if depth > 1 {
        config.loop_block_threads
    } else {
        config.narrow_tile_threads
    });
    let grid = Grid::Wavefront {
        tiles,
        summed: if summed > 1 { summed } else { 0 },
    };
    Ok(Some(Block {
        site: Site::new(rebased, host, items),
        grid,
        threads,
    }))
}

/// Whether the loop over `dim` picks which elements of a written array are read, as a pivot does.
fn pivots(schedule: &FlatSchedule, statements: &[StmtId], dim: u32) -> bool {
    let own = || statements.iter().copied();
    schedule
        .references(own())
        .any(|r| r.element.depends_on(dim) && schedule.writes(own(), r.element.array))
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
            edges.iter().filter(|edge| edge.kind != Kind::Exclusion),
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
    edges: Vec<ScheduledEdge>,
}

impl Band {
    fn find(schedule: &FlatSchedule, host: &[u32], statements: &[StmtId]) -> Result<Option<Self>> {
        // isl's search can be very slow on loops with gaps.
        if !all(statements, |id| {
            schedule.scop.statements[id.0].domain.is_solid()
        })? {
            return Ok(None);
        }
        let edges = schedule.edges_within(statements, host)?;
        let dependences = Vec::from_iter(
            edges
                .iter()
                .map(|edge| (&edge.pairs, edge.kind != Kind::Exclusion)),
        );
        let tree = permutable(schedule.scop, statements, &dependences)?;
        let depth = Node::root_of(&tree)?.child(0)?.coincidence()?.len() as u32;
        let mut times = Vec::new();
        for time in tree.get_map()?.maps()? {
            let id = schedule.scop.statement_named(time.name(Dim::In)?)?;
            times.push((
                id,
                time.intersect_domain(&schedule.scop.statements[id.0].domain)?,
            ));
        }
        times.sort_by_key(|&(id, _)| id);
        if let Some(unshifted) = unshifted(schedule.scop, &tree, depth, &edges)? {
            times = unshifted;
        }

        // A member may only repeat a host loop.
        let iteration = schedule.projection(host)?;
        let (mut members, fixed) = (Vec::new(), Vec::from_iter(0..host.len() as u32));
        for member in 0..depth {
            let is_still = |(id, time): &(StmtId, Map)| {
                let both = schedule.statements[id]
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
        let time_of = BTreeMap::from_iter(times.iter().cloned());
        let scheduled = |edge: Edge| {
            let (source, sink) = (&time_of[&edge.source], &time_of[&edge.sink]);
            ScheduledEdge::new(edge, source, sink)
        };
        let edges = edges
            .into_iter()
            .map(scheduled)
            .collect::<Result<Vec<_>>>()?;
        // Updates that commute have no say in the band, but must not meet in two tiles of one launch.
        for ScheduledEdge { distances, .. } in
            edges.iter().filter(|edge| edge.kind == Kind::Exclusion)
        {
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
            let cycles = cycles(statements, edges.iter().map(|each| &each.edge), |_| 0);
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
