//! The strategy for a contraction or a reduction with few results and long sums, which would leave most
//! of a card idle. Each chunk of the sum gets blocks of its own.

use super::{Candidate, Part, Strategy};
use crate::analysis::flat::{FlatSchedule, Tiling, coordinates_of};
use crate::code::Var;
use crate::gpu::partition::{Contraction, Item, Partials, Region, Site, Stage, terms};
use crate::gpu::target::{Target, WARP};
use crate::isl::Result;

/// For a contraction, and for a reduction of which too little is known to tell that it needs this.
pub struct SplitK;

impl Strategy for SplitK {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        offer(site, |region| match site.contraction(target)? {
            Some(contraction) => of_contraction(&site.schedule, region, &contraction, target),
            None if is_long_and_few(site, target)? => Ok(None),
            None => of_reduction(site, region, target),
        })
    }

    /// Its partial results take memory.
    fn yields_ties(&self) -> bool {
        true
    }
}

/// For a reduction that is known to have few results, and sums that would keep a whole block for long.
pub struct LongSums;

impl Strategy for LongSums {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        offer(site, |region| match is_long_and_few(site, target)? {
            true if site.contraction(target)?.is_none() => of_reduction(site, region, target),
            _ => Ok(None),
        })
    }
}

fn offer<'a>(
    site: &Site<'a>,
    find: impl Fn(&Region) -> Result<Option<Split>>,
) -> Result<Vec<Candidate<'a>>> {
    let Some(region) = site.region() else {
        return Ok(Vec::new());
    };
    site.schedule.budget.spend("planning", || {
        let candidate = find(region)?.map_or(Ok(None), |split| split.candidate(site, region))?;
        Ok(Vec::from_iter(candidate))
    })
}

fn is_long_and_few(site: &Site, target: Target) -> Result<bool> {
    let Some((region, (stage, statement))) = site
        .region()
        .and_then(|own| Some((own, own.lone_looped_statement()?)))
    else {
        return Ok(false);
    };
    let (times, config) = (&site.schedule.statements[&statement].times, target.config);
    let (results, terms) = (
        times.static_volume(&region.parallel)?,
        times.static_volume(&region.stages[stage].loops)?,
    );
    Ok(results.is_some_and(|all| all < target.full_blocks())
        && terms.is_some_and(|all| all >= config.long_sum * config.threads))
}

/// Where a sum is cut.
struct Split {
    stage: usize,
    chunks: Tiling,
    /// The parallel dimensions, in the order that the kernel for the chunks has them.
    parallel: Vec<u32>,
    /// The loops of one chunk, in isl's notation.
    loops: Vec<String>,
    lanes: Option<i64>,
}

fn of_contraction(
    schedule: &FlatSchedule,
    region: &Region,
    contraction: &Contraction,
    Target { config, .. }: Target,
) -> Result<Option<Split>> {
    let Contraction {
        stage,
        statement,
        step,
        row,
        column,
        ..
    } = *contraction;
    let is_product = (region.parallel.len(), region.stages[stage].loops.len()) == (2, 1);
    let steps = schedule.statements[&statement].times.static_extent(step)?;
    let results = (schedule.statements[&statement].times).static_volume(&region.parallel)?;
    let is_small = results.is_some_and(|all| all <= 2 * config.max_tile.pow(2));
    let size = config.chunk_steps[usize::from(is_small && steps.is_some())];
    let is_long = steps.is_none_or(|steps| steps >= config.min_chunks * size);
    Ok(
        (is_product && is_long && can_split(schedule, region, stage, step)?).then(|| Split {
            stage,
            chunks: Tiling { dim: step, size },
            parallel: vec![row, column],
            loops: coordinates_of(&[step]),
            lanes: None,
        }),
    )
}

/// The outermost loop is cut.
fn of_reduction(site: &Site, region: &Region, target: Target) -> Result<Option<Split>> {
    let (Some((stage, statement)), schedule) = (region.lone_looped_statement(), &site.schedule)
    else {
        return Ok(None);
    };
    let (contents, times) = (
        &region.stages[stage],
        &schedule.statements[&statement].times,
    );
    let (dim, inner) = (contents.loops[0], &contents.loops[1..]);
    let (config, enough) = (target.config, target.full_threads());
    let lanes = site.thread_group(target)?.map_or(1, |group| group.lanes);
    // Rows of unknown number may be few. Columns have the matrix pass.
    let may_be_few = match times.static_volume(&region.parallel)? {
        Some(points) => points > 1 && points.saturating_mul(lanes) < enough,
        None => lanes > 1 && region.depth() == 2,
    };
    if !may_be_few || !can_split(schedule, region, stage, dim)? {
        return Ok(None);
    }
    let reads_rows =
        terms(schedule, region, contents)?.is_some_and(|terms| terms.read_rows(region));
    let lanes = if reads_rows { WARP } else { 1 };
    let (per_step, extent) = (
        times.static_volume(inner)?.unwrap_or(i64::MAX),
        times.static_extent(dim)?,
    );
    let size_for = |terms: i64| (lanes * terms / per_step).max(1);
    // A sum of unknown length is taken to be very long.
    let size = extent.map_or(size_for(4 * config.min_terms), |all| {
        size_for(config.min_terms).max(all / config.max_chunks)
    });
    if extent.is_some_and(|all| all < config.min_chunks * size) {
        return Ok(None);
    }
    let within = (size > 1).then(|| format!("x{dim} mod {size}"));
    Ok(Some(Split {
        stage,
        chunks: Tiling { dim, size },
        parallel: region.parallel.clone(),
        loops: within.into_iter().chain(coordinates_of(inner)).collect(),
        lanes: reads_rows.then_some(config.threads),
    }))
}

impl Split {
    /// First the sum alone, with its chunk as one more parallel dimension and a partial result as its
    /// accumulator. Then what is left of the region.
    fn candidate<'a>(self, site: &Site<'a>, region: &Region) -> Result<Option<Candidate<'a>>> {
        let (schedule, contents) = (&site.schedule, &region.stages[self.stage]);
        let (statement, first_loop) = (contents.statements[0], 1 + self.parallel.len() as u32);
        let outputs = [
            vec![self.chunks.number()],
            coordinates_of(&self.parallel),
            self.loops,
        ]
        .concat();
        let Some(mut chunked) = schedule.with_times(statement, &outputs)? else {
            return Ok(None);
        };
        let mut partials =
            Partials::new(schedule, statement, &[], self.chunks.dim, self.chunks.size)?;
        partials.lanes = self.lanes;
        let references = chunked
            .statements
            .values_mut()
            .flat_map(|each| &mut each.references);
        for reference in references.filter(|r| r.reduction.is_some()) {
            reference.element = partials.element(&reference.element, Var::Time(0).into());
        }
        let stages = vec![Stage {
            loops: (first_loop..chunked.dims).collect(),
            ..contents.clone()
        }];
        let terms = Region {
            host: Vec::new(),
            parallel: (0..first_loop).collect(),
            stages,
        };

        let (mut rest, mut without_operands) = (region.clone(), FlatSchedule::clone(schedule));
        partials.replace(&mut rest.stages[self.stage], &mut without_operands);
        let parts = [(chunked, terms), (without_operands, rest)].map(|(schedule, region)| {
            Part::Rest(Site::new(schedule, &[], vec![Item::Kernel(region)]).into())
        });
        Ok(Some(parts.into()))
    }
}

/// Whether a stage's sum can be cut along `dim`, and done before the rest of its region.
fn can_split(schedule: &FlatSchedule, region: &Region, stage: usize, dim: u32) -> Result<bool> {
    let contents = &region.stages[stage];
    let scheduled = &schedule.statements[&contents.statements[0]];
    let first = scheduled
        .times
        .dim_min_val(dim.cast_signed())?
        .to_integer()?;
    Ok(region.host.is_empty()
        && terms(schedule, region, contents)?.is_some()
        && scheduled
            .operands()
            .all(|r| region.only_reads(schedule, &r.element))
        && scheduled.times.is_solid()?
        // Every chunk between a point's first and last must get a result.
        && schedule.shadow(&scheduled.times, &[&region.parallel[..], &[dim]].concat())?.is_solid()?
        && first.is_some_and(|first| first >= 0))
}
