//! The fragments of tensor cores: which lane holds which element.
//!
//! In every `mma.sync`, lane `4g + t` has the results of row `g` (and `g + 8`) in columns `2t` and
//! `2t + 1`. For f64 it has the left operand of those rows, and the right operand of column `g`,
//! both at step `t`. Operands of 16 bits come by `ldmatrix`, which lays them out itself.

use super::{OperandTile, ThreadLayout};
use crate::analysis::flat::Tiling;
use crate::code::{Bindings, Expr, Var};
use crate::gpu::target::{MmaShape, WARP};
use crate::scop::Precision;

/// The side of the squares that fragments are made of.
pub const SQUARE: i64 = 8;

#[derive(Clone)]
pub struct Mma {
    pub shape: MmaShape,
    /// For each product, the factors that make the operand of each axis: the right, then the left.
    pub terms: Vec<[Vec<usize>; 2]>,
}

impl Mma {
    /// The time of the first operand that a lane reads from `tile`, and how many it reads at once.
    pub fn first_read(
        &self,
        layout: &ThreadLayout,
        axis: usize,
        step: Tiling,
        tile: &OperandTile,
    ) -> (Bindings, i64) {
        let corner = Corner::of_warp(layout, axis, step);
        match self.shape.precision {
            Precision::Double => (corner.double(), 1),
            Precision::Half | Precision::Brain => (corner.matrix_row(axis, tile), SQUARE),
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
        let tiling = layout.axes[axis].tiling();
        Self {
            point: (tiling.dim, tiling.origin() + layout.group_offset(axis)),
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

    /// The lane's element of an 8 x 4 fragment of f64.
    pub fn double(&self) -> Bindings {
        let thread = Expr::from(Var::Thread);
        self.moved(thread.floor_div(4).modulo(SQUARE), thread.modulo(4))
            .time()
    }

    /// The row that the lane names to `ldmatrix`, for 16 points and 16 steps. The left operand takes
    /// its four squares points first, and the right one steps first.
    pub fn matrix_row(&self, axis: usize, tile: &OperandTile) -> Bindings {
        let thread = Expr::from(Var::Thread);
        let half = |lanes: i64| thread.floor_div(lanes).modulo(2) * SQUARE;
        let (mut points, mut steps) = (half(SQUARE), half(WARP / 2));
        if axis == 0 {
            (points, steps) = (steps, points);
        }
        let across = if tile.fastest() == self.step.0 {
            &mut points
        } else {
            &mut steps
        };
        *across = across.clone() + thread.modulo(SQUARE);
        self.moved(points, steps).time()
    }
}
