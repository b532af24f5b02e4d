//! The host loops that make the launches.

use super::launches::Launch;
use crate::code::{Bindings, Code, Cond, Node, from_isl, guarded, instantiate, walk};
use crate::isl::{Dim, Result, Set, UnionMap};

/// Each leaf is a position in `launches`.
pub fn code(launches: &[Launch], context: &Set) -> Result<Code<usize>> {
    let mut depth = 0;
    for launch in launches {
        depth = depth.max(launch.when.dim(Dim::Out)?);
    }
    let schedule = UnionMap::union_of(launches.iter().enumerate().map(|(number, launch)| {
        launch
            .when
            .padded(depth)?
            .set_tuple_name(Dim::In, &from_isl::callee(number))
    }))?;
    let code = instantiate(
        &from_isl::loops(&schedule, context)?,
        &Bindings::new(),
        &mut |call| {
            let values = launches[call.number].variables.iter().zip(&call.arguments);
            let bound = values.map(|(&var, value)| Node::Let(var, value.clone()));
            bound.chain([Node::Leaf(call.number)]).collect()
        },
    );
    Ok(in_versions(code, launches, 0))
}

/// Guards each launch by the choices that pick it, from that at `depth` on, as far out as that can be done.
fn in_versions(code: Code<usize>, launches: &[Launch], depth: usize) -> Code<usize> {
    let shared_guard = |node: &Node<usize>| -> Option<&Cond> {
        let mut guards = Vec::new();
        walk(std::slice::from_ref(node), &mut |node| {
            if let Node::Leaf(launch) = node {
                guards.push(launches[*launch].picked.get(depth));
            }
        });
        guards.dedup();
        guards
            .first()
            .copied()
            .flatten()
            .filter(|_| guards.len() == 1)
    };
    let guard = |node: Node<usize>| match (shared_guard(&node), node) {
        (Some(guard), node) => guarded(guard.clone(), in_versions(vec![node], launches, depth + 1)),
        (
            None,
            Node::For {
                var,
                first,
                last,
                step,
                body,
            },
        ) => {
            vec![Node::For {
                var,
                first,
                last,
                step,
                body: in_versions(body, launches, depth),
            }]
        }
        (None, Node::If(condition, then, otherwise)) => {
            let [then, otherwise] =
                [then, otherwise].map(|code| in_versions(code, launches, depth));
            vec![Node::If(condition, then, otherwise)]
        }
        (None, node) => vec![node],
    };
    code.into_iter().flat_map(guard).collect()
}
