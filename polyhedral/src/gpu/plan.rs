//! The decisions about one kernel, which both the code generator and the checker read.

use super::contraction::Contraction;
use super::local::{self, Local};
use super::partition::Region;
use super::private::{self, Private};
use super::shape::{Shape, Span, by_coalescing};
use super::shared::{self, Tile};
use super::team::Team;
use super::timeline::{Element, Timeline};
use crate::check::Placement;
use crate::isl::{Map, Result, Set};
use crate::scop::StmtId;

/// Steps per shared tile where a thread has one point.
const STEPS: i64 = 16;

pub(super) struct Plan {
    pub(super) region: Region,
    pub(super) shape: Shape,
    pub(super) privates: Vec<Private>,
    /// For each stage, how it uses shared memory.
    pub(super) staging: Vec<Option<Staging>>,
    pub(super) locals: Vec<Local>,
    pub(super) team: Option<Team>,
}

pub(super) struct Staging {
    pub(super) tiles: Vec<Tile>,
    /// The stage's outermost loop, which the block goes through together, a tile at a time.
    pub(super) step: Option<Span>,
    /// `{ [t] }`: if every point takes the same steps, those. The loop is then unrolled around all of
    /// a thread's points.
    pub(super) unrolled: Option<Set>,
}

impl Plan {
    /// The best plan that fits in `shared_bytes`.
    pub(super) fn tuned(timeline: &Timeline, region: &Region, shared_bytes: i64) -> Result<Self> {
        if let Some(contraction) = Contraction::find(timeline, region)?
            && let Some(plan) = contraction.plan(timeline, region, shared_bytes)?
        {
            return Ok(plan);
        }
        let mut privates = private::find(timeline, region)?;
        // LLVM already keeps what a single instance uses in a register.
        privates.retain(|private| {
            let stage = &region.stages[private.born];
            private.born < private.dies || !stage.loops.is_empty() || !private.has_address()
        });
        let team = Team::find(timeline, region)?;
        // What a team's lanes read cannot be in the first lane's registers.
        let lanes_read = |element: &Element| {
            let stages = team.iter().flat_map(|team| team.lane_dims.keys());
            let mut references = timeline
                .references(stages.flat_map(|&stage| region.stages[stage].statements.clone()));
            references
                .any(|reference| reference.element == *element && reference.reduction.is_none())
        };
        let spread = team.as_ref().is_some_and(|team| team.block_dim.is_some());
        privates.retain(|private| !spread && !lanes_read(&private.element));
        let mut plan = Self::with(timeline, region, privates, team)?;
        if plan.team.is_some() {
            return Ok(plan);
        }
        plan.locals = local::find(timeline, region)?;
        plan.locals
            .retain(|local| plan.privates.iter().all(|p| p.element.array != local.array));
        let mut room = shared_bytes;
        for (stage, staging) in region.stages.iter().zip(&mut plan.staging) {
            let step = stage.loops.first().map(|&dim| Span { dim, size: STEPS });
            let is_private =
                |element: &Element| plan.privates.iter().any(|p| p.element == *element);
            let mut tiles = shared::choose(timeline, region, stage, &plan.shape, step, &mut room);
            tiles.retain(|tile| !is_private(&tile.element));
            *staging = (!tiles.is_empty()).then_some(Staging {
                tiles,
                step,
                unrolled: None,
            });
        }
        Ok(plan)
    }

    /// The cheapest plan to make: everything in global memory.
    pub(super) fn plain(timeline: &Timeline, region: &Region) -> Result<Self> {
        Self::with(timeline, region, Vec::new(), Team::find(timeline, region)?)
    }

    fn with(
        timeline: &Timeline,
        region: &Region,
        privates: Vec<Private>,
        team: Option<Team>,
    ) -> Result<Self> {
        let mut elements = Vec::new();
        for stage in &region.stages {
            for reference in timeline.references(stage.statements.iter().copied()) {
                match privates
                    .iter()
                    .find(|private| private.element == reference.element)
                {
                    Some(private) if !private.has_address() => {}
                    Some(_) => elements.push((&reference.element, 0)),
                    None => elements.push((&reference.element, stage.loops.len())),
                }
            }
        }
        let shape = Shape::plain(
            timeline,
            region,
            &by_coalescing(&region.parallel, &elements),
            team.as_ref().map_or(1, |team| team.lanes),
        )?;
        let staging = region.stages.iter().map(|_| None).collect();
        Ok(Self {
            region: region.clone(),
            shape,
            privates,
            staging,
            locals: Vec::new(),
            team,
        })
    }

    /// Where each statement runs, given `{ [t] -> [launch] }`.
    pub(super) fn placements(
        &self,
        timeline: &Timeline,
        launch: &Map,
    ) -> Result<Vec<(StmtId, Placement)>> {
        let tile = |Span { dim, size }| format!("floor(x{dim} / {size})");
        let spans = || self.shape.axes.iter().map(|axis| axis.span());
        let block = timeline.function(&spans().map(tile).collect::<Vec<_>>())?;
        let inside = spans().map(|Span { dim, size }| format!("x{dim} mod {size}"));
        let thread = timeline.function(&inside.collect::<Vec<_>>())?;
        let mut placements = Vec::new();
        for (index, (stage, staging)) in self.region.stages.iter().zip(&self.staging).enumerate() {
            let mut order = vec![index.to_string()];
            order.extend(staging.as_ref().and_then(|staging| staging.step).map(tile));
            // A team keeps no order among the terms of a reduction.
            if self.team.is_none() {
                order.extend(stage.loops.iter().map(|dim| format!("x{dim}")));
            }
            order.resize(timeline.dims as usize + 2, "0".into());
            let step = timeline.function(&order)?;
            for &id in &stage.statements {
                let at = |function: &Map| timeline.statements[&id].time.apply_range(function);
                let (launch, block, thread, step) =
                    (at(launch)?, at(&block)?, at(&thread)?, at(&step)?);
                placements.push((
                    id,
                    Placement {
                        launch,
                        block,
                        thread,
                        step,
                    },
                ));
            }
        }
        Ok(placements)
    }

    /// The plan in words.
    pub(super) fn describe(&self, timeline: &Timeline) -> String {
        let sizes = |size: fn(&super::shape::Axis) -> i64| {
            let sizes: Vec<_> = self
                .shape
                .axes
                .iter()
                .map(|axis| size(axis).to_string())
                .collect();
            sizes.join("x")
        };
        let mut text = if let Some(Team {
            lanes, block_dim, ..
        }) = self.team
        {
            let blocks = if block_dim.is_some() {
                ", in many blocks"
            } else {
                ""
            };
            format!("reduction: {lanes} threads for each result{blocks}")
        } else if self.shape.axes.is_empty() {
            "one thread: no loop is parallel".to_owned()
        } else if self
            .staging
            .iter()
            .flatten()
            .any(|staging| staging.unrolled.is_some())
        {
            let (tile, owned) = (
                sizes(|axis| axis.span().size),
                sizes(|axis| axis.run * axis.repeats),
            );
            format!("contraction: tiles of {tile}, {owned} per thread")
        } else {
            format!("parallel: tiles of {}", sizes(|axis| axis.span().size))
        };
        let tiles = self
            .staging
            .iter()
            .flatten()
            .flat_map(|staging| &staging.tiles);
        let references = timeline.references(self.region.statements());
        let atomic = references.filter(|r| r.kind.writes() && r.is_atomic());
        for (place, arrays) in [
            (
                "shared",
                Vec::from_iter(tiles.map(|tile| tile.element.array)),
            ),
            (
                "registers",
                self.privates
                    .iter()
                    .map(|private| private.element.array)
                    .collect(),
            ),
            (
                "private",
                self.locals.iter().map(|local| local.array).collect(),
            ),
            (
                "atomic",
                atomic.map(|reference| reference.element.array).collect(),
            ),
        ] {
            if !arrays.is_empty() {
                let names = arrays
                    .iter()
                    .map(|array| &timeline.scop.arrays[array.0].name);
                text += &format!("; {place}: {}", crate::isl::tuple(names));
            }
        }
        text
    }
}
