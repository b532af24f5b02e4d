//! Snapshots: a nest that overwrites its own input reads a copy of it instead.
//!
//! `B[i][j] += A[k][i] * B[k][j]` for `k > i` only ever reads what `B` held before the nest, yet its
//! rows must run in order. With a copy they are parallel, and the copy is cheap beside the nest.

use crate::analysis::dependences::reads_earlier_write;
use crate::isl::{Dim, Result, UnionSet};
use crate::loops::top_level;
use crate::scop::{Access, Array, ArrayId, Scop, Statement, StmtId, Storage};
use crate::tree::Node;

pub(crate) fn copy_inputs(scop: &Scop) -> Result<Scop> {
    let mut rewritten = scop.clone();
    for (index, statement) in scop.statements.iter().enumerate() {
        for (position, read) in statement.accesses.iter().enumerate() {
            if overwrites(scop, statement, read)? {
                redirect(&mut rewritten, StmtId(index), position)?;
            }
        }
    }
    Ok(rewritten)
}

/// Whether `statement` reads many times over an input that other instances of it overwrite.
fn overwrites(scop: &Scop, statement: &Statement, read: &Access) -> Result<bool> {
    let rank = scop.arrays[read.array.0].rank;
    if read.kind.writes() || !read.indirect.is_empty() || rank == 0 || statement.depth()? <= rank {
        return Ok(false);
    }
    let read = (read.array, statement.touches(read)?);
    let mut is_overwritten = false;
    for write in statement
        .accesses
        .iter()
        .filter(|a| a.array == read.0 && a.kind.writes())
    {
        let written = statement.touches(write)?;
        // The instance itself may have written the element just before.
        if !written.is_disjoint(&read.1)? {
            return Ok(false);
        }
        is_overwritten |= !written.range()?.intersect(&read.1.range()?)?.is_empty()?;
    }
    Ok(is_overwritten)
}

/// Makes an access read a copy from the start of its nest, unless it sees a write of the nest.
fn redirect(scop: &mut Scop, id: StmtId, position: usize) -> Result<()> {
    let statement = &scop.statements[id.0];
    let access = &statement.accesses[position];
    let (array, reads) = (access.array, statement.touches(access)?);
    let (before, nest) = around(scop, &statement.domain.to_union_set()?)?;
    let is_reborn = scop.kills.iter().any(|kill| kill.array == array);
    if is_reborn || reads_earlier_write(scop, &reads, array, &nest)? {
        return Ok(());
    }

    let original = scop.arrays[array.0].clone();
    let name = scop.unused_name(&format!("{}_old", original.name));
    let copy = ArrayId(scop.arrays.len());
    let source = reads.range()?.identity()?.set_tuple_name(Dim::In, &name)?;
    let parts = scop.parts_mut();
    let access = &mut parts.statements[id.0].accesses[position];
    (access.array, access.function) = (copy, access.function.set_tuple_name(Dim::Out, &name)?);
    parts.arrays.push(Array {
        name,
        storage: Storage::Temporary,
        cells: 0,
        ..original.clone()
    });

    let loops = scop.add_copy(&format!("Old_{}", original.name), array, copy, &source)?;
    let order = &mut scop.parts_mut().source_order;
    let rest = order.intersect_domain(&Node::root_of(order)?.instances()?.subtract(&before)?)?;
    let from_here = loops.sequence(&rest)?;
    *order = if before.is_empty()? {
        from_here
    } else {
        order.intersect_domain(&before)?.sequence(&from_here)?
    };
    Ok(())
}

/// The instances of the nests before the one that has `instances`, and of that nest.
fn around(scop: &Scop, instances: &UnionSet) -> Result<(UnionSet, UnionSet)> {
    let mut before = UnionSet::parse("{ }")?;
    for nest in top_level(scop)? {
        if instances.is_subset(&nest)? {
            return Ok((before, nest));
        }
        before = before.union(&nest)?;
    }
    // Its instances are in several, so all count as one.
    Ok((UnionSet::parse("{ }")?, before))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::scop;

    fn arrays_after(bound: &str) -> Vec<String> {
        let domain = format!("S[i, j, k] : 0 <= i < p0 and 0 <= j < p0 and {bound}");
        let scop = scop(&[
            ("R[i] : 0 <= i < p0", "0, i, 0, 0", "B[i, 0] ="),
            (&domain, "1, i, j, k", "B[i, j] += B[k, j]"),
        ]);
        let rewritten = copy_inputs(&scop).unwrap();
        let times = rewritten.times(&rewritten.source_order).unwrap();
        if let [Some(first), Some(nest), Some(copy)] = &times[..] {
            assert!(first.lex_gt_map(copy).unwrap().is_empty().unwrap());
            assert!(copy.lex_gt_map(nest).unwrap().is_empty().unwrap());
        }
        rewritten
            .arrays
            .iter()
            .map(|array| array.name.clone())
            .collect()
    }

    #[test]
    fn only_rows_that_are_still_to_be_overwritten_are_copied() {
        assert_eq!(arrays_after("i < k < p0"), ["B", "B_old"]);
        assert_eq!(arrays_after("0 <= k < i"), ["B"]);
    }
}
