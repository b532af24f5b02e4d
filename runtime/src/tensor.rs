//! A device array as TMA sees it.

use crate::problem::{Problem, Result};

const MAX_RANK: usize = 5;
const ELEMENT_BYTES: u64 = 2;

/// The arguments of `cuTensorMapEncodeTiled`, whose lists start with the last dimension.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Tensor {
    pub address: u64,
    pub rank: u32,
    pub ends: [u64; MAX_RANK],
    /// The bytes of a row, of a plane and so on.
    pub strides: [u64; MAX_RANK],
    pub sizes: [u32; MAX_RANK],
}

impl Tensor {
    /// `None` if it has no element, which the driver would refuse. No kernel then copies from it.
    pub fn new(address: u64, [extents, ends, sizes]: [&[i64]; 3]) -> Result<Option<Self>> {
        let too_large = || Problem::Declined("an array is too large for TMA".into());
        if extents.len() > MAX_RANK {
            return Err(too_large());
        }
        let mut tensor = Self {
            address,
            rank: extents.len() as u32,
            ..Self::default()
        };
        let mut stride = ELEMENT_BYTES;
        for (position, dim) in (0..extents.len()).rev().enumerate() {
            let end = ends[dim].min(extents[dim]);
            if end <= 0 {
                return Ok(None);
            }
            // Coordinates have 32 bits, and a sign.
            i32::try_from(end + sizes[dim]).map_err(|_| too_large())?;
            stride = stride.saturating_mul(extents[dim].unsigned_abs());
            tensor.ends[position] = end.unsigned_abs();
            tensor.strides[position] = stride;
            tensor.sizes[position] = sizes[dim] as u32;
        }
        Ok(Some(tensor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_keep_their_pitch_where_the_steps_end_before_it() {
        let tensor = Tensor::new(256, [&[3, 100, 48], &[3, 100, 40], &[1, 128, 64]]);
        let expected = Tensor {
            address: 256,
            rank: 3,
            ends: [40, 100, 3, 0, 0],
            strides: [96, 9600, 28800, 0, 0],
            sizes: [64, 128, 1, 0, 0],
        };
        assert_eq!(tensor.ok(), Some(Some(expected)));
    }

    #[test]
    fn an_array_may_be_empty_but_not_longer_than_coordinates_reach() {
        let of = |rows| Tensor::new(256, [&[rows, 16], &[rows, 16], &[64, 64]]).ok();
        assert_eq!((of(0), of(1 << 31)), (Some(None), None));
    }
}
