//! The polyhedral half of polyacc: the model of a static control part (SCoP), its dependences, its
//! schedule, its mapping to a GPU and the checker that judges the mapping. It never sees MLIR.
//!
//! A [`Scop`] goes through [`optimise`] and then [`gpu::map`], which returns plain data
//! ([`gpu::Program`]) for a code generator to spell out.

mod analysis;
pub mod annotate;
mod check;
pub mod code;
mod copy;
pub mod cpu;
mod dead_code;
mod declared;
mod distribute;
mod example;
mod expand;
mod fold;
pub mod gpu;
pub mod isl;
mod loops;
mod mix;
pub mod offload;
mod optimise;
mod pivots;
mod reduction;
mod scalar;
mod schedule;
mod scop;
mod snapshot;
mod split;
mod subscripts;
#[cfg(test)]
mod testing;
pub mod tree;

pub use analysis::sequential;
pub use check::{Fault, Illegal, Placements, Rejection, judge};
pub use distribute::InnermostLoop;
pub use example::Example;
pub use fold::{Folded, Origin, Part};
pub use mix::{Mix, Operations};
pub use optimise::{Optimised, is_usual_schedule, optimise, reschedule};
pub use pivots::{PivotSnapshots, PivotStatement};
pub use reduction::{Operator, Order};
pub use scalar::{Function, Input, Scalar};
pub use scop::{
    Access, AccessKind, Array, ArrayId, Assumption, Factor, Kill, Parts, Precision, Scop, ScopText,
    Statement, StmtId, Storage, SumOfProducts, Update,
};
pub use subscripts::SubscriptBounds;
