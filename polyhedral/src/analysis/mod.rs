//! What both targets, and the explanations, ask of a SCoP and its schedule.

pub(crate) mod arrays;
pub(crate) mod dataflow;
pub(crate) mod dependences;
pub(crate) mod distance;
pub(crate) mod flat;
pub(crate) mod graph;
pub(crate) mod privatise;
pub(crate) mod reference;
pub mod sequential;

use crate::isl::Result;

/// As [`Iterator::all`], for a test that can fail.
pub(crate) fn all<T>(
    items: impl IntoIterator<Item = T>,
    mut holds: impl FnMut(T) -> Result<bool>,
) -> Result<bool> {
    for item in items {
        if !holds(item)? {
            return Ok(false);
        }
    }
    Ok(true)
}
