//! The loops of the source, read from its schedule tree.

use std::collections::BTreeSet;

use crate::isl::{Dim, Map, Result, ScheduleNode};
use crate::scop::{Scop, StmtId};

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
    collect(scop, &scop.source_order.get_root()?, 0, &mut loops)?;
    Ok(loops)
}

/// The statements of each outermost loop, and each statement outside loops, in order.
pub(crate) fn nests(scop: &Scop) -> Result<Vec<BTreeSet<StmtId>>> {
    let top = scop.source_order.get_root()?.child(0)?;
    let mut nests = Vec::new();
    if top.n_children()? > 1 {
        for position in 0..top.n_children()?.cast_signed() {
            nests.push(statements_under(scop, &top.child(position)?.child(0)?)?);
        }
    } else {
        nests.push(statements_under(scop, &top)?);
    }
    nests.retain(|nest| !nest.is_empty());
    Ok(nests)
}

fn statements_under(scop: &Scop, node: &ScheduleNode) -> Result<BTreeSet<StmtId>> {
    let mut statements = BTreeSet::new();
    for set in node.get_domain()?.sets()? {
        // The tree also has kills, and statements that were found dead.
        if let Ok(id) = scop.statement_named(set.name()?)
            && !scop.statements[id.0].never_runs()?
        {
            statements.insert(id);
        }
    }
    Ok(statements)
}

fn collect(scop: &Scop, node: &ScheduleNode, mut depth: u32, loops: &mut Vec<Loop>) -> Result<()> {
    for declared_parallel in node.band_coincidence()? {
        let statements = statements_under(scop, node)?;
        loops.push(Loop {
            statements,
            depth,
            declared_parallel,
        });
        depth += 1;
    }
    (0..node.n_children()?)
        .try_for_each(|child| collect(scop, &node.child(child.cast_signed())?, depth, loops))
}
