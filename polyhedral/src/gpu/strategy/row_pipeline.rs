//! The strategy for row pipelines, such as softmax: reductions along a row, and elementwise work that
//! uses their results. One block takes a row through all of them, while the row is still near.

use std::collections::BTreeMap;

use super::block::{Block, Grid};
use super::coalescing::extents;
use super::{Candidate, Part, Strategy};
use crate::analysis::all;
use crate::analysis::flat::{FlatSchedule, first_inner, varies};
use crate::gpu::config::Config;
use crate::gpu::partition::{Item, Level, Region, Site, ThreadGroup, partition};
use crate::gpu::target::{Target, WARP, power_of_two};
use crate::isl::{Map, Result, Set};
use crate::scop::StmtId;

/// `{ Stmt[i] -> [row] }` for each statement.
type Rows = BTreeMap<StmtId, Map>;

const SCALAR_BYTES: i64 = 256;

pub struct RowPipeline;

impl Strategy for RowPipeline {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let (mut parts, mut items, mut seed) = (Vec::new(), &site.items[..], 0);
        let rest =
            |items: &[Item]| (!items.is_empty()).then(|| Part::Rest(site.with(items).into()));
        while seed < items.len() {
            let budget = site.schedule.budget.for_all_of(site.schedule.scop);
            let found = budget.spend("rows", || Pipeline::around(site, items, seed, target))?;
            seed += 1;
            if let Some(pipeline) = found
                && let (range, is_known) = (pipeline.range.clone(), pipeline.length.is_some())
                && let Some(block) = pipeline.block(&site.host, target)?
            {
                parts.extend(rest(&items[..range.start]));
                for block in budget.spend("rows", || by_length(block, is_known, target))? {
                    parts.push(block.plan(target)?.into());
                }
                (items, seed) = (&items[range.end..], 0);
            }
        }
        if parts.is_empty() {
            return Ok(Vec::new());
        }
        parts.extend(rest(items));
        Ok(vec![parts])
    }

    fn variations(&self, _: &Site, _: &Candidate, config: &Config) -> Vec<Config> {
        let sizes = &[32, 512][..if config.block_size.is_some() { 0 } else { 2 }];
        config.varied(sizes, 0, |own, threads| own.block_size = Some(threads))
    }
}

/// Shared memory needs a bound on the length of a row. So one that is not known gets a kernel for each of some
/// bounds, and a last for longer rows, which go through the caches. The parameters decide which one runs.
fn by_length<'a>(block: Block<'a>, is_known: bool, target: Target) -> Result<Vec<Block<'a>>> {
    let (schedule, config) = (&block.site.schedule, target.config);
    let (Grid::Rows(rows), false, true) = (&block.grid, is_known, config.allows("shared-tiles"))
    else {
        return Ok(vec![block]);
    };
    let regions = Vec::from_iter(block.site.items.iter().filter_map(Item::region));
    let stages = regions
        .iter()
        .flat_map(|own| own.stages.iter().map(move |stage| (own, stage)));
    let (mut uses, mut columns) = (BTreeMap::<_, usize>::new(), Vec::new());
    for (region, stage) in stages {
        for &dim in region.parallel.iter().chain(&stage.loops) {
            columns.push((schedule.times(stage.statements.iter().copied())?, dim));
            let references = schedule.references(stage.statements.iter().copied());
            for own in references.filter(|own| own.element.depends_on(dim)) {
                *uses.entry(own.element.array).or_default() += 1;
            }
        }
    }
    let kept = uses.iter().filter(|&(_, &count)| count > 1);
    let bytes: i64 = kept
        .map(|(&array, _)| schedule.arrays.element_bytes(array))
        .sum();
    let (mut left, mut blocks) = (
        schedule.times(schedule.ids())?.params()?.universe()?,
        Vec::new(),
    );
    let mut add = |parameters: &Set, threads| {
        let part = schedule.restricted(
            &schedule
                .constrained(&[], &[])?
                .intersect_params(parameters)?,
        )?;
        if all(part.statements.values(), |own| Ok(!own.times.is_empty()?))? {
            blocks.push(Block {
                site: Site::new(part, &block.site.host, block.site.items.clone()),
                grid: Grid::Rows(rows.clone()),
                threads: target.threads(threads),
            });
            return Result::Ok(true);
        }
        Ok(false)
    };
    for (room, threads) in config
        .row_bytes
        .into_iter()
        .zip([block.threads, config.loop_block_threads])
    {
        // The row's scalars need some room too.
        let most = (room.min(target.shared_bytes()) - SCALAR_BYTES) / bytes.max(1) / WARP * WARP;
        let mut fitting = left.clone();
        for (times, dim) in &columns {
            let outside = [format!("(x{dim} < 0 or x{dim} >= {most})")];
            fitting = fitting.subtract(
                &times
                    .intersect(&schedule.constrained(&[], &outside)?)?
                    .params()?,
            )?;
        }
        let fitting = fitting
            .intersect(&schedule.times(schedule.ids())?.params()?)?
            .coalesce()?;
        if bytes > 0 && add(&fitting, threads)? {
            left = left.subtract(&fitting)?;
        }
    }
    let left = left
        .intersect(&schedule.times(schedule.ids())?.params()?)?
        .coalesce()?;
    let threads = if left.is_empty()? {
        0
    } else {
        config.loop_block_threads
    };
    if threads > 0 && !add(&left, threads)? || blocks.len() < 2 {
        return Ok(vec![block]);
    }
    Ok(blocks)
}

struct Pipeline<'a> {
    /// The items that it replaces.
    range: std::ops::Range<usize>,
    /// After the host's dimensions come those of the row, and then the stages in order.
    schedule: FlatSchedule<'a>,
    /// The number of dimensions of a row's number.
    rank: usize,
    /// The length of a row, if it is known.
    length: Option<i64>,
}

impl<'a> Pipeline<'a> {
    fn block(mut self, host: &[u32], target: Target) -> Result<Option<Block<'a>>> {
        let dims = Vec::from_iter((0..self.rank as u32).map(|dim| first_inner(host) + dim));
        let items = partition(
            &mut self.schedule,
            &[host, &dims].concat(),
            Level::Block,
            target,
        )?;
        let (config, has_loop) = (
            target.config,
            items.iter().any(|item| matches!(item, Item::Loop(..))),
        );
        let threads = self.length.map_or(config.threads / 2, |length| {
            power_of_two(length / config.row_elements, config.threads).max(WARP)
        });
        Ok((!has_loop).then(|| Block {
            site: Site::new(self.schedule, host, items),
            grid: Grid::Rows(dims),
            threads: target.threads(threads),
        }))
    }

    /// The pipeline around the reduction at `seed`.
    fn around(
        site: &Site<'a>,
        items: &[Item],
        seed: usize,
        target: Target,
    ) -> Result<Option<Self>> {
        let (schedule, host) = (&site.schedule, &site.host[..]);
        // Partial results belong to a launch of their own.
        let region = |position: usize| {
            items
                .get(position)?
                .region()
                .filter(|region| !region.has_partials())
        };
        let Some(first) = region(seed).filter(|region| !region.parallel.is_empty()) else {
            return Ok(None);
        };
        let rank = first.parallel.len();
        let is_map = |region: &Region| region.parallel.len() == rank + 1;
        if first.depth() != rank + 1
            || !items.iter().filter_map(Item::region).any(is_map)
            || ThreadGroup::find(schedule, first, target)?.is_none()
        {
            return Ok(None);
        }
        let times = schedule.times(first.statements())?;
        let mut length = Some(1);
        for &dim in first.stages.iter().flat_map(|stage| &stage.loops) {
            length = length
                .zip(times.static_extent(dim)?)
                .map(|(longest, extent)| extent.max(longest));
        }

        let (mut rows, of_point) = (Rows::new(), schedule.projection(&first.parallel)?);
        for id in first.statements() {
            rows.insert(id, schedule.statements[&id].time.apply_range(&of_point)?);
        }
        let mut joins = |position| match region(position) {
            Some(region)
                if region.depth() <= rank + 1
                    && rows.len() + region.statements().count()
                        <= target.config.max_pipeline_statements =>
            {
                join(schedule, host, &mut rows, region, rank)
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
        if !regions.iter().copied().any(is_map) {
            return Ok(None);
        }

        let mut times = Vec::new();
        for (position, (region, stage)) in regions
            .iter()
            .flat_map(|r| r.stages.iter().map(move |s| (r, s)))
            .enumerate()
        {
            let inner = schedule.projection(&[&region.parallel[..], &stage.loops].concat())?;
            for &id in &stage.statements {
                let own = &schedule.statements[&id].time;
                // A cycle's statements keep their order within an iteration.
                let rest = if stage.statements.len() > 1 {
                    own.clone()
                } else {
                    own.apply_range(&inner)?
                };
                let position = own.apply_range(&schedule.function(&[position.to_string()])?)?;
                times.push((
                    id,
                    rows[&id].flat_range_product(&position.flat_range_product(&rest)?)?,
                ));
            }
        }
        let Some(rebased) = schedule.rebased(host, times)? else {
            return Ok(None);
        };
        Ok(Some(Self {
            range,
            schedule: rebased.with_edges(schedule, host)?,
            rank,
            length,
        }))
    }
}

/// Adds `region` to `rows`, if its dependences give each of its instances a row, and none leaves it.
fn join(
    schedule: &FlatSchedule,
    host: &[u32],
    rows: &mut Rows,
    region: &Region,
    rank: usize,
) -> Result<bool> {
    let all = Vec::from_iter(rows.keys().copied().chain(region.statements()));
    if region.parallel.len() < rank {
        return Ok(false);
    }
    let (mut grown, edges) = (rows.clone(), schedule.edges_within(&all, host)?);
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
        let domain = &schedule.scop.statements[new.0].domain;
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
        let fastest = schedule.projection(&[extents(schedule, region, &[])?[0].0])?;
        for id in region.statements() {
            let both = grown[&id]
                .flat_range_product(&schedule.statements[&id].time.apply_range(&fastest)?)?;
            if !varies(&both.range()?, &Vec::from_iter(0..rank as u32), rank as u32)? {
                return Ok(false);
            }
        }
    }
    *rows = grown;
    Ok(true)
}
