//! The strategy for a contraction or a reduction with few results and long sums, which would leave most
//! of a card idle. Each chunk of the sum gets blocks of its own.

use super::contraction::{Contraction, ENOUGH_BLOCKS, MAX_TILE};
use super::partials::Partials;
use super::partition::{Region, Stage};
use super::shape::{BLOCK, Span, WARP};
use super::shared::is_read_only;
use super::team::{Team, terms};
use super::timeline::{Timeline, coordinates_of};
use crate::code::Var;
use crate::isl::{Map, Result, Set};

/// The steps of a contraction's chunk.
const CHUNK: i64 = 512;
/// A shorter sum is not worth a second kernel.
const MIN_STEPS: i64 = 4 * CHUNK;
/// The most rows and columns of a thin result.
const MAX_SIDE: i64 = 2 * MAX_TILE;
/// A reduction that has these is not split: a block for each multiprocessor of a large card.
const ENOUGH_THREADS: i64 = ENOUGH_BLOCKS * BLOCK;
/// How many times more threads a split reduction must have.
const MIN_GAIN: i64 = 2;
/// The fewest terms for a thread of a split reduction.
const MIN_TERMS: i64 = 32;
/// One thread adds a result's chunks.
const MAX_CHUNKS: i64 = 128;

pub(super) struct SplitK<'a> {
    /// The parameters for which the result is thin.
    pub(super) thin: Set,
    /// The sum alone, with its chunk as one more parallel dimension and a partial result as
    /// its accumulator.
    pub(super) timeline: Timeline<'a>,
    pub(super) terms: Region,
    /// What is left of the original kernel.
    pub(super) rest: Region,
}

impl<'a> SplitK<'a> {
    pub(super) fn find(timeline: &Timeline<'a>, region: &Region) -> Result<Option<Self>> {
        match Contraction::find(timeline, region)? {
            Some(contraction) => Self::of_contraction(timeline, region, &contraction),
            None => Self::of_reduction(timeline, region),
        }
    }

    fn of_contraction(
        timeline: &Timeline<'a>,
        region: &Region,
        contraction: &Contraction,
    ) -> Result<Option<Self>> {
        let Contraction {
            stage,
            statement,
            step,
            row,
            column,
            ..
        } = *contraction;
        let (contents, timed) = (&region.stages[stage], &timeline.statements[&statement]);
        let is_product = (
            region.host.len(),
            region.parallel.len(),
            contents.loops.len(),
        ) == (0, 2, 1);
        if !is_product || !can_split(timeline, region, stage, step)? {
            return Ok(None);
        }
        let mut thin = longer_than(&timed.times, step, MIN_STEPS - 1)?;
        let points = timed
            .times
            .static_extent(row)?
            .zip(timed.times.static_extent(column)?);
        if points.is_none_or(|(rows, columns)| rows.saturating_mul(columns) > MAX_SIDE * MAX_SIDE) {
            for dim in [row, column] {
                thin = thin.subtract(&longer_than(&timed.times, dim, MAX_SIDE)?)?;
            }
        }
        if thin.is_empty()? {
            return Ok(None);
        }

        let chunks = Span {
            dim: step,
            size: CHUNK,
        };
        Self::new(
            timeline,
            region,
            (stage, chunks),
            &[row, column],
            vec![format!("x{step}")],
            thin,
        )
    }

    /// Only a constant number of results is known to be small. The outermost loop is cut.
    fn of_reduction(timeline: &Timeline<'a>, region: &Region) -> Result<Option<Self>> {
        let Some((stage, statement)) = region.lone_looped_statement() else {
            return Ok(None);
        };
        let (contents, times) = (
            &region.stages[stage],
            &timeline.statements[&statement].times,
        );
        let (dim, inner) = (contents.loops[0], &contents.loops[1..]);
        let points = timeline.static_points(statement, &region.parallel)?;
        let Some(points @ 2..ENOUGH_THREADS) = points else {
            return Ok(None);
        };
        let threads = points * Team::find(timeline, region)?.map_or(1, |team| team.lanes);
        if threads >= ENOUGH_THREADS || !can_split(timeline, region, stage, dim)? {
            return Ok(None);
        }
        let reads_rows =
            terms(timeline, region, contents)?.is_some_and(|terms| terms.read_rows(region));
        let lanes = if reads_rows { WARP } else { 1 };
        let per_step = timeline
            .static_points(statement, inner)?
            .unwrap_or(i64::MAX);
        let extent = times.static_extent(dim)?;
        let size_for = |terms: i64| (lanes * terms / per_step).max(1);
        // A sum of unknown length is taken to be very long.
        let size = extent.map_or(size_for(4 * MIN_TERMS), |all| {
            size_for(MIN_TERMS).max(all / MAX_CHUNKS)
        });
        let chunks = extent.map_or(8 * MAX_CHUNKS, |all| all / size);
        if points * chunks * lanes < (MIN_GAIN * threads).max(ENOUGH_THREADS / 2) {
            return Ok(None);
        }
        let mut loops = coordinates_of(inner);
        if size > 1 {
            loops.insert(0, format!("x{dim} mod {size}"));
        }
        let everywhere = timeline.times(region.statements())?.params()?;
        Self::new(
            timeline,
            region,
            (stage, Span { dim, size }),
            &region.parallel,
            loops,
            everywhere,
        )
    }

    /// `loops` are those of one chunk, in isl's notation.
    fn new(
        timeline: &Timeline<'a>,
        region: &Region,
        (stage, chunks): (usize, Span),
        parallel: &[u32],
        loops: Vec<String>,
        thin: Set,
    ) -> Result<Option<Self>> {
        let contents = &region.stages[stage];
        let (statement, first_loop) = (contents.statements[0], 1 + parallel.len() as u32);
        let timed = &timeline.statements[&statement];
        let outputs = [vec![chunks.number()], coordinates_of(parallel), loops].concat();
        let time = timed.time.apply_range(&timeline.function(&outputs)?)?;
        let Some(mut chunked) = timeline.rebased(&[], vec![(statement, time)])? else {
            return Ok(None);
        };
        let partials = Partials::new(
            &timeline.restricted(&timed.times.intersect_params(&thin)?)?,
            statement,
            &[],
            chunks.dim,
            chunks.size,
        )?;
        for timed in chunked.statements.values_mut() {
            for reference in timed
                .references
                .iter_mut()
                .filter(|r| r.reduction.is_some())
            {
                reference.element = partials.element(&reference.element, Var::Time(0).into());
            }
        }
        let loops = Stage {
            loops: (first_loop..chunked.dims).collect(),
            ..contents.clone()
        };
        let mut rest = region.clone();
        rest.stages[stage].loops.clear();
        rest.stages[stage].partials = Some(partials);
        Ok(Some(Self {
            thin: thin.coalesce()?,
            timeline: chunked,
            terms: Region {
                host: Vec::new(),
                parallel: (0..first_loop).collect(),
                stages: vec![loops],
            },
            rest,
        }))
    }
}

/// Whether a stage's sum can be cut along `dim`, and done before the rest of its region.
fn can_split(timeline: &Timeline, region: &Region, stage: usize, dim: u32) -> Result<bool> {
    let contents = &region.stages[stage];
    let timed = &timeline.statements[&contents.statements[0]];
    let first = timed.times.dim_min_val(dim.cast_signed())?.to_integer()?;
    Ok(region.host.is_empty()
        && terms(timeline, region, contents)?.is_some()
        && timed
            .operands()
            .all(|r| is_read_only(timeline, region, &r.element))
        && timed.times.is_solid()?
        // Every chunk between a point's first and last must get a result.
        && timeline.shadow(&timed.times, &[&region.parallel[..], &[dim]].concat())?.is_solid()?
        && first.is_some_and(|first| first >= 0))
}

/// The parameters for which `dim` spans more than `length` values in `times`.
fn longer_than(times: &Set, dim: u32, length: i64) -> Result<Set> {
    let values = times.only_dim(dim)?;
    let far = Map::parse(&format!("{{ [a] -> [b] : b >= a + {length} }}"))?;
    values.cross(&values)?.intersect(&far)?.domain()?.params()
}
