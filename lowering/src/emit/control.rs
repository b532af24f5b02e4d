//! The control flow of generated code, as `scf` operations. Host and kernels share it.

use super::integers::Scope;
use polyacc_polyhedral::code::{Code, Node};

pub(crate) fn emit<'c, L>(
    scope: &mut Scope<'c>,
    code: &Code<L>,
    leaf: &impl Fn(&mut Scope<'c>, &L),
) {
    let builder = scope.builder;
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
                let (first, end) = (scope.value(first), scope.value(&(last.clone() + 1)));
                builder.for_loop(first, end, scope.constant(*step), |inside, counter| {
                    let mut inside = scope.nested(inside);
                    inside.bind(*var, counter);
                    emit(&mut inside, body, leaf);
                });
            }
            Node::If(condition, then, otherwise) if otherwise.is_empty() => {
                let condition = scope.condition(condition);
                builder.if_then(condition, |inside| {
                    emit(&mut scope.nested(inside), then, leaf)
                });
            }
            Node::If(condition, then, otherwise) => {
                let (_, branches) = builder.open_if(scope.condition(condition), &[]);
                for (inside, code) in branches.into_iter().zip([then, otherwise]) {
                    emit(&mut scope.nested(inside), code, leaf);
                    inside.scf_yield(&[]);
                }
            }
            Node::Leaf(contents) => leaf(scope, contents),
        }
    }
}
