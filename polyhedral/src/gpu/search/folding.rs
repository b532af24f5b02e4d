//! Which producers are folded into their consumers.

use std::cell::OnceCell;

use super::sizes::Sizes;
use crate::fold::{Folded, fold};
use crate::gpu::config::Config;
use crate::gpu::cost::{HostTime, with_and_without};
use crate::gpu::target::{Card, Target};
use crate::isl::Budget;
use crate::scop::Scop;

/// Those that save time at the usual size, and lose none at any other that is priced.
pub fn fold_producers(scop: &Scop, card: Card, config: &Config, budget: Budget) -> Folded {
    /// The roofline is too rough to see a smaller loss.
    const TOLERANCE: f64 = 1.1;
    if !config.allows("folding") {
        return Folded::default();
    }
    let (target, sizes) = (Target { card, config }, OnceCell::new());
    fold(scop, budget, |proposal| {
        if let Some(seed) = config.scramble {
            return Ok(seed % 4 > 0);
        }
        let Some(times) = with_and_without(scop, proposal, target)? else {
            return Ok(false);
        };
        let sizes = sizes.get_or_init(|| {
            HostTime::new(scop, budget).map(|host| Sizes::new(scop, &host, target))
        });
        let sizes = sizes.as_ref().map_err(Clone::clone)?;
        let [stored, folded] = times.map(|seconds| sizes.of(&seconds));
        let mut pairs = stored.iter().zip(&folded);
        Ok(folded[sizes.usual] < stored[sizes.usual]
            && pairs.all(|(stored, folded)| *folded <= stored * TOLERANCE))
    })
}
