//! Which neighbouring sweeps share their loops: those over the same points that use the same array, if
//! each point needs only itself. They then read it once, and the two parts of a complex number fill one vector.

use super::group::{Group, Link, Piece, dimensions};
use crate::analysis::graph::Kind;
use crate::isl::{Dim, Map, Result};
use crate::scop::{Access, Statement};

/// A larger body would not keep its values in registers.
const MAX_OPERATIONS: u32 = 128;

/// The group's cycles, sources first, with such neighbours as one. Unless they `keep_dims`, those get
/// their own loops back.
pub(super) fn nests<'a>(group: &Group<'a>, keep_dims: bool) -> Result<Vec<Group<'a>>> {
    let mut runs = Vec::<(Vec<usize>, bool)>::new();
    for cycle in group.components() {
        match runs.last_mut() {
            Some((run, is_fused)) if joins(group, run, &cycle, keep_dims)? => {
                run.extend(cycle);
                *is_fused = true;
            }
            _ => runs.push((cycle, false)),
        }
    }
    let nest = |(run, is_fused): (Vec<usize>, bool)| {
        let mut nest = group.subset(&run);
        for piece in nest.pieces.iter_mut().filter(|_| is_fused && !keep_dims) {
            piece.dims = dimensions(&piece.domain.identity()?)?;
        }
        Ok(nest)
    };
    runs.into_iter().map(nest).collect()
}

fn joins(group: &Group, run: &[usize], next: &[usize], keep_dims: bool) -> Result<bool> {
    let all = [run, next].concat();
    let statement = |&at: &usize| group.statement(&group.pieces[at]);
    let (first, statements) = (
        statement(&run[0]),
        Vec::from_iter(all.iter().map(statement)),
    );
    let arrays = |positions: &[usize]| {
        let accesses = positions.iter().flat_map(|at| &statement(at).accesses);
        Vec::from_iter(accesses.map(|access| access.array))
    };
    let earlier = arrays(run);
    if !arrays(next).iter().any(|array| earlier.contains(array))
        || statements.iter().map(|own| own.operations).sum::<u32>() > MAX_OPERATIONS
        || (statements.iter()).any(|own| has_checks(own) != has_checks(first))
    {
        return Ok(false);
    }
    let leader = &group.pieces[run[0]];
    for &at in &all[1..] {
        if !are_alike(group, leader, &group.pieces[at], keep_dims)? {
            return Ok(false);
        }
    }
    // The parts of a complex product gain more than they lose by leaving their registers.
    let sums = |own: &Statement| own.accumulator().map(|write| write.array);
    let is_product = first.depth()? >= 3 && statements.iter().all(|own| sums(own) == sums(first));
    for link in &group.links {
        let is_inside = all.contains(&link.source) && all.contains(&link.sink);
        let is_sum = is_product && link.kind == Kind::Exclusion && link.source == link.sink;
        if is_inside && !is_sum && !stays_at_its_point(link)? {
            return Ok(false);
        }
    }
    leader.has_loops_within(&leader.fixed)
}

/// Whether it is likely to keep its loop from being vectorised.
fn has_checks(statement: &Statement) -> bool {
    let is_indirect = |access: &Access| !access.indirect.is_empty();
    statement.asserts || statement.accesses.iter().any(is_indirect)
}

fn unnamed(map: &Map) -> Result<Map> {
    map.reset_tuple_id(Dim::In)?.reset_tuple_id(Dim::Out)
}

/// Whether they have the same points, in the same iterations of the loops so far.
fn are_alike(group: &Group, one: &Piece, other: &Piece, with_dims: bool) -> Result<bool> {
    if group.statement(one).depth()? != group.statement(other).depth()? {
        return Ok(false);
    }
    let dims = one.dims.iter().zip(&other.dims).filter(|_| with_dims);
    for (own, theirs) in std::iter::once((&one.fixed, &other.fixed)).chain(dims) {
        let own = unnamed(&own.intersect_domain(&one.domain)?)?;
        let theirs = unnamed(&theirs.intersect_domain(&other.domain)?)?;
        if !own.is_equal(&theirs)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn stays_at_its_point(link: &Link) -> Result<bool> {
    let pairs = unnamed(&link.pairs)?;
    pairs.is_subset(&pairs.domain()?.universe()?.identity()?)
}
