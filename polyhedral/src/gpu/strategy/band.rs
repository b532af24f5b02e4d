//! The loops of a solver or a recurrence that may be tiled: isl finds those along which no dependence goes
//! backwards.

use std::collections::BTreeMap;

use crate::analysis::all;
use crate::analysis::distance::{ScheduledEdge, within_iterations};
use crate::analysis::flat::{FlatSchedule, varies};
use crate::analysis::graph::{Edge, Kind, cycles};
use crate::code::{Expr, from_isl};
use crate::isl::{Dim, Map, Result, Schedule, tuple};
use crate::schedule::permutable;
use crate::scop::{Scop, StmtId, numbered};
use crate::tree::Node;

/// The times of `schedule` with no constant in its first `depth` loops, and then in the source's order,
/// if that differs and is as good. isl shifts statements against each other to save a step, and then
/// their tiles are not the same tiles of an array.
fn unshifted(
    scop: &Scop,
    schedule: &Schedule,
    depth: u32,
    edges: &[Edge],
) -> Result<Option<Vec<(StmtId, Map)>>> {
    let (mut bands, mut differs) = (BTreeMap::new(), false);
    for time in schedule.get_map()?.maps()? {
        let shifts = Vec::from_iter(
            from_isl::outputs(&time)?
                .iter()
                .map(Expr::constant)
                .take(depth as usize),
        );
        differs |= shifts.iter().any(|&shift| shift != 0);
        let outputs = tuple(
            shifts
                .iter()
                .enumerate()
                .map(|(dim, shift)| format!("x{dim} - ({shift})")),
        );
        let back = Map::parse(&format!(
            "{{ [{}] -> [{outputs}] }}",
            numbered("x", time.dim(Dim::Out)?)
        ))?;
        bands.insert(
            scop.statement_named(time.name(Dim::In)?)?,
            time.apply_range(&back)?,
        );
    }
    let goes_forward = |edge: &Edge| {
        let distances = edge
            .pairs
            .apply_domain(&bands[&edge.source])?
            .apply_range(&bands[&edge.sink])?
            .deltas()?;
        all(0..depth, |dim| {
            distances.upper_bound_si(Dim::Set, dim, -1)?.is_empty()
        })
    };
    if !differs
        || !all(
            edges.iter().filter(|edge| edge.kind != Kind::Exclusion),
            goes_forward,
        )?
    {
        return Ok(None);
    }
    let source = scop.times(&scop.source_order)?;
    let time = |(id, band): (StmtId, Map)| {
        Some(
            band.flat_range_product(source[id.0].as_ref()?)
                .map(|time| (id, time)),
        )
    };
    bands
        .into_iter()
        .filter_map(time)
        .collect::<Result<_>>()
        .map(Some)
}

/// A schedule that starts with loops that may be tiled.
pub struct Band {
    /// `{ Stmt[i] -> [t] }`
    times: Vec<(StmtId, Map)>,
    /// The dimensions of those loops.
    pub members: Vec<u32>,
    /// With their distances in `times`.
    edges: Vec<ScheduledEdge>,
}

impl Band {
    pub fn find(
        schedule: &FlatSchedule,
        host: &[u32],
        statements: &[StmtId],
    ) -> Result<Option<Self>> {
        // isl's search can be very slow on loops with gaps.
        if !all(statements, |id| {
            schedule.scop.statements[id.0].domain.is_solid()
        })? {
            return Ok(None);
        }
        let edges = schedule.edges_within(statements, host)?;
        let dependences = Vec::from_iter(
            edges
                .iter()
                .map(|edge| (&edge.pairs, edge.kind != Kind::Exclusion)),
        );
        let tree = permutable(schedule.scop, statements, &dependences)?;
        let depth = Node::root_of(&tree)?.child(0)?.coincidence()?.len() as u32;
        let mut times = Vec::new();
        for time in tree.get_map()?.maps()? {
            let id = schedule.scop.statement_named(time.name(Dim::In)?)?;
            times.push((
                id,
                time.intersect_domain(&schedule.scop.statements[id.0].domain)?,
            ));
        }
        times.sort_by_key(|&(id, _)| id);
        if let Some(unshifted) = unshifted(schedule.scop, &tree, depth, &edges)? {
            times = unshifted;
        }

        // A member may only repeat a host loop.
        let iteration = schedule.projection(host)?;
        let (mut members, fixed) = (Vec::new(), Vec::from_iter(0..host.len() as u32));
        for member in 0..depth {
            let is_still = |(id, time): &(StmtId, Map)| {
                let both = schedule.statements[id]
                    .time
                    .apply_range(&iteration)?
                    .flat_range_product(time)?;
                Ok(!varies(&both.range()?, &fixed, host.len() as u32 + member)?)
            };
            members.extend((!all(&times, is_still)?).then_some(member));
        }
        if !(2..=3).contains(&members.len()) {
            return Ok(None);
        }
        let time_of = BTreeMap::from_iter(times.iter().cloned());
        let scheduled = |edge: Edge| {
            let (source, sink) = (&time_of[&edge.source], &time_of[&edge.sink]);
            ScheduledEdge::new(edge, source, sink)
        };
        let edges = edges
            .into_iter()
            .map(scheduled)
            .collect::<Result<Vec<_>>>()?;
        // Updates that commute have no say in the band, but must not meet in two tiles of one launch.
        for ScheduledEdge { distances, .. } in
            edges.iter().filter(|edge| edge.kind == Kind::Exclusion)
        {
            for &forward in &members {
                let ahead = distances.lower_bound_si(Dim::Set, forward, 1)?;
                if !all(&members, |&back| {
                    ahead.upper_bound_si(Dim::Set, back, -1)?.is_empty()
                })? {
                    return Ok(None);
                }
            }
        }
        Ok(Some(Self {
            times,
            members,
            edges,
        }))
    }

    /// The fewest members that leave the others parallel, once their sum is fixed.
    pub fn sequential(&self, statements: &[StmtId]) -> Result<Option<Vec<u32>>> {
        let mut subsets = Vec::from_iter(1u32..1 << self.members.len());
        subsets.sort_by_key(|subset| subset.count_ones());
        for subset in subsets {
            let chosen = self
                .members
                .iter()
                .enumerate()
                .filter(|(index, _)| subset >> index & 1 == 1);
            let chosen = Vec::from_iter(chosen.map(|(_, &member)| member));
            let edges = within_iterations(&self.edges, &chosen)?;
            let cycles = cycles(statements, edges.iter().map(|each| &each.edge), |_| 0);
            let inside = edges
                .iter()
                .filter(|edge| cycles.iter().any(|cycle| edge.is_among(cycle)));
            if all(inside, |edge| {
                all(&self.members, |&member| edge.stays_at(member))
            })? {
                return Ok(Some(chosen));
            }
        }
        Ok(None)
    }

    /// The times with the sum of `sequential` first if they are several, then those members, the
    /// other members, and the rest of the schedule.
    pub fn ordered(&self, sequential: &[u32]) -> Result<Vec<(StmtId, Map)>> {
        let name = |dim: &u32| format!("x{dim}");
        let reorder = |(id, time): &(StmtId, Map)| {
            let dims = time.dim(Dim::Out)?;
            let sum = (sequential.len() > 1)
                .then(|| Vec::from_iter(sequential.iter().map(name)).join(" + "));
            let others = self
                .members
                .iter()
                .copied()
                .filter(|member| !sequential.contains(member));
            let rest = (0..dims).filter(|dim| !self.members.contains(dim));
            let order = sequential.iter().copied().chain(others).chain(rest);
            let outputs = tuple(sum.into_iter().chain(order.map(|dim| name(&dim))));
            let order = Map::parse(&format!("{{ [{}] -> [{outputs}] }}", numbered("x", dims)))?;
            Ok((*id, time.apply_range(&order)?))
        };
        self.times.iter().map(reorder).collect()
    }
}
