//! The caller's arrays that the device can reach, and which of them kernels use in place.

use std::ops::Range;

use crate::abi::Axis;

/// An array of the caller's, and what the kernels would ask of it.
pub(crate) struct Candidate<'a> {
    /// Of element `[0]...[0]`.
    pub address: u64,
    pub element_bytes: i64,
    /// The `size` and `stride` of the array, and the `extent` that a copy of it would have.
    pub axes: &'a mut [Axis],
    /// The most elements that the kernels can count.
    pub limit: i64,
    /// Of the start and the length of each row, in bytes. 0 if kernels cannot use the array.
    pub alignment: i64,
    /// Whether the length is free of that, as it is for a vector.
    pub may_end_anywhere: bool,
    pub is_written: bool,
}

impl Candidate<'_> {
    pub fn is_empty(&self) -> bool {
        self.axes
            .iter()
            .any(|axis| axis.size <= 0 || axis.extent <= 0)
    }

    /// The address of the element whose subscripts are all the greatest.
    pub fn last_address(&self) -> u64 {
        self.axes.iter().fold(self.address, |address, axis| {
            let elements = (axis.size - 1).wrapping_mul(axis.stride);
            address.wrapping_add_signed(elements.wrapping_mul(self.element_bytes))
        })
    }

    /// What kernels would take for an extent. They need not see the rows past those that they touch.
    fn extent_in_place(&self, dimension: usize) -> i64 {
        let Axis { size, extent, .. } = self.axes[dimension];
        if dimension == 0 {
            size.min(extent)
        } else {
            size
        }
    }

    /// The bytes that kernels might touch, if the layout is one that they can use.
    pub fn bytes_in_place(&self) -> Option<Range<u64>> {
        let mut elements: i64 = 1;
        for (dimension, axis) in self.axes.iter().enumerate().rev() {
            if axis.size > 1 && axis.stride != elements {
                return None;
            }
            // Kernels may take the length of a row in 32 bits.
            if dimension > 0 && self.extent_in_place(dimension) > i32::MAX.into() {
                return None;
            }
            elements = elements.checked_mul(self.extent_in_place(dimension))?;
            let bytes = elements.checked_mul(self.element_bytes)?;
            if bytes.checked_rem(self.alignment)? != 0 && !self.may_end_anywhere {
                return None;
            }
        }
        let bytes = u64::try_from(elements.checked_mul(self.element_bytes)?).ok()?;
        let is_aligned = self
            .address
            .checked_rem(u64::try_from(self.alignment).ok()?)?
            == 0;
        (is_aligned && elements <= self.limit)
            .then_some(self.address..self.address.checked_add(bytes)?)
    }
}

/// A session's arrays that never cross the bus.
#[derive(Default)]
pub(crate) struct Residents {
    addresses: Vec<u64>,
    /// The bytes of those that are used in place, and whether they are written.
    in_place: Vec<(Range<u64>, bool)>,
}

impl Residents {
    pub fn is_empty(&self) -> bool {
        self.addresses.is_empty()
    }

    pub fn contains(&self, address: u64) -> bool {
        self.addresses.contains(&address)
    }

    /// The bytes of the one that kernels use in place at `address`.
    pub fn in_place_at(&self, address: u64) -> Option<Range<u64>> {
        let arrays = self.in_place.iter().map(|(bytes, _)| bytes.clone());
        arrays
            .filter(|bytes| bytes.start == address)
            .max_by_key(|bytes| bytes.end)
    }

    /// The addresses of those that kernels use in place, and whether they write each.
    pub fn in_place(&self) -> impl Iterator<Item = (u64, bool)> {
        let arrays = self.in_place.iter();
        arrays.map(|(bytes, is_written)| (bytes.start, *is_written))
    }

    /// Adds an array that is not empty. If kernels can use it in place, sets its extents and says so.
    pub fn add(&mut self, array: &mut Candidate<'_>) -> bool {
        self.addresses.push(array.address);
        let Some(bytes) = array.bytes_in_place() else {
            return false;
        };
        // The touched boxes are apart, but a kernel may load more than it uses.
        let clashes = |(other, is_written): &(Range<u64>, bool)| {
            (array.is_written || *is_written) && bytes.start < other.end && other.start < bytes.end
        };
        if self.in_place.iter().any(clashes) {
            return false;
        }
        self.in_place.push((bytes, array.is_written));
        for dimension in 0..array.axes.len() {
            array.axes[dimension].extent = array.extent_in_place(dimension);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds an array of 4-byte elements with `[size, extent, stride]`. Returns its extents in place.
    fn add(
        residents: &mut Residents,
        address: u64,
        axes: &[[i64; 3]],
        is_written: bool,
    ) -> Option<Vec<i64>> {
        let axis = |&[size, extent, stride]: &[i64; 3]| Axis {
            origin: 0,
            size,
            extent,
            stride,
        };
        let mut axes = Vec::from_iter(axes.iter().map(axis));
        let mut array = Candidate {
            address,
            element_bytes: 4,
            axes: &mut axes,
            limit: 1000,
            alignment: 16,
            may_end_anywhere: false,
            is_written,
        };
        residents
            .add(&mut array)
            .then(|| axes.iter().map(|axis| axis.extent).collect())
    }

    #[test]
    fn only_dense_arrays_with_aligned_rows_are_used_in_place() {
        let alone = |address, axes: &[_]| add(&mut Residents::default(), address, axes, true);
        assert_eq!(alone(16, &[[9, 5, 12], [12, 8, 1]]), Some(vec![5, 12]));
        assert_eq!(alone(16, &[[12, 16, 1]]), Some(vec![12]));
        assert_eq!(alone(16, &[[19, 8, 1]]), Some(vec![8]));
        assert_eq!(alone(16, &[[1, 1, 77], [4, 8, 1]]), Some(vec![1, 4]));
        assert_eq!(alone(16, &[]), Some(vec![]));

        assert_eq!(alone(20, &[[12, 16, 1]]), None, "a misaligned start");
        assert_eq!(
            alone(16, &[[13, 16, 1]]),
            None,
            "a wide load would pass the end"
        );
        assert_eq!(alone(16, &[[2, 2, 6], [6, 8, 1]]), None, "misaligned rows");
        assert_eq!(alone(16, &[[4, 4, 8], [4, 8, 1]]), None, "gaps");
        assert_eq!(alone(16, &[[4, 4, 1], [4, 8, 4]]), None, "transposed");
        assert_eq!(
            alone(16, &[[2, 2, 512], [512, 8, 1]]),
            None,
            "past the limit"
        );
    }

    #[test]
    fn arrays_that_share_memory_are_both_in_place_only_if_neither_is_written() {
        let (residents, axes) = (&mut Residents::default(), &[[8, 8, 1]]);
        assert!(add(residents, 16, axes, false).is_some());
        assert!(add(residents, 32, axes, false).is_some());
        assert!(add(residents, 48, axes, true).is_none());
        assert!(add(residents, 64, axes, true).is_some());
    }
}
