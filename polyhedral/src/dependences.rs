//! Dataflow analysis: which instances must stay in order, and which values cross the SCoP's edge.

use crate::isl::Dim;
use crate::isl::{Map, Result, Schedule, UnionAccessInfo, UnionFlow, UnionMap};
use crate::scop::{Access, AccessKind, Scop, StmtId, Storage};

pub(crate) struct Dependences {
    /// `{ Stmt[i] -> Stmt[j] }`: `j` may read what `i` wrote.
    pub(crate) flow: UnionMap,
    /// `{ Stmt[i] -> Stmt[j] }`: `j` may overwrite what `i` read or wrote.
    pub(crate) false_: UnionMap,
    /// `{ Stmt[i] -> Array[a] }`: reads whose value may come from outside the SCoP.
    pub(crate) live_in: UnionMap,
}

/// Where the values that some reads see come from.
pub(crate) struct Flow {
    /// `{ Stmt[i] -> Stmt[j] }`: `j` may read what `i` wrote.
    pub(crate) pairs: UnionMap,
    /// `{ Stmt[i] -> Array[a] }`: reads whose value may come from outside the SCoP.
    pub(crate) live_in: UnionMap,
}

/// For each sink, the earlier sources of its element with no kill in between.
fn reaching(
    sinks: &UnionMap,
    sources: &UnionMap,
    kills: &UnionMap,
    order: &Schedule,
) -> Result<UnionFlow> {
    UnionAccessInfo::from_sink(sinks)?
        .set_may_source(sources)?
        .set_kill(kills)?
        .set_schedule(order)?
        .compute_flow()
}

fn must_write(access: &Access) -> bool {
    access.kind == AccessKind::MustWrite
}

/// The flow of values through the accesses that `select` accepts.
pub(crate) fn flow(scop: &Scop, select: impl Fn(&Access) -> bool) -> Result<Flow> {
    let reads = scop.tagged(|access| select(access) && !access.kind.writes())?;
    let writes = scop.tagged(|access| select(access) && access.kind.writes())?;
    let must_writes = scop.tagged(|access| select(access) && must_write(access))?;
    let untag = reads
        .union(&writes)?
        .domain()?
        .unwrap()?
        .domain_map_union_pw_multi_aff()?;
    let order = scop.source_order.pullback_union_pw_multi_aff(&untag)?;
    let flow = reaching(&reads, &writes, &must_writes, &order)?;
    Ok(Flow {
        pairs: flow.get_may_dependence()?.factor_domain()?.coalesce()?,
        live_in: flow.get_may_no_source()?.domain_factor_domain()?,
    })
}

/// `{ Stmt[i] -> Array[a] }`: the selected writes whose value may be read after the SCoP.
pub(crate) fn live_out(scop: &Scop, select: impl Fn(&Access) -> bool) -> Result<UnionMap> {
    let kept =
        |access: &Access| select(access) && scop.arrays[access.array.0].storage == Storage::Live;
    let writes = scop.relation(|access| kept(access) && access.kind.writes())?;
    let must_writes = scop.relation(|access| kept(access) && must_write(access))?;
    let overwritten = reaching(&must_writes, &writes, &must_writes, &scop.source_order)?
        .get_full_may_dependence()?
        .range_factor_range()?;
    writes.subtract(&overwritten)
}

impl Dependences {
    pub(crate) fn of(scop: &Scop) -> Result<Self> {
        let Flow { pairs, live_in } = flow(scop, |_| true)?;
        let writes = scop.relation(|access| access.kind.writes())?;
        let (all, kills) = (scop.relation(|_| true)?, scop.relation(must_write)?);
        let false_ = reaching(&writes, &all, &kills, &scop.source_order)?.get_may_dependence()?;
        Ok(Self {
            flow: pairs,
            false_: false_.coalesce()?,
            live_in,
        })
    }

    /// `{ Stmt[i] -> Stmt[j] }`: every pair that must keep its order, up to transitivity.
    pub(crate) fn all(&self) -> Result<UnionMap> {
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
        assert_same(&found.live_in, "[p0] -> { S[1] -> A[0] : p0 > 1 }");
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
}
