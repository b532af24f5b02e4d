//! Expansion: storage that loop iterations reuse gets a cell for each of them, which removes the
//! false dependences that would serialise the loops. The GPU mapper turns the cells back into a
//! register or a private array where one thread owns them.

mod cells;

use std::collections::BTreeSet;

use crate::analysis::dependences::{by_statement, flow, live_out};
use crate::isl::{Dim, Map, Result};
use crate::loops::{Loop, source_loops};
use crate::scop::{Access, ArrayId, Scop, StmtId};
use cells::give_cells;

/// Statements that are joined, directly or not, by values that flow through one array.
struct Web {
    statements: BTreeSet<StmtId>,
    /// `{ Stmt[i] -> Stmt[j] }`: the flow between them.
    flow: Vec<Map>,
    /// `{ Stmt[i] -> Array[a] }`: its writes that may be read after the SCoP.
    live_out: Vec<(StmtId, Map)>,
}

/// Moves each web that no value enters, and that is worth it, to a temporary of its own.
pub(crate) fn expand(scop: &Scop) -> Result<Scop> {
    let mut expanded = scop.clone();
    let mut free_loops = None;
    for array in (0..scop.arrays.len()).map(ArrayId) {
        if !may_be_reused(scop, array)? {
            continue;
        }
        for web in webs(scop, array)? {
            let mut depths = steady_depths(scop, &web)?;
            // A scalar's cells are cheap, and also part its unrelated uses. Anything else must free a loop.
            if scop.arrays[array.0].rank > 0 || !web.live_out.is_empty() {
                let loops = match &mut free_loops {
                    Some(loops) => loops,
                    unknown => unknown.insert(loops_without_flow(scop)?),
                };
                depths = blocked_depths(scop, array, &web, &depths, loops)?;
                if depths.is_empty() {
                    continue;
                }
            }
            if let Some(rewritten) = give_cells(&expanded, array, &web, &depths)? {
                expanded = rewritten;
            }
        }
    }
    Ok(expanded)
}

/// Whether an element is overwritten, as opposed to updated or written once.
fn may_be_reused(scop: &Scop, array: ArrayId) -> Result<bool> {
    for (statement, access) in scop.accesses() {
        let overwrites =
            access.array == array && access.kind.writes() && access.reduction.is_none();
        if overwrites
            && (scop.arrays[array.0].rank == 0 || !statement.touches(access)?.is_injective()?)
        {
            return Ok(true);
        }
    }
    Ok(scop.kills.iter().any(|kill| kill.array == array))
}

fn webs(scop: &Scop, array: ArrayId) -> Result<Vec<Web>> {
    let of_array = |access: &Access| access.array == array;
    let mut webs = Vec::new();
    for (index, statement) in scop.statements.iter().enumerate() {
        if statement.accesses.iter().any(of_array) && !statement.never_runs()? {
            webs.push(Web {
                statements: [StmtId(index)].into(),
                flow: Vec::new(),
                live_out: Vec::new(),
            });
        }
    }
    let flow = flow(scop, of_array)?;
    for (source, sink, pairs) in by_statement(scop, &flow.pairs)? {
        let mut joined = Web {
            statements: BTreeSet::new(),
            flow: vec![pairs],
            live_out: Vec::new(),
        };
        let touched = |web: &mut Web| [source, sink].iter().any(|id| web.statements.contains(id));
        for web in webs.extract_if(.., touched) {
            joined.statements.extend(web.statements);
            joined.flow.extend(web.flow);
        }
        webs.push(joined);
    }
    for writes in live_out(scop, of_array)?.maps()? {
        let id = scop.statement_named(writes.name(Dim::In)?)?;
        if let Some(web) = webs.iter_mut().find(|web| web.statements.contains(&id))
            && !writes.is_empty()?
        {
            web.live_out.push((id, writes));
        }
    }
    // Last values are restored at the very end, which is in order only if they are one web's.
    if webs.iter().filter(|web| !web.live_out.is_empty()).count() > 1 {
        webs.retain(|web| web.live_out.is_empty());
    }
    for reads in flow.live_in.maps()? {
        if !reads.is_empty()? {
            let id = scop.statement_named(reads.name(Dim::In)?)?;
            webs.retain(|web| !web.statements.contains(&id));
        }
    }
    webs.sort_by_key(|web| web.statements.first().copied());
    Ok(webs)
}

/// The iterators along which none of a web's values flows. With those as subscripts, the last write
/// before a read has the same cell as the read, so the read sees the value that it saw before.
fn steady_depths(scop: &Scop, web: &Web) -> Result<Vec<u32>> {
    let mut statements = web.statements.iter().map(|id| &scop.statements[id.0]);
    let shared = statements.try_fold(u32::MAX, |depth, s| s.depth().map(|own| own.min(depth)))?;
    let mut steady = Vec::new();
    'depths: for depth in 0..shared {
        for pairs in &web.flow {
            let position = depth.cast_signed();
            if !pairs.is_subset(&pairs.equate(Dim::In, position, Dim::Out, position)?)? {
                continue 'depths;
            }
        }
        steady.push(depth);
    }
    Ok(steady)
}

/// The loops that would be parallel, or reductions, but for reused storage.
fn loops_without_flow(scop: &Scop) -> Result<Vec<Loop>> {
    let flow = by_statement(
        scop,
        &flow(scop, |access| access.reduction.is_none())?.pairs,
    )?;
    let mut free = Vec::new();
    'loops: for candidate in source_loops(scop)? {
        for (source, sink, pairs) in &flow {
            if candidate.carried(*source, *sink, pairs)?.is_some() {
                continue 'loops;
            }
        }
        free.push(candidate);
    }
    Ok(free)
}

/// Those of `depths` at which a free loop around the web writes an element of `array` again.
fn blocked_depths(
    scop: &Scop,
    array: ArrayId,
    web: &Web,
    depths: &[u32],
    free: &[Loop],
) -> Result<Vec<u32>> {
    let mut blocked = BTreeSet::new();
    let around = |found: &&Loop| {
        depths.contains(&found.depth) && web.statements.is_subset(&found.statements)
    };
    for &id in &web.statements {
        let statement = &scop.statements[id.0];
        for write in statement
            .accesses
            .iter()
            .filter(|a| a.array == array && a.kind.writes())
        {
            let touches = statement.touches(write)?;
            let rewrites = touches.apply_range(&touches.reverse()?)?;
            for found in free.iter().filter(around) {
                if found.carried(id, id, &rewrites)?.is_some() {
                    blocked.insert(found.depth);
                }
            }
        }
    }
    Ok(blocked.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_same, scop};

    fn writes_after_expansion(statements: &[(&str, &str, &str)]) -> crate::isl::UnionMap {
        let expanded = expand(&scop(statements)).unwrap();
        expanded.relation(|access| access.kind.writes()).unwrap()
    }

    #[test]
    fn a_row_sum_gets_a_cell_per_row() {
        let writes = writes_after_expansion(&[
            ("S[i] : -2 <= i < 8", "i, 0, 0", "dead[] ="),
            (
                "T[i, j] : -2 <= i < 8 and 0 <= j < 8",
                "i, 1, j",
                "dead[] = dead[]",
            ),
        ]);
        assert_same(
            &writes,
            "{ S[i] -> dead_1[i + 2] : -2 <= i < 8; \
               T[i, j] -> dead_1[i + 2] : -2 <= i < 8 and 0 <= j < 8 }",
        );
    }

    #[test]
    fn cells_start_at_zero_wherever_the_loop_does() {
        let writes = writes_after_expansion(&[("S[i] : -p0 <= i < p0", "i", "dead[] =")]);
        assert_same(
            &writes,
            "[p0] -> { S[i] -> dead_1[i + p0] : -p0 <= i < p0 }",
        );
    }

    #[test]
    fn a_value_that_enters_stays_in_its_buffer() {
        let writes = writes_after_expansion(&[("S[i] : 0 <= i < 8", "i", "dead[] = dead[]")]);
        assert_same(&writes, "{ S[i] -> dead[] : 0 <= i < 8 }");
    }

    #[test]
    fn a_scratch_row_that_is_read_afterwards_keeps_its_last_values() {
        let expanded = expand(&scop(&[
            (
                "S[i, j] : 0 <= i < p0 and 0 <= j < 8",
                "i, 0, j",
                "row[j] = A[i, j]",
            ),
            (
                "T[i, j] : 0 <= i < p0 and 0 <= j < 8",
                "i, 1, j",
                "A[i, j] = row[7 - j]",
            ),
        ]));
        let expanded = expanded.unwrap();
        let restored =
            |access: &Access| access.function.name(Dim::In).unwrap().unwrap() == "Last_row";
        assert_same(
            &expanded.relation(restored).unwrap(),
            "[p0] -> { Last_row[j] -> row_2[p0 - 1, j] : p0 > 0 and 0 <= j < 8; \
                       Last_row[j] -> row[j] : p0 > 0 and 0 <= j < 8 }",
        );
    }

    #[test]
    fn an_array_is_not_expanded_along_a_loop_that_is_sequential_anyway() {
        let writes = writes_after_expansion(&[
            (
                "S[t, j] : 0 <= t < 4 and 0 <= j < 8",
                "t, 0, j",
                "dead[j] = A[j]",
            ),
            (
                "T[t, j] : 0 <= t < 4 and 0 <= j < 8",
                "t, 1, j",
                "A[j] = dead[7 - j]",
            ),
        ]);
        assert_same(
            &writes,
            "{ S[t, j] -> dead[j] : 0 <= t < 4 and 0 <= j < 8; \
                                T[t, j] -> A[j] : 0 <= t < 4 and 0 <= j < 8 }",
        );
    }

    #[test]
    fn a_last_value_that_may_not_be_written_prevents_expansion() {
        let writes = writes_after_expansion(&[("S[i] : 0 <= i < 8", "i", "x[] ?=")]);
        assert_same(&writes, "{ S[i] -> x[] : 0 <= i < 8 }");
    }

    #[test]
    fn a_conditional_write_keeps_the_value_of_the_previous_iteration() {
        let writes = writes_after_expansion(&[
            ("R[]", "0, 0, 0", "dead[] ="),
            ("S[i] : 0 <= i < 8", "1, i, 0", "dead[] ?="),
            ("T[i] : 0 <= i < 8", "1, i, 1", "B[i] = dead[]"),
        ]);
        assert_same(
            &writes,
            "{ R[] -> dead_2[]; S[i] -> dead_2[] : 0 <= i < 8; T[i] -> B[i] : 0 <= i < 8 }",
        );
    }
}
