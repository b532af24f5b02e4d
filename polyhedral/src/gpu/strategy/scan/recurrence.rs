//! Recognises a scan: a loop in which one running value is all that an iteration hands to the next.

use crate::analysis::all;
use crate::analysis::flat::{FlatSchedule, ScheduledStmt};
use crate::analysis::reference::Reference;
use crate::code::{Expr, Var};
use crate::gpu::partition::{Region, Stage};
use crate::isl::{Map, Result, tuple};
use crate::scop::{StmtId, Update};

/// The running value is in an accumulator, or else in the element that the last iteration wrote.
#[derive(Clone, Copy)]
pub struct Recurrence {
    /// Its position in the region.
    pub stage: usize,
    /// The loop.
    pub dim: u32,
    pub statement: StmtId,
    pub update: Update,
}

impl Recurrence {
    /// The first one in `region` that may have more than `shortest` iterations.
    pub fn find(schedule: &FlatSchedule, region: &Region, shortest: i64) -> Result<Option<Self>> {
        for (position, stage) in region
            .stages
            .iter()
            .enumerate()
            .filter(|(_, stage)| !stage.commutes)
        {
            for (&statement, &dim) in stage
                .statements
                .iter()
                .flat_map(|id| stage.loops.first().map(|dim| (id, dim)))
            {
                for &update in &schedule.scop.statements[statement.0].updates {
                    let found = Self {
                        stage: position,
                        dim,
                        statement,
                        update,
                    };
                    let is_long = schedule.statements[&statement]
                        .times
                        .static_extent(dim)?
                        .is_none_or(|all| all > shortest);
                    if is_long && found.is_scan(schedule, region, stage)? {
                        return Ok(Some(found));
                    }
                }
            }
        }
        Ok(None)
    }

    /// Its read and its write.
    pub fn references<'s>(&self, schedule: &'s FlatSchedule) -> [&'s Reference; 2] {
        [self.update.read, self.update.write]
            .map(|position| &schedule.statements[&self.statement].references[position])
    }

    /// What the update reads besides the running value.
    pub fn terms<'s>(&self, schedule: &'s FlatSchedule) -> impl Iterator<Item = &'s Reference> {
        let [read, _] = self.references(schedule);
        let all = schedule.statements[&self.statement].references.iter();
        all.filter(move |r| !r.kind.writes() && r.element != read.element)
    }

    fn is_scan(&self, schedule: &FlatSchedule, region: &Region, stage: &Stage) -> Result<bool> {
        let ([read, write], rows) = (self.references(schedule), region.point_dims());
        let point = [&rows[..], &[self.dim]].concat();
        let before =
            write
                .element
                .at(&[(Var::Time(self.dim), Expr::from(Var::Time(self.dim)) + -1)].into());
        let references = || schedule.references(stage.statements.iter().copied());
        let is_second_write = |r: &Reference| {
            r.kind.writes() && r.element.array == write.element.array && !std::ptr::eq(r, write)
        };
        let at_most_once = |id: &StmtId| {
            schedule.statements[id]
                .time
                .apply_range(&schedule.projection(&point)?)?
                .is_injective()
        };
        let own = &schedule.statements[&self.statement].references;
        let is_running = |r: &Reference| r.element == read.element;
        let reads = own.iter().filter(|r| !r.kind.writes() && is_running(r));
        if before != read.element.subscripts
            || reads.count() != self.update.times_read
            || !read.element.is_fixed_by(&point)
            || references().any(is_second_write)
            || !all(&stage.statements, at_most_once)?
        {
            return Ok(false);
        }
        // With gaps, an iteration would read an element that is not the last one's.
        let has_accumulator = read.element.is_fixed_by(&rows);
        if !has_accumulator
            && (stage.statements.len() > 1
                || !schedule.statements[&self.statement].times.is_solid()?)
        {
            return Ok(false);
        }

        let [same_row, same_point] = [&rows, &point].map(|dims| {
            schedule
                .projection(dims)
                .and_then(|of| of.apply_range(&of.reverse()?))
        });
        let (same_row, same_point) = (same_row?, same_point?);
        let meetings = |one: &Reference, other: &Reference| -> Result<Map> {
            one.touches
                .apply_range(&other.touches.reverse()?)?
                .intersect(&same_row)
        };
        all(references().filter(|r| r.kind.writes()), |written| {
            all(
                references().filter(|r| r.element.array == written.element.array),
                |other| {
                    let pairs = meetings(written, other)?;
                    if is_running(written) || is_running(other) {
                        return Ok(std::ptr::eq(written, write) && is_running(other)
                            || pairs.is_empty()?);
                    }
                    // The terms are read before anything is written.
                    let position = |wanted| own.iter().position(|each| std::ptr::eq(each, wanted));
                    let is_term = !other.kind.writes() && position(other).is_some();
                    let is_late = is_term && position(written) < position(other);
                    Ok(pairs.is_subset(&same_point)? && (!is_late || pairs.is_empty()?))
                },
            )
        })
    }

    /// `schedule` with the loop counted so that tiles start at aligned addresses: those of the terms, which
    /// may be read twice, or else those of the results.
    pub fn aligned<'a>(
        &self,
        schedule: &FlatSchedule<'a>,
        region: &Region,
    ) -> Result<Option<FlatSchedule<'a>>> {
        let (stage, var) = (&region.stages[self.stage], Var::Time(self.dim));
        let writes = schedule
            .references(stage.statements.iter().copied())
            .filter(|r| r.kind.writes());
        let counter = self.terms(schedule).chain(writes).find_map(|access| {
            let (last, sign) = (
                access.element.subscripts.last()?,
                access.element.stride(self.dim).filter(|s| s.abs() == 1)?,
            );
            let is_own = last
                .variables()
                .into_iter()
                .all(|each| each == var || matches!(each, Var::Param(_)));
            is_own.then(|| last.clone() * sign + sign.min(0))
        });
        let Some((text, counter)) = counter
            .filter(|new| *new != var.into())
            .and_then(|new| Some((new.to_isl()?, new)))
        else {
            return Ok(None);
        };
        let inputs = Vec::from_iter((0..schedule.dims).map(|dim| Var::Time(dim).to_string()));
        let mut outputs = inputs.clone();
        outputs[self.dim as usize] = text;
        let parameters = tuple(counter.variables().into_iter().filter(|&each| each != var));
        let shift = Map::parse(&format!(
            "[{parameters}] -> {{ [{}] -> [{}] }}",
            tuple(inputs),
            tuple(outputs)
        ))?;
        let mut shifted = schedule.clone();
        for &id in &stage.statements {
            let time = schedule.statements[&id].time.apply_range(&shift)?;
            shifted.statements.insert(
                id,
                ScheduledStmt::new(&schedule.scop.statements[id.0], time)?,
            );
        }
        Ok(Some(shifted))
    }
}
