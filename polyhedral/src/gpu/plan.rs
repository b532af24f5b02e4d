//! The decisions about one kernel, which both the code generator and the checker read.

use super::contraction::{Contraction, Product};
use super::halo;
use super::local::{self, Local};
use super::partition::Region;
use super::patch::Patch;
use super::private::{self, Private};
use super::reference::Element;
use super::shape::{Axis, BLOCK, Shape, Span, by_coalescing, vector_run};
use super::shared::{self, Staging};
use super::slot::Coordinates;
use super::team::Team;
use super::timeline::{Timeline, coordinates_of};
use super::tuning::Strategy;
use crate::check::{Placement, Share};
use crate::isl::{Error, Result, tuple};

/// Steps per shared tile where a thread has one point.
const STEPS: i64 = 16;

pub(super) struct Plan {
    pub(super) region: Region,
    pub(super) shape: Shape,
    pub(super) privates: Vec<Private>,
    pub(super) locals: Vec<Local>,
    /// For each stage, its shared tiles.
    pub(super) staging: Vec<Option<Staging>>,
    pub(super) patches: Vec<Patch>,
    pub(super) team: Option<Team>,
    pub(super) product: Option<Product>,
}

impl Plan {
    /// Everything in global memory.
    pub(super) fn new(region: &Region, shape: Shape) -> Self {
        Self {
            region: region.clone(),
            shape,
            privates: Vec::new(),
            locals: Vec::new(),
            staging: region.stages.iter().map(|_| None).collect(),
            patches: Vec::new(),
            team: None,
            product: None,
        }
    }

    /// The best plan.
    pub(super) fn tuned(timeline: &Timeline, region: &Region) -> Result<Self> {
        if let Some(contraction) = Contraction::find(timeline, region)?
            && let Some(plan) = contraction.plan(timeline, region)?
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

        // A thread's points cannot share its local arrays.
        let may_grow = plan.locals.is_empty();
        if may_grow
            && timeline.target.allows(Strategy::Stencil)
            && let Some(found) = halo::plan(
                timeline,
                region,
                &plan.shape,
                timeline.target.modest_shared_bytes(),
            )?
        {
            (plan.shape, plan.patches) = found;
            let in_patch = |p: &Private| {
                plan.patches
                    .iter()
                    .any(|patch| patch.elements.contains(&p.element))
            };
            plan.privates.retain(|private| !in_patch(private));
            return Ok(plan);
        }
        let is_flat = may_grow && region.depth() == region.parallel.len();
        if !timeline.target.allows(Strategy::SharedTiles) || !plan.stage_tiles(timeline) {
            if is_flat {
                plan.widen(timeline)?;
            }
        } else if let (true, Some(across)) = (is_flat, plan.shape.axes.get_mut(1)) {
            // A transpose: square tiles make both its sides whole lines.
            across.repeats = (super::shape::WARP / across.threads).clamp(1, 4);
            plan.stage_tiles(timeline);
        }
        Ok(plan)
    }

    /// The plan for the chunks of a sum. Their results must be in registers, to start from the identity.
    pub(super) fn of_terms(timeline: &Timeline, region: &Region) -> Result<Self> {
        if let Some(contraction) = Contraction::find(timeline, region)? {
            let plan = contraction.plan(timeline, region)?;
            return plan.ok_or_else(|| Error::Failed("its chunks have no tiles".into()));
        }
        let mut privates = private::find(timeline, region)?;
        privates.retain(|private| timeline.target.is_scratch(private.element.array));
        if privates.is_empty() {
            return Err(Error::Failed("its chunks have no registers".into()));
        }
        let mut plan = Self::with(timeline, region, privates, Team::find(timeline, region)?)?;
        if plan.team.is_none() && timeline.target.allows(Strategy::SharedTiles) {
            plan.stage_tiles(timeline);
        }
        Ok(plan)
    }

    /// The cheapest plan to make.
    pub(super) fn plain(timeline: &Timeline, region: &Region) -> Result<Self> {
        Self::with(timeline, region, Vec::new(), Team::find(timeline, region)?)
    }

    fn with(
        timeline: &Timeline,
        region: &Region,
        privates: Vec<Private>,
        team: Option<Team>,
    ) -> Result<Self> {
        let lanes = team.as_ref().map_or(1, |team| team.lanes);
        // Where each point is a long loop and there are few of them, small blocks fill more of a card.
        let is_long =
            |stage: &super::partition::Stage| !stage.loops.is_empty() || stage.partials.is_some();
        let few_points =
            region.parallel.len() == 1 && lanes == 1 && region.stages.iter().any(is_long);
        let threads = match team {
            Some(_) => BLOCK,
            None => timeline.target.threads(if few_points { 64 } else { BLOCK }),
        };
        let shape = Shape::plain(&extents(timeline, region, &privates)?, threads, lanes, 1);
        Ok(Self {
            privates,
            team,
            ..Self::new(region, shape)
        })
    }

    /// Gives each stage the shared tiles that pay, and says whether there are any.
    fn stage_tiles(&mut self, timeline: &Timeline) -> bool {
        // A loop's tiles are held twice.
        let (region, mut room) = (&self.region, timeline.target.modest_shared_bytes() / 2);
        for (stage, staging) in region.stages.iter().zip(&mut self.staging) {
            let step = stage.loops.first().map(|&dim| Span { dim, size: STEPS });
            let mut tiles = shared::choose(timeline, region, stage, &self.shape, step, &mut room);
            tiles.retain(|tile| self.privates.iter().all(|p| p.element != tile.element));
            let depth = if step.is_some() { 2 } else { 1 };
            *staging = (!tiles.is_empty()).then_some(Staging { tiles, step, depth });
        }
        self.staging.iter().any(Option::is_some)
    }

    /// Gives each thread of a nest without inner loops as many points as one wide access holds.
    fn widen(&mut self, timeline: &Timeline) -> Result<()> {
        let region = &self.region;
        let Some(&Axis { dim, .. }) = self.shape.axes.first() else {
            return Ok(());
        };
        // Beside a deeper nest it takes no time, and wide code is slower to compile.
        let depth = |id: crate::scop::StmtId| timeline.statements[&id].iterators.len();
        let is_minor =
            region.statements().map(depth).max() < timeline.ids().into_iter().map(depth).max();
        if is_minor || region.stages.iter().any(|stage| stage.partials.is_some()) {
            return Ok(());
        }
        let in_memory = |element: &Element| {
            !self
                .privates
                .iter()
                .any(|p| p.element == *element && !p.has_address())
        };
        let references = timeline.references(region.statements());
        let references = Vec::from_iter(references.filter(|r| in_memory(&r.element)));
        let run = vector_run(timeline, &references, dim);
        let extents = extents(timeline, region, &self.privates)?;
        let points = extents
            .iter()
            .try_fold(1i64, |all, &(_, extent)| Some(all.saturating_mul(extent?)));
        if points.is_none_or(|points| points >= BLOCK * run) {
            self.shape = Shape::plain(&extents, timeline.target.threads(BLOCK), 1, run);
        }
        Ok(())
    }

    /// Where each statement runs, given all but the last two of its coordinates.
    pub(super) fn placements(
        &self,
        timeline: &Timeline,
        outer: &Coordinates,
        share: Share,
    ) -> Result<Vec<Placement>> {
        let mut placements = Vec::new();
        for (index, stage) in self.region.stages.iter().enumerate() {
            let mut step = vec![index.to_string()];
            // A team keeps no order among the terms of a reduction.
            if self.team.is_none() {
                step.extend(coordinates_of(&stage.loops));
            }
            let thread = coordinates_of(&self.region.parallel);
            let coordinates = Coordinates {
                thread,
                step,
                ..outer.clone()
            };
            let share = if stage.partials.is_some() {
                Share::Update
            } else {
                share
            };
            for &id in &stage.statements {
                placements.push(coordinates.place(timeline, id, share)?);
            }
        }
        Ok(placements)
    }

    /// The plan in words.
    pub(super) fn describe(&self, timeline: &Timeline) -> String {
        let tile = by(self.shape.spans().iter().map(|span| span.size));
        let owned = by(self.shape.axes.iter().map(Axis::owned));
        let mut text = match (&self.team, &self.product) {
            (
                Some(Team {
                    lanes, block_dim, ..
                }),
                _,
            ) => {
                let blocks = if block_dim.is_some() {
                    ", in many blocks"
                } else {
                    ""
                };
                format!("reduction: {lanes} threads for each result{blocks}")
            }
            (_, Some(product)) => {
                let cores = if product.mma.is_some() {
                    ", on tensor cores"
                } else {
                    ""
                };
                format!("contraction: tiles of {tile}, {owned} per thread{cores}")
            }
            _ if self.shape.axes.is_empty() => "one thread: no loop is parallel".to_owned(),
            _ if !self.patches.is_empty() => {
                format!("stencil: tiles of {tile}, {owned} per thread")
            }
            _ => format!("parallel: tiles of {tile}"),
        };
        let tiles = self
            .staging
            .iter()
            .flatten()
            .flat_map(|staging| &staging.tiles);
        let patches = self.patches.iter().map(|patch| patch.array);
        let references = timeline.references(self.region.statements());
        let atomic = references.filter(|r| r.kind.writes() && r.is_atomic());
        let partials = self
            .region
            .stages
            .iter()
            .filter_map(|stage| stage.partials.as_ref());
        text += &listed(
            timeline,
            "shared",
            tiles.map(|tile| tile.element.array).chain(patches),
        );
        text += &listed(
            timeline,
            "registers",
            self.privates.iter().map(|p| p.element.array),
        );
        text += &listed(
            timeline,
            "private",
            self.locals.iter().map(|local| local.array),
        );
        text += &listed(
            timeline,
            "atomic",
            atomic.map(|reference| reference.element.array),
        );
        text + &listed(
            timeline,
            "adds up partial results",
            partials.map(|partials| partials.array),
        )
    }
}

/// `32x8`
pub(super) fn by(sizes: impl IntoIterator<Item = i64>) -> String {
    Vec::from_iter(sizes.into_iter().map(|size| size.to_string())).join("x")
}

/// `; place: A, B`, or nothing if there are no `arrays`.
pub(super) fn listed(
    timeline: &Timeline,
    place: &str,
    arrays: impl IntoIterator<Item = crate::scop::ArrayId>,
) -> String {
    let name = |array| &timeline.scop.arrays[timeline.target.element_of(array).0].name;
    let mut names = Vec::from_iter(arrays.into_iter().map(name));
    names.dedup();
    if names.is_empty() {
        String::new()
    } else {
        format!("; {place}: {}", tuple(names))
    }
}

/// The parallel dimensions, best first for neighbouring threads, with their static extents.
pub(super) fn extents(
    timeline: &Timeline,
    region: &Region,
    privates: &[Private],
) -> Result<Vec<(u32, Option<i64>)>> {
    let mut elements = Vec::new();
    for stage in &region.stages {
        for reference in timeline.references(stage.statements.iter().copied()) {
            let loops = match privates
                .iter()
                .find(|private| private.element == reference.element)
            {
                Some(private) if !private.has_address() => continue,
                Some(_) => 0,
                None => stage.loops.len(),
            };
            // A scattered read can go through shared memory, but a scattered write cannot.
            let weight = if reference.kind.writes() { 2 } else { 1 };
            elements.extend(std::iter::repeat_n((&reference.element, loops), weight));
        }
    }
    let times = timeline.times(region.statements())?;
    let dims = by_coalescing(&region.parallel, &elements).into_iter();
    dims.map(|dim| Ok((dim, times.static_extent(dim)?)))
        .collect()
}
