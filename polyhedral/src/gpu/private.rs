//! Elements that a point keeps in a register.

use super::local;
use super::partition::Region;
use super::reference::{Element, Reference};
use super::timeline::Timeline;
use crate::isl::{Result, Set};
use crate::scop::AccessKind;

/// An element that stays the same throughout a point, and that the point reaches in no other way.
#[derive(Clone)]
pub(super) struct Private {
    pub(super) element: Element,
    /// The first stage that uses it.
    pub(super) born: usize,
    /// The last stage that uses it.
    pub(super) dies: usize,
    /// `{ [t] }`: the points that use it.
    pub(super) users: Set,
    /// Whether they load it before stage `born`. A partial result starts from its identity instead.
    pub(super) loaded: bool,
    /// `{ [t] }`: the points that store it after stage `dies`.
    pub(super) stored: Option<Set>,
    /// `{ [t] }`: those of them where data decides, and the element may be another thread's.
    pub(super) perhaps_stored: Option<Set>,
}

impl Private {
    /// Whether the element ever is in memory.
    pub(super) fn has_address(&self) -> bool {
        self.loaded || self.stored.is_some()
    }
}

/// Every element of `region` that can be private.
pub(super) fn find(timeline: &Timeline, region: &Region) -> Result<Vec<Private>> {
    let point_dims = region.point_dims();
    let mut elements: Vec<&Element> = Vec::new();
    for Reference { element, .. } in timeline.references(region.statements()) {
        let fixed = element.is_fixed_by(&point_dims) && !timeline.is_value(element.array);
        if fixed && !elements.contains(&element) {
            elements.push(element);
        }
    }
    let mut privates = Vec::new();
    for element in elements {
        let mut own = timeline
            .references(region.statements())
            .filter(|r| r.element == *element);
        if !own.any(|reference| timeline.is_contended(reference))
            && !reached_otherwise(timeline, region, element)?
        {
            privates.push(live_range(timeline, region, element)?);
        }
    }
    Ok(privates)
}

/// Whether another reference of the same point could see, or make, a stale copy of `element`.
fn reached_otherwise(timeline: &Timeline, region: &Region, element: &Element) -> Result<bool> {
    let (own, others): (Vec<_>, Vec<_>) = timeline
        .references(region.statements())
        .filter(|reference| reference.element.array == element.array)
        .partition(|reference| reference.element == *element);
    let written = own.iter().any(|reference| reference.kind.writes());
    let point_dims = region.point_dims();
    for other in others.iter().filter(|other| written || other.kind.writes()) {
        let theirs = timeline.footprint(other, &point_dims)?;
        for reference in &own {
            if !timeline
                .footprint(reference, &point_dims)?
                .is_disjoint(&theirs)?
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn live_range(timeline: &Timeline, region: &Region, element: &Element) -> Result<Private> {
    let point_dims = region.point_dims();
    let points = |references: &[&Reference], select: fn(AccessKind) -> bool| {
        let selected = references.iter().filter(|reference| select(reference.kind));
        timeline.shadow(
            &timeline.union(selected.map(|r| r.touches.domain()))?,
            &point_dims,
        )
    };
    let (mut stages, mut earlier, mut loaded) = (Vec::new(), Vec::new(), false);
    for (index, stage) in region.stages.iter().enumerate() {
        let references = timeline.references(stage.statements.iter().copied());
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
    let perhaps_stored = (timeline.target.is_conditionally_written(element.array))
        .then(|| writers.subtract(&points(&earlier, |kind| kind == AccessKind::MustWrite)?))
        .transpose()?;
    let mut of_array = timeline
        .references(region.statements())
        .filter(|r| r.element.array == element.array);
    let confined = of_array.all(|reference| reference.element == *element)
        && local::lifetime(timeline, region, element.array)?.is_some();
    Ok(Private {
        element: element.clone(),
        born: stages[0],
        dies: stages[stages.len() - 1],
        users: points(&earlier, |_| true)?,
        loaded: loaded && !confined && !timeline.target.is_scratch(element.array),
        stored: (!confined && !writers.is_empty()?).then_some(writers),
        perhaps_stored,
    })
}
