//! The arguments of a catalogued nest at one size, built in their order.

use std::ops::Range;

use polyacc_bench::{Argument, Float, Floors, Input, Sample, Scalar, Size, Target};

pub const I8: Scalar = Scalar::Integer { bits: 8 };
pub const I32: Scalar = Scalar::Integer { bits: 32 };
pub const I64: Scalar = Scalar::Integer { bits: 64 };
pub const BF16: Scalar = Scalar::Float(Float::BF16);
pub const F16: Scalar = Scalar::Float(Float::F16);
pub const F32: Scalar = Scalar::Float(Float::F32);
pub const F64: Scalar = Scalar::Float(Float::F64);

/// The values in an array.
#[derive(Clone)]
pub enum Values {
    /// Between -1 and 1.
    Signed,
    /// Between 0.5 and 1.5, where a long sum must not cancel.
    Positive,
    /// A symmetric and diagonally dominant matrix, so positive definite and in no need of pivots.
    Dominant,
    Within(Range<f64>),
}

pub enum Parameter {
    Scalar(Scalar, f64),
    Array {
        element: Scalar,
        sizes: Vec<i64>,
        /// The dimensions whose sizes are part of the type.
        static_dimensions: Range<usize>,
        values: Values,
    },
}

impl Parameter {
    pub fn element(&self) -> Scalar {
        match *self {
            Self::Scalar(element, _) | Self::Array { element, .. } => element,
        }
    }

    pub fn mlir_type(&self) -> String {
        let Self::Array {
            element,
            sizes,
            static_dimensions,
            ..
        } = self
        else {
            return self.element().to_string();
        };
        let spell = |(dimension, size)| match static_dimensions.contains(&dimension) {
            true => format!("{size}x"),
            false => "?x".into(),
        };
        let shape = String::from_iter(sizes.iter().enumerate().map(spell));
        format!("memref<{shape}{element}>")
    }

    fn argument(&self, seed: u64) -> Argument {
        let element = self.element();
        match self {
            Self::Scalar(_, value) => Argument::Scalar(element.encode(*value)),
            Self::Array { sizes, values, .. } => {
                let (range, diagonal) = match values {
                    Values::Signed => (-1.0..1.0, None),
                    Values::Positive => (0.5..1.5, None),
                    Values::Dominant => (-1.0..1.0, Some(sizes[0] as f64..2.0 * sizes[0] as f64)),
                    Values::Within(range) => (range.clone(), None),
                };
                let sample = Sample::uniform(element, sizes.clone(), range, diagonal, seed);
                Argument::Array(sample)
            }
        }
    }
}

#[derive(Default)]
pub struct Call {
    pub parameters: Vec<Parameter>,
    description: String,
    floors: Floors,
    target: Option<Target>,
}

impl Call {
    /// A call that starts with sizes of type `index`.
    pub fn with_indices(sizes: &[i64]) -> Self {
        Self::with_sizes(sizes, Scalar::Index)
    }

    /// A call that starts with sizes of type `i32`.
    pub fn with_integers(sizes: &[i64]) -> Self {
        Self::with_sizes(sizes, I32)
    }

    fn with_sizes(sizes: &[i64], element: Scalar) -> Self {
        let parameter = |size| Parameter::Scalar(element, size as f64);
        Self {
            parameters: sizes.iter().copied().map(parameter).collect(),
            description: Vec::from_iter(sizes.iter().map(i64::to_string)).join(", "),
            ..Self::default()
        }
    }

    pub fn scalars(mut self, element: Scalar, values: &[f64]) -> Self {
        let scalars = (values.iter()).map(|&value| Parameter::Scalar(element, value));
        self.parameters.extend(scalars);
        self
    }

    /// Arrays whose sizes are all dynamic.
    pub fn arrays(self, element: Scalar, values: Values, shapes: &[&[i64]]) -> Self {
        self.static_arrays(0..0, element, values, shapes)
    }

    /// Arrays whose sizes in `dimensions` are part of the type.
    pub fn static_arrays(
        mut self,
        dimensions: Range<usize>,
        element: Scalar,
        values: Values,
        shapes: &[&[i64]],
    ) -> Self {
        let arrays = shapes.iter().map(|sizes| Parameter::Array {
            element,
            sizes: sizes.to_vec(),
            static_dimensions: dimensions.clone(),
            values: values.clone(),
        });
        self.parameters.extend(arrays);
        self
    }

    pub fn static_array(self, element: Scalar, values: Values, sizes: &[i64]) -> Self {
        self.static_arrays(0..sizes.len(), element, values, &[sizes])
    }

    pub fn floors(mut self, bytes: i64, flops: i64) -> Self {
        self.floors = Floors { bytes, flops };
        self
    }

    pub fn target(mut self, target: Target) -> Self {
        self.target = Some(target);
        self
    }

    /// It should reach this `share` of the speed of PyTorch's version.
    pub fn beside_library(self, share: f64) -> Self {
        self.target(Target::Library { share })
    }

    /// It should move its floor, and the `reread` bytes of a second pass, nearly as fast as a copy.
    pub fn bandwidth_bound(self, reread: i64) -> Self {
        let bytes = self.floors.bytes + reread;
        self.target(Target::Bandwidth { bytes })
    }

    pub fn input(&self, size: Size) -> Input {
        // Longer sums and recurrences gather more rounding errors. TF32 still fails.
        let tolerance = |parameter: &Parameter| match (parameter.element(), size) {
            (F64, Size::Small) => 1e-12,
            (F64, _) => 1e-9,
            (F32, Size::Small) => 1e-4,
            (F32, _) => 4e-4,
            // Four units in the last place. Sums are in f32, so one unit is the result's rounding.
            // The rest is for operands that two versions round at different points, as in attention.
            (F16, _) => 4.0 / 1024.0,
            // The catalogue's other arrays are integers, or are only read.
            _ => 0.0,
        };
        let arguments = (self.parameters.iter().zip(0..)).map(|(p, seed)| p.argument(seed));
        Input {
            size,
            description: self.description.clone(),
            arguments: arguments.collect(),
            tolerances: self.parameters.iter().map(tolerance).collect(),
            floors: Some(self.floors),
            target: self.target.filter(|_| size != Size::Small),
        }
    }
}
