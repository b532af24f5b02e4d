//! Kernels in which a block does what the host otherwise would: it runs sequential loops around
//! parallel regions.

mod cache;
mod plan;

use super::{Candidate, Strategy, launch};
use crate::analysis::flat::{Tiling, first_inner};
use crate::gpu::config::Config;
use crate::gpu::partition::{Item, Site};
use crate::gpu::target::{Target, WARP, power_of_two};
use crate::isl::Result;

/// The strategy in which one block takes all of a loop.
pub struct OneBlock;

impl Strategy for OneBlock {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let plan = |_| Block::new(site.with(&site.items[..]), Grid::Single, target)?.plan(target);
        site.sequential_loop().map(plan).transpose().map(launch)
    }

    fn variations(&self, _: &Site, _: &Candidate, config: &Config) -> Vec<Config> {
        config.varied(&[128], 0, |own, threads| own.loop_block_threads = threads)
    }
}

pub struct Block<'a> {
    /// What the blocks run.
    pub site: Site<'a>,
    pub grid: Grid,
    pub threads: i64,
}

/// Which instances a block has.
pub enum Grid {
    /// All of them.
    Single,
    /// Those with one value of these parallel dimensions.
    Rows(Vec<u32>),
    /// The same, where that is a whole problem with loops of its own.
    Batch(Vec<u32>),
    /// Those of one tile, in a panel of a solver.
    Panel(Vec<Tiling>),
    /// Those of one tile. A launch has the tiles whose numbers have one sum.
    Wavefront {
        tiles: Vec<Tiling>,
        /// If it is not 0, the dimension before the tiles is the sum of this many of them.
        summed: usize,
    },
}

impl<'a> Block<'a> {
    /// With a thread for each instance of the widest step of its loops, as far as a block has them.
    pub fn new(site: Site<'a>, grid: Grid, target: Target) -> Result<Self> {
        let loops = site.items.iter().filter(|item| item.region().is_none());
        let widest = site.schedule.budget.spend("width", || {
            let mut widest = WARP;
            for region in loops.flat_map(Item::regions) {
                let times = site.schedule.times(region.statements())?;
                for stage in &region.stages {
                    let width =
                        times.static_volume(&[&region.parallel[..], &stage.loops].concat())?;
                    widest = widest.max(width.unwrap_or(i64::MAX));
                }
            }
            Ok(widest)
        })?;
        Ok(Self {
            site,
            grid,
            threads: target.threads(power_of_two(widest, target.config.loop_block_threads)),
        })
    }

    fn tiles(&self) -> &[Tiling] {
        match &self.grid {
            Grid::Wavefront { tiles, .. } | Grid::Panel(tiles) => tiles,
            _ => &[],
        }
    }

    fn tile_of(&self, dim: u32) -> Option<Tiling> {
        self.tiles()
            .iter()
            .copied()
            .find(|tiling| tiling.dim == dim)
    }

    /// The dimension that is the sum of some tiled ones, with those.
    fn diagonal(&self) -> Option<(u32, &[Tiling])> {
        match &self.grid {
            Grid::Wavefront {
                tiles,
                summed: summed @ 1..,
            } => Some((first_inner(&self.site.host), &tiles[..*summed])),
            _ => None,
        }
    }

    /// The dimensions that have one value throughout a block.
    fn fixed(&self) -> Vec<u32> {
        match &self.grid {
            Grid::Rows(rows) | Grid::Batch(rows) => [&self.site.host[..], rows].concat(),
            Grid::Single | Grid::Panel(_) | Grid::Wavefront { .. } => self.site.host.clone(),
        }
    }
}
