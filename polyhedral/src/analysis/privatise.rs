//! Which expanded temporaries should never exist in full.

use crate::isl::Result;
use crate::scop::{Array, ArrayId, Scop};

/// Stands in for a size that is not known.
const TYPICAL_EXTENT: f64 = 1024.0;
/// The elements that a thread can well keep to itself.
const SMALL: f64 = 32.0;
/// How much larger than the largest of the source's arrays a temporary may get.
const MAX_GROWTH: f64 = 4.0;

/// The temporaries whose cells should each stay within one thread: those that are small enough to be
/// private arrays, and those whose cells together would dwarf the source's arrays.
pub(crate) fn private_temporaries(scop: &Scop) -> Result<Vec<ArrayId>> {
    let all = (0..scop.arrays.len()).map(ArrayId);
    let (expanded, original): (Vec<_>, Vec<_>) = all.partition(|id| scop.arrays[id.0].cells > 0);
    if expanded.is_empty() {
        return Ok(expanded);
    }
    let mut largest = TYPICAL_EXTENT;
    for id in original {
        largest = largest.max(volume(scop, id, 0)?);
    }
    let mut private = Vec::new();
    for id in expanded {
        let Array { rank, cells, .. } = scop.arrays[id.0];
        let is_small_array = rank > cells && volume(scop, id, cells)? <= SMALL;
        if is_small_array || volume(scop, id, 0)? > MAX_GROWTH * largest {
            private.push(id);
        }
    }
    Ok(private)
}

/// An estimate of the touched elements, counting the dimensions from `first` on.
fn volume(scop: &Scop, array: ArrayId, first: u32) -> Result<f64> {
    let Some(elements) = scop.elements(|access| access.array == array)? else {
        return Ok(0.0);
    };
    (first..scop.arrays[array.0].rank).try_fold(1.0, |volume, dim| {
        let extent = elements.static_extent(dim)?;
        Ok(volume * extent.map_or(TYPICAL_EXTENT, |extent| extent as f64))
    })
}
