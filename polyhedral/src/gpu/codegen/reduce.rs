//! The code of reductions that several threads share.

use super::forall::{Generator, Pointwise, is_among_first};
use super::resources::global;
use super::{Operation, leaf};
use crate::analysis::flat::pin;
use crate::code::{
    Address, Bindings, Code, Cond, Expr, Place, Register, Var, counted, from_isl, guarded,
};
use crate::gpu::plan::{Compute, Cyclic, Gather};
use crate::gpu::target::{WARP, vector_width};
use crate::isl::{Result, Set};
use crate::reduction::Operator;
use crate::scop::{AccessKind, StmtId};

/// `into = into operator from`
pub fn combine(operator: Operator, into: Register, from: Register) -> Code<Operation> {
    leaf(Operation::Combine {
        operator,
        into: Place::Register(into),
        from,
    })
}

impl Generator<'_, '_> {
    /// Leaves in `own` its combination over the lanes whose numbers differ by a multiple of `stride` below `end`.
    pub fn butterfly(
        &mut self,
        own: Register,
        operator: Operator,
        stride: i64,
        end: i64,
    ) -> Code<Operation> {
        let other = self.resources.like(own);
        let round = |bit: u32| {
            let exchange = Operation::Exchange {
                into: other,
                from: own,
                mask: 1 << bit,
            };
            [leaf(exchange), combine(operator, own, other)].concat()
        };
        (stride.ilog2()..end.ilog2()).flat_map(round).collect()
    }

    /// Each lane accumulates its terms.
    pub fn cyclic(
        &mut self,
        compute: &Compute,
        Cyclic {
            dim,
            run,
            in_flight,
            blocks,
        }: Cyclic,
    ) -> Result<Code<Operation>> {
        let (schedule, forall, nest) = (self.schedule, self.forall, &compute.nests[0]);
        let times = schedule.times(nest.statements.iter().copied())?;
        let outer = blocks.filter(|&(own, _)| own != dim);
        let outer_dims = Vec::from_iter(outer.map(|(own, _)| own));
        let dealt = [&outer_dims[..], &[dim]].concat();
        let lane_range = pin(
            &schedule.hull(&times, &forall.point_dims, &dealt)?,
            &outer_dims,
        )?;
        // A run may stick out at either end.
        let known = if run * in_flight == 1 {
            pin(&lane_range, &[dim])?
        } else {
            lane_range.clone()
        };
        let code = self.point_code(
            compute,
            nest,
            &dealt,
            &known.params()?.intersect(&forall.context)?,
        )?;
        let (lane, lanes) = (forall.layout.lane(), forall.layout.lanes);
        let (start, step) = match blocks {
            Some((own, count)) if own == dim => {
                (Expr::from(Var::Tile(dim)) * lanes + lane, lanes * count)
            }
            _ => (lane, lanes),
        };
        let (turn, later) = (Expr::from(Var::Step(dim)), Var::Step(schedule.dims));
        let mut terms_of = |number: Expr| {
            let terms = (0..run).flat_map(|offset| {
                let term = [(Var::Time(dim), number.clone() * run + offset)];
                self.at_point((compute, nest), &code, 0, &term.into())
            });
            Code::from_iter(terms)
        };
        let all =
            Code::from_iter((0..in_flight).flat_map(|ahead| terms_of(turn.clone() + ahead * step)));
        let mut body = terms_of(if in_flight > 1 {
            later.into()
        } else {
            turn.clone()
        });
        if run > 1 {
            body = self.resources.merge_accesses(body);
        }
        if in_flight > 1 {
            let one_by_one = counted(
                later,
                (turn.clone(), turn + (in_flight - 1) * step),
                step,
                body,
            );
            body = self.resources.at_once(&all, one_by_one, 0);
        }

        // Every `step`-th run of `range` along `dim`, from the `start`-th.
        let deal = |range: &Set, var: Var, dim: u32, run: i64, (start, step): (Expr, i64), body| {
            let (low, high) = from_isl::bounds(range, dim)?;
            let [low, high] =
                [low, high].map(|bound| bound.substitute(&self.points[0]).floor_div(run));
            let exists = from_isl::condition(&range.params()?, &forall.context)?;
            Ok(guarded(
                exists.substitute(&self.points[0]),
                counted(var, (low + start, high), step, body),
            ))
        };
        let code = deal(
            &lane_range,
            Var::Step(dim),
            dim,
            run,
            (start, step * in_flight),
            body,
        );
        let Some((dim, count)) = outer else {
            return code;
        };
        let range = schedule.hull(&times, &forall.point_dims, &[dim])?;
        deal(
            &range,
            Var::Time(dim),
            dim,
            1,
            (Var::Tile(dim).into(), count),
            code?,
        )
    }

    fn has_terms(&self, statement: StmtId) -> Result<Cond> {
        let times = &self.schedule.statements[&statement].times;
        self.schedule
            .condition(times, &self.forall.point_dims, &self.forall.context)
    }

    pub fn gather(&mut self, gather: &Gather) -> Result<Code<Operation>> {
        let (layout, has_terms) = (&self.forall.layout, self.has_terms(gather.statement)?);
        let (_, operator) = self.schedule.statements[&gather.statement].update()?;
        let mut code = Vec::new();
        for (at, total) in &self.tiles[gather.tile].values {
            let term = self.resources.like(*total);
            let load = leaf(Operation::Load(vec![term], global(&gather.from, at)));
            let range = (
                gather.chunks.0.substitute(at) + layout.lane(),
                gather.chunks.1.substitute(at),
            );
            let body = [load, combine(operator, *total, term)].concat();
            code.extend(guarded(
                has_terms.substitute(at),
                counted(Var::Step(0), range, layout.lanes, body),
            ));
        }
        Ok(code)
    }

    /// Where a lane has several values, each exchange halves them, so that all together take few more
    /// shuffles than one. They must be neighbours along the last axis.
    pub fn reduce_lanes(
        &mut self,
        tile: usize,
        operator: Operator,
        mut lanes: i64,
    ) -> Code<Operation> {
        let (thread, mut code) = (Expr::from(Var::Thread), Vec::new());
        if self.forall.is_replicated {
            let values = self.tiles[tile].values.clone().into_iter();
            return values
                .flat_map(|(_, own)| self.butterfly(own, operator, 1, lanes))
                .collect();
        }
        let values = std::mem::take(&mut self.tiles[tile].values);
        let (mut kept, (mut at, total)) = (&values[..], values[0].clone());
        while kept.len() > 1 {
            let sent;
            (kept, sent) = kept.split_at(kept.len() / 2);
            lanes /= 2;
            let pairs = || kept.iter().zip(sent).map(|(kept, sent)| (kept.1, sent.1));
            let swaps = pairs().flat_map(|(kept, sent)| leaf(Operation::Swap(kept, sent)));
            code.extend(guarded(
                Cond::Equal(thread.floor_div(lanes).modulo(2), 1.into()),
                swaps.collect(),
            ));
            for (kept, sent) in pairs() {
                code.extend(leaf(Operation::Exchange {
                    into: sent,
                    from: sent,
                    mask: lanes as u32,
                }));
                code.extend(combine(operator, kept, sent));
            }
        }
        code.extend(self.butterfly(total, operator, 1, lanes));
        if let Some(axis) = self.forall.layout.axes.last() {
            let which = thread.floor_div(lanes).modulo(values.len() as i64);
            at.entry(Var::Time(axis.dim))
                .and_modify(|first| *first = first.clone() + which);
        }
        self.tiles[tile].values = vec![(at, total)];
        self.tiles[tile].is_owner = Cond::Equal(thread.modulo(lanes), 0.into());
        code
    }

    /// A row's lanes are the threads of the first axis.
    pub fn rescale(&mut self, tiles: [usize; 3], operator: Operator) -> Code<Operation> {
        let (lanes, mut code) = (self.forall.layout.axes[0].threads, Vec::new());
        for row in 0..self.tiles[tiles[0]].values.len() {
            let [maximum, partial, factor] = tiles.map(|tile| self.tiles[tile].values[row].1);
            code.extend(self.butterfly(partial, operator, 1, lanes));
            code.extend(leaf(Operation::Move(factor, maximum)));
            code.extend(combine(operator, maximum, partial));
            code.extend(leaf(Operation::Rescale { factor, maximum }));
        }
        code
    }

    /// An operation on each register of one tile, and the other's for the same point.
    pub fn pairwise(
        &self,
        tiles: [usize; 2],
        operation: fn(Register, Register) -> Code<Operation>,
    ) -> Code<Operation> {
        let [own, other] = tiles.map(|tile| &self.tiles[tile].of_point);
        let is_new = |&point: &usize| !own[..point].contains(&own[point]);
        (0..own.len())
            .filter(is_new)
            .flat_map(|point| operation(own[point], other[point]))
            .collect()
    }

    /// The threads that share a row of a buffer of partial results: a warp, or those along a narrower tile.
    fn warp(&self) -> i64 {
        match &self.forall.layout.axes[..] {
            [first, ..] if self.forall.layout.lanes == 1 => first.threads,
            _ => WARP,
        }
    }

    fn warps(&self) -> i64 {
        self.forall.layout.threads() / self.warp()
    }

    /// The buffer has a row for each warp, with a value for each point of the first axis, or else one.
    pub fn publish(&mut self, tile: usize, buffer: usize) -> Code<Operation> {
        let (layout, own) = (&self.forall.layout, &self.tiles[tile]);
        let columns = self.resources.plan.length(buffer) / self.warps();
        let row = Address::Shared(
            buffer,
            Expr::from(Var::Thread).floor_div(self.warp()) * columns,
        );
        let width = layout
            .run()
            .min(vector_width(self.resources.bytes_at(&row)) as usize);
        let stores = own.values.chunks(width).flat_map(|run| {
            let column = layout
                .axes
                .first()
                .map(|axis| &run[0].0[&Var::Time(axis.dim)] - &axis.origin());
            let offset =
                row.indices()[0].clone() + column.filter(|_| columns > 1).unwrap_or_default();
            leaf(Operation::Store(
                run.iter().map(|&(_, each)| each).collect(),
                Address::Shared(buffer, offset),
            ))
        });
        guarded(own.is_owner.clone(), stores.collect())
    }

    pub fn reduce_warps(
        &mut self,
        tile: usize,
        operator: Operator,
        buffer: usize,
    ) -> Code<Operation> {
        let (layout, warps, thread) = (&self.forall.layout, self.warps(), Expr::from(Var::Thread));
        let (columns, first) = (
            self.resources.plan.length(buffer) / warps,
            self.tiles[tile].values[0].1,
        );
        let load =
            |into, offset| leaf(Operation::Load(vec![into], Address::Shared(buffer, offset)));
        if columns == 1 {
            self.tiles[tile].is_owner = Cond::TRUE;
            return [
                load(first, thread.modulo(warps)),
                self.butterfly(first, operator, 1, warps),
            ]
            .concat();
        }
        // A thread for each column.
        let (mut code, mut values, axis) = (Vec::new(), Vec::new(), &layout.axes[0]);
        for offset in (0..columns).step_by(layout.threads() as usize) {
            let (column, [total, part]) = (
                thread.clone() + offset,
                [(); 2].map(|()| self.resources.like(first)),
            );
            code.extend(load(total, column.clone()));
            for warp in 1..warps {
                code.extend(
                    [
                        load(part, column.clone() + warp * columns),
                        combine(operator, total, part),
                    ]
                    .concat(),
                );
            }
            values.push((
                Bindings::from([(Var::Time(axis.dim), axis.origin() + column)]),
                total,
            ));
        }
        self.tiles[tile].values = values;
        self.tiles[tile].is_owner = is_among_first(columns, layout.threads());
        guarded(self.tiles[tile].is_owner.clone(), code)
    }

    pub fn update(&self, statement: StmtId, tile: usize) -> Result<Pointwise<'static>> {
        let (has_terms, scheduled) = (
            self.has_terms(statement)?,
            &self.schedule.statements[&statement],
        );
        let (write, operator) = scheduled.update()?;
        let write = scheduled.references[write].clone();
        Ok(Box::new(move |own, points| {
            let update = |point: usize| {
                let (at, from) = (&own.points[point], own.tiles[tile].of_point[point]);
                let into = own.place(&write, &[], point, at);
                own.resources.updates_shared |= matches!(into, Place::Memory(Address::Shared(..)));
                let operation = match write.kind {
                    AccessKind::MayWrite => Operation::CombineIfChanged {
                        operator,
                        into,
                        from,
                    },
                    _ => Operation::Combine {
                        operator,
                        into,
                        from,
                    },
                };
                guarded(has_terms.substitute(at), leaf(operation))
            };
            points.flat_map(update).collect()
        }))
    }
}
