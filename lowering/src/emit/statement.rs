//! Copies of a statement's body in generated code.

use super::checks::Checks;
use super::integers::Scope;
use crate::options::FloatMode;
use crate::scop::products;
use crate::scop::{accesses, indirect_dimensions, subscripts};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::StmtId;
use polyacc_polyhedral::code::{Instance, Place, Var};

/// The values from above that `statements` use, in the order of their first use.
pub(crate) fn captures<'c>(statements: impl IntoIterator<Item = Op<'c>>) -> Vec<Value<'c>> {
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
pub(crate) fn literal(value: Value) -> Option<Op> {
    let is_literal = |op: &Op| {
        matches!(
            op.name(),
            "arith.constant" | "llvm.mlir.undef" | "ub.poison"
        )
    };
    value.defining_op().filter(is_literal)
}

/// Where statements find their elements.
pub(crate) trait Elements<'c> {
    /// Reads an element as a value of type `ty`.
    fn read(&self, scope: &mut Scope<'c>, place: &Place, ty: Type<'c>) -> Value<'c>;
    fn write(&self, scope: &mut Scope<'c>, place: &Place, value: Value<'c>);
}

pub(crate) struct Inliner<'a, 'c, M> {
    pub statements: &'a [Op<'c>],
    pub memory: &'a M,
    /// The kernel's copy of each captured value.
    pub captured: ValueMap<'c>,
    pub checks: Option<Checks<'a, 'c>>,
    pub fp: FloatMode,
}

impl<'c, M: Elements<'c>> Inliner<'_, 'c, M> {
    pub fn instance(&self, scope: &mut Scope<'c>, instance: &Instance) {
        self.inline(
            scope,
            instance,
            self.statements[instance.statement.0].body().ops(),
        );
    }

    /// Copies an operation that accesses nothing and checks nothing.
    pub fn copy_arithmetic(&self, builder: Builder<'c>, op: Op<'c>, values: &mut ValueMap<'c>) {
        if !self.flagged_operation(builder, op, values) {
            builder.clone_op(op, values);
        }
    }

    /// The product of some factors of one of the instance's terms.
    pub fn factors(
        &self,
        scope: &mut Scope<'c>,
        instance: &Instance,
        term: usize,
        chosen: &[usize],
    ) -> Value<'c> {
        let (builder, statement) = (scope.builder, self.statements[instance.statement.0]);
        let term = products::terms(statement)
            .expect("the model has its terms")
            .swap_remove(term);
        let factors = Vec::from_iter(chosen.iter().map(|&factor| term.factors[factor]));
        let values = self.inline(scope, instance, products::slice(statement, &factors));
        let product = values
            .lookup_all(&factors)
            .into_iter()
            .reduce(|one, other| builder.mulf(one, other));
        let product = product.expect("each operand has a factor");
        if term.negated && chosen.contains(&0) {
            return builder
                .op("arith.negf")
                .operands(&[product])
                .value(product.ty());
        }
        product
    }

    /// Copies some of the operations of the instance's statement.
    fn inline(
        &self,
        scope: &mut Scope<'c>,
        instance: &Instance,
        operations: Vec<Op<'c>>,
    ) -> ValueMap<'c> {
        let Instance {
            statement: id,
            iterators,
            places,
        } = instance;
        let statement = self.statements[id.0];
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
                return self.assertion(here, (*id, op), values)
                    || self.loop_condition(here, op, values)
                    || self.division(here, op, values)
                    || self.flagged_operation(here, op, values);
            };
            // What is computed under a condition must not be reused after it.
            let mut guarded = (here.block() != builder.block()).then(|| scope.nested(here));
            scope.builder = builder.at(op.location());
            let scope = guarded.as_mut().unwrap_or(scope);
            let subscripts = values.lookup_all(&subscripts(op));
            let access = |scope: &mut Scope<'c>| {
                for (dimension, &subscript) in indirect_dimensions(op).into_iter().zip(&subscripts)
                {
                    let subscript = scope.builder.int_cast(subscript, scope.ty);
                    scope.bind(Var::Indirect(dimension), subscript);
                }
                let place = &places[position];
                if let [result] = op.results()[..] {
                    return vec![self.memory.read(scope, place, result.ty())];
                }
                self.memory
                    .write(scope, place, values.lookup(op.operand(0)));
                Vec::new()
            };
            let checks = self.checks.as_ref();
            let results = match checks
                .and_then(|checks| Some((checks, checks.bounds.get(*id, position)?)))
            {
                // An atomic update reads nothing until it writes.
                Some(_)
                    if op.is("polyacc.read") && matches!(places[position], Place::Atomic(..)) =>
                {
                    access(scope)
                }
                Some((checks, window)) => {
                    let types = Vec::from_iter(op.results().into_iter().map(Value::ty));
                    checks.guard(scope, (&subscripts, window), &types, access)
                }
                None => access(scope),
            };
            values.insert_all(&op.results(), &results);
            true
        };
        for op in operations {
            builder.clone_with(op, &mut values, &mut rewrite);
        }
        scope.builder = builder;
        values
    }

    /// Lets `op` raise the flag, if it is an assertion in code that cannot stop the program.
    fn assertion(
        &self,
        builder: Builder<'c>,
        (id, op): (StmtId, Op<'c>),
        values: &ValueMap<'c>,
    ) -> bool {
        let checks = (self.checks.as_ref())
            .filter(|checks| op.is("cf.assert") && checks.bounds.has_assertions(id));
        checks
            .inspect(|checks| checks.assert(builder, op, values.lookup(op.operand(0))))
            .is_some()
    }

    /// Copies `op` if it ends a round of a `while` loop that must stop after a subscript out of bounds.
    fn loop_condition(&self, builder: Builder<'c>, op: Op<'c>, values: &ValueMap<'c>) -> bool {
        let Some(checks) = self.checks.as_ref().filter(|_| op.is("scf.condition")) else {
            return false;
        };
        let mut operands = values.lookup_all(&op.operands());
        operands[0] = checks.goes_on(builder, operands[0]);
        builder.clone_shell(op, &operands);
        true
    }

    /// Copies `op` if it is an integer division that may run after an assertion has failed.
    fn division(&self, builder: Builder<'c>, op: Op<'c>, values: &mut ValueMap<'c>) -> bool {
        let is_signed = match op.name() {
            "arith.divsi" | "arith.remsi" | "arith.floordivsi" | "arith.ceildivsi" => true,
            "arith.divui" | "arith.remui" | "arith.ceildivui" => false,
            _ => return false,
        };
        let is_checked = (self.checks.as_ref()).is_some_and(|own| own.bounds.has_any_assertion());
        if !is_checked
            || op
                .operand(1)
                .as_constant()
                .is_some_and(|divisor| divisor > 0)
        {
            return false;
        }
        let operands = [0, 1].map(|position| values.lookup(op.operand(position)));
        let operands = Checks::harmless_operands(builder, operands, is_signed);
        values.insert(op.result(0), builder.clone_shell(op, &operands).result(0));
        true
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
            (true, _) if fusable && self.fp != FloatMode::Strict => {
                ("fastmath", "#arith.fastmath<contract>")
            }
            (true, _) if op.is("math.exp") && self.fp == FloatMode::Fast => {
                ("fastmath", "#arith.fastmath<afn>")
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
