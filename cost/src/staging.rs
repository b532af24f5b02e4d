//! How the runtime groups small copies, which the model must price.

/// The largest piece that is staged at once.
pub const STAGING_BYTES: usize = 4 << 20;

/// The rough cost of one more copy, in the time it takes to stage one byte.
pub const CALL_COST: usize = 32 << 10;
/// The same for one more row of a copy.
pub const ROW_COST: usize = 64;
