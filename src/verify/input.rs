//! Made-up arguments: a small description, and the seeded values that it stands for.

use std::collections::BTreeMap;
use std::rc::Rc;

use polyacc_call::abi::{Float, Parameter, Scalar, Shape};
use polyacc_launcher::{Call, Layout, Value};

use crate::signature::Signature;

/// What a layout leaves open is made awkward: a dynamic offset is not zero, a dynamic innermost
/// stride is not one, and rows have gaps between them.
const DYNAMIC_OFFSET: i64 = 5;
const DYNAMIC_STRIDE: i64 = 2;
const ROW_GAP: i64 = 3;

/// The values in arrays of floats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Floats {
    /// Between -1 and 1.
    Signed,
    /// Between 0.5 and 1.5: for roots, logarithms, divisors, and sums that must not cancel.
    Positive,
    /// Matrices are symmetric and diagonally dominant, so positive definite: for solvers.
    Dominant,
    /// Signed, and so small that a row sums to less than one: for recurrences.
    Small,
}

impl Floats {
    /// In the order in which they are tried.
    pub const ALL: [Self; 4] = [Self::Signed, Self::Positive, Self::Dominant, Self::Small];
}

/// The least and the greatest value in arrays of integers.
pub(super) type Integers = (i64, i64);

/// One argument, apart from the contents of its array.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Argument {
    Scalar { bits: u64 },
    Array { sizes: Vec<i64> },
}

/// A description that determines every byte of the arguments.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Input {
    pub arguments: Vec<Argument>,
    pub floats: Floats,
    pub integers: Integers,
    /// The arrays that the user has given, by position.
    pub given: BTreeMap<usize, Rc<Value>>,
}

impl Input {
    /// The elements in all buffers.
    pub fn length(&self, signature: &Signature) -> i64 {
        let lengths = self
            .arguments
            .iter()
            .zip(&signature.arguments)
            .map(|pair| match pair {
                (
                    Argument::Array { sizes },
                    Parameter {
                        shape: Some(shape), ..
                    },
                ) => buffer_length(&lay_out(shape, sizes)),
                _ => 0,
            });
        lengths.fold(0, i64::saturating_add)
    }

    pub fn to_call(&self, signature: &Signature) -> Call {
        let arguments = self.arguments.iter().zip(&signature.arguments).enumerate();
        let arguments =
            arguments.map(
                |(seed, (argument, parameter))| match (argument, &parameter.shape) {
                    _ if self.given.contains_key(&seed) => (*self.given[&seed]).clone(),
                    (Argument::Array { sizes }, Some(shape)) => {
                        self.array(seed, parameter.element, lay_out(shape, sizes))
                    }
                    (Argument::Scalar { bits }, _) => scalar(parameter.element, *bits),
                    (Argument::Array { .. }, None) => {
                        unreachable!("an input is made from its signature")
                    }
                },
            );
        Call {
            arguments: arguments.collect(),
            returns: signature.returns(),
            iteration_budget: None,
        }
    }

    /// Fills the whole buffer, so that a stray write between the elements shows too.
    fn array(&self, seed: usize, element: Scalar, layout: Layout) -> Value {
        let (parts, element) = (element.parts(), element.part());
        let length = buffer_length(&layout) as usize * parts;
        let mut bytes = vec![0; length * element.size()];
        let longest = layout.sizes.iter().max().map_or(1.0, |&size| size as f64);
        for position in 0..length {
            let fraction = uniform(seed, position);
            let bits = match (element, self.floats) {
                (Scalar::Float(float), Floats::Positive) => float.encode(fraction + 0.5),
                (Scalar::Float(float), Floats::Small) => {
                    float.encode((2.0 * fraction - 1.0) / longest)
                }
                (Scalar::Float(float), _) => float.encode(2.0 * fraction - 1.0),
                _ => {
                    let (least, greatest) = self.integers;
                    (least + (fraction * (greatest - least + 1) as f64) as i64) as u64
                }
            };
            element.write(&mut bytes, position, bits);
        }
        if let (Scalar::Float(float), Floats::Dominant) = (element, self.floats) {
            layout.for_each(|subscripts, position| {
                if let [batch @ .., row, column] = subscripts {
                    let key = [row.min(column), row.max(column)].into_iter().chain(batch);
                    let fraction = uniform(
                        seed,
                        key.fold(0, |key, &part| hash(key, part as usize) as usize),
                    );
                    let value = if row == column {
                        longest * (1.0 + fraction)
                    } else {
                        2.0 * fraction - 1.0
                    };
                    element.write(&mut bytes, position as usize * parts, float.encode(value));
                    // A real matrix is Hermitian too.
                    (1..parts).for_each(|part| {
                        element.write(&mut bytes, position as usize * parts + part, 0)
                    });
                }
            });
        }
        Value::Array(layout, bytes)
    }

    pub fn describe(&self, signature: &Signature) -> String {
        let arguments = self.arguments.iter().zip(&signature.arguments);
        let arguments =
            arguments
                .enumerate()
                .map(
                    |(position, (argument, Parameter { element, .. }))| match argument {
                        Argument::Scalar { bits } => match self.given.get(&position) {
                            Some(value) => element.format_value(value.bytes()),
                            None => element.format_value(scalar(*element, *bits).bytes()),
                        },
                        Argument::Array { sizes } => {
                            format!(
                                "<{}{element}>",
                                String::from_iter(sizes.iter().map(|size| format!("{size}x")))
                            )
                        }
                    },
                );
        let mut text = format!("({})", Vec::from_iter(arguments).join(", "));
        let files = self
            .given
            .keys()
            .filter(|&&position| signature.arguments[position].shape.is_some());
        let positions = Vec::from_iter(files.map(usize::to_string));
        if !positions.is_empty() {
            text += &format!(", files for {}", positions.join(", "));
        }
        if makes_up(signature, &self.given, |element| {
            element.as_float().is_some()
        }) {
            text += match self.floats {
                Floats::Signed => ", floats in [-1, 1]",
                Floats::Positive => ", floats in [0.5, 1.5]",
                Floats::Dominant => ", symmetric and diagonally dominant matrices",
                Floats::Small => ", small floats",
            };
        }
        if makes_up(signature, &self.given, |element| {
            element.as_float().is_none()
        }) {
            text += &format!(", integers in [{}, {}]", self.integers.0, self.integers.1);
        }
        text
    }
}

/// Whether an array of `wanted` elements is not among those that are `given`.
pub(super) fn makes_up(
    signature: &Signature,
    given: &BTreeMap<usize, Rc<Value>>,
    wanted: impl Fn(Scalar) -> bool,
) -> bool {
    let mut arguments = signature.arguments.iter().enumerate();
    arguments.any(|(position, own)| {
        own.shape.is_some() && wanted(own.element) && !given.contains_key(&position)
    })
}

/// The argument that `bits` stand for. They are the real part of a complex one.
fn scalar(element: Scalar, bits: u64) -> Value {
    let Scalar::Complex(float) = element else {
        return Value::Scalar(bits.to_le_bytes());
    };
    let parts = [bits, float.encode(float.decode(bits) - 1.0)];
    Value::Complex(
        parts
            .iter()
            .flat_map(|part| part.to_le_bytes().into_iter().take(element.part().size()))
            .collect(),
    )
}

/// A float for the scalar argument at `position`. It is positive, since it may be a count or a scale.
pub(super) fn float_scalar(float: Float, position: usize) -> u64 {
    float.encode(0.5 + (uniform(position, 0) * 1000.0).round() / 1000.0)
}

/// `call` with each array element of type `float` moved by at most one unit in the last place.
pub(super) fn perturb(call: &Call, signature: &Signature, float: Float) -> Call {
    let mut call = call.clone();
    let element = Scalar::Float(float);
    for (seed, (value, parameter)) in call
        .arguments
        .iter_mut()
        .zip(&signature.arguments)
        .enumerate()
    {
        if parameter.element.part() == element && parameter.shape.is_some() {
            let bytes = value.bytes_mut();
            for position in 0..bytes.len() / element.size() {
                element.write(
                    bytes,
                    position,
                    element.read(bytes, position) ^ hash(!seed, position) & 1,
                );
            }
        }
    }
    call
}

/// The largest size of `dimension` at which the layout's static strides keep its elements apart.
pub(super) fn room(shape: &Shape, dimension: usize) -> i64 {
    let strides = shape
        .strided
        .as_ref()
        .map_or(&[][..], |strided| &strided.strides);
    let Some(&Some(own @ 1..)) = strides.get(dimension) else {
        return i64::MAX;
    };
    let wider = strides.iter().flatten().filter(|&&other| other > own);
    wider.map(|other| other / own).min().unwrap_or(i64::MAX)
}

pub(super) fn lay_out(shape: &Shape, sizes: &[i64]) -> Layout {
    let Some(strided) = &shape.strided else {
        return Layout::dense(sizes.to_vec());
    };
    let mut strides: Vec<_> = strided
        .strides
        .iter()
        .map(|stride| stride.unwrap_or(0))
        .collect();
    let reach = |strides: &[i64]| {
        let ends = strides
            .iter()
            .zip(sizes)
            .map(|(stride, size)| stride.saturating_abs().saturating_mul(size - 1));
        ends.fold(0, i64::saturating_add)
    };
    // From the innermost outwards, each dynamic stride steps over all that is placed already.
    for dimension in (0..sizes.len())
        .rev()
        .filter(|&dimension| strided.strides[dimension].is_none())
    {
        strides[dimension] = match reach(&strides) {
            ..=0 => DYNAMIC_STRIDE,
            covered => covered.saturating_add(1 + ROW_GAP),
        };
    }
    let backwards: Vec<_> = strides.iter().map(|&stride| stride.min(0)).collect();
    let offset = strided
        .offset
        .unwrap_or(reach(&backwards).saturating_add(DYNAMIC_OFFSET));
    Layout {
        offset,
        sizes: sizes.to_vec(),
        strides,
    }
}

/// The elements up to the last that `layout` reaches, or the largest length if it reaches before the first.
fn buffer_length(layout: &Layout) -> i64 {
    if layout.sizes.contains(&0) {
        return 0;
    }
    let ends = || {
        layout
            .sizes
            .iter()
            .zip(&layout.strides)
            .map(|(size, stride)| stride.saturating_mul(size - 1))
    };
    let first = ends()
        .filter(|end| *end < 0)
        .fold(layout.offset, i64::saturating_add);
    let last = ends()
        .filter(|end| *end > 0)
        .fold(layout.offset, i64::saturating_add);
    if first < 0 {
        i64::MAX
    } else {
        last.saturating_add(1)
    }
}

/// A number in `[0, 1)`.
fn uniform(seed: usize, position: usize) -> f64 {
    (hash(seed, position) >> 11) as f64 / (1_u64 << 53) as f64
}

/// SplitMix64, at one position of the stream that `seed` picks.
fn hash(seed: usize, position: usize) -> u64 {
    let mix = |z: u64| {
        let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    };
    mix(mix(seed as u64).wrapping_add(
        (position as u64)
            .wrapping_add(1)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15),
    ))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use polyacc_call::abi::Strided;

    fn strided(offset: Option<i64>, strides: &[Option<i64>]) -> Shape {
        Shape {
            sizes: vec![None; strides.len()],
            strided: Some(Strided {
                offset,
                strides: strides.to_vec(),
            }),
        }
    }

    #[test]
    fn elements_are_distinct_and_inside_their_buffer() {
        for strides in [
            [None, None],
            [None, Some(1)],
            [Some(1), None],
            [Some(64), Some(2)],
            [None, Some(-1)],
        ] {
            let layout = lay_out(&strided(None, &strides), &[5, 7]);
            let mut positions = BTreeSet::new();
            layout.for_each(|_, position| assert!(positions.insert(position), "{layout:?}"));
            assert!(positions.first() >= Some(&0), "{layout:?}");
            assert_eq!(positions.last(), Some(&(buffer_length(&layout) - 1)));
        }
    }

    #[test]
    fn a_static_stride_limits_the_dimension_inside_it() {
        let shape = strided(Some(0), &[Some(64), Some(2)]);
        assert_eq!([room(&shape, 0), room(&shape, 1)], [i64::MAX, 32]);
    }
}
