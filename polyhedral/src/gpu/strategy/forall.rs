//! From the decisions about a region to its steps. Most strategies build their plans with this.

use super::coalescing::vector_run;
use crate::analysis::flat::{FlatSchedule, Tiling, range};
use crate::analysis::reference::Element;
use crate::code::{Code, Cond, Expr, Node, Var, guarded};
use crate::gpu::partition::{Promoted, Region, Site, ThreadGroup};
use crate::gpu::plan::{
    Compute, Cyclic, Fill, Forall, Gather, KernelPlan, Method, Mma, Nest, OperandTile, Partial,
    PrivateArray, Product, SharedBuffer, Step, ThreadLayout, for_loop, sequence,
};
use crate::gpu::target::{Target, WARP};
use crate::isl::{Result, Set, tuple};
use crate::scop::{ArrayId, StmtId};

/// How a block's threads share a region.
pub struct Mapping {
    pub region: Region,
    pub layout: ThreadLayout,
    pub promoted: Vec<Promoted>,
    pub private: Vec<PrivateArray>,
    /// For each stage, its shared tiles.
    pub staging: Vec<Option<Staging>>,
    pub group: Option<ThreadGroup>,
}

/// The shared tiles of one stage.
pub struct Staging {
    pub tiles: Vec<OperandTile>,
    /// A loop that the block goes through a tile at a time, and the stages of that pipeline.
    pub pipeline: Option<(Tiling, i64)>,
    /// Set on a contraction: its result among the promoted elements, and its tensor cores.
    pub product: Option<(usize, Option<Mma>)>,
}

impl Mapping {
    /// Everything in global memory.
    pub fn new(region: &Region, layout: ThreadLayout) -> Self {
        Self {
            region: region.clone(),
            layout,
            promoted: Vec::new(),
            private: Vec::new(),
            staging: region.stages.iter().map(|_| None).collect(),
            group: None,
        }
    }

    /// A kernel with a block for each tile of the layout, whose description starts with `title`.
    pub fn kernel<'a>(
        &self,
        site: &Site<'a>,
        title: String,
        target: Target,
    ) -> Result<KernelPlan<'a>> {
        let plan = KernelPlan::new(
            &site.schedule,
            &site.host,
            site.statements(),
            self.layout.threads(),
        )?;
        let mut plan = plan.tiled(&self.layout.tilings())?;
        let context = plan.context.clone();
        plan.steps = sequence([self.forall(&mut plan, &context, target)?.into()]);
        plan.description = title + &self.describe(&plan);
        Ok(plan)
    }

    /// Its steps, with the buffers that they need added to `plan`.
    pub fn forall(&self, plan: &mut KernelPlan, context: &Set, target: Target) -> Result<Forall> {
        let (schedule, dims) = (plan.schedule.clone(), self.region.point_dims());
        let mut forall = Forall::new(self.layout.clone(), dims.clone(), context);
        forall.private = self.private.clone();
        for Promoted { element, .. } in &self.promoted {
            let mut updates = self
                .region
                .statements()
                .filter_map(|id| schedule.statements[&id].accumulator());
            let partial =
                updates.find(|(own, _)| *own == element && schedule.arrays.is_scratch(own.array));
            let tile = forall.add_tile(element, &dims, false);
            forall.steps.push(Node::Leaf(Step::Reset(
                tile,
                partial.map(|(_, operator)| operator),
            )));
        }
        for (index, stage) in self.region.stages.iter().enumerate() {
            let (statement, mut early) = (stage.statements[0], Vec::new());
            let compute = Compute::of([Nest::new(&stage.statements, &stage.loops)]);
            let lane_dim = self
                .group
                .as_ref()
                .and_then(|group| group.lane_dims.get(&index));
            let own = if let Some(staging) = &self.staging[index] {
                self.staged(plan, context, compute, staging)?
            } else if let Some(&dim) = lane_dim {
                let cyclic = cyclic(&schedule, statement, dim, self.layout.lanes, target)?;
                let tile;
                (tile, early) = accumulate(
                    plan,
                    &mut forall,
                    statement,
                    Terms::Own(&stage.loops, cyclic),
                )?;
                sequence([Step::Update(statement, tile)])
            } else if let Some(partials) = &stage.partials {
                let scheduled = &schedule.statements[&statement];
                let accumulator = &scheduled.references[scheduled.update()?.0].element;
                let from = partials.element(accumulator, Var::Step(0).into());
                let (terms, tile);
                terms = Terms::Chunks(from, partials.chunks(&schedule, &dims)?);
                (tile, early) = accumulate(plan, &mut forall, statement, terms)?;
                sequence([Step::Update(statement, tile)])
            } else {
                sequence([compute.into()])
            };
            let (loads, stores) = transfers(&self.promoted, 0, index)?;
            forall.steps.extend([early, loads, own, stores].concat());
        }
        Ok(forall)
    }

    /// A stage that reads from shared tiles. In a pipeline, the next ones travel while one is used.
    fn staged(
        &self,
        plan: &mut KernelPlan,
        context: &Set,
        mut compute: Compute,
        staging: &Staging,
    ) -> Result<Code<Step>> {
        let (schedule, host, pipeline) =
            (plan.schedule.clone(), &self.region.host, staging.pipeline);
        let ahead = pipeline.map_or(0, |(_, stages)| stages - 1);
        let mut fills = Vec::new();
        for tile in &staging.tiles {
            let buffer = plan.add_buffer(SharedBuffer::Operand {
                tile: tile.clone(),
                pipeline,
            });
            compute.operands.push(buffer);
            fills.push(Node::Leaf(Step::Fill(Fill {
                ahead,
                ..Fill::whole(buffer, tile.element.array)
            })));
        }
        let Some((step, _)) = pipeline else {
            return Ok([fills, sequence([compute.into()])].concat());
        };
        let Nest {
            statements, loops, ..
        } = &compute.nests[0];
        let times = schedule.times(statements.iter().copied())?.remove_divs()?;
        let times = times.intersect(&schedule.tile(self.layout.tilings())?)?;
        let outer = Vec::from_iter(loops.iter().copied().take_while(|&dim| dim != step.dim));
        let fixed = [&host[..], &outer].concat();
        let steps = range(&times, &fixed, step.dim)?;
        let (var, [first, last]) = (
            Var::Tile(step.dim),
            [&steps.0, &steps.1].map(|end| end.floor_div(step.size)),
        );
        compute.tile = Some(step);
        if let Some((result, mma)) = staging.product.clone() {
            let users = self.promoted[result].users.clone();
            compute.method = Method::Product(Product {
                result,
                users,
                steps,
                mma,
            });
        }
        let body = [
            guarded(Cond::AtMost(Expr::from(var) + ahead, last.clone()), fills),
            guarded(
                Cond::AtMost(first.clone(), var.into()),
                sequence([compute.into()]),
            ),
        ];
        let mut code = for_loop(var, (first + -ahead, last), body.concat());
        for level in (0..=outer.len()).rev() {
            let fixed = &fixed[..host.len() + level];
            if let Some(&dim) = outer.get(level) {
                code = for_loop(Var::Time(dim), range(&times, fixed, dim)?, code);
            }
            code = guarded(schedule.condition(&times, fixed, context)?, code);
        }
        Ok(code)
    }

    /// Where it keeps which arrays, in words.
    pub fn describe(&self, plan: &KernelPlan) -> String {
        let schedule = &plan.schedule;
        let references = schedule.references(self.region.statements());
        let atomic = references.filter(|r| r.kind.writes() && r.is_atomic());
        let partials = self
            .region
            .stages
            .iter()
            .filter_map(|stage| stage.partials.as_ref());
        [
            shared_arrays(plan),
            listed(
                schedule,
                "registers",
                self.promoted.iter().map(|each| each.element.array),
            ),
            listed(
                schedule,
                "private",
                self.private.iter().map(|each| each.array),
            ),
            listed(
                schedule,
                "atomic",
                atomic.map(|reference| reference.element.array),
            ),
            listed(
                schedule,
                "adds up partial results",
                partials.map(|partials| partials.array),
            ),
        ]
        .concat()
    }
}

/// The loads before a stage, and the stores after it. The tiles are numbered as `promoted` is, from `first`.
pub fn transfers(
    promoted: &[Promoted],
    first: usize,
    stage: usize,
) -> Result<(Code<Step>, Code<Step>)> {
    let (mut loads, mut stores) = (Vec::new(), Vec::new());
    for (tile, own) in (first..).zip(promoted) {
        if own.loaded && own.born == stage {
            loads.push(Step::Load(tile, own.users.clone()));
        }
        if let Some(mut surely) = own.stored.clone().filter(|_| own.dies == stage) {
            if let Some(perhaps) = &own.perhaps_stored {
                surely = surely.subtract(perhaps)?;
                stores.push(Step::StoreIfWritten(tile, perhaps.clone()));
            }
            stores.push(Step::Store(tile, surely));
        }
    }
    Ok((sequence(loads), sequence(stores)))
}

/// How `lanes` threads share the terms of a reduction along `dim`.
pub fn cyclic(
    schedule: &FlatSchedule,
    statement: StmtId,
    dim: u32,
    lanes: i64,
    target: Target,
) -> Result<Cyclic> {
    let scheduled = &schedule.statements[&statement];
    let run = vector_run(schedule, &Vec::from_iter(scheduled.operands()), dim, target);
    let extent = scheduled.times.static_extent(dim)?;
    let has = |terms: i64| lanes >= WARP && extent.is_none_or(|all| all >= terms * lanes);
    let (run, most) = (
        if has(run) { run } else { 1 },
        target.config.loads_in_flight,
    );
    // Shared memory and a host loop's short sums are no matter of latency.
    let streams = !schedule.is_restricted && has(run * most);
    Ok(Cyclic {
        dim,
        run,
        in_flight: if streams { most } else { 1 },
        blocks: None,
    })
}

/// What the lanes of a reduction add up.
pub enum Terms<'t> {
    /// The statement's own, in these loops.
    Own(&'t [u32], Cyclic),
    /// The partial results of an earlier kernel: where each is, and the first and last of them.
    Chunks(Element, (Expr, Expr)),
}

/// A new tile, and the steps that leave in its first lane the total of `terms`.
pub fn accumulate(
    plan: &mut KernelPlan,
    forall: &mut Forall,
    statement: StmtId,
    terms: Terms,
) -> Result<(usize, Code<Step>)> {
    let schedule = plan.schedule.clone();
    let (write, operator) = schedule.statements[&statement].update()?;
    let accumulator = &schedule.statements[&statement].references[write].element;
    let tile = forall.add_tile(accumulator, &forall.point_dims.clone(), true);
    let add = match terms {
        Terms::Own(loops, cyclic) => {
            let partial = Some(Partial {
                tile,
                read: write,
                write,
            });
            let nest = Nest {
                partial,
                ..Nest::new(&[statement], loops)
            };
            Compute {
                method: Method::Cyclic(cyclic),
                ..Compute::of([nest])
            }
            .into()
        }
        Terms::Chunks(from, chunks) => Step::Gather(Box::new(Gather {
            statement,
            tile,
            from,
            chunks,
        })),
    };
    let steps = [Step::Reset(tile, Some(operator)), add].into_iter();
    Ok((
        tile,
        sequence(steps.chain(over_lanes(plan, forall, statement, tile)?)),
    ))
}

/// The steps that combine a tile of partial results over a point's lanes, into the first.
pub fn over_lanes(
    plan: &mut KernelPlan,
    forall: &Forall,
    statement: StmtId,
    tile: usize,
) -> Result<Vec<Step>> {
    let (lanes, (_, operator)) = (
        forall.layout.lanes,
        plan.schedule.statements[&statement].update()?,
    );
    let mut steps =
        Vec::from_iter((lanes > 1).then(|| Step::ReduceLanes(tile, operator, lanes.min(WARP))));
    if lanes > WARP {
        let buffer = plan.add_buffer(SharedBuffer::Partials {
            like: forall.registers[tile].element.array,
            len: lanes / WARP,
        });
        steps.extend([
            Step::Publish { tile, buffer },
            Step::ReduceWarps {
                tile,
                operator,
                buffer,
            },
        ]);
    }
    Ok(steps)
}

/// `32x8`
pub fn by(sizes: impl IntoIterator<Item = i64>) -> String {
    Vec::from_iter(sizes.into_iter().map(|size| size.to_string())).join("x")
}

/// `; place: A, B`, or nothing if there are no `arrays`.
pub fn listed(
    schedule: &FlatSchedule,
    place: &str,
    arrays: impl IntoIterator<Item = ArrayId>,
) -> String {
    let name = |array| &schedule.scop.arrays[schedule.arrays.element_of(array).0].name;
    let mut names = Vec::from_iter(arrays.into_iter().map(name));
    names.dedup();
    if names.is_empty() {
        String::new()
    } else {
        format!("; {place}: {}", tuple(names))
    }
}

/// The arrays that `plan` has in shared memory, as [`listed`] gives them.
pub fn shared_arrays(plan: &KernelPlan) -> String {
    let buffers = plan
        .buffers
        .iter()
        .filter(|buffer| !matches!(buffer, SharedBuffer::Partials { .. }));
    listed(&plan.schedule, "shared", buffers.map(SharedBuffer::array))
}

/// `tiles of 128x64, 8x4 per thread`
pub fn tiles_and_points(tilings: &[Tiling], layout: &ThreadLayout) -> String {
    let owned = by(layout.axes.iter().map(|axis| axis.owned()));
    format!(
        "tiles of {}, {owned} per thread",
        by(tilings.iter().map(|tiling| tiling.size))
    )
}
