//! `cuTensorMapEncodeTiled`.

use super::Driver;
use super::abi::{In, Untyped};
use super::status::{Error, Status};
use crate::tensor_map::{ALIGNMENT, Dimension, MAX_RANK, TensorMap};

/// By `CUtensorMapDataType`, up to the TF32 types, which round as they are copied.
const ELEMENT_BYTES: [u8; 11] = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4];
const CU_TENSOR_MAP_DATA_TYPE_FLOAT16: u32 = 6;
/// By `CUtensorMapSwizzle`, up to those that sm_90 lacks.
const SWIZZLE_BYTES: [u8; 4] = [16, 32, 64, 128];

#[expect(
    clippy::too_many_arguments,
    reason = "the signature is the driver API's"
)]
pub fn encode_tiled(
    driver: &mut Driver,
    out: Untyped,
    data_type: u32,
    rank: u32,
    address: u64,
    sizes: In<u64>,
    strides: In<u64>,
    box_sizes: In<u32>,
    steps: In<u32>,
    interleave: u32,
    swizzle: u32,
    l2_promotion: u32,
    fill: u32,
) -> Status {
    let context = driver.contexts.current()?;
    let device = driver.contexts.device(context).unwrap_or_default();
    let is_left_out = matches!(data_type, 11..=15) || matches!(interleave, 1 | 2);
    if driver.settings.cards[device].arch < 90 || is_left_out {
        return Err(Error::NotSupported);
    }
    let mut invalid = |problem: &str| {
        Err(driver.fail(
            Error::InvalidValue,
            format!("invalid tensor map: {problem}"),
        ))
    };
    if !out.address().is_multiple_of(ALIGNMENT) {
        return invalid("its own address is no multiple of 64");
    } else if rank as usize > MAX_RANK {
        return invalid("the rank is not from 1 to 5");
    } else if interleave != 0 || l2_promotion > 3 || fill > 1 {
        return invalid("the interleave, L2 promotion or fill is unknown");
    } else if fill == 1 && data_type < CU_TENSOR_MAP_DATA_TYPE_FLOAT16 {
        return invalid("integers cannot be filled with NaN");
    }
    // Zero stands for a value that is out of range.
    let look_up = |table: &[u8], index: u32| table.get(index as usize).copied().unwrap_or(0);
    let element_bytes = look_up(&ELEMENT_BYTES, data_type);
    let dimension = |index: usize| {
        Ok(Dimension {
            size: sizes.get(index)?,
            stride: match index {
                0 => element_bytes.into(),
                _ => strides.get(index - 1)?,
            },
            box_size: box_sizes.get(index)?.try_into().unwrap_or(0),
            step: steps.get(index)?.try_into().unwrap_or(0),
        })
    };
    let map = TensorMap {
        address,
        element_bytes,
        swizzle: look_up(&SWIZZLE_BYTES, swizzle),
        fills_with_nan: fill == 1,
        dimensions: (0..rank as usize).map(dimension).collect::<Status<_>>()?,
    };
    match map.broken_limit() {
        Some(problem) => invalid(problem),
        None => out.output().set(map.encode()),
    }
}
