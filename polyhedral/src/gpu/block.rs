//! Kernels in which a block does what the host otherwise would: it runs sequential loops around
//! parallel phases, with a barrier in place of each launch.

use super::estimate::Estimate;
use super::local;
use super::partition::{Item, Region};
use super::plan::{self, Plan};
use super::shape::{Shape, Span, WARP, power_of_two, vector_run};
use super::slot::{Coordinates, Slot};
use super::team::Team;
use super::timeline::{Timeline, coordinates_of, first_inner};
use crate::check::{Placement, Share};
use crate::isl::Result;

/// More would leave each thread too few registers.
pub(super) const MAX_THREADS: i64 = 512;

pub(super) struct Block<'a> {
    pub(super) timeline: Timeline<'a>,
    /// The dimensions that the host's loops fix.
    pub(super) host: Vec<u32>,
    pub(super) grid: Grid,
    pub(super) items: Vec<Item>,
    pub(super) threads: i64,
}

/// Which instances a block has.
pub(super) enum Grid {
    /// All of them.
    Single,
    /// Those with one value of these parallel dimensions.
    Rows(Vec<u32>),
    /// The same, where that is a whole problem with loops of its own.
    Batch(Vec<u32>),
    /// Those of one tile. A launch has the tiles whose numbers have one sum.
    Wavefront {
        tiles: Vec<Span>,
        /// If it is not 0, the dimension before the tiles is the sum of this many of them.
        summed: usize,
    },
}

/// How wide a loop may be for one block to take it.
#[derive(Clone, Copy)]
pub(super) enum Width {
    /// No step has more work than the block has threads.
    Narrow,
    /// A step takes the block about as long as a launch would. Or it is no wider than the loop is
    /// long, so that the sizes at which the block would lose take very long in any case.
    Modest,
}

/// The work of the widest step of `loops`, unless one is wider than `width`.
pub(super) fn widest(
    timeline: &Timeline,
    fixed: &[u32],
    loops: &[&Item],
    width: Width,
) -> Result<Option<Estimate>> {
    let (scop, mut widest) = (timeline.scop, Estimate::constant(timeline.scop, 1.0));
    for region in loops.iter().flat_map(|item| item.regions()) {
        let times = timeline.times(region.statements())?;
        let steps = Estimate::volume(scop, &times, &region.host[fixed.len()..])?;
        for stage in &region.stages {
            let work =
                Estimate::volume(scop, &times, &[&region.parallel[..], &stage.loops].concat())?;
            let fits = |work: f64, steps: f64| match width {
                Width::Narrow => work <= MAX_THREADS as f64,
                Width::Modest => work <= (8.0 * MAX_THREADS as f64).max(2.0 * steps),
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
    pub(super) fn new(
        timeline: Timeline<'a>,
        host: &[u32],
        grid: Grid,
        items: Vec<Item>,
        widest: &Estimate,
    ) -> Self {
        let threads = power_of_two(widest.greatest() as i64, MAX_THREADS).max(WARP);
        Self {
            threads: timeline.target.threads(threads),
            timeline,
            host: host.to_vec(),
            grid,
            items,
        }
    }

    /// One block for the whole of the loop `item`, if it is no wider than `width`.
    pub(super) fn single(
        timeline: &Timeline<'a>,
        host: &[u32],
        item: &Item,
        width: Width,
    ) -> Result<Option<Self>> {
        let new = |widest| {
            Self::new(
                timeline.clone(),
                host,
                Grid::Single,
                vec![item.clone()],
                &widest,
            )
        };
        Ok(widest(timeline, host, &[item], width)?.map(new))
    }

    pub(super) fn statements(&self) -> Vec<crate::scop::StmtId> {
        self.items.iter().flat_map(Item::statements).collect()
    }

    pub(super) fn tiles(&self) -> &[Span] {
        match &self.grid {
            Grid::Wavefront { tiles, .. } => tiles,
            _ => &[],
        }
    }

    pub(super) fn tile_of(&self, dim: u32) -> Option<Span> {
        self.tiles().iter().copied().find(|span| span.dim == dim)
    }

    /// The dimension that is the sum of some tiled ones, with those.
    pub(super) fn diagonal(&self) -> Option<(u32, &[Span])> {
        match &self.grid {
            Grid::Wavefront {
                tiles,
                summed: summed @ 1..,
            } => Some((first_inner(&self.host), &tiles[..*summed])),
            _ => None,
        }
    }

    /// The dimensions that have one value throughout a block.
    pub(super) fn fixed(&self) -> Vec<u32> {
        match &self.grid {
            Grid::Rows(rows) | Grid::Batch(rows) => [&self.host[..], rows].concat(),
            Grid::Single | Grid::Wavefront { .. } => self.host.clone(),
        }
    }

    /// How the block's threads share one of its regions.
    pub(super) fn phase(&self, region: &Region) -> Result<Plan> {
        let timeline = &self.timeline;
        let mut extents = plan::extents(timeline, region, &[])?;
        for (dim, extent) in &mut extents {
            *extent = self.tile_of(*dim).map(|tile| tile.size).or(*extent);
        }
        let points = extents
            .iter()
            .try_fold(1i64, |all, &(_, extent)| Some(all.saturating_mul(extent?)));
        let lanes = match points {
            _ if region.parallel.is_empty() => self.threads,
            Some(points) => (self.threads / power_of_two(points, self.threads)).min(WARP),
            None => Team::find(timeline, region)?.map_or(1, |_| WARP),
        };
        let team = Team::of(timeline, region, lanes)?.filter(|_| lanes > 1);
        let mut loops = region.stages.iter().flat_map(|stage| &stage.loops);
        let mut locals = Vec::new();
        if team.is_none() && loops.all(|&dim| self.tile_of(dim).is_none()) {
            locals = local::find(timeline, region)?;
        }
        let run = match extents.first() {
            Some(&(dim, extent))
                if locals.is_empty()
                    && region.depth() == extents.len()
                    && self.tiles().is_empty() =>
            {
                let run = vector_run(
                    timeline,
                    &Vec::from_iter(timeline.references(region.statements())),
                    dim,
                );
                if extent.is_none_or(|extent| extent >= run * self.threads) {
                    run
                } else {
                    1
                }
            }
            _ => 1,
        };
        let shape = Shape::plain(
            &extents,
            self.threads,
            team.as_ref().map_or(1, |team| team.lanes),
            run,
        );
        Ok(Plan {
            team,
            locals,
            ..Plan::new(region, shape)
        })
    }

    /// The sum of a time's tile numbers, in isl's notation.
    pub(super) fn wave(&self) -> Option<String> {
        let numbers = Vec::from_iter(self.tiles().iter().map(Span::number));
        (!numbers.is_empty()).then(|| numbers.join(" + "))
    }

    /// `phases` has the plan of each region, in order.
    pub(super) fn placements(&self, slot: &Slot, phases: &[Plan]) -> Result<Vec<Placement>> {
        fn positions(items: &[Item], slot: &Slot) -> Vec<Slot> {
            let of = |(position, item): (usize, &Item)| match item {
                Item::Loop(dim, body) => positions(body, &slot.nth(position).inside(*dim)),
                Item::Kernel(_) => vec![slot.nth(position)],
            };
            items.iter().enumerate().flat_map(of).collect()
        }
        let tiles = self.tiles().iter().map(Span::number);
        let block = Vec::from_iter(coordinates_of(&self.fixed()).into_iter().chain(tiles));
        let launch = Vec::from_iter(slot.order.iter().cloned().chain(self.wave()));
        let mut placements = Vec::new();
        for (plan, position) in phases.iter().zip(positions(&self.items, &Slot::default())) {
            let outer = Coordinates {
                launch: launch.clone(),
                block: block.clone(),
                phase: position.order,
                ..Coordinates::default()
            };
            placements.extend(plan.placements(&self.timeline, &outer, Share::Whole)?);
        }
        Ok(placements)
    }

    /// The plan in words.
    pub(super) fn describe(&self) -> String {
        let threads = self.threads;
        match &self.grid {
            Grid::Single => format!("one block: {threads} threads, with a barrier after each step"),
            Grid::Batch(_) => {
                format!("batch: {threads} threads for each problem, with a barrier after each step")
            }
            Grid::Rows(_) => format!("row pipeline: {threads} threads for each row"),
            Grid::Wavefront { tiles, .. } => format!(
                "wavefront: tiles of {}",
                plan::by(tiles.iter().map(|tile| tile.size))
            ),
        }
    }
}
