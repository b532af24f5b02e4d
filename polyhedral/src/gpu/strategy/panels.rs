//! The strategy for factorisations and triangular solves: the blocked, right-looking algorithm.
//!
//! The sequential loop is cut into panels. Along each loop that starts at the pivot, an instance is
//! level with its panel or past it, and in Floyd–Warshall it may be before it. Those that are not level along any
//! of them update the trailing
//! matrix, which is nearly all the work, and a contraction. The others get a block for each tile.

use super::band::Band;
use super::block::{Block, Grid};
use super::{Candidate, Part, Strategy};
use crate::analysis::all;
use crate::analysis::distance::within_iterations;
use crate::analysis::flat::{FlatSchedule, Tiling, first_inner};
use crate::analysis::graph::Edge;
use crate::gpu::partition::{Item, Level, Site, partition};
use crate::gpu::target::Target;
use crate::isl::{Dim, Map, Result, Set, tuple};
use crate::pivots::KEPT_PIVOTS;
use crate::schedule::with_budget;
use crate::scop::{StmtId, numbered};

pub struct Panels;

impl Strategy for Panels {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let (schedule, statements) = (&site.schedule, site.statements());
        if site.items.len() != 1
            || schedule.is_restricted
            || !statements.iter().any(|&id| eliminates(site, id))
        {
            return Ok(Vec::new());
        }
        let budget = schedule.budget;
        let mut solver = budget
            .for_all_of(schedule.scop)
            .spend("panels", || Solver::around_the_pivot(site))?;
        if solver.is_none() && statements.len() <= target.config.max_wavefront_statements {
            let band = with_budget(budget, || Band::find(schedule, &site.host, &statements))?;
            solver = budget.spend("panels", || Solver::of(band, &statements))?;
        }
        let Some(solver) = solver else {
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
    /// The sides of the panel that each of the two has instances on.
    sides: [&'static [Side]; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    /// The loop does not follow the pivot, as that over right-hand sides.
    Any,
    Level,
    Before,
    Past,
}

impl Solver {
    /// For statements whose own counters are the three loops, where values leave a row or a column only if it is
    /// the pivot's.
    fn around_the_pivot(site: &Site) -> Result<Option<Self>> {
        let (schedule, statements, mut times) = (&site.schedule, site.statements(), Vec::new());
        for &id in &statements {
            let instances = schedule.statements[&id].time.domain()?;
            let time = instances.identity()?.reset_tuple_id(Dim::Out)?;
            if time.dim(Dim::Out)? != 3 || !site.host.is_empty() {
                return Ok(None);
            }
            times.push((id, time));
        }
        let is_never_before = |(_, time): &(StmtId, Map)| {
            time.range()?
                .intersect(&Set::parse("{ [k, i, j] : i < k and j < k }")?)?
                .is_empty()
        };
        let allowed = Map::parse(&format!(
            "{{ [k, i, j] -> [l, m, n] : l >= k + {KEPT_PIVOTS} or l >= k and (i = m or i = k) and (j = n or j = k) }}"
        ))?;
        let is_allowed = |edge: &Edge| {
            edge.pairs
                .reset_tuple_id(Dim::In)?
                .reset_tuple_id(Dim::Out)?
                .is_subset(&allowed)
        };
        let suits = !all(&times, is_never_before)?
            && all(&schedule.edges_within(&statements, &[])?, is_allowed)?;
        let sides = [&[Side::Level, Side::Before, Side::Past][..]; 2];
        Ok(suits.then_some(Self { times, sides }))
    }

    fn of(band: Option<Band>, statements: &[StmtId]) -> Result<Option<Self>> {
        let Some(band) = band.filter(|band| band.members.len() == 3) else {
            return Ok(None);
        };
        let Some(pivot) = band.sequential(statements)?.filter(|own| own.len() == 1) else {
            return Ok(None);
        };
        let (times, mut sides) = (band.ordered(&pivot)?, [&[Side::Any][..]; 2]);
        for (dim, own) in (1..).zip(&mut sides) {
            let follows_the_pivot = |(_, time): &(StmtId, Map)| {
                let inputs = numbered("x", time.dim(Dim::Out)?);
                let after = Set::parse(&format!("{{ [{inputs}] : x{dim} >= x0 }}"))?;
                time.range()?.is_subset(&after)
            };
            if all(&times, follows_the_pivot)? {
                *own = &[Side::Level, Side::Past];
            }
        }
        Ok(sides
            .iter()
            .any(|own| own.len() > 1)
            .then_some(Self { times, sides }))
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
        let each = self.sides[1]
            .iter()
            .flat_map(|&column| self.sides[0].iter().map(move |&row| [row, column]));
        let mut each = Vec::from_iter(each);
        each.sort_by_key(|sides| sides.iter().filter(|&&own| own != Side::Level).count());
        for sides in each {
            let Some(schedule) = budget
                .for_all_of(site.schedule.scop)
                .spend("panels", || self.part(site, sides, width))?
            else {
                continue;
            };
            let own = match !sides.contains(&Side::Level) {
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

    /// The instances on these sides of their panel, if there are any. Their times are the
    /// panel's number, and then the three loops, counted from where the part starts.
    fn part<'a>(
        &self,
        site: &Site<'a>,
        [row, column]: [Side; 2],
        width: i64,
    ) -> Result<Option<FlatSchedule<'a>>> {
        let mut times = Vec::new();
        for (id, time) in &self.times {
            let dims = time.dim(Dim::Out)?;
            let (mut outputs, mut bounds) = (vec!["panel".to_owned()], Vec::new());
            for dim in 0..dims {
                let own = format!("x{dim} - {width} * panel");
                let (bound, output) = match [Side::Level, row, column].get(dim as usize) {
                    Some(Side::Past) => (format!("{own} >= {width}"), format!("{own} - {width}")),
                    Some(Side::Level) => (format!("0 <= {own} < {width}"), own),
                    Some(Side::Before) => (format!("{own} < 0"), format!("x{dim}")),
                    Some(Side::Any) | None => ("true".to_owned(), format!("x{dim}")),
                };
                bounds.push(bound);
                outputs.push(output);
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
