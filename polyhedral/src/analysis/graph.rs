//! The dependence graph: statements, the dependences between them, and their cycles.

use std::collections::{BTreeMap, BTreeSet};

use super::dependences::{Dependences, by_statement, flow};
use crate::isl::{Map, Result};
use crate::scop::{ArrayId, Scop, StmtId};

/// What an [`Edge`] asks of its two ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The source goes first.
    Order,
    /// They are updates of one accumulator, which may swap but not race.
    Exclusion,
    /// They should share their loops, so that the temporary between them stays in one thread.
    Tie,
}

/// The dependences from one node of the graph to another.
#[derive(Clone)]
pub struct Edge<N = StmtId> {
    pub source: N,
    pub sink: N,
    pub kind: Kind,
    /// `{ Source[i] -> Sink[j] }`, not empty.
    pub pairs: Map,
}

impl<N: PartialEq> Edge<N> {
    pub fn is_among(&self, nodes: &[N]) -> bool {
        nodes.contains(&self.source) && nodes.contains(&self.sink)
    }
}

/// The edges of `scop`. The values that flow through the arrays in `tied` give the ties.
pub fn edges(scop: &Scop, tied: &[ArrayId]) -> Result<Vec<Edge>> {
    let dependences = Dependences::of(scop)?;
    let ties = flow(scop, |access| tied.contains(&access.array))?.pairs;
    let mut edges = Vec::new();
    for (kind, relation) in [
        (Kind::Order, dependences.ordered()?),
        (Kind::Exclusion, dependences.commuting),
        (Kind::Tie, ties),
    ] {
        let parts = by_statement(scop, &relation)?.into_iter();
        edges.extend(parts.map(|(source, sink, pairs)| Edge {
            source,
            sink,
            kind,
            pairs,
        }));
    }
    Ok(edges)
}

/// The strongly connected components, sources first. Otherwise they keep the source order, except
/// that one which prepares for a deeper one comes right before it, so that they can be fused.
pub fn cycles<'e, N: Copy + Ord + 'e>(
    nodes: &[N],
    edges: impl Iterator<Item = &'e Edge<N>> + Clone,
    depth: impl Fn(N) -> usize,
) -> Vec<Vec<N>> {
    let ancestors = |node: N| {
        let (mut found, mut pending) = (BTreeSet::from([node]), vec![node]);
        while let Some(sink) = pending.pop() {
            let sources = edges.clone().filter_map(|edge| match edge.kind {
                Kind::Order if edge.sink == sink => Some(edge.source),
                Kind::Tie if edge.source == sink => Some(edge.sink),
                _ => None,
            });
            pending.extend(sources.filter(|&source| found.insert(source)));
        }
        found
    };
    // Two nodes are in one component exactly when they have the same ancestors.
    let mut waiting: Vec<(Vec<N>, BTreeSet<N>)> = Vec::new();
    for &id in nodes {
        let needs = ancestors(id);
        match waiting.iter_mut().find(|(_, same)| *same == needs) {
            Some((members, _)) => members.push(id),
            None => waiting.push((vec![id], needs)),
        }
    }
    // How many other components still wait for each node.
    let mut needed = BTreeMap::<N, usize>::new();
    for (members, needs) in &mut waiting {
        needs.retain(|id| !members.contains(id));
        needs
            .iter()
            .for_each(|&id| *needed.entry(id).or_default() += 1);
    }
    let deepest = |members: &[N]| members.iter().map(|&id| depth(id)).max();
    let (mut backwards, mut wanted) = (Vec::<Vec<N>>::new(), BTreeSet::new());
    loop {
        let prepares = |members: &[N]| {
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
