//! The strategy for a loop over time around stencil sweeps: several steps in each launch.
//!
//! A block copies its tile and a halo to shared memory, and runs the steps there. It recomputes what
//! it needs of its neighbours' tiles, a little less with each sweep, so blocks never wait for each
//! other. They would race for the halos, so launches alternate between an array and a twin of it,
//! and there is always an even number of them.

use std::collections::BTreeSet;

use super::partition::{Item, all};
use super::patch::Patch;
use super::shape::{Axis, Shape, Span, vector_width};
use super::slot::{Coordinates, Slot};
use super::target::Scratch;
use super::timeline::{Timeline, coordinates_of, first_inner};
use crate::check::{Placement, Share};
use crate::code::{Expr, Var};
use crate::isl::{Dim, Error, Map, Result, Set, tuple};
use crate::scop::{AccessKind, ArrayId, StmtId, numbered};

/// The farthest neighbour of a stencil.
const MAX_REACH: i64 = 4;
const MAX_SWEEPS: usize = 8;
const MAX_STEPS: i64 = 32;
/// How many points a launch may compute for each that the source does.
const MAX_REDUNDANCY: f64 = 1.25;
/// Leaves room for two blocks on a multiprocessor of a large card.
const MAX_SHARED_BYTES: i64 = 72 << 10;

/// A distance below and above, for each dimension of space.
pub(super) type Margins = Vec<[i64; 2]>;

pub(super) struct Stencil<'a> {
    /// After the host's dimensions come the step, counted from 0, the sweep, and the written element.
    pub(super) timeline: Timeline<'a>,
    pub(super) host: Vec<u32>,
    /// The statements of a step in order, each with how far it reads into the arrays that change.
    pub(super) sweeps: Vec<(StmtId, Margins)>,
    pub(super) fields: Vec<Field>,
    /// The steps of one launch.
    pub(super) steps: i64,
    /// The part of space that a block is responsible for.
    pub(super) core: Vec<Span>,
    /// Its threads, whose points cover the core and the halo of the first sweep.
    pub(super) shape: Shape,
}

/// An array that the sweeps write.
pub(super) struct Field {
    pub(super) array: ArrayId,
    pub(super) life: Life,
}

pub(super) enum Life {
    /// A step reads what the previous one wrote. The elements that are `touched` go to its twin, and
    /// those that are `written` come back.
    Carried {
        twin: ArrayId,
        touched: Set,
        written: Set,
    },
    /// Each step writes what it reads, but for elements that never change. Each is `{ Array[a] }`.
    Transient { constant: Option<Set>, written: Set },
}

impl<'a> Stencil<'a> {
    /// For the loop over `dim` around `body`.
    pub(super) fn find(
        timeline: &Timeline<'a>,
        host: &[u32],
        dim: u32,
        body: &[Item],
    ) -> Result<Option<Self>> {
        let mut statements = Vec::new();
        for item in body {
            match item {
                Item::Kernel(region)
                    if region
                        .stages
                        .iter()
                        .all(|s| s.loops.is_empty() && s.statements.len() == 1) =>
                {
                    statements.extend(region.statements());
                }
                _ => return Ok(None),
            }
        }
        let Some((timeline, rank)) = in_space(timeline, host, dim, &statements)? else {
            return Ok(None);
        };
        let time = first_inner(host);
        let space = Vec::from_iter(time + 2..time + 2 + rank);
        let writes = timeline
            .references(statements.iter().copied())
            .filter(|r| r.kind.writes());
        let arrays = BTreeSet::from_iter(writes.map(|r| r.element.array));
        let mut sweeps = Vec::new();
        for &id in &statements {
            let Some(reach) = reach(&timeline, id, &arrays, &space)? else {
                return Ok(None);
            };
            sweeps.push((id, reach));
        }
        let mut stencil = Self {
            timeline,
            host: host.to_vec(),
            sweeps,
            fields: Vec::new(),
            steps: 0,
            core: Vec::new(),
            shape: Shape::new(Vec::new()),
        };
        if !stencil.repeats_itself()? || !stencil.choose_tile(&space, &arrays)? {
            return Ok(None);
        }
        for array in arrays {
            stencil.fields.push(Field {
                array,
                life: stencil.life(array)?,
            });
        }
        Ok(Some(stencil))
    }

    /// The dimension of the steps.
    pub(super) fn time(&self) -> u32 {
        first_inner(&self.host)
    }

    /// `{ [t] }`: the steps that are taken.
    pub(super) fn duration(&self) -> Result<Set> {
        let timeline = &self.timeline;
        timeline.shadow(
            &timeline.times(timeline.ids())?,
            &[&self.host[..], &[self.time()]].concat(),
        )
    }

    /// Whether every step from 0 to the last does the same.
    fn repeats_itself(&self) -> Result<bool> {
        let (timeline, duration, time) = (&self.timeline, self.duration()?, self.time());
        let mut earlier = coordinates_of(&Vec::from_iter(0..timeline.dims));
        earlier[time as usize] += " - 1";
        let before = duration
            .apply(&timeline.function(&earlier)?)?
            .lower_bound_si(Dim::Set, time, 0)?;
        Ok(before.is_subset(&duration)?
            && all(timeline.statements.values(), |timed| {
                timed
                    .times
                    .eliminate(Dim::Set, time, 1)?
                    .intersect(&duration)?
                    .is_subset(&timed.times)
            })?)
    }

    /// How far past the core a sweep must compute, with `left` more steps to come in the launch.
    pub(super) fn margin(&self, sweep: usize, axis: usize, side: usize, left: Expr) -> Expr {
        let sum = |from: usize| {
            self.sweeps[from..]
                .iter()
                .map(|(_, reach)| reach[axis][side])
                .sum::<i64>()
        };
        left * sum(0) + sum(sweep + 1)
    }

    /// That of the first sweep of a launch.
    pub(super) fn widest_margin(&self, axis: usize, side: usize) -> i64 {
        self.margin(0, axis, side, (self.steps - 1).into())
            .constant()
    }

    /// The box that a block holds of a field.
    pub(super) fn patch(&self, array: ArrayId) -> Patch {
        let halo = |axis: usize, side: usize| {
            self.widest_margin(axis, side) + self.sweeps[0].1[axis][side]
        };
        let origin = self
            .core
            .iter()
            .enumerate()
            .map(|(axis, span)| span.origin() + -halo(axis, 0));
        let sizes = self
            .core
            .iter()
            .enumerate()
            .map(|(axis, span)| span.size + halo(axis, 0) + halo(axis, 1));
        Patch::new(array, origin.collect(), sizes.collect())
    }

    /// Takes the most steps that a block has room for, without recomputing too much.
    fn choose_tile(&mut self, space: &[u32], arrays: &BTreeSet<ArrayId>) -> Result<bool> {
        let bytes = |&array: &ArrayId| self.timeline.element_bytes(array);
        let unit = arrays
            .iter()
            .map(|array| 2 * vector_width(bytes(array)))
            .min()
            .unwrap_or(1);
        let cell: i64 = arrays.iter().map(bytes).sum();
        let room = self.timeline.target.card.shared_bytes.min(MAX_SHARED_BYTES);
        let chosen = self.timeline.target.tuning.time_tile;
        let most = chosen.unwrap_or(MAX_STEPS).min(
            self.duration()?
                .static_extent(self.time())?
                .unwrap_or(i64::MAX),
        );
        let axis = |dim, threads, run, repeats| Axis {
            run,
            repeats,
            ..Axis::one_point_each(dim, threads)
        };
        let shapes = match *space {
            [column] => vec![vec![axis(column, 256, 1, 4)]],
            [row, column] => [8, 4]
                .map(|threads| vec![axis(column, 64, 1, 1), axis(row, threads, 8, 1)])
                .into(),
            _ => Vec::new(),
        };
        for axes in shapes {
            self.shape = Shape::new(axes);
            for steps in (2..=most).rev() {
                self.steps = steps;
                let (mut redundancy, mut cells) = (1.0, 1);
                self.core.clear();
                for (axis, mut span) in self.shape.spans().into_iter().rev().enumerate() {
                    let halo = self.widest_margin(axis, 0) + self.widest_margin(axis, 1);
                    cells *= span.size + self.sweeps[0].1[axis].iter().sum::<i64>();
                    span.size = (span.size - halo).max(0);
                    // Rows of the core are whole sectors.
                    span.size -= if axis + 1 == space.len() {
                        span.size % unit
                    } else {
                        0
                    };
                    redundancy *= 1.0 + halo as f64 / (2 * span.size) as f64;
                    self.core.push(span);
                }
                let is_worthwhile = if chosen.is_some() {
                    redundancy.is_finite()
                } else {
                    redundancy <= MAX_REDUNDANCY
                };
                if is_worthwhile && cells * cell <= room {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn life(&self, array: ArrayId) -> Result<Life> {
        let timeline = &self.timeline;
        let touched = |select| timeline.touched(&timeline.ids(), array, &self.host, select);
        let sweeps = Vec::from_iter(self.sweeps.iter().map(|&(id, _)| vec![id]));
        let constant = timeline.exposed(&sweeps, array, &self.host)?;
        let (Some(written), Some(touched)) = (touched(AccessKind::writes)?, touched(|_| true)?)
        else {
            return Err(Error::Failed("a field is not written".into()));
        };
        if constant.as_ref().map_or(Ok(true), |constant| {
            constant.intersect(&written)?.is_empty()
        })? {
            return Ok(Life::Transient { constant, written });
        }
        let extents = (0..self.core.len() as u32).map(|dim| Var::Extent(array, dim).into());
        let twin = timeline.target.allocate(Scratch {
            like: array,
            extents: extents.collect(),
            is_twin: true,
        });
        Ok(Life::Carried {
            twin,
            touched,
            written,
        })
    }

    /// `{ [host loops, launch] }`
    pub(super) fn launches(&self) -> Result<Set> {
        let (inputs, time, steps) = (self.timeline.coordinates(), self.time(), self.steps);
        let outputs = tuple(
            coordinates_of(&self.host)
                .into_iter()
                .chain(["launch".into()]),
        );
        self.duration()?.apply(&Map::parse(&format!(
            "{{ {inputs} -> [{outputs}] : x{time} = 2 * {steps} * floor(launch / 2) }}"
        ))?)
    }

    pub(super) fn placements(&self, slot: &Slot) -> Result<Vec<Placement>> {
        let (time, steps) = (self.time(), self.steps);
        let coordinates = Coordinates {
            launch: [&slot.order[..], &[format!("floor(x{time} / {steps})")]].concat(),
            phase: coordinates_of(&[time, time + 1]),
            thread: coordinates_of(&Vec::from_iter(self.core.iter().map(|span| span.dim))),
            ..Coordinates::default()
        };
        let place = |(sweep, &(id, _)): (usize, &(StmtId, Margins))| {
            let bounds = self
                .core
                .iter()
                .enumerate()
                .map(|(axis, Span { dim, size })| {
                    let [low, high] = [0, 1].map(|side| {
                        let at = |left: i64| self.margin(sweep, axis, side, left.into()).constant();
                        format!(
                            "({} - {} * (x{time} mod {steps}))",
                            at(steps - 1),
                            at(1) - at(0)
                        )
                    });
                    format!("-{low} <= x{dim} - {size} * b{axis} < {size} + {high}")
                });
            let (inputs, blocks) = (
                self.timeline.coordinates(),
                numbered("b", self.core.len() as u32),
            );
            let bounds = Vec::from_iter(bounds).join(" and ");
            let blocks = Map::parse(&format!("{{ {inputs} -> [{blocks}] : {bounds} }}"))?;
            let block = self.timeline.statements[&id].time.apply_range(&blocks)?;
            Ok(Placement {
                block,
                ..coordinates.place(&self.timeline, id, Share::Recomputed)?
            })
        };
        self.sweeps.iter().enumerate().map(place).collect()
    }
}

/// The statements in the coordinates of a [`Stencil`], and the number of dimensions of space.
fn in_space<'a>(
    timeline: &Timeline<'a>,
    host: &[u32],
    dim: u32,
    statements: &[StmtId],
) -> Result<Option<(Timeline<'a>, u32)>> {
    let start = timeline
        .times(statements.iter().copied())?
        .dim_min_val(dim.cast_signed())?
        .to_integer()?;
    let (Some(start), ..=MAX_SWEEPS) = (start, statements.len()) else {
        return Ok(None);
    };
    let (mut times, mut ranks) = (Vec::new(), BTreeSet::new());
    for (sweep, id) in statements.iter().enumerate() {
        let timed = &timeline.statements[id];
        let writes = Vec::from_iter(timed.references.iter().filter(|r| r.kind.writes()));
        let is_plain = |write: &&super::reference::Reference| {
            let element = &write.element;
            element.subscripts == writes[0].element.subscripts
                && !element.depends_on(dim)
                && !timeline.is_contended(write)
                && !timeline.may_write_back_too_much([*write])
        };
        let Some(write) = writes.first().filter(|_| writes.iter().all(is_plain)) else {
            return Ok(None);
        };
        ranks.insert(write.element.subscripts.len() as u32);
        let order = timeline.function(&[format!("x{dim} - ({start})"), sweep.to_string()])?;
        let time = order.flat_range_product(&write.touches.reset_tuple_id(Dim::Out)?)?;
        times.push((*id, timed.time.apply_range(&time)?));
    }
    match Vec::from_iter(ranks)[..] {
        [rank @ 1..=2] => Ok(timeline
            .rebased(host, times)?
            .map(|rebased| (rebased, rank))),
        _ => Ok(None),
    }
}

/// How far a statement's accesses to `arrays` are from the element that it writes, if that is near.
fn reach(
    timeline: &Timeline,
    id: StmtId,
    arrays: &BTreeSet<ArrayId>,
    space: &[u32],
) -> Result<Option<Margins>> {
    let mut reach = vec![[0; 2]; space.len()];
    let times = timeline.projection(space)?.reverse()?;
    for reference in timeline
        .references([id])
        .filter(|r| arrays.contains(&r.element.array))
    {
        let offsets = times
            .apply_range(&reference.touches)?
            .reset_tuple_id(Dim::Out)?
            .deltas()?;
        for (axis, [below, above]) in (0..).zip(&mut reach) {
            match offsets.static_range(axis)? {
                Some((low, high))
                    if -low <= MAX_REACH
                        && high <= MAX_REACH
                        && !reference.element.is_indirect() =>
                {
                    (*below, *above) = ((-low).max(*below), high.max(*above));
                }
                _ => return Ok(None),
            }
        }
    }
    Ok(Some(reach))
}
