//! Scalar expansion: a scalar that is reused gets a cell for each of its independent values, which
//! removes the false dependences that would serialise the loops around it. The GPU mapper turns
//! the cells back into a register where one thread owns them.

use std::collections::BTreeSet;

use crate::dependences::{by_statement, flow, live_out};
use crate::isl::{Dim, Map, Result, tuple};
use crate::scop::{Access, Array, ArrayId, Scop, StmtId, Storage};

/// Statements that are joined, directly or not, by values that flow through one scalar.
struct Web {
    statements: BTreeSet<StmtId>,
    /// `{ Stmt[i] -> Stmt[j] }`: the flow between them.
    flow: Vec<Map>,
}

/// Moves each web whose values neither enter nor leave the SCoP to a temporary of its own.
pub(crate) fn expand_scalars(scop: &Scop) -> Result<Scop> {
    let mut expanded = scop.clone();
    for (index, array) in scop.arrays.iter().enumerate() {
        let scalar = ArrayId(index);
        let written = scop
            .accesses()
            .any(|(_, a)| a.array == scalar && a.kind.writes());
        if array.rank == 0 && written {
            for web in private_webs(scop, scalar)? {
                give_cells(&mut expanded, scalar, &web)?;
            }
        }
    }
    Ok(expanded)
}

fn private_webs(scop: &Scop, scalar: ArrayId) -> Result<Vec<Web>> {
    let of_scalar = |access: &Access| access.array == scalar;
    let mut webs: Vec<Web> = (0..scop.statements.len())
        .filter(|&index| scop.statements[index].accesses.iter().any(of_scalar))
        .map(|index| Web {
            statements: [StmtId(index)].into(),
            flow: Vec::new(),
        })
        .collect();
    let flow = flow(scop, of_scalar)?;
    for (source, sink, pairs) in by_statement(scop, &flow.pairs)? {
        let mut joined = Web {
            statements: BTreeSet::new(),
            flow: vec![pairs],
        };
        let touched = |web: &mut Web| [source, sink].iter().any(|id| web.statements.contains(id));
        for web in webs.extract_if(.., touched) {
            joined.statements.extend(web.statements);
            joined.flow.extend(web.flow);
        }
        webs.push(joined);
    }
    for crossing in flow.live_in.union(&live_out(scop, of_scalar)?)?.maps()? {
        if !crossing.is_empty()? {
            let statement = scop.statement_named(crossing.name(Dim::In)?)?;
            webs.retain(|web| !web.statements.contains(&statement));
        }
    }
    webs.sort_by_key(|web| web.statements.first().copied());
    Ok(webs)
}

/// The subscripts of a web's cells: each loop along which none of its values flows. The last write
/// before a read then has the same cell as the read, so the read sees the value that it saw before.
fn cell_subscripts(scop: &Scop, web: &Web) -> Result<Vec<String>> {
    let statements = || web.statements.iter().map(|id| &scop.statements[id.0]);
    let shared_depth =
        statements().try_fold(u32::MAX, |depth, s| s.depth().map(|d| d.min(depth)))?;
    let mut subscripts = Vec::new();
    'loops: for depth in 0..shared_depth.cast_signed() {
        for pairs in &web.flow {
            if !pairs.is_subset(&pairs.equate(Dim::In, depth, Dim::Out, depth)?)? {
                continue 'loops;
            }
        }
        // Device arrays start at 0. A loop with no constant minimum is left to the run condition.
        let mut shift = 0;
        for statement in statements() {
            let lowest = statement.domain.dim_min_val(depth)?.to_integer()?;
            shift = shift.max(-lowest.unwrap_or(0));
        }
        subscripts.push(format!("i{depth} + {shift}"));
    }
    Ok(subscripts)
}

fn give_cells(scop: &mut Scop, scalar: ArrayId, web: &Web) -> Result<()> {
    let subscripts = cell_subscripts(scop, web)?;
    let original = &scop.arrays[scalar.0];
    let mut name = format!("{}_{}", original.name, scop.arrays.len());
    while scop.arrays.iter().any(|array| array.name == name) {
        name.push('_');
    }
    let cell = format!("{name}[{}]", tuple(&subscripts));
    let cells = ArrayId(scop.arrays.len());
    scop.arrays.push(Array {
        name,
        rank: subscripts.len() as u32,
        element_bytes: original.element_bytes,
        storage: Storage::Temporary,
    });
    for id in &web.statements {
        let statement = &mut scop.statements[id.0];
        let function = Map::parse(&format!("{{ {} -> {cell} }}", statement.instance()?))?;
        for access in statement
            .accesses
            .iter_mut()
            .filter(|access| access.array == scalar)
        {
            access.array = cells;
            access.function = function.clone();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_same, scop};

    fn writes_after_expansion(statements: &[(&str, &str, &str)]) -> crate::isl::UnionMap {
        let expanded = expand_scalars(&scop(statements)).unwrap();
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
    fn a_value_that_enters_or_leaves_stays_in_its_buffer() {
        let enters = writes_after_expansion(&[("S[i] : 0 <= i < 8", "i", "dead[] = dead[]")]);
        assert_same(&enters, "{ S[i] -> dead[] : 0 <= i < 8 }");
        let leaves = writes_after_expansion(&[("S[i] : 0 <= i < 8", "i", "x[] =")]);
        assert_same(&leaves, "{ S[i] -> x[] : 0 <= i < 8 }");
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
