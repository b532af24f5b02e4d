//! Keeps copies in within the program's own objects.
//!
//! A pointer has no size, and the box around a stencil's reads has corners that the source never touches.

use std::cell::Cell;
use std::ops::Range;

use crate::abi::{Axis, Bound};
use crate::layout::HostBox;
use crate::section::{contains, overlap};

thread_local! {
    static BOUNDS: Cell<&'static [Bound]> = const { Cell::new(&[]) };
}

pub(crate) fn set(bounds: &'static [Bound]) {
    BOUNDS.set(bounds);
}

fn near(hull: &Range<u64>) -> impl Iterator<Item = &'static Bound> {
    BOUNDS
        .get()
        .iter()
        .filter(|own| overlap(&(own.r#box[0]..own.r#box[1]), hull))
}

/// Whether [`clip`] would keep all that the source reads within `hull`, of the array at `address`.
pub(crate) fn may_touch(address: u64, hull: &Range<u64>) -> bool {
    let is_known = near(hull).any(|own| own.r#box[0] == address);
    let is_whole = |own: &Bound| own.is_partial == 0 || is_known && own.r#box[0] != address;
    near(hull).all(is_whole)
        || near(hull).any(|own| contains(&(own.readable[0]..own.readable[1]), hull))
}

/// The axes of boxes that hold the readable elements of `region`, unless those are all.
pub(crate) fn clip(region: HostBox<'_>) -> Option<Vec<Vec<Axis>>> {
    // One of rank 0 is a variable of the compiled code's own.
    let hull = (!region.axes.is_empty() && !region.is_empty()).then(|| region.hull(&[]))??;
    let mut ranges = Vec::from_iter(near(&hull).map(|own| own.readable[0]..own.readable[1]));
    if ranges.is_empty() || ranges.iter().any(|own| contains(own, &hull)) {
        return None;
    }
    ranges.sort_by_key(|own| (own.start, own.end));
    ranges.dedup();
    let mut parts = Vec::new();
    ranges
        .iter()
        .for_each(|own| add_parts(region, own, &mut parts));
    Some(parts)
}

fn add_parts(region: HostBox<'_>, readable: &Range<u64>, parts: &mut Vec<Vec<Axis>>) {
    let Some(hull) = region.hull(&[]).filter(|hull| overlap(hull, readable)) else {
        return;
    };
    if contains(readable, &hull) {
        return parts.push(region.axes.to_vec());
    }
    let long = region
        .axes
        .iter()
        .enumerate()
        .filter(|(_, axis)| axis.size > 1 && axis.stride > 0);
    let Some((
        outer,
        &Axis {
            origin,
            size,
            stride,
            ..
        },
    )) = long.max_by_key(|(_, axis)| axis.stride)
    else {
        return;
    };
    // The rows from `first` to `end` are whole, and only those near them can be so in part.
    let pitch = (stride * region.element_bytes) as u64;
    let rows_in = |bytes: u64| bytes.div_ceil(pitch).min(size as u64) as i64;
    let (first, end) = (
        rows_in(readable.start.saturating_sub(hull.start)),
        size - rows_in(hull.end.saturating_sub(readable.end)),
    );
    let cuts = if first < end {
        [0, first, end, size]
    } else {
        [0, size / 2, size, size]
    };
    for rows in cuts.windows(2).filter(|rows| rows[0] < rows[1]) {
        let mut axes = region.axes.to_vec();
        (axes[outer].origin, axes[outer].size) = (origin + rows[0], rows[1] - rows[0]);
        add_parts(
            HostBox {
                axes: &axes,
                ..region
            },
            readable,
            parts,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_hold_each_readable_element_once() {
        const BASE: u64 = 4096;
        let addresses = |axes: &[Axis]| {
            axes.iter().fold(vec![BASE], |all, axis| {
                let steps = |start| {
                    (axis.origin..axis.origin + axis.size)
                        .map(move |index| start + (4 * index * axis.stride) as u64)
                };
                all.into_iter().flat_map(steps).collect()
            })
        };
        for shape in [
            [[0, 5, 7], [0, 7, 1]],
            [[1, 3, 1], [2, 4, 9]],
            [[0, 6, 2], [0, 5, 1]],
        ] {
            let axes = shape.map(|[origin, size, stride]| Axis {
                origin,
                size,
                extent: i64::MAX,
                stride,
            });
            let region = HostBox {
                host: std::ptr::without_provenance_mut(BASE as usize),
                element_bytes: 4,
                axes: &axes,
            };
            for (start, end) in (0..200)
                .step_by(6)
                .flat_map(|start| (start..200).step_by(7).map(move |end| (start, end)))
            {
                let (readable, mut parts) = (BASE + start..BASE + end, Vec::new());
                add_parts(region, &readable, &mut parts);
                let [mut found, mut expected] = [
                    parts.iter().flat_map(|own| addresses(own)).collect(),
                    addresses(&axes),
                ];
                expected.retain(|&at| contains(&readable, &(at..at + 4)));
                found.sort_unstable();
                expected.sort_unstable();
                assert_eq!(found, expected, "{shape:?} {readable:?}");
            }
        }
    }
}
