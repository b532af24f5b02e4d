//! A mapped SCoP, as plain data.

use polyacc_cost::{Figures, Formula};

use super::Kernel;
use crate::code::{Code, Cond, Expr, Var};
use crate::gpu::target::Card;
use crate::offload::{DeviceArray, Work};
use crate::scop::ArrayId;
use crate::{Placements, SubscriptBounds};

/// Everything that a code generator needs to run a SCoP on a GPU.
#[derive(Debug, Clone)]
pub struct Program {
    /// The width of the kernels' integers.
    pub width: IndexWidth,
    /// No integer overflows while every parameter is within plus or minus this. The host computes
    /// in 64 bits.
    pub parameter_limit: i64,
    /// What the run condition requires of the parameters, and what is wrong otherwise.
    pub requirements: Vec<(Cond, String)>,
    /// The arrays that kernels use.
    pub arrays: Vec<DeviceArray>,
    /// What kernels must check subscripts from data against.
    pub bounds: SubscriptBounds,
    /// The terms of an estimate of the executed operations.
    pub work: Vec<Work>,
    /// The host's loops around the launches. Each leaf is a position in `kernels`.
    pub host: Code<usize>,
    /// The kernels.
    pub kernels: Vec<Kernel>,
    /// The value of each [`Var::Choice`](crate::code::Var::Choice). Any other would be slower, but as right.
    pub choices: Vec<Formula>,
    /// The time of a call, for those choices.
    pub figures: Figures<Formula>,
    /// The best few mappings for the [sizes](crate::gpu::Config::sizes), if those are known. This is the first.
    pub alternatives: Vec<Alternative>,
    /// The better plans that were given up, and why.
    pub setbacks: Vec<String>,
    /// What runs at once.
    pub placements: Placements,
    /// How it can run where its arrays do not fit on the card.
    pub pieces: Option<Pieces>,
}

/// How the first version of a program runs some iterations of its outer loop at a time.
#[derive(Debug, Clone)]
pub struct Pieces {
    /// The end of those iterations.
    pub rows: Expr,
    /// A piece starts at a multiple of this.
    pub unit: i64,
    /// The arrays of which a piece needs only its own rows. The rest of the SCoP's are only read.
    pub sliced: Vec<ArrayId>,
    /// For each kernel of that version, the axis of its grid that counts rows, and the rows of a block.
    pub(crate) axes: Vec<Option<(usize, i64)>>,
}

/// One way of mapping a SCoP.
#[derive(Debug, Clone)]
pub struct Alternative {
    /// What [`Config::choices`](crate::gpu::Config::choices) must be for it.
    pub choices: Vec<String>,
    /// The estimate for its kernels.
    pub seconds: f64,
}

impl Program {
    /// Limits the grids to the rows between the two [`Var::Piece`]s, if it can run in pieces.
    pub fn limit_to_a_piece(&mut self) {
        let axes = self.pieces.iter().flat_map(|pieces| &pieces.axes);
        for (kernel, &axis) in self.kernels.iter_mut().zip(axes) {
            if let Some((position, rows)) = axis {
                let [first, end] = [0, 1].map(|end| Expr::from(Var::Piece(end)));
                let axis = &mut kernel.grid[position];
                axis.first = Expr::greatest([axis.first.clone(), first.floor_div(rows)]);
                axis.last = Expr::least([axis.last.clone(), (end + -1).floor_div(rows)]);
            }
        }
    }

    /// The most elements that `array` may have. Beyond [`IndexWidth::NARROW_ELEMENTS`] its offsets are
    /// computed in 64 bits, also from narrow subscripts.
    pub fn element_limit(&self, array: ArrayId) -> i64 {
        let extents = self
            .arrays
            .iter()
            .find(|each| each.id == array)
            .map_or(&[][..], |found| &found.extents);
        let size = extents
            .iter()
            .try_fold(1i64, |size, extent| size.checked_mul(extent.as_constant()?));
        let is_small =
            extents.len() < 2 || size.is_some_and(|size| size <= IndexWidth::NARROW_ELEMENTS);
        if self.width == IndexWidth::Narrow && is_small {
            IndexWidth::NARROW_ELEMENTS
        } else {
            IndexWidth::WIDE_ELEMENTS
        }
    }

    /// Whether `card` has the instructions and the shared memory that its kernels use.
    pub fn runs_on(&self, card: &Card) -> bool {
        self.kernels.iter().all(|kernel| kernel.runs_on(card))
    }

    /// Those of a kernel's arrays whose masks it takes, in order.
    pub fn masks(&self, kernel: &Kernel) -> Vec<ArrayId> {
        let masked = self.arrays.iter().filter(|array| array.is_masked);
        let written = masked.filter(|array| kernel.arrays.contains(&(array.id, true)));
        written.map(|array| array.id).collect()
    }

    /// The SCoP's array that has the same type of elements as `array`.
    pub fn element_of(&self, array: ArrayId) -> ArrayId {
        let found = self.arrays.iter().find(|each| each.id == array);
        found.map_or(array, |found| found.like)
    }
}

/// The width of a kernel's counters and subscripts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IndexWidth {
    /// 32 bits.
    Narrow,
    /// 64 bits.
    Wide,
}

impl IndexWidth {
    /// An offset plus or minus this much still fits, so a constant may be split off it.
    pub const SLACK: i64 = 1 << 16;

    /// The most elements whose offsets have 32 bits.
    pub const NARROW_ELEMENTS: i64 = i32::MAX as i64 - Self::SLACK;
    /// The most elements that any device array may have.
    pub const WIDE_ELEMENTS: i64 = 1 << 59;
}
