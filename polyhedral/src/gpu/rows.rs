//! The strategy for row pipelines, such as softmax: reductions along a row, and elementwise work that
//! uses their results. One block takes a row through all of them, while the row is still near.

use std::collections::BTreeMap;

use super::block::{Block, Grid};
use super::launch::Step;
use super::partition::{Item, Level, Region, partition};
use super::plan::extents;
use super::shape::{BLOCK, WARP, power_of_two};
use super::team::Team;
use super::timeline::{Timeline, first_inner, varies};
use super::tuning::Strategy;
use crate::isl::{Map, Result};
use crate::scop::StmtId;

/// Code generation grows faster than linearly with a kernel's statements.
const MAX_STATEMENTS: usize = 24;
/// With fewer rows than this, the elementwise work is better spread over all blocks.
const MIN_ROWS: i64 = 64;

/// `{ Stmt[i] -> [row] }` for each statement.
type Rows = BTreeMap<StmtId, Map>;

/// Where a pipeline must have elementwise work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Elementwise {
    AfterReduction,
    Anywhere,
}

/// Replaces each run of kernels that form a pipeline.
pub(super) fn fuse<'a>(
    timeline: &Timeline<'a>,
    host: &[u32],
    mut steps: Vec<Step<'a>>,
    wanted: Elementwise,
) -> Result<Vec<Step<'a>>> {
    let mut seed = 0;
    while seed < steps.len() && timeline.target.allows(Strategy::RowPipeline) {
        if let Some((range, block)) = pipeline(timeline, host, &steps, seed, wanted)? {
            seed = range.start;
            steps.splice(range, [Step::Block(block)]);
        }
        seed += 1;
    }
    Ok(steps)
}

/// The pipeline around the reduction at `seed`, with the steps that it replaces.
fn pipeline<'a>(
    timeline: &Timeline<'a>,
    host: &[u32],
    steps: &[Step],
    seed: usize,
    wanted: Elementwise,
) -> Result<Option<(std::ops::Range<usize>, Block<'a>)>> {
    let budget = timeline.target.budget.for_all_of(timeline.scop);
    let Some(Pipeline {
        range,
        timeline: mut rebased,
        rank,
        length,
    }) = budget.spend("rows", || {
        Pipeline::around(timeline, host, steps, seed, wanted)
    })?
    else {
        return Ok(None);
    };
    let dims = Vec::from_iter((0..rank as u32).map(|dim| first_inner(host) + dim));
    let items = partition(&mut rebased, &[host, &dims].concat(), Level::Block)?;
    if items.iter().any(|item| matches!(item, Item::Loop(..))) {
        return Ok(None);
    }
    // Several elements for each thread make up for the barriers.
    let threads = length.map_or(BLOCK / 2, |length| {
        power_of_two(length / 8, BLOCK).max(WARP)
    });
    Ok(Some((
        range,
        Block {
            timeline: rebased,
            host: host.to_vec(),
            grid: Grid::Rows(dims),
            items,
            threads: timeline.target.threads(threads),
        },
    )))
}

struct Pipeline<'a> {
    /// Its steps.
    range: std::ops::Range<usize>,
    /// After the host's dimensions come those of the row, and then the stages in order.
    timeline: Timeline<'a>,
    /// The number of dimensions of a row's number.
    rank: usize,
    /// The length of a row, if it is known.
    length: Option<i64>,
}

impl<'a> Pipeline<'a> {
    fn around(
        timeline: &Timeline<'a>,
        host: &[u32],
        steps: &[Step],
        seed: usize,
        wanted: Elementwise,
    ) -> Result<Option<Self>> {
        // Partial results belong to a launch of their own.
        let is_whole =
            |region: &&Region| region.stages.iter().all(|stage| stage.partials.is_none());
        let region = |position: usize| steps.get(position)?.region().filter(is_whole);
        let Some(first) = region(seed).filter(|region| !region.parallel.is_empty()) else {
            return Ok(None);
        };
        let rank = first.parallel.len();
        let is_map = |region: &Region| region.parallel.len() == rank + 1;
        if first.depth() != rank + 1
            || !steps.iter().filter_map(Step::region).any(is_map)
            || Team::find(timeline, first)?.is_none()
        {
            return Ok(None);
        }
        let times = timeline.times(first.statements())?;
        let mut count = Some(1i64);
        for &dim in &first.parallel {
            count = count
                .zip(times.static_extent(dim)?)
                .map(|(all, extent)| all.saturating_mul(extent));
        }
        let mut length = Some(1);
        for &dim in first.stages.iter().flat_map(|stage| &stage.loops) {
            length = length
                .zip(times.static_extent(dim)?)
                .map(|(longest, extent)| extent.max(longest));
        }
        if count.is_some_and(|count| count < MIN_ROWS)
            && length.is_none_or(|length| length > 16 * BLOCK)
        {
            return Ok(None);
        }

        let (mut rows, of_point) = (Rows::new(), timeline.projection(&first.parallel)?);
        for id in first.statements() {
            rows.insert(id, timeline.statements[&id].time.apply_range(&of_point)?);
        }
        let mut joins = |position| match region(position) {
            Some(region) if region.depth() <= rank + 1 => {
                join(timeline, host, &mut rows, region, rank)
            }
            _ => Ok(false),
        };
        let mut range = seed..seed + 1;
        while joins(range.end)? {
            range.end += 1;
        }
        while range.start > 0 && joins(range.start - 1)? {
            range.start -= 1;
        }
        let regions = Vec::from_iter(range.clone().filter_map(region));
        let from = if wanted == Elementwise::Anywhere {
            range.start
        } else {
            seed
        };
        if !(from..range.end).filter_map(region).any(is_map) {
            return Ok(None);
        }

        let mut times = Vec::new();
        for (position, (region, stage)) in regions
            .iter()
            .flat_map(|r| r.stages.iter().map(move |s| (r, s)))
            .enumerate()
        {
            let inner = timeline.projection(&[&region.parallel[..], &stage.loops].concat())?;
            for &id in &stage.statements {
                let own = &timeline.statements[&id].time;
                // A cycle's statements keep their order within an iteration.
                let rest = if stage.statements.len() > 1 {
                    own.clone()
                } else {
                    own.apply_range(&inner)?
                };
                let position = own.apply_range(&timeline.function(&[position.to_string()])?)?;
                times.push((
                    id,
                    rows[&id].flat_range_product(&position.flat_range_product(&rest)?)?,
                ));
            }
        }
        let Some(rebased) = timeline.rebased(host, times)? else {
            return Ok(None);
        };
        Ok(Some(Self {
            range,
            timeline: rebased.with_edges(timeline, host)?,
            rank,
            length,
        }))
    }
}

/// Adds `region` to `rows`, if its dependences give each of its instances a row, and none leaves it.
fn join(
    timeline: &Timeline,
    host: &[u32],
    rows: &mut Rows,
    region: &Region,
    rank: usize,
) -> Result<bool> {
    let all = Vec::from_iter(rows.keys().copied().chain(region.statements()));
    if all.len() > MAX_STATEMENTS || region.parallel.len() < rank {
        return Ok(false);
    }
    let (mut grown, edges) = (rows.clone(), timeline.edges_within(&all, host)?);
    while grown.len() < all.len() {
        let crossing = edges
            .iter()
            .find(|edge| grown.contains_key(&edge.source) != grown.contains_key(&edge.sink));
        let Some(edge) = crossing else {
            return Ok(false);
        };
        let (new, row) = match grown.get(&edge.source) {
            Some(known) => (edge.sink, edge.pairs.reverse()?.apply_range(known)?),
            None => (edge.source, edge.pairs.apply_range(&grown[&edge.sink])?),
        };
        let domain = &timeline.scop.statements[new.0].domain;
        let row = row.extended()?.intersect_domain(domain)?;
        if !row.is_single_valued()? || !domain.is_subset(&row.domain()?)? {
            return Ok(false);
        }
        grown.insert(new, row);
    }
    for edge in &edges {
        let same_row = grown[&edge.source].apply_range(&grown[&edge.sink].reverse()?)?;
        if !edge.pairs.is_subset(&same_row)? {
            return Ok(false);
        }
    }
    // A block must go along the rows of its arrays, not down their columns.
    if region.parallel.len() > rank {
        let fastest = timeline.projection(&[extents(timeline, region, &[])?[0].0])?;
        for id in region.statements() {
            let both = grown[&id]
                .flat_range_product(&timeline.statements[&id].time.apply_range(&fastest)?)?;
            if !varies(&both.range()?, &Vec::from_iter(0..rank as u32), rank as u32)? {
                return Ok(false);
            }
        }
    }
    *rows = grown;
    Ok(true)
}
