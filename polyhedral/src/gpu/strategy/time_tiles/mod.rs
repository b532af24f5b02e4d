//! The strategy for a loop over time around stencil sweeps: several steps in each launch.
//!
//! A block copies its tile and a halo to shared memory, and runs the steps there. It recomputes what
//! it needs of its neighbours' tiles, a little less with each sweep, so blocks never wait for each
//! other. They would race for the halos, so launches alternate between an array and its double
//! buffer, and there is always an even number of them.

mod plan;
mod planes;
mod sweeps;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{Candidate, Strategy, launch};
use crate::analysis::all;
use crate::analysis::flat::{FlatSchedule, Tiling, first_inner};
use crate::code::Expr;
use crate::gpu::config::Config;
use crate::gpu::partition::{Item, Site};
use crate::gpu::plan::{Axis, ThreadLayout};
use crate::gpu::target::{Target, WARP, vector_width};
use crate::isl::{Dim, Result, Set};
use crate::scop::{ArrayId, StmtId};
use sweeps::{Sweeps, in_space, layers_of, reach};

pub struct TimeTiles;

impl Strategy for TimeTiles {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let find = |(dim, body)| Stencil::find(&site.schedule, &site.host, dim, body, target);
        site.schedule.budget.spend("time tiles", || {
            let stencil = site.sequential_loop().map_or(Ok(None), find)?;
            stencil
                .map(|stencil| stencil.plan())
                .transpose()
                .map(launch)
        })
    }

    fn variations(&self, _: &Site, _: &Candidate, config: &Config) -> Vec<Config> {
        let limits = &[1.12, 1.4][..if self.is_asked_for(config) { 0 } else { 2 }];
        config.varied(limits, 1, |own, limit| own.max_redundancy = limit)
    }

    fn is_asked_for(&self, config: &Config) -> bool {
        config.time_tile.is_some()
    }
}

/// A distance below and above, for each dimension of space.
type Margins = Vec<[i64; 2]>;

struct Stencil<'a> {
    /// After the host's dimensions come the step, counted from 0, the sweep, and the written element.
    schedule: Rc<FlatSchedule<'a>>,
    host: Vec<u32>,
    /// The statements of a step in order, each with how far it reads into the arrays that change.
    sweeps: Vec<(StmtId, Margins)>,
    /// The arrays that the sweeps write.
    fields: BTreeSet<ArrayId>,
    /// For each, the first value and the extent of the subscripts before those of space, as in `A[t mod 2][i]`.
    layers: BTreeMap<ArrayId, Vec<(i64, i64)>>,
    /// The steps of one launch.
    steps: i64,
    /// The part of space that a block is responsible for.
    core: Vec<Tiling>,
    /// Its threads, whose points cover the core and the halo of the first sweep.
    layout: ThreadLayout,
}

impl<'a> Stencil<'a> {
    /// For the loop over `dim` around `body`.
    fn find(
        schedule: &FlatSchedule<'a>,
        host: &[u32],
        dim: u32,
        body: &[Item],
        target: Target,
    ) -> Result<Option<Self>> {
        let Some(Sweeps { order, numbers }) = Sweeps::of(schedule, body, target)? else {
            return Ok(None);
        };
        let statements = Vec::from_iter(numbers.keys().copied());
        let Some((schedule, rank)) = in_space(schedule, host, dim, &numbers)? else {
            return Ok(None);
        };
        let time = first_inner(host);
        let space = Vec::from_iter(time + 2..time + 2 + rank);
        let writes = schedule
            .references(statements.iter().copied())
            .filter(|r| r.kind.writes());
        let arrays = BTreeSet::from_iter(writes.map(|r| r.element.array));
        let (mut sweeps, mut layers) = (Vec::new(), BTreeMap::new());
        for &array in &arrays {
            // A ring of planes has no room for another subscript.
            match layers_of(&schedule, array, rank)?.filter(|own| rank < 3 || own.is_empty()) {
                Some(own) => layers.insert(array, own),
                None => return Ok(None),
            };
        }
        for id in order {
            let Some(reach) = reach(&schedule, id, &arrays, &space, target.config.max_reach)?
            else {
                return Ok(None);
            };
            sweeps.push((id, reach));
        }
        let mut stencil = Self {
            schedule: Rc::new(schedule),
            host: host.to_vec(),
            sweeps,
            fields: arrays,
            layers,
            steps: 0,
            core: Vec::new(),
            layout: ThreadLayout::new(Vec::new()),
        };
        Ok((stencil.repeats_itself()? && stencil.choose_tile(&space, target)?).then_some(stencil))
    }

    /// The dimension of the steps.
    fn time(&self) -> u32 {
        first_inner(&self.host)
    }

    /// `{ [t] }`: the steps that are taken.
    fn duration(&self) -> Result<Set> {
        let schedule = &self.schedule;
        schedule.shadow(
            &schedule.times(schedule.ids())?,
            &[&self.host[..], &[self.time()]].concat(),
        )
    }

    /// Whether every step from 0 to the last does the same.
    fn repeats_itself(&self) -> Result<bool> {
        let (schedule, duration, time) = (&self.schedule, self.duration()?, self.time());
        let mut earlier = schedule.all_coordinates();
        earlier[time as usize] += " - 1";
        let before = duration
            .apply(&schedule.function(&earlier)?)?
            .lower_bound_si(Dim::Set, time, 0)?;
        Ok(before.is_subset(&duration)?
            && all(schedule.statements.values(), |scheduled| {
                scheduled
                    .times
                    .eliminate(Dim::Set, time, 1)?
                    .intersect(&duration)?
                    .is_subset(&scheduled.times)
            })?)
    }

    /// How far past the core a sweep must compute, with `left` more steps to come in the launch.
    fn margin(&self, sweep: usize, axis: usize, side: usize, left: Expr) -> Expr {
        let sum = |from: usize| {
            self.sweeps[from..]
                .iter()
                .map(|(_, reach)| reach[axis][side])
                .sum::<i64>()
        };
        left * sum(0) + sum(sweep + 1)
    }

    /// That of the first sweep of a launch.
    fn widest_margin(&self, axis: usize, side: usize) -> i64 {
        self.margin(0, axis, side, (self.steps - 1).into())
            .constant()
    }

    /// Takes the most steps that a block has room for, without recomputing too much.
    fn choose_tile(&mut self, space: &[u32], target: Target) -> Result<bool> {
        let (arrays, config) = (&self.fields, target.config);
        let bytes = |&array: &ArrayId| self.schedule.arrays.element_bytes(array);
        let unit = arrays
            .iter()
            .map(|array| 2 * vector_width(bytes(array)))
            .min()
            .unwrap_or(1);
        let room = target.shared_bytes().min(config.time_tile_bytes);
        let chosen = config.time_tile;
        let most = chosen.unwrap_or(config.max_time_steps).min(
            self.duration()?
                .static_extent(self.time())?
                .unwrap_or(i64::MAX),
        );
        let axis = |dim, threads, run, repeats| Axis {
            run,
            repeats,
            ..Axis::one_point_each(dim, threads)
        };
        let [columns, rows] = config.time_tile_shape;
        let layouts = match *space {
            [column] => vec![vec![axis(column, config.threads, 1, config.stencil_points)]],
            [row, column] => [config.loop_block_threads, config.threads]
                .map(|threads| {
                    vec![
                        axis(column, columns, 1, 1),
                        axis(row, threads / columns, rows, 1),
                    ]
                })
                .into(),
            [plane, row, column] => [config.stencil_points, config.stencil_points / 2]
                .map(|rows| {
                    vec![
                        axis(column, WARP, 1, 1),
                        axis(row, config.threads / WARP, rows, 1),
                        axis(plane, 1, 1, 1),
                    ]
                })
                .into(),
            _ => Vec::new(),
        };
        // In three dimensions, one step of two sweeps is as much as there may be room for.
        let (streams, room) = match space.len() {
            3 => (true, target.shared_bytes().min(config.plane_bytes)),
            _ => (false, room),
        };
        let fewest = if streams && self.sweeps.len() > 1 {
            1
        } else {
            2
        };
        for axes in layouts {
            self.layout = ThreadLayout::new(axes);
            for steps in (fewest..=most).rev() {
                self.steps = steps;
                let mut redundancy = 1.0;
                self.core.clear();
                for (axis, mut tiling) in self.layout.tilings().into_iter().rev().enumerate() {
                    let halo = self.widest_margin(axis, 0) + self.widest_margin(axis, 1);
                    if streams && axis == 0 {
                        tiling.size = config.time_tile_planes + halo;
                    }
                    tiling.size = (tiling.size - halo).max(0);
                    // Rows of the core are whole sectors.
                    tiling.size -= if axis + 1 == space.len() {
                        tiling.size % unit
                    } else {
                        0
                    };
                    redundancy *= 1.0 + halo as f64 / (2 * tiling.size) as f64;
                    self.core.push(tiling);
                }
                let is_worthwhile = if chosen.is_some() {
                    redundancy.is_finite()
                } else {
                    redundancy <= config.max_redundancy
                };
                let held = |&array: &ArrayId| {
                    self.box_with_halo(array).len() * self.schedule.arrays.element_bytes(array)
                };
                if is_worthwhile && self.fields.iter().map(held).sum::<i64>() <= room {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
