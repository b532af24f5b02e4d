//! Normalises a contraction's loops to count from 0 by ones, and coalesces the short ones, where that
//! tiles better. A contraction of higher rank then is a matrix product with long sides, and a convolution's
//! tile runs on through rows and images.

use std::collections::BTreeMap;

use crate::analysis::all;
use crate::analysis::flat::FlatSchedule;
use crate::analysis::reference::{Element, by_coalescing};
use crate::code::{Bindings, Expr, Var};
use crate::gpu::partition::{Item, Region, Site};
use crate::gpu::strategy::{Candidate, Part, Strategy};
use crate::gpu::target::{Target, vector_width};
use crate::isl::{Dim, Result};
use crate::scop::StmtId;

/// For some dimensions of time: the new value in isl's notation, which is `None` if another has absorbed it, and
/// the old value in the new coordinates.
type Counters = BTreeMap<u32, (Option<String>, Expr)>;

pub struct Coalescing;

impl Strategy for Coalescing {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let Some(region) = site.region() else {
            return Ok(Vec::new());
        };
        let (mut candidates, mut tried) = (Vec::new(), vec![Counters::new()]);
        for is_eager in [false, true] {
            let found = site.schedule.budget.spend("loop coalescing", || {
                coalesced(&site.schedule, region, is_eager, &mut tried, target)
            })?;
            candidates.extend(found.map(|site| vec![Part::Rest(site.into())]));
        }
        Ok(candidates)
    }
}

/// `region` in new coordinates, if those have not been `tried` and it is then a contraction. If it `is_eager`,
/// it merges every short loop, as an implicit product does those of a convolution's window.
fn coalesced<'a>(
    schedule: &FlatSchedule<'a>,
    region: &Region,
    is_eager: bool,
    tried: &mut Vec<Counters>,
    target: Target,
) -> Result<Option<Site<'a>>> {
    let Some((stage, statement)) = region.lone_looped_statement() else {
        return Ok(None);
    };
    let references = schedule.references([statement]);
    let flattened = Vec::from_iter(references.map(|own| schedule.arrays.flattened(&own.element)));
    let elements = Vec::from_iter(flattened.iter().map(|element| (element, 0)));
    let sides = sides(&region.parallel, &elements);
    // Partial results are laid out in the old coordinates.
    if sides.len() < 2 || region.has_partials() {
        return Ok(None);
    }

    let statements = Vec::from_iter(region.statements());
    let points = schedule.statements[&statement]
        .times
        .static_volume(&region.parallel)?;
    let side = target.config.max_tile;
    // With fewer points, the smaller tiles of separate loops fill the card better.
    let is_large = is_eager
        || points.is_none_or(|points| points >= target.full_blocks() / 2 * (side / 2).pow(2));
    let fills_tiles_badly = |length| is_large && length < 2 * side && length != side;
    let mut of_points = Counters::new();
    for dims in sides {
        of_points.extend(count(schedule, &statements, &dims, fills_tiles_badly)?);
    }
    let contents = &region.stages[stage];
    let steps = if contents.commutes {
        by_coalescing(&contents.loops, &elements)
    } else {
        contents.loops.iter().rev().copied().collect()
    };
    // Each fill takes the steps apart again, which is cheapest by shifts.
    let is_short =
        |length: i64| length < side && (is_eager || length.cast_unsigned().is_power_of_two());
    let mut of_all = count(schedule, &[statement], &steps, is_short)?;
    of_all.extend(of_points.clone());
    if tried.contains(&of_all) {
        return Ok(None);
    }
    tried.push(of_all.clone());

    let mut rebased = FlatSchedule {
        statements: BTreeMap::new(),
        edges: Vec::new(),
        ..*schedule
    };
    for id in statements {
        let (mut outputs, mut inverse) = (schedule.all_coordinates(), Bindings::new());
        for (&dim, (new, old)) in if id == statement { &of_all } else { &of_points } {
            outputs[dim as usize] = new.as_deref().unwrap_or("0").into();
            inverse.insert(Var::Time(dim), old.clone());
        }
        let own = schedule.statements[&id].retimed(&schedule.function(&outputs)?, &inverse)?;
        rebased.statements.insert(id, own);
    }
    let (rebased, mut region) = (rebased.with_edges(schedule, &region.host)?, region.clone());
    let remains = |dim: &u32| of_all.get(dim).is_none_or(|(new, _)| new.is_some());
    region.parallel.retain(remains);
    region.stages[stage].loops.retain(remains);
    let site = Site::new(rebased, &region.host.clone(), vec![Item::Kernel(region)]);
    Ok(site.contraction(target)?.map(|_| site))
}

/// The parallel dimensions that move the same elements, each group with its fastest first. Those that
/// move all of them are a batch, and are not tiled.
fn sides(parallel: &[u32], elements: &[(&Element, usize)]) -> Vec<Vec<u32>> {
    let mut sides = BTreeMap::<_, Vec<_>>::new();
    for dim in by_coalescing(parallel, elements) {
        let moved = Vec::from_iter(elements.iter().map(|(element, _)| element.depends_on(dim)));
        if moved.contains(&false) {
            sides.entry(moved).or_default().push(dim);
        }
    }
    sides.into_values().collect()
}

/// Those counters of `dims` that change. The first dimension absorbs the next ones as its higher digits,
/// for as long as its length is constant and `wants_more`.
fn count(
    schedule: &FlatSchedule,
    statements: &[StmtId],
    dims: &[u32],
    wants_more: impl Fn(i64) -> bool,
) -> Result<Counters> {
    let (mut counters, mut merged) = (Counters::new(), None::<(String, i64, u32, Progression)>);
    for &dim in dims {
        let found = Progression::of(schedule, statements, dim)?;
        let digit = found.map_or(format!("x{dim}"), |found| found.counter());
        let value = |count: Expr| found.map_or(count.clone(), |own| count * own.stride + own.first);
        let (number, weight) = match merged.take() {
            Some((lower, weight, below, highest)) => {
                let (number, whole) = (
                    format!("{lower} + {weight} * {digit}"),
                    Expr::from(Var::Time(dims[0])),
                );
                let length = highest.length.unwrap_or(1);
                let old = whole.floor_div(weight / length).modulo(length) * highest.stride
                    + highest.first;
                counters.entry(below).or_default().1 = old;
                counters.entry(dims[0]).or_default().0 = Some(number.clone());
                counters.insert(dim, (None, value(whole.floor_div(weight))));
                (Some(number), weight)
            }
            None => {
                if found.is_some_and(|found| found.tiles_better(schedule, statements)) {
                    counters.insert(dim, (Some(digit.clone()), value(Var::Time(dim).into())));
                }
                ((dim == dims[0]).then_some(digit), 1)
            }
        };
        if let (
            Some(number),
            Some(
                own @ Progression {
                    length: Some(length),
                    ..
                },
            ),
        ) = (number, found)
        {
            let total = length.saturating_mul(weight);
            merged = wants_more(total).then_some((number, total, dim, own));
        }
    }
    Ok(counters)
}

/// A dimension that goes from a constant in even steps, whatever the other coordinates are.
#[derive(Clone, Copy)]
struct Progression {
    dim: u32,
    first: i64,
    stride: i64,
    /// The number of its values, if that is always the same.
    length: Option<i64>,
}

impl Progression {
    fn of(schedule: &FlatSchedule, statements: &[StmtId], dim: u32) -> Result<Option<Self>> {
        let (times, position) = (
            schedule.times(statements.iter().copied())?,
            dim.cast_signed(),
        );
        let first = times.dim_min_val(position)?.to_integer()?;
        let Some((first, stride)) = first.zip(times.get_stride(position)?.to_integer()?) else {
            return Ok(None);
        };
        let mut previous = schedule.all_coordinates();
        previous[dim as usize] = format!("x{dim} - {stride}");
        let later = schedule.constrained(&[], &[format!("x{dim} > {first}")])?;
        let back = schedule.function(&previous)?.intersect_domain(&later)?;
        let own = || statements.iter().map(|id| &schedule.statements[id].times);
        if !all(own(), |times| times.apply(&back)?.is_subset(times))? {
            return Ok(None);
        }
        let mut length = None;
        if let Some(last) = times.dim_max_val(position)?.to_integer()? {
            let end = schedule.constrained(&[], &[format!("x{dim} = {last}")])?;
            let reaches_it = all(own(), |times| {
                (times.eliminate(Dim::Set, dim, 1)?.intersect(&end)?).is_subset(times)
            })?;
            let distance = last.checked_sub(first).filter(|_| reaches_it);
            length = distance.map(|distance| (distance / stride).saturating_add(1));
        }
        Ok(Some(Self {
            dim,
            first,
            stride,
            length,
        }))
    }

    /// The number of the value, from 0.
    fn counter(&self) -> String {
        let Self {
            dim, first, stride, ..
        } = self;
        format!("floor((x{dim} - ({first})) / {stride})")
    }

    /// Tiles start at multiples of their size, so a loop from elsewhere has one more. That costs less
    /// than to fetch narrow elements one by one.
    fn tiles_better(&self, schedule: &FlatSchedule, statements: &[StmtId]) -> bool {
        let loses_alignment = |element: &Element| {
            let width = vector_width(schedule.arrays.element_bytes(element.array));
            let is_aligned_from = |first: i64| {
                let time = Expr::from(Var::Time(self.dim)) * width + first;
                let subscripts = element.at(&[(Var::Time(self.dim), time)].into());
                subscripts
                    .last()
                    .is_some_and(|last| last.is_multiple_of(width))
            };
            width > 2 && is_aligned_from(0) && !is_aligned_from(self.first)
        };
        let mut references = schedule.references(statements.iter().copied());
        self.stride > 1 || self.first != 0 && !references.any(|r| loses_alignment(&r.element))
    }
}
