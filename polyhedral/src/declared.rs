//! What follows from a loop that the input declares parallel.
//!
//! Where subscripts depend on data, the declaration is trusted. Where they are affine it can be
//! checked, so the parameters for which it is false go to the host.

use crate::isl::{Map, Result, Set, UnionMap};
use crate::loops::{Loop, source_loops};
use crate::scop::{Access, ArrayId, Assumption, Scop, StmtId, Storage};

fn declared_loops(scop: &Scop) -> Result<Vec<Loop>> {
    let mut loops = source_loops(scop)?;
    loops.retain(|found| found.declared_parallel);
    Ok(loops)
}

/// `{ Stmt[i] -> Stmt[j] }`: the pairs that `related` gives in different iterations of a loop.
fn across(
    scop: &Scop,
    parallel: &Loop,
    related: impl Fn(StmtId, StmtId) -> Result<Vec<Map>>,
) -> Result<Vec<Map>> {
    let mut found = Vec::new();
    let deep_enough = |id: &&StmtId| {
        scop.statements[id.0]
            .depth()
            .is_ok_and(|depth| depth > parallel.depth)
    };
    for &first in parallel.statements.iter().filter(deep_enough) {
        for &second in parallel.statements.iter().filter(deep_enough) {
            for pairs in related(first, second)? {
                found.extend(parallel.carried(first, second, &pairs)?);
            }
        }
    }
    Ok(found)
}

fn all_pairs(scop: &Scop, first: StmtId, second: StmtId) -> Result<Vec<Map>> {
    Ok(vec![
        scop.statements[first.0]
            .domain
            .cross(&scop.statements[second.0].domain)?,
    ])
}

/// Whether a declaration is all that can be known of the conflicts on `array`.
pub(crate) fn is_trusted(scop: &Scop, array: ArrayId) -> bool {
    scop.arrays[array.0].storage != Storage::Temporary
        && scop
            .accesses()
            .any(|(_, access)| access.array == array && !access.indirect.is_empty())
}

/// `{ Stmt[i] -> Stmt[j] }`: instances that are declared not to meet in a trusted array.
pub(crate) fn independent(scop: &Scop) -> Result<UnionMap> {
    let mut pairs = Vec::new();
    if (0..scop.arrays.len()).any(|array| is_trusted(scop, ArrayId(array))) {
        for parallel in declared_loops(scop)? {
            pairs.extend(across(scop, &parallel, |first, second| {
                all_pairs(scop, first, second)
            })?);
        }
    }
    UnionMap::union_of(pairs.into_iter().map(Ok))
}

/// Narrows the SCoP to the parameters for which its declarations hold. One that holds only while
/// the loop runs at most once is ignored.
pub(crate) fn assume_declarations(scop: &Scop) -> Result<Scop> {
    let mut narrowed = scop.clone();
    let parameters =
        |maps: Vec<Map>| Set::union_of(maps.iter().map(|pairs| pairs.wrap()?.params()));
    for parallel in declared_loops(scop)? {
        for array in (0..scop.arrays.len()).map(ArrayId) {
            if scop.arrays[array.0].storage == Storage::Temporary || is_trusted(scop, array) {
                continue;
            }
            let conflicts = across(scop, &parallel, |first, second| {
                conflicts(scop, array, first, second)
            })?;
            let Some(broken) = parameters(conflicts)? else {
                continue;
            };
            let repeats = across(scop, &parallel, |first, second| {
                let uses = |id: StmtId| {
                    scop.statements[id.0]
                        .accesses
                        .iter()
                        .any(|a| a.array == array && a.kind.writes())
                };
                if first == second && uses(first) {
                    all_pairs(scop, first, second)
                } else {
                    Ok(Vec::new())
                }
            })?;
            let Some(repeats) = parameters(repeats)? else {
                continue;
            };
            // With small sizes a true dependence may not show yet, which is no reason to rely on them.
            if is_unbounded(&repeats.subtract(&broken)?, scop, &parallel)? {
                for statement in &mut narrowed.parts_mut().statements {
                    let excluded = statement.domain.intersect_params(&broken)?;
                    statement.domain = statement.domain.subtract(&excluded)?.coalesce()?;
                }
                let reason =
                    "iterations of a loop that is declared parallel touch the same element".into();
                narrowed.parts_mut().assumptions.push(Assumption {
                    forbidden: broken,
                    reason,
                });
            }
        }
    }
    Ok(narrowed)
}

/// Whether, with `parameters`, the loop's statements can still run as far as with any.
fn is_unbounded(parameters: &Set, scop: &Scop, parallel: &Loop) -> Result<bool> {
    for id in &parallel.statements {
        let domain = &scop.statements[id.0].domain;
        let narrowed = domain.intersect_params(parameters)?;
        if narrowed.is_empty()? {
            return Ok(false);
        }
        for dim in 0..scop.statements[id.0].depth()? {
            if narrowed.static_extent(dim)? != domain.static_extent(dim)? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

fn conflicts(scop: &Scop, array: ArrayId, first: StmtId, second: StmtId) -> Result<Vec<Map>> {
    let (first, second) = (&scop.statements[first.0], &scop.statements[second.0]);
    let counts = |access: &&Access| access.array == array && access.reduction.is_none();
    let mut found = Vec::new();
    for write in first
        .accesses
        .iter()
        .filter(counts)
        .filter(|access| access.kind.writes())
    {
        for other in second.accesses.iter().filter(counts) {
            found.push(
                first
                    .touches(write)?
                    .apply_range(&second.touches(other)?.reverse()?)?,
            );
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::scop;

    fn forbidden(body: &str) -> Vec<Set> {
        let narrowed =
            assume_declarations(&scop(&[("S[i] : 0 <= i < p0", "parallel i", body)])).unwrap();
        narrowed
            .assumptions
            .iter()
            .map(|assumption| assumption.forbidden.clone())
            .collect()
    }

    #[test]
    fn a_declaration_that_depends_on_parameters_joins_the_run_condition() {
        let expected = Set::parse("[p0, p1] -> { : -p0 < p1 < p0 and p1 != 0 }").unwrap();
        let found = forbidden("A[i + p1] = A[i]");
        assert!(found.len() == 1 && found[0].is_equal(&expected).unwrap());
    }

    #[test]
    fn a_declaration_that_is_plainly_true_or_false_assumes_nothing() {
        for body in ["A[i] = A[i]", "A[i + 1] = A[i]", "A[i + 9] = A[i]"] {
            assert!(forbidden(body).is_empty(), "{body}");
        }
    }
}
