//! Register promotion: the elements that a point can keep in a register.

use super::Region;
use crate::analysis::flat::FlatSchedule;
use crate::analysis::reference::{Element, Reference};
use crate::isl::{Dim, Map, Result, Set};
use crate::scop::{AccessKind, Array, ArrayId, Storage};

/// An element that stays the same throughout a point, and that the point reaches in no other way.
#[derive(Clone)]
pub struct Promoted {
    pub element: Element,
    /// The first stage that uses it.
    pub born: usize,
    /// The last stage that uses it.
    pub dies: usize,
    /// `{ [t] }`: the points that use it.
    pub users: Set,
    /// Whether they load it before stage `born`. A partial result starts from its identity instead.
    pub loaded: bool,
    /// `{ [t] }`: the points that store it after stage `dies`.
    pub stored: Option<Set>,
    /// `{ [t] }`: those of them where data decides, and the element may be another thread's.
    pub perhaps_stored: Option<Set>,
}

impl Promoted {
    /// Whether the element ever is in memory.
    pub fn has_address(&self) -> bool {
        self.loaded || self.stored.is_some()
    }
}

/// Every element of `region` that can be promoted to a register.
pub fn promotable(schedule: &FlatSchedule, region: &Region) -> Result<Vec<Promoted>> {
    let point_dims = region.point_dims();
    let mut elements: Vec<&Element> = Vec::new();
    for Reference { element, .. } in schedule.references(region.statements()) {
        let fixed = element.is_fixed_by(&point_dims) && !schedule.arrays.is_value(element.array);
        if fixed && !elements.contains(&element) {
            elements.push(element);
        }
    }
    let mut promoted = Vec::new();
    for element in elements {
        let mut own = schedule
            .references(region.statements())
            .filter(|r| r.element == *element);
        if !own.any(|reference| schedule.is_contended(reference))
            && !reached_otherwise(schedule, region, element)?
        {
            promoted.push(live_range(schedule, region, element)?);
        }
    }
    Ok(promoted)
}

/// Whether another reference of the same point could see, or make, a stale copy of `element`.
fn reached_otherwise(schedule: &FlatSchedule, region: &Region, element: &Element) -> Result<bool> {
    let (own, others): (Vec<_>, Vec<_>) = schedule
        .references(region.statements())
        .filter(|reference| reference.element.array == element.array)
        .partition(|reference| reference.element == *element);
    let written = own.iter().any(|reference| reference.kind.writes());
    let point_dims = region.point_dims();
    for other in others.iter().filter(|other| written || other.kind.writes()) {
        let theirs = schedule.footprint(other, &point_dims)?;
        for reference in &own {
            if !schedule
                .footprint(reference, &point_dims)?
                .is_disjoint(&theirs)?
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn live_range(schedule: &FlatSchedule, region: &Region, element: &Element) -> Result<Promoted> {
    let point_dims = region.point_dims();
    let points = |references: &[&Reference], select: fn(AccessKind) -> bool| {
        let selected = references.iter().filter(|reference| select(reference.kind));
        schedule.shadow(
            &schedule.union(selected.map(|r| r.touches.domain()))?,
            &point_dims,
        )
    };
    let (mut stages, mut earlier, mut loaded) = (Vec::new(), Vec::new(), false);
    for (index, stage) in region.stages.iter().enumerate() {
        let references = schedule.references(stage.statements.iter().copied());
        let uses: Vec<_> = references
            .filter(|reference| reference.element == *element)
            .collect();
        if !uses.is_empty() {
            // A may-write needs the old value too, since the register may be stored regardless.
            let need_value = points(&uses, |kind| kind != AccessKind::MustWrite)?;
            loaded |=
                !need_value.is_subset(&points(&earlier, |kind| kind == AccessKind::MustWrite)?)?;
            stages.push(index);
            earlier.extend(uses);
        }
    }
    let writers = points(&earlier, AccessKind::writes)?;
    let perhaps_stored = (schedule.arrays.is_conditionally_written(element.array))
        .then(|| writers.subtract(&points(&earlier, |kind| kind == AccessKind::MustWrite)?))
        .transpose()?;
    let mut of_array = schedule
        .references(region.statements())
        .filter(|r| r.element.array == element.array);
    let is_alone = of_array.all(|reference| reference.element == *element);
    let confined = is_alone && lifetime(schedule, region, element.array)?.is_some();
    let everywhere = (schedule.scop.accesses()).filter(|(_, own)| own.array == element.array);
    let is_dead = |array: &Array| array.storage == Storage::DeadAfter;
    let dies_here = region.host.is_empty()
        && !schedule.is_restricted
        && schedule
            .scop
            .arrays
            .get(element.array.0)
            .is_some_and(is_dead)
        && everywhere.count() == earlier.len();
    Ok(Promoted {
        element: element.clone(),
        born: stages[0],
        dies: stages[stages.len() - 1],
        users: points(&earlier, |_| true)?,
        loaded: loaded && !confined && !schedule.arrays.is_scratch(element.array),
        stored: (!confined && !dies_here && !writers.is_empty()?).then_some(writers),
        perhaps_stored,
    })
}

/// If `array` is a temporary that only this kernel uses, and no two points share an element of it:
/// the outer dimensions within one iteration of which each element lives and dies.
pub fn lifetime(
    schedule: &FlatSchedule,
    region: &Region,
    array: ArrayId,
) -> Result<Option<Vec<u32>>> {
    let is_use = |reference: &&Reference| reference.element.array == array;
    let uses = Vec::from_iter(schedule.references(region.statements()).filter(is_use));
    let is_temporary = |found: &Array| found.storage == Storage::Temporary;
    // An instance that is left out may share an element with one that is not.
    if schedule.is_restricted || !schedule.scop.arrays.get(array.0).is_some_and(is_temporary) {
        return Ok(None);
    }
    let mut everywhere = 0;
    for (statement, _) in schedule.scop.accesses().filter(|(_, a)| a.array == array) {
        everywhere += usize::from(!statement.never_runs()?);
    }
    if everywhere != uses.len() {
        return Ok(None);
    }
    let touches = uses[1..]
        .iter()
        .try_fold(uses[0].touches.clone(), |all, r| all.union(&r.touches))?;
    let sharing = touches.apply_range(&touches.reverse()?)?;
    let mut stages = region.stages.iter().filter(|stage| {
        schedule
            .references(stage.statements.iter().copied())
            .any(|reference| is_use(&reference))
    });
    let loops = match (stages.next(), stages.next()) {
        (Some(only), None) => &only.loops[..],
        _ => &[],
    };
    let mut dims = Vec::new();
    for &dim in region.point_dims().iter().chain(loops) {
        let same: Map = sharing.equate(Dim::In, dim.cast_signed(), Dim::Out, dim.cast_signed())?;
        if !sharing.is_subset(&same)? {
            break;
        }
        dims.push(dim);
    }
    Ok((dims.len() >= region.point_dims().len()).then_some(dims))
}
