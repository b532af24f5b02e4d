//! Copies of a statement's body in a kernel.

use super::integers::Scope;
use super::memory::Memory;
use crate::options::FloatMode;
use crate::scop::{accesses, indirect_dimensions, subscripts};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::code::{Expr, Var};
use polyacc_polyhedral::gpu::Place;

/// The values from above that `statements` use, in the order of their first use.
pub(super) fn captures<'c>(statements: impl IntoIterator<Item = Op<'c>>) -> Vec<Value<'c>> {
    let mut captured = Vec::new();
    for statement in statements {
        for value in statement.walk().into_iter().flat_map(Op::operands) {
            if !value.is_defined_in(statement) && !captured.contains(&value) {
                captured.push(value);
            }
        }
    }
    captured
}

/// The operation that makes `value` from nothing, which a kernel can repeat.
pub(super) fn literal(value: Value) -> Option<Op> {
    let is_literal = |op: &Op| {
        matches!(
            op.name(),
            "arith.constant" | "llvm.mlir.undef" | "ub.poison"
        )
    };
    value.defining_op().filter(is_literal)
}

pub(super) struct Inliner<'a, 'c> {
    pub memory: &'a Memory<'a, 'c>,
    /// The kernel's copy of each captured value.
    pub captured: ValueMap<'c>,
    pub fp: FloatMode,
}

impl<'c> Inliner<'_, 'c> {
    pub fn instance(
        &self,
        scope: &mut Scope<'c>,
        statement: Op<'c>,
        iterators: &[Expr],
        places: &[Place],
    ) {
        let builder = scope.builder;
        let mut values = self.captured.clone();
        for (argument, iterator) in statement.body().arguments().into_iter().zip(iterators) {
            if argument.is_used() {
                values.insert(
                    argument,
                    builder.int_cast(scope.value(iterator), argument.ty()),
                );
            }
        }
        let accesses = accesses(statement);
        let mut rewrite = |here: Builder<'c>, op: Op<'c>, values: &mut ValueMap<'c>| {
            let Some(position) = accesses.iter().position(|&access| access == op) else {
                return self.flagged_operation(here, op, values);
            };
            // What is computed under a condition must not be reused after it.
            let mut guarded = (here.block() != builder.block()).then(|| scope.nested(here));
            scope.builder = builder.at(op.location());
            let scope = guarded.as_mut().unwrap_or(scope);
            for (dimension, subscript) in indirect_dimensions(op).into_iter().zip(subscripts(op)) {
                scope.bind(
                    Var::Indirect(dimension),
                    here.int_cast(values.lookup(subscript), scope.ty),
                );
            }
            match op.results()[..] {
                [result] => values.insert(
                    result,
                    self.memory.read(scope, &places[position], result.ty()),
                ),
                _ => self
                    .memory
                    .write(scope, &places[position], values.lookup(op.operand(0))),
            }
            true
        };
        for op in statement.body().ops() {
            builder.clone_with(op, &mut values, &mut rewrite);
        }
        scope.builder = builder;
    }

    /// Copies `op` if it has flags, and replaces them. `--fp` alone decides on fast math, since the
    /// source's flags could select approximate instructions; and a reordered sum may overflow where
    /// the source's does not.
    fn flagged_operation(
        &self,
        builder: Builder<'c>,
        op: Op<'c>,
        values: &mut ValueMap<'c>,
    ) -> bool {
        let fusable = matches!(op.name(), "arith.mulf" | "arith.addf" | "arith.subf");
        let (name, flags) = match (op.has_attr("fastmath"), op.has_attr("overflowFlags")) {
            (true, _) if fusable && self.fp == FloatMode::Reorder => {
                ("fastmath", "#arith.fastmath<contract>")
            }
            (true, _) => ("fastmath", "#arith.fastmath<none>"),
            (_, true) => ("overflowFlags", "#arith.overflow<none>"),
            _ => return false,
        };
        builder
            .clone_op(op, values)
            .set_attr(name, builder.parse_attr(flags));
        true
    }
}
