//! The order of the launches, and the host loops that make them.

use std::ops::Range;

use super::partition::{Item, Region};
use super::timeline::Timeline;
use crate::code::from_isl;
use crate::code::{Bindings, Code, Node, Var, instantiate};
use crate::isl::{Dim, Map, Result, UnionMap};

/// A kernel's place among the host's loops.
pub(super) struct Launch<'a> {
    pub(super) region: &'a Region,
    /// `{ [t] -> [launch] }`: launches run in lexicographic order.
    pub(super) order: Map,
}

pub(super) fn launches<'a>(timeline: &Timeline, items: &'a [Item]) -> Result<Vec<Launch<'a>>> {
    fn collect<'a>(
        items: &'a [Item],
        prefix: &[String],
        found: &mut Vec<(&'a Region, Vec<String>)>,
    ) {
        for (position, item) in items.iter().enumerate() {
            let order = [prefix, &[position.to_string()]].concat();
            match item {
                Item::Kernel(region) => found.push((region, order)),
                Item::Loop(dim, body) => {
                    collect(body, &[order, vec![format!("x{dim}")]].concat(), found)
                }
            }
        }
    }
    let mut found = Vec::new();
    collect(items, &[], &mut found);
    let depth = found
        .iter()
        .map(|(_, order)| order.len())
        .max()
        .unwrap_or(0);
    let launch = |(region, mut order): (_, Vec<String>)| {
        order.resize(depth, "0".into());
        Ok(Launch {
            region,
            order: timeline.function(&order)?,
        })
    };
    found.into_iter().map(launch).collect()
}

/// Code that launches each region's `kernels` exactly when it has an instance to run.
pub(super) fn code(
    timeline: &Timeline,
    launches: &[Launch],
    kernels: &[Range<usize>],
) -> Result<Code<usize>> {
    let schedule = UnionMap::union_of(launches.iter().enumerate().map(|(kernel, launch)| {
        let host: Vec<_> = launch
            .region
            .host
            .iter()
            .map(|dim| format!("x{dim}"))
            .collect();
        let order = launch
            .order
            .intersect_domain(&timeline.times(launch.region.statements())?)?;
        let order = order.apply_domain(&timeline.function(&host)?)?.coalesce()?;
        order.set_tuple_name(Dim::In, &from_isl::callee(kernel))
    }))?;
    let loops = from_isl::loops(&schedule, &timeline.scop.context)?;
    Ok(instantiate(&loops, &Bindings::new(), &|call| {
        let times = launches[call.number]
            .region
            .host
            .iter()
            .zip(&call.arguments);
        let bound = times.map(|(&dim, time)| Node::Let(Var::Time(dim), time.clone()));
        bound
            .chain(kernels[call.number].clone().map(Node::Leaf))
            .collect()
    }))
}
