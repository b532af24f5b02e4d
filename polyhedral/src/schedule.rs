//! Finds a schedule with as many outer parallel loops as the dependences allow.

use crate::dependences::{self, Dependences};
use crate::isl::{Budget, Map, Result, Schedule, ScheduleConstraints, UnionMap, tuple};
use crate::scop::{Access, Array, Scop};
use crate::{dead_code, declared, expand};

/// What [`optimise`] made of a SCoP.
pub struct Optimised {
    /// The SCoP that `schedule` is for. Its lists start as the original's do, but domains may have
    /// shrunk and accesses may name new temporaries. A new statement copies its one read to its one
    /// write.
    pub scop: Scop,
    /// The new schedule tree, or `None` where the source order has to do.
    pub schedule: Option<Schedule>,
    /// The steps that were given up, and why.
    pub setbacks: Vec<String>,
}

type Rewrite = fn(&Scop) -> Result<Scop>;

const REWRITES: [(&str, Rewrite); 4] = [
    ("dead-code elimination", dead_code::eliminate),
    ("the search for repeated updates", drop_idle_reductions),
    ("expansion", expand::expand),
    (
        "the check of parallel declarations",
        declared::assume_declarations,
    ),
];

/// Rewrites the SCoP to have fewer dependences, and runs isl's scheduler. A step that fails is
/// skipped.
pub fn optimise(scop: &Scop, budget: Budget) -> Optimised {
    let (mut scop, mut setbacks) = (scop.clone(), Vec::new());
    for (name, rewrite) in REWRITES {
        match budget.spend(name, || rewrite(&scop)) {
            Ok(rewritten) => scop = rewritten,
            Err(error) => setbacks.push(format!("{name} is skipped: {error}")),
        }
    }
    let schedule = budget
        .spend("dependences", || constraints(&scop))
        .and_then(|constraints| budget.spend("scheduling", || constraints.compute_schedule()))
        .inspect_err(|error| setbacks.push(format!("the loops keep their source order: {error}")))
        .ok();
    Optimised {
        scop,
        schedule,
        setbacks,
    }
}

/// A statement that updates each element once reduces nothing, and is simpler as a plain write.
fn drop_idle_reductions(scop: &Scop) -> Result<Scop> {
    let mut rewritten = scop.clone();
    for statement in &mut rewritten.parts_mut().statements {
        if let Some(write) = statement.accumulator()
            && write.indirect.is_empty()
            && statement.touches(write)?.is_injective()?
        {
            statement
                .accesses
                .iter_mut()
                .for_each(|access| access.reduction = None);
        }
    }
    Ok(rewritten)
}

fn constraints(scop: &Scop) -> Result<ScheduleConstraints> {
    let dependences = Dependences::of(scop)?;
    let ordered = dependences.ordered()?;
    // Updates may be reordered, but a loop that needs no reduction is still the better parallel one.
    let related = ordered.union(&dependences.commuting)?;
    let constraints = ScheduleConstraints::on_domain(&scop.instances()?)?
        .set_context(&scop.context)?
        .set_validity(&ordered)?
        .set_coincidence(&related)?
        .set_proximity(&related)?;

    // Live-range reordering: a band may reorder the live ranges of a temporary that should stay
    // private only if each lies within one of its iterations.
    let private = expand::private_temporaries(scop)?;
    let is_private = |access: &Access| private.contains(&access.array);
    let storage = UnionMap::union_of(private.iter().map(|id| without_cells(&scop.arrays[id.0])))?;
    let live_ranges = dependences::flow(scop, is_private)?.tagged;
    constraints.set_conditional_validity(
        &live_ranges,
        &dependences::order(scop, is_private, &storage)?,
    )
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
