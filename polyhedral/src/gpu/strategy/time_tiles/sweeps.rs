//! Recognises the sweeps of a step, and the space that they go over.

use std::collections::{BTreeMap, BTreeSet};

use super::Margins;
use crate::analysis::flat::FlatSchedule;
use crate::analysis::reference::{Element, Reference};
use crate::code::{Expr, Var};
use crate::gpu::partition::Item;
use crate::gpu::target::Target;
use crate::isl::{Dim, Result};
use crate::scop::{ArrayId, StmtId};

#[derive(Default)]
pub struct Sweeps {
    /// The statement of each. One in a loop over colours is there for each colour.
    pub order: Vec<StmtId>,
    /// The position of each statement's instances in that, as a function of their time in isl's notation.
    pub numbers: BTreeMap<StmtId, String>,
}

impl Sweeps {
    /// `None` unless `body` has only statements without loops of their own, perhaps in short loops.
    pub fn of(schedule: &FlatSchedule, body: &[Item], target: Target) -> Result<Option<Self>> {
        let (mut all, most) = (Self::default(), target.config.max_sweeps as i64);
        for item in body {
            let (colour, items, range) = match item {
                Item::Loop(dim, items) => (
                    format!("x{dim}"),
                    &items[..],
                    schedule.times(item.statements())?.static_range(*dim)?,
                ),
                Item::Kernel(_) => ("0".to_owned(), std::slice::from_ref(item), Some((0, 0))),
            };
            let is_plain = |item: &Item| {
                let stages = item.region().map(|region| &region.stages);
                stages.is_some_and(|stages| {
                    stages
                        .iter()
                        .all(|own| own.loops.is_empty() && own.statements.len() == 1)
                })
            };
            let Some((low, high)) = range.filter(|&(low, high)| {
                high.saturating_sub(low) < most && items.iter().all(is_plain)
            }) else {
                return Ok(None);
            };
            let statements = Vec::from_iter(items.iter().flat_map(Item::statements));
            for (position, &id) in (all.order.len()..).zip(&statements) {
                all.numbers.insert(
                    id,
                    format!("{position} + {} * ({colour} - ({low}))", statements.len()),
                );
            }
            (low..=high).for_each(|_| all.order.extend(&statements));
        }
        Ok((all.order.len() as i64 <= most).then_some(all))
    }
}

/// The statements in the coordinates of a [`Stencil`](super::Stencil), and the number of dimensions of space.
pub fn in_space<'a>(
    schedule: &FlatSchedule<'a>,
    host: &[u32],
    dim: u32,
    sweeps: &BTreeMap<StmtId, String>,
) -> Result<Option<(FlatSchedule<'a>, u32)>> {
    let statements = Vec::from_iter(sweeps.keys().copied());
    let start = schedule
        .times(statements.iter().copied())?
        .dim_min_val(dim.cast_signed())?
        .to_integer()?;
    let Some(start) = start else {
        return Ok(None);
    };
    let is_layer = |own: &&Expr| Element::is_fixed(own, &[host, &[dim]].concat());
    let layers = |write: &Reference| write.element.subscripts.iter().take_while(is_layer).count();
    // A constant subscript may also be a border, which other statements then go past.
    let leading = schedule
        .references(statements.iter().copied())
        .filter(|own| own.kind.writes())
        .map(layers)
        .min()
        .unwrap_or(0);
    let (mut times, mut ranks) = (Vec::new(), BTreeSet::new());
    for (id, sweep) in sweeps {
        let scheduled = &schedule.statements[id];
        let writes = Vec::from_iter(scheduled.references.iter().filter(|r| r.kind.writes()));
        let is_plain = |write: &&Reference| {
            let (own, first) = (&write.element.subscripts, &writes[0].element.subscripts);
            own.len() == first.len()
                && own[leading..] == first[leading..]
                && own[leading..]
                    .iter()
                    .all(|each| !each.mentions(Var::Time(dim)))
                && !write.element.is_indirect()
                && !schedule.is_contended(write)
                && !schedule.may_write_back_too_much([*write])
        };
        let Some(write) = writes.first().filter(|_| writes.iter().all(is_plain)) else {
            return Ok(None);
        };
        ranks.insert((write.element.subscripts.len() - leading) as u32);
        let order = schedule.function(&[format!("x{dim} - ({start})"), sweep.clone()])?;
        let position =
            write
                .touches
                .reset_tuple_id(Dim::Out)?
                .project_out(Dim::Out, 0, leading as u32)?;
        let time = order.flat_range_product(&position)?;
        times.push((*id, scheduled.time.apply_range(&time)?));
    }
    match Vec::from_iter(ranks)[..] {
        [rank @ 1..=3] => Ok(schedule
            .rebased(host, times)?
            .map(|rebased| (rebased, rank))),
        _ => Ok(None),
    }
}

/// The ranges of a field's subscripts before the last `rank`, if a block can hold them whole.
pub fn layers_of(
    schedule: &FlatSchedule,
    array: ArrayId,
    rank: u32,
) -> Result<Option<Vec<(i64, i64)>>> {
    const MAX_LAYERS: i64 = 16;
    let Some(touched) = schedule.touched(&schedule.ids(), array, &[], |_| true)? else {
        return Ok(None);
    };
    let ranges = (0..touched.dim(Dim::Set)? - rank).map(|dim| {
        let range = touched
            .static_range(dim)?
            .filter(|&(low, high)| high.saturating_sub(low) < MAX_LAYERS);
        Ok(range.map(|(low, high)| (low, high - low + 1)))
    });
    ranges.collect()
}

/// How far a statement's accesses to `arrays` are from the element that it writes, if that is near.
pub fn reach(
    schedule: &FlatSchedule,
    id: StmtId,
    arrays: &BTreeSet<ArrayId>,
    space: &[u32],
    most: i64,
) -> Result<Option<Margins>> {
    let mut reach = vec![[0; 2]; space.len()];
    let times = schedule.projection(space)?.reverse()?;
    for reference in schedule
        .references([id])
        .filter(|r| arrays.contains(&r.element.array))
    {
        let offsets = times
            .apply_range(&reference.touches)?
            .reset_tuple_id(Dim::Out)?
            .project_out(
                Dim::Out,
                0,
                (reference.element.subscripts.len() - space.len()) as u32,
            )?
            .deltas()?;
        for (axis, [below, above]) in (0..).zip(&mut reach) {
            match offsets.static_range(axis)? {
                Some((low, high))
                    if -low <= most && high <= most && !reference.element.is_indirect() =>
                {
                    (*below, *above) = ((-low).max(*below), high.max(*above));
                }
                _ => return Ok(None),
            }
        }
    }
    Ok(Some(reach))
}
