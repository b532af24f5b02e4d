//! One pass over a matrix whose column sums need its row sums, as in `Aᵀ f(A x)`.
//!
//! A block holds a whole row in registers: it sums the row, finishes what follows from that, and adds the
//! row's terms to its partial column sums.

use std::rc::Rc;

use super::{Pass, sums_of};
use crate::analysis::flat::{FlatSchedule, Tiling, first_inner};
use crate::analysis::reference::Element;
use crate::code::{Code, Var};
use crate::gpu::config::Config;
use crate::gpu::partition::{Item, Partials, Region, Site, promotable};
use crate::gpu::plan::{
    Axis, Compute, Forall, KernelPlan, Nest, Partial, Step, ThreadLayout, for_loop, sequence,
};
use crate::gpu::strategy::forall::{listed, over_lanes, transfers};
use crate::gpu::strategy::reduction::lanes_for_sectors;
use crate::gpu::strategy::{Candidate, Part, Strategy};
use crate::gpu::target::{Target, WARP, power_of_two, vector_width};
use crate::isl::Result;
use crate::scop::StmtId;

pub struct WholeRows;

/// A region with a point for each row, and a sum down the columns that reads its results.
struct Pair<'a> {
    /// Its last two dimensions are the matrix's row and column.
    schedule: FlatSchedule<'a>,
    region: Region,
    matrix: Element,
    /// The position of the item that the column sum is in, its stage, and its statement.
    sum: (usize, usize, StmtId),
}

impl Strategy for WholeRows {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let budget = site.schedule.budget.for_all_of(site.schedule.scop);
        budget.spend("matrix passes", || {
            for first in 0..site.items.len().saturating_sub(1) {
                if let Some(pair) = Pair::find(site, first)? {
                    return Ok(Vec::from_iter(pair.candidate(site, first, target)?));
                }
            }
            Ok(Vec::new())
        })
    }

    fn variations(&self, _: &Site, _: &Candidate, config: &Config) -> Vec<Config> {
        config.varied(&[32], 0, |own, rows| own.whole_rows = rows)
    }
}

impl<'a> Pair<'a> {
    fn find(site: &Site<'a>, first: usize) -> Result<Option<Self>> {
        let (schedule, host) = (&site.schedule, &site.host[..]);
        let (row, later) = (first_inner(host), first + 1..site.items.len());
        let is_of_rows =
            |own: &&Region| own.parallel.len() == 1 && own.depth() == 2 && !own.has_partials();
        let Some(region) = site.items[first].region().filter(is_of_rows) else {
            return Ok(None);
        };
        let sums = sums_of(schedule, region)?;
        let looped = region.stages.iter().filter(|stage| !stage.loops.is_empty());
        if sums.len() < looped.count() || sums.iter().any(|&(_, _, along)| along == row) {
            return Ok(None);
        }
        for position in later.take(2) {
            let Some(other) = site.items[position].region() else {
                break;
            };
            let between = Vec::from_iter(
                site.items[first + 1..position]
                    .iter()
                    .flat_map(Item::statements),
            );
            for (stage, pass, along) in sums_of(schedule, other)? {
                let is_from = |statements: &[StmtId]| {
                    pass.operands()
                        .any(|own| schedule.writes(statements.to_vec(), own.array))
                };
                if along == row
                    && is_from(&Vec::from_iter(region.statements()))
                    && !is_from(&between)
                    && let Some(pair) =
                        Self::new(schedule, region, &sums, (position, stage, &pass))?
                {
                    return Ok(Some(pair));
                }
            }
        }
        Ok(None)
    }

    /// `None` unless all the sums read one element of the matrix, and the column sum only its own row's results.
    fn new(
        schedule: &FlatSchedule<'a>,
        region: &Region,
        sums: &[(usize, Pass<'a>, u32)],
        (position, stage, last): (usize, usize, &Pass<'a>),
    ) -> Result<Option<Self>> {
        let (row, column) = (first_inner(&region.host), first_inner(&region.host) + 1);
        let place = |pass: &Pass, dims: &[u32]| {
            (pass.schedule.statements[&pass.statement].time)
                .apply_range(&pass.schedule.projection(dims)?)
        };
        let point = |id| {
            (schedule.statements[&id].time).apply_range(&schedule.projection(&region.parallel)?)
        };
        let rows = point(sums[0].1.statement)?
            .reverse()?
            .apply_range(&place(&sums[0].1, &[row])?)?
            .extended()?;
        let mut times = vec![(last.statement, place(last, &[row, column])?)];
        for id in region.statements() {
            let own = point(id)?.apply_range(&rows)?;
            if !own.is_single_valued()? || !point(id)?.domain()?.is_subset(&own.domain()?)? {
                return Ok(None);
            }
            times.push(
                match sums.iter().find(|(_, pass, _)| pass.statement == id) {
                    Some((_, pass, _)) => (id, own.flat_range_product(&place(pass, &[column])?)?),
                    None => (id, own),
                },
            );
        }
        let Some(schedule) = schedule.rebased(&region.host, times)? else {
            return Ok(None);
        };
        let operands = |id| schedule.statements[&id].operands().map(|own| &own.element);
        let is_own = |element: &Element| {
            let mut all = schedule.references(region.statements());
            !schedule.writes(region.statements(), element.array)
                || !element.depends_on(column)
                    && all.all(|own| own.element.array != element.array || own.element == *element)
        };
        let matrix = operands(last.statement)
            .find(|&own| {
                own.array == last.matrix && operands(sums[0].1.statement).any(|other| other == own)
            })
            .filter(|_| operands(last.statement).all(is_own));
        let Some(matrix) = matrix.cloned() else {
            return Ok(None);
        };
        let mut region = Region {
            parallel: vec![row],
            ..region.clone()
        };
        region
            .stages
            .iter_mut()
            .for_each(|stage| stage.loops.fill(column));
        Ok(Some(Self {
            schedule,
            region,
            matrix,
            sum: (position, stage, last.statement),
        }))
    }

    /// Rows that prove too long for a block's registers, or too short for its threads, are left to the other strategies.
    fn candidate(
        mut self,
        site: &Site<'a>,
        first: usize,
        target: Target,
    ) -> Result<Option<Candidate<'a>>> {
        let (host, (last, stage, statement)) = (&site.host[..], self.sum);
        let Some(columns) = self.columns(target)? else {
            return Ok(None);
        };
        let (times, width) = (
            self.schedule.times(self.schedule.ids())?,
            columns.tiling().size,
        );
        let outside = [format!("(x{0} < 0 or x{0} >= {width})", columns.dim)];
        let when = |bounds: &[String]| {
            times
                .intersect(&self.schedule.constrained(&[], bounds)?)?
                .params()
        };
        let long = when(&[format!("x{} >= {}", columns.dim, width / 4)])?;
        let short = self.schedule.statements[&statement]
            .times
            .params()?
            .subtract(&long)?;
        let others = short.union(&when(&outside)?)?.coalesce()?;
        let fitting = others.universe()?.subtract(&others)?.coalesce()?;
        self.schedule = self.schedule.for_parameters(&fitting)?;
        if self.schedule.statements[&statement].times.is_empty()? {
            return Ok(None);
        }
        let mut partials = Partials::new(
            &self.schedule,
            statement,
            host,
            first_inner(host),
            target.config.whole_rows,
        )?;
        partials.lanes = Some(lanes_for_sectors(
            self.schedule.arrays.element_bytes(partials.array),
        ));
        let plan = self.plan(columns, &partials, target)?;
        let (mut left, mut items) = (
            site.schedule.for_parameters(&fitting)?,
            site.items[first + 1..=last].to_vec(),
        );
        if let Some(Item::Kernel(region)) = items.last_mut() {
            partials.replace(&mut region.stages[stage], &mut left);
        }
        let some = |items: &[Item]| (!items.is_empty()).then(|| Box::new(site.with(items)));
        let mut parts = Vec::from_iter(some(&site.items[..first]).map(Part::Rest));
        parts.extend([plan.into(), Part::Rest(Site::new(left, host, items).into())]);
        if !others.is_empty()? {
            let items = site.items[first..=last].to_vec();
            parts.push(Part::Rest(
                Site::new(site.schedule.for_parameters(&others)?, host, items).into(),
            ));
        }
        parts.extend(some(&site.items[last + 1..]).map(Part::Site));
        Ok(Some(parts))
    }

    /// How a block's threads share a row, unless it is known to be too long.
    fn columns(&self, Target { config, .. }: Target) -> Result<Option<Axis>> {
        let (dim, bytes) = (
            first_inner(&self.region.host) + 1,
            self.schedule.arrays.element_bytes(self.matrix.array),
        );
        let (run, most) = (
            vector_width(bytes).min(config.pass_run),
            config.whole_row_vectors,
        );
        let known = self
            .schedule
            .times(self.schedule.ids())?
            .static_range(dim)?;
        let vectors = known.map_or(config.threads * most, |(_, high)| high / run + 1);
        let threads = match vectors > config.threads * most {
            true => 2 * config.threads,
            false => power_of_two(vectors / 2, config.threads).max(WARP),
        };
        let repeats = (vectors + threads - 1) / threads;
        Ok((1..=most).contains(&repeats).then(|| Axis {
            run,
            repeats,
            start: Some(0.into()),
            ..Axis::one_point_each(dim, threads)
        }))
    }

    fn plan(&self, columns: Axis, partials: &Partials, target: Target) -> Result<KernelPlan<'a>> {
        let (schedule, region, (_, _, last)) =
            (Rc::new(self.schedule.clone()), &self.region, self.sum);
        let (host, column, threads) = (&region.host[..], columns.dim, columns.threads);
        let rows = Tiling {
            dim: first_inner(host),
            size: target.config.whole_rows,
        };
        let with = |dims: &[u32]| [host, dims].concat();
        let mut plan = KernelPlan::new(&schedule, host, schedule.ids(), threads)?.tiled(&[rows])?;
        let mut along = Forall::new(
            ThreadLayout::new(vec![columns]),
            with(&[rows.dim, column]),
            &plan.context,
        );
        along.unroll = along.layout.points().len();
        let layout = ThreadLayout {
            lanes: threads,
            axes: Vec::new(),
        };
        let mut across = Forall::new(layout, with(&[rows.dim]), &plan.context);

        // A row's sums come first among the tiles of both.
        let looped = region.stages.iter().filter(|stage| !stage.loops.is_empty());
        let sums = Vec::from_iter(looped.map(|stage| stage.statements[0]));
        let (mut before, mut first) = (Vec::new(), Vec::new());
        for &id in &sums {
            let (write, operator) = schedule.statements[&id].update()?;
            let tile = along.add_tile(
                &schedule.statements[&id].references[write].element,
                &with(&[rows.dim]),
                true,
            );
            first.extend([Step::Reset(tile, Some(operator)), self.terms(id, tile)?]);
        }
        let matrix = along.add_tile(&self.matrix, &with(&[rows.dim, column]), false);
        first.splice(..0, [Step::Reset(matrix, None), Step::LoadAll(matrix)]);
        let operands = sums
            .iter()
            .chain([&last])
            .flat_map(|id| schedule.statements[id].operands());
        for element in operands.map(|own| &own.element) {
            let is_vector = element.depends_on(column) && !element.depends_on(rows.dim);
            if is_vector && along.registers.iter().all(|tile| tile.element != *element) {
                let tile = along.add_tile(element, &with(&[column]), false);
                before.extend([Step::Reset(tile, None), Step::LoadAll(tile)]);
            }
        }
        let (scheduled, mut second) = (&schedule.statements[&last], Vec::new());
        for element in scheduled.operands().map(|own| &own.element) {
            if element.depends_on(rows.dim)
                && !element.depends_on(column)
                && along
                    .registers
                    .iter()
                    .all(|tile| tile.is_partial || tile.element != *element)
            {
                let tile = along.add_tile(element, &with(&[rows.dim]), false);
                second.extend([
                    Step::Reset(tile, None),
                    Step::Load(tile, scheduled.times.clone()),
                ]);
            }
        }
        let chunk = Var::Tile(rows.dim).into();
        let (write, operator) = scheduled.update()?;
        let total = along.add_tile(
            &partials.element(&scheduled.references[write].element, chunk),
            &with(&[column]),
            true,
        );
        before.push(Step::Reset(total, Some(operator)));
        let after = Step::Store(total, scheduled.times.intersect(&schedule.tile([rows])?)?);
        for (number, tile) in along.registers.iter_mut().enumerate() {
            tile.carried = Some(number);
        }
        across.registers = along.registers[..sums.len()].to_vec();
        across.steps = self.row_steps(&mut plan, &mut across)?;

        let on_columns = |steps: Vec<Step>| -> Step {
            let steps = sequence(steps);
            Forall {
                steps,
                ..along.clone()
            }
            .into()
        };
        let body = [
            on_columns(first),
            across.into(),
            on_columns([second, vec![self.terms(last, total)?]].concat()),
        ];
        let each_row = for_loop(
            Var::Time(rows.dim),
            (rows.origin(), rows.end()),
            sequence(body),
        );
        plan.steps = [
            sequence([on_columns(before)]),
            each_row,
            sequence([on_columns(vec![after])]),
        ]
        .concat();
        plan.description = format!(
            "pass over {}: {} whole rows of up to {}{}",
            schedule.scop.arrays[self.matrix.array.0].name,
            rows.size,
            along.layout.axes[0].tiling().size,
            listed(&schedule, "partial sums", [partials.array])
        );
        Ok(plan)
    }

    /// Adds the terms of a sum to a tile.
    fn terms(&self, id: StmtId, tile: usize) -> Result<Step> {
        let (write, _) = self.schedule.statements[&id].update()?;
        let partial = Some(Partial {
            tile,
            read: write,
            write,
        });
        Ok(Compute::of([Nest {
            partial,
            ..Nest::new(&[id], &[])
        }])
        .into())
    }

    /// The stages of the region, once the lanes have their parts of its sums.
    fn row_steps(&self, plan: &mut KernelPlan, forall: &mut Forall) -> Result<Code<Step>> {
        let mut promoted = promotable(&self.schedule, &self.region)?;
        promoted.retain(|own| own.born < own.dies && own.stored.is_some());
        let (first, mut steps, mut sums) = (forall.registers.len(), Vec::new(), 0..);
        for own in &promoted {
            let tile = forall.add_tile(&own.element, &forall.point_dims.clone(), false);
            steps.extend(sequence([Step::Reset(tile, None)]));
        }
        for (index, stage) in self.region.stages.iter().enumerate() {
            let (id, (loads, stores)) = (stage.statements[0], transfers(&promoted, first, index)?);
            let (early, own) = match stage.loops.first().and_then(|_| sums.next()) {
                Some(tile) => (over_lanes(plan, forall, id, tile)?, Step::Update(id, tile)),
                None => (
                    Vec::new(),
                    Compute::of([Nest::new(&stage.statements, &[])]).into(),
                ),
            };
            steps.extend([sequence(early), loads, sequence([own]), stores].concat());
        }
        Ok(steps)
    }
}
