//! Generated code as plain data: integer expressions, conditions and structured control flow.

mod cond;
mod expr;
pub(crate) mod from_isl;
mod instance;
mod listing;
mod notation;
pub(crate) mod to_isl;

pub use cond::Cond;
pub use expr::{Atom, Expr, Var};
pub use instance::{Address, Instance, Place, Register};
pub(crate) use listing::listing;

/// A sequence of statements whose leaves are of type `L`.
pub type Code<L> = Vec<Node<L>>;

/// One statement of generated code.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Node<L> {
    /// Gives `var` a value for the rest of the enclosing sequence.
    Let(Var, Expr),
    /// A counted loop.
    For {
        /// The counter.
        var: Var,
        /// Its first value.
        first: Expr,
        /// The value that it does not pass.
        last: Expr,
        /// Its increment, which is positive.
        step: i64,
        /// What is repeated.
        body: Code<L>,
    },
    /// Runs the first sequence if the condition holds, else the second.
    If(Cond, Code<L>, Code<L>),
    /// What the code is for.
    Leaf(L),
}

impl<L> Node<L> {
    /// The expressions that it evaluates itself, given those of a leaf.
    pub(crate) fn operands<'a>(
        &'a self,
        of_leaf: impl Fn(&'a L) -> Vec<&'a Expr>,
    ) -> Vec<&'a Expr> {
        match self {
            Self::Let(_, value) => vec![value],
            Self::For { first, last, .. } => vec![first, last],
            Self::If(condition, ..) => condition.operands(),
            Self::Leaf(contents) => of_leaf(contents),
        }
    }
}

/// `if condition { then } else { otherwise }`, decided now where it can be.
pub(crate) fn branch<L>(condition: Cond, then: Code<L>, otherwise: Code<L>) -> Code<L> {
    match condition.known() {
        Some(true) => then,
        Some(false) => otherwise,
        None if then.is_empty() && otherwise.is_empty() => Vec::new(),
        None => vec![Node::If(condition, then, otherwise)],
    }
}

/// `if condition { body }`.
pub(crate) fn guarded<L>(condition: Cond, body: Code<L>) -> Code<L> {
    branch(condition, body, Vec::new())
}

/// `for var in first..=last by step { body }`.
pub(crate) fn counted<L>(
    var: Var,
    (first, last): (Expr, Expr),
    step: i64,
    body: Code<L>,
) -> Code<L> {
    if body.is_empty() {
        return body;
    }
    if (&last - &first)
        .as_constant()
        .is_some_and(|gap| (0..step).contains(&gap))
    {
        return std::iter::once(Node::Let(var, first)).chain(body).collect();
    }
    vec![Node::For {
        var,
        first,
        last,
        step,
        body,
    }]
}

/// Values for some variables.
pub(crate) type Bindings = std::collections::BTreeMap<Var, Expr>;

/// A copy of `code` with `bindings` substituted in its control flow, and each leaf expanded.
pub(crate) fn instantiate<A, B>(
    code: &Code<A>,
    bindings: &Bindings,
    leaf: &mut impl FnMut(&A) -> Code<B>,
) -> Code<B> {
    let value = |expr: &Expr| expr.substitute(bindings);
    let copy = |node: &Node<A>| match node {
        Node::Let(var, bound) => vec![Node::Let(*var, value(bound))],
        Node::For {
            var,
            first,
            last,
            step,
            body,
        } => vec![Node::For {
            var: *var,
            first: value(first),
            last: value(last),
            step: *step,
            body: instantiate(body, bindings, leaf),
        }],
        Node::If(condition, then, otherwise) => {
            let [then, otherwise] = [then, otherwise].map(|code| instantiate(code, bindings, leaf));
            branch(condition.substitute(bindings), then, otherwise)
        }
        Node::Leaf(contents) => leaf(contents),
    };
    code.iter().flat_map(copy).collect()
}

/// Calls `visit` on each node, parents first.
pub fn walk<'a, L>(code: &'a [Node<L>], visit: &mut impl FnMut(&'a Node<L>)) {
    for node in code {
        visit(node);
        match node {
            Node::For { body, .. } => walk(body, visit),
            Node::If(_, then, otherwise) => {
                walk(then, visit);
                walk(otherwise, visit);
            }
            Node::Let(..) | Node::Leaf(_) => {}
        }
    }
}
