//! The plan of a [`Block`].

use std::rc::Rc;

use super::{Block, Grid, cache};
use crate::analysis::flat::{Tiling, coordinates_of, pin, pin_as, range};
use crate::code::{Code, Expr, Node, Var, from_isl, guarded};
use crate::gpu::partition::{Item, Region, ThreadGroup};
use crate::gpu::plan::{
    Fill, GridAxis, KernelPlan, SharedBuffer, Step, ThreadLayout, WriteBack, for_loop, sequence,
};
use crate::gpu::strategy::coalescing::{extents, vector_run, volume};
use crate::gpu::strategy::forall::{Mapping, by, shared_arrays};
use crate::gpu::strategy::private_arrays;
use crate::gpu::target::{Target, WARP, power_of_two};
use crate::isl::{Result, Set};

impl<'a> Block<'a> {
    pub fn plan(&self, target: Target) -> Result<KernelPlan<'a>> {
        let schedule = &self.site.schedule;
        schedule
            .budget
            .for_all_of(schedule.scop)
            .spend("planning", || {
                let mut plan = KernelPlan::new(
                    schedule,
                    &self.site.host,
                    self.site.statements(),
                    self.threads,
                )?;
                let (times, inside) = (
                    schedule.times(self.site.statements())?,
                    schedule.tile(self.tiles().iter().copied())?,
                );
                let own = pin(&times.intersect(&inside)?, &self.fixed())?
                    .params()?
                    .remove_divs()?
                    .coalesce()?;
                let is_busy = from_isl::condition(&own, &plan.context)?;
                self.lay_out_grid(&mut plan, &times)?;
                plan.context = plan.context.intersect(&own.rough_hull()?)?;
                plan.schedule = Rc::new(schedule.restricted(&inside)?);

                let regions = self.site.items.iter().flat_map(Item::regions);
                let mappings = regions
                    .map(|region| self.mapping(region, target))
                    .collect::<Result<Vec<_>>>()?;
                let (mut fills, mut stores) = (Vec::new(), Vec::new());
                for cache::Cached { boxes, footprint } in
                    cache::choose(self, &plan.schedule.clone(), &mappings, target)?
                {
                    let array = boxes[0].array;
                    let Some(cache::Footprint { loaded, stored }) = footprint else {
                        let buffers = boxes
                            .into_iter()
                            .map(|tile| plan.add_buffer(SharedBuffer::Boxes(vec![tile])));
                        fills.extend(buffers.map(|buffer| Step::Fill(Fill::whole(buffer, array))));
                        continue;
                    };
                    let buffer = plan.add_buffer(SharedBuffer::Boxes(boxes));
                    fills.extend(loaded.map(|set| {
                        Step::Fill(Fill {
                            elements: Some(set),
                            ..Fill::whole(buffer, array)
                        })
                    }));
                    stores.extend(stored.map(|elements| {
                        Step::WriteBack(WriteBack {
                            buffer,
                            to: array,
                            elements,
                            within: None,
                        })
                    }));
                }
                let steps = self.steps(
                    &mut plan,
                    &self.site.items,
                    &self.fixed(),
                    &mut mappings.into_iter(),
                    target,
                )?;
                plan.steps.extend(guarded(
                    is_busy,
                    [sequence(fills), steps, sequence(stores)].concat(),
                ));
                plan.description = self.describe() + &shared_arrays(&plan);
                Ok(plan)
            })
    }

    fn lay_out_grid(&self, plan: &mut KernelPlan, times: &Set) -> Result<()> {
        let (schedule, host) = (&self.site.schedule, &self.site.host);
        let axis = |var, (first, last)| GridAxis { var, first, last };
        if let Grid::Rows(rows) | Grid::Batch(rows) = &self.grid {
            for &dim in rows.iter().rev() {
                plan.grid
                    .push(axis(Var::Time(dim), range(times, host, dim)?));
            }
        }
        if let Grid::Panel(tiles) = &self.grid {
            *plan = plan.clone().tiled(tiles)?;
            return Ok(());
        }
        let Some((last, others)) = self.tiles().split_last() else {
            return Ok(());
        };
        plan.tilings = self.tiles().to_vec();
        let numbers = Vec::from_iter(self.tiles().iter().map(Tiling::number));
        let of = |times: &Set, outputs: &[&[String]]| {
            times
                .apply(&schedule.function(&outputs.concat())?)?
                .remove_divs()
        };
        let wave = [numbers.join(" + ")];
        plan.launches = of(times, &[&coordinates_of(host), &wave])?;
        // `{ [wave, tiles] }`
        let tiles = of(&pin(times, host)?, &[&wave, &numbers[..others.len()]])?;
        let (tiles, mut rest) = (
            pin_as(&tiles, &[0], Var::Wave)?.coalesce()?,
            Expr::from(Var::Wave(0)),
        );
        for (position, tiling) in (1..).zip(others) {
            plan.grid.push(axis(
                Var::Tile(tiling.dim),
                from_isl::loose_bounds(&tiles, position)?,
            ));
            rest = &rest - &Var::Tile(tiling.dim).into();
        }
        plan.steps.push(Node::Let(Var::Tile(last.dim), rest));
        Ok(())
    }

    /// How the block's threads share one of its regions.
    fn mapping(&self, region: &Region, target: Target) -> Result<Mapping> {
        let schedule = &self.site.schedule;
        let mut extents = extents(schedule, region, &[])?;
        for (dim, extent) in &mut extents {
            *extent = self.tile_of(*dim).map(|tile| tile.size).or(*extent);
        }
        let lanes = match volume(&extents) {
            _ if region.parallel.is_empty() => self.threads,
            Some(points) => (self.threads / power_of_two(points, self.threads)).min(WARP),
            None => ThreadGroup::find(schedule, region, target)?.map_or(1, |_| WARP),
        };
        let group = ThreadGroup::of(schedule, region, lanes, target)?.filter(|_| lanes > 1);
        let mut loops = region.stages.iter().flat_map(|stage| &stage.loops);
        let mut private = Vec::new();
        if group.is_none() && loops.all(|&dim| self.tile_of(dim).is_none()) {
            private = private_arrays::find(schedule, region, target)?;
        }
        let may_widen =
            private.is_empty() && region.depth() == extents.len() && self.tiles().is_empty();
        let run = extents
            .first()
            .filter(|_| may_widen)
            .and_then(|&(dim, extent)| {
                let run = vector_run(
                    schedule,
                    &Vec::from_iter(schedule.references(region.statements())),
                    dim,
                    target,
                );
                extent
                    .is_none_or(|extent| extent >= run * self.threads)
                    .then_some(run)
            });
        let lanes = group.as_ref().map_or(1, |group| group.lanes);
        let mut layout = ThreadLayout::plain(&extents, self.threads, lanes, run.unwrap_or(1));
        for axis in &mut layout.axes {
            axis.start = Some(Expr::from(Var::Step(axis.dim)) * axis.tiling().size);
        }
        Ok(Mapping {
            group,
            private,
            ..Mapping::new(region, layout)
        })
    }

    /// `mappings` has one for each region that is still to come.
    fn steps(
        &self,
        plan: &mut KernelPlan,
        items: &[Item],
        fixed: &[u32],
        mappings: &mut dyn Iterator<Item = Mapping>,
        target: Target,
    ) -> Result<Code<Step>> {
        let (mut steps, schedule) = (Vec::new(), &self.site.schedule);
        for item in items {
            let times = schedule.times(item.statements())?;
            // Elsewhere the bounds of a loop are arbitrary.
            let known = if self.tiles().is_empty() {
                fixed
            } else {
                &self.site.host
            };
            let has_bounds = schedule.condition(&times.remove_divs()?, known, &plan.context)?;
            let own = match item {
                Item::Loop(dim, body) => {
                    let body =
                        self.steps(plan, body, &[fixed, &[*dim]].concat(), mappings, target)?;
                    for_loop(Var::Time(*dim), self.range(&times, fixed, *dim)?, body)
                }
                Item::Kernel(_) => {
                    let mapping = mappings.next().expect("each region has a mapping");
                    sequence([self.forall(plan, &mapping, &times, fixed, target)?])
                }
            };
            steps.extend(guarded(has_bounds, own));
        }
        Ok(steps)
    }

    /// All threads take the same turns through a region's points, so that thread groups stay whole.
    fn forall(
        &self,
        plan: &mut KernelPlan,
        mapping: &Mapping,
        times: &Set,
        fixed: &[u32],
        target: Target,
    ) -> Result<Step> {
        let pinned = mapping.region.point_dims();
        let tiles = self
            .tiles()
            .iter()
            .copied()
            .filter(|tile| pinned.contains(&tile.dim));
        let context = plan
            .context
            .intersect(&pin(&plan.schedule.tile(tiles)?, &pinned)?.params()?)?;
        let mut forall = mapping.forall(plan, &context, target)?;
        for Tiling { dim, size } in mapping.layout.tilings() {
            let (low, high) = match self.tile_of(dim) {
                Some(tile) => (tile.origin(), tile.end()),
                None => range(times, fixed, dim)?,
            };
            forall.steps = for_loop(
                Var::Step(dim),
                (low.floor_div(size), high.floor_div(size)),
                forall.steps,
            );
        }
        Ok(forall.into())
    }

    /// The values that `dim` may take in the block, given those of `fixed`.
    fn range(&self, times: &Set, fixed: &[u32], dim: u32) -> Result<(Expr, Expr)> {
        let clipped =
            |tile: &Tiling| Result::Ok(tile.clip(range(times, &self.site.host, tile.dim)?));
        match (self.tile_of(dim), self.diagonal()) {
            (Some(tile), _) => clipped(&tile),
            (_, Some((diagonal, summed))) if diagonal == dim => {
                summed
                    .iter()
                    .try_fold(Default::default(), |(low, high): (Expr, Expr), tile| {
                        clipped(tile).map(|(first, last)| (low + first, high + last))
                    })
            }
            _ => range(times, fixed, dim),
        }
    }

    fn describe(&self) -> String {
        let threads = self.threads;
        match &self.grid {
            Grid::Single => format!("one block: {threads} threads, with a barrier after each step"),
            Grid::Batch(_) => {
                format!("batch: {threads} threads for each problem, with a barrier after each step")
            }
            Grid::Rows(_) => format!("row pipeline: {threads} threads for each row"),
            Grid::Panel(tiles) => format!("panel: {} pivots at a time", tiles[0].size),
            Grid::Wavefront { tiles, .. } => format!(
                "wavefront: tiles of {}",
                by(tiles.iter().map(|tile| tile.size))
            ),
        }
    }
}
