//! The plans of a scan.

use std::rc::Rc;

use super::Recurrence;
use crate::analysis::arrays::Scratch;
use crate::analysis::flat::{FlatSchedule, Tiling, range};
use crate::analysis::reference::{Element, by_coalescing};
use crate::code::{Code, Expr, Var, from_isl, guarded};
use crate::gpu::partition::{Region, Stage, promotable};
use crate::gpu::plan::{
    Axis, Compute, Forall, KernelPlan, Nest, Partial, SharedBuffer, Step, ThreadLayout, for_loop,
    sequence,
};
use crate::gpu::strategy::coalescing::vector_run;
use crate::gpu::strategy::forall::{Mapping, transfers};
use crate::gpu::target::{MAX_THREADS, SECTOR_BYTES, Target, WARP, power_of_two};
use crate::isl::{Result, Set};

pub struct Kernels<'k, 'a> {
    schedule: &'k Rc<FlatSchedule<'a>>,
    /// What sets the first value.
    prologue: Region,
    /// Its one stage is the scan.
    region: Region,
    recurrence: Recurrence,
    target: Target<'k>,
    /// `{ [t] }`: when the scan runs.
    times: Set,
    /// The rows, and last the loop.
    layout: ThreadLayout,
}

impl<'k, 'a> Kernels<'k, 'a> {
    pub fn new(
        schedule: &'k Rc<FlatSchedule<'a>>,
        prologue: Region,
        region: Region,
        recurrence: Recurrence,
        target: Target<'k>,
    ) -> Result<Self> {
        let (times, dim, config) = (
            schedule.times(region.statements())?,
            recurrence.dim,
            target.config,
        );
        let [read, _] = recurrence.references(schedule);
        let references = Vec::from_iter(
            schedule
                .references(region.statements())
                .filter(|r| r.element != read.element),
        );
        let elements = Vec::from_iter(references.iter().map(|reference| (&reference.element, 0)));
        let dims = by_coalescing(&[&region.parallel[..], &[dim]].concat(), &elements);
        let mut axes = Vec::from_iter(
            dims.iter()
                .filter(|&&own| own != dim)
                .map(|&own| Axis::one_point_each(own, 1)),
        );
        let mut run = vector_run(schedule, &references, dim, target);
        if dims[0] != dim {
            // Neighbouring lanes take a sector's worth of columns.
            let sector =
                (SECTOR_BYTES / schedule.arrays.element_bytes(read.element.array)).min(WARP / 4);
            (axes[0].threads, run) = (
                power_of_two(times.static_extent(dims[0])?.unwrap_or(sector), sector),
                config.max_run,
            );
        }
        let columns = axes.first().map_or(1, |axis| axis.threads);
        let useful = times
            .static_extent(dim)?
            .map_or(config.threads, |length| (length / run * columns).max(WARP));
        let threads = power_of_two(useful, config.threads.min(MAX_THREADS / columns));
        axes.push(Axis {
            run,
            ..Axis::one_point_each(dim, threads / columns)
        });
        Ok(Self {
            schedule,
            prologue,
            region,
            recurrence,
            target,
            times,
            layout: ThreadLayout::new(axes),
        })
    }

    pub fn is_along_rows(&self) -> bool {
        let mut references = self.schedule.references(self.region.statements());
        self.layout.threads() == self.layout.axes[self.rows().len()].threads
            && references.any(|r| matches!(r.element.stride(self.recurrence.dim), Some(1 | -1)))
    }

    fn rows(&self) -> &[Axis] {
        &self.layout.axes[..self.region.parallel.len()]
    }

    fn tiling(&self) -> Tiling {
        self.layout.axes[self.rows().len()].tiling()
    }

    fn plan(
        &self,
        with_prologue: bool,
        tilings: &[Tiling],
        layout: &ThreadLayout,
        what: &str,
    ) -> Result<(KernelPlan<'a>, Forall)> {
        let prologue = self.prologue.statements().filter(|_| with_prologue);
        let statements = prologue.chain(self.region.statements()).collect();
        let mut plan = KernelPlan::new(
            self.schedule,
            &self.region.host,
            statements,
            layout.threads(),
        )?
        .tiled(tilings)?;
        plan.description = format!("scan: {what}");
        let dims = [self.region.point_dims(), vec![self.recurrence.dim]].concat();
        let forall = Forall::new(layout.clone(), dims, &plan.context);
        Ok((plan, forall))
    }

    /// Replaces `tile` by its exclusive scan from `carry`, and adds its total to that.
    fn scan(&self, plan: &mut KernelPlan, tile: usize, carry: usize) -> Code<Step> {
        let (operator, [read, _]) = (
            self.recurrence.update.operator,
            self.recurrence.references(self.schedule),
        );
        let len = plan.threads / WARP * self.rows().first().map_or(1, |axis| axis.threads);
        let buffer = plan.add_buffer(SharedBuffer::Partials {
            like: read.element.array,
            len,
        });
        sequence([
            Step::ScanLanes {
                tile,
                operator,
                buffer,
            },
            Step::ScanWarps {
                tile,
                operator,
                buffer,
                carry,
            },
        ])
    }

    /// A tile with each point's term.
    fn terms(&self, forall: &mut Forall, is_partial: bool) -> (usize, Code<Step>) {
        let (
            Recurrence {
                statement, update, ..
            },
            [read, _],
        ) = (self.recurrence, self.recurrence.references(self.schedule));
        let tile = forall.add_tile(&read.element, &forall.point_dims.clone(), is_partial);
        let partial = Some(Partial {
            tile,
            read: update.read,
            write: update.write,
        });
        let compute = Compute::of([Nest {
            partial,
            ..Nest::new(&[statement], &[])
        }]);
        (
            tile,
            sequence([Step::Reset(tile, Some(update.operator)), compute.into()]),
        )
    }

    /// A tile for `carried`, and the steps that run the statements on one tile of points, from its value.
    fn statements(
        &self,
        plan: &mut KernelPlan,
        forall: &mut Forall,
        carried: &Element,
    ) -> Result<(usize, Code<Step>)> {
        let ([read, _], stage) = (
            self.recurrence.references(self.schedule),
            &self.region.stages[0],
        );
        let stages = vec![Stage {
            loops: stage.loops[1..].to_vec(),
            ..stage.clone()
        }];
        let points = Region {
            parallel: forall.point_dims[self.region.host.len()..].to_vec(),
            stages,
            ..self.region.clone()
        };
        let mut promoted = promotable(self.schedule, &points)?;
        promoted.retain(|own| own.element != read.element);
        let dims = forall.point_dims.clone();
        let resets = sequence(
            promoted
                .iter()
                .map(|own| Step::Reset(forall.add_tile(&own.element, &dims, false), None)),
        );
        let (loads, stores) = transfers(&promoted, 0, 0)?;
        let ((tile, terms), carry) = (
            self.terms(forall, false),
            forall.add_tile(carried, &self.region.point_dims(), true),
        );
        let compute = Compute::of([Nest::new(&stage.statements, &stage.loops[1..])]);
        Ok((
            carry,
            [
                resets,
                loads,
                terms,
                self.scan(plan, tile, carry),
                sequence([compute.into()]),
                stores,
            ]
            .concat(),
        ))
    }

    /// A block goes through each row of `times`, a tile of `layout` at a time. `body` gets the element that
    /// holds the first value, and returns its tile and the steps.
    fn through_rows(
        &self,
        times: &Set,
        mut layout: ThreadLayout,
        what: &str,
        body: impl FnOnce(&mut KernelPlan, &mut Forall, &Element) -> Result<(usize, Code<Step>)>,
    ) -> Result<KernelPlan<'a>> {
        let (dim, rows) = (self.recurrence.dim, ThreadLayout::new(self.rows().to_vec()));
        let size = layout.tilings()[rows.axes.len()].size;
        layout.axes[rows.axes.len()].start = Some(Expr::from(Var::Step(dim)) * size);
        let (mut plan, mut forall) = self.plan(true, &rows.tilings(), &layout, what)?;
        // The loop is over the box around the block's rows, and its bounds are arbitrary if they are empty.
        let in_block = times
            .remove_divs()?
            .intersect(&self.schedule.tile(rows.tilings())?)?;
        let is_busy = self
            .schedule
            .condition(&in_block, &self.region.host, &plan.context)?;
        let (low, high) = range(&in_block, &self.region.host, dim)?;
        let prologue =
            Mapping::new(&self.prologue, rows).forall(&mut plan, &forall.context, self.target)?;

        let ([read, write], fixed) = (
            self.recurrence.references(self.schedule),
            self.region.point_dims(),
        );
        let start = [(Var::Time(dim), range(&self.times, &fixed, dim)?.0)];
        let first = Element {
            subscripts: read.element.at(&start.into()),
            ..read.element.clone()
        };
        let (carry, steps) = body(&mut plan, &mut forall, &first)?;
        let updated = &self.schedule.statements[&self.recurrence.statement].times;
        let last = (write.element == first).then(|| Step::Store(carry, updated.clone()));
        forall.steps = [
            sequence([
                Step::Reset(carry, None),
                Step::Load(carry, self.times.clone()),
            ]),
            for_loop(
                Var::Step(dim),
                (low.floor_div(size), high.floor_div(size)),
                steps,
            ),
            sequence(last),
        ]
        .concat();
        plan.steps = [
            sequence([prologue.into()]),
            guarded(is_busy, sequence([forall.into()])),
        ]
        .concat();
        Ok(plan)
    }

    pub fn by_rows(&self) -> Result<KernelPlan<'a>> {
        let what = format!(
            "a block for each row, {} iterations at a time",
            self.tiling().size
        );
        self.through_rows(
            &self.times,
            self.layout.clone(),
            &what,
            |plan, forall, first| self.statements(plan, forall, first),
        )
    }

    /// The three kernels.
    pub fn tiled(&self) -> Result<[KernelPlan<'a>; 3]> {
        let (schedule, step, rows) = (self.schedule, self.tiling(), self.region.point_dims());
        let least = if self.is_along_rows() {
            self.target.config.scan_tile
        } else {
            0
        };
        let count = (least / step.size).max(1);
        let tiling = Tiling {
            size: count * step.size,
            ..step
        };
        let operator = self.recurrence.update.operator;
        let mut outputs = schedule.all_coordinates();
        outputs[tiling.dim as usize] = tiling.number();
        // `{ [t] }`, with the number of a tile in place of the loop.
        let tiles = self.times.apply(&schedule.function(&outputs)?)?;
        let total = self.scratch(&tiles)?;
        let own_total = Element {
            subscripts: total.at(&[(Var::Time(tiling.dim), Var::Tile(tiling.dim).into())].into()),
            ..total.clone()
        };
        let in_tile = self.times.intersect(&schedule.tile([tiling])?)?;
        // A block goes through its tile in `count` steps.
        let (mut moving, mut tilings) = (self.layout.clone(), self.layout.tilings());
        let counter = Var::Step(tiling.dim);
        moving.axes[self.rows().len()].start =
            Some(tiling.origin() + Expr::from(counter) * step.size);
        tilings[self.rows().len()] = tiling;
        let each_step = |steps| for_loop(counter, (0.into(), (count - 1).into()), steps);
        let each_tile = |what: &str| {
            self.plan(
                false,
                &tilings,
                &moving,
                &format!("{what} of {} iterations", tiling.size),
            )
        };

        let (mut first, mut forall) = each_tile("the total of each tile")?;
        let ((tile, terms), carry) = (
            self.terms(&mut forall, true),
            forall.add_tile(&own_total, &rows, true),
        );
        let (reset, store) = (
            Step::Reset(carry, Some(operator)),
            Step::Store(carry, in_tile.clone()),
        );
        forall.steps = [
            sequence([reset]),
            each_step([terms, self.scan(&mut first, tile, carry)].concat()),
            sequence([store]),
        ]
        .concat();
        first.steps = sequence([forall.into()]);

        let mut layout = self.layout.clone();
        let columns = layout.threads() / layout.axes[self.rows().len()].threads;
        layout.axes[self.rows().len()] = Axis {
            run: 2,
            ..Axis::one_point_each(tiling.dim, MAX_THREADS / columns / columns)
        };
        let second = self.through_rows(
            &tiles,
            layout,
            "one block scans the totals of a row",
            |plan, forall, first| {
                let (tile, carry) = (
                    forall.add_tile(&total, &forall.point_dims.clone(), true),
                    forall.add_tile(first, &rows, true),
                );
                let load = sequence([
                    Step::Reset(tile, Some(operator)),
                    Step::Load(tile, tiles.clone()),
                ]);
                Ok((
                    carry,
                    [
                        load,
                        self.scan(plan, tile, carry),
                        sequence([Step::Store(tile, tiles.clone())]),
                    ]
                    .concat(),
                ))
            },
        )?;

        let (mut third, mut forall) = each_tile("the results of each tile")?;
        let (carry, steps) = self.statements(&mut third, &mut forall, &own_total)?;
        forall.steps = [
            sequence([Step::Reset(carry, None), Step::Load(carry, in_tile)]),
            each_step(steps),
        ]
        .concat();
        third.steps = sequence([forall.into()]);
        Ok([first, second, third])
    }

    /// A new array with an element for each point of `tiles`.
    fn scratch(&self, tiles: &Set) -> Result<Element> {
        let mut dims = Vec::from_iter(self.layout.axes.iter().map(|axis| axis.dim));
        if !self.is_along_rows() {
            dims.rotate_left(1);
        }
        let (tiles, mut subscripts, mut extents) =
            (tiles.remove_divs()?.coalesce()?, Vec::new(), Vec::new());
        let exists = from_isl::condition(&tiles.params()?, &self.schedule.scop.context)?;
        for dim in dims {
            let (low, high) = range(&tiles, &[], dim)?;
            subscripts.push(&Expr::from(Var::Time(dim)) - &low);
            extents.push(Expr::select(exists.clone(), &high - &low + 1, 0.into()));
        }
        let like = self.recurrence.references(self.schedule)[0].element.array;
        Ok(Element {
            array: self.schedule.arrays.allocate(Scratch {
                like,
                extents,
                is_double_buffer: false,
            }),
            subscripts,
        })
    }
}
