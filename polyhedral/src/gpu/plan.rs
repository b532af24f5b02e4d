//! The decisions about one kernel, which both the code generator and the checker read.

use super::contraction::Contraction;
use super::partition::Region;
use super::private::{self, Private};
use super::shape::{Shape, Span, by_coalescing};
use super::shared::{self, Tile};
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
        let mut plan = Self::with_privates(timeline, region, privates)?;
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
        Self::with_privates(timeline, region, Vec::new())
    }

    fn with_privates(timeline: &Timeline, region: &Region, privates: Vec<Private>) -> Result<Self> {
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
        )?;
        let staging = region.stages.iter().map(|_| None).collect();
        Ok(Self {
            region: region.clone(),
            shape,
            privates,
            staging,
        })
    }

    /// Where each statement runs, given `{ [t] -> [launch] }`.
    pub(super) fn placements(
        &self,
        timeline: &Timeline,
        launch: &Map,
    ) -> Result<Vec<(StmtId, Placement)>> {
        let tile = |Span { dim, size }| format!("floor(x{dim} / {size})");
        let spans = || self.shape.0.iter().map(|axis| axis.span());
        let block = timeline.function(&spans().map(tile).collect::<Vec<_>>())?;
        let inside = spans().map(|Span { dim, size }| format!("x{dim} mod {size}"));
        let thread = timeline.function(&inside.collect::<Vec<_>>())?;
        let mut placements = Vec::new();
        for (index, (stage, staging)) in self.region.stages.iter().zip(&self.staging).enumerate() {
            let mut order = vec![index.to_string()];
            order.extend(staging.as_ref().and_then(|staging| staging.step).map(tile));
            order.extend(stage.loops.iter().map(|dim| format!("x{dim}")));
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
                .0
                .iter()
                .map(|axis| size(axis).to_string())
                .collect();
            sizes.join("x")
        };
        let mut text = if self.shape.0.is_empty() {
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
        let shared = self
            .staging
            .iter()
            .flatten()
            .flat_map(|s| &s.tiles)
            .map(|tile| &tile.element);
        let private = self.privates.iter().map(|private| &private.element);
        for (place, elements) in [
            ("shared", shared.collect::<Vec<_>>()),
            ("registers", private.collect()),
        ] {
            if !elements.is_empty() {
                let names = elements
                    .iter()
                    .map(|element| &timeline.scop.arrays[element.array.0].name);
                text += &format!("; {place}: {}", crate::isl::tuple(names));
            }
        }
        text
    }
}
