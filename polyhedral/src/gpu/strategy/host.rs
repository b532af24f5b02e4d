//! What the host does itself: sequences and sequential loops.

use super::{Candidate, Part, Strategy};
use crate::analysis::all;
use crate::gpu::partition::{Item, Site};
use crate::gpu::target::Target;
use crate::isl::Result;

/// Takes a site's items one by one.
pub struct Sequence;

impl Strategy for Sequence {
    fn candidates<'a>(&self, site: &Site<'a>, _: Target) -> Result<Vec<Candidate<'a>>> {
        let each = site
            .items
            .chunks(1)
            .map(|item| Part::Rest(site.with(item).into()));
        Ok(Vec::from_iter(
            (site.items.len() != 1).then(|| each.collect()),
        ))
    }

    fn is_basic(&self) -> bool {
        true
    }
}

pub struct Loop;

impl Strategy for Loop {
    fn candidates<'a>(&self, site: &Site<'a>, _: Target) -> Result<Vec<Candidate<'a>>> {
        let on_host = |(dim, body): (u32, &[Item])| {
            let body = Site::new(
                site.schedule.clone(),
                &[&site.host[..], &[dim]].concat(),
                body.to_vec(),
            );
            vec![Part::Loop(dim, vec![Part::Site(body.into())])]
        };
        Ok(Vec::from_iter(site.sequential_loop().map(on_host)))
    }

    fn is_basic(&self) -> bool {
        true
    }
}

/// A short loop whose iterations have different shapes, as those of a split nest do, gets kernels for
/// each of them.
pub struct Peeling;

impl Strategy for Peeling {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let Some((dim, body @ [Item::Kernel(region)])) = site.sequential_loop() else {
            return Ok(Vec::new());
        };
        let schedule = &site.schedule;
        schedule.budget.spend("peeling", || {
            let is_pieced = !all(region.statements(), |id| {
                schedule.statements[&id].times.is_solid()
            })?;
            let range = schedule.times(region.statements())?.static_range(dim)?;
            let is_short =
                |(first, last): &(i64, i64)| last - first < target.config.max_peeled_iterations;
            let Some((first, last)) = range.filter(|range| is_pieced && is_short(range)) else {
                return Ok(Vec::new());
            };
            let mut iterations = Vec::new();
            for value in first..=last {
                let part = schedule
                    .restricted(&schedule.constrained(&[], &[format!("x{dim} = {value}")])?)?;
                if !part.times(region.statements())?.is_empty()? {
                    iterations.push(Part::Rest(
                        Site::new(part, &region.host, body.to_vec()).into(),
                    ));
                }
            }
            Ok(vec![vec![Part::Loop(dim, iterations)]])
        })
    }
}
