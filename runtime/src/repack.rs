//! Copies between a caller's device array and the layout that kernels need.
//!
//! It takes a kernel: within one device, the driver's 2-D copy may refuse any pitch that the driver
//! has not chosen itself, and it has no negative or transposed strides.

use crate::kernels::Kernel;
use crate::layout::{HostBox, Step, Walk, for_each_offset};
use crate::output::{Output, Slice, steps};
use crate::problem::{Problem, Result};
use crate::queue::Queue;
use crate::transfer::{Direction, Transfer};

const WIDEST_UNIT: u64 = 8;
const ONCE: Step = Step {
    count: 1,
    strides: [0, 0],
};

/// What one launch copies.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Grid {
    bases: [u64; 2],
    unit_bytes: u64,
    /// Those of the first plane.
    columns: Step,
    rows: Step,
    planes: Step,
    /// The columns that each plane has more than the one before it.
    growth: isize,
    /// The addresses of the mask and of the array that it is for, or zeros.
    mask: [u64; 2],
}

impl Grid {
    /// `from` is the side of the bases and the strides that is read.
    fn launch(&self, from: usize, queue: &mut Queue) -> Result<()> {
        let Self {
            columns,
            rows,
            planes,
            ..
        } = self;
        let widest = columns.count + (self.growth.max(0) as usize) * (planes.count - 1);
        let units = (widest * rows.count * planes.count) as u64;
        let blocks = i32::try_from(units.div_ceil(Kernel::Repack.threads().into()))
            .map_err(|_| Problem::Declined("an array is too large to repack".into()))?;
        let mut arguments = vec![self.unit_bytes, units, widest as u64, rows.count as u64];
        arguments.extend([columns.count as u64, self.growth as u64]);
        arguments.extend(self.mask);
        for side in [1 - from, from] {
            arguments.push(self.bases[side]);
            arguments.extend([columns, rows, planes].map(|step| step.strides[side] as u64));
        }
        queue.launch_own(Kernel::Repack, blocks as u32, &arguments)
    }

    /// Makes `next` one more plane, if it goes on as the others do: the rows of a triangle, say.
    fn extend(&mut self, next: &Self) -> bool {
        let (mut longer, count) = (*self, self.planes.count as isize);
        if count == 1 {
            let offset = |side: usize| next.bases[side].wrapping_sub(self.bases[side]) as isize;
            longer.planes.strides = [0, 1].map(offset);
            longer.growth = next.columns.count as isize - self.columns.count as isize;
        }
        let start = |side: usize| {
            self.bases[side].wrapping_add_signed((count * longer.planes.strides[side]) as i64)
        };
        let columns = self
            .columns
            .count
            .wrapping_add_signed(count * longer.growth);
        // A single column has no stride of its own.
        let has_strides = |grid: &Self| grid.columns.count > 1 || grid.growth != 0;
        if !has_strides(self) {
            longer.columns.strides = next.columns.strides;
        }
        let goes_on = next.bases == [0, 1].map(start)
            && next.rows == self.rows
            && next.columns.count == columns
            && (!has_strides(next) || next.columns.strides == longer.columns.strides);
        if goes_on {
            longer.planes.count += 1;
            *self = longer;
        }
        goes_on
    }
}

/// The launches that copy one box. `from` is the side of `bases` and of the strides that is read.
fn whole_box(walk: &Walk, bases: [u64; 2], from: usize, queue: &mut Queue) -> Result<()> {
    let strides = walk.steps.iter().flat_map(|step| step.strides);
    let multiples = strides.map(|stride| stride as u64).chain(bases);
    let bits = multiples.fold(WIDEST_UNIT | walk.run_bytes as u64, |bits, more| {
        bits | more
    });
    in_units(
        walk,
        bases,
        (1 << bits.trailing_zeros(), [0; 2]),
        from,
        queue,
    )
}

fn in_units(
    walk: &Walk,
    bases: [u64; 2],
    (unit_bytes, mask): (u64, [u64; 2]),
    from: usize,
    queue: &mut Queue,
) -> Result<()> {
    let columns = Step {
        count: walk.run_bytes / unit_bytes as usize,
        strides: [unit_bytes as isize; 2],
    };
    let mut outer = walk.steps.clone();
    let [rows, planes] = [(); 2].map(|()| outer.pop().unwrap_or(ONCE));
    for_each_offset(&outer, [0, 0], &mut |offsets| {
        let grid = Grid {
            bases: [0, 1].map(|side| bases[side].wrapping_add_signed(offsets[side] as i64)),
            unit_bytes,
            columns,
            rows,
            planes,
            growth: 0,
            mask,
        };
        grid.launch(from, queue)
    })
}

/// Copies `bytes` from the first of two device addresses to the second.
pub(crate) fn copy(queue: &mut Queue, ends: [u64; 2], bytes: u64) -> Result<()> {
    whole_box(&Walk::new([].into_iter(), bytes as usize), ends, 0, queue)
}

/// Copies a box of a "host" array that is in device memory to the same indices of `device`.
pub(crate) fn input(queue: &mut Queue, region: HostBox<'_>, device: u64) -> Result<()> {
    let transfer = Transfer::new(Direction::ToDevice, region, device);
    tracing::debug!(bytes = transfer.bytes(), "repack");
    let (ends, walk) = transfer.walk();
    whole_box(walk, ends, 0, queue)
}

/// Copies an output to a "host" array that is in device memory.
pub(crate) fn output(queue: &mut Queue, output: &Output) -> Result<()> {
    const DEVICE: usize = 1;
    tracing::debug!(bytes = output.bytes(), "repack");
    let bases = |slices: &[Slice]| [&output.host, &output.device].map(|array| array.start(slices));
    let unit_bytes = output.element_bytes as u64;
    let plane = |slices: &[Slice]| {
        let mut steps = steps([(&output.host, slices), (&output.device, slices)]);
        let columns = steps.pop()?;
        steps.retain(|step| step.count > 1);
        (steps.len() < 2 && output.boxes.len() > 1).then(|| Grid {
            bases: bases(slices),
            unit_bytes,
            columns,
            rows: steps.pop().unwrap_or(ONCE),
            planes: ONCE,
            growth: 0,
            mask: [0; 2],
        })
    };
    let mut grids = Vec::<Grid>::new();
    let mut previous: &[Slice] = &[];
    for slices in &output.boxes {
        let (walk, bases) = (output.walk(slices), bases(slices));
        match (&output.mask, plane(slices)) {
            (Some(mask), _) => {
                let mask = [mask.address, output.device.address];
                in_units(&walk, bases, (unit_bytes, mask), DEVICE, queue)?;
            }
            (None, None) => whole_box(&walk, bases, DEVICE, queue)?,
            (None, Some(plane)) => {
                // No two threads of a launch may write one element.
                let is_apart = previous.iter().zip(slices).any(|(a, b)| a.last() < b.first);
                if !(is_apart && grids.last_mut().is_some_and(|grid| grid.extend(&plane))) {
                    grids.push(plane);
                }
                previous = slices;
            }
        }
    }
    grids.iter().try_for_each(|grid| grid.launch(DEVICE, queue))
}
