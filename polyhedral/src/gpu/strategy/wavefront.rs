//! The strategy for solvers and recurrences: a wavefront of tiles.
//!
//! isl finds loops along which no dependence goes backwards, and they are tiled. The tiles of an
//! anti-diagonal are independent, so each launch takes one. Within a tile, a block goes through one
//! of the loops with barriers, or through the tile's own anti-diagonals. That divides the launches
//! by the size of a tile, and lets shared memory serve all of its steps.

use super::band::Band;
use super::block::{Block, Grid};
use super::{Candidate, Strategy, launch};
use crate::analysis::flat::{FlatSchedule, Tiling, first_inner};
use crate::gpu::config::Config;
use crate::gpu::partition::{Item, Level, Site, is_parallel, partition};
use crate::gpu::target::Target;
use crate::isl::Result;
use crate::schedule::with_budget;
use crate::scop::StmtId;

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
