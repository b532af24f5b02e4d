//! Whether a program can run some rows at a time, where its arrays do not fit on the card.
//!
//! An array is *sliced* if each access has its statement's outer counter as its first subscript. If all
//! written arrays are, no dependence joins two rows, and the blocks of some rows can run by themselves.

use std::collections::BTreeSet;

use super::launches::Launch;
use crate::analysis::all;
use crate::code::{Bindings, Cond, Expr, Node, Var};
use crate::gpu::codegen::Pieces;
use crate::gpu::plan::KernelPlan;
use crate::isl::{Dim, Result};
use crate::offload::{DeviceArray, ROW_ALIGNMENT};
use crate::scop::{ArrayId, Scop};

/// Arrays that are known to be smaller are not worth an argument for the first block.
const LEAST_ELEMENTS: i64 = 1 << 17;

/// The axis of the grid that counts tiles of every statement's outer loop, and the rows of one.
pub fn row_axis(plan: &KernelPlan) -> Option<(usize, i64)> {
    let outer = |id| plan.schedule.statements[id].iterators.first();
    let is_outer =
        |dim| (plan.statements.iter()).all(|id| outer(id) == Some(&Var::Time(dim).into()));
    let tiling = plan.tilings.iter().find(|tiling| is_outer(tiling.dim))?;
    let var = Var::Tile(tiling.dim);
    // Blocks that go in groups of rows work out their tile from two axes, which start at 0.
    let tile = match plan.steps.first() {
        Some(Node::Let(own, tile)) if *own == var => tile.clone(),
        _ => var.into(),
    };
    let strides = (plan.grid.iter().enumerate())
        .filter_map(|(position, axis)| Some((tile.stride(axis.var)?, position)));
    let (tiles, position) = strides.max().filter(|&(tiles, _)| tiles > 0)?;
    let at_zero = Bindings::from_iter(plan.grid.iter().map(|axis| (axis.var, 0.into())));
    (tile.substitute(&at_zero) == 0.into()).then_some((position, tiles * tiling.size))
}

/// Only the first version of each site need suit, since it is the one for large sizes.
pub fn pieces(scop: &Scop, launches: &[Launch], arrays: &[DeviceArray]) -> Result<Option<Pieces>> {
    let is_first = |launch: &Launch| {
        let picked = Cond::all(launch.picked.clone());
        let choices = picked.operands().into_iter().flat_map(Expr::variables);
        let zeros = Bindings::from_iter(choices.map(|var| (var, 0.into())));
        picked.substitute(&zeros).known() == Some(true)
    };
    let (mut axes, mut unit, mut addressed) = (Vec::new(), ROW_ALIGNMENT, BTreeSet::new());
    for launch in launches {
        let axis = launch.row_axis.filter(|_| is_first(launch));
        match axis {
            Some((_, rows)) => {
                unit = (1..)
                    .map(|times| times * unit)
                    .find(|all| all % rows == 0)
                    .unwrap_or(unit)
            }
            None if is_first(launch) => return Ok(None),
            None => {}
        }
        addressed.extend(
            axis.iter()
                .flat_map(|_| &launch.kernel.arrays)
                .map(|&(id, _)| id),
        );
        axes.push(axis);
    }
    let (mut sliced, mut elements) = (Vec::new(), Some(0));
    for array in arrays {
        if array.id.0 >= scop.arrays.len() {
            match addressed.contains(&array.id) {
                true => return Ok(None),
                false => continue,
            }
        }
        if is_sliced(scop, array.id)? {
            sliced.push(array);
            let own = (array.extents.iter())
                .try_fold(1i64, |size, extent| size.checked_mul(extent.as_constant()?));
            elements = elements
                .zip(own)
                .and_then(|(all, own): (i64, _)| all.checked_add(own));
        } else if array.written {
            return Ok(None);
        }
    }
    let end =
        |array: &&DeviceArray| array.touched.origin[0].clone() + array.touched.sizes[0].clone();
    Ok(elements
        .is_none_or(|all| all >= LEAST_ELEMENTS)
        .then(|| Pieces {
            rows: Expr::greatest(sliced.iter().map(end)),
            unit,
            sliced: sliced.iter().map(|array| array.id).collect(),
            axes,
        }))
}

fn is_sliced(scop: &Scop, array: ArrayId) -> Result<bool> {
    let rank = scop.arrays[array.0].rank;
    let accesses = (scop.statements.iter()).flat_map(|statement| {
        statement
            .accesses
            .iter()
            .map(move |access| (statement, access))
    });
    all(
        accesses.filter(|(_, access)| access.array == array),
        |(statement, access)| {
            if rank == 0 || statement.depth()? == 0 {
                return statement.never_runs();
            }
            let rows = statement
                .touches(access)?
                .project_out(Dim::Out, 1, rank - 1)?;
            rows.reset_tuple_id(Dim::Out)?
                .is_subset(&statement.function(&["i0".into()])?)
        },
    )
}
