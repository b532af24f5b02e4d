//! The host loops that make the launches.

use super::Launch;
use crate::code::{Bindings, Code, Node, from_isl, instantiate};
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
    Ok(instantiate(
        &from_isl::loops(&schedule, context)?,
        &Bindings::new(),
        &mut |call| {
            let values = launches[call.number].variables.iter().zip(&call.arguments);
            let bound = values.map(|(&var, value)| Node::Let(var, value.clone()));
            bound.chain([Node::Leaf(call.number)]).collect()
        },
    ))
}
