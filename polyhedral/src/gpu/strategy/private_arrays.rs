//! Temporaries that live in one thread: the inverse of expansion.

use std::collections::BTreeSet;

use crate::analysis::flat::FlatSchedule;
use crate::analysis::reference::Element;
use crate::gpu::partition::{Region, lifetime};
use crate::gpu::plan::PrivateArray;
use crate::gpu::target::Target;
use crate::isl::Result;
use crate::scop::ArrayId;

pub fn find(schedule: &FlatSchedule, region: &Region, target: Target) -> Result<Vec<PrivateArray>> {
    let arrays = BTreeSet::from_iter(
        schedule
            .references(region.statements())
            .map(|r| r.element.array),
    );
    arrays
        .into_iter()
        .filter_map(|array| {
            privatise(schedule, region, array, target.config.max_private_elements).transpose()
        })
        .collect()
}

fn privatise(
    schedule: &FlatSchedule,
    region: &Region,
    array: ArrayId,
    most: i64,
) -> Result<Option<PrivateArray>> {
    let Some(lifetime) = lifetime(schedule, region, array)? else {
        return Ok(None);
    };
    let Some(elements) = schedule.scop.elements(|access| access.array == array)? else {
        return Ok(None);
    };
    let uses = Vec::from_iter(
        schedule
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
            (Some(0..), Some(high @ 0..)) if high < most => kept.push((dim, high + 1)),
            _ => return Ok(None),
        }
    }
    let len = kept
        .iter()
        .fold(1, |len: i64, &(_, size)| len.saturating_mul(size));
    Ok((len <= most).then_some(PrivateArray { array, kept }))
}
