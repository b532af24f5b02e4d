//! The one place that chooses: each site gets the first candidate that the checker passes and that has code.

mod host;
#[cfg(test)]
mod planted_faults;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use super::codegen::{self, IndexWidth, Kernel, Program};
use super::config::Config;
use super::partition::{Level, Region, Site, is_parallel, partition};
use super::plan::KernelPlan;
use super::strategy::{Candidate, Part, STRATEGIES};
use super::target::{Card, Target};
use crate::SubscriptBounds;
use crate::analysis::arrays::Arrays;
use crate::analysis::flat::{FlatSchedule, coordinates_of};
use crate::analysis::privatise::private_temporaries;
use crate::analysis::{all, graph};
use crate::check::{self, Placement, Placements};
use crate::code::Var;
use crate::isl::{self, Budget, Dim, Map, Schedule, Set, tuple};
use crate::offload::{self, Refusal};
use crate::scop::{Access, Scop, StmtId};

type Result<T> = std::result::Result<T, Refusal>;

/// Maps `scop` as `schedule` orders it, or failing that as the source does.
pub fn map(
    scop: &Scop,
    schedule: Option<&Schedule>,
    card: Card,
    config: &Config,
    budget: Budget,
) -> Result<Program> {
    let (target, whole) = (Target { card, config }, budget.for_all_of(scop));
    let mut edges = whole.spend("dependences", || {
        graph::edges(scop, &private_temporaries(scop)?)
    })?;
    let is_atomic = |id: StmtId| {
        scop.statements[id.0]
            .accumulator()
            .is_some_and(Access::is_atomic)
    };
    edges.retain(|edge| {
        edge.kind != graph::Kind::Exclusion || !is_atomic(edge.source) || !is_atomic(edge.sink)
    });
    let arrays = whole.spend("writes", || Arrays::new(scop))?;
    let in_order = |schedule: &Schedule| {
        let (mut flat, level) = (
            FlatSchedule::new(&arrays, schedule, &edges, budget)?,
            Level::Host(has_threads),
        );
        let items = partition(&mut flat, &[], level, target)?;
        if !is_parallel(&flat, &items, level, target)? {
            return Err(Refusal::Sequential);
        }
        let site = Site::new(flat, &[], items);
        let program = |only_basic| {
            Search {
                target,
                only_basic,
                setbacks: Vec::new(),
            }
            .program(&site)
        };
        or_else(
            program(false),
            "each parallel nest is a kernel of its own",
            || program(true),
        )
    };
    let as_written = || in_order(&scop.source_order);
    match schedule {
        Some(schedule) => or_else(
            in_order(schedule),
            "the loops keep their source order",
            as_written,
        ),
        None => as_written(),
    }
}

/// Whether a strategy has threads for a region with no parallel loop.
fn has_threads(schedule: &FlatSchedule, region: &Region, target: Target) -> isl::Result<bool> {
    let allowed = STRATEGIES
        .iter()
        .filter(|(name, _)| target.config.allows(name));
    Ok(!all(allowed, |(_, strategy)| {
        Ok(!strategy.parallelises(schedule, region, target)?)
    })?)
}

/// The `first` choice, or else the `second`, which then records what was lost and why. A rejection is
/// never hidden behind another failure.
fn or_else(
    first: Result<Program>,
    loss: &str,
    second: impl FnOnce() -> Result<Program>,
) -> Result<Program> {
    first.or_else(|refusal| match second() {
        Ok(mut program) => {
            program.setbacks.insert(0, format!("{loss}: {refusal}"));
            Ok(program)
        }
        Err(_) if matches!(refusal, Refusal::Rejected(_)) => Err(refusal),
        Err(other) => Err(other),
    })
}

/// A kernel, and when the host launches it.
struct Launch {
    kernel: Kernel,
    /// What the host's loops give it.
    variables: Vec<Var>,
    /// `{ [variables] -> [order] }`: launches run in lexicographic order.
    when: Map,
    placements: Vec<Placement>,
}

/// A place in the host's code.
#[derive(Clone, Default)]
struct Position {
    /// The counters of the loops around it and the positions in sequences between them, in isl's notation.
    order: Vec<String>,
    /// The parameters for which the host gets there.
    parameters: Option<Set>,
    /// The strategies that have led there.
    chosen_by: Vec<&'static str>,
}

struct Search<'t> {
    target: Target<'t>,
    only_basic: bool,
    /// The better plans that were given up, and why.
    setbacks: Vec<String>,
}

impl Search<'_> {
    /// The launches for `site`, by the strategies from number `first` on.
    fn site(&mut self, site: &Site, first: usize, position: &Position) -> Result<Vec<Launch>> {
        let mut failure = Refusal::Isl(isl::Error::Failed("no strategy has a plan".into()));
        for (number, &(name, strategy)) in STRATEGIES.iter().enumerate().skip(first) {
            if !self.target.config.allows(name) || self.only_basic && !strategy.is_basic() {
                continue;
            }
            let mut position = position.clone();
            position.chosen_by.push(name);
            let candidates = match strategy.candidates(site, self.target) {
                Ok(candidates) => candidates.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error.into())],
            };
            for candidate in candidates {
                match candidate.and_then(|parts| self.parts(parts, number + 1, &position)) {
                    Ok(launches) => return Ok(launches),
                    Err(refusal) => {
                        self.setbacks
                            .push(format!("the {name} strategy is given up: {refusal}"));
                        if !matches!(failure, Refusal::Rejected(_)) {
                            failure = refusal;
                        }
                    }
                }
            }
        }
        Err(failure)
    }

    /// `later` is the number of the strategy after the one that proposed them.
    fn parts(&mut self, parts: Candidate, later: usize, around: &Position) -> Result<Vec<Launch>> {
        let (mut launches, is_sequence) = (Vec::new(), parts.len() > 1);
        for (number, part) in parts.into_iter().enumerate() {
            let mut position = around.clone();
            position
                .order
                .extend(is_sequence.then(|| number.to_string()));
            launches.extend(match part {
                Part::Launch(plan) => vec![self.launch(&plan.synchronised(), &position)?],
                Part::Rest(site) => self.site(&site, later, &position)?,
                Part::Site(site) => self.site(&site, 0, &position)?,
                Part::Loop(dim, body) => {
                    position.order.extend(coordinates_of(&[dim]));
                    self.parts(body, later, &position)?
                }
                Part::When(own, body) => {
                    let both = position
                        .parameters
                        .map_or(Ok(own.clone()), |outer| outer.intersect(&own))?;
                    position.parameters = Some(both);
                    self.parts(body, later, &position)?
                }
            });
        }
        Ok(launches)
    }

    fn launch(&self, plan: &KernelPlan, position: &Position) -> Result<Launch> {
        let budget = plan.schedule.budget.for_all_of(plan.schedule.scop);
        let has_waves = plan.launches.dim(Dim::Set)? as usize > plan.host.len();
        let wave = has_waves.then_some(Var::Wave(0));
        let with_wave =
            |names: Vec<String>| tuple(names.into_iter().chain(wave.map(|wave| wave.to_string())));
        let (inputs, order) = (
            with_wave(coordinates_of(&plan.host)),
            with_wave(position.order.clone()),
        );
        let when = budget.spend("host code", || {
            let mut launches = plan.launches.coalesce()?;
            if let Some(parameters) = &position.parameters {
                launches = launches.intersect_params(parameters)?;
            }
            Map::parse(&format!("{{ [{inputs}] -> [{order}] }}"))?.intersect_domain(&launches)
        })?;
        let placements = budget.spend("check", || check::read_plan(plan, &when))??;
        let kernel = budget.spend("kernel code", || codegen::generate(plan, self.target))?;
        if !kernel.runs_on(&self.target.card) {
            return Err(
                isl::Error::Failed("its buffers do not fit in shared memory".into()).into(),
            );
        }
        Ok(Launch {
            kernel: Kernel {
                chosen_by: position.chosen_by.clone(),
                ..kernel
            },
            variables: plan
                .host
                .iter()
                .map(|&dim| Var::Time(dim))
                .chain(wave)
                .collect(),
            when,
            placements,
        })
    }

    fn program(mut self, site: &Site) -> Result<Program> {
        let FlatSchedule {
            scop,
            arrays,
            budget,
            ..
        } = *site.schedule;
        let (launches, whole) = (
            self.site(site, 0, &Position::default())?,
            budget.for_all_of(scop),
        );
        let placements =
            Vec::from_iter(launches.iter().flat_map(|launch| launch.placements.clone()));
        whole.spend("check", || check::check(scop, &placements))??;
        let host = whole.spend("host code", || host::code(&launches, &scop.context))?;
        let mut kernels = Vec::from_iter(launches.into_iter().map(|launch| launch.kernel));
        let bounds = whole.spend("bounds", || SubscriptBounds::new(scop, |_| true))?;
        let mut addressed = BTreeSet::new();
        for kernel in &mut kernels {
            let checked = bounds.operands(|id| kernel.statements.contains(&id));
            let variables = checked.into_iter().flat_map(|bound| bound.variables());
            let arguments = BTreeSet::from_iter(variables.chain(kernel.arguments.drain(..)));
            kernel.arguments.extend(arguments);
            addressed.extend(kernel.arrays.iter().map(|(id, _)| id).chain(&kernel.values));
        }
        let mut program = Program {
            width: IndexWidth::Wide,
            parameter_limit: 0,
            requirements: offload::requirements(scop, budget)?,
            arrays: offload::device_arrays(arrays, addressed, budget)?,
            bounds,
            work: offload::work(scop, site.schedule.ids(), budget)?,
            host,
            kernels,
            setbacks: self.setbacks,
            placements: Placements(placements),
        };
        (program.width, program.parameter_limit) =
            codegen::choose_width(&program, self.target.config).ok_or(Refusal::Overflow)?;
        Ok(program)
    }
}
