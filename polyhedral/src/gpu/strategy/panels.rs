//! The strategy for factorisations and triangular solves: the blocked, right-looking algorithm.
//!
//! The sequential loop is cut into panels. Along each loop that starts at the pivot, an instance is
//! level with its panel or past it. Those that are past it along all of them update the trailing
//! matrix, which is nearly all the work, and a contraction. The others get a block for each tile.

use super::band::Band;
use super::block::{Block, Grid};
use super::{Candidate, Part, Strategy};
use crate::analysis::all;
use crate::analysis::distance::within_iterations;
use crate::analysis::flat::{FlatSchedule, Tiling, first_inner};
use crate::gpu::partition::{Item, Level, Site, partition};
use crate::gpu::target::Target;
use crate::isl::{Dim, Map, Result, Set, tuple};
use crate::schedule::with_budget;
use crate::scop::{StmtId, numbered};

pub struct Panels;

impl Strategy for Panels {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let (schedule, statements) = (&site.schedule, site.statements());
        if site.items.len() != 1
            || schedule.is_restricted
            || statements.len() > target.config.max_wavefront_statements
            || !statements.iter().any(|&id| eliminates(site, id))
        {
            return Ok(Vec::new());
        }
        let budget = schedule.budget;
        let band = with_budget(budget, || Band::find(schedule, &site.host, &statements))?;
        let Some(solver) = budget.spend("panels", || Solver::of(band, &statements))? else {
            return Ok(Vec::new());
        };
        let widths = target.config.panel_widths.into_iter();
        let each = widths.map(|width| solver.candidate(site, width, target));
        each.filter_map(Result::transpose).collect()
    }
}

/// Whether a statement updates its result many times, from what the site has computed before.
fn eliminates(site: &Site, id: StmtId) -> bool {
    let (schedule, own) = (&site.schedule, &site.schedule.statements[&id]);
    let Some(write) = own.references.iter().find(|own| own.kind.writes()) else {
        return false;
    };
    let is_computed = |array| schedule.writes(site.statements(), array);
    let (sums, operands): (Vec<_>, Vec<_>) =
        (own.references.iter()).partition(|other| other.element == write.element);
    schedule.scop.statements[id.0].speculatable
        && own.iterators.len() >= 3
        && (sums.len(), operands.len()) == (2, 2)
        && operands.iter().any(|own| is_computed(own.element.array))
}

struct Solver {
    /// `{ Stmt[i] -> [pivot, two loops that are parallel beside it, rest] }`
    times: Vec<(StmtId, Map)>,
    /// Those of the two that never come before the pivot.
    split: Vec<u32>,
}

impl Solver {
    fn of(band: Option<Band>, statements: &[StmtId]) -> Result<Option<Self>> {
        let Some(band) = band.filter(|band| band.members.len() == 3) else {
            return Ok(None);
        };
        let Some(pivot) = band.sequential(statements)?.filter(|own| own.len() == 1) else {
            return Ok(None);
        };
        let (times, mut split) = (band.ordered(&pivot)?, Vec::new());
        for dim in [1, 2] {
            let follows_the_pivot = |(_, time): &(StmtId, Map)| {
                let inputs = numbered("x", time.dim(Dim::Out)?);
                let after = Set::parse(&format!("{{ [{inputs}] : x{dim} >= x0 }}"))?;
                time.range()?.is_subset(&after)
            };
            split.extend(all(&times, follows_the_pivot)?.then_some(dim));
        }
        Ok((!split.is_empty()).then_some(Self { times, split }))
    }

    fn candidate<'a>(
        &self,
        site: &Site<'a>,
        width: i64,
        target: Target,
    ) -> Result<Option<Candidate<'a>>> {
        let (budget, panel) = (site.schedule.budget, first_inner(&site.host));
        let (host, mut parts) = ([&site.host[..], &[panel]].concat(), Vec::new());
        // Dependences lead only from the diagonal block outwards.
        for past in [&[][..], &[1], &[2], &[1, 2]] {
            if past.iter().any(|dim| !self.split.contains(dim)) {
                continue;
            }
            let Some(schedule) = budget.spend("panels", || self.part(site, past, width))? else {
                continue;
            };
            let own = match past == self.split {
                true => trailing(schedule, &host, target)?,
                false => in_tiles(schedule, &host, width, target)?,
            };
            let Some(own) = own else {
                return Ok(None);
            };
            parts.extend(own);
        }
        let has_trailing = parts.iter().any(|part| matches!(part, Part::Rest(_)));
        Ok(has_trailing.then(|| vec![Part::Loop(panel, parts)]))
    }

    /// The instances that are past their panel along just these loops, if there are any. Their times are the
    /// panel's number, and then the three loops, counted from where the part starts.
    fn part<'a>(
        &self,
        site: &Site<'a>,
        past: &[u32],
        width: i64,
    ) -> Result<Option<FlatSchedule<'a>>> {
        let mut times = Vec::new();
        for (id, time) in &self.times {
            let dims = time.dim(Dim::Out)?;
            let (mut outputs, mut bounds) = (vec!["panel".to_owned()], Vec::new());
            for dim in 0..dims {
                let own = format!("x{dim} - {width} * panel");
                if past.contains(&dim) {
                    bounds.push(format!("{own} >= {width}"));
                    outputs.push(format!("{own} - {width}"));
                } else if dim == 0 || self.split.contains(&dim) {
                    bounds.push(format!("0 <= {own} < {width}"));
                    outputs.push(own);
                } else {
                    outputs.push(format!("x{dim}"));
                }
            }
            let (inputs, outputs) = (numbered("x", dims), tuple(outputs));
            let local = format!("{{ [{inputs}] -> [{outputs}] : {} }}", bounds.join(" and "));
            let time = time.apply_range(&Map::parse(&local)?)?;
            if !time.is_empty()? {
                times.push((*id, time));
            }
        }
        if times.is_empty() {
            return Ok(None);
        }
        let (schedule, host) = (&site.schedule, &site.host);
        let part = schedule.rebased(host, times)?;
        let mut part = (part.expect("the band's times are distinct")).with_edges(schedule, host)?;
        part.edges = within_iterations(&part.edges, &[first_inner(host)])?;
        part.is_restricted = true;
        Ok(Some(part))
    }
}

/// The update of the trailing matrix, for later strategies. `None` unless there is a contraction in it.
fn trailing<'a>(
    mut schedule: FlatSchedule<'a>,
    host: &[u32],
    target: Target,
) -> Result<Option<Candidate<'a>>> {
    let items = partition(
        &mut schedule,
        host,
        Level::Host(|_, _, _| Ok(false)),
        target,
    )?;
    let (whole, mut has_contraction) = (Site::new(schedule, host, items), false);
    let mut parts = Vec::new();
    for item in whole.items.chunks(1) {
        let site = whole.with(item);
        let found = (whole.schedule.budget).spend("panels", || site.contraction(target))?;
        has_contraction |= found.is_some();
        parts.push(Part::Rest(site.into()));
    }
    Ok(has_contraction.then_some(parts))
}

/// A launch in which a block goes through the panel's pivots for each tile.
fn in_tiles<'a>(
    mut schedule: FlatSchedule<'a>,
    host: &[u32],
    size: i64,
    target: Target,
) -> Result<Option<Candidate<'a>>> {
    let pivot = first_inner(host);
    let tiles = Vec::from_iter((pivot..pivot + 3).map(|dim| Tiling { dim, size }));
    let stays_in_its_tile = |&Tiling { dim, size }: &Tiling| {
        let extent = schedule.times(schedule.ids())?.static_range(dim)?;
        Ok(extent.is_some_and(|(low, high)| low >= 0 && high < size)
            || all(&schedule.edges, |edge| edge.stays_at(dim))?)
    };
    if !all(&tiles, stays_in_its_tile)? {
        return Ok(None);
    }
    schedule.edges = within_iterations(&schedule.edges, &[pivot])?;
    let items = partition(
        &mut schedule,
        &[host, &[pivot]].concat(),
        Level::Block,
        target,
    )?;
    let mut regions = items.iter().flat_map(Item::regions);
    if regions.any(|region| region.parallel.iter().any(|&dim| dim >= pivot + 3)) {
        return Ok(None);
    }
    let block = Block {
        site: Site::new(schedule, host, vec![Item::Loop(pivot, items)]),
        grid: Grid::Panel(tiles),
        threads: target.threads(target.config.loop_block_threads),
    };
    Ok(Some(vec![block.plan(target)?.into()]))
}
