//! The code of a pass over a matrix.

use std::collections::BTreeMap;

use super::frame::{Frame, Geometry, allocated, barrier, global, grid, instance, leaf};
use super::team::butterfly;
use super::together::together;
use crate::code::{Bindings, Code, Cond, Expr, Var, counted, guarded};
use crate::gpu::panel::{Panel, REPEATS, ROWS_PER_WARP, Sum, WARPS};
use crate::gpu::plan::listed;
use crate::gpu::program::{Address, Kernel, Operation, Place, Register};
use crate::gpu::reference::Element;
use crate::gpu::shape::{WARP, vector_width};
use crate::isl::{Result, Set};

/// The rows that a warp has in flight.
const ROWS: i64 = 4;

struct Writer<'a> {
    panel: &'a Panel<'a>,
    frame: Frame<'a>,
    context: Set,
    /// The thread's columns.
    columns: Vec<Expr>,
    /// The first of the rows in flight.
    row: Expr,
}

pub(in crate::gpu) fn panel(panel: &Panel) -> Result<Kernel> {
    let (timeline, row, column, run) = (&panel.timeline, panel.row(), panel.column(), panel.run());
    let times = timeline.times(timeline.ids())?;
    let (grid, context) = grid(timeline, &times, &panel.host, &[column, row])?;
    let busy = timeline.condition(
        &times.intersect(&timeline.tile([row, column])?)?,
        &panel.host,
        &context,
    )?;
    let (thread, var) = (Expr::from(Var::Thread), Var::Step(0));
    let first = column.origin() + thread.modulo(WARP) * run;
    let mut writer = Writer {
        panel,
        frame: Frame::new(timeline.target),
        context,
        columns: (0..run * REPEATS)
            .map(|owned| first.clone() + (owned / run * WARP * run + owned % run))
            .collect(),
        row: row.origin() + thread.floor_div(WARP) * ROWS_PER_WARP + Expr::from(var) * ROWS,
    };

    let (mut before, mut inside, mut after_rows, mut after) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut sums = Vec::new();
    for sum in panel.members.iter().map(|member| member.sum.as_ref()) {
        sums.push(Vec::new());
        let Some(sum) = sum else { continue };
        let is_of_rows = sum.along == column.dim;
        let count = if is_of_rows {
            ROWS as usize
        } else {
            writer.columns.len()
        };
        let registers = writer.frame.fresh(sum.partials.array, count);
        let reset = registers
            .iter()
            .flat_map(|&each| leaf(Operation::Identity(each, sum.partials.operator)));
        if is_of_rows {
            inside.extend(reset);
            after_rows.extend(writer.row_totals(sum, &registers)?);
        } else {
            before.extend(reset);
            after.extend(writer.column_totals(sum, &registers)?);
        }
        sums.splice(sums.len() - 1.., [registers]);
    }
    let vectors = writer.vectors(&mut before);
    inside.extend(writer.elements(&sums, &vectors)?);
    let rows = counted(
        var,
        (0.into(), (ROWS_PER_WARP / ROWS - 1).into()),
        1,
        [inside, after_rows].concat(),
    );

    let summed = panel
        .members
        .iter()
        .filter_map(|member| Some(member.sum.as_ref()?.partials.array));
    let name = &timeline.scop.arrays[panel.matrix.0].name;
    let strategy = format!(
        "pass over {name}: panels of {}x{}{}",
        column.size,
        row.size,
        listed(timeline, "partial sums", summed)
    );
    let geometry = Geometry {
        grid,
        threads: WARPS * WARP,
    };
    Ok(writer.frame.finish(
        timeline,
        timeline.ids(),
        strategy,
        geometry,
        guarded(busy, [before, rows, after].concat()),
    ))
}

impl<'a> Writer<'a> {
    fn at(&self, row: Expr, column: Expr) -> Bindings {
        [
            (Var::Time(self.panel.row().dim), row),
            (Var::Time(self.panel.column().dim), column),
        ]
        .into()
    }

    /// Adds to `code` the loads of the operands that are the same in every row, and returns each one's
    /// register for each column.
    fn vectors(&mut self, code: &mut Code<Operation>) -> Vec<(&'a Element, Vec<Register>)> {
        let (panel, timeline) = (self.panel, &self.panel.timeline);
        let mut found = Vec::<(&Element, Vec<Register>)>::new();
        for reference in timeline
            .statements
            .values()
            .flat_map(|timed| timed.operands())
        {
            let element = &reference.element;
            let is_vector =
                element.depends_on(panel.column().dim) && !element.depends_on(panel.row().dim);
            if !is_vector
                || timeline.writes(timeline.ids(), element.array)
                || found.iter().any(|(known, _)| *known == element)
            {
                continue;
            }
            let registers = self.frame.fresh(element.array, self.columns.len());
            let subscripts = |column: &Expr| element.at(&self.at(0.into(), column.clone()));
            let width = panel
                .run()
                .min(vector_width(timeline.element_bytes(element.array)));
            let is_wide = element.stride(panel.column().dim) == Some(1)
                && subscripts(&self.columns[0])
                    .last()
                    .is_some_and(|last| last.is_multiple_of(width));
            let width = if is_wide { width as usize } else { 1 };
            for (run, columns) in registers.chunks(width).zip(self.columns.chunks(width)) {
                let subscripts = subscripts(&columns[0]);
                let load = leaf(Operation::Load(
                    run.to_vec(),
                    Address::Global(element.array, subscripts.clone()),
                ));
                code.extend(guarded(allocated(element.array, &subscripts), load));
            }
            found.push((element, registers));
        }
        found
    }

    /// Runs the members on the rows in flight. `sums` has the registers of each member.
    fn elements(
        &mut self,
        sums: &[Vec<Register>],
        vectors: &[(&Element, Vec<Register>)],
    ) -> Result<Code<Operation>> {
        let (panel, timeline) = (self.panel, &self.panel.timeline);
        let dims = [&panel.host[..], &[panel.row().dim, panel.column().dim]].concat();
        let mut guards = BTreeMap::new();
        for (&id, timed) in &timeline.statements {
            guards.insert(id, timeline.condition(&timed.times, &dims, &self.context)?);
        }
        let mut code = Vec::new();
        for (row, column) in (0..ROWS as usize)
            .flat_map(|row| (0..self.columns.len()).map(move |column| (row, column)))
        {
            let at = self.at(self.row.clone() + row as i64, self.columns[column].clone());
            for (member, registers) in panel.members.iter().zip(sums) {
                let accumulator = timeline.statements[&member.statement].accumulator();
                let locate = |element: &Element| match (&member.sum, accumulator) {
                    (Some(sum), Some((own, _))) if own == element => Some(
                        registers[if sum.along == panel.row().dim {
                            column
                        } else {
                            row
                        }],
                    ),
                    _ => vectors
                        .iter()
                        .find(|(known, _)| *known == element)
                        .map(|(_, registers)| registers[column]),
                };
                let instance = instance(timeline, member.statement, &at, |element| {
                    locate(element).map(Place::Register)
                });
                code.extend(guarded(
                    guards[&member.statement].substitute(&at),
                    leaf(Operation::Compute(instance)),
                ));
            }
        }
        Ok(together(&mut self.frame, timeline, code))
    }

    /// Stores the block's partial sum for the row or column at `at`, if that has any term.
    fn publish(&self, sum: &Sum, total: Register, at: &Bindings) -> Result<Code<Operation>> {
        let (panel, timeline) = (self.panel, &self.panel.timeline);
        let timed = &timeline.statements[&sum.partials.statement];
        let kept = panel.row().dim + panel.column().dim - sum.along;
        let span = if kept == panel.row().dim {
            panel.column()
        } else {
            panel.row()
        };
        let in_chunk = timed.times.intersect(&timeline.tile([span])?)?;
        let has_terms = timeline.condition(
            &in_chunk,
            &[&panel.host[..], &[kept]].concat(),
            &self.context,
        )?;
        let stores = timed.accumulator().map(|(accumulator, _)| {
            let partial = sum
                .partials
                .element(accumulator, Var::Tile(sum.along).into());
            leaf(Operation::Store(vec![total], global(&partial, at)))
        });
        Ok(guarded(
            has_terms.substitute(at),
            stores.unwrap_or_default(),
        ))
    }

    /// Sums each row over the warp. Each exchange halves the rows that a lane has, so that all rows
    /// together take few more shuffles than one.
    fn row_totals(&mut self, sum: &Sum, registers: &[Register]) -> Result<Code<Operation>> {
        let (operator, other) = (sum.partials.operator, self.frame.like(registers[0]));
        let (thread, mut code) = (Expr::from(Var::Thread), Vec::new());
        let (mut rows, mut lanes) = (registers, WARP);
        while rows.len() > 1 {
            let sent;
            (rows, sent) = rows.split_at(rows.len() / 2);
            lanes /= 2;
            let swaps = rows
                .iter()
                .zip(sent)
                .flat_map(|(&kept, &sent)| leaf(Operation::Swap(kept, sent)));
            code.extend(guarded(
                Cond::Equal(thread.floor_div(lanes).modulo(2), 1.into()),
                swaps.collect(),
            ));
            for (&kept, &sent) in rows.iter().zip(sent) {
                code.extend(leaf(Operation::Exchange {
                    into: other,
                    from: sent,
                    mask: lanes as u32,
                }));
                code.extend(leaf(Operation::Combine {
                    operator,
                    into: Place::Register(kept),
                    from: other,
                }));
            }
        }
        code.extend(butterfly(rows[0], other, operator, lanes));
        let at = self.at(
            self.row.clone() + thread.floor_div(lanes).modulo(ROWS),
            0.into(),
        );
        code.extend(guarded(
            Cond::Equal(thread.modulo(lanes), 0.into()),
            self.publish(sum, rows[0], &at)?,
        ));
        Ok(code)
    }

    /// Sums each column over the block's warps, through shared memory.
    fn column_totals(&mut self, sum: &Sum, registers: &[Register]) -> Result<Code<Operation>> {
        let (span, operator, array) = (
            self.panel.column(),
            sum.partials.operator,
            sum.partials.array,
        );
        let (buffer, var) = (self.frame.buffer(array, WARPS * span.size), Var::Step(0));
        let width =
            self.panel
                .run()
                .min(vector_width(self.panel.timeline.element_bytes(array))) as usize;
        let mut code = Vec::new();
        for (run, columns) in registers.chunks(width).zip(self.columns.chunks(width)) {
            let offset = Expr::from(Var::Thread).floor_div(WARP) * span.size
                + (&columns[0] - &span.origin());
            code.extend(leaf(Operation::Store(
                run.to_vec(),
                Address::Shared(buffer, offset),
            )));
        }
        let parts = self.frame.fresh(array, WARPS as usize);
        let mut total = Vec::new();
        for (warp, &part) in (0..).zip(&parts) {
            total.extend(leaf(Operation::Load(
                vec![part],
                Address::Shared(buffer, Expr::from(var) + warp * span.size),
            )));
            if warp > 0 {
                total.extend(leaf(Operation::Combine {
                    operator,
                    into: Place::Register(parts[0]),
                    from: part,
                }));
            }
        }
        total.extend(self.publish(sum, parts[0], &self.at(0.into(), span.origin() + var))?);
        let columns = counted(
            var,
            (Var::Thread.into(), (span.size - 1).into()),
            WARPS * WARP,
            total,
        );
        Ok([code, barrier(), columns].concat())
    }
}
