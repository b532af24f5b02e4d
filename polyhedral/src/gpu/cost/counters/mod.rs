//! What a plan does: its flops and bytes, and the chain of one thread.
//!
//! What statements do is counted for each instance. What a block does as a whole is counted for a block
//! in the middle of the domain, and multiplied by the blocks that have work.

mod compute;
mod registers;
mod shared;
mod unit;

use std::collections::BTreeMap;

use polyacc_cost::Formula;

use super::count::{Kept, Points, kept};
use super::value;
use super::warp::Warp;
use crate::analysis::flat::Tiling;
use crate::analysis::reference::Element;
use crate::code::{Code, Expr, Node, Var, from_isl};
use crate::gpu::plan::{Forall, KernelPlan, Step};
use crate::isl::{Dim, Result};
use crate::mix::Mix;
use crate::scop::{ArrayId, StmtId};
pub use compute::arithmetic;
pub use unit::Unit;

/// The instructions that find a thread's point, and those that a loop and an access add.
const PROLOGUE: f64 = 20.0;
const LOOP: f64 = 4.0;
const ACCESS: f64 = 2.0;
/// The cycles of a barrier, of a shuffle and of a load from shared memory.
const EXCHANGE_CYCLES: f64 = 30.0;
/// ptxas starts the loads of this many iterations together.
const LOADS_AHEAD: f64 = 4.0;

/// Totals over all launches, and last what one thread does.
#[derive(Default)]
pub struct Counters {
    pub launches: Formula,
    pub blocks: Formula,
    pub flops: BTreeMap<Unit, Formula>,
    /// The bytes of the sectors that warps request.
    pub traffic: Formula,
    /// For each array, and whether it is written, those that miss L1.
    pub cache_bytes: BTreeMap<(ArrayId, bool), Formula>,
    /// Likewise the bytes that each launch touches, however often.
    pub footprints: BTreeMap<(ArrayId, bool), Formula>,
    pub shared_bytes: Formula,
    pub atomics: Formula,

    pub instructions: Formula,
    /// The cycles that it stalls at barriers and for results.
    pub stalls: Formula,
    /// How often it waits for global memory.
    pub waits: Formula,
    /// The same, where it goes on with other work meanwhile.
    pub overlapped_waits: Formula,
}

/// The way to a step.
#[derive(Clone)]
struct Path<'p> {
    values: BTreeMap<Var, Formula>,
    /// How often a block gets there.
    times: Formula,
    /// The loops of the schedule around it, the host's included.
    loops: Vec<u32>,
    forall: Option<&'p Forall>,
}

impl Path<'_> {
    fn value(&self, expr: &Expr) -> Formula {
        value(expr, &|var| {
            self.values.get(&var).cloned().unwrap_or_default()
        })
    }

    /// Binds `var` to the middle of its range, and returns the length of that.
    fn enter(&mut self, var: Var, first: &Expr, last: &Expr) -> Formula {
        let (first, last) = (self.value(first), self.value(last));
        self.values.insert(var, (&first + &last).floor_div(2));
        (last - first + 1).max(1)
    }
}

struct Counter<'p> {
    plan: &'p KernelPlan<'p>,
    statements: BTreeMap<StmtId, Points>,
    /// All of those.
    points: Points,
    /// How many launches go over the same tiles, beyond the host's loops.
    passes: Formula,
    counters: Counters,
}

impl Counters {
    pub fn of(plan: &KernelPlan) -> Result<Self> {
        let (schedule, launches) = (&plan.schedule, Points::new(&plan.launches)?);
        let own = |&id: &StmtId| Ok((id, Points::new(&schedule.statements[&id].times)?));
        let mut counter = Counter {
            plan,
            statements: plan.statements.iter().map(own).collect::<Result<_>>()?,
            points: Points::new(&schedule.times(plan.statements.iter().copied())?)?,
            passes: 1.into(),
            counters: Self {
                launches: count_launches(plan, &launches)?,
                instructions: PROLOGUE.into(),
                ..Self::default()
            },
        };
        let mut path = counter.middle_block(&launches);
        counter.steps(&plan.steps, &mut path)?;
        Ok(counter.counters)
    }
}

/// A few waves are counted exactly, since one more is a large error.
fn count_launches(plan: &KernelPlan, launches: &Points) -> Result<Formula> {
    let all = launches.all();
    if !plan.host.is_empty() || plan.launches.dim(Dim::Set)? != 1 {
        return Ok(all);
    }
    let (first, last) = from_isl::bounds(&plan.launches, 0)?;
    Ok(all.min(value(&(&last - &first + 1), &|_| Formula::default()).max(0)))
}

impl<'p> Counter<'p> {
    /// Counts the blocks too.
    fn middle_block(&mut self, launches: &Points) -> Path<'p> {
        let (plan, middle) = (self.plan, self.points.middle());
        let mut values = BTreeMap::from_iter((0..).map(Var::Time).zip(middle.iter().cloned()));
        let wave = launches.middle().get(plan.host.len()).cloned();
        let is_wavefront = plan.grid.len() < plan.tilings.len();
        if let (Some(wave), false) = (wave, is_wavefront) {
            let outer = launches.count(&kept(0..plan.host.len() as u32, &[]));
            self.passes = self.counters.launches.per(&outer);
            values.insert(Var::Wave(0), wave);
        }
        let tile =
            |&Tiling { dim, size }: &Tiling| (Var::Tile(dim), middle[dim as usize].floor_div(size));
        values.extend(plan.tilings.iter().map(tile));
        let mut path = Path {
            values,
            times: 1.into(),
            loops: plan.host.clone(),
            forall: None,
        };
        self.counters.blocks = if plan.tilings.is_empty() {
            let axes = plan
                .grid
                .iter()
                .map(|axis| path.enter(axis.var, &axis.first, &axis.last));
            axes.product::<Formula>() * &self.counters.launches
        } else {
            self.points
                .count(&kept(plan.host.iter().copied(), &plan.tilings))
                * &self.passes
        };
        path
    }

    fn steps(&mut self, steps: &'p Code<Step>, path: &mut Path<'p>) -> Result<()> {
        for node in steps {
            let mut inner = path.clone();
            match node {
                Node::Let(var, _) if path.values.contains_key(var) => {}
                Node::Let(var, bound) => drop(path.values.insert(*var, inner.value(bound))),
                Node::For {
                    var,
                    first,
                    last,
                    body,
                    ..
                } => {
                    inner.times = &path.times * inner.enter(*var, first, last);
                    if let Var::Time(dim) = var {
                        inner.loops.push(*dim);
                    }
                    self.counters.instructions += &inner.times * LOOP;
                    self.steps(body, &mut inner)?;
                }
                Node::If(condition, then, otherwise) => {
                    // Any other guard only spares idle blocks, or the ends of a pipeline.
                    if !otherwise.is_empty() {
                        inner.times = &path.times / 2;
                    } else if condition
                        .operands()
                        .iter()
                        .any(|side| side.mentions(Var::Wave(0)))
                    {
                        inner.times = path.times.per(&self.passes);
                    }
                    self.steps(then, &mut inner.clone())?;
                    self.steps(otherwise, &mut inner)?;
                }
                Node::Leaf(Step::Forall(forall)) => {
                    inner.forall = Some(forall);
                    self.steps(&forall.steps, &mut inner)?;
                }
                Node::Leaf(Step::Fill(fill)) => self.fill(fill, path)?,
                Node::Leaf(Step::WriteBack(copy)) => self.write_back(copy, path)?,
                // A producer's mbarriers hold up nobody while the ring is full.
                Node::Leaf(Step::Barrier) if self.plan.bulk_ring().is_some() => {}
                Node::Leaf(Step::Barrier) => {
                    self.counters.stalls += &path.times * (2.0 * EXCHANGE_CYCLES)
                }
                Node::Leaf(step) => path
                    .forall
                    .map_or(Ok(()), |own| self.in_forall(step, own, path))?,
            }
        }
        Ok(())
    }

    fn add_flops(&mut self, unit: Unit, flops: Formula) {
        *self.counters.flops.entry(unit).or_default() += flops;
    }

    fn bytes(&self, array: ArrayId) -> i64 {
        self.plan.schedule.arrays.element_bytes(array)
    }

    /// What `warp` requests of global memory for `element`: the bytes, and how many elements it wants.
    fn sectors(&self, warp: &Warp, element: &Element) -> (f64, f64) {
        let flattened = self.plan.schedule.arrays.flattened(element);
        warp.request(&flattened, self.bytes(element.array))
    }

    fn mix(&self, statement: StmtId) -> &'p Mix {
        &self.plan.schedule.scop.statements[statement.0].mix
    }

    /// Requests of `traffic` bytes, of which `misses` go past L1 and `footprint` are distinct in a launch.
    fn request(
        &mut self,
        key: (ArrayId, bool),
        traffic: Formula,
        misses: Formula,
        footprint: Formula,
    ) {
        let counters = &mut self.counters;
        counters.traffic += traffic;
        *counters.cache_bytes.entry(key).or_default() += misses;
        let known = counters.footprints.entry(key).or_default();
        *known = if known.as_constant() == Some(0.0) {
            footprint
        } else {
            known.max(footprint)
        };
    }

    fn footprint(&self, points: &Points, element: &Element) -> Formula {
        let dims = points.distinguishing(element, &self.plan.host);
        let by_block = |tiling: &&Tiling| {
            element
                .subscripts
                .iter()
                .any(|own| own.mentions(Var::Tile(tiling.dim)))
        };
        let tilings = Vec::from_iter(self.plan.tilings.iter().filter(by_block).copied());
        points.count(&kept(dims, &tilings)) * &self.passes * self.bytes(element.array)
    }

    /// `dims` point by point, in each block.
    fn in_each_block(&self, dims: &[u32]) -> Kept {
        kept(dims.iter().copied(), &self.plan.tilings)
    }
}
