//! Which way neighbouring threads should run through memory, and how far each.

use crate::analysis::flat::FlatSchedule;
use crate::analysis::reference::{Reference, by_coalescing};
use crate::code::{Bindings, Expr, Var};
use crate::gpu::partition::{Promoted, Region};
use crate::gpu::target::{Target, vector_width};
use crate::isl::Result;
use crate::scop::AccessKind;

/// How many neighbours along `dim` a thread should take, so that `references` become wide loads and
/// stores. That is 1 if any of them walks along a row but cannot be widened, since neighbouring
/// threads would no longer share its sectors; and if atomics, not loads, set the pace.
pub fn vector_run(
    schedule: &FlatSchedule,
    references: &[&Reference],
    dim: u32,
    target: Target,
) -> i64 {
    let walks = |reference: &&&Reference| matches!(reference.element.stride(dim), Some(1 | -1));
    let walking = Vec::from_iter(references.iter().filter(walks));
    let widths = walking
        .iter()
        .map(|r| vector_width(schedule.arrays.element_bytes(r.element.array)));
    let run = widths.min().unwrap_or(1).min(target.config.max_run);
    let first = Bindings::from([(Var::Time(dim), Expr::from(Var::Step(0)) * run)]);
    let widens = |Reference { element, .. }: &Reference| {
        let same_array = || {
            references
                .iter()
                .filter(|r| r.element.array == element.array)
        };
        let is_plain =
            |other: &&Reference| other.element == *element && other.kind != AccessKind::MayWrite;
        element.stride(dim) == Some(1)
            && element
                .at(&first)
                .last()
                .is_some_and(|last| last.is_multiple_of(run))
            && same_array().all(|other| !other.element.is_indirect())
            && (same_array().all(|other| !other.kind.writes()) || same_array().all(is_plain))
    };
    if target.config.allows("wide-accesses")
        && walking.iter().all(|reference| widens(reference))
        && !references.iter().any(|r| r.is_atomic())
    {
        run
    } else {
        1
    }
}

/// The parallel dimensions, best first for neighbouring threads, with their static extents.
pub fn extents(
    schedule: &FlatSchedule,
    region: &Region,
    promoted: &[Promoted],
) -> Result<Vec<(u32, Option<i64>)>> {
    let mut elements = Vec::new();
    for stage in &region.stages {
        for reference in schedule.references(stage.statements.iter().copied()) {
            let loops = match promoted.iter().find(|own| own.element == reference.element) {
                Some(own) if !own.has_address() => continue,
                Some(_) => 0,
                None => stage.loops.len(),
            };
            // A scattered read can go through shared memory, but a scattered write cannot.
            let weight = if reference.kind.writes() { 2 } else { 1 };
            elements.extend(std::iter::repeat_n((&reference.element, loops), weight));
        }
    }
    let times = schedule.times(region.statements())?;
    let dims = by_coalescing(&region.parallel, &elements).into_iter();
    dims.map(|dim| Ok((dim, times.static_extent(dim)?)))
        .collect()
}

/// The product of [`extents`], if all are known.
pub fn volume(extents: &[(u32, Option<i64>)]) -> Option<i64> {
    (extents.iter()).try_fold(1i64, |all, &(_, extent)| Some(all.saturating_mul(extent?)))
}
