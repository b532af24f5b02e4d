//! The loops of the source, read from its schedule tree.

use std::collections::BTreeSet;

use crate::isl::{Dim, Map, Result, UnionSet};
use crate::scop::{Scop, StmtId};
use crate::tree::Node;

pub(crate) struct Loop {
    /// The statements in it.
    pub(crate) statements: BTreeSet<StmtId>,
    /// Which of their iterators it is.
    pub(crate) depth: u32,
    pub(crate) declared_parallel: bool,
}

impl Loop {
    /// The part of `{ Source[i] -> Sink[j] }` that joins different iterations of one run of the loop.
    pub(crate) fn carried(&self, source: StmtId, sink: StmtId, pairs: &Map) -> Result<Option<Map>> {
        if !self.statements.contains(&source) || !self.statements.contains(&sink) {
            return Ok(None);
        }
        let same = |pairs: Map, depth: i32| pairs.equate(Dim::In, depth, Dim::Out, depth);
        let same_run = (0..self.depth.cast_signed()).try_fold(pairs.clone(), same)?;
        let carried = same_run.subtract(&same(same_run.clone(), self.depth.cast_signed())?)?;
        Ok((!carried.is_empty()?).then_some(carried))
    }
}

/// Outer loops come first.
pub(crate) fn source_loops(scop: &Scop) -> Result<Vec<Loop>> {
    let mut loops = Vec::new();
    collect(scop, &Node::root_of(&scop.source_order)?, 0, &mut loops)?;
    Ok(loops)
}

/// The instances of each outermost loop, and of each statement or kill outside loops, in order.
pub(crate) fn top_level(scop: &Scop) -> Result<Vec<UnionSet>> {
    let top = Node::root_of(&scop.source_order)?.child(0)?;
    if top.child_count()? < 2 {
        return Ok(vec![top.instances()?]);
    }
    top.children()?
        .iter()
        .map(|filter| Ok(filter.child(0)?.instances()?))
        .collect()
}

/// The statements of each of those that has any.
pub(crate) fn nests(scop: &Scop) -> Result<Vec<BTreeSet<StmtId>>> {
    let nests = top_level(scop)?
        .into_iter()
        .map(|nest| statements_in(scop, &nest));
    let mut nests = nests.collect::<Result<Vec<_>>>()?;
    nests.retain(|nest| !nest.is_empty());
    Ok(nests)
}

fn statements_in(scop: &Scop, instances: &UnionSet) -> Result<BTreeSet<StmtId>> {
    let mut statements = BTreeSet::new();
    for set in instances.sets()? {
        // The tree also has kills, and statements that were found dead.
        if let Ok(id) = scop.statement_named(set.name()?)
            && !scop.statements[id.0].never_runs()?
        {
            statements.insert(id);
        }
    }
    Ok(statements)
}

fn collect(scop: &Scop, node: &Node, mut depth: u32, loops: &mut Vec<Loop>) -> Result<()> {
    for declared_parallel in node.coincidence()? {
        let statements = statements_in(scop, &node.instances()?)?;
        loops.push(Loop {
            statements,
            depth,
            declared_parallel,
        });
        depth += 1;
    }
    node.children()?
        .iter()
        .try_for_each(|child| collect(scop, child, depth, loops))
}
