//! The strategy for contractions.
//!
//! A warp keeps a rectangle of `C` in registers, so that each operand it loads from shared memory
//! is used along a whole row or column. Each element still sees its `k` in schedule order, so the update
//! need not be associative, unless it is a sum of products that goes to the tensor cores. The
//! statement runs unguarded on points past the edge of the domain, whose results are never stored.

mod attention;
mod loop_coalescing;
mod tensor_cores;
mod warpgroups;

pub use attention::Attention;
pub use loop_coalescing::Coalescing;
pub use warpgroups::Warpgroups;

use super::forall::{Mapping, Staging, tiles_and_points};
use super::{Candidate, Strategy, launch};
use crate::analysis::flat::{FlatSchedule, Tiling};
use crate::analysis::reference::Element;
use crate::gpu::config::Config;
use crate::gpu::partition::{Contraction, Region, Site};
use crate::gpu::plan::{Axis, KernelPlan, Mma, OperandTile, Order, ThreadLayout};
use crate::gpu::target::{Target, power_of_two, vector_width};
use crate::isl::Result;
use crate::scop::Precision;

pub struct RegisterTiles;

impl Strategy for RegisterTiles {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        site.schedule.budget.spend("planning", || {
            match (site.region(), site.contraction(target)?) {
                (Some(region), Some(contraction)) => {
                    plan(site, region, contraction, target).map(launch)
                }
                _ => Ok(Vec::new()),
            }
        })
    }

    fn variations(&self, _: &Site, _: &Candidate, config: &Config) -> Vec<Config> {
        let limits = [[64, 64], [128, 64], [64, 128], [32, 32]];
        let mut all = config.varied(
            &limits[..if self.is_asked_for(config) {
                0
            } else {
                limits.len()
            }],
            2,
            |own, limits| own.tile_limits = limits,
        );
        // More threads shorten each one's chain, where there are few tiles.
        all.extend(config.varied(
            &[[64, 64], [32, 32]],
            usize::from(!self.is_asked_for(config)),
            |own, limits| {
                (own.tile_limits, own.max_owned) = (limits, 4);
            },
        ));
        all.extend(config.varied(&[2], 0, |own, stages| own.max_stages = stages));
        all
    }

    fn is_asked_for(&self, config: &Config) -> bool {
        config.tile.is_some()
    }

    fn is_basic(&self) -> bool {
        true
    }
}

/// `None` if its tiles do not fit in shared memory.
fn plan<'a>(
    site: &Site<'a>,
    region: &Region,
    contraction: Contraction,
    target: Target,
) -> Result<Option<KernelPlan<'a>>> {
    let (schedule, config) = (&site.schedule, target.config);
    let Contraction {
        stage,
        statement,
        step,
        column,
        row,
        ..
    } = contraction;
    let mma = tensor_cores::find(schedule, &contraction, target)
        .filter(|_| region.stages[stage].commutes);
    let [columns, rows] = tile(schedule, &contraction, target)?;
    let bytes = schedule
        .references([statement])
        .map(|r| schedule.arrays.element_bytes(r.element.array));
    let axes = match mma {
        Some(_) => tensor_cores::axes((column, columns), (row, rows), config.warp_tile),
        None => scalar_axes(
            (column, columns),
            (row, rows),
            bytes.fold(4, i64::max),
            config.max_owned,
        ),
    };
    let layout = layout_of(region, axes);
    let extent = schedule.statements[&statement].times.static_extent(step)?;
    let [best, fewest] = mma.as_ref().map_or([config.min_steps; 2], |mma| {
        let is_narrow = mma.shape.precision != Precision::Double;
        let best = mma.shape.steps * config.mma_depth[usize::from(is_narrow)];
        [best, best / 2]
    });
    let staged = |size| {
        let step = Tiling { dim: step, size };
        let tiles = tiles(schedule, &contraction, &layout, step, mma.as_ref());
        let bytes = tiles.iter().map(OperandTile::bytes).sum::<i64>().max(1);
        let is_double = mma
            .as_ref()
            .is_some_and(|own| own.shape.precision == Precision::Double);
        let is_alone = 2 * config.max_stages * bytes > target.shared_bytes();
        let most = config.max_stages
            + if is_double && is_alone {
                config.lone_stages
            } else {
                0
            };
        let stages = (target.shared_bytes() / bytes).min(most);
        (stages >= 2 && (bytes <= config.stage_bytes || size == fewest))
            .then_some((tiles, (step, stages)))
    };
    let best = Some(best).filter(|&best| best > fewest && extent.is_none_or(|all| all >= best));
    let Some((tiles, pipeline)) = best.into_iter().chain([fewest]).find_map(staged) else {
        return Ok(None);
    };
    with_staging(
        site,
        region,
        contraction,
        layout,
        (tiles, pipeline, mma),
        target,
    )
}

/// The region's other parallel dimensions are a batch.
fn layout_of(region: &Region, axes: [Axis; 2]) -> ThreadLayout {
    let tiled = [axes[0].dim, axes[1].dim];
    let batch = region
        .parallel
        .iter()
        .rev()
        .filter(|dim| !tiled.contains(dim));
    let batch = batch.map(|&dim| Axis::one_point_each(dim, 1));
    ThreadLayout::new(axes.into_iter().chain(batch).collect())
}

/// The kernel in which the operands go through these tiles, in a pipeline of so many stages.
fn with_staging<'a>(
    site: &Site<'a>,
    region: &Region,
    contraction: Contraction,
    layout: ThreadLayout,
    (tiles, pipeline, mma): (Vec<OperandTile>, (Tiling, i64), Option<Mma>),
    target: Target,
) -> Result<Option<KernelPlan<'a>>> {
    let mut promoted = contraction.promoted.iter();
    let Some(result) = promoted.position(|own| own.element == contraction.result) else {
        return Ok(None);
    };
    let cores = match &mma {
        Some(mma) if mma.shape.is_of_warpgroup() => ", on tensor cores by wgmma and TMA",
        Some(_) => ", on tensor cores",
        None => "",
    };
    let title = format!(
        "contraction: {}{cores}",
        tiles_and_points(&layout.tilings(), &layout)
    );
    let mut mapping = Mapping {
        promoted: contraction.promoted,
        ..Mapping::new(region, layout)
    };
    mapping.staging[contraction.stage] = Some(Staging {
        tiles,
        pipeline: Some(pipeline),
        product: Some((result, mma)),
    });
    let loops = &mut mapping.region.stages[contraction.stage].loops;
    loops.sort_by_key(|&dim| dim == contraction.step);
    mapping.kernel(site, title, target).map(Some)
}

/// `[columns, rows]`
fn tile(schedule: &FlatSchedule, contraction: &Contraction, target: Target) -> Result<[i64; 2]> {
    let (config, times) = (
        target.config,
        &schedule.statements[&contraction.statement].times,
    );
    let valid = |size| power_of_two(size, config.max_tile).max(config.min_tile);
    if let Some((rows, columns)) = config.tile {
        return Ok([columns, rows].map(valid));
    }
    // A split sum has few results.
    let most = config.max_tile
        / if schedule.arrays.is_scratch(contraction.result.array) {
            2
        } else {
            1
        };
    let side = |dim, limit: i64| {
        Result::Ok(
            valid(times.static_extent(dim)?.unwrap_or(most))
                .min(most)
                .min(limit),
        )
    };
    let [columns, rows] = config.tile_limits;
    Ok([
        side(contraction.column, columns)?,
        side(contraction.row, rows)?,
    ])
}

/// An operand that is the same for the whole tile has none, and is read where it is.
fn tiles(
    schedule: &FlatSchedule,
    contraction: &Contraction,
    layout: &ThreadLayout,
    step: Tiling,
    mma: Option<&Mma>,
) -> Vec<OperandTile> {
    let tilings = [layout.axes[0].tiling(), layout.axes[1].tiling(), step];
    let order = if mma.is_some() {
        Order::AsInMemory
    } else {
        Order::AsGiven
    };
    let tile = |operand: &Element| {
        let tile = OperandTile::new(schedule, operand, &tilings, layout.threads(), order)?;
        let axis = usize::from(operand.depends_on(contraction.row));
        let (at, run) = match mma {
            Some(mma) => mma.first_read(layout, axis, step, &tile),
            None => (layout.points().swap_remove(0), layout.axes[axis].run),
        };
        Some(tile.padded(&at, run))
    };
    contraction.operands.iter().filter_map(tile).collect()
}

/// A warp is 8 threads wide and 4 high, and each thread has up to 64 registers of results.
fn scalar_axes(column: (u32, i64), row: (u32, i64), bytes: i64, most: i64) -> [Axis; 2] {
    let axis = |(dim, size): (u32, i64), threads: i64, most: i64, groups: i64| {
        let owned = (size / threads).min(most);
        let run = vector_width(bytes).min(owned);
        let groups = (size / (threads * owned)).min(groups);
        Axis {
            dim,
            threads,
            run,
            repeats: owned / run,
            groups,
            start: None,
        }
    };
    [
        axis(column, 8, most.min(32 / bytes), 2),
        axis(row, 4, most, 4),
    ]
}
