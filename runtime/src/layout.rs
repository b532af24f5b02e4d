//! Boxes of array elements, and walks over two strided layouts of the same box.

use std::convert::Infallible;
use std::ops::Range;
use std::ptr;

use crate::abi::Axis;

/// A box of elements in a host array, as compiled code describes it.
#[derive(Clone, Copy)]
pub(crate) struct HostBox<'a> {
    /// Element `[0]...[0]` of the array.
    pub host: *mut u8,
    pub element_bytes: i64,
    pub axes: &'a [Axis],
}

impl HostBox<'_> {
    pub fn address(&self) -> u64 {
        self.host.addr() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.axes.iter().any(|axis| axis.size <= 0)
    }

    /// The same box in an array that lies `shift` bytes further on.
    pub fn moved(self, shift: u64) -> Self {
        Self {
            host: self.host.wrapping_add(shift as usize),
            ..self
        }
    }

    /// From the lowest byte to the highest of a box that is not empty, whose indices are `steps` apart.
    /// `None` if it cannot lie in the address space.
    pub fn hull(&self, steps: &[i64]) -> Option<Range<u64>> {
        let (mut lowest, mut bytes) = (self.host.expose_provenance() as i64, self.element_bytes);
        for (dimension, axis) in self.axes.iter().enumerate() {
            if (axis.origin, axis.size) != (0, 1) {
                let stride = axis.stride.checked_mul(self.element_bytes)?;
                let step = steps.get(dimension).copied().unwrap_or(1);
                let reach = stride.checked_mul((axis.size - 1).checked_mul(step)?)?;
                let first = stride.checked_mul(axis.origin)?;
                lowest = lowest.checked_add(first)?.checked_add(reach.min(0))?;
                bytes = bytes.checked_add(reach.checked_abs()?)?;
            }
        }
        let end = lowest.checked_add(bytes).filter(|_| bytes > 0)?;
        Some(u64::try_from(lowest).ok()?..end as u64)
    }

    /// The first dimension in which the box passes its extent.
    pub fn out_of_bounds(&self) -> Option<(usize, &Axis)> {
        let inside = |axis: &Axis| {
            axis.origin >= 0
                && axis
                    .origin
                    .checked_add(axis.size)
                    .is_some_and(|end| end <= axis.extent)
        };
        self.axes.iter().enumerate().find(|(_, axis)| !inside(axis))
    }
}

/// One dimension of a [`Walk`]. Strides are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub count: usize,
    pub strides: [isize; 2],
}

/// A non-empty box in two layouts, as runs of bytes that are contiguous in both.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Walk {
    /// Outermost first.
    pub steps: Vec<Step>,
    pub run_bytes: usize,
}

impl Walk {
    /// Drops the dimensions of one element, and merges those that follow on in both layouts.
    pub fn new(steps: impl DoubleEndedIterator<Item = Step>, element_bytes: usize) -> Self {
        let mut walk = Self {
            steps: Vec::new(),
            run_bytes: element_bytes,
        };
        for step in steps.rev().filter(|step| step.count > 1) {
            match walk.steps.last_mut() {
                None if step.strides == [walk.run_bytes as isize; 2] => {
                    walk.run_bytes *= step.count
                }
                Some(inner)
                    if step.strides
                        == inner
                            .strides
                            .map(|stride| stride.wrapping_mul(inner.count as isize)) =>
                {
                    inner.count *= step.count;
                }
                _ => walk.steps.push(step),
            }
        }
        walk.steps.reverse();
        walk
    }

    pub fn runs(&self) -> usize {
        self.steps.iter().map(|step| step.count).product()
    }

    pub fn bytes(&self) -> usize {
        self.runs() * self.run_bytes
    }

    /// The same box with the layout `side` replaced by a dense row-major one.
    pub fn with_dense(&self, side: usize) -> Self {
        let mut steps = self.steps.clone();
        let mut stride = self.run_bytes;
        for step in steps.iter_mut().rev() {
            step.strides[side] = stride as isize;
            stride *= step.count;
        }
        Self::new(steps.into_iter(), self.run_bytes)
    }

    /// Copies the box between two host layouts; `from` is the side that is read.
    ///
    /// # Safety
    /// The box is readable from `bases[from]` and writable from the other base.
    pub unsafe fn copy(&self, bases: [*mut u8; 2], from: usize) {
        let Ok(()) = for_each_offset::<Infallible>(&self.steps, [0, 0], &mut |offsets| {
            let [source, target] =
                [from, 1 - from].map(|side| bases[side].wrapping_offset(offsets[side]));
            // SAFETY: the caller's promise. A constant length turns the call into one move.
            unsafe {
                match self.run_bytes {
                    4 => ptr::copy(source, target, 4),
                    8 => ptr::copy(source, target, 8),
                    bytes => ptr::copy(source, target, bytes),
                }
            }
            Ok(())
        });
    }
}

/// Visits, in row-major order, each point's byte offsets in the two layouts.
pub(crate) fn for_each_offset<E>(
    steps: &[Step],
    start: [isize; 2],
    visit: &mut impl FnMut([isize; 2]) -> Result<(), E>,
) -> Result<(), E> {
    let Some((outer, inner)) = steps.split_first() else {
        return visit(start);
    };
    (0..outer.count as isize).try_for_each(|index| {
        let offsets = [0, 1].map(|side| start[side] + index * outer.strides[side]);
        if inner.is_empty() {
            visit(offsets)
        } else {
            for_each_offset(inner, offsets, visit)
        }
    })
}
