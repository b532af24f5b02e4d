//! Temporaries that live in one thread: the inverse of expansion.

use std::collections::BTreeSet;

use super::partition::Region;
use super::reference::{Element, Reference};
use super::timeline::Timeline;
use crate::code::{Bindings, Expr};
use crate::isl::{Dim, Map, Result};
use crate::scop::{Array, ArrayId, Storage};

/// Beyond this, global memory serves as well.
const MAX_ELEMENTS: i64 = 64;

/// A temporary of which a thread needs only a few elements at a time.
pub(super) struct Local {
    pub(super) array: ArrayId,
    /// The dimensions that tell those apart, with their sizes.
    kept: Vec<(usize, i64)>,
}

impl Local {
    pub(super) fn len(&self) -> i64 {
        self.kept.iter().map(|(_, size)| size).product()
    }

    pub(super) fn offset(&self, element: &Element, at: &Bindings) -> Expr {
        let step = |offset: Expr, &(dim, size): &(usize, i64)| {
            offset * size + element.subscripts[dim].substitute(at)
        };
        self.kept.iter().fold(Expr::default(), step)
    }
}

pub(super) fn find(timeline: &Timeline, region: &Region) -> Result<Vec<Local>> {
    let arrays = BTreeSet::from_iter(
        timeline
            .references(region.statements())
            .map(|r| r.element.array),
    );
    arrays
        .into_iter()
        .filter_map(|array| localise(timeline, region, array).transpose())
        .collect()
}

fn localise(timeline: &Timeline, region: &Region, array: ArrayId) -> Result<Option<Local>> {
    let Some(lifetime) = lifetime(timeline, region, array)? else {
        return Ok(None);
    };
    let Some(elements) = timeline.scop.elements(|access| access.array == array)? else {
        return Ok(None);
    };
    let uses = Vec::from_iter(
        timeline
            .references(region.statements())
            .filter(|r| r.element.array == array),
    );
    let mut kept = Vec::new();
    for (dim, subscript) in uses[0].element.subscripts.iter().enumerate() {
        let shared = uses
            .iter()
            .all(|other| other.element.subscripts[dim] == *subscript);
        if shared && Element::is_fixed(subscript, &lifetime) {
            continue;
        }
        let low = elements.dim_min_val(dim as i32)?.to_integer()?;
        match (low, elements.dim_max_val(dim as i32)?.to_integer()?) {
            (Some(0..), Some(high @ 0..MAX_ELEMENTS)) => kept.push((dim, high + 1)),
            _ => return Ok(None),
        }
    }
    let len = kept
        .iter()
        .fold(1, |len: i64, &(_, size)| len.saturating_mul(size));
    Ok((len <= MAX_ELEMENTS).then_some(Local { array, kept }))
}

/// If `array` is a temporary that only this kernel uses, and no two points share an element of it:
/// the outer dimensions within one iteration of which each element lives and dies.
pub(super) fn lifetime(
    timeline: &Timeline,
    region: &Region,
    array: ArrayId,
) -> Result<Option<Vec<u32>>> {
    let is_use = |reference: &&Reference| reference.element.array == array;
    let uses = Vec::from_iter(timeline.references(region.statements()).filter(is_use));
    let is_temporary = |found: &Array| found.storage == Storage::Temporary;
    // An instance that is left out may share an element with one that is not.
    if timeline.is_restricted || !timeline.scop.arrays.get(array.0).is_some_and(is_temporary) {
        return Ok(None);
    }
    let mut everywhere = 0;
    for (statement, _) in timeline.scop.accesses().filter(|(_, a)| a.array == array) {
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
        timeline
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
