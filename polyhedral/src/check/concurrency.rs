//! Which loops a program really runs in parallel, as its placements have it.

use std::fmt;

use super::{Placement, Share};
use crate::annotate::Annotated;
use crate::isl::{Budget, Dim, Map, Result, Schedule};
use crate::scop::{Scop, StmtId};

/// Where and when a program runs each instance, as the checker has passed it.
#[derive(Clone, Default)]
pub struct Placements(Vec<Placed>);

/// A [`Placement`] in isl's notation, so that a program can leave its thread.
#[derive(Clone)]
struct Placed {
    statement: StmtId,
    share: Share,
    /// Its launch, block, phase, thread and step.
    maps: Vec<String>,
}

impl fmt::Debug for Placements {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} placements", self.0.len())
    }
}

impl Placements {
    pub(crate) fn new(placements: &[Placement]) -> Result<Self> {
        let placed = |own: &Placement| {
            let maps = [&own.launch, &own.block, &own.phase, &own.thread, &own.step];
            let maps = maps.into_iter().map(Map::to_text).collect::<Result<_>>()?;
            Ok(Placed {
                statement: own.statement,
                share: own.share,
                maps,
            })
        };
        placements
            .iter()
            .map(placed)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Counts only different blocks as parallel. On a CPU those are its threads, and not vector lanes.
    pub(crate) fn of_blocks(mut placements: Vec<Placement>) -> Result<Self> {
        for placement in &mut placements {
            placement.thread = placement.block.clone();
            placement.step = placement.launch.domain()?.identity()?;
        }
        Self::new(&placements)
    }

    /// Marks the loops of `annotated`, which is of `schedule`, that it executes in parallel.
    pub fn mark_parallel_loops(
        &self,
        scop: &Scop,
        schedule: &Schedule,
        annotated: &mut Annotated,
        budget: Budget,
    ) -> Result<()> {
        let times = budget
            .for_all_of(scop)
            .spend("times", || scop.times(schedule))?;
        for facts in &mut annotated.loops {
            let counters = |&id: &StmtId| {
                let time = times[id.0].as_ref()?;
                let inner = time.dim(Dim::Out).map(|dims| dims - facts.dimension - 1);
                Some(inner.and_then(|inner| {
                    Ok((id, time.project_out(Dim::Out, facts.dimension + 1, inner)?))
                }))
            };
            let is_parallel = || {
                self.runs_in_parallel(
                    scop,
                    &facts
                        .statements
                        .iter()
                        .filter_map(counters)
                        .collect::<Result<Vec<_>>>()?,
                )
            };
            facts.executed_in_parallel =
                facts.parallel && budget.spend("explanation", is_parallel)? == Some(true);
        }
        Ok(())
    }

    pub(crate) fn is_in_scan(&self, statement: StmtId) -> bool {
        (self.0.iter())
            .any(|own| own.statement == statement && matches!(own.share, Share::Carried(_)))
    }

    /// Whether different threads run a loop's iterations at once, given `{ Stmt[i] -> [outer loops,
    /// the loop] }` for its statements. `None` if it never has two.
    pub(crate) fn runs_in_parallel(
        &self,
        scop: &Scop,
        iterations: &[(StmtId, Map)],
    ) -> Result<Option<bool>> {
        let mut answer = None;
        // A producer that is folded has no iterations of its own.
        let runs = |(id, _): &&(StmtId, Map)| self.0.iter().any(|own| own.statement == *id);
        for (id, counters) in iterations.iter().filter(runs) {
            let last = counters.dim(Dim::Out)?.cast_signed() - 1;
            let values = counters.range()?;
            let mut later = values
                .cross(&values)?
                .order_lt(Dim::In, last, Dim::Out, last)?;
            for outer in 0..last {
                later = later.equate(Dim::In, outer, Dim::Out, outer)?;
            }
            let mut pairs = counters
                .apply_range(&later)?
                .apply_range(&counters.reverse()?)?;
            // Of a sum, what counts is whether its own terms run in parallel.
            let statement = &scop.statements[id.0];
            if let Some(accumulator) = statement.accumulator() {
                let same_sum = pairs.intersect(&alike(&statement.touches(accumulator)?)?)?;
                pairs = if same_sum.is_empty()? {
                    pairs
                } else {
                    same_sum
                };
            }
            if pairs.is_empty()? {
                continue;
            }
            // Where the host chooses between versions, the first is the usual one, unless
            // another is a scan.
            let own = |placement: &&Placed| {
                placement.statement == *id
                    && !matches!(placement.share, Share::Update | Share::Carried(_))
            };
            let scan = self
                .0
                .iter()
                .find(|own| own.statement == *id && matches!(own.share, Share::Carried(_)));
            if let Some(placement) = scan.or_else(|| self.0.iter().find(own))
                && are_concurrent(placement, &pairs)?
            {
                return Ok(Some(true));
            }
            answer = Some(false);
        }
        Ok(answer)
    }
}

/// `{ Stmt[i] -> Stmt[j] }`: the instances for which `function` has one value.
fn alike(function: &Map) -> Result<Map> {
    function.apply_range(&function.reverse()?)
}

fn are_concurrent(placement: &Placed, pairs: &Map) -> Result<bool> {
    let [launch, block, phase, thread, step] =
        std::array::from_fn(|level| alike(&Map::parse(&placement.maps[level])?));
    let in_launch = pairs.intersect(&launch?)?;
    if !in_launch.is_subset(&block?)? {
        return Ok(true);
    }
    let in_phase = in_launch.intersect(&phase?)?;
    // A thread group takes all its terms in one step.
    Ok(!in_phase.is_subset(&thread?)? || !in_phase.is_disjoint(&step?)?)
}
