//! The strategy for passes over a matrix: sums along its rows and down its columns, and whatever
//! has just computed it, all while each element is in a register.
//!
//! A block takes a panel of the matrix and leaves partial sums for its rows and columns. The kernels
//! that the sums were in add those up. So every sum has the whole card, whichever way it runs, and
//! a vector that goes with the rows is read once for many of them.

use std::collections::BTreeSet;

use super::launch::Step;
use super::partials::Partials;
use super::partition::{Item, Region};
use super::reference::Element;
use super::shape::{Span, WARP, vector_width};
use super::slot::{Coordinates, Slot};
use super::team::terms;
use super::timeline::{Timeline, coordinates_of, first_inner};
use super::tuning::Strategy;
use crate::check::{Placement, Share};
use crate::isl::{Dim, Result};
use crate::scop::{ArrayId, StmtId};

/// A block's warps lie one above the other.
pub(super) const WARPS: i64 = 4;
pub(super) const ROWS_PER_WARP: i64 = 16;
/// The vectors that a thread takes from each row.
pub(super) const REPEATS: i64 = 2;
/// More statements than this would spill.
const MAX_MEMBERS: usize = 4;

pub(super) struct Panel<'a> {
    /// Its last two dimensions are the matrix's row and column.
    pub(super) timeline: Timeline<'a>,
    pub(super) host: Vec<u32>,
    pub(super) matrix: ArrayId,
    /// In the order in which they run at each element.
    pub(super) members: Vec<Member>,
}

pub(super) struct Member {
    pub(super) statement: StmtId,
    /// `None` for a statement that is no reduction, and runs whole.
    pub(super) sum: Option<Sum>,
}

pub(super) struct Sum {
    /// The dimension that it runs along.
    pub(super) along: u32,
    pub(super) partials: Partials,
}

/// A statement in the coordinates of a matrix that it reads or writes once.
struct Pass<'a> {
    timeline: Timeline<'a>,
    statement: StmtId,
    matrix: ArrayId,
}

impl<'a> Panel<'a> {
    pub(super) fn row(&self) -> Span {
        Span {
            dim: first_inner(&self.host),
            size: WARPS * ROWS_PER_WARP,
        }
    }

    pub(super) fn column(&self) -> Span {
        Span {
            dim: self.row().dim + 1,
            size: WARP * self.run() * REPEATS,
        }
    }

    /// The neighbouring columns of a thread.
    pub(super) fn run(&self) -> i64 {
        vector_width(self.timeline.element_bytes(self.matrix)).min(4)
    }

    fn of(pass: Pass<'a>, host: &[u32]) -> Self {
        let timeline = Timeline {
            statements: [].into(),
            ..pass.timeline
        };
        Self {
            timeline,
            host: host.to_vec(),
            matrix: pass.matrix,
            members: Vec::new(),
        }
    }

    fn add(&mut self, pass: &Pass, along: Option<u32>) -> Result<Option<Partials>> {
        let statement = pass.statement;
        self.timeline
            .statements
            .insert(statement, pass.timeline.statements[&statement].clone());
        let sum = along.map(|along| {
            let size = if along == self.row().dim {
                self.row()
            } else {
                self.column()
            }
            .size;
            let partials = Partials::new(&self.timeline, statement, &self.host, along, size)?;
            Result::Ok(Sum { along, partials })
        });
        let sum = sum.transpose()?;
        let partials = sum.as_ref().map(|sum| sum.partials.clone());
        self.members.push(Member { statement, sum });
        Ok(partials)
    }

    /// Whether all that `pass` reads of what it writes is the element at hand.
    fn admits(&self, pass: &Pass) -> bool {
        let whole = || {
            self.members
                .iter()
                .filter(|m| m.sum.is_none())
                .map(|m| m.statement)
        };
        let is_fresh = |element: &Element| {
            let mut own = self.timeline.references(whole());
            !self.timeline.writes(whole(), element.array)
                || element.array == self.matrix
                    && own.all(|r| r.element.array != self.matrix || r.element == *element)
        };
        self.matrix == pass.matrix
            && self.members.len() < MAX_MEMBERS
            && pass.operands().all(is_fresh)
    }

    pub(super) fn placements(&self, slot: &Slot) -> Result<Vec<Placement>> {
        let place = |(index, member): (usize, &Member)| {
            let coordinates = Coordinates {
                launch: slot.order.clone(),
                block: vec![self.row().number(), self.column().number()],
                thread: coordinates_of(&[self.row().dim, self.column().dim]),
                step: vec![index.to_string()],
                phase: Vec::new(),
            };
            let share = if member.sum.is_some() {
                Share::Terms
            } else {
                Share::Whole
            };
            coordinates.place(&self.timeline, member.statement, share)
        };
        self.members.iter().enumerate().map(place).collect()
    }
}

impl<'a> Pass<'a> {
    /// A pass over `wanted`, or else over the first matrix that will do.
    fn find(
        timeline: &Timeline<'a>,
        host: &[u32],
        statement: StmtId,
        wanted: Option<ArrayId>,
    ) -> Result<Option<Self>> {
        let timed = &timeline.statements[&statement];
        if timed
            .references
            .iter()
            .any(|r| r.element.is_indirect() || timeline.is_contended(r))
        {
            return Ok(None);
        }
        let (row, column) = (first_inner(host), first_inner(host) + 1);
        for reference in timed
            .operands()
            .filter(|r| wanted.is_none_or(|array| array == r.element.array))
        {
            let Some(leading) = reference.element.subscripts.len().checked_sub(2) else {
                continue;
            };
            let position = timed.time.apply_range(&reference.touches)?.project_out(
                Dim::Out,
                0,
                leading as u32,
            )?;
            let Some(rebased) =
                timeline.rebased(host, vec![(statement, position.reset_tuple_id(Dim::Out)?)])?
            else {
                continue;
            };
            let own = &rebased.statements[&statement];
            let is_long = |dim, least| {
                Result::Ok(
                    own.times
                        .static_extent(dim)?
                        .is_none_or(|extent| extent >= least),
                )
            };
            // A second matrix must lie the same way.
            let walks = |element: &Element| {
                matches!(element.stride(column), Some(-1..=1)) || !element.depends_on(row)
            };
            if own.times.is_solid()?
                && is_long(row, WARP)?
                && is_long(column, 2 * WARP)?
                && own.operands().all(|r| walks(&r.element))
            {
                return Ok(Some(Self {
                    timeline: rebased,
                    statement,
                    matrix: reference.element.array,
                }));
            }
        }
        Ok(None)
    }

    fn operands(&self) -> impl Iterator<Item = &Element> {
        self.timeline.statements[&self.statement]
            .operands()
            .map(|r| &r.element)
    }

    /// The dimension that it sums along, if it has an accumulator of its own for each value of the other.
    fn along(&self, host: &[u32]) -> Option<u32> {
        let (accumulator, _) = self.timeline.statements[&self.statement].accumulator()?;
        let (row, column) = (first_inner(host), first_inner(host) + 1);
        let keeps = |&(kept, _): &(u32, u32)| {
            let counts = |subscript: &crate::code::Expr| {
                subscript
                    .stride(crate::code::Var::Time(kept))
                    .is_some_and(|s| s != 0)
            };
            accumulator.is_fixed_by(&[host, &[kept]].concat())
                && accumulator.subscripts.iter().any(counts)
        };
        [(row, column), (column, row)]
            .into_iter()
            .find(keeps)
            .map(|(_, along)| along)
    }

    /// Whether a thread or a warp for each sum would be much slower.
    fn needs_panel(&self, host: &[u32], along: u32) -> Result<bool> {
        /// Threads that fill a card.
        const PLENTY: i64 = 1 << 16;
        let (row, column) = (first_inner(host), first_inner(host) + 1);
        if along == column {
            return Ok(self
                .operands()
                .any(|operand| operand.depends_on(column) && !operand.depends_on(row)));
        }
        let times = &self.timeline.statements[&self.statement].times;
        Ok(times
            .static_extent(column)?
            .is_none_or(|extent| extent < PLENTY)
            && times
                .static_extent(row)?
                .is_none_or(|extent| extent > WARPS * ROWS_PER_WARP))
    }
}

/// The sums of `region` that a panel could take: their stage, their pass and their direction.
fn candidates<'a>(timeline: &Timeline<'a>, region: &Region) -> Result<Vec<(usize, Pass<'a>, u32)>> {
    let mut found = Vec::new();
    for (index, stage) in region.stages.iter().enumerate() {
        if region.parallel.len() == 1
            && stage.loops.len() == 1
            && terms(timeline, region, stage)?.is_some()
            && let Some(pass) = Pass::find(timeline, &region.host, stage.statements[0], None)?
            && let Some(along) = pass.along(&region.host)
            && !pass
                .operands()
                .any(|operand| timeline.writes(region.statements(), operand.array))
        {
            found.push((index, pass, along));
        }
    }
    Ok(found)
}

/// Moves the terms of sums out of their kernels, into panels that run before them.
pub(super) fn lift<'a>(
    timeline: &Timeline<'a>,
    host: &[u32],
    steps: Vec<Step<'a>>,
) -> Result<Vec<Step<'a>>> {
    /// Its warps pass their column sums through shared memory.
    const SHARED_BYTES: i64 = 16 << 10;
    if !timeline.target.allows(Strategy::MatrixPass)
        || timeline.target.card.shared_bytes < SHARED_BYTES
    {
        return Ok(steps);
    }
    let (mut sums, mut matrices) = (Vec::new(), BTreeSet::new());
    for step in &steps {
        let own = step
            .region()
            .map_or(Ok(Vec::new()), |region| candidates(timeline, region))?;
        for (_, pass, along) in &own {
            matrices.extend(pass.needs_panel(host, *along)?.then_some(pass.matrix));
        }
        sums.push(own);
    }
    let mut lifted = Vec::new();
    for (mut step, sums) in steps.into_iter().zip(sums) {
        for (index, pass, along) in sums
            .into_iter()
            .filter(|(_, pass, _)| matrices.contains(&pass.matrix))
        {
            let position = match host_for(timeline, host, &mut lifted, &pass)? {
                Some(position) => position,
                None => {
                    let timeline = pass.timeline.clone();
                    lifted.push(Step::Panel(Panel::of(Pass { timeline, ..pass }, host)));
                    lifted.len() - 1
                }
            };
            if let (Step::Panel(panel), Step::Item(Item::Kernel(region))) =
                (&mut lifted[position], &mut step)
            {
                region.stages[index].partials = panel.add(&pass, Some(along))?;
                region.stages[index].loops.clear();
            }
        }
        lifted.push(step);
    }
    Ok(lifted)
}

/// The position of an earlier panel that `pass` can join. A kernel that goes over the same matrix
/// element by element becomes one.
fn host_for<'a>(
    timeline: &Timeline<'a>,
    host: &[u32],
    earlier: &mut [Step<'a>],
    pass: &Pass,
) -> Result<Option<usize>> {
    for (position, step) in earlier.iter_mut().enumerate().rev() {
        if let Some(region) = step.region()
            && let [statement] = Vec::from_iter(region.statements())[..]
            && (region.parallel.len(), region.depth()) == (2, 2)
            && let Some(producer) = Pass::find(timeline, host, statement, Some(pass.matrix))?
        {
            let mut panel = Panel::of(
                Pass {
                    timeline: producer.timeline.clone(),
                    ..producer
                },
                host,
            );
            panel.add(&producer, None)?;
            if panel.admits(pass) {
                *step = Step::Panel(panel);
            }
        }
        match step {
            Step::Panel(panel) if panel.admits(pass) => return Ok(Some(position)),
            _ if pass
                .operands()
                .any(|operand| timeline.writes(step.statements(), operand.array)) =>
            {
                break;
            }
            _ => {}
        }
    }
    Ok(None)
}
