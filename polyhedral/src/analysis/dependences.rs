//! Dataflow analysis: which instances must stay in order, and which values cross the SCoP's edge.

use std::collections::BTreeSet;

use crate::analysis::dataflow::reaching;
use crate::declared;
use crate::isl::{Dim, Map, Result, UnionFlow, UnionMap, UnionSet};
use crate::scop::{Access, AccessKind, ArrayId, Scop, StmtId, Storage};

/// Each relation is `{ Stmt[i] -> Stmt[j] }`. What follows by transitivity may be left out.
pub(crate) struct Dependences {
    /// `j` may read what `i` wrote.
    pub(crate) flow: UnionMap,
    /// `j` may overwrite or update what `i` read or wrote.
    pub(crate) false_: UnionMap,
    /// Both update one accumulator with one operator. Either may go first, but not both at once.
    pub(crate) commuting: UnionMap,
}

/// Where the values that some reads see come from.
pub(crate) struct Flow {
    /// `{ [Stmt[i] -> Write[]] -> [Stmt[j] -> Read[]] }`: the live ranges.
    pub(crate) tagged: UnionMap,
    /// `{ Stmt[i] -> Stmt[j] }`: the same, by statement.
    pub(crate) pairs: UnionMap,
    /// `{ Stmt[i] -> Array[a] }`: reads whose value may come from outside the SCoP.
    pub(crate) live_in: UnionMap,
}

fn must_write(access: &Access) -> bool {
    access.kind == AccessKind::MustWrite
}

/// The flow of values through the accesses that `select` accepts.
pub(crate) fn flow(scop: &Scop, select: impl Fn(&Access) -> bool) -> Result<Flow> {
    let reads = scop.tagged(|access| select(access) && !access.kind.writes())?;
    let writes = scop.tagged(|access| select(access) && access.kind.writes())?;
    let kills = scop
        .tagged(|access| select(access) && must_write(access))?
        .union(&scop.tagged_kills()?)?;
    let flow = reaching(scop, &reads, &writes, &kills)?;
    let tagged = flow.get(UnionFlow::get_may_dependence)?;
    Ok(Flow {
        pairs: tagged.factor_domain()?.coalesce()?,
        tagged,
        live_in: flow
            .get(UnionFlow::get_may_no_source)?
            .domain_factor_domain()?,
    })
}

/// `{ [Stmt[i] -> Read[]] -> [Stmt[j] -> Write[]] }`: the dependences that would keep the selected
/// live ranges apart if each went through `storage`, which is `{ Array[a] -> Storage[s] }`.
pub(crate) fn order(
    scop: &Scop,
    select: impl Fn(&Access) -> bool,
    storage: &UnionMap,
) -> Result<UnionMap> {
    let reads = scop
        .tagged(|access| select(access) && !access.kind.writes())?
        .apply_range(storage)?;
    let writes = scop
        .tagged(|access| select(access) && access.kind.writes())?
        .apply_range(storage)?;
    reaching(scop, &writes, &reads, &UnionMap::empty()?)?.get(UnionFlow::get_may_dependence)
}

/// `{ Stmt[i] -> Array[a] }`: the selected writes whose value may be read after the SCoP.
pub(crate) fn live_out(scop: &Scop, select: impl Fn(&Access) -> bool) -> Result<UnionMap> {
    let kept =
        |access: &Access| select(access) && scop.arrays[access.array.0].storage == Storage::Live;
    let writes = scop.relation(|access| kept(access) && access.kind.writes())?;
    let must_writes = scop.relation(|access| kept(access) && must_write(access))?;
    let overwritten = reaching(scop, &must_writes, &writes, &must_writes)?
        .get(UnionFlow::get_full_may_dependence)?
        .range_factor_range()?;
    writes.subtract(&overwritten)
}

/// Whether one of `reads`, which is `{ Stmt[i] -> Array[a] }`, comes after a write of its element by
/// one of `writers`.
pub(crate) fn reads_earlier_write(
    scop: &Scop,
    reads: &Map,
    array: ArrayId,
    writers: &UnionSet,
) -> Result<bool> {
    let writes = scop.relation(|access| access.array == array && access.kind.writes())?;
    let (reads, none) = (UnionMap::union_of([Ok(reads.clone())])?, UnionMap::empty()?);
    let found = reaching(scop, &reads, &writes.intersect_domain(writers)?, &none)?;
    Ok(!found
        .get(UnionFlow::get_may_dependence)?
        .domain()?
        .is_empty()?)
}

impl Dependences {
    pub(crate) fn of(scop: &Scop) -> Result<Self> {
        let trusted = |access: &Access| declared::is_trusted(scop, access.array);
        // A write hides what came before only if it stays in order with it.
        let kills = scop.relation(|a| must_write(a) && a.reduction.is_none() && !trusted(a))?;
        let independent = declared::independent(scop)?;
        type Select<'a> = &'a dyn Fn(&Access) -> bool;
        let pairs = |sink: Select, source: Select| {
            let among = |select: Select| {
                let sinks = scop.relation(|access| select(access) && sink(access))?;
                let sources = scop.relation(|access| select(access) && source(access))?;
                reaching(scop, &sinks, &sources, &kills)?.get(UnionFlow::get_may_dependence)
            };
            let doubtful = among(&trusted)?.subtract(&independent)?;
            among(&|access| !trusted(access))?
                .union(&doubtful)?
                .coalesce()
        };

        let writes = |access: &Access| access.kind.writes();
        let mut found = Self {
            flow: pairs(
                &|access| !writes(access) && access.reduction.is_none(),
                &writes,
            )?,
            false_: pairs(
                &|access| writes(access) && access.reduction.is_none(),
                &|_| true,
            )?,
            commuting: UnionMap::empty()?,
        };
        for operator in BTreeSet::from_iter(scop.accesses().filter_map(|(_, a)| a.reduction)) {
            let updates = |access: &Access| writes(access) && access.reduction == Some(operator);
            let others = |access: &Access| access.reduction != Some(operator);
            found.false_ = found.false_.union(&pairs(&updates, &others)?)?;
            found.commuting = found.commuting.union(&pairs(&updates, &updates)?)?;
        }
        Ok(found)
    }

    /// `{ Stmt[i] -> Stmt[j] }`: the pairs that must keep their order.
    pub(crate) fn ordered(&self) -> Result<UnionMap> {
        self.flow.union(&self.false_)?.coalesce()
    }
}

/// The non-empty parts of `{ Stmt[i] -> Stmt[j] }`, by source and sink.
pub(crate) fn by_statement(scop: &Scop, pairs: &UnionMap) -> Result<Vec<(StmtId, StmtId, Map)>> {
    let mut parts = Vec::new();
    for map in pairs.maps()? {
        if !map.is_empty()? {
            let source = scop.statement_named(map.name(Dim::In)?)?;
            parts.push((source, scop.statement_named(map.name(Dim::Out)?)?, map));
        }
    }
    parts.sort_by_key(|&(source, sink, _)| (source, sink));
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_same, scop};

    #[test]
    fn a_recurrence_has_flow_and_reads_its_first_element_from_outside() {
        let scop = scop(&[("S[i] : 1 <= i < p0", "i", "A[i] = A[i - 1]")]);
        let found = Dependences::of(&scop).unwrap();
        assert_same(
            &found.flow,
            "[p0] -> { S[i] -> S[i + 1] : 1 <= i < p0 - 1 }",
        );
        assert_same(&found.false_, "{ }");
        assert_same(
            &flow(&scop, |_| true).unwrap().live_in,
            "[p0] -> { S[1] -> A[0] : p0 > 1 }",
        );
    }

    #[test]
    fn an_overwrite_waits_for_the_read() {
        let scop = scop(&[("S[i] : 0 <= i < p0", "i", "A[i] = A[i + 1]")]);
        let found = Dependences::of(&scop).unwrap();
        assert_same(&found.flow, "{ }");
        assert_same(
            &found.false_,
            "[p0] -> { S[i] -> S[i + 1] : 0 <= i < p0 - 1 }",
        );
    }

    #[test]
    fn only_a_must_write_hides_an_earlier_value() {
        for (write, flow, live_out_writes) in [
            ("A[] =", "{ T[] -> U[] }", "{ T[] -> A[]; U[] -> B[] }"),
            (
                "A[] ?=",
                "{ S[] -> U[]; T[] -> U[] }",
                "{ S[] -> A[]; T[] -> A[]; U[] -> B[] }",
            ),
        ] {
            let scop = scop(&[
                ("S[]", "0", "A[] ="),
                ("T[]", "1", write),
                ("U[]", "2", "B[] = A[]"),
            ]);
            assert_same(&Dependences::of(&scop).unwrap().flow, flow);
            assert_same(&live_out(&scop, |_| true).unwrap(), live_out_writes);
        }
    }

    #[test]
    fn updates_commute_with_each_other_but_not_with_a_reader_of_partial_sums() {
        let scop = scop(&[
            ("S[i] : 0 <= i < 4", "i, 0", "sum[] += A[i]"),
            ("T[i] : i = 1", "i, 1", "B[i] = sum[]"),
        ]);
        let found = Dependences::of(&scop).unwrap();
        assert_same(&found.commuting, "{ S[i] -> S[j] : 0 <= i < j < 4 }");
        assert_same(
            &found.ordered().unwrap(),
            "{ S[i] -> T[1] : 0 <= i <= 1; T[1] -> S[j] : 2 <= j < 4 }",
        );
    }

    #[test]
    fn a_kill_ends_the_values_of_the_previous_iteration() {
        let statements = [
            ("kill[i] : 0 <= i < 4", "i, 0", "dead[] ="),
            ("S[i] : 0 <= i < 4", "i, 1", "dead[] ?="),
            ("T[i] : 0 <= i < 4", "i, 2", "B[i] = dead[]"),
        ];
        let found = flow(&scop(&statements), |_| true).unwrap();
        assert_same(&found.pairs, "{ S[i] -> T[i] : 0 <= i < 4 }");
        assert_same(&found.live_in, "{ }");
    }

    #[test]
    fn a_scatter_is_independent_only_where_that_is_declared() {
        let ordered = |time| {
            let scop = scop(&[("S[i] : 0 <= i < 3", time, "A[?] ?=")]);
            Dependences::of(&scop).unwrap().ordered().unwrap()
        };
        assert_same(&ordered("i"), "{ S[i] -> S[j] : 0 <= i < j < 3 }");
        assert_same(&ordered("parallel i"), "{ }");
    }
}
