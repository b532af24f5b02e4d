//! Contractions on tensor cores: which ones can be, and which lane holds which element.
//!
//! In every `mma.sync`, lane `4g + t` has the results of row `g` (and `g + 8`) in columns `2t` and
//! `2t + 1`. For f64 it has the left operand of those rows, and the right operand of column `g`,
//! both at step `t`. Operands of 16 bits come by `ldmatrix`, which lays them out itself.

use super::contraction::Contraction;
use super::program::MmaShape;
use super::shape::{Axis, Shape, Span, WARP};
use super::shared::Tile;
use super::timeline::Timeline;
use super::tuning::Strategy;
use crate::code::{Bindings, Expr, Var};
use crate::scop::{Precision, SumOfProducts};

/// The side of the squares that fragments are made of.
pub(super) const SQUARE: i64 = 8;

pub(super) struct Mma {
    pub(super) shape: MmaShape,
    /// For each product, the factors that make the operand of each axis: the right, then the left.
    pub(super) terms: Vec<[Vec<usize>; 2]>,
}

impl Mma {
    /// `None` unless each product splits into a part for the row and a part for the column.
    pub(super) fn find(
        timeline: &Timeline,
        contraction: &Contraction,
        commutes: bool,
    ) -> Option<Self> {
        let (card, id) = (timeline.target.card, contraction.statement);
        let references = &timeline.statements[&id].references;
        let SumOfProducts { precision, terms } =
            timeline.scop.statements[id.0].products.as_ref()?;
        let depends = |accesses: &[usize], dim| {
            accesses
                .iter()
                .any(|&access| references[access].element.depends_on(dim))
        };
        let split = |factors: &Vec<Vec<usize>>| {
            let mut sides = [Vec::new(), Vec::new()];
            for (index, accesses) in factors.iter().enumerate() {
                let [column, row] =
                    [contraction.column, contraction.row].map(|dim| depends(accesses, dim));
                // `ldmatrix` reads a tile of two dimensions.
                let is_tiled = column != row && depends(accesses, contraction.step);
                if column && row || *precision != Precision::Double && !is_tiled {
                    return None;
                }
                sides[usize::from(row)].push(index);
            }
            sides.iter().all(|side| !side.is_empty()).then_some(sides)
        };
        let (rows, steps) = match precision {
            Precision::Double => (card.double_mma_rows, 4),
            Precision::Half | Precision::Brain => (16, 16),
        };
        let terms = terms.iter().map(split).collect::<Option<_>>()?;
        (card.is_ampere && commutes && timeline.target.allows(Strategy::TensorCores)).then_some(
            Self {
                shape: MmaShape {
                    precision: *precision,
                    rows,
                    steps,
                },
                terms,
            },
        )
    }

    /// The steps that a shared tile may have: the best, and the fewest.
    pub(super) fn steps(&self) -> [i64; 2] {
        if self.shape.precision == Precision::Double {
            [16, 8]
        } else {
            [32, 16]
        }
    }

    /// The time of the first operand that a lane reads from `tile`, and how many it reads at once.
    pub(super) fn first_read(
        &self,
        shape: &Shape,
        axis: usize,
        step: Span,
        tile: &Tile,
    ) -> (Bindings, i64) {
        let corner = Corner::of_warp(shape, axis, step);
        match self.shape.precision {
            Precision::Double => (corner.double(), 1),
            Precision::Half | Precision::Brain => (corner.matrix_row(axis, tile), SQUARE),
        }
    }
}

/// The column and row axes of a tile. A warp has up to 32 columns and 64 rows of it.
pub(super) fn axes(column: (u32, i64), row: (u32, i64)) -> [Axis; 2] {
    let axis = |(dim, size): (u32, i64), threads: i64, most: i64| {
        let piece = (size / 2).clamp(2 * SQUARE, most);
        Axis {
            dim,
            threads,
            run: SQUARE / threads,
            repeats: piece / SQUARE,
            groups: size / piece,
        }
    };
    [axis(column, 4, 32), axis(row, 8, 64)]
}

/// The first point and step of a fragment of one operand.
#[derive(Clone)]
pub(super) struct Corner {
    /// Each is a dimension of time with its value.
    point: (u32, Expr),
    step: (u32, Expr),
}

impl Corner {
    /// That of the warp's first fragment along an axis, in the current tile.
    pub(super) fn of_warp(shape: &Shape, axis: usize, step: Span) -> Self {
        let span = shape.axes[axis].span();
        Self {
            point: (span.dim, span.origin() + shape.group_offset(axis)),
            step: (step.dim, step.origin()),
        }
    }

    pub(super) fn moved(&self, points: impl Into<Expr>, steps: impl Into<Expr>) -> Self {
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
    pub(super) fn double(&self) -> Bindings {
        let thread = Expr::from(Var::Thread);
        self.moved(thread.floor_div(4).modulo(SQUARE), thread.modulo(4))
            .time()
    }

    /// The row that the lane names to `ldmatrix`, for 16 points and 16 steps. The left operand takes
    /// its four squares points first, and the right one steps first.
    pub(super) fn matrix_row(&self, axis: usize, tile: &Tile) -> Bindings {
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
