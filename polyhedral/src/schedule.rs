//! Finds a schedule with as many outer parallel loops as the dependences allow.
//!
//! isl's scheduler takes far more than linear time, so it gets a few nests at once, and each alone
//! if that is too much.

use std::collections::BTreeSet;

use crate::code::from_isl;
use crate::dependences::{self, Dependences, by_statement};
use crate::isl::{Budget, Dim, Error, Map, Result, Schedule, ScheduleConstraints, UnionMap, tuple};
use crate::loops::{Loop, nests, source_loops};
use crate::privatise::private_temporaries;
use crate::scop::{Access, Array, Scop, StmtId};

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
            // One of the scheduler's operations is a pivot of a large tableau.
            budget: Budget(budget.0 / 10),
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
        self.as_written(nest)?
            .with_outer_band(&write.function)
            .map(Some)
    }

    fn batch(&self, nests: &[Nest], setbacks: &mut Vec<String>) -> Result<Vec<Schedule>> {
        if nests.is_empty() {
            return Ok(Vec::new());
        }
        let statements = nests.iter().flatten().copied().collect();
        match (
            self.budget.spend("scheduling", || self.by_isl(&statements)),
            nests,
        ) {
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

    /// The budget counts pivots, not their cost. That explodes with the vertices of one dependence,
    /// and with the number of dependences, as they come from loops that are already skewed and tiled.
    fn require_tractable(&self, statements: &Nest) -> Result<()> {
        /// Convex pieces times their dimensions.
        const MAX_SIZE: u32 = 450;
        /// A box has one such constraint for each dimension, and a simplex one in all.
        const MAX_EXTRA_CONSTRAINTS: u32 = 10;
        let mut size = 0;
        let apart = by_statement(self.scop, &self.apart.factor_domain()?)?;
        for (source, sink, pairs) in self.parts.iter().chain(&apart) {
            if statements.contains(source) && statements.contains(sink) {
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
        }
        Ok(())
    }

    /// isl ignores the constraints on other statements.
    fn by_isl(&self, statements: &Nest) -> Result<Schedule> {
        self.require_tractable(statements)?;
        let schedule =
            ScheduleConstraints::on_domain(&self.scop.instances_of(statements.iter().copied())?)?
                .set_context(&self.scop.context)?
                .set_validity(&self.ordered)?
                .set_coincidence(&self.related)?
                .set_proximity(&self.related)?
                // Live-range reordering: a band may swap live ranges only if each lies within one of its
                // iterations.
                .set_conditional_validity(&self.live_ranges, &self.apart)?
                .compute_schedule()?;
        require_small_coefficients(&schedule)?;
        Ok(schedule)
    }
}

/// Where sizes are constants, isl may carry dependences by flattening loops into one, as in
/// `1496 i + 34 j`. That frees next to nothing, and no later phase copes with it.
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
