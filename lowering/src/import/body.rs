//! Builds the body of a statement.

use super::expr::join;
use super::operations::{self, as_memory_op};
use super::source::{Access, Source};
use super::statements::Statement;
use super::tree::{Instances, Space};
use polyacc_dialects::affine::{self, Expr, Map, Operator};
use polyacc_dialects::prelude::*;
use std::collections::HashMap;

/// The names of isl tuples.
#[derive(Default)]
pub(super) struct Names<'c> {
    /// For each of [`Source::arrays`].
    pub arrays: Vec<String>,
    /// For each value that goes through a temporary.
    pub spilled: HashMap<Value<'c>, String>,
}

/// The element type of a temporary for values of type `ty`.
pub(super) fn stored_type<'c>(b: Builder<'c>, ty: Type<'c>) -> Type<'c> {
    operations::padded_width(ty).map_or(ty, |width| b.int_type(width))
}

/// Builds `statement` in the block of `b`. What `source` hoists must have been moved.
pub(super) fn fill<'c>(
    b: Builder<'c>,
    source: &Source<'c>,
    statement: &Statement<'c>,
    names: &Names<'c>,
    space: &Space,
    instances: &Instances<'_, 'c>,
) {
    let tuple = instances.tuple();
    let relation = |element: String| space.union([format!("{tuple} -> {element}")]);
    let temporary = |value| relation(format!("{}[]", names.spilled[&value]));
    let mut body = Body {
        source,
        relation: &|access| {
            let (array, subscripts) = (&names.arrays[access.array], &access.subscripts);
            relation(format!("{array}[{}]", join(subscripts, ", ")))
        },
        values: ValueMap::default(),
        known: Vec::new(),
    };
    body.values
        .insert_all(&instances.segment.iterators, &b.block().arguments());

    for &value in &statement.fetched {
        let stored = b.read(&temporary(value), stored_type(b, value.ty()));
        body.values.insert(value, b.int_cast(stored, value.ty()));
    }
    for unit in &statement.units {
        let op = source.units[*unit].op;
        let b = b.at(op.location());
        body.op(b, op);
        if statement.roots.binary_search(unit).is_ok() {
            for result in op
                .results()
                .into_iter()
                .filter(|r| names.spilled.contains_key(r))
            {
                let stored = b.int_cast(body.values.lookup(result), stored_type(b, result.ty()));
                b.write(stored, &temporary(result));
            }
        }
    }

    // An `scf.if` brings along the arithmetic of its subscripts, which relations have replaced.
    let built: Vec<_> = b.block().ops().into_iter().flat_map(Op::walk).collect();
    for op in built.into_iter().rev() {
        if operations::is_arithmetic(op) && !op.is_used() {
            op.erase();
        }
    }
}

struct Body<'a, 'c> {
    source: &'a Source<'c>,
    relation: &'a dyn Fn(&Access) -> String,
    values: ValueMap<'c>,
    /// The elements whose value the statement has at hand, having read or written them.
    known: Vec<(&'a Access, Value<'c>)>,
}

impl<'c> Body<'_, 'c> {
    fn op(&mut self, b: Builder<'c>, op: Op<'c>) {
        let operands = self.values.lookup_all(&op.operands());
        if let Some(memory_op) = as_memory_op(op) {
            match memory_op.stored {
                Some(value) => self.store(b, op, self.values.lookup(value)),
                None => self.load(b, op),
            }
        } else if op.is("scf.if") {
            self.branch(b, op, operands[0]);
        } else if op.is("affine.if") {
            self.branch(b, op, condition(b, op, &operands));
        } else if op.is("scf.yield") || op.is("affine.yield") {
            b.scf_yield(&operands);
        } else if operations::is_affine_arithmetic(op) {
            self.values.insert(op.result(0), extremum(b, op, &operands));
        } else if operations::is_arithmetic(op) {
            b.clone_op(op, &mut self.values);
        }
        // What is left allocates or frees a temporary.
    }

    fn load(&mut self, b: Builder<'c>, op: Op<'c>) {
        let access = &self.source.accesses[&op];
        let known = self.known.iter().find(|(known, _)| *known == access);
        let value = known.map(|&(_, value)| value).unwrap_or_else(|| {
            let value = b.read(&(self.relation)(access), op.result(0).ty());
            self.known.push((access, value));
            value
        });
        self.values.insert(op.result(0), value);
    }

    fn store(&mut self, b: Builder<'c>, op: Op<'c>, value: Value<'c>) {
        let access = &self.source.accesses[&op];
        b.write(value, &(self.relation)(access));
        self.known.retain(|(known, _)| are_disjoint(known, access));
        self.known.push((access, value));
    }

    fn branch(&mut self, b: Builder<'c>, op: Op<'c>, condition: Value<'c>) {
        let types: Vec<_> = op.results().into_iter().map(Value::ty).collect();
        let copy = b
            .op("scf.if")
            .operands(&[condition])
            .results(&types)
            .regions(2)
            .build();
        let before = self.known.clone();
        let mut after = before.clone();
        for (region, block) in op.blocks().into_iter().enumerate() {
            let inside = b.in_block(copy.append_block(region, &[]));
            self.known.clone_from(&before);
            for nested in block.ops() {
                self.op(inside.at(nested.location()), nested);
            }
            after.retain(|entry| self.known.contains(entry));
        }
        self.known = after;
        self.values.insert_all(&op.results(), &copy.results());
    }
}

/// Whether two accesses of one instance surely reach different elements.
fn are_disjoint(one: &Access, other: &Access) -> bool {
    let mut pairs = one.subscripts.iter().zip(&other.subscripts);
    one.array != other.array
        || pairs.any(|(a, b)| {
            a.clone()
                .plus(-1, b)
                .and_then(|gap| gap.as_constant())
                .is_some_and(|gap| gap != 0)
        })
}

/// The condition of an `affine.if`, in `arith`.
fn condition<'c>(b: Builder<'c>, op: Op<'c>, operands: &[Value<'c>]) -> Value<'c> {
    let set = op
        .attr("condition")
        .and_then(affine::constraints)
        .unwrap_or_default();
    let tests = set.iter().map(|constraint| {
        let predicate = if constraint.is_equality {
            Compare::Eq
        } else {
            Compare::Sge
        };
        b.cmpi(
            predicate,
            expand(b, &constraint.expr, operands),
            b.const_index(0),
        )
    });
    tests
        .reduce(|all, test| b.andi(all, test))
        .unwrap_or_else(|| b.const_bool(true))
}

/// The result of an `affine.apply`, `affine.min` or `affine.max`, in `arith`.
fn extremum<'c>(b: Builder<'c>, op: Op<'c>, operands: &[Value<'c>]) -> Value<'c> {
    let map = op
        .attr("map")
        .and_then(Map::read)
        .expect("the verifier requires a map");
    let pick = if op.is("affine.min") {
        Builder::minsi
    } else {
        Builder::maxsi
    };
    let results = map.results.iter().map(|expr| expand(b, expr, operands));
    results
        .reduce(|best, next| pick(b, best, next))
        .expect("the verifier requires a result")
}

/// An affine expression in `arith`. Its divisors are positive.
fn expand<'c>(b: Builder<'c>, expr: &Expr, operands: &[Value<'c>]) -> Value<'c> {
    let (operator, left, right) = match expr {
        Expr::Constant(value) => return b.const_index(*value),
        Expr::Input(position) => return operands[*position],
        Expr::Binary(operator, left, right) => (
            operator,
            expand(b, left, operands),
            expand(b, right, operands),
        ),
    };
    // `divsi` rounds towards zero, and `remsi` has the sign of the dividend.
    let if_remainder = |sign, correction| {
        let (remainder, zero) = (b.remsi(left, right), b.const_index(0));
        (
            remainder,
            b.select(b.cmpi(sign, remainder, zero), correction, zero),
        )
    };
    match operator {
        Operator::Add => b.addi(left, right),
        Operator::Mul => b.muli(left, right),
        Operator::FloorDiv => b.subi(
            b.divsi(left, right),
            if_remainder(Compare::Slt, b.const_index(1)).1,
        ),
        Operator::CeilDiv => b.addi(
            b.divsi(left, right),
            if_remainder(Compare::Sgt, b.const_index(1)).1,
        ),
        Operator::Mod => {
            let (remainder, correction) = if_remainder(Compare::Slt, right);
            b.addi(remainder, correction)
        }
    }
}
