//! Copies between a caller's device array and the layout that kernels need.
//!
//! It takes a kernel: within one device, the driver's 2-D copy may refuse any pitch that the driver
//! has not chosen itself, and it has no negative or transposed strides.

use std::ffi::CStr;

use crate::layout::{Step, Walk, for_each_offset};
use crate::problem::{Problem, Result};

pub(crate) const PTX: &CStr =
    match CStr::from_bytes_with_nul(concat!(include_str!("repack.ptx"), "\0").as_bytes()) {
        Ok(text) => text,
        Err(_) => panic!("PTX has no zero byte"),
    };
pub(crate) const KERNEL: &CStr = c"polyacc_repack";
pub(crate) const THREADS: u32 = 256;

const WIDEST_UNIT: u64 = 8;

/// Calls `launch` with the blocks and the arguments of each launch that the copy takes. `from` is
/// the side of `bases` and of the strides that is read.
pub(crate) fn plan(
    walk: &Walk,
    bases: [u64; 2],
    from: usize,
    mut launch: impl FnMut(u32, &[u64]) -> Result<()>,
) -> Result<()> {
    let to = 1 - from;
    let strides = walk
        .steps
        .iter()
        .flat_map(|step| step.strides)
        .map(|stride| stride as u64);
    let multiples = strides.chain(bases).chain([walk.run_bytes as u64]);
    let unit = 1
        << multiples
            .fold(WIDEST_UNIT, |bits, more| bits | more)
            .trailing_zeros();

    let mut outer = walk.steps.clone();
    let mut innermost = || {
        outer.pop().unwrap_or(Step {
            count: 1,
            strides: [0, 0],
        })
    };
    let (rows, planes) = (innermost(), innermost());
    let row_units = walk.run_bytes as u64 / unit;
    let units = row_units * rows.count as u64 * planes.count as u64;
    let blocks = i32::try_from(units.div_ceil(THREADS.into()))
        .map_err(|_| Problem::Declined("an array is too large to repack".into()))?;
    for_each_offset(&outer, [0, 0], &mut |offsets| {
        let start = |side: usize| bases[side].wrapping_add_signed(offsets[side] as i64);
        let arguments = [
            start(to),
            start(from),
            unit,
            units,
            row_units,
            rows.count as u64,
            rows.strides[to] as u64,
            rows.strides[from] as u64,
            planes.strides[to] as u64,
            planes.strides[from] as u64,
        ];
        launch(blocks as u32, &arguments)
    })
}
