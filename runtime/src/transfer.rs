//! Turns the copy of a strided box into few driver calls.
//!
//! The driver moves rows at a fixed pitch. A box that is made of long rows on the host is copied
//! in place. Any other (transposed, reversed, gapped) goes piece by piece through a dense buffer.

use std::{mem, ptr};

use polyacc_cost::staging::{CALL_COST, ROW_COST, STAGING_BYTES};

use crate::layout::{HostBox, Step, Walk, for_each_offset};
use crate::problem::Result;

const HOST: usize = 0;
const DEVICE: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    ToDevice,
    ToHost,
}

/// What one driver call moves: `count` rows of `bytes`. The pitches of a single row are unused.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rows {
    pub host: *mut u8,
    pub host_pitch: usize,
    pub device: u64,
    pub device_pitch: usize,
    pub bytes: usize,
    pub count: usize,
}

/// An ordered, asynchronous way to the device.
pub(crate) trait Channel {
    fn max_pitch(&self) -> usize;

    /// # Safety
    /// The host rows stay valid until [`Channel::wait`] returns.
    unsafe fn send(&self, direction: Direction, rows: Rows) -> Result<()>;

    fn wait(&self) -> Result<()>;
}

/// The copy of one box between a host array and a dense device array.
pub(crate) struct Transfer {
    pub direction: Direction,
    /// The box's first element on each side.
    host: *mut u8,
    device: u64,
    walk: Walk,
}

// SAFETY: only its unsafe methods follow the pointer.
unsafe impl Sync for Transfer {}

impl Transfer {
    /// `region` is not empty, and lies within its extents, which are those of the device array.
    pub fn new(direction: Direction, region: HostBox<'_>, mut device: u64) -> Self {
        let mut host = region.host;
        let mut steps = Vec::with_capacity(region.axes.len());
        let mut device_stride = region.element_bytes;
        for axis in region.axes.iter().rev() {
            let host_stride = axis.stride.wrapping_mul(region.element_bytes);
            host = host.wrapping_offset((axis.origin * host_stride) as isize);
            device = device.wrapping_add((axis.origin * device_stride) as u64);
            steps.push(Step {
                count: axis.size as usize,
                strides: [host_stride as isize, device_stride as isize],
            });
            device_stride *= axis.extent;
        }
        let walk = Walk::new(steps.into_iter().rev(), region.element_bytes as usize);
        Self {
            direction,
            host,
            device,
            walk,
        }
    }

    /// `ends` are the addresses of the first element on the host and on the device.
    pub fn between(direction: Direction, ends: [u64; 2], walk: Walk) -> Self {
        Self {
            direction,
            host: ptr::with_exposed_provenance_mut(ends[HOST] as usize),
            device: ends[DEVICE],
            walk,
        }
    }

    pub fn bytes(&self) -> usize {
        self.walk.bytes()
    }

    pub fn run_bytes(&self) -> usize {
        self.walk.run_bytes
    }

    pub fn host_address(&self) -> u64 {
        self.host.addr() as u64
    }

    /// The first element on each side, and the way through the box.
    pub fn walk(&self) -> ([u64; 2], &Walk) {
        ([self.host_address(), self.device], &self.walk)
    }

    /// # Safety
    /// The host box stays valid until the channel's next `wait` returns.
    pub unsafe fn run(&self, channel: &impl Channel) -> Result<()> {
        let in_place = cost(&self.walk, channel.max_pitch());
        let staged =
            cost(&self.walk.with_dense(HOST), channel.max_pitch()) + CALL_COST + self.bytes();
        // SAFETY: the caller's promise.
        unsafe {
            if in_place <= staged {
                self.in_place(channel)
            } else {
                let mut buffer = vec![0; self.bytes().min(STAGING_BYTES)];
                // After a failed wait, a copy may still be under way.
                self.staged(channel, &mut buffer)
                    .inspect_err(|_| mem::forget(buffer))
            }
        }
    }

    fn part(&self, offsets: [isize; 2], walk: Walk) -> Self {
        Self {
            direction: self.direction,
            host: self.host.wrapping_offset(offsets[HOST]),
            device: self.device + offsets[DEVICE] as u64,
            walk,
        }
    }

    /// # Safety
    /// As for [`Self::run`].
    unsafe fn in_place(&self, channel: &impl Channel) -> Result<()> {
        let mut calls = self.walk.steps.clone();
        let rows = match pitched_step(&self.walk, channel.max_pitch()) {
            Some(position) => calls.remove(position),
            None => Step {
                count: 1,
                strides: [0, 0],
            },
        };
        for_each_offset(&calls, [0, 0], &mut |offsets| {
            let rows = Rows {
                host: self.host.wrapping_offset(offsets[HOST]),
                host_pitch: rows.strides[HOST] as usize,
                device: self.device + offsets[DEVICE] as u64,
                device_pitch: rows.strides[DEVICE] as usize,
                bytes: self.walk.run_bytes,
                count: rows.count,
            };
            // SAFETY: the caller's promise.
            unsafe { channel.send(self.direction, rows) }
        })
    }

    /// The same copy in parts of at most `limit` bytes, cut along the outermost dimensions.
    pub fn parts(&self, limit: usize) -> Vec<Self> {
        let mut steps = self.walk.steps.clone();
        steps.push(Step {
            count: self.walk.run_bytes,
            strides: [1; 2],
        });
        let outer = steps[0];
        let slices = (limit / (self.bytes() / outer.count)).max(1);
        let mut parts = Vec::new();
        for first in (0..outer.count).step_by(slices) {
            steps[0].count = slices.min(outer.count - first);
            let offsets = outer.strides.map(|stride| stride * first as isize);
            match self.part(offsets, Walk::new(steps.iter().copied(), 1)) {
                large if large.bytes() > limit => parts.extend(large.parts(limit)),
                part => parts.push(part),
            }
        }
        parts
    }

    /// # Safety
    /// As for [`Self::run`].
    unsafe fn staged(&self, channel: &impl Channel, buffer: &mut [u8]) -> Result<()> {
        for part in self.parts(buffer.len()) {
            // SAFETY: the caller's promise. The buffer is out of use once `wait` has succeeded.
            unsafe {
                part.gather(buffer.as_mut_ptr());
                let sent = part.send_dense(channel, buffer.as_mut_ptr());
                sent.and(channel.wait())?;
                part.scatter(buffer.as_mut_ptr());
            }
        }
        Ok(())
    }

    /// For a copy to the device, packs the host's box into `buffer`.
    ///
    /// # Safety
    /// The host box is valid, and fits `buffer`.
    pub unsafe fn gather(&self, buffer: *mut u8) {
        if self.direction == Direction::ToDevice {
            // SAFETY: the caller's promise.
            unsafe { self.walk.with_dense(DEVICE).copy([self.host, buffer], HOST) };
        }
    }

    /// Starts the copy between `buffer` and the device.
    ///
    /// # Safety
    /// The box fits `buffer`, which stays valid until the channel's next `wait` returns.
    pub unsafe fn send_dense(&self, channel: &impl Channel, buffer: *mut u8) -> Result<()> {
        let dense = Self {
            host: buffer,
            walk: self.walk.with_dense(HOST),
            ..*self
        };
        // SAFETY: the caller's promise.
        unsafe { dense.in_place(channel) }
    }

    /// For a copy to the host, unpacks `buffer` into the host's box.
    ///
    /// # Safety
    /// As for [`Self::gather`].
    pub unsafe fn scatter(&self, buffer: *mut u8) {
        if self.direction == Direction::ToHost {
            // SAFETY: the caller's promise.
            unsafe { (self.walk.with_dense(DEVICE)).copy([self.host, buffer], DEVICE) };
        }
    }
}

/// The longest dimension whose strides the driver takes as pitches.
fn pitched_step(walk: &Walk, max_pitch: usize) -> Option<usize> {
    let is_pitch = |&stride: &isize| {
        usize::try_from(stride).is_ok_and(|pitch| (walk.run_bytes..=max_pitch).contains(&pitch))
    };
    let steps = 0..walk.steps.len();
    steps
        .filter(|&step| walk.steps[step].strides.iter().all(is_pitch))
        .max_by_key(|&step| walk.steps[step].count)
}

fn cost(walk: &Walk, max_pitch: usize) -> usize {
    let rows_per_call = pitched_step(walk, max_pitch).map_or(1, |step| walk.steps[step].count);
    walk.runs() / rows_per_call * CALL_COST + walk.runs() * ROW_COST
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use super::*;
    use crate::abi::Axis;

    /// Device addresses are host addresses, and nothing moves before `wait`.
    #[derive(Default)]
    struct Loopback {
        max_pitch: usize,
        pending: RefCell<Vec<(Direction, Rows)>>,
        calls: Cell<usize>,
    }

    impl Channel for Loopback {
        fn max_pitch(&self) -> usize {
            self.max_pitch
        }

        unsafe fn send(&self, direction: Direction, rows: Rows) -> Result<()> {
            for pitch in [rows.host_pitch, rows.device_pitch] {
                assert!(rows.count == 1 || (rows.bytes..=self.max_pitch).contains(&pitch));
            }
            self.calls.set(self.calls.get() + 1);
            self.pending.borrow_mut().push((direction, rows));
            Ok(())
        }

        fn wait(&self) -> Result<()> {
            for (direction, rows) in self.pending.take() {
                for row in 0..rows.count {
                    let host = rows.host.wrapping_add(row * rows.host_pitch);
                    let device = ptr::with_exposed_provenance_mut(
                        rows.device as usize + row * rows.device_pitch,
                    );
                    let (from, to) = if direction == Direction::ToDevice {
                        (host, device)
                    } else {
                        (device, host)
                    };
                    // SAFETY: `check` keeps both arrays alive.
                    unsafe { ptr::copy(from, to, rows.bytes) };
                }
            }
            Ok(())
        }
    }

    /// Copies a box of `[origin, size, extent, stride]` each way, checks every element of the
    /// target, and returns the number of driver calls for one copy.
    fn check(axes: &[[i64; 4]], max_pitch: usize) -> usize {
        let axes: Vec<_> = axes
            .iter()
            .map(|&[origin, size, extent, stride]| Axis {
                origin,
                size,
                extent,
                stride,
            })
            .collect();
        let reach = axes
            .iter()
            .map(|axis| axis.stride.abs() * axis.extent)
            .sum::<i64>();
        let mut pairs = vec![(reach, 0)];
        for axis in &axes {
            let indices = axis.origin..axis.origin + axis.size;
            let extend = |(host, device)| {
                indices
                    .clone()
                    .map(move |i| (host + i * axis.stride, device * axis.extent + i))
            };
            pairs = pairs.into_iter().flat_map(extend).collect();
        }
        let channel = Loopback {
            max_pitch,
            ..Loopback::default()
        };
        for direction in [Direction::ToDevice, Direction::ToHost] {
            let mut host: Vec<i32> = (0..=2 * reach as i32).collect();
            let mut device: Vec<i32> = (0..axes.iter().map(|axis| axis.extent as i32).product())
                .map(|i| -1 - i)
                .collect();
            let (mut expected_host, mut expected_device) = (host.clone(), device.clone());
            for &(h, d) in &pairs {
                match direction {
                    Direction::ToDevice => expected_device[d as usize] = host[h as usize],
                    Direction::ToHost => expected_host[h as usize] = device[d as usize],
                }
            }
            let region = HostBox {
                host: host.as_mut_ptr().wrapping_add(reach as usize).cast(),
                element_bytes: 4,
                axes: &axes,
            };
            let transfer = Transfer::new(
                direction,
                region,
                device.as_mut_ptr().expose_provenance() as u64,
            );
            assert_eq!(transfer.bytes(), 4 * pairs.len());
            // SAFETY: the host array reaches past the box on both sides.
            unsafe { transfer.run(&channel).unwrap() };
            channel.wait().unwrap();
            assert!(
                host == expected_host && device == expected_device,
                "{direction:?} {axes:?}"
            );
        }
        channel.calls.get() / 2
    }

    const ANY_PITCH: usize = i32::MAX as usize;

    #[test]
    fn common_layouts_take_one_call() {
        let layouts: [&[[i64; 4]]; 8] = [
            &[],
            &[[0, 5, 5, 600], [0, 20, 20, 30], [0, 30, 30, 1]],
            &[[1, 98, 100, 70], [2, 60, 64, 1]],
            &[[0, 5, 5, 600], [0, 20, 20, 30], [0, 30, 32, 1]],
            &[[0, 90, 90, 1], [0, 70, 72, 90]],
            &[[3, 5000, 5003, -1]],
            &[[0, 5000, 5000, 3]],
            &[[0, 100, 100, 0], [0, 50, 50, 1]],
        ];
        for axes in layouts {
            assert_eq!(check(axes, ANY_PITCH), 1, "{axes:?}");
        }
    }

    #[test]
    fn the_longest_dimension_becomes_the_rows() {
        assert_eq!(
            check(&[[1, 40, 42, 50], [1, 3, 5, 10], [1, 8, 10, 1]], ANY_PITCH),
            3
        );
    }

    #[test]
    fn pitches_stay_within_the_limit() {
        assert_eq!(check(&[[0, 4, 4, 3000], [0, 2000, 2048, 1]], 1024), 4);
    }

    #[test]
    fn large_boxes_are_staged_in_pieces() {
        assert_eq!(
            check(&[[0, 1500, 1500, 1], [0, 1000, 1000, 1500]], ANY_PITCH),
            2
        );
        assert_eq!(
            check(&[[0, 2, 2, 1], [1, 1_100_000, 1_100_001, 2]], ANY_PITCH),
            4
        );
    }

    #[test]
    fn every_order_of_strides_copies_just_the_box() {
        let strides = [1, -7, 50, 400];
        for rotation in 0..4 {
            for pitch in [0, 256, ANY_PITCH] {
                let axis = |d: usize| {
                    [
                        d as i64 % 2,
                        3 + d as i64 % 3,
                        6,
                        strides[(d + rotation) % 4],
                    ]
                };
                check(&[0, 1, 2, 3].map(axis), pitch);
            }
        }
    }
}
