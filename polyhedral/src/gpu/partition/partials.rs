//! A reduction in two kernels. The first sums the terms in chunks, and the second, which is the
//! kernel that the reduction was in, adds each point's chunks to its accumulator in a fixed order.

use super::Stage;
use crate::analysis::arrays::Scratch;
use crate::analysis::flat::{FlatSchedule, pin};
use crate::analysis::reference::Element;
use crate::code::{Expr, Var, from_isl};
use crate::isl::{Map, Result};
use crate::scop::{ArrayId, StmtId};

/// The scratch array between the two kernels.
#[derive(Clone)]
pub struct Partials {
    pub statement: StmtId,
    /// Its subscripts are the chunk and then those of the accumulator that are `kept`.
    pub array: ArrayId,
    /// Those that vary within a launch.
    kept: Vec<usize>,
    /// `{ Stmt[i] -> [c] }`: the coordinate that is cut into chunks. It is not negative.
    along: Map,
    size: i64,
    /// How many threads should add up each result, where the chunks are known to be many.
    pub lanes: Option<i64>,
}

impl PartialEq for Partials {
    fn eq(&self, other: &Self) -> bool {
        self.array == other.array
    }
}

impl Partials {
    /// For chunks of `size` along `dim`.
    pub fn new(
        schedule: &FlatSchedule,
        statement: StmtId,
        host: &[u32],
        dim: u32,
        size: i64,
    ) -> Result<Self> {
        let scheduled = &schedule.statements[&statement];
        let accumulator = &scheduled.references[scheduled.update()?.0].element;
        let varies = |&index: &usize| !Element::is_fixed(&accumulator.subscripts[index], host);
        let kept = Vec::from_iter((0..accumulator.subscripts.len()).filter(varies));
        let along = scheduled.time.apply_range(&schedule.projection(&[dim])?)?;
        let values = along.range()?.remove_divs()?.coalesce()?;
        let (_, high) = from_isl::bounds(&values, 0)?;
        let runs = from_isl::condition(&values.params()?, &schedule.scop.context)?;
        let chunks = Expr::select(runs, high.floor_div(size) + 1, 0.into());
        let extents = kept
            .iter()
            .map(|&dim| Var::Extent(accumulator.array, dim as u32).into());
        let array = schedule.arrays.allocate(Scratch {
            like: accumulator.array,
            extents: std::iter::once(chunks).chain(extents).collect(),
            is_double_buffer: false,
        });
        Ok(Self {
            statement,
            array,
            kept,
            along,
            size,
            lanes: None,
        })
    }

    /// Makes `stage` only add up the chunks. The earlier kernel has read its operands.
    pub fn replace(self, stage: &mut Stage, schedule: &mut FlatSchedule) {
        if let Some(scheduled) = schedule.statements.get_mut(&self.statement) {
            scheduled
                .references
                .retain(|reference| reference.reduction.is_some());
        }
        (stage.loops, stage.partials) = (Vec::new(), Some(self));
    }

    /// Where the sum of one chunk for `accumulator` is.
    pub fn element(&self, accumulator: &Element, chunk: Expr) -> Element {
        let own = self
            .kept
            .iter()
            .map(|&index| accumulator.subscripts[index].clone());
        Element {
            array: self.array,
            subscripts: std::iter::once(chunk).chain(own).collect(),
        }
    }

    /// The first and last chunk of the point that `point_dims` identify, if it has a term.
    pub fn chunks(&self, schedule: &FlatSchedule, point_dims: &[u32]) -> Result<(Expr, Expr)> {
        let scheduled = &schedule.statements[&self.statement];
        let instances = pin(&scheduled.times, point_dims)?.apply(&scheduled.time.reverse()?)?;
        let (low, high) = from_isl::bounds(&instances.apply(&self.along)?, 0)?;
        Ok((low.floor_div(self.size), high.floor_div(self.size)))
    }
}
