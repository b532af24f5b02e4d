//! The elements of one array that are to be copied back: strided boxes, and perhaps a mask.

use crate::layout::{HostBox, Step, Walk};

/// Indices along one dimension: `count` of them, `step` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slice {
    pub first: i64,
    pub count: i64,
    pub step: i64,
}

impl Slice {
    pub fn new(first: i64, count: i64, step: i64) -> Self {
        let step = if count == 1 { 1 } else { step };
        Self { first, count, step }
    }

    /// Every index from `first` to `last`.
    pub fn dense(first: i64, last: i64) -> Self {
        Self::new(first, last - first + 1, 1)
    }

    pub fn last(self) -> i64 {
        self.first + (self.count - 1) * self.step
    }

    /// Its positions in `outer`, which has all of its indices.
    pub fn within(self, outer: Self) -> Self {
        let first = (self.first - outer.first) / outer.step;
        Self::new(first, self.count, self.step / outer.step)
    }
}

/// The number of elements in a box.
pub(crate) fn volume(slices: &[Slice]) -> usize {
    slices.iter().map(|slice| slice.count as usize).product()
}

/// Where the elements of an array are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Strided {
    /// Of element `[0]...[0]`.
    pub address: u64,
    /// In bytes.
    pub strides: Vec<i64>,
}

impl Strided {
    pub fn row_major(
        address: u64,
        extents: impl DoubleEndedIterator<Item = i64>,
        element_bytes: usize,
    ) -> Self {
        let (mut strides, mut stride) = (Vec::new(), element_bytes as i64);
        for extent in extents.rev() {
            strides.insert(0, stride);
            stride = stride.wrapping_mul(extent);
        }
        Self { address, strides }
    }

    /// The address of the first element of a box.
    pub fn start(&self, slices: &[Slice]) -> u64 {
        let offsets = slices.iter().zip(&self.strides);
        offsets.fold(self.address, |address, (slice, &stride)| {
            address.wrapping_add_signed(slice.first.wrapping_mul(stride))
        })
    }
}

/// The dimensions of a walk over two boxes of one shape, each in its own array.
pub(crate) fn steps(sides: [(&Strided, &[Slice]); 2]) -> Vec<Step> {
    let step = |dimension: usize| Step {
        count: sides[0].1[dimension].count as usize,
        strides: sides.map(|(array, slices)| {
            array.strides[dimension].wrapping_mul(slices[dimension].step) as isize
        }),
    };
    (0..sides[0].1.len()).map(step).collect()
}

pub(crate) struct Output {
    pub host: Strided,
    pub device: Strided,
    pub element_bytes: usize,
    /// A byte for each element of the device array. Only those where it is not 0 are copied.
    pub mask: Option<Strided>,
    /// Whether the host version reads the array, and so cannot run once it has changed.
    pub is_input: bool,
    /// None is empty. They may overlap.
    pub boxes: Vec<Vec<Slice>>,
}

impl Output {
    /// For the arrays of `region`, with no box yet.
    pub fn new(region: HostBox<'_>, device: u64, mask: Option<u64>, is_input: bool) -> Self {
        let element_bytes = region.element_bytes as usize;
        let extents = || region.axes.iter().map(|axis| axis.extent);
        let strides = region.axes.iter().map(|axis| axis.stride);
        Self {
            host: Strided {
                address: region.host.expose_provenance() as u64,
                strides: Vec::from_iter(strides.map(|s| s.wrapping_mul(region.element_bytes))),
            },
            device: Strided::row_major(device, extents(), element_bytes),
            element_bytes,
            mask: mask.map(|mask| Strided::row_major(mask, extents(), 1)),
            is_input,
            boxes: Vec::new(),
        }
    }

    pub fn has_arrays_of(&self, other: &Self) -> bool {
        (&self.host, &self.device, self.element_bytes)
            == (&other.host, &other.device, other.element_bytes)
    }

    pub fn bytes(&self) -> usize {
        self.boxes.iter().map(|each| volume(each)).sum::<usize>() * self.element_bytes
    }

    /// Over one box, with the host's side first.
    pub fn walk(&self, slices: &[Slice]) -> Walk {
        let steps = steps([(&self.host, slices), (&self.device, slices)]);
        Walk::new(steps.into_iter(), self.element_bytes)
    }
}
