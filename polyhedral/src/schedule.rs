//! Finds a schedule with as many outer parallel loops as the dependences allow.
//!
//! isl's scheduler takes far more than linear time, so it gets a few nests at once, and each alone
//! if that is too much.

mod sizes;

use std::collections::BTreeSet;

use crate::analysis::dependences::{self, Dependences, by_statement};
use crate::analysis::privatise::private_temporaries;
use crate::code::from_isl;
use crate::isl::{
    Budget, Dim, Error, Map, Result, Schedule, ScheduleConstraints, UnionMap, UnionSet, tuple,
};
use crate::loops::{Loop, nests, source_loops};
use crate::scop::{Access, Array, Scop, StmtId};
use crate::split;
use crate::tree::Node;
use sizes::Sizes;

/// The most statements that neighbouring nests may have to be scheduled, and perhaps fused, together.
const MAX_BATCH: usize = 24;

type Nest = BTreeSet<StmtId>;

pub(crate) fn find(scop: &Scop, budget: Budget, setbacks: &mut Vec<String>) -> Result<Schedule> {
    let (scheduler, nests) = budget.for_all_of(scop).spend("dependences", || {
        let scheduler = Scheduler::new(scop, budget)?;
        let loops = source_loops(scop)?;
        let classify = |nest| Ok((scheduler.without_isl(&nest, &loops)?, nest));
        let nests = nests(scop)?
            .into_iter()
            .map(classify)
            .collect::<Result<Vec<_>>>()?;
        Ok((scheduler, nests))
    })?;

    let (mut parts, mut batch) = (Vec::new(), Vec::<Nest>::new());
    for (known, nest) in nests {
        if known.is_some() || batch.iter().chain([&nest]).map(Nest::len).sum::<usize>() > MAX_BATCH
        {
            parts.extend(scheduler.batch(&std::mem::take(&mut batch), setbacks)?);
        }
        match known {
            Some(schedule) => parts.push(schedule),
            None => batch.push(nest),
        }
    }
    parts.extend(scheduler.batch(&batch, setbacks)?);
    let whole = parts
        .into_iter()
        .map(Ok)
        .reduce(|first, next| first?.sequence(&next?));
    whole.unwrap_or_else(|| Ok(scop.source_order.clone()))
}

/// Whether a nest is one sequential loop around several sweeps that are parallel as they stand. isl
/// would search long, and find the same.
fn is_time_loop(nest: &Nest, loops: &[Loop], related: &[(StmtId, StmtId, Map)]) -> Result<bool> {
    let own = Vec::from_iter(
        loops
            .iter()
            .filter(|found| !found.statements.is_disjoint(nest)),
    );
    let sweeps = Vec::from_iter(own.iter().filter(|found| found.depth == 1));
    let sweep_of = |id| {
        sweeps
            .iter()
            .position(|sweep| sweep.statements.contains(id))
    };
    let mut feeds_back = false;
    for (source, sink, pairs) in related {
        for found in &own {
            if found.carried(*source, *sink, pairs)?.is_some() {
                if found.depth > 0 {
                    return Ok(false);
                }
                feeds_back |= sweep_of(sink).is_some() && sweep_of(sink) < sweep_of(source);
            }
        }
    }
    Ok(feeds_back)
}

struct Scheduler<'a> {
    scop: &'a Scop,
    budget: Budget,
    /// `{ Stmt[i] -> Stmt[j] }`: the pairs that must keep their order.
    ordered: UnionMap,
    /// Those, and updates of one accumulator. These may be reordered, but a loop that needs no
    /// reduction is still the better parallel one.
    related: UnionMap,
    /// `related`, by statement.
    parts: Vec<(StmtId, StmtId, Map)>,
    /// The tagged flow through the temporaries that should stay private.
    live_ranges: UnionMap,
    /// The tagged dependences that keep those live ranges apart.
    apart: UnionMap,
}

impl<'a> Scheduler<'a> {
    fn new(scop: &'a Scop, budget: Budget) -> Result<Self> {
        let dependences = Dependences::of(scop)?;
        let ordered = dependences.ordered()?;
        let related = ordered.union(&dependences.commuting)?;
        let private = private_temporaries(scop)?;
        let is_private = |access: &Access| private.contains(&access.array);
        let storage =
            UnionMap::union_of(private.iter().map(|id| without_cells(&scop.arrays[id.0])))?;
        Ok(Self {
            scop,
            budget,
            parts: by_statement(scop, &related)?,
            related,
            ordered,
            live_ranges: dependences::flow(scop, is_private)?.tagged,
            apart: dependences::order(scop, is_private, &storage)?,
        })
    }

    /// The schedule of a nest for which isl would find none better, or none as good.
    fn without_isl(&self, nest: &Nest, loops: &[Loop]) -> Result<Option<Schedule>> {
        if is_time_loop(nest, loops, &self.parts)? {
            return self.as_written(nest).map(Some);
        }
        if let Some(pieces) = split::at_pivots(self.scop, nest, loops, &self.parts)? {
            return self.inside(&pieces, nest).map(Some);
        }
        // Updates of `A[i floordiv 4]` or `A[i mod 7]` are parallel across elements, but along no
        // affine direction.
        let [id] = Vec::from_iter(nest)[..] else {
            return Ok(None);
        };
        let statement = &self.scop.statements[id.0];
        let Some(write) = statement.accumulator().filter(|write| !write.is_atomic()) else {
            return Ok(None);
        };
        let is_affine = write
            .function
            .wrap()?
            .affine_hull()?
            .to_set()?
            .remove_divs()?
            .unwrap()?
            .is_single_valued()?;
        if is_affine
            || !self
                .ordered
                .between(&statement.domain, &statement.domain)?
                .is_empty()?
        {
            return Ok(None);
        }
        self.inside(std::slice::from_ref(&write.function), nest)
            .map(Some)
    }

    /// A nest as it is written, inside new loops: `{ Stmt[i] -> [loops] }` for each statement.
    fn inside(&self, loops: &[Map], nest: &Nest) -> Result<Schedule> {
        Ok(Node::root_of(&self.as_written(nest)?)?
            .child(0)?
            .insert_band(loops)?
            .schedule()?)
    }

    fn batch(&self, nests: &[Nest], setbacks: &mut Vec<String>) -> Result<Vec<Schedule>> {
        if nests.is_empty() {
            return Ok(Vec::new());
        }
        let statements = nests.iter().flatten().copied().collect();
        match (with_budget(self.budget, || self.by_isl(&statements)), nests) {
            (Ok(schedule), _) => Ok(vec![schedule]),
            (Err(error), [nest]) => {
                setbacks.push(self.given_up(nest, &error));
                Ok(vec![self.as_written(nest)?])
            }
            (Err(_), _) => {
                let alone = nests.chunks(1).map(|nest| self.batch(nest, setbacks));
                Ok(alone.collect::<Result<Vec<_>>>()?.concat())
            }
        }
    }

    fn given_up(&self, nest: &Nest, error: &Error) -> String {
        let names = tuple(nest.iter().map(|id| &self.scop.statements[id.0].name));
        format!("the loops around {names} keep their source order: {error}")
    }

    fn as_written(&self, statements: &Nest) -> Result<Schedule> {
        self.scop
            .source_order
            .intersect_domain(&self.scop.instances_of(statements.iter().copied())?)
    }

    fn by_isl(&self, statements: &Nest) -> Result<Schedule> {
        let apart = by_statement(self.scop, &self.apart.factor_domain()?)?;
        let own =
            self.parts.iter().chain(&apart).filter(|(source, sink, _)| {
                statements.contains(source) && statements.contains(sink)
            });
        let instances = self.scop.instances_of(statements.iter().copied())?;
        let pairs = Vec::from_iter(own.map(|(_, _, pairs)| pairs));
        solve(self.scop, &instances, &pairs, |constraints, sizes| {
            let own = |pairs: &UnionMap| sizes.general_pairs(&pairs.intersect_domain(&instances)?);
            let related = own(&self.related)?;
            constraints
                .set_validity(&own(&self.ordered)?)?
                .set_coincidence(&related)?
                .set_proximity(&related)?
                // Live-range reordering: a band may swap live ranges only if each lies within one of its
                // iterations.
                .set_conditional_validity(
                    &sizes.general_pairs(&self.live_ranges)?,
                    &sizes.general_pairs(&self.apart)?,
                )
        })
    }
}

/// Runs a phase that calls isl's scheduler, one of whose operations is a pivot of a large tableau.
pub(crate) fn with_budget<T>(budget: Budget, phase: impl FnOnce() -> Result<T>) -> Result<T> {
    Budget(budget.0 / 10).spend("scheduling", phase)
}

/// A schedule of `statements` whose outermost band is as deep as it can be, parallel or not. Each
/// dependence comes with whether it must keep its order.
pub(crate) fn permutable(
    scop: &Scop,
    statements: &[StmtId],
    dependences: &[(&Map, bool)],
) -> Result<Schedule> {
    let instances = scop.instances_of(statements.iter().copied())?;
    let pairs = Vec::from_iter(dependences.iter().map(|&(pairs, _)| pairs));
    // Overlapping rows of a flat array have these. isl takes minutes to skew loops by as much.
    const MAX_COEFFICIENT: u64 = 256;
    for each in &pairs {
        if each.wrap()?.has_coefficient_above(MAX_COEFFICIENT)? {
            return Err(Error::Failed(
                "their dependences have too large coefficients".into(),
            ));
        }
    }
    solve(scop, &instances, &pairs, |constraints, sizes| {
        let union = |all: bool| {
            let chosen = dependences.iter().filter(|&&(_, ordered)| all || ordered);
            sizes.general_pairs(&UnionMap::union_of(
                chosen.map(|&(pairs, _)| Ok(pairs.clone())),
            )?)
        };
        constraints
            .set_validity(&union(false)?)?
            .set_proximity(&union(true)?)
    })
}

/// isl's schedule of `instances`, under what `constrain` makes of their `dependences`.
fn solve(
    scop: &Scop,
    instances: &UnionSet,
    dependences: &[&Map],
    constrain: impl FnOnce(ScheduleConstraints, &Sizes) -> Result<ScheduleConstraints>,
) -> Result<Schedule> {
    require_tractable(dependences.iter().copied())?;
    let sizes = Sizes::of(instances, dependences.iter().copied())?;
    let constraints = ScheduleConstraints::on_domain(&sizes.general_instances(instances)?)?
        .set_context(&sizes.context(&scop.context)?)?;
    let schedule = sizes.special_schedule(
        &constrain(constraints, &sizes)?.compute_schedule()?,
        instances,
    )?;
    require_small_coefficients(&schedule)?;
    Ok(schedule)
}

/// The budget counts pivots, not their cost. That explodes with the vertices of one dependence,
/// and with the number of dependences, as they come from loops that are already skewed and tiled.
fn require_tractable<'a>(dependences: impl Iterator<Item = &'a Map>) -> Result<()> {
    /// Convex pieces times their dimensions.
    const MAX_SIZE: u32 = 450;
    /// A box has one such constraint for each dimension, and a simplex one in all.
    const MAX_EXTRA_CONSTRAINTS: u32 = 10;
    let mut size = 0;
    for pairs in dependences {
        let pairs = pairs.wrap()?;
        let (counts, dims) = (pairs.constraint_counts()?, pairs.dim(Dim::Set)?);
        size += counts.len() as u32 * dims;
        if size > MAX_SIZE
            || counts
                .iter()
                .any(|&count| count > dims + MAX_EXTRA_CONSTRAINTS)
        {
            return Err(Error::Failed(
                "their dependences are too intricate for isl's scheduler".into(),
            ));
        }
    }
    Ok(())
}

/// Where loops are short, isl may carry dependences by flattening loops into one, as in
/// `64 i + 8 j`. That frees next to nothing, and no later phase copes with it.
fn require_small_coefficients(schedule: &Schedule) -> Result<()> {
    const MAX_COEFFICIENT: u64 = 32;
    for time in schedule.get_map()?.maps()? {
        for member in from_isl::outputs(&time)? {
            if member
                .terms()
                .any(|(_, coefficient)| coefficient.unsigned_abs() > MAX_COEFFICIENT)
            {
                return Err(Error::Failed("isl's schedule only flattens them".into()));
            }
        }
    }
    Ok(())
}

/// `{ Cells[c, a] -> Cells[a] }`
fn without_cells(
    Array {
        name, rank, cells, ..
    }: &Array,
) -> Result<Map> {
    let subscripts = |first| tuple((first..*rank).map(|dim| format!("a{dim}")));
    Map::parse(&format!(
        "{{ {name}[{}] -> {name}[{}] }}",
        subscripts(0),
        subscripts(*cells)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_that_flattens_loops_is_turned_down() {
        let is_accepted = |member: &str| {
            let leaf = Node::from_domain("{ S[i, j] : 0 <= i, j < 8 }")
                .unwrap()
                .child(0)
                .unwrap();
            let band = leaf.insert_partial_schedule(&format!("[{{ S[i, j] -> [({member})] }}]"));
            require_small_coefficients(&band.unwrap().schedule().unwrap()).is_ok()
        };
        assert!(is_accepted("2i + j"));
        assert!(!is_accepted("64i + j"));
    }
}
