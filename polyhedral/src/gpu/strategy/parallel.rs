//! The strategies for any region: a thread for each point, or for a few neighbours.

use super::coalescing::{extents, vector_run, volume};
use super::forall::{Mapping, Staging, by};
use super::{Candidate, Part, Strategy, launch, private_arrays};
use crate::analysis::flat::{FlatSchedule, Tiling};
use crate::analysis::reference::Element;
use crate::gpu::config::Config;
use crate::gpu::partition::{Promoted, Region, Site, Stage, ThreadGroup};
use crate::gpu::plan::{KernelPlan, OperandTile, Order, ThreadLayout, sectors};
use crate::gpu::target::{SECTOR_BYTES, Target, WARP};
use crate::isl::{Error, Result};
use crate::scop::StmtId;

/// With registers, private arrays, and shared tiles or wide accesses where those pay.
pub struct Parallel;

impl Strategy for Parallel {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let (Some(region), schedule) = (site.region(), &site.schedule) else {
            return Ok(Vec::new());
        };
        schedule.budget.spend("planning", || {
            let mut mapping = with_private_storage(site, region, target)?;
            // A thread's points cannot share its private arrays.
            let is_flat = mapping.private.is_empty() && region.depth() == region.parallel.len();
            if !target.config.allows("shared-tiles") || !mapping.stage_tiles(schedule, target) {
                if is_flat {
                    mapping.widen(schedule, target)?;
                }
            } else if let (true, Some(across)) = (is_flat, mapping.layout.axes.get_mut(1)) {
                // A transpose: square tiles make both its sides whole lines.
                across.repeats = (WARP / across.threads).clamp(1, 4);
                mapping.stage_tiles(schedule, target);
            }
            Ok(launch(Some(kernel(&mapping, site, target)?)))
        })
    }

    fn variations(&self, site: &Site, first: &Candidate, config: &Config) -> Vec<Config> {
        let is_staged = matches!(&first[..], [Part::Launch(plan)] if !plan.buffers.is_empty());
        let has_loops = site
            .region()
            .is_some_and(|region| region.parallel.len() == 1 && region.depth() > 1);
        let mut all = config.varied(&[256, 32], has_loops.into(), |own, threads| {
            own.long_loop_threads = threads
        });
        all.extend(config.varied(&[128, 512], 0, |own, threads| own.threads = threads));
        if is_staged {
            all.extend(config.varied(&["shared-tiles"], 1, |own, name| own.disabled.push(name)));
        }
        all
    }

    fn is_basic(&self) -> bool {
        true
    }
}

/// With everything in global memory, which takes isl the least work.
pub struct Plain;

impl Strategy for Plain {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let plan = |region| {
            let mapping =
                one_point_each(site, region, Vec::new(), site.thread_group(target)?, target)?;
            kernel(&mapping, site, target)
        };
        site.schedule.budget.spend("planning", || {
            site.region().map(plan).transpose().map(launch)
        })
    }

    fn is_last_resort(&self) -> bool {
        true
    }

    fn is_basic(&self) -> bool {
        true
    }
}

pub fn kernel<'a>(mapping: &Mapping, site: &Site<'a>, target: Target) -> Result<KernelPlan<'a>> {
    let title = match &mapping.group {
        Some(group) => format!("reduction: {} threads for each result", group.lanes),
        None if mapping.layout.axes.is_empty() => "one thread: no loop is parallel".to_owned(),
        None => format!(
            "parallel: tiles of {}",
            by(mapping.layout.tilings().iter().map(|tiling| tiling.size))
        ),
    };
    mapping.kernel(site, title, target)
}

/// The elements that are worth a register. LLVM already keeps what a single instance uses in one.
pub fn worth_promoting(site: &Site, region: &Region) -> Result<Vec<Promoted>> {
    let mut promoted = site.promotable()?;
    promoted.retain(|own| {
        own.born < own.dies || !region.stages[own.born].loops.is_empty() || !own.has_address()
    });
    Ok(promoted)
}

/// A point for each thread, with its registers and private arrays.
pub fn with_private_storage(site: &Site, region: &Region, target: Target) -> Result<Mapping> {
    let mut mapping = one_point_each(site, region, worth_promoting(site, region)?, None, target)?;
    mapping.private = private_arrays::find(&site.schedule, region, target)?;
    let promoted = &mapping.promoted;
    (mapping.private).retain(|own| promoted.iter().all(|each| each.element.array != own.array));
    Ok(mapping)
}

/// A point for each thread, or for each `group` of them.
pub fn one_point_each(
    site: &Site,
    region: &Region,
    promoted: Vec<Promoted>,
    group: Option<ThreadGroup>,
    target: Target,
) -> Result<Mapping> {
    let (schedule, config) = (&site.schedule, target.config);
    let mut accumulators = region
        .statements()
        .filter_map(|id| schedule.statements[&id].accumulator());
    let is_promoted = |element: &Element| promoted.iter().any(|own| own.element == *element);
    if accumulators.any(|(own, _)| schedule.arrays.is_scratch(own.array) && !is_promoted(own)) {
        return Err(Error::Failed(
            "a partial result has no register to start from the identity in".into(),
        ));
    }
    let has_long_points = region.has_partials() || region.depth() > region.parallel.len();
    let (threads, lanes) = match &group {
        Some(group) => (config.threads, group.lanes),
        None if region.parallel.len() == 1 && has_long_points => {
            (target.threads(config.long_loop_threads), 1)
        }
        None => (target.threads(config.threads), 1),
    };
    let layout = ThreadLayout::plain(&extents(schedule, region, &promoted)?, threads, lanes, 1);
    Ok(Mapping {
        promoted,
        group,
        ..Mapping::new(region, layout)
    })
}

impl Mapping {
    /// Gives each stage the shared tiles that pay, and says whether there are any.
    fn stage_tiles(&mut self, schedule: &FlatSchedule, target: Target) -> bool {
        /// A loop's tiles are double-buffered.
        const STAGES: i64 = 2;
        let (region, mut room) = (&self.region, target.cache_bytes() / STAGES);
        for (stage, staging) in region.stages.iter().zip(&mut self.staging) {
            let step = stage.loops.first().map(|&dim| Tiling {
                dim,
                size: target.config.cache_steps,
            });
            let mut tiles = tiles_for(
                schedule,
                region,
                stage,
                &self.layout,
                step,
                &mut room,
                target,
            );
            tiles.retain(|tile| self.promoted.iter().all(|own| own.element != tile.element));
            let pipeline = step.map(|step| (step, STAGES));
            *staging = (!tiles.is_empty()).then_some(Staging {
                tiles,
                pipeline,
                product: None,
            });
        }
        self.staging.iter().any(Option::is_some)
    }

    /// Gives each thread of a nest without inner loops as many points as one wide access holds.
    fn widen(&mut self, schedule: &FlatSchedule, target: Target) -> Result<()> {
        let (region, usual) = (&self.region, target.config.threads);
        // A nest that is shallower than its neighbours takes little of the run time, and wide code is slower to compile.
        let depth = |id: StmtId| schedule.statements[&id].iterators.len();
        let is_minor =
            region.statements().map(depth).max() < schedule.ids().into_iter().map(depth).max();
        let Some(axis) = self
            .layout
            .axes
            .first()
            .filter(|_| !is_minor && !region.has_partials())
        else {
            return Ok(());
        };
        let in_memory = |element: &Element| {
            !self
                .promoted
                .iter()
                .any(|own| own.element == *element && !own.has_address())
        };
        let references = schedule.references(region.statements());
        let references = Vec::from_iter(references.filter(|r| in_memory(&r.element)));
        let run = vector_run(schedule, &references, axis.dim, target);
        let extents = extents(schedule, region, &self.promoted)?;
        if volume(&extents).is_none_or(|points| points >= usual * run) {
            self.layout = ThreadLayout::plain(&extents, target.threads(usual), 1, run);
        }
        Ok(())
    }
}

/// The tiles worth having for a stage in which each thread has one point, most useful first.
/// `step` strip-mines its outermost loop, and `room` is the shared memory left, in bytes.
fn tiles_for(
    schedule: &FlatSchedule,
    region: &Region,
    stage: &Stage,
    layout: &ThreadLayout,
    step: Option<Tiling>,
    room: &mut i64,
    target: Target,
) -> Vec<OperandTile> {
    if layout.threads() < WARP {
        return Vec::new();
    }
    let tilings = Vec::from_iter(layout.tilings().into_iter().chain(step));
    let known = Vec::from_iter(
        tilings
            .iter()
            .map(|tiling| tiling.dim)
            .chain(region.host.iter().copied()),
    );
    let (point, lanes) = (&layout.points()[0], WARP);
    let requests =
        layout.threads() * layout.points().len() as i64 / lanes * step.map_or(1, |step| step.size);

    let (mut seen, mut candidates, mut traffic) = (Vec::new(), Vec::new(), 0);
    for reference in schedule.references(stage.statements.iter().copied()) {
        let element = &reference.element;
        if seen.contains(&element) || step.is_some_and(|step| !element.depends_on(step.dim)) {
            continue;
        }
        seen.push(element);
        let bytes = schedule.arrays.element_bytes(element.array);
        let per_request = sectors(&schedule.arrays.flattened(element).at(point), bytes, lanes);
        traffic += requests * per_request;
        // Without a loop, caches serve reuse well enough; only a scattered read is worth a barrier.
        let scattered = per_request * SECTOR_BYTES > 2 * lanes * bytes.max(4);
        if (step.is_some() || scattered)
            && element.is_fixed_by(&known)
            && region.only_reads(schedule, element)
            && let Some(tile) = OperandTile::new(
                schedule,
                element,
                &tilings,
                layout.threads(),
                Order::AsGiven,
            )
            && 2 * tile.fetched_sectors() <= requests * per_request
        {
            candidates.push((
                requests * per_request - tile.fetched_sectors(),
                tile.padded(point, 1),
            ));
        }
    }

    // Sectors saved for each byte of shared memory, highest first.
    candidates.sort_by(|(saved, tile), (rival_saved, rival)| {
        (rival_saved * tile.bytes()).cmp(&(saved * rival.bytes()))
    });
    let mut left = (*room).min(target.config.cache_bytes_per_thread * layout.threads());
    candidates.retain(|(_, tile)| {
        let fits = tile.bytes() <= left;
        left -= if fits { tile.bytes() } else { 0 };
        fits
    });
    // The barriers cost something too.
    if 4 * candidates.iter().map(|(saved, _)| saved).sum::<i64>() < traffic {
        return Vec::new();
    }
    *room -= candidates.iter().map(|(_, tile)| tile.bytes()).sum::<i64>();
    candidates.into_iter().map(|(_, tile)| tile).collect()
}
