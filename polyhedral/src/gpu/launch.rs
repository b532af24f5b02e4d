//! From a partition to launches: tries the strategies on each of its pieces.

use super::batch::Batch;
use super::block::{Block, Grid, Width};

use super::kernel;
use super::panel::{self, Panel};
use super::partition::{Item, Region, all};
use super::plan::Plan;
use super::recount;
use super::rows::{self, Elementwise};
use super::shape::Span;
use super::slot::{Coordinates, Launch, Slot};
use super::split_k::SplitK;
use super::stencil::Stencil;
use super::timeline::{Timeline, coordinates_of};
use super::tuning::Strategy;
use super::wavefront;
use crate::check::Share;
use crate::code::Var;
use crate::isl::{self, Budget, Result, Set};
use crate::scop::StmtId;

/// A piece of a sequence on the host.
pub(super) enum Step<'a> {
    Item(Item),
    Block(Block<'a>),
    Panel(Panel<'a>),
}

impl Step<'_> {
    pub(super) fn region(&self) -> Option<&Region> {
        match self {
            Self::Item(Item::Kernel(region)) => Some(region),
            _ => None,
        }
    }

    /// Those whose writes it makes.
    pub(super) fn statements(&self) -> Vec<StmtId> {
        match self {
            Self::Item(item) => item.statements(),
            Self::Block(block) => block.statements(),
            Self::Panel(panel) => {
                let whole = panel.members.iter().filter(|member| member.sum.is_none());
                whole.map(|member| member.statement).collect()
            }
        }
    }
}

/// Which strategies are tried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ambition {
    All,
    /// Only those that make one kernel of each region.
    PerRegion,
}

pub(super) struct Launcher<'a> {
    pub(super) timeline: &'a Timeline<'a>,
    pub(super) ambition: Ambition,
    pub(super) launches: Vec<Launch>,
    /// The better plans that were given up, and why.
    pub(super) setbacks: Vec<String>,
}

impl<'a> Launcher<'a> {
    pub(super) fn new(timeline: &'a Timeline<'a>, ambition: Ambition) -> Self {
        Self {
            timeline,
            ambition,
            launches: Vec::new(),
            setbacks: Vec::new(),
        }
    }

    fn budget(&self) -> Budget {
        self.timeline.target.budget
    }

    /// What `strategy` makes, unless it is not to be tried or gives up.
    fn attempt<T>(
        &mut self,
        which: Option<Strategy>,
        loss: &str,
        strategy: impl FnOnce(&mut Self) -> Result<Option<T>>,
    ) -> Option<T> {
        if self.ambition == Ambition::PerRegion
            || which.is_some_and(|which| !self.timeline.target.allows(which))
        {
            return None;
        }
        strategy(self).unwrap_or_else(|error| {
            self.setbacks.push(format!("{loss}: {error}"));
            None
        })
    }

    pub(super) fn sequence(&mut self, items: &[Item], slot: &Slot) -> Result<()> {
        let (timeline, budget) = (self.timeline, self.budget().for_all_of(self.timeline.scop));
        let unchanged = || Vec::from_iter(items.iter().cloned().map(Step::Item));
        let fused = self.attempt(None, "passes over a matrix are not fused", |_| {
            let steps = rows::fuse(
                timeline,
                &slot.host,
                unchanged(),
                Elementwise::AfterReduction,
            )?;
            let steps = budget.spend("panels", || panel::lift(timeline, &slot.host, steps))?;
            rows::fuse(timeline, &slot.host, steps, Elementwise::Anywhere).map(Some)
        });
        for (position, step) in fused.unwrap_or_else(unchanged).iter().enumerate() {
            let slot = slot.nth(position);
            match step {
                Step::Item(Item::Kernel(region)) => self.region(region, &slot)?,
                Step::Item(item @ Item::Loop(dim, body)) => {
                    match self.whole_loop(item, *dim, body, &slot) {
                        Some(launch) => self.launches.push(launch),
                        None => self.host_loop(item, *dim, body, &slot.inside(*dim))?,
                    }
                }
                Step::Block(block) => self.launches.push(self.block(block, &slot)?),
                Step::Panel(panel) => self.launches.push(self.panel(panel, &slot)?),
            }
        }
        Ok(())
    }

    /// A short loop whose iterations have different shapes, as the rounds of a split nest do, gets
    /// kernels for each of them.
    fn host_loop(&mut self, item: &Item, dim: u32, body: &[Item], slot: &Slot) -> Result<()> {
        const MAX_ROUNDS: i64 = 5;
        let (timeline, budget) = (self.timeline, self.budget());
        let rounds = budget.spend("rounds", || {
            let statements = item.statements();
            let is_pieced = !all(&statements, |id| timeline.statements[id].times.is_solid())?;
            let range = timeline.times(statements)?.static_range(dim)?;
            Ok(range.filter(|(first, last)| is_pieced && last - first < MAX_ROUNDS))
        })?;
        let (Some((first, last)), [Item::Kernel(region)], Ambition::All) =
            (rounds, body, self.ambition)
        else {
            return self.sequence(body, slot);
        };
        for round in first..=last {
            let part = budget.spend("rounds", || {
                timeline.restricted(&timeline.constrained(&[], &[format!("x{dim} = {round}")])?)
            })?;
            let runs = |id| Result::Ok(!part.statements[&id].times.is_empty()?);
            if budget.spend("rounds", || all(region.statements(), |id| Ok(!runs(id)?)))? {
                continue;
            }
            let launch = self.kernel(&part, region, &slot.nth(0), Share::Whole)?;
            self.launches.push(launch);
        }
        Ok(())
    }

    /// One kernel for many or all iterations of a sequential loop.
    fn whole_loop(&mut self, item: &Item, dim: u32, body: &[Item], slot: &Slot) -> Option<Launch> {
        let (timeline, budget, host) = (self.timeline, self.budget(), &slot.host[..]);
        let single = |launcher: &mut Self, width| {
            launcher.attempt(
                Some(Strategy::OneBlock),
                "a narrow loop takes launches for each step",
                |launcher| {
                    let block =
                        budget.spend("width", || Block::single(timeline, host, item, width))?;
                    block.map(|block| launcher.block(&block, slot)).transpose()
                },
            )
        };
        single(self, Width::Narrow)
            .or_else(|| {
                self.attempt(
                    Some(Strategy::TimeTiles),
                    "a stencil is not tiled in time",
                    |launcher| {
                        let stencil =
                            budget.spend("stencil", || Stencil::find(timeline, host, dim, body))?;
                        stencil
                            .map(|stencil| launcher.stencil(&stencil, slot))
                            .transpose()
                    },
                )
            })
            .or_else(|| {
                self.attempt(
                    Some(Strategy::Wavefront),
                    "a recurrence is not tiled",
                    |launcher| {
                        let block = wavefront::plan(timeline, host, item, dim)?;
                        block.map(|block| launcher.block(&block, slot)).transpose()
                    },
                )
            })
            .or_else(|| single(self, Width::Modest))
    }

    fn stencil(&self, stencil: &Stencil, slot: &Slot) -> Result<Launch> {
        self.budget().spend("kernel code", || {
            let kernel = kernel::stencil(stencil)?;
            slot.launches(
                &stencil.launches()?,
                Some(Var::Wave(0)),
                vec![kernel],
                stencil.placements(slot)?,
            )
        })
    }

    fn panel(&self, panel: &Panel, slot: &Slot) -> Result<Launch> {
        let timeline = &panel.timeline;
        self.budget().spend("kernel code", || {
            let kernels = vec![kernel::panel(panel)?];
            slot.launch(
                timeline,
                &timeline.times(timeline.ids())?,
                kernels,
                panel.placements(slot)?,
            )
        })
    }

    fn block(&self, block: &Block, slot: &Slot) -> Result<Launch> {
        let timeline = &block.timeline;
        self.budget()
            .for_all_of(timeline.scop)
            .spend("kernel code", || {
                let regions = block.items.iter().flat_map(Item::regions);
                let phases = regions
                    .map(|region| block.phase(region))
                    .collect::<Result<Vec<_>>>()?;
                let (kernels, placements) = (
                    vec![kernel::block(block, &phases)?],
                    block.placements(slot, &phases)?,
                );
                let times = timeline.times(block.statements())?;
                if !matches!(block.grid, Grid::Wavefront { .. }) {
                    return slot.launch(timeline, &times, kernels, placements);
                }
                let wave =
                    Vec::from_iter(coordinates_of(&slot.host).into_iter().chain(block.wave()));
                let waves = times.apply(&timeline.function(&wave)?)?.remove_divs()?;
                slot.launches(&waves, Some(Var::Wave(0)), kernels, placements)
            })
    }

    fn batch(&mut self, region: &Region, slot: &Slot) -> Result<Option<Vec<Launch>>> {
        match Batch::find(self.timeline, region)? {
            None => Ok(None),
            Some(Batch::BlockEach(block)) => Ok(Some(vec![self.block(&block, slot)?])),
            Some(Batch::InStep(timeline, items)) => self
                .under(&timeline, |inner| inner.sequence(&items, slot))
                .map(Some),
        }
    }

    fn recounted(&mut self, region: &Region, slot: &Slot) -> Result<Option<Vec<Launch>>> {
        let found = self
            .budget()
            .spend("recounting", || recount::contraction(self.timeline, region))?;
        found
            .map(|(timeline, region)| {
                self.under(&timeline, |inner| inner.whole_or_split(&region, slot))
            })
            .transpose()
    }

    /// The launches that `launch` makes on another timeline.
    fn under(
        &mut self,
        timeline: &Timeline,
        launch: impl FnOnce(&mut Launcher) -> Result<()>,
    ) -> Result<Vec<Launch>> {
        let mut inner = Launcher::new(timeline, self.ambition);
        launch(&mut inner)?;
        self.setbacks.extend(inner.setbacks);
        Ok(inner.launches)
    }

    fn region(&mut self, region: &Region, slot: &Slot) -> Result<()> {
        let loss = "each problem of a batch gets one thread";
        let launches = self
            .attempt(Some(Strategy::Batch), loss, |launcher| {
                launcher.batch(region, slot)
            })
            .or_else(|| {
                let loss = "a contraction's loops are tiled as they are written";
                self.attempt(Some(Strategy::Contraction), loss, |launcher| {
                    launcher.recounted(region, slot)
                })
            });
        let Some(launches) = launches else {
            return self.whole_or_split(region, slot);
        };
        self.launches.extend(launches);
        Ok(())
    }

    /// One kernel for the region, or two where its sums are long and few.
    fn whole_or_split(&mut self, region: &Region, slot: &Slot) -> Result<()> {
        let (timeline, budget) = (self.timeline, self.budget());
        let split = self.attempt(
            Some(Strategy::SplitK),
            "a long sum is not split",
            |launcher| {
                let found = budget.spend("planning", || SplitK::find(timeline, region))?;
                let Some(split) = found else {
                    return Ok(None);
                };
                let terms =
                    launcher.kernel(&split.timeline, &split.terms, &slot.nth(1), Share::Terms)?;
                let rest = launcher.kernel(timeline, &split.rest, &slot.nth(2), Share::Whole)?;
                Ok(Some((split.thin, [terms, rest])))
            },
        );
        let Some((thin, launches)) = split else {
            let launch = self.kernel(timeline, region, slot, Share::Whole)?;
            self.launches.push(launch);
            return Ok(());
        };
        // The host picks a version when it knows the sizes.
        let other = timeline
            .times(region.statements())?
            .params()?
            .subtract(&thin)?;
        if !other.is_empty()? {
            let launch = self.kernel(timeline, region, slot, Share::Whole)?;
            self.launches.push(only_for(launch, &other)?);
        }
        for launch in launches {
            self.launches.push(only_for(launch, &thin)?);
        }
        Ok(())
    }

    fn kernel(
        &mut self,
        timeline: &Timeline,
        region: &Region,
        slot: &Slot,
        share: Share,
    ) -> Result<Launch> {
        let (budget, mut timeline) = (self.budget(), timeline.clone());
        // An earlier kernel has read the operands of these.
        for partials in region
            .stages
            .iter()
            .filter_map(|stage| stage.partials.as_ref())
        {
            if let Some(timed) = timeline.statements.get_mut(&partials.statement) {
                timed
                    .references
                    .retain(|reference| reference.reduction.is_some());
            }
        }
        let build = |plan: fn(&Timeline, &Region) -> Result<Plan>| {
            let plan = budget.spend("planning", || plan(&timeline, region))?;
            budget.spend("kernel code", || {
                let block = plan.shape.spans().iter().map(Span::number).collect();
                let outer = Coordinates {
                    launch: slot.order.clone(),
                    block,
                    ..Coordinates::default()
                };
                let placements = plan.placements(&timeline, &outer, share)?;
                let kernels = kernel::planned(&timeline, &plan)?;
                slot.launch(
                    &timeline,
                    &timeline.times(region.statements())?,
                    kernels,
                    placements,
                )
            })
        };
        if share == Share::Terms {
            return build(Plan::of_terms);
        }
        build(Plan::tuned).or_else(|error: isl::Error| {
            self.setbacks.push(format!(
                "a kernel uses no shared memory or registers: {error}"
            ));
            build(Plan::plain)
        })
    }
}

fn only_for(mut launch: Launch, parameters: &Set) -> Result<Launch> {
    launch.when = launch.when.intersect_params(parameters)?;
    for placement in &mut launch.placements {
        placement.launch = placement.launch.intersect_params(parameters)?;
    }
    Ok(launch)
}
