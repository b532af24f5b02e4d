//! The kernel's signature, the types of its arrays, and where they lie in the caller's buffers.

use super::Printer;
use super::views::view_type;
use crate::case::{Argument, Buffer, View, joined};
use crate::element::Element;
use crate::program::{ALPHA, Array, Layout, Size};

pub struct Signature {
    pub declarations: Vec<String>,
    pub buffers: Vec<Buffer>,
    pub calls: Vec<Vec<Argument>>,
}

impl Signature {
    fn add(&mut self, declaration: String, in_call: impl Fn(usize) -> Argument) {
        self.declarations.push(declaration);
        for (call, arguments) in self.calls.iter_mut().enumerate() {
            arguments.push(in_call(call));
        }
    }

    fn add_index(&mut self, name: String, in_call: impl Fn(usize) -> i64) {
        let argument = |call| Argument::Scalar(Element::Index, in_call(call));
        self.add(format!("{name}: index"), argument);
    }
}

pub fn array_name(array: usize) -> String {
    format!("%A{array}")
}

impl Printer<'_> {
    pub fn round_sizes(&mut self) {
        let grain = Size::GRAIN;
        let spellings = [
            format!("n floordiv {grain} * {grain}"),
            format!("n - n mod {grain}"),
        ];
        for (number, size) in self.program.sizes.iter().enumerate() {
            if size.is_rounded() && self.inventory.uses_size(number) {
                let map = format!("affine_map<()[n] -> ({})>", spellings[number % 2]);
                self.line(format!(
                    "%n{number} = affine.apply {map}()[%uneven{number}]"
                ));
            }
        }
    }

    /// Floats hold whole numbers up to `magnitude`, or else fractions.
    pub fn signature(&self, magnitude: Option<i64>) -> Signature {
        let program = self.program;
        let mut signature = Signature {
            declarations: Vec::new(),
            buffers: Vec::new(),
            calls: vec![Vec::new(); program.calls],
        };
        for (number, size) in program.sizes.iter().enumerate() {
            if size.is_rounded() && self.inventory.uses_size(number) {
                let excess = |call| (number + call + 1) as i64 % Size::GRAIN;
                signature.add_index(format!("%uneven{number}"), |call| {
                    size.in_call(call) + excess(call)
                });
            } else if !size.is_static && self.inventory.uses_size(number) {
                signature.add_index(format!("%n{number}"), |call| size.in_call(call));
            }
        }
        if self.inventory.has_alpha {
            let argument = |_| Argument::Scalar(program.element, ALPHA);
            signature.add(format!("%alpha: {}", program.element), argument);
        }
        let mut buffer_of = vec![None; program.arrays.len()];
        for (number, array) in program.arrays.iter().enumerate() {
            let name = array_name(number);
            if self.inventory.born.contains(&number) {
                for dimension in (0..array.rank).filter(|_| !array.is_static) {
                    let size = |call: usize| self.extents[number].sizes[call][dimension];
                    signature.add_index(format!("{name}_size{dimension}"), size);
                }
                continue;
            } else if !self.inventory.uses_array(number) {
                continue;
            }
            let shared = array
                .alias
                .and_then(|alias| Some((buffer_of[alias.of]?, alias.distance)));
            let shared = shared.filter(|&(buffer, _): &(usize, _)| {
                signature.buffers[buffer].element == array.element
            });
            let (buffer, distance) = shared.unwrap_or_else(|| {
                signature.buffers.push(empty_buffer(array, magnitude));
                (signature.buffers.len() - 1, None)
            });
            buffer_of[number] = Some(buffer);
            let length = &mut signature.buffers[buffer].length;
            let start = distance.unwrap_or(*length as i64);
            for call in 0..program.calls {
                *length = (*length).max((start + self.place(number, call).1) as usize);
            }
            let view = |call| {
                Argument::Memref(View {
                    buffer,
                    start,
                    ..self.place(number, call).0
                })
            };
            match self.layout(number) {
                Layout::Window | Layout::Expanded | Layout::Collapsed => {
                    signature.add(format!("{name}_whole: {}", self.dense_type(number)), view);
                }
                _ => signature.add(format!("{name}: {}", self.array_type(number)), view),
            }
            if self.layout(number) == Layout::Linearised && !array.is_static {
                for dimension in 1..array.rank {
                    let size = |call: usize| self.extents[number].sizes[call][dimension];
                    signature.add_index(format!("{name}_size{dimension}"), size);
                }
            }
        }
        signature
    }

    /// The layout that an array asks for, if it can have it.
    pub fn layout(&self, number: usize) -> Layout {
        let array = &self.program.arrays[number];
        let is_possible = match array.layout {
            Layout::Dense => true,
            Layout::Strided { .. } => array.rank > 0 && !self.extents[number].sizes[0].contains(&0),
            Layout::Linearised => array.rank > 1,
            Layout::Window => array.rank > 0 && !array.is_static,
            Layout::Expanded | Layout::Collapsed => {
                array.rank > 1 && array.is_static && !self.extents[number].sizes[0].contains(&0)
            }
            Layout::Rows => array.rank > 1 && !array.is_static,
        };
        if is_possible && !self.inventory.born.contains(&number) {
            array.layout
        } else {
            Layout::Dense
        }
    }

    /// The descriptor of an argument at the start of a buffer, and the elements that it needs.
    fn place(&self, number: usize, call: usize) -> (View, i64) {
        let mut sizes = self.extents[number].sizes[call].clone();
        let (mut is_transposed, mut innermost, mut gap) = (false, 1, 0);
        match self.layout(number) {
            Layout::Linearised | Layout::Expanded => sizes = vec![sizes.iter().product()],
            Layout::Window => sizes.iter_mut().for_each(|size| *size += 1),
            Layout::Strided {
                is_transposed: is_so,
                stride,
            } => (is_transposed, innermost, gap) = (is_so, stride, 3),
            Layout::Dense | Layout::Rows | Layout::Collapsed => {}
        }
        let mut strides = vec![0; sizes.len()];
        let mut length = innermost.abs();
        for inward in 0..sizes.len() {
            let dimension = if is_transposed {
                inward
            } else {
                sizes.len() - 1 - inward
            };
            strides[dimension] = if inward == 0 { innermost } else { length };
            length = length * sizes[dimension] + gap;
        }
        let backward = sizes
            .iter()
            .zip(&strides)
            .map(|(size, stride)| (size - 1).max(0) * -stride.min(&0));
        let offset = gap + backward.sum::<i64>();
        (
            View {
                buffer: 0,
                start: 0,
                offset,
                sizes,
                strides,
            },
            length + gap,
        )
    }

    fn shape(&self, number: usize, sizes: &[i64]) -> String {
        let array = &self.program.arrays[number];
        let spell = |size| {
            if array.is_static {
                format!("{size}x")
            } else {
                "?x".into()
            }
        };
        format!("{}{}", joined(sizes.iter().map(spell), ""), array.element)
    }

    /// The type of an argument that has no strides of its own.
    pub fn dense_type(&self, number: usize) -> String {
        format!(
            "memref<{}>",
            self.shape(number, &self.place(number, 0).0.sizes)
        )
    }

    /// The type of the value that accesses name.
    pub fn array_type(&self, number: usize) -> String {
        let array = &self.program.arrays[number];
        let sizes = &self.extents[number].sizes[0];
        match self.layout(number) {
            Layout::Expanded => format!("memref<{}>", self.shape(number, sizes)),
            Layout::Collapsed => {
                format!("memref<{}>", self.shape(number, &[sizes.iter().product()]))
            }
            Layout::Window => view_type(array.rank, array.element),
            Layout::Strided { .. } => {
                let (view, _) = self.place(number, 0);
                let spell = |value: i64| {
                    if array.is_static {
                        value.to_string()
                    } else {
                        "?".into()
                    }
                };
                let strides = joined(view.strides.into_iter().map(spell), ", ");
                format!(
                    "memref<{}, strided<[{strides}], offset: {}>>",
                    self.shape(number, sizes),
                    spell(view.offset)
                )
            }
            _ => self.dense_type(number),
        }
    }
}

fn empty_buffer(array: &Array, magnitude: Option<i64>) -> Buffer {
    let values = match array.table {
        Some(limit) => Some(0..=limit - 1),
        None if array.element.is_float() => magnitude.map(|magnitude| -magnitude..=magnitude),
        None => Some(-100..=100),
    };
    Buffer {
        element: array.element,
        length: 0,
        values,
    }
}
