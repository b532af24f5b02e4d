//! The legality checker: does a mapped schedule keep the source's order, with no race?
//!
//! It trusts nothing that the scheduler or the mapper worked out. It starts again from the accesses
//! and takes every pair of instances that touch one element, one of them writing. Two updates of
//! an accumulator by one operator may swap, but not race.

use std::collections::BTreeSet;
use std::fmt;

use crate::declared;
use crate::isl::{Error, Map, Result, UnionMap};
use crate::scop::{Access, ArrayId, Scop, Statement};

/// Where and when a statement's instances run. Each map is `{ Stmt[i] -> [coordinates] }`.
pub(crate) struct Placement {
    /// Launches run one after another, in lexicographic order.
    pub(crate) launch: Map,
    /// The blocks of a launch run in any order.
    pub(crate) block: Map,
    /// So do the points of a block's tile, whichever threads own them.
    pub(crate) thread: Map,
    /// A point's instances run in lexicographic order. The threads that share a reduction count as
    /// one, which takes the whole reduction in a single step.
    pub(crate) step: Map,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    Reordered,
    RaceAcrossBlocks,
    RaceAcrossThreads,
    Simultaneous,
}

/// Two instances that the source orders and the schedule does not.
#[derive(Debug)]
pub(crate) struct Violation {
    pub(crate) fault: Fault,
    pub(crate) array: String,
    /// `{ [Earlier[i] -> Later[j]] }`, with values for the parameters.
    pub(crate) instances: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fault = match self.fault {
            Fault::Reordered => "are swapped",
            Fault::RaceAcrossBlocks => "race between blocks",
            Fault::RaceAcrossThreads => "race between threads",
            Fault::Simultaneous => "have no order",
        };
        write!(
            formatter,
            "two accesses to {} {fault}: {}",
            self.array, self.instances
        )
    }
}

/// One statement that runs, with its source time and its placement.
struct Placed<'a> {
    statement: &'a Statement,
    source_time: Map,
    placement: &'a Placement,
}

/// Finds a violation, if there is one. `placements` has an entry for each statement.
pub(crate) fn check(scop: &Scop, placements: &[Option<Placement>]) -> Result<Option<Violation>> {
    let source_times = scop.times(&scop.source_order)?;
    let mut placed = Vec::new();
    for ((statement, time), placement) in scop.statements.iter().zip(source_times).zip(placements) {
        if let Some(source_time) = time {
            let placement = runs_once(statement, placement.as_ref())?;
            placed.push(Placed {
                statement,
                source_time,
                placement,
            });
        }
    }
    let independent = declared::independent(scop)?;
    for earlier in &placed {
        for later in &placed {
            if let Some(violation) = check_pair(scop, &independent, earlier, later)? {
                return Ok(Some(violation));
            }
        }
    }
    Ok(None)
}

fn runs_once<'a>(statement: &Statement, placement: Option<&'a Placement>) -> Result<&'a Placement> {
    let wrong = || Error::Failed(format!("`{}` does not run exactly once", statement.name));
    let placement = placement.ok_or_else(wrong)?;
    for map in [
        &placement.launch,
        &placement.block,
        &placement.thread,
        &placement.step,
    ] {
        if !map.is_single_valued()? || !statement.domain.is_subset(&map.domain()?)? {
            return Err(wrong());
        }
    }
    Ok(placement)
}

/// What two accesses to one element need.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Order,
    Exclusion,
}

fn need(one: &Access, other: &Access) -> Option<Need> {
    if !one.kind.writes() && !other.kind.writes() {
        None
    } else if one.reduction.is_none() || one.reduction != other.reduction {
        Some(Need::Order)
    } else {
        (!one.is_atomic() || !other.is_atomic()).then_some(Need::Exclusion)
    }
}

fn check_pair(
    scop: &Scop,
    independent: &UnionMap,
    earlier: &Placed,
    later: &Placed,
) -> Result<Option<Violation>> {
    let (first, second) = (earlier.statement, later.statement);
    for array in BTreeSet::from_iter(first.accesses.iter().map(|access| access.array)) {
        for need in [Need::Order, Need::Exclusion] {
            let Some(conflicts) = conflicts(array, need, first, second)? else {
                continue;
            };
            let mut pairs =
                conflicts.intersect(&earlier.source_time.lex_lt_map(&later.source_time)?)?;
            if declared::is_trusted(scop, array) {
                pairs = pairs.subtract(&independent.between(&first.domain, &second.domain)?)?;
            }
            if let Some((fault, pairs)) =
                misplaced(pairs, need, earlier.placement, later.placement)?
            {
                let instances = pairs.wrap()?.sample()?.to_set()?.to_text()?;
                return Ok(Some(Violation {
                    fault,
                    array: scop.arrays[array.0].name.clone(),
                    instances,
                }));
            }
        }
    }
    Ok(None)
}

/// `{ First[i] -> Second[j] }`: instances that touch one element of `array` and have `wanted` need.
fn conflicts(
    array: ArrayId,
    wanted: Need,
    first: &Statement,
    second: &Statement,
) -> Result<Option<Map>> {
    let mut all: Option<Map> = None;
    for one in first.accesses.iter().filter(|access| access.array == array) {
        for other in second
            .accesses
            .iter()
            .filter(|access| access.array == array)
        {
            if need(one, other) == Some(wanted) {
                let pairs = first
                    .touches(one)?
                    .apply_range(&second.touches(other)?.reverse()?)?;
                all = Some(all.map_or(Ok(pairs.clone()), |all| all.union(&pairs))?);
            }
        }
    }
    all.map(|all| all.coalesce()).transpose()
}

/// The pairs whose need is not sure to be met.
fn misplaced(
    mut pairs: Map,
    need: Need,
    first: &Placement,
    second: &Placement,
) -> Result<Option<(Fault, Map)>> {
    for (one, other, fault) in [
        (&first.launch, &second.launch, Fault::Reordered),
        (&first.block, &second.block, Fault::RaceAcrossBlocks),
        (&first.thread, &second.thread, Fault::RaceAcrossThreads),
        (&first.step, &second.step, Fault::Reordered),
    ] {
        if pairs.is_empty()? {
            return Ok(None);
        }
        let together = one.apply_range(&other.reverse()?)?;
        let wrong = match (fault, need) {
            (Fault::Reordered, Need::Order) => Some(pairs.intersect(&one.lex_gt_map(other)?)?),
            (Fault::Reordered, Need::Exclusion) => None,
            _ => Some(pairs.subtract(&together)?),
        };
        if let Some(wrong) = wrong
            && !wrong.is_empty()?
        {
            return Ok(Some((fault, wrong)));
        }
        if fault == Fault::Reordered {
            pairs = pairs.intersect(&together)?;
        }
    }
    Ok((need == Need::Order && !pairs.is_empty()?).then_some((Fault::Simultaneous, pairs)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::scop;

    /// Places `A[i][j] = A[i - 1][j]`, which is parallel in `j` alone.
    fn verdict(placement: [&str; 4]) -> Result<Option<Violation>> {
        verdict_on("A[i, j] = A[i - 1, j]", placement)
    }

    fn verdict_on(
        body: &str,
        [launch, block, thread, step]: [&str; 4],
    ) -> Result<Option<Violation>> {
        let domain = "S[i, j] : 1 <= i < p0 and 0 <= j < p0";
        let scop = scop(&[(domain, "i, j", body)]);
        let map = |range: &str| Map::parse(&format!("{{ S[i, j] -> {range} }}")).unwrap();
        let placement = Placement {
            launch: map(launch),
            block: map(block),
            thread: map(thread),
            step: map(step),
        };
        check(&scop, &[Some(placement)])
    }

    fn fault(placement: [&str; 4]) -> Option<Fault> {
        verdict(placement).unwrap().map(|violation| violation.fault)
    }

    #[test]
    fn accepts_the_carrying_loop_on_the_host_or_in_the_thread() {
        assert_eq!(fault(["[i]", "[floor(j/32)]", "[j mod 32]", "[]"]), None);
        assert_eq!(fault(["[]", "[floor(j/32)]", "[j mod 32]", "[i]"]), None);
    }

    #[test]
    fn names_each_kind_of_fault() {
        assert_eq!(fault(["[-i]", "[j]", "[]", "[]"]), Some(Fault::Reordered));
        assert_eq!(fault(["[]", "[j]", "[]", "[-i]"]), Some(Fault::Reordered));
        assert_eq!(
            fault(["[]", "[floor(i/32)]", "[j]", "[i]"]),
            Some(Fault::RaceAcrossBlocks)
        );
        assert_eq!(
            fault(["[]", "[j]", "[i mod 2]", "[i]"]),
            Some(Fault::RaceAcrossThreads)
        );
        assert_eq!(fault(["[]", "[j]", "[]", "[]"]), Some(Fault::Simultaneous));
    }

    #[test]
    fn updates_may_swap_but_only_atomic_ones_may_race() {
        let fault = |body, placement| {
            verdict_on(body, placement)
                .unwrap()
                .map(|found| found.fault)
        };
        assert_eq!(fault("A[j] +=", ["[-i]", "[j]", "[]", "[]"]), None);
        assert_eq!(
            fault("A[j] +=", ["[]", "[j]", "[i]", "[]"]),
            Some(Fault::RaceAcrossThreads)
        );
        assert_eq!(fault("A[?] +=", ["[]", "[j]", "[i]", "[]"]), None);
    }

    #[test]
    fn shows_two_instances() {
        let violation = verdict(["[-i]", "[j]", "[]", "[]"])
            .unwrap()
            .unwrap()
            .to_string();
        assert!(
            violation.starts_with("two accesses to A are swapped"),
            "{violation}"
        );
        assert_eq!(violation.matches("S[").count(), 2, "{violation}");
    }

    #[test]
    fn refuses_a_dropped_or_repeated_instance() {
        assert!(verdict(["[i] : i > 1", "[j]", "[]", "[]"]).is_err());
        assert!(verdict(["[i]", "[j]", "[t] : 0 <= t <= 1", "[]"]).is_err());
    }
}
