//! Dead-code elimination.

use crate::dependences::{flow, live_out};
use crate::isl::Result;
use crate::scop::Scop;

/// Shrinks each domain towards the instances whose values reach the end of the SCoP. A statement's
/// only effects are its writes: calls never enter a SCoP.
pub(crate) fn eliminate(scop: &Scop) -> Result<Scop> {
    let instances = scop.instances()?;
    let producers = flow(scop, |_| true)?.pairs.reverse()?;
    let mut needed = live_out(scop, |_| true)?.domain()?;
    // With no result at all, the code was written to be timed or looked at.
    if needed.is_empty()? {
        return Ok(scop.clone());
    }
    // Taking the affine hull keeps the domains simple, and makes the loop end.
    let live = loop {
        let live = needed.affine_hull()?.intersect(&instances)?;
        let feeding = live.apply(&producers)?;
        if feeding.is_subset(&live)? {
            break live;
        }
        needed = live.union(&feeding)?;
    };
    let mut trimmed = scop.clone();
    for statement in &mut trimmed.parts_mut().statements {
        let domain = live.extract_set(&statement.domain.get_space()?)?;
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
