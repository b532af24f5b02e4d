//! Which contractions tensor cores can do, and the layout of their results.

use crate::analysis::flat::FlatSchedule;
use crate::gpu::partition::Contraction;
use crate::gpu::plan::{Axis, Mma, SQUARE, Side};
use crate::gpu::target::Target;
use crate::scop::{Factor, SumOfProducts};

/// `None` unless each product splits into a part for the row and a part for the column.
pub fn find(schedule: &FlatSchedule, contraction: &Contraction, target: Target) -> Option<Mma> {
    let id = contraction.statement;
    let references = &schedule.statements[&id].references;
    let SumOfProducts { precision, terms } = schedule.scop.statements[id.0].products.as_ref()?;
    let depends = |factor: &Factor, dim| {
        let mut accesses = factor.accesses.iter();
        accesses.any(|&access| references[access].element.depends_on(dim))
    };
    let split = |factors: &Vec<Factor>| {
        let mut sides = [Side::default(), Side::default()];
        for (index, factor) in factors.iter().enumerate() {
            let [column, row, step] = [contraction.column, contraction.row, contraction.step]
                .map(|dim| depends(factor, dim));
            if column && row {
                return None;
            }
            let side = &mut sides[usize::from(row)];
            side.factors.push(index);
            side.stored = (factor.is_stored && (column || row) && step)
                .then(|| references[factor.accesses[0]].element.clone());
        }
        (sides.iter().all(|side| !side.factors.is_empty())).then_some(sides)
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
