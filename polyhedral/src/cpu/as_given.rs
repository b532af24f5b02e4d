//! The plan that keeps a schedule's order: threads for outermost parallel loops that are not
//! innermost, and vector lanes for innermost ones.

use std::collections::BTreeMap;

use super::group::Group;
use super::plan::{Axis, Plan, Role};
use crate::analysis::graph::Kind;
use crate::isl::Result;

pub(super) fn plan(group: Group) -> Result<Plan> {
    from_next_dim(group, true)
}

fn from_next_dim(group: Group, may_fork: bool) -> Result<Plan> {
    if group.dim_count() == 0 {
        return Ok(Plan::leaf(&group));
    }
    if let Some(steps) = by_constant(&group)? {
        let step = |kept: &Vec<usize>| from_next_dim(group.subset(kept).inside(0)?, may_fork);
        return Ok(Plan::Sequence(
            steps.values().map(step).collect::<Result<_>>()?,
        ));
    }
    let member = group.member(0);
    let parallel = group.effect(&member)?.is_parallel();
    let role = match (group.repeats(0)?, group.has_loops_within(&[0])?) {
        (true, false) => Role::Kernel(Axis {
            parallel,
            only_accumulates: group.pieces.len() == 1 && !group.has(Kind::Order),
            unroll: 1,
        }),
        (true, true) if parallel && may_fork => Role::Threads,
        _ => Role::Sequential,
    };
    let body = from_next_dim(group.inside(0)?, may_fork && role == Role::Sequential)?;
    Ok(body.around(member, role))
}

/// The pieces for each value of the next dimension, if each piece has just one.
fn by_constant(group: &Group) -> Result<Option<BTreeMap<i64, Vec<usize>>>> {
    let mut steps = BTreeMap::<_, Vec<_>>::new();
    for (at, piece) in group.pieces.iter().enumerate() {
        match piece.domain.apply(&piece.dims[0])?.static_range(0)? {
            Some((low, high)) if low == high => steps.entry(low).or_default().push(at),
            _ => return Ok(None),
        }
    }
    Ok(Some(steps))
}
