//! What a function takes and returns, in the terms needed to call it from outside.

use melior::ir::r#type::{FunctionType, IntegerType, RankedTensorType};
use polyacc_call::abi::{Float, Parameter, Scalar, Shape, Strided};
use polyacc_dialects::ir::{complex_part, float_bits, is_identity, shape};
use polyacc_dialects::prelude::*;
use polyacc_launcher::Returns;

#[derive(Clone, Debug)]
pub(crate) struct Signature {
    pub arguments: Vec<Parameter>,
    pub results: Vec<Parameter>,
}

/// MLIR's mark for a size, stride or offset that is known only at run time.
pub(crate) const DYNAMIC: i64 = i64::MIN;

impl Signature {
    /// The signature of a `func.func`, or the first type in it that cannot cross a call.
    pub fn of(function: Op) -> Result<Self, String> {
        let r#type = function
            .type_attr("function_type")
            .and_then(|r#type| FunctionType::try_from(r#type).ok());
        let r#type = r#type.expect("a verified function has a function type");
        let parameter = |r#type: Type| parameter(r#type).ok_or_else(|| r#type.to_string());
        let inputs = (0..r#type.input_count()).flat_map(|index| r#type.input(index));
        let results = (0..r#type.result_count()).flat_map(|index| r#type.result(index));
        Ok(Self {
            arguments: inputs.map(parameter).collect::<Result<_, _>>()?,
            results: results.map(parameter).collect::<Result<_, _>>()?,
        })
    }

    /// The arguments and then the results.
    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> + Clone {
        self.arguments.iter().chain(&self.results)
    }

    pub fn returns(&self) -> Vec<Returns> {
        let returns = |result: &Parameter| match &result.shape {
            None if result.element.parts() > 1 => Returns::Complex {
                part_size: result.element.part().size(),
            },
            None => Returns::Scalar,
            Some(shape) => Returns::Array {
                rank: shape.sizes.len(),
                element_size: result.element.size(),
            },
        };
        self.results.iter().map(returns).collect()
    }
}

fn parameter(r#type: Type) -> Option<Parameter> {
    if let Ok(tensor) = RankedTensorType::try_from(r#type) {
        return Some(Parameter {
            element: scalar(tensor.element()).filter(|_| tensor.encoding().is_none())?,
            shape: Some(Shape {
                sizes: shape(r#type)?,
                strided: None,
            }),
        });
    }
    let Ok(memref) = MemRefType::try_from(r#type) else {
        return Some(Parameter {
            element: scalar(r#type)?,
            shape: None,
        });
    };
    let strided = if is_identity(memref) {
        None
    } else {
        Some(strided(memref)?)
    };
    Some(Parameter {
        element: scalar(memref.element())?,
        shape: Some(Shape {
            sizes: shape(r#type)?,
            strided,
        }),
    })
}

pub(crate) fn scalar(r#type: Type) -> Option<Scalar> {
    if let Ok(integer) = IntegerType::try_from(r#type) {
        let bits = integer.width();
        return (1..=64).contains(&bits).then_some(Scalar::Integer { bits });
    }
    if let Some(part) = complex_part(r#type) {
        return scalar(part)?
            .as_float()
            .filter(|&float| float >= Float::F32)
            .map(Scalar::Complex);
    }
    let byte = (float_bits(r#type) == Some(8)).then(|| r#type.to_string());
    let candidates = [
        (
            byte.as_deref() == Some("f8E5M2"),
            Scalar::Float(Float::F8E5M2),
        ),
        (
            byte.as_deref() == Some("f8E4M3FN"),
            Scalar::Float(Float::F8E4M3FN),
        ),
        (r#type.is_index(), Scalar::Index),
        (r#type.is_bf16(), Scalar::Float(Float::BF16)),
        (r#type.is_f16(), Scalar::Float(Float::F16)),
        (r#type.is_f32(), Scalar::Float(Float::F32)),
        (r#type.is_f64(), Scalar::Float(Float::F64)),
    ];
    candidates
        .into_iter()
        .find_map(|(matches, scalar)| matches.then_some(scalar))
}

/// melior's own accessor does not say when a layout has no strides.
fn strided(memref: MemRefType) -> Option<Strided> {
    let mut strides = vec![0; memref.rank()];
    let mut offset = 0;
    // SAFETY: there is room for one stride per dimension.
    let found = unsafe {
        mlir_sys::mlirMemRefTypeGetStridesAndOffset(
            memref.to_raw(),
            strides.as_mut_ptr(),
            &mut offset,
        )
    };
    let known = |value| (value != DYNAMIC).then_some(value);
    (found.value != 0).then(|| Strided {
        offset: known(offset),
        strides: strides.into_iter().map(known).collect(),
    })
}
