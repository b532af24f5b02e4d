//! The checker: does a mapping run each instance once, in the source's order, with no race?
//!
//! It trusts nothing that the scheduler or the mapper worked out. `plan` reads a kernel's steps, and
//! finds where each instance runs. This module starts again from the accesses, and takes every pair of
//! instances that touch one element, one of them writing. Two updates of an accumulator by one
//! operator may swap, but not race.

mod concurrency;
mod plan;
#[cfg(test)]
mod tests;

pub use concurrency::Placements;
pub(crate) use plan::read_plan;

use std::collections::BTreeSet;

use crate::code::{Expr, from_isl};
use crate::declared;
use crate::example::Example;
use crate::isl::{Budget, Dim, Error, Map, Result, Schedule, Set, UnionMap};
use crate::scop::{Access, ArrayId, Scop, Statement, StmtId};
use crate::tree::Node;

/// Where and when some instances of a statement run. Each map is `{ Stmt[i] -> [coordinates] }`.
#[derive(Clone)]
pub(crate) struct Placement {
    pub(crate) statement: StmtId,
    pub(crate) share: Share,
    /// The positions of the accesses that it makes, if its share does not tell.
    pub(crate) accesses: Option<Vec<usize>>,
    /// Launches run one after another, in lexicographic order. Its domain has the instances.
    pub(crate) launch: Map,
    /// The blocks of a launch run in any order.
    pub(crate) block: Map,
    /// A block's phases run in lexicographic order, with a barrier after each.
    pub(crate) phase: Map,
    /// The points of a phase run in any order, whichever threads own them.
    pub(crate) thread: Map,
    /// A point's instances run in lexicographic order. The threads that share a reduction count as
    /// one, which takes the whole reduction in a single step.
    pub(crate) step: Map,
}

/// What a [`Placement`] does of each instance.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Share {
    Whole,
    /// All of it, in each of several blocks. They work on their own copies of the arrays, which are
    /// taken at the start of the launch and put together at its end.
    Recomputed,
    /// Reads the operands of a reduction, and adds the term to a partial result.
    Terms,
    /// Adds that partial result to the accumulator.
    Update,
    /// Computes again what an earlier placement has left in registers. Only its reads of anything else count.
    Repeat,
    /// Accesses a running value, which a scan hands from one instance to the next, and this statement updates.
    Carried(StmtId),
}

impl Share {
    fn makes(self, access: &Access) -> bool {
        match self {
            Self::Whole | Self::Recomputed | Self::Repeat | Self::Carried(_) => true,
            Self::Terms => access.reduction.is_none(),
            Self::Update => access.reduction.is_some(),
        }
    }
}

/// How a mapping fails to keep two instances in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Fault {
    #[error("the schedule swaps them")]
    Reordered,
    #[error("they race between blocks")]
    RaceAcrossBlocks,
    #[error("they race between threads")]
    RaceAcrossThreads,
    #[error("the schedule gives them no order")]
    Simultaneous,
    #[error("the reader's block does not recompute the value")]
    NotRecomputed,
}

/// Why the checker turns a mapping down. Unlike an [`Error`] of isl's, that is a fault in the mapping.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    /// Some instances of this statement are dropped or repeated.
    #[error("`{0}` does not run exactly once")]
    NotOnce(String),
    /// The source orders two instances, which the text shows, and the mapping does not.
    #[error("in the source {1}, but {0}")]
    Dependence(Fault, String),
    /// A kernel reads this array from shared memory where that does not hold it.
    #[error("a read of `{0}` from shared memory does not follow its fill")]
    Unfilled(String),
    /// A kernel writes this array to shared memory, and leaves it there.
    #[error("a write of `{0}` to shared memory is not written back")]
    Lost(String),
    /// Two threads may access an element of this array at once, and one of them writes.
    #[error("no barrier parts two accesses to `{0}`")]
    Race(String),
    /// A plan's steps do not fit each other, as the text says.
    #[error("{0}")]
    Malformed(&'static str),
}

/// What the checker says, once isl has done its part.
pub(crate) type Verdict<T> = Result<std::result::Result<T, Rejection>>;

/// Why a schedule tree is refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Illegal {
    /// It breaks this dependence.
    #[error("{0}")]
    Dependence(String),
    /// It drops or repeats instances, as the text says.
    #[error("{0}")]
    Instances(String),
    /// It is no schedule of the SCoP, or is too hard to judge.
    #[error(transparent)]
    Isl(#[from] Error),
}

/// Checks a tree for `scop` that someone else has made.
pub fn judge(scop: &Scop, schedule: &Schedule, budget: Budget) -> std::result::Result<(), Illegal> {
    budget.for_all_of(scop).spend("check", || {
        // A tree's times go on past its domain.
        let reached = Node::root_of(schedule)?.instances_at_leaves()?;
        for statement in &scop.statements {
            if !statement.domain.to_union_set()?.is_subset(&reached)? {
                return Ok(Err(Illegal::Instances(format!(
                    "it leaves out instances of `{}`",
                    statement.name
                ))));
            }
        }
        let mut placements = Vec::new();
        for (index, time) in scop.times(schedule)?.into_iter().enumerate() {
            let (Some(step), same) = (time, scop.statements[index].function(&[])?) else {
                continue;
            };
            let [launch, block, phase, thread] = [(); 4].map(|()| same.clone());
            placements.push(Placement {
                statement: StmtId(index),
                share: Share::Whole,
                accesses: None,
                launch,
                block,
                phase,
                thread,
                step,
            });
        }
        Ok(
            check(scop, &placements)?.map_err(|rejection| match rejection {
                Rejection::Dependence(..) => Illegal::Dependence(rejection.to_string()),
                _ => Illegal::Instances(rejection.to_string()),
            }),
        )
    })?
}

/// The pairs of more than this take longer than their outlines.
const MANY_PLACEMENTS: usize = 24;

/// One statement that runs, with its source time and its placement.
struct Placed<'a> {
    statement: &'a Statement,
    source_time: Map,
    placement: &'a Placement,
    /// The outputs of its source time and of its launch, in a SCoP so long that it pays to know them.
    outline: Option<[Vec<Expr>; 2]>,
}

impl Placed<'_> {
    fn accesses(&self, array: ArrayId) -> impl Iterator<Item = &Access> {
        let Placement {
            share, accesses, ..
        } = self.placement;
        let own = self
            .statement
            .accesses
            .iter()
            .enumerate()
            .filter(move |(position, access)| {
                access.array == array
                    && accesses
                        .as_ref()
                        .map_or(share.makes(access), |own| own.contains(position))
            });
        own.map(|(_, access)| access)
    }
}

/// Judges all of a program.
pub(crate) fn check(scop: &Scop, placements: &[Placement]) -> Verdict<()> {
    let mut placed = Vec::new();
    for (index, time) in scop.times(&scop.source_order)?.into_iter().enumerate() {
        let (Some(time), statement) = (time, &scop.statements[index]) else {
            continue;
        };
        let own = Vec::from_iter(placements.iter().filter(|p| p.statement == StmtId(index)));
        if !runs_once(statement, &own)? {
            return Ok(Err(Rejection::NotOnce(statement.name.clone())));
        }
        for placement in own {
            let source_time = time.intersect_domain(&placement.launch.domain()?)?;
            let outline = (placements.len() > MANY_PLACEMENTS).then(|| {
                let outputs = |map: &Map| from_isl::outputs(&map.extended()?);
                Result::Ok([outputs(&source_time)?, outputs(&placement.launch)?])
            });
            placed.push(Placed {
                statement,
                source_time,
                placement,
                outline: outline.and_then(Result::ok),
            });
        }
    }
    let independent = declared::independent(scop)?;
    for earlier in &placed {
        for later in &placed {
            if !are_launched_as_written(earlier, later)
                && !are_ordered_by_a_scan(scop, earlier.placement, later.placement)?
                && let Some(rejection) = check_pair(scop, &independent, earlier, later)?
            {
                return Ok(Err(rejection));
            }
        }
    }
    Ok(Ok(()))
}

/// Whether two placements meet only in the running value of one scan. The plan's reader has seen to it
/// that the scan keeps their order.
fn are_ordered_by_a_scan(scop: &Scop, one: &Placement, other: &Placement) -> Result<bool> {
    let hands_on = |from: &Placement, to: &Placement| {
        let Share::Carried(update) = to.share else {
            return false;
        };
        // A recurrence stores its running value as it does any other result.
        let accesses = &scop.statements[to.statement.0].accesses;
        let only_reads = to
            .accesses
            .iter()
            .flatten()
            .all(|&own| !accesses[own].kind.writes());
        from.share == to.share || from.statement == update && only_reads
    };
    Ok((hands_on(one, other) || hands_on(other, one))
        && !coinciding(&one.launch, &other.launch)?.is_empty()?)
}

/// Whether two placements are in different launches, which the same loops and then the same order
/// of a sequence part as they do the statements in the source. No instance has then moved past another.
fn are_launched_as_written(one: &Placed, other: &Placed) -> bool {
    let (Some(own), Some(theirs)) = (&one.outline, &other.outline) else {
        return false;
    };
    let [source, launch] = [0, 1].map(|level| {
        let pairs = || own[level].iter().zip(&theirs[level]);
        let shared = pairs()
            .take_while(|(own, theirs)| own == theirs)
            .map(|(own, _)| own);
        let (own, theirs) = pairs().find(|(own, theirs)| own != theirs)?;
        let loops = Vec::from_iter(shared.filter(|coordinate| coordinate.as_constant().is_none()));
        Some((loops, own.as_constant()? < theirs.as_constant()?))
    });
    source.is_some() && source == launch
}

fn runs_once(statement: &Statement, placements: &[&Placement]) -> Result<bool> {
    let mut missing = statement.domain.clone();
    for placement in placements {
        let Placement {
            launch,
            block,
            phase,
            thread,
            step,
            share,
            ..
        } = placement;
        let instances = launch.domain()?.intersect(&statement.domain)?;
        for map in [launch, block, phase, thread, step] {
            let repeats = *share == Share::Recomputed && std::ptr::eq(map, block);
            if !(repeats || map.is_single_valued()?) || !instances.is_subset(&map.domain()?)? {
                return Ok(false);
            }
        }
        if !matches!(share, Share::Terms | Share::Repeat | Share::Carried(_)) {
            let complete =
                *share != Share::Update || follows_its_terms(placement, placements, &instances)?;
            if !complete || !instances.is_subset(&missing)? {
                return Ok(false);
            }
            missing = missing.subtract(&instances)?;
        }
    }
    missing.is_empty()
}

/// Each version of the kernel for the terms has those of the choices that pick it.
fn follows_its_terms(update: &Placement, others: &[&Placement], instances: &Set) -> Result<bool> {
    let mut lacking = instances.identity()?;
    for terms in others.iter().filter(|other| other.share == Share::Terms) {
        let (first, second) = of_one_length(&terms.launch, &update.launch)?;
        lacking = lacking.subtract(&first.lex_lt_map(&second)?)?;
        let together = lacking.intersect(&coinciding(&first, &second)?)?;
        if !together.is_empty()? {
            let (first, second) = of_one_length(&terms.phase, &update.phase)?;
            let in_block = together.intersect(&coinciding(&terms.block, &update.block)?)?;
            lacking = lacking.subtract(&in_block.intersect(&first.lex_lt_map(&second)?)?)?;
        }
    }
    lacking.is_empty()
}

/// What two accesses to one element need.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Order,
    Exclusion,
}

fn need(one: &Access, other: &Access) -> Option<Need> {
    if !one.kind.writes() && !other.kind.writes() {
        None
    } else if one.reduction.is_none() || one.reduction != other.reduction {
        Some(Need::Order)
    } else {
        (!one.is_atomic() || !other.is_atomic()).then_some(Need::Exclusion)
    }
}

fn check_pair(
    scop: &Scop,
    independent: &UnionMap,
    earlier: &Placed,
    later: &Placed,
) -> Result<Option<Rejection>> {
    let (first, second) = (earlier.statement, later.statement);
    for array in BTreeSet::from_iter(first.accesses.iter().map(|access| access.array)) {
        let ordered = |conflicts: Map| {
            let pairs =
                conflicts.intersect(&earlier.source_time.lex_lt_map(&later.source_time)?)?;
            if !declared::is_trusted(scop, array) {
                return Ok(pairs);
            }
            pairs.subtract(&independent.between(&first.domain, &second.domain)?)
        };
        let (one, other) = (earlier.placement, later.placement);
        let mut found = None;
        for wanted in [Need::Order, Need::Exclusion] {
            let select = |one: &Access, other: &Access| need(one, other) == Some(wanted);
            if found.is_none()
                && let Some(pairs) = conflicts(array, earlier, later, select)?
            {
                found = misplaced(ordered(pairs)?, wanted, one, other)?;
            }
        }
        let passes_value = |one: &Access, other: &Access| one.kind.writes() && !other.kind.writes();
        if found.is_none()
            && are_recomputed(one, other)
            && let Some(pairs) = conflicts(array, earlier, later, passes_value)?
        {
            found = not_recomputed(&ordered(pairs)?, one, other)?;
        }
        if let Some((fault, pairs)) = found {
            for (one, other) in earlier
                .accesses(array)
                .flat_map(|one| later.accesses(array).map(move |other| (one, other)))
            {
                if need(one, other).is_some()
                    && let Some(example) =
                        Example::find(scop, &pairs, (first, one), (second, other))?
                {
                    return Ok(Some(Rejection::Dependence(fault, example.to_string())));
                }
            }

            return Err(Error::Failed(format!(
                "a conflict on `{}` has no example",
                scop.arrays[array.0].name
            )));
        }
    }
    Ok(None)
}

/// `{ First[i] -> Second[j] }`: instances that touch one element of `array` with accesses that
/// `select` accepts.
fn conflicts(
    array: ArrayId,
    first: &Placed,
    second: &Placed,
    select: impl Fn(&Access, &Access) -> bool,
) -> Result<Option<Map>> {
    let mut all: Option<Map> = None;
    for one in first.accesses(array) {
        for other in second.accesses(array).filter(|other| select(one, other)) {
            let toucher = second.statement.touches(other)?.reverse()?;
            let pairs = first.statement.touches(one)?.apply_range(&toucher)?;
            all = Some(all.map_or(Ok(pairs.clone()), |all| all.union(&pairs))?);
        }
    }
    all.map(|all| all.coalesce()).transpose()
}

fn are_recomputed(first: &Placement, second: &Placement) -> bool {
    first.share == Share::Recomputed && second.share == Share::Recomputed
}

/// Coordinates that one of the two lacks are 0.
fn of_one_length(one: &Map, other: &Map) -> Result<(Map, Map)> {
    let length = one.dim(Dim::Out)?.max(other.dim(Dim::Out)?);
    Ok((one.padded(length)?, other.padded(length)?))
}

/// `{ First[i] -> Second[j] }`: those with equal coordinates.
fn coinciding(one: &Map, other: &Map) -> Result<Map> {
    let (one, other) = of_one_length(one, other)?;
    one.apply_range(&other.reverse()?)
}

/// The pairs whose need is not sure to be met.
fn misplaced(
    mut pairs: Map,
    need: Need,
    first: &Placement,
    second: &Placement,
) -> Result<Option<(Fault, Map)>> {
    for (one, other, fault) in [
        (&first.launch, &second.launch, Fault::Reordered),
        (&first.block, &second.block, Fault::RaceAcrossBlocks),
        (&first.phase, &second.phase, Fault::Reordered),
        (&first.thread, &second.thread, Fault::RaceAcrossThreads),
        (&first.step, &second.step, Fault::Reordered),
    ] {
        if pairs.is_empty()? {
            return Ok(None);
        }
        let (one, other) = &of_one_length(one, other)?;
        let wrong = match (fault, need) {
            (Fault::Reordered, Need::Order) => Some(pairs.intersect(&one.lex_gt_map(other)?)?),
            (Fault::Reordered, Need::Exclusion) => None,
            (Fault::RaceAcrossBlocks, _) if are_recomputed(first, second) => None,
            // To subtract those that coincide, isl would have to make every division explicit.
            _ => Some(pairs.intersect(&one.lex_lt_map(other)?.union(&one.lex_gt_map(other)?)?)?),
        };
        if let Some(wrong) = wrong
            && !wrong.is_empty()?
        {
            return Ok(Some((fault, wrong)));
        }
        if fault == Fault::Reordered {
            pairs = pairs.intersect(&coinciding(one, other)?)?;
        }
    }
    Ok((need == Need::Order && !pairs.is_empty()?).then_some((Fault::Simultaneous, pairs)))
}

/// Of `{ Writer[i] -> Reader[j] }`, the pairs of one launch where a block runs only the reader.
fn not_recomputed(
    pairs: &Map,
    writer: &Placement,
    reader: &Placement,
) -> Result<Option<(Fault, Map)>> {
    let pairs = pairs.intersect(&coinciding(&writer.launch, &reader.launch)?)?;
    if pairs.is_empty()? {
        return Ok(None);
    }

    let needed = pairs.range_map()?.apply_range(&reader.block)?;
    let missing = needed.subtract(&pairs.domain_map()?.apply_range(&writer.block)?)?;
    let missing = missing.domain()?.unwrap()?;
    Ok((!missing.is_empty()?).then_some((Fault::NotRecomputed, missing)))
}
