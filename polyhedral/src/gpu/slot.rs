//! A launch's place among the host's loops, and what the checker is told of it.

use super::program::Kernel;
use super::timeline::{Timeline, coordinates_of};
use crate::check::{Placement, Share};
use crate::code::Var;
use crate::isl::{Map, Result, Set, tuple};
use crate::scop::StmtId;

/// Kernels that the host launches back to back.
pub(super) struct Launch {
    pub(super) kernels: Vec<Kernel>,
    /// What the host's loops give them.
    pub(super) variables: Vec<Var>,
    /// `{ [variables] -> [order] }`: launches run in lexicographic order.
    pub(super) when: Map,
    pub(super) placements: Vec<Placement>,
}

/// A position in nested sequences and loops.
#[derive(Clone, Default)]
pub(super) struct Slot {
    /// The dimensions of the loops around it.
    pub(super) host: Vec<u32>,
    /// Those and the positions between them, in isl's notation.
    pub(super) order: Vec<String>,
}

impl Slot {
    pub(super) fn nth(&self, position: usize) -> Self {
        Self {
            host: self.host.clone(),
            order: [&self.order[..], &[position.to_string()]].concat(),
        }
    }

    pub(super) fn inside(&self, dim: u32) -> Self {
        Self {
            host: [&self.host[..], &[dim]].concat(),
            order: [self.order.clone(), coordinates_of(&[dim])].concat(),
        }
    }

    /// A launch here, for each iteration of the loops in which one of `times` falls.
    pub(super) fn launch(
        &self,
        timeline: &Timeline,
        times: &Set,
        kernels: Vec<Kernel>,
        placements: Vec<Placement>,
    ) -> Result<Launch> {
        let iterations = times.apply(&timeline.projection(&self.host)?)?;
        self.launches(&iterations, None, kernels, placements)
    }

    /// Launches for `{ [loops] }`, or with a variable of their own for `{ [loops, variable] }`.
    pub(super) fn launches(
        &self,
        iterations: &Set,
        own: Option<Var>,
        kernels: Vec<Kernel>,
        placements: Vec<Placement>,
    ) -> Result<Launch> {
        let with_own =
            |names: Vec<String>| tuple(names.into_iter().chain(own.map(|_| "own".into())));
        let (inputs, order) = (
            with_own(coordinates_of(&self.host)),
            with_own(self.order.clone()),
        );
        let order = Map::parse(&format!("{{ [{inputs}] -> [{order}] }}"))?;
        Ok(Launch {
            kernels,
            variables: self
                .host
                .iter()
                .map(|&dim| Var::Time(dim))
                .chain(own)
                .collect(),
            when: order.intersect_domain(&iterations.coalesce()?)?,
            placements,
        })
    }
}

/// The parts of a [`Placement`] as functions of time, in isl's notation.
#[derive(Clone, Default)]
pub(super) struct Coordinates {
    pub(super) launch: Vec<String>,
    pub(super) block: Vec<String>,
    pub(super) phase: Vec<String>,
    pub(super) thread: Vec<String>,
    pub(super) step: Vec<String>,
}

impl Coordinates {
    pub(super) fn place(
        &self,
        timeline: &Timeline,
        statement: StmtId,
        share: Share,
    ) -> Result<Placement> {
        let of = |outputs: &[String]| {
            timeline.statements[&statement]
                .time
                .apply_range(&timeline.function(outputs)?)
        };
        Ok(Placement {
            statement,
            share,
            launch: of(&self.launch)?,
            block: of(&self.block)?,
            phase: of(&self.phase)?,
            thread: of(&self.thread)?,
            step: of(&self.step)?,
        })
    }
}
