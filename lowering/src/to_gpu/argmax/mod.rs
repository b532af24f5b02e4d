//! Argmax and argmin as reductions.
//!
//! Only two iterations can decide the result of such a loop: one with the best term, and the first with a
//! NaN. Plain reductions find those, and the source's own body then runs on them, so that its ties, its NaNs
//! and its starting values all count as they did.

mod keys;
mod recognise;

use super::device::{REWRITTEN_BY, copy_of, retire};
use crate::options::{FloatMode, Options};
use crate::reduce;
use crate::schedule::mark_reduction;
use crate::scop::{Model, accessed_type, products};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::gpu::Strategy;
use polyacc_polyhedral::tree::TreeError;
use polyacc_polyhedral::{InnermostLoop, Operator, Order, StmtId};
use recognise::{Body, Search};
use std::cmp::Ordering;

/// A thread is as quick on a shorter loop, in one pass.
const SHORTEST: i64 = 256;

/// A copy of `model` in which the first such loop is replaced, if it has one.
pub(super) fn as_reductions<'c>(
    context: &'c Context,
    model: &Model<'c>,
    options: &Options,
) -> Option<Op<'c>> {
    if options.disabled.contains(&Strategy::Reduction) {
        return None;
    }
    (0..model.statements.len()).map(StmtId).find_map(|id| {
        let statement = model.statements[id.0];
        let reads_a_result = |op: &Op| {
            op.operands()
                .iter()
                .any(|own| own.defining_op().is_some_and(|own| own.is("polyacc.read")))
        };
        let mut comparisons = statement
            .body()
            .ops()
            .into_iter()
            .filter(|op| op.name().starts_with("arith.cmp"));
        comparisons.find(reads_a_result)?;
        let found = InnermostLoop::starting_with(&model.scop, id, SHORTEST).ok()??;
        let body = Body::new(model, &found)?;
        let search = body.search()?;
        // The best of +0 and -0 may be either.
        if search.term.ty().is_float() && options.fp == FloatMode::Strict {
            return None;
        }
        let copy = copy_of(context, model);
        let mut writer = Writer {
            builder: Builder::at_end(context, copy.body(), statement.location()),
            model,
            found: &found,
            body: &body,
            search,
            names: Vec::new(),
        };
        let written = writer.write(copy);
        written.inspect_err(|_| copy.erase()).ok().map(|()| copy)
    })
}

/// A temporary with a cell for each run of the loop, and how it is reduced.
struct Total<'c> {
    name: String,
    ty: Type<'c>,
    operator: Operator,
}

struct Writer<'w, 'c> {
    builder: Builder<'c>,
    model: &'w Model<'c>,
    found: &'w InnermostLoop<'w>,
    body: &'w Body<'w, 'c>,
    search: Search<'c>,
    /// The new statements, in order.
    names: Vec<String>,
}

type Result<T> = std::result::Result<T, TreeError>;

impl<'c> Writer<'_, 'c> {
    fn write(&mut self, copy: Op<'c>) -> Result<()> {
        match self
            .found
            .reaching(keys::POSITIONS)?
            .filter(|_| self.search.has_keys())
        {
            Some(too_far) => {
                self.builder
                    .forbid(&too_far.to_text()?, "a position takes more than 32 bits");
                self.by_keys()?;
            }
            None => self.in_passes()?,
        }
        // One kernel then starts all the totals.
        self.names.sort_by_key(|name| !name.contains("_start"));
        let order = self.found.replaced_by(&self.names)?.to_text()?;
        copy.set_attr("source_order", self.builder.string_attr(&order));
        (self.found.statements.iter()).try_for_each(|&id| {
            Ok(retire(
                self.builder,
                copy,
                self.model,
                id,
                "done by reductions",
            )?)
        })
    }

    /// A reduction for the first NaN, one for the best term, and one for its position.
    fn in_passes(&mut self) -> Result<()> {
        let Search {
            term,
            better,
            is_unsigned,
            keeps_last,
            nan_wins,
        } = self.search;
        let (ty, index) = (term.ty(), self.builder.int_type(64));
        let order = match (ty.is_float(), is_unsigned) {
            (true, _) => Order::NanWins,
            (_, true) => Order::Unsigned,
            _ => Order::Signed,
        };
        let extreme = |is_greatest, order| {
            if is_greatest {
                Operator::Max(order)
            } else {
                Operator::Min(order)
            }
        };
        let mut nan = None;
        if nan_wins.is_some() {
            let first = self.total("nan", index, Operator::Min(Order::Signed))?;
            self.reduce(&first, |_, inside, term, counter| {
                Ok((is_nan(inside, term), counter))
            })?;
            nan = Some(first);
        }
        // A NaN that leaves the position alone ends the search.
        let end = nan.as_ref().filter(|_| nan_wins == Some(false));
        let counts = |own: &Self, inside: Builder<'c>, holds, counter| {
            let Some(end) = end else {
                return Result::Ok(holds);
            };
            Ok(inside.andi(
                holds,
                inside.cmpi(Compare::Slt, counter, own.read(inside, end)?),
            ))
        };
        let best = self.total("best", ty, extreme(better == Ordering::Greater, order))?;
        self.reduce(&best, |own, inside, term, counter| {
            Ok((
                counts(own, inside, is_equal(inside, term, term), counter)?,
                term,
            ))
        })?;
        let at = self.total("at", index, extreme(keeps_last, Order::Signed))?;
        self.reduce(&at, |own, inside, term, counter| {
            let is_best = is_equal(inside, term, own.read(inside, &best)?);
            Ok((counts(own, inside, is_best, counter)?, counter))
        })?;

        let inside = self.statement("decide", true)?;
        let replay = |position: &Total<'c>, term| {
            let (counter, none) = (
                self.read(inside, position)?,
                reduce::identity(inside, position.operator, index),
            );
            self.replay(
                inside,
                inside.cmpi(Compare::Ne, counter, none),
                counter,
                term,
            )
        };
        replay(&at, self.read(inside, &best)?)?;
        if let Some(nan) = &nan {
            replay(nan, inside.const_float(ty, f64::NAN))?;
        }
        Ok(())
    }

    fn name(&self, suffix: &str) -> String {
        let first = &self.model.scop.statements[self.found.statements[0].0];
        self.model
            .scop
            .unused_name(&format!("{}_{suffix}", first.name))
    }

    /// Starts the next statement, and returns a builder in it.
    fn statement(&mut self, suffix: &str, runs_once: bool) -> Result<Builder<'c>> {
        let (name, depth) = (
            self.name(suffix),
            self.body.statements[0].body().arguments().len(),
        );
        let op = (self.builder).stmt(
            &name,
            &self.found.domain(&name, runs_once)?.to_text()?,
            depth,
        );
        op.set_attr(REWRITTEN_BY, self.builder.string_attr("argmax"));
        self.names.push(name);
        Ok(self.builder.in_block(op.body()))
    }

    fn current(&self) -> &str {
        &self.names[self.names.len() - 1]
    }

    fn read(&self, inside: Builder<'c>, total: &Total<'c>) -> Result<Value<'c>> {
        Ok(inside.read(&self.found.cell(self.current(), &total.name)?, total.ty))
    }

    /// Declares it, and starts it at the operator's identity.
    fn total(&mut self, suffix: &str, ty: Type<'c>, operator: Operator) -> Result<Total<'c>> {
        let name = self.name(suffix);
        let inside = self.statement(&format!("{suffix}_start"), true)?;
        self.builder
            .temporary(&name, inside.block().arguments().len() - 1, ty);
        inside.write(
            reduce::identity(inside, operator, ty),
            &self.found.cell(self.current(), &name)?,
        );
        Ok(Total { name, ty, operator })
    }

    /// `candidate` gets an iteration's term and counter. It says whether that counts for `total`, and with what value.
    fn reduce(
        &mut self,
        total: &Total<'c>,
        candidate: impl Fn(&Self, Builder<'c>, Value<'c>, Value<'c>) -> Result<(Value<'c>, Value<'c>)>,
    ) -> Result<()> {
        let suffix = total
            .name
            .rsplit('_')
            .find(|part| !part.is_empty())
            .unwrap_or_default();
        let inside = self.statement(&format!("{suffix}_search"), false)?;
        let (first, counters) = (self.body.statements[0], inside.block().arguments());
        let mut values = ValueMap::default();
        values.insert_all(&first.body().arguments(), &counters);
        for op in products::slice(first, &[self.search.term]) {
            match op.is("polyacc.read") {
                true => values.insert(
                    op.result(0),
                    inside.read(&self.relation(op)?, accessed_type(op)),
                ),
                false => drop(inside.clone_op(op, &mut values)),
            }
        }
        let counter = inside.int_cast(counters[counters.len() - 1], inside.int_type(64));
        let (counts, value) = candidate(self, inside, values.lookup(self.search.term), counter)?;
        let value = inside.select(
            counts,
            value,
            reduce::identity(inside, total.operator, total.ty),
        );
        let combined = reduce::combine(inside, total.operator, self.read(inside, total)?, value);
        inside.write(combined, &self.found.cell(self.current(), &total.name)?);
        let statement = inside.block().parent().expect("it is in a statement");
        mark_reduction(inside, statement, FloatMode::Reorder);
        Ok(())
    }

    /// That of one of the source's accesses, for the current statement.
    fn relation(&self, access: Op<'c>) -> Result<String> {
        Ok(self
            .body
            .function(access)
            .for_statement(self.current())?
            .to_text()?)
    }

    /// Runs the source's body on `term`, in the iteration `counter`, if one `is_found`.
    fn replay(
        &self,
        outside: Builder<'c>,
        is_found: Value<'c>,
        counter: Value<'c>,
        term: Value<'c>,
    ) -> Result<()> {
        let mut counters = outside.block().arguments();
        counters.pop();
        counters.push(outside.int_cast(counter, outside.index_type()));
        outside.if_then(is_found, |inside| {
            let (mut values, mut outcome) = (ValueMap::default(), Ok(()));
            let mut rewrite = |here: Builder<'c>, op: Op<'c>, values: &mut ValueMap<'c>| {
                let results = op.results();
                let is_unknown = |own: &Value<'c>| {
                    let mut statements = self.body.statements.iter();
                    values.get(*own).is_none()
                        && statements.any(|&statement| own.is_defined_in(statement))
                };
                if matches!(results[..], [only] if self.body.same_value(only, self.search.term)) {
                    values.insert(results[0], term);
                } else if self.body.result(op).is_some() {
                    let relation = self.relation(op).unwrap_or_else(|error| {
                        outcome = Err(error);
                        String::new()
                    });
                    match results[..] {
                        [result] => values.insert(result, here.read(&relation, result.ty())),
                        _ => drop(here.write(values.lookup(op.operand(0)), &relation)),
                    }
                } else {
                    // What the term was made of is left out.
                    return op.is("polyacc.read") || op.operands().iter().any(is_unknown);
                }
                true
            };
            for statement in &self.body.statements {
                values.insert_all(&statement.body().arguments(), &counters);
                for op in statement.body().ops() {
                    inside.clone_with(op, &mut values, &mut rewrite);
                }
            }
            outcome
        })
    }
}

fn is_equal<'c>(builder: Builder<'c>, one: Value<'c>, other: Value<'c>) -> Value<'c> {
    match one.ty().is_float() {
        true => builder.cmpf(FloatCompare::Oeq, one, other),
        false => builder.cmpi(Compare::Eq, one, other),
    }
}

fn is_nan<'c>(builder: Builder<'c>, value: Value<'c>) -> Value<'c> {
    builder.xori(is_equal(builder, value, value), builder.const_bool(true))
}
