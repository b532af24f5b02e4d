//! Questions that the makers of a model ask of isl.

use super::{Budget, Set};

/// Whether isl soon proves that a set, in its notation, has no element for any parameters.
pub fn is_surely_empty(set: &str) -> bool {
    const BUDGET: Budget = Budget(200_000);
    BUDGET.spend("emptiness", || Set::parse(set)?.is_empty()) == Ok(true)
}
