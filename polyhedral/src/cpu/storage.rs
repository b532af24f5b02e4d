//! Where elements live: in the host's arrays, in temporaries, or in a thread's own small buffers.

use std::collections::BTreeMap;

use super::plan::Part;
use crate::code::Address;
use crate::code::Expr;
use crate::isl::{Dim, Map, Result, Set};
use crate::offload::{DeviceArray, Window, bounding_box};
use crate::scop::{ArrayId, Scop, Storage};

/// The most that one buffer may take of a thread's stack.
const MAX_LOCAL_BYTES: i64 = 4096;

#[derive(Default)]
pub(super) struct Layout {
    pub(super) arrays: Vec<DeviceArray>,
    pub(super) locals: Vec<(ArrayId, i64)>,
    /// For the temporaries that are among `locals`, their position, and the least value and extent
    /// of each subscript that is not a cell's.
    contracted: BTreeMap<ArrayId, (usize, Vec<(i64, i64)>)>,
}

impl Layout {
    /// No cell on a thread's stack may be shared by a pair of parts that is `apart`.
    pub(super) fn add(
        &mut self,
        scop: &Scop,
        parts: &[Part],
        apart: &[[usize; 2]],
        id: ArrayId,
    ) -> Result<()> {
        let Some(elements) = scop.elements(|access| access.array == id)? else {
            return Ok(());
        };
        if let Some(ranges) = small_cell(scop, id, &elements)?
            && has_one_live_cell(scop, parts, apart, id)?
        {
            let length = ranges.iter().map(|(_, extent)| extent).product();
            self.contracted.insert(id, (self.locals.len(), ranges));
            self.locals.push((id, length));
            return Ok(());
        }
        let written = scop.elements(|access| access.array == id && access.kind.writes())?;
        self.push(id, id, bounding_box(scop, &elements)?, written.is_some());
        Ok(())
    }

    /// A new array of `length` elements like those of `like`.
    pub(super) fn scratch(&mut self, scop: &Scop, like: ArrayId, length: i64) -> ArrayId {
        let id = ArrayId(scop.arrays.len() + self.arrays.len());
        let touched = Window {
            origin: vec![0.into()],
            sizes: vec![length.into()],
        };
        self.push(id, like, touched, true);
        id
    }

    fn push(&mut self, id: ArrayId, like: ArrayId, touched: Window, written: bool) {
        self.arrays.push(DeviceArray {
            id,
            like,
            is_double_buffer: false,
            extents: Vec::new(),
            touched,
            written,
            by_value: false,
            copy_in: None,
            copy_out: Vec::new(),
            is_masked: false,
        });
    }

    pub(super) fn address(&self, array: ArrayId, subscripts: Vec<Expr>) -> Address {
        let Some((local, ranges)) = self.contracted.get(&array) else {
            return Address::Global(array, subscripts);
        };
        let own = subscripts[subscripts.len() - ranges.len()..]
            .iter()
            .zip(ranges);
        let offset = own.fold(Expr::from(0), |offset, (subscript, &(low, extent))| {
            offset * extent + subscript.clone() + -low
        });
        Address::Local(*local, offset)
    }
}

/// The least value and extent of each subscript within a cell of a temporary, if a cell is small.
fn small_cell(scop: &Scop, id: ArrayId, elements: &Set) -> Result<Option<Vec<(i64, i64)>>> {
    let array = &scop.arrays[id.0];
    if array.storage != Storage::Temporary {
        return Ok(None);
    }
    let (mut ranges, mut bytes) = (Vec::new(), i64::from(array.element_bytes));
    for dim in array.cells..array.rank {
        let Some((low, high)) = elements.static_range(dim)? else {
            return Ok(None);
        };
        ranges.push((low, high - low + 1));
        bytes = bytes.saturating_mul(high - low + 1);
    }
    Ok((bytes <= MAX_LOCAL_BYTES).then_some(ranges))
}

/// Whether there are outer loops such that each cell is used in one of their iterations alone, each
/// iteration uses one cell, and one thread runs it from start to end.
fn has_one_live_cell(
    scop: &Scop,
    parts: &[Part],
    apart: &[[usize; 2]],
    id: ArrayId,
) -> Result<bool> {
    let array = &scop.arrays[id.0];
    let (mut uses, mut least, mut most) = (Vec::new(), 0, u32::MAX);
    let mut cells = vec![Vec::new(); parts.len()];
    for (part, own) in parts.iter().zip(&mut cells) {
        let accesses = &scop.statements[part.statement.0].accesses;
        for access in accesses.iter().filter(|access| access.array == id) {
            let cell =
                access
                    .function
                    .project_out(Dim::Out, array.cells, array.rank - array.cells)?;
            let used = part.time.reverse()?.apply_range(&cell)?;
            own.push(used.range()?);
            uses.push(used.wrap());
            least = least.max(part.fork().map_or(0, |dim| dim + 1));
            let jammed = part.axes().find(|(_, axis)| axis.unroll > 1);
            most = most.min(jammed.map_or(part.time.dim(Dim::Out)?, |(dim, _)| dim));
        }
    }
    for &[one, other] in apart {
        for own in &cells[one] {
            for foreign in &cells[other] {
                if !own.intersect(foreign)?.is_empty()? {
                    return Ok(false);
                }
            }
        }
    }
    let Some(uses) = Set::union_of(uses)? else {
        return Ok(false);
    };
    let uses: Map = uses.unwrap()?;
    let dims = uses.dim(Dim::In)?;
    for depth in least..=most {
        let outer = uses.project_out(Dim::In, depth, dims - depth)?;
        if !outer.is_injective()? {
            break;
        }
        if outer.is_single_valued()? {
            return Ok(true);
        }
    }
    Ok(false)
}
