//! How many operations a loop is about to execute, roughly. It decides whether threads are worth
//! starting.

use crate::emit::integers::Scope;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::Scop;
use polyacc_polyhedral::code::{Code, Expr, Node, Var};
use polyacc_polyhedral::cpu::{Loop, Operation, VectorOperation};

/// An f64. Each loop counts as its trip count times its middle iteration.
pub(super) fn operations<'c>(scope: &Scope<'c>, scop: &Scop, each: &Loop) -> Value<'c> {
    repeated(
        scope,
        scop,
        each.var,
        (&each.first, &each.last),
        each.step,
        &each.body,
    )
}

fn real<'c>(builder: Builder<'c>, value: f64) -> Value<'c> {
    builder.const_float(Type::float64(builder.context()), value)
}

fn repeated<'c>(
    scope: &Scope<'c>,
    scop: &Scop,
    var: Var,
    (first, last): (&Expr, &Expr),
    step: i64,
    body: &Code<Operation>,
) -> Value<'c> {
    let (mut scope, builder) = (scope.clone(), scope.builder);
    let span = builder.maxsi(scope.value(&(last - first + step)), scope.constant(0));
    let trips = builder.divui(span, scope.constant(step));
    let half = builder.muli(
        builder.shrui(trips, scope.constant(1)),
        scope.constant(step),
    );
    let middle = builder.addi(scope.value(first), half);
    scope.bind(var, middle);
    let each = sequence(scope, scop, body);
    builder.mulf(
        builder
            .op("arith.sitofp")
            .operands(&[trips])
            .value(each.ty()),
        each,
    )
}

fn sequence<'c>(mut scope: Scope<'c>, scop: &Scop, code: &Code<Operation>) -> Value<'c> {
    let builder = scope.builder;
    let (mut fixed, mut terms) = (0.0, Vec::new());
    for node in code {
        match node {
            Node::Let(var, value) => {
                let value = scope.value(value);
                scope.bind(*var, value);
            }
            Node::For {
                var,
                first,
                last,
                step,
                body,
            } => {
                terms.push(repeated(&scope, scop, *var, (first, last), *step, body));
            }
            Node::If(condition, then, otherwise) => {
                let [then, otherwise] =
                    [then, otherwise].map(|code| sequence(scope.clone(), scop, code));
                terms.push(builder.select(scope.condition(condition), then, otherwise));
            }
            Node::Leaf(Operation::Threads { each, .. } | Operation::Lanes { each, .. }) => {
                terms.push(operations(&scope, scop, each));
            }
            Node::Leaf(Operation::Compute(instance)) => {
                fixed += f64::from(scop.statements[instance.statement.0].operations);
            }
            Node::Leaf(Operation::Vector(lanes, VectorOperation::Compute(instance))) => {
                fixed += *lanes as f64 * scop.statements[instance.statement.0].mix.operations.float;
            }
            Node::Leaf(_) => {}
        }
    }
    terms
        .into_iter()
        .fold(real(builder, fixed), |sum, term| builder.addf(sum, term))
}
