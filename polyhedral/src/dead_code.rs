//! Dead-code elimination.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::dependences::{by_statement, flow, live_out};
use crate::isl::{Result, Set};
use crate::scop::{Scop, StmtId};

/// Shrinks each domain towards the instances whose values reach the end of the SCoP. A statement's
/// only effects are its writes and assertions: calls never enter a SCoP.
pub(crate) fn eliminate(scop: &Scop) -> Result<Scop> {
    let (flows, results) = (
        by_statement(scop, &flow(scop, |_| true)?.pairs)?,
        live_out(scop, |_| true)?.domain()?,
    );
    // With no result at all, the code was written to be timed or looked at.
    if results.is_empty()? {
        return Ok(scop.clone());
    }
    let named = results
        .sets()?
        .into_iter()
        .map(|set| Ok((scop.statement_named(set.name()?)?, set)));
    let mut needed = named.collect::<Result<Vec<_>>>()?;
    let asserting = (0..)
        .map(StmtId)
        .zip(&scop.statements)
        .filter(|(_, own)| own.asserts);
    needed.extend(asserting.map(|(id, own)| (id, own.domain.clone())));
    // Taking the affine hull keeps the domains simple, and makes the loop end. Each round follows
    // only what the last one added, so a long chain takes linear time.
    let (mut live, mut grown) = (BTreeMap::<StmtId, Set>::new(), BTreeSet::new());
    while !needed.is_empty() || !grown.is_empty() {
        for (id, more) in needed.drain(..) {
            if !more.is_empty()?
                && !live
                    .get(&id)
                    .map_or(Ok(false), |known| more.is_subset(known))?
            {
                let all = live
                    .get(&id)
                    .map_or(Ok(more.clone()), |known| known.union(&more))?;
                live.insert(
                    id,
                    all.affine_hull()?
                        .to_set()?
                        .intersect(&scop.statements[id.0].domain)?,
                );
                grown.insert(id);
            }
        }
        if let Some(reader) = grown.pop_last() {
            for (source, _, pairs) in flows.iter().filter(|(_, sink, _)| *sink == reader) {
                needed.push((*source, live[&reader].apply(&pairs.reverse()?)?));
            }
        }
    }
    let mut trimmed = scop.clone();
    for (index, statement) in trimmed.parts_mut().statements.iter_mut().enumerate() {
        let domain = live
            .remove(&StmtId(index))
            .map_or_else(|| statement.domain.subtract(&statement.domain), Ok)?;
        if !statement.domain.is_subset(&domain)? {
            statement.domain = domain.coalesce()?;
        }
    }
    Ok(trimmed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_same, scop};

    #[test]
    fn keeps_the_last_write_and_what_feeds_it() {
        let trimmed = eliminate(&scop(&[
            ("R[i] : 0 <= i < 8", "0, i, 0", "dead_unread[i] ="),
            ("S[i] : 0 <= i < 8", "0, i, 1", "dead_feeder[] ="),
            ("T[i] : 0 <= i < 8", "0, i, 2", "last[] = dead_feeder[]"),
            ("U[i] : 0 <= i < 8", "0, i, 3", "maybe[] ?="),
        ]));
        assert_same(
            &trimmed
                .unwrap()
                .relation(|access| access.kind.writes())
                .unwrap(),
            "{ S[7] -> dead_feeder[]; T[7] -> last[]; U[i] -> maybe[] : 0 <= i < 8 }",
        );
    }
}
