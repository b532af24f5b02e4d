//! Kernels in which a block does what the host otherwise would: it runs sequential loops around
//! parallel regions.

mod cache;
mod estimate;
mod plan;

pub use estimate::Estimate;

use super::{Candidate, Strategy, launch};
use crate::analysis::flat::{FlatSchedule, Tiling, first_inner};
use crate::gpu::partition::{Item, Site};
use crate::gpu::target::{Target, WARP, power_of_two};
use crate::isl::Result;

/// The strategy for a loop that is no wider than this: one block takes all of it.
pub struct OneBlock(pub Width);

impl Strategy for OneBlock {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        if site.sequential_loop().is_none() {
            return Ok(Vec::new());
        }
        let find = || {
            widest(
                &site.schedule,
                &site.host,
                &[&site.items[0]],
                self.0,
                target,
            )
        };
        let plan = |widest| {
            Block::new(site.with(&site.items[..]), Grid::Single, &widest, target).plan(target)
        };
        site.schedule
            .budget
            .spend("width", find)?
            .map(plan)
            .transpose()
            .map(launch)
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
    /// Those of one tile. A launch has the tiles whose numbers have one sum.
    Wavefront {
        tiles: Vec<Tiling>,
        /// If it is not 0, the dimension before the tiles is the sum of this many of them.
        summed: usize,
    },
}

/// How wide a loop may be for one block to take it.
#[derive(Clone, Copy)]
pub enum Width {
    /// No step has more work than the block has threads.
    Narrow,
    /// A step takes the block about as long as a launch would. Or it is no wider than the loop is
    /// long, so that the sizes at which the block would lose take very long in any case.
    Modest,
}

/// The work of the widest step of `loops`, unless one is wider than `width`.
pub fn widest(
    schedule: &FlatSchedule,
    fixed: &[u32],
    loops: &[&Item],
    width: Width,
    Target { config, .. }: Target,
) -> Result<Option<Estimate>> {
    let (scop, mut widest) = (schedule.scop, Estimate::constant(schedule.scop, 1.0));
    for region in loops.iter().flat_map(|item| item.regions()) {
        let times = schedule.times(region.statements())?;
        let steps = Estimate::volume(scop, &times, &region.host[fixed.len()..], config)?;
        for stage in &region.stages {
            let work = Estimate::volume(
                scop,
                &times,
                &[&region.parallel[..], &stage.loops].concat(),
                config,
            )?;
            let fits = |work: f64, steps: f64| match width {
                Width::Narrow => work <= config.loop_block_threads as f64,
                Width::Modest => {
                    work <= ((config.work_per_launch * config.loop_block_threads) as f64)
                        .max(2.0 * steps)
                }
            };
            if !work.always(&steps, fits) {
                return Ok(None);
            }
            widest = widest.with(&work, f64::max);
        }
    }
    Ok(Some(widest))
}

impl<'a> Block<'a> {
    /// With threads for steps whose work is `widest`.
    pub fn new(site: Site<'a>, grid: Grid, widest: &Estimate, target: Target) -> Self {
        let threads = power_of_two(widest.greatest() as i64, target.config.loop_block_threads);
        Self {
            site,
            grid,
            threads: target.threads(threads.max(WARP)),
        }
    }

    fn tiles(&self) -> &[Tiling] {
        match &self.grid {
            Grid::Wavefront { tiles, .. } => tiles,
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
            Grid::Single | Grid::Wavefront { .. } => self.site.host.clone(),
        }
    }
}
