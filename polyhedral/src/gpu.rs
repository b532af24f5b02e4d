//! Maps a scheduled SCoP to kernels and the host code that launches them.
//!
//! `partition` cuts the schedule into sites. Each `strategy` proposes candidates for a site, which are
//! made of `plan`s, `cost` prices those, and `search` chooses among them. The checker reads each plan, and `codegen` writes
//! its kernel. A module imports only from those before it in this order: `config`, `target`, `plan`,
//! `cost`, `codegen`, `partition`, `strategy`, `search`.

mod codegen;
mod config;
mod cost;
mod partition;
pub(crate) mod plan;
mod search;
mod strategy;
mod target;

pub use codegen::{
    Alternative, Contents, Hopper, IndexWidth, Kernel, Misalignment, Operation, Pieces, Program,
    Unaligned,
};
pub use config::Config;
pub use cost::{HostTime, operations};
pub use plan::{GridAxis, SWIZZLE, TensorMap};
pub use search::{fold_producers, map};
pub use strategy::StrategyName as Strategy;
pub use target::{Card, MBARRIER_BYTES, MmaShape, VECTOR_BYTES, WARP, buffer_bytes};
