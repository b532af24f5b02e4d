//! Cuts a schedule into sequential loops and parallel regions, and recognises what a region computes.

mod contraction;
mod cut;
mod partials;
mod reduction;
mod registers;
mod site;

pub use contraction::Contraction;
pub use cut::{Level, is_parallel, partition};
pub use partials::Partials;
pub use reduction::{ThreadGroup, terms};
pub use registers::{Promoted, lifetime, promotable};
pub use site::Site;

use crate::analysis::flat::{FlatSchedule, pin};
use crate::analysis::reference::{Element, Reference};
use crate::code::to_isl::satisfying;
use crate::code::{Cond, Var};
use crate::gpu::target::power_of_two;
use crate::isl::{Result, Set};
use crate::scop::StmtId;

/// A piece of a sequence. The host runs it with launches, or one block with barriers.
#[derive(Clone, PartialEq)]
pub enum Item {
    /// A sequential loop over a dimension of time.
    Loop(u32, Vec<Item>),
    Kernel(Region),
}

impl Item {
    pub fn region(&self) -> Option<&Region> {
        match self {
            Self::Kernel(region) => Some(region),
            Self::Loop(..) => None,
        }
    }

    /// Its regions, in order.
    pub fn regions(&self) -> Vec<&Region> {
        match self {
            Self::Loop(_, body) => body.iter().flat_map(Self::regions).collect(),
            Self::Kernel(region) => vec![region],
        }
    }

    pub fn statements(&self) -> Vec<StmtId> {
        self.regions()
            .into_iter()
            .flat_map(Region::statements)
            .collect()
    }
}

/// The statements of one kernel.
#[derive(Clone, PartialEq)]
pub struct Region {
    /// The dimensions that the loops around it fix.
    pub host: Vec<u32>,
    /// The dimensions whose points are independent. With none, one thread does everything.
    pub parallel: Vec<u32>,
    /// What runs for each point, in order.
    pub stages: Vec<Stage>,
}

#[derive(Clone, PartialEq)]
pub struct Stage {
    pub statements: Vec<StmtId>,
    /// The dimensions that order a point's instances, outermost first.
    pub loops: Vec<u32>,
    /// Whether any order of them would do.
    pub commutes: bool,
    /// Set on a reduction whose terms an earlier kernel has summed in chunks. It then has no loops.
    pub partials: Option<Partials>,
}

impl Region {
    /// The dimensions that identify a point.
    pub fn point_dims(&self) -> Vec<u32> {
        [&self.host[..], &self.parallel[..]].concat()
    }

    pub fn statements(&self) -> impl Iterator<Item = StmtId> {
        self.stages
            .iter()
            .flat_map(|stage| stage.statements.iter().copied())
    }

    /// Its only stage with loops and that stage's only statement, if it has such.
    pub fn lone_looped_statement(&self) -> Option<(usize, StmtId)> {
        let mut looped = (self.stages.iter().enumerate()).filter(|(_, s)| !s.loops.is_empty());
        let (position, stage) = looped.next().filter(|_| looped.next().is_none())?;
        let [statement] = stage.statements[..] else {
            return None;
        };
        Some((position, statement))
    }

    /// The number of loops around its deepest instance, counted from the host's.
    pub fn depth(&self) -> usize {
        let loops = self.stages.iter().map(|stage| stage.loops.len());
        self.parallel.len() + loops.max().unwrap_or(0)
    }

    /// Whether `element` can be read ahead of time. A tile may hold elements that no instance reads, so
    /// even writes to other elements would race with the copy, unless they are outside a solver's panel.
    pub fn only_reads(&self, schedule: &FlatSchedule, element: &Element) -> bool {
        let references = schedule.references(self.statements());
        let mut writes = references.filter(|r| r.element.array == element.array && r.kind.writes());
        writes.all(|write| {
            schedule.is_restricted && self.is_in_panel(schedule, element, write).unwrap_or(false)
        })
    }

    /// Whether a subscript of `element` follows a loop that is whole tiles long, and `write` is outside that.
    fn is_in_panel(
        &self,
        schedule: &FlatSchedule,
        element: &Element,
        write: &Reference,
    ) -> Result<bool> {
        /// The most steps of a tile, unless its loop has more.
        const STEPS: i64 = 32;
        let (Some((stage, statement)), false) =
            (self.lone_looped_statement(), write.element.is_indirect())
        else {
            return Ok(false);
        };
        let (dim, step) = (self.stages[stage].loops[0], Var::Counter(0));
        let Some((0, last)) = schedule.statements[&statement].times.static_range(dim)? else {
            return Ok(false);
        };
        let length = power_of_two(last + 1, i64::MAX / 2).max(STEPS);
        let written = pin(&write.touches.domain()?, &Vec::from_iter(0..schedule.dims))?.params()?;
        for (own, other) in element.subscripts.iter().zip(&write.element.subscripts) {
            let own = own.substitute(&[(Var::Time(dim), step.into())].into());
            let meets = [
                Cond::Equal(own.clone(), other.clone()),
                Cond::between(0.into(), &step.into(), (length - 1).into()),
            ];
            if own.mentions(step)
                && Element::is_fixed(&own, &self.host)
                && satisfying(&Cond::all(meets), &written)?.is_empty()?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn has_partials(&self) -> bool {
        self.stages.iter().any(|stage| stage.partials.is_some())
    }

    fn points(&self, schedule: &FlatSchedule) -> Result<Set> {
        schedule.shadow(&schedule.times(self.statements())?, &self.point_dims())
    }
}
