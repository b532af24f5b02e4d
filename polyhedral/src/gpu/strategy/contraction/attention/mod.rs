//! The strategy for attention and its like: a product, work along the rows of its result, and a product
//! with that, in one kernel.
//!
//! A warp has 16 rows. The scores are never stored: the block goes through the keys a tile at a time, once
//! for each round of reductions and once for the second product, and computes them again each time. So every
//! value is rounded as in the source. Under `--fp fast`, a softmax goes through them only once.

mod chain;
mod kernel;
mod softmax;
mod sweeps;

use crate::gpu::config::Config;
use crate::gpu::partition::{Item, Region, Site};
use crate::gpu::plan::KernelPlan;
use crate::gpu::strategy::{Candidate, Part, Strategy};
use crate::gpu::target::Target;
use crate::isl::Result;
use crate::scop::Precision;
use chain::Chain;

pub struct Attention;

impl Strategy for Attention {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let (schedule, items) = (&site.schedule, &site.items[..]);
        let has_narrow_product = |&position: &usize| {
            let looped = items[position]
                .region()
                .and_then(Region::lone_looped_statement);
            let products =
                looped.and_then(|(_, id)| schedule.scop.statements[id.0].products.as_ref());
            products.is_some_and(|own| {
                matches!(
                    own.precision,
                    Precision::Single | Precision::Half | Precision::Brain
                )
            })
        };
        let products = Vec::from_iter((0..items.len()).filter(has_narrow_product));
        let rest =
            |items: &[Item]| (!items.is_empty()).then(|| Part::Rest(site.with(items).into()));
        let (mut parts, mut done) = (Vec::new(), 0);
        for pair in products.windows(2) {
            let budget = schedule.budget.for_all_of(schedule.scop);
            if pair[0] >= done
                && let Some(plan) = budget.spend("attention", || {
                    find(site, &items[pair[0]..=pair[1]], target)
                })?
            {
                parts.extend(rest(&items[done..pair[0]]));
                parts.push(plan.into());
                done = pair[1] + 1;
            }
        }
        if done == 0 {
            return Ok(Vec::new());
        }
        parts.extend(rest(&items[done..]));
        Ok(vec![parts])
    }

    fn variations(&self, _: &Site, _: &Candidate, config: &Config) -> Vec<Config> {
        config.varied(&[[64, 64], [128, 128]], 1, |own, tile| {
            own.score_tile = tile
        })
    }
}

/// `items` go from one product to the next.
fn find<'a>(site: &Site<'a>, items: &[Item], target: Target) -> Result<Option<KernelPlan<'a>>> {
    let regions = Vec::from_iter(items.iter().filter_map(Item::region));
    if regions.len() < items.len()
        || regions.iter().any(|region| region.has_partials())
        || site.schedule.is_restricted
        || items.iter().flat_map(Item::statements).count() > target.config.max_pipeline_statements
    {
        return Ok(None);
    }
    let [first, second] =
        [0, items.len() - 1].map(|end| site.with(&items[end..=end]).contraction(target));
    let Some((first, second)) = first?.zip(second?) else {
        return Ok(None);
    };
    for row in [first.row, first.column] {
        if let Some(chain) = Chain::find(&site.schedule, &regions, [&first, &second], row)? {
            return kernel::plan(&chain, target);
        }
    }
    Ok(None)
}
