//! Dependences as distances in a flat schedule.

use super::graph::Edge;
use crate::isl::{Dim, Map, Result, Set};

/// An edge of the dependence graph, as a schedule sees it.
#[derive(Clone)]
pub struct ScheduledEdge {
    pub edge: Edge,
    /// `{ [sink's time - source's time] }`
    pub distances: Set,
}

impl std::ops::Deref for ScheduledEdge {
    type Target = Edge;

    fn deref(&self) -> &Edge {
        &self.edge
    }
}

impl ScheduledEdge {
    /// `source` and `sink` are the `{ Stmt[i] -> [t] }` of its two ends.
    pub fn new(edge: Edge, source: &Map, sink: &Map) -> Result<Self> {
        let distances = edge
            .pairs
            .apply_domain(source)?
            .apply_range(sink)?
            .deltas()?;
        Ok(Self { edge, distances })
    }

    /// Whether both ends are always at the same point of `dim`.
    pub fn stays_at(&self, dim: u32) -> Result<bool> {
        // A subset test would need the set's divisions made explicit, which can take minutes.
        Ok(self
            .distances
            .lower_bound_si(Dim::Set, dim, 1)?
            .is_empty()?
            && self
                .distances
                .upper_bound_si(Dim::Set, dim, -1)?
                .is_empty()?)
    }

    /// What remains once a sequential loop has taken care of `dim`.
    pub fn within_iteration(&self, dim: u32) -> Result<Option<Self>> {
        let distances = self.distances.fix_si(Dim::Set, dim, 0)?;
        Ok((!distances.is_empty()?).then(|| Self {
            distances,
            ..self.clone()
        }))
    }
}

/// What the sequential loops over `dims` leave of `edges`.
pub fn within_iterations(edges: &[ScheduledEdge], dims: &[u32]) -> Result<Vec<ScheduledEdge>> {
    dims.iter().try_fold(edges.to_vec(), |edges, &dim| {
        let remaining = edges.iter().map(|edge| edge.within_iteration(dim));
        remaining.filter_map(Result::transpose).collect()
    })
}
