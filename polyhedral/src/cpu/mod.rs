//! Maps a scheduled SCoP to tiled loops for threads and vector units.
//!
//! The steps are: `group` (statements with the dependences that are still to be kept), `reorder` with `fusion`, or
//! `as_given` (which make a `plan`: a schedule tree, and what each loop is for), the checker, and
//! then `generate`, which with `jam`, `register_tiles` and `storage` finishes the [`Program`].

mod as_given;
mod fusion;
mod generate;
mod group;
mod jam;
mod locality;
mod plan;
mod program;
mod register_tiles;
mod reorder;
mod storage;
#[cfg(test)]
mod tests;

pub use program::{Loop, Operation, Program, VectorOperation};

use crate::analysis::graph;
use crate::check::check;
use crate::isl::{Budget, Schedule};
use crate::offload::Refusal;
use crate::scop::Scop;

use group::Group;

/// What [`map`] may do to the order of a schedule.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Freedom {
    /// Distribute, permute, skew and tile its loops.
    Reorder,
    /// Nothing: only run its parallel loops on threads and vector lanes.
    KeepOrder,
}

/// What the code does when an assertion on data fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    /// It ends the process.
    Abort,
    /// It raises a flag and goes on, so every subscript that depends on data needs a check.
    Flag,
}

/// What the code is made for.
#[derive(Debug, Clone, Copy)]
pub struct Config {
    /// What a failed assertion does.
    pub on_failure: OnFailure,
    /// The size of a vector register.
    pub vector_bytes: i64,
    /// How many of those there are.
    pub vector_registers: i64,
}

/// Maps `scop`, starting from `schedule`. A plan that fails gives way to a plainer one, but never to
/// another order under [`Freedom::KeepOrder`].
pub fn map(
    scop: &Scop,
    schedule: Option<&Schedule>,
    freedom: Freedom,
    config: Config,
    budget: Budget,
) -> Result<Program, Refusal> {
    let whole = budget.for_all_of(scop);
    let edges = whole.spend("dependences", || graph::edges(scop, &group::tied(scop)?))?;
    let attempt = |schedule: &Schedule, freedom| {
        let group = whole.spend("times", || Group::of(scop, schedule, &edges))?;
        if group.pieces.is_empty() {
            return Err(Refusal::Sequential);
        }
        let plan = match freedom {
            Freedom::Reorder => reorder::plan(group, budget)?,
            Freedom::KeepOrder => whole.spend("parallel loops", || as_given::plan(group))?,
        };
        let (schedule, parts) = whole.spend("tree", || plan.finish(scop))?;
        whole.spend("check", || check(scop, &plan::placements(&parts)?))??;
        generate::program(scop, schedule, &parts, config, budget)
    };
    let first = attempt(schedule.unwrap_or(&scop.source_order), freedom);
    match first {
        Err(refusal) if freedom == Freedom::Reorder => {
            // Untiled, the source's order suits a cache better than one that was made for a GPU.
            let mut program = attempt(&scop.source_order, Freedom::KeepOrder)?;
            let loss = format!("the loops keep their source order: {refusal}");
            program.setbacks.push(loss);
            Ok(program)
        }
        first => first,
    }
}
