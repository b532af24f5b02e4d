//! Maps a scheduled SCoP to kernels and the host code that launches them.
//!
//! The steps are: `timeline` (the SCoP in the schedule's coordinates), `partition` (host loops and
//! kernels), `plan` (blocks, threads, registers and shared tiles, by the strategy of
//! `contraction`, `team` or neither), the checker, and then `kernel`,
//! `host` and `transfers`, which write the [`Program`].

mod contraction;
mod host;
mod kernel;
mod local;
mod partition;
mod plan;
mod private;
mod program;
mod range;
mod shape;
mod shared;
mod team;
#[cfg(test)]
mod tests;
mod timeline;
mod transfers;

use std::collections::BTreeSet;

pub use program::{
    Address, DeviceArray, GridAxis, IndexWidth, Kernel, Operation, Place, Program, Register,
    Scratch, Window, Work,
};

use crate::check::check;
use crate::dependences::Dependences;
use crate::isl::{self, Budget, Schedule};
use crate::scop::{ArrayId, Scop};

use plan::Plan;
use timeline::Timeline;

/// What the mapper needs to know of a GPU. Equal cards get the same program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Card {
    /// The shared memory that a block may use.
    shared_bytes: i64,
}

impl Card {
    /// The card whose architecture is `sm_<number>`.
    pub fn of_arch(number: u32) -> Self {
        // At most half of a multiprocessor's, so that two blocks overlap their barriers, and within
        // the 48 KiB that a kernel can declare.
        Self {
            shared_bytes: if number < 80 { 32 << 10 } else { 48 << 10 },
        }
    }
}

/// Why a SCoP stays on the host.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// A GPU would run it on one thread.
    #[error("no loop is parallel: each carries a dependence, or runs at most once")]
    Sequential,
    /// Its integers might not fit in 64 bits.
    #[error("its bounds or subscripts are too large to compute with")]
    Overflow,
    /// The checker found a fault in the mapped schedule.
    #[error("the checker rejects the mapping: {0}")]
    Illegal(String),
    /// An analysis gave up.
    #[error(transparent)]
    Isl(#[from] isl::Error),
}

/// Maps `scop` as `schedule` orders it, or failing that as the source does.
pub fn map(
    scop: &Scop,
    schedule: Option<&Schedule>,
    card: Card,
    budget: Budget,
) -> Result<Program, Refusal> {
    let dependences = budget
        .for_all_of(scop)
        .spend("dependences", || Dependences::of(scop))?;
    let mapper = Mapper {
        scop,
        dependences,
        card,
        budget,
    };
    let Some(schedule) = schedule else {
        return mapper.map(&scop.source_order);
    };
    mapper.map(schedule).or_else(|refusal| {
        let mut program = mapper.map(&scop.source_order)?;
        program
            .setbacks
            .insert(0, format!("the loops keep their source order: {refusal}"));
        Ok(program)
    })
}

struct Mapper<'a> {
    scop: &'a Scop,
    dependences: Dependences,
    card: Card,
    budget: Budget,
}

impl Mapper<'_> {
    fn map(&self, schedule: &Schedule) -> Result<Program, Refusal> {
        let Self { scop, budget, .. } = *self;
        let timeline = Timeline::new(scop, schedule, &self.dependences, budget)?;
        let items = partition::partition(&timeline, budget)?;
        if !partition::any_parallel(&timeline, &items, budget)? {
            return Err(Refusal::Sequential);
        }
        let launches = host::launches(&timeline, &items)?;

        let (mut kernels, mut ranges, mut setbacks) = (Vec::new(), Vec::new(), Vec::new());
        let mut placements: Vec<_> = scop.statements.iter().map(|_| None).collect();
        for launch in &launches {
            let (plan, generated) = self.kernels(&timeline, launch.region, &mut setbacks)?;
            for (id, placement) in
                budget.spend("placement", || plan.placements(&timeline, &launch.order))?
            {
                placements[id.0] = Some(placement);
            }
            ranges.push(kernels.len()..kernels.len() + generated.len());
            kernels.extend(generated);
        }
        if let Some(violation) = budget
            .for_all_of(scop)
            .spend("check", || check(scop, &placements))?
        {
            return Err(Refusal::Illegal(violation.to_string()));
        }

        let addressed = kernels
            .iter()
            .flat_map(|kernel| kernel.arrays.iter().map(|(id, _)| id).chain(&kernel.values))
            .copied();
        let arrays = addressed
            .collect::<BTreeSet<ArrayId>>()
            .into_iter()
            .map(|id| budget.spend("transfers", || transfers::device_array(&timeline, id)));
        let work = timeline
            .statements
            .keys()
            .map(|id| budget.spend("work", || transfers::work(scop, &scop.statements[id.0])));
        let mut program = Program {
            width: IndexWidth::Wide,
            parameter_limit: 0,
            requirements: budget.spend("assumptions", || {
                scop.assumptions
                    .iter()
                    .map(|each| transfers::requirement(scop, each))
                    .collect()
            })?,
            arrays: arrays.collect::<isl::Result<_>>()?,
            work: work.collect::<isl::Result<_>>()?,
            host: budget
                .for_all_of(scop)
                .spend("host code", || host::code(&timeline, &launches, &ranges))?,
            kernels,
            setbacks,
        };
        (program.width, program.parameter_limit) =
            range::choose_width(&program).ok_or(Refusal::Overflow)?;
        Ok(program)
    }

    fn kernels(
        &self,
        timeline: &Timeline,
        region: &partition::Region,
        setbacks: &mut Vec<String>,
    ) -> isl::Result<(Plan, Vec<Kernel>)> {
        let build = |plan: &dyn Fn() -> isl::Result<Plan>| {
            let plan = self.budget.spend("planning", plan)?;
            let kernels = self
                .budget
                .spend("kernel code", || kernel::generate(timeline, &plan))?;
            Ok((plan, kernels))
        };
        build(&|| Plan::tuned(timeline, region, self.card.shared_bytes)).or_else(
            |error: isl::Error| {
                setbacks.push(format!(
                    "a kernel uses no shared memory or registers: {error}"
                ));
                build(&|| Plan::plain(timeline, region))
            },
        )
    }
}
