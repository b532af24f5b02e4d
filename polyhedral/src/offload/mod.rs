//! What either target needs around its code: the run condition, the arrays and their copies.

mod copy_out;
pub(crate) mod range;
mod transfers;

pub use transfers::ROW_ALIGNMENT;
pub(crate) use transfers::{bounding_box, device_arrays, requirements, work};

use crate::check::Rejection;
use crate::code::{Code, Cond, Expr};
use crate::isl;
use crate::scop::ArrayId;

/// Why a SCoP stays on the host.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// A GPU would run it on one thread.
    #[error("no loop is parallel: each carries a dependence, or runs at most once")]
    Sequential,
    /// Its integers might not fit in 64 bits.
    #[error("its bounds or subscripts are too large to compute with")]
    Overflow,
    /// The checker found a fault in the mapping.
    #[error("the checker rejects the mapping: {0}")]
    Rejected(#[from] Rejection),
    /// A tuning's choices are not among the candidates, as the text says.
    #[error("{0}")]
    Stale(String),
    /// An analysis gave up.
    #[error(transparent)]
    Isl(#[from] isl::Error),
}

/// A box of an array. It is empty if a size is 0.
#[derive(Debug, Clone, Default)]
pub struct Window {
    /// Its least subscripts.
    pub origin: Vec<Expr>,
    /// Its sizes.
    pub sizes: Vec<Expr>,
}

/// A box with gaps. It is empty if a size is 0 or less.
#[derive(Debug, Clone)]
pub struct StridedWindow {
    /// Its least subscripts, and how many it has in each dimension.
    pub window: Window,
    /// The distance between those.
    pub steps: Vec<i64>,
}

/// An array's dense, row-major copy on the device. It has the host's subscripts.
#[derive(Debug, Clone)]
pub struct DeviceArray {
    /// One of the SCoP's arrays, or past those a scratch array of the mapper's.
    pub id: ArrayId,
    /// The SCoP's array that has the same type of elements.
    pub like: ArrayId,
    /// Whether it is a scratch array that takes turns with `like`, and so must have its extents.
    pub is_double_buffer: bool,
    /// The allocated sizes, which [`Var::Extent`](crate::code::Var::Extent) stands for. Rows are padded.
    pub extents: Vec<Expr>,
    /// The box around every access to `like`. The run condition must keep it inside the array.
    pub touched: Window,
    /// Whether the SCoP writes to it.
    pub written: bool,
    /// Whether it is a scalar that kernels take as an argument, and so has no device memory.
    pub by_value: bool,
    /// The box that is copied to the device first.
    pub copy_in: Option<Window>,
    /// What is copied back at the end.
    pub copy_out: Code<StridedWindow>,
    /// Whether kernels mark each element that they write, so that only those are copied back.
    pub is_masked: bool,
}

/// `operations` times the product of `extents`, if `runs` holds.
#[derive(Debug, Clone)]
pub struct Work {
    /// Whether the statement runs at all.
    pub runs: Cond,
    /// The operations of one instance.
    pub operations: u32,
    /// The sizes of the box around its domain.
    pub extents: Vec<Expr>,
}

impl DeviceArray {
    /// Its extents, with no padding where that would add more than a quarter to a row. If it
    /// `gains_from_padding`, it keeps that as long as it has few rows.
    pub fn with_short_rows_unpadded(&self, gains_from_padding: bool) -> Vec<Expr> {
        /// Their padding takes at most a MiB.
        const FEW_ROWS: u32 = 1 << 15;
        let mut extents = self.extents.clone();
        let Window { origin, sizes } = &self.touched;
        if let ([outer @ .., padded], Some(origin), Some(size)) =
            (&mut extents[..], origin.last(), sizes.last())
            && !outer.is_empty()
        {
            let end = origin.clone() + size.clone();
            let is_modest = Cond::AtMost(padded.clone() * 4, end.clone() * 5);
            let few = 1 << (FEW_ROWS.ilog2() / outer.len() as u32);
            let is_small = (outer.iter()).map(|extent| Cond::AtMost(extent.clone(), few.into()));
            let is_small = gains_from_padding.then(|| Cond::all(is_small));
            let is_padded = Cond::any(is_small.into_iter().chain([is_modest]));
            *padded = Expr::select(is_padded, padded.clone(), end);
        }
        extents
    }
}

impl Window {
    /// `[first:size]` for each dimension, as in OpenMP.
    pub fn ranges(&self) -> String {
        self.ranges_with(&[])
    }

    fn ranges_with(&self, steps: &[i64]) -> String {
        let range = |dim: usize| {
            let [origin, size] =
                [&self.origin, &self.sizes].map(|all| all[dim].for_large_parameters());
            match steps.get(dim) {
                None | Some(1) => format!("[{origin}:{size}]"),
                Some(step) => format!("[{origin}:{size}:{step}]"),
            }
        };
        (0..self.sizes.len()).map(range).collect()
    }
}

impl StridedWindow {
    pub(crate) fn ranges(&self) -> String {
        self.window.ranges_with(&self.steps)
    }
}
