//! The strategy that undoes fusion: each looped stage of a region gets a kernel, and so a layout, of its own.

use super::{Candidate, Part, Strategy};
use crate::gpu::partition::{Item, Region, Site};
use crate::gpu::target::Target;
use crate::isl::Result;

pub struct Fission;

impl Strategy for Fission {
    fn candidates<'a>(&self, site: &Site<'a>, _: Target) -> Result<Vec<Candidate<'a>>> {
        let Some(region) = site.region().filter(|region| !region.parallel.is_empty()) else {
            return Ok(Vec::new());
        };
        let mut groups = Vec::from_iter(
            region
                .stages
                .split_inclusive(|stage| !stage.loops.is_empty())
                .map(<[_]>::to_vec),
        );
        // What follows the last loop is its epilogue.
        if let [.., looped, last] = &mut groups[..]
            && last.iter().all(|stage| stage.loops.is_empty())
        {
            looped.append(last);
            groups.pop();
        }
        let alone = |stages| {
            Part::Site(
                site.with([Item::Kernel(Region {
                    stages,
                    ..region.clone()
                })])
                .into(),
            )
        };
        Ok(Vec::from_iter(
            (groups.len() > 1).then(|| groups.into_iter().map(alone).collect()),
        ))
    }
}
