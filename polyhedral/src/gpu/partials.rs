//! A reduction in two kernels. The first sums the terms in chunks, and the second, which is the
//! kernel that the reduction was in, adds each point's chunks to its accumulator in a fixed order.

use super::reference::Element;
use super::target::Scratch;
use super::timeline::{Timeline, pin};
use crate::code::{Expr, Var, from_isl};
use crate::isl::{Error, Map, Result};
use crate::reduction::Operator;
use crate::scop::{ArrayId, StmtId};

/// The scratch array between the two kernels.
#[derive(Clone)]
pub(super) struct Partials {
    pub(super) statement: StmtId,
    pub(super) operator: Operator,
    /// Its subscripts are the chunk and then those of the accumulator that are `kept`.
    pub(super) array: ArrayId,
    /// Those that vary within a launch.
    kept: Vec<usize>,
    /// `{ Stmt[i] -> [c] }`: the coordinate that is cut into chunks. It is not negative.
    along: Map,
    size: i64,
}

impl Partials {
    /// For chunks of `size` along `dim`.
    pub(super) fn new(
        timeline: &Timeline,
        statement: StmtId,
        host: &[u32],
        dim: u32,
        size: i64,
    ) -> Result<Self> {
        let timed = &timeline.statements[&statement];
        let (accumulator, operator) = timed
            .accumulator()
            .ok_or_else(|| Error::Failed("a reduction has no accumulator".into()))?;
        let varies = |&index: &usize| !Element::is_fixed(&accumulator.subscripts[index], host);
        let kept = Vec::from_iter((0..accumulator.subscripts.len()).filter(varies));
        let along = timed.time.apply_range(&timeline.projection(&[dim])?)?;
        let values = along.range()?.remove_divs()?.coalesce()?;
        let (_, high) = from_isl::bounds(&values, 0)?;
        let runs = from_isl::condition(&values.params()?, &timeline.scop.context)?;
        let chunks = Expr::select(runs, high.floor_div(size) + 1, 0.into());
        let extents = kept
            .iter()
            .map(|&dim| Var::Extent(accumulator.array, dim as u32).into());
        let array = timeline.target.allocate(Scratch {
            like: accumulator.array,
            extents: std::iter::once(chunks).chain(extents).collect(),
            is_twin: false,
        });
        Ok(Self {
            statement,
            operator,
            array,
            kept,
            along,
            size,
        })
    }

    /// Where the sum of one chunk for `accumulator` is.
    pub(super) fn element(&self, accumulator: &Element, chunk: Expr) -> Element {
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
    pub(super) fn chunks(&self, timeline: &Timeline, point_dims: &[u32]) -> Result<(Expr, Expr)> {
        let timed = &timeline.statements[&self.statement];
        let instances = pin(&timed.times, point_dims)?.apply(&timed.time.reverse()?)?;
        let (low, high) = from_isl::bounds(&instances.apply(&self.along)?, 0)?;
        Ok((low.floor_div(self.size), high.floor_div(self.size)))
    }
}
