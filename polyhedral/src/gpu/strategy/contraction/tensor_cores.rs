//! Which contractions tensor cores can do, and the layout of their results.

use crate::analysis::flat::FlatSchedule;
use crate::gpu::partition::Contraction;
use crate::gpu::plan::{Axis, Mma, SQUARE};
use crate::gpu::target::Target;
use crate::scop::{Precision, SumOfProducts};

/// `None` unless each product splits into a part for the row and a part for the column.
pub fn find(schedule: &FlatSchedule, contraction: &Contraction, target: Target) -> Option<Mma> {
    let id = contraction.statement;
    let references = &schedule.statements[&id].references;
    let SumOfProducts { precision, terms } = schedule.scop.statements[id.0].products.as_ref()?;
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
    let shape = *target
        .card
        .mma
        .iter()
        .find(|shape| shape.precision == *precision)?;
    let terms = terms.iter().map(split).collect::<Option<_>>()?;
    target
        .config
        .allows("tensor-cores")
        .then_some(Mma { shape, terms })
}

/// The column and row axes of a tile. A warp has up to `columns` and `rows` of it.
pub fn axes(column: (u32, i64), row: (u32, i64), [columns, rows]: [i64; 2]) -> [Axis; 2] {
    let axis = |(dim, size): (u32, i64), threads: i64, most: i64| {
        let piece = (size / 2).clamp(2 * SQUARE, most);
        Axis {
            dim,
            threads,
            run: SQUARE / threads,
            repeats: piece / SQUARE,
            groups: size / piece,
            start: None,
        }
    };
    [axis(column, 4, columns), axis(row, 8, rows)]
}
