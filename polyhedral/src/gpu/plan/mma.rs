//! The fragments of tensor cores: which lane holds which element.
//!
//! In every `mma.sync`, lane `4g + t` has the results of row `g` (and `g + 8`) in columns `2t` and
//! `2t + 1`. Each register of an operand is for one of those rows, or for column `g`, and has the `t`-th
//! quarter of some steps: one step of f64 or TF32, or four bytes of narrower elements. Where those are in shared
//! memory as they stand, `ldmatrix` fetches four registers at once.

use super::{OperandTile, ThreadLayout};
use crate::analysis::flat::Tiling;
use crate::analysis::reference::Element;
use crate::code::{Bindings, Expr, Var};
use crate::gpu::target::{MmaShape, VECTOR_BYTES, WARP};
use crate::scop::Precision;

/// The side of the squares that fragments are made of.
pub const SQUARE: i64 = 8;

#[derive(Clone)]
pub struct Mma {
    pub shape: MmaShape,
    /// For each product, the operand of each axis: the right, then the left.
    pub terms: Vec<[Side; 2]>,
}

/// One operand of a product.
#[derive(Clone, Default)]
pub struct Side {
    /// The factors that make it.
    pub factors: Vec<usize>,
    /// The element that it is, if it is a matrix in memory.
    pub stored: Option<Element>,
}

impl Mma {
    /// The steps that share a register.
    pub fn packed(&self) -> i64 {
        (4 / self.shape.precision.bytes()).max(1)
    }

    /// Whether `ldmatrix` fetches an operand of `axis` from `tile`. It cannot transpose bytes.
    pub fn loads_matrices(&self, axis: usize, step: u32, tile: &OperandTile) -> bool {
        let is_held = |term: &[Side; 2]| term[axis].stored.as_ref() == Some(&tile.element);
        self.terms.iter().any(is_held)
            && match self.shape.precision {
                Precision::Double | Precision::Single => false,
                Precision::Half | Precision::Brain => true,
                Precision::Byte => tile.fastest() == step,
            }
    }

    /// The time of the first operand that a lane reads from `tile`, and how many it reads at once.
    pub fn first_read(
        &self,
        layout: &ThreadLayout,
        axis: usize,
        step: Tiling,
        tile: &OperandTile,
    ) -> (Bindings, i64) {
        let (corner, row) = (
            Corner::of_warp(layout, axis, step),
            VECTOR_BYTES / self.shape.precision.bytes().min(2),
        );
        match self.loads_matrices(axis, step.dim, tile) {
            true => (corner.matrix_row(axis, tile, row), row),
            false => (corner.of_lane(self.packed()), 1),
        }
    }
}

/// The first point and step of a fragment of one operand.
#[derive(Clone)]
pub struct Corner {
    /// Each is a dimension of time with its value.
    point: (u32, Expr),
    step: (u32, Expr),
}

impl Corner {
    /// That of the warp's first fragment along an axis, in the current tile.
    pub fn of_warp(layout: &ThreadLayout, axis: usize, step: Tiling) -> Self {
        let own = &layout.axes[axis];
        Self {
            point: (own.dim, own.origin() + layout.group_offset(axis)),
            step: (step.dim, step.origin()),
        }
    }

    pub fn moved(&self, points: impl Into<Expr>, steps: impl Into<Expr>) -> Self {
        Self {
            point: (self.point.0, self.point.1.clone() + points),
            step: (self.step.0, self.step.1.clone() + steps),
        }
    }

    fn time(self) -> Bindings {
        [self.point, self.step]
            .map(|(dim, value)| (Var::Time(dim), value))
            .into()
    }

    /// The first element of the lane's register, in a fragment of 8 points whose registers have `packed` steps.
    pub fn of_lane(&self, packed: i64) -> Bindings {
        let thread = Expr::from(Var::Thread);
        self.moved(
            thread.floor_div(4).modulo(SQUARE),
            thread.modulo(4) * packed,
        )
        .time()
    }

    /// The corners of the four fragments of 16 points and twice `steps`, in the order of their registers.
    /// The left operand takes them points first, and the right one steps first.
    pub fn quarters(&self, axis: usize, steps: i64) -> [Self; 4] {
        [0, 1, 2, 3].map(|number| {
            let (first, second) = (number % 2, number / 2);
            match axis {
                0 => self.moved(second * SQUARE, first * steps),
                _ => self.moved(first * SQUARE, second * steps),
            }
        })
    }

    /// The row that the lane names to `ldmatrix`, for those quarters.
    pub fn matrix_row(&self, axis: usize, tile: &OperandTile, steps: i64) -> Bindings {
        let thread = Expr::from(Var::Thread);
        let mut halves = [SQUARE, WARP / 2].map(|lanes| thread.floor_div(lanes).modulo(2));
        if axis == 0 {
            halves.reverse();
        }
        let mut offsets = [halves[0].clone() * SQUARE, halves[1].clone() * steps];
        let across = &mut offsets[usize::from(tile.fastest() != self.step.0)];
        *across = across.clone() + thread.modulo(SQUARE);
        let [points, steps] = offsets;
        self.moved(points, steps).time()
    }
}
