//! What a SCoP needs on the device: array extents, copies, and enough work to be worth them.

use std::collections::BTreeSet;

use super::{DeviceArray, Window, Work, copy_out};
use crate::analysis::arrays::{Arrays, Scratch};
use crate::analysis::dependences::flow;
use crate::code::{Cond, Expr, Var, from_isl};
use crate::isl::{Budget, Dim, Error, Map, Result, Set};
use crate::scop::{Access, ArrayId, Assumption, Scop, Statement, Storage};

/// What the rows of a device array are padded to: a sector of a GPU's memory.
pub const ROW_ALIGNMENT: i64 = 32;

/// The device's side of each of `ids`.
pub(crate) fn device_arrays(
    arrays: &Arrays,
    ids: BTreeSet<ArrayId>,
    budget: Budget,
) -> Result<Vec<DeviceArray>> {
    let scop = arrays.scop;
    let live_in = budget.for_all_of(scop).spend("transfers", || {
        let is_on_host =
            |access: &Access| scop.arrays[access.array.0].storage != Storage::Temporary;
        let reads = flow(scop, is_on_host)?.live_in.maps()?;
        reads.iter().map(Map::range).collect::<Result<Vec<_>>>()
    })?;
    ids.into_iter()
        .map(|id| device_array(arrays, &live_in, id, budget))
        .collect()
}

/// `live_in` is `{ Array[a] }`: the elements whose values from before the SCoP may be read.
fn device_array(
    arrays: &Arrays,
    live_in: &[Set],
    id: ArrayId,
    budget: Budget,
) -> Result<DeviceArray> {
    if let Some(scratch) = arrays.scratch(id) {
        return budget.spend("transfers", || scratch_array(arrays, id, scratch));
    }
    let (mut array, written) = budget.spend("transfers", || source_array(arrays, live_in, id))?;
    if let Some(written) = written.filter(|_| arrays.scop.arrays[id.0].storage == Storage::Live) {
        (array.copy_out, array.is_masked) = copy_out::copies(arrays, id, &written, budget)?;
    }
    Ok(array)
}

fn scratch_array(arrays: &Arrays, id: ArrayId, scratch: Scratch) -> Result<DeviceArray> {
    let Scratch {
        like,
        extents,
        is_double_buffer,
    } = scratch;
    // It borrows subscripts from `like`, which may itself live in registers and go unchecked.
    let (touched, sizes) = allocation(arrays, like)?;
    let sizes = (0..).map(|dim| Var::Extent(like, dim)).zip(sizes).collect();
    let extents = extents.iter().map(|extent| extent.substitute(&sizes));
    Ok(DeviceArray {
        id,
        like,
        extents: with_padded_rows(extents.collect(), arrays, id),
        is_double_buffer,
        touched,
        written: true,
        by_value: false,
        copy_in: None,
        copy_out: Vec::new(),
        is_masked: false,
    })
}

/// `{ Array[a] }`
fn touched(scop: &Scop, id: ArrayId) -> Result<Set> {
    let name = &scop.arrays[id.0].name;
    let unused = || Error::Failed(format!("`{name}` is accessed but has no elements"));
    scop.elements(|access| access.array == id)?
        .ok_or_else(unused)
}

/// The box around every access to one of the SCoP's arrays, and the extents that hold it.
fn allocation(arrays: &Arrays, id: ArrayId) -> Result<(Window, Vec<Expr>)> {
    let window = bounding_box(arrays.scop, &touched(arrays.scop, id)?)?;
    let ends = window.origin.iter().zip(&window.sizes);
    let ends = ends
        .map(|(origin, size)| origin.clone() + size.clone())
        .collect();
    Ok((window, with_padded_rows(ends, arrays, id)))
}

/// Whole sectors, so that every row is aligned for the widest load.
fn with_padded_rows(mut extents: Vec<Expr>, arrays: &Arrays, id: ArrayId) -> Vec<Expr> {
    if let Some(row) = extents.last_mut().filter(|_| !arrays.has_short_rows(id)) {
        let unit = (ROW_ALIGNMENT / arrays.element_bytes(id)).max(1);
        *row = (row.clone() + (unit - 1)).floor_div(unit) * unit;
    }
    extents
}

/// The array with nothing to copy out yet, and the `{ Array[a] }` that may be written.
fn source_array(
    arrays: &Arrays,
    live_in: &[Set],
    id: ArrayId,
) -> Result<(DeviceArray, Option<Set>)> {
    let scop = arrays.scop;
    let array = &scop.arrays[id.0];
    let touched = touched(scop, id)?;
    let written = scop.elements(|access| access.array == id && access.kind.writes())?;

    let by_value = arrays.is_value(id);
    let mut needed = Vec::new();
    if array.storage != Storage::Temporary && !by_value {
        let own = |elements: &&Set| {
            elements
                .name()
                .is_ok_and(|name| name.as_ref() == Some(&array.name))
        };
        needed.extend(live_in.iter().filter(own).cloned().map(Ok));
    }
    let copy_in = match Set::union_of(needed)? {
        Some(needed) if !needed.is_empty()? => {
            // The exact set of a solver's inputs can have many pieces, and mostly the same box.
            let simple = needed.pieces()?.len() <= touched.pieces()?.len();
            Some(bounding_box(scop, if simple { &needed } else { &touched })?)
        }
        _ => None,
    };

    let (window, extents) = allocation(arrays, id)?;
    let array = DeviceArray {
        id,
        like: id,
        is_double_buffer: false,
        extents,
        written: written.is_some(),
        by_value,
        copy_in,
        copy_out: Vec::new(),
        is_masked: false,
        touched: window,
    };
    Ok((array, written))
}

/// Bounds each convex piece alone and leaves the union to run time, since the exact parametric
/// bounds of a union have a case for every combination of its pieces.
pub(crate) fn bounding_box(scop: &Scop, elements: &Set) -> Result<Window> {
    let mut pieces = Vec::new();
    for piece in elements.pieces()? {
        if !piece.is_empty()? {
            pieces.push((from_isl::condition(&piece.params()?, &scop.context)?, piece));
        }
    }
    let mut window = Window {
        origin: Vec::new(),
        sizes: Vec::new(),
    };
    for dim in 0..elements.dim(Dim::Set)? {
        let mut bounds = Vec::new();
        for (exists, piece) in &pieces {
            bounds.push((exists, from_isl::bounds(piece, dim)?));
        }
        let end = Expr::greatest(bounds.iter().map(|&(exists, (_, ref high))| {
            Expr::select(exists.clone(), high.clone() + 1, 0.into())
        }));
        // An empty piece must not lower the origin.
        let absent = if bounds.len() == 1 {
            0.into()
        } else {
            end.clone()
        };
        let origin = Expr::least(bounds.iter().map(|&(exists, (ref low, _))| {
            Expr::select(exists.clone(), low.clone(), absent.clone())
        }));
        window.sizes.push(&end - &origin);
        window.origin.push(origin);
    }
    Ok(window)
}

pub(crate) fn work(scop: &Scop, budget: Budget) -> Result<Vec<Work>> {
    let mut all = Vec::new();
    for statement in &scop.statements {
        if !statement.never_runs()? {
            all.push(budget.spend("work", || work_of(scop, statement))?);
        }
    }
    Ok(all)
}

fn work_of(scop: &Scop, statement: &Statement) -> Result<Work> {
    let domain = statement.domain.rough_hull()?;
    let extent = |dim| from_isl::bounds(&domain, dim).map(|(low, high)| &high - &low + 1);
    Ok(Work {
        runs: from_isl::condition(&domain.params()?, &scop.context)?,
        operations: statement.operations,
        extents: (0..statement.depth()?).map(extent).collect::<Result<_>>()?,
    })
}

/// For each assumption, the condition under which it holds, and what is wrong otherwise.
pub(crate) fn requirements(scop: &Scop, budget: Budget) -> Result<Vec<(Cond, String)>> {
    let each = scop.assumptions.iter().map(|each| requirement(scop, each));
    budget.spend("assumptions", || each.collect())
}

fn requirement(scop: &Scop, assumption: &Assumption) -> Result<(Cond, String)> {
    let broken = from_isl::condition(&assumption.forbidden.params()?, &scop.context)?;
    let holds = Cond::Equal(Expr::select(broken, 1.into(), 0.into()), 0.into());
    Ok((holds, assumption.reason.clone()))
}
