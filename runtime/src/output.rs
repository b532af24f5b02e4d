//! The elements of one array that are to be copied back: strided boxes, and perhaps a mask.

use crate::layout::{HostBox, Step, Walk};
use crate::mirror::Mask;
use crate::section::Section;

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

#[derive(Clone)]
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

    /// For sections that lie alike on the device, `shift` bytes further on.
    pub fn of_sections(mut sections: Vec<Section>, shift: u64, mask: Option<&Mask>) -> Vec<Self> {
        sections.sort_unstable();
        let lengths = sections.iter().flat_map(|section| {
            let strides = section.dims().iter().rev().skip(1).map(|dim| dim.stride);
            strides.chain([section.run_bytes(), section.address - sections[0].address])
        });
        let widest = 1 << lengths.fold(8, |bits, more| bits | more).trailing_zeros();
        let unit = mask.map_or(widest, |mask| mask.element_bytes);
        let array = |address: u64, strides: &[u64]| {
            let in_units =
                |unit: u64| Vec::from_iter(strides.iter().map(|own| (own / unit) as i64));
            Self {
                host: Strided {
                    address,
                    strides: in_units(1),
                },
                device: Strided {
                    address: address.wrapping_add(shift),
                    strides: in_units(1),
                },
                element_bytes: unit as usize,
                mask: mask.map(|mask| Strided {
                    address: mask.device + (address - mask.array.start) / unit,
                    strides: in_units(unit),
                }),
                is_input: false,
                boxes: Vec::new(),
            }
        };
        // Runs are boxes of one vector, so that neighbours can share a copy.
        let (mut outputs, mut runs) = (Vec::new(), None);
        for section in &sections {
            let (outer, run) = (section.dims().split_last(), section.run_bytes() / unit);
            let outer = outer.map_or(&[][..], |(_, outer)| outer);
            if outer.is_empty() {
                let runs: &mut Self = runs.get_or_insert_with(|| array(section.address, &[unit]));
                let first = (section.address - runs.host.address) / unit;
                (runs.boxes).push(vec![Slice::new(first as i64, run as i64, 1)]);
                continue;
            }
            let mut slices =
                Vec::from_iter(outer.iter().map(|dim| Slice::new(0, dim.count as i64, 1)));
            let mut strides = Vec::from_iter(outer.iter().map(|dim| dim.stride));
            match (run, strides.last_mut().zip(slices.last_mut())) {
                // Single elements are a slice with steps, whose small gaps may come along.
                (1, Some((stride, slice))) => {
                    (*stride, slice.step) = (unit, (*stride / unit) as i64)
                }
                _ => {
                    slices.push(Slice::new(0, run as i64, 1));
                    strides.push(unit);
                }
            }
            outputs.push(Self {
                boxes: vec![slices],
                ..array(section.address, &strides)
            });
        }
        outputs.extend(runs);
        outputs
    }

    /// Adds a box of its arrays to the last of `outputs`, or else itself with that box.
    pub fn add_to(mut self, outputs: &mut Vec<Self>, slices: Vec<Slice>) {
        let has_same_arrays = |last: &&mut Self| {
            (&last.host, &last.device, last.element_bytes)
                == (&self.host, &self.device, self.element_bytes)
        };
        match outputs.last_mut().filter(has_same_arrays) {
            Some(last) => {
                last.is_input |= self.is_input;
                last.boxes.push(slices);
            }
            None => {
                self.boxes.push(slices);
                outputs.push(self);
            }
        }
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
