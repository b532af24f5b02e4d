//! The host loops that make the launches.

use super::slot::Launch;
use crate::code::{Bindings, Code, Node, from_isl, instantiate};
use crate::isl::{Dim, Result, Set, UnionMap};

/// Each leaf is a position among the kernels of all `launches`.
pub(super) fn code(launches: &[Launch], context: &Set) -> Result<Code<usize>> {
    let (mut depth, mut firsts) = (0, vec![0]);
    for launch in launches {
        depth = depth.max(launch.when.dim(Dim::Out)?);
        firsts.push(firsts[firsts.len() - 1] + launch.kernels.len());
    }
    let schedule = UnionMap::union_of(launches.iter().enumerate().map(|(number, launch)| {
        launch
            .when
            .padded(depth)?
            .set_tuple_name(Dim::In, &from_isl::callee(number))
    }))?;
    Ok(instantiate(
        &from_isl::loops(&schedule, context)?,
        &Bindings::new(),
        &mut |call| {
            let values = launches[call.number].variables.iter().zip(&call.arguments);
            let kernels = firsts[call.number]..firsts[call.number + 1];
            let bound = values.map(|(&var, value)| Node::Let(var, value.clone()));
            bound.chain(kernels.map(Node::Leaf)).collect()
        },
    ))
}
