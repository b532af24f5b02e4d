//! The dependences between two statements, and the order that they put statements in.

use std::collections::{BTreeMap, BTreeSet};

use super::timeline::Timed;
use crate::isl::{Dim, Map, Result, Set};
use crate::scop::StmtId;

/// What an [`Edge`] asks of its two ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    /// The source goes first.
    Order,
    /// They are updates of one accumulator, which may not run at once.
    Exclusion,
    /// They should stay in one loop, so that the temporary between them stays in one thread.
    Tie,
}

/// The dependences from one statement to another.
#[derive(Clone)]
pub(super) struct Edge {
    pub(super) source: StmtId,
    pub(super) sink: StmtId,
    pub(super) link: Link,
    /// `{ Source[i] -> Sink[j] }`
    pub(super) pairs: Map,
    /// `{ [sink's time - source's time] }`
    pub(super) distances: Set,
}

impl Edge {
    pub(super) fn new(
        source: StmtId,
        sink: StmtId,
        link: Link,
        pairs: Map,
        statements: &BTreeMap<StmtId, Timed>,
    ) -> Result<Self> {
        let times = pairs.apply_domain(&statements[&source].time)?;
        let distances = times.apply_range(&statements[&sink].time)?.deltas()?;
        Ok(Self {
            source,
            sink,
            link,
            pairs,
            distances,
        })
    }

    pub(super) fn is_among(&self, statements: &[StmtId]) -> bool {
        statements.contains(&self.source) && statements.contains(&self.sink)
    }

    /// Whether both ends are always at the same point of `dim`.
    pub(super) fn stays_at(&self, dim: u32) -> Result<bool> {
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
    pub(super) fn within_iteration(&self, dim: u32) -> Result<Option<Self>> {
        let distances = self.distances.fix_si(Dim::Set, dim, 0)?;
        Ok((!distances.is_empty()?).then(|| Self {
            distances,
            ..self.clone()
        }))
    }
}

/// What the sequential loops over `dims` leave of `edges`.
pub(super) fn within_iterations(edges: &[Edge], dims: &[u32]) -> Result<Vec<Edge>> {
    dims.iter().try_fold(edges.to_vec(), |edges, &dim| {
        let remaining = edges.iter().map(|edge| edge.within_iteration(dim));
        remaining.filter_map(Result::transpose).collect()
    })
}

/// The strongly connected components, sources first. Otherwise they keep the source order, except
/// that one which prepares for a `deeper` one comes right before it, so that they can be fused.
pub(super) fn cycles(
    statements: &[StmtId],
    edges: &[Edge],
    depth: impl Fn(StmtId) -> usize,
) -> Vec<Vec<StmtId>> {
    let ancestors = |statement: StmtId| {
        let (mut found, mut pending) = (BTreeSet::from([statement]), vec![statement]);
        while let Some(sink) = pending.pop() {
            let sources = edges.iter().filter_map(|edge| match edge.link {
                Link::Order if edge.sink == sink => Some(edge.source),
                Link::Tie if edge.source == sink => Some(edge.sink),
                _ => None,
            });
            pending.extend(sources.filter(|&source| found.insert(source)));
        }
        found
    };
    // Two statements are in one component exactly when they have the same ancestors.
    let mut waiting: Vec<(Vec<StmtId>, BTreeSet<StmtId>)> = Vec::new();
    for &id in statements {
        let needs = ancestors(id);
        match waiting.iter_mut().find(|(_, same)| *same == needs) {
            Some((members, _)) => members.push(id),
            None => waiting.push((vec![id], needs)),
        }
    }
    // How many other components still wait for each statement.
    let mut needed = BTreeMap::<StmtId, usize>::new();
    for (members, needs) in &mut waiting {
        needs.retain(|id| !members.contains(id));
        needs
            .iter()
            .for_each(|&id| *needed.entry(id).or_default() += 1);
    }
    let deepest = |members: &[StmtId]| members.iter().map(|&id| depth(id)).max();
    let (mut backwards, mut wanted) = (Vec::<Vec<StmtId>>::new(), BTreeSet::new());
    loop {
        let prepares = |members: &[StmtId]| {
            wanted.contains(&members[0])
                && backwards
                    .last()
                    .is_some_and(|next| deepest(members) < deepest(next))
        };
        let ready =
            (0..waiting.len()).filter(|&at| needed.get(&waiting[at].0[0]).is_none_or(|&n| n == 0));
        let Some(last) = ready.max_by_key(|&at| (prepares(&waiting[at].0), at)) else {
            backwards.reverse();
            return backwards;
        };
        let members;
        (members, wanted) = waiting.remove(last);
        wanted
            .iter()
            .for_each(|&id| *needed.entry(id).or_default() -= 1);
        backwards.push(members);
    }
}
