//! Python's and NumPy's numbers as slots.

use polyacc_call::abi::{Float, Scalar};
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyFloat, PyInt};
use pyo3::{IntoPyObjectExt, intern};

use crate::array::is_numpy_scalar;

/// Why an object is no value of a type.
pub enum Unfit {
    Type,
    Range,
}

pub fn push(scalar: Scalar, object: &Bound<PyAny>, slots: &mut Vec<i64>) -> Result<(), Unfit> {
    match push_builtin(scalar, object, slots) {
        Err(Unfit::Type) if is_numpy_scalar(object) => {
            let item = object.call_method0(intern!(object.py(), "item"));
            push_builtin(scalar, &item.map_err(|_| Unfit::Type)?, slots)
        }
        outcome => outcome,
    }
}

fn push_builtin(scalar: Scalar, object: &Bound<PyAny>, slots: &mut Vec<i64>) -> Result<(), Unfit> {
    let real = || {
        if !object.is_instance_of::<PyFloat>() && !object.is_instance_of::<PyInt>() {
            return Err(Unfit::Type);
        }
        object.extract::<f64>().map_err(|_| Unfit::Range)
    };
    match scalar {
        Scalar::Float(float) => slots.push(encode(float, real()?)?),
        Scalar::Complex(float) => {
            let (re, im) = match object.cast::<PyComplex>() {
                Ok(number) => (number.real(), number.imag()),
                Err(_) => (real()?, 0.0),
            };
            slots.extend([encode(float, re)?, encode(float, im)?]);
        }
        Scalar::Integer { .. } | Scalar::Index => {
            let object = object.cast::<PyInt>().map_err(|_| Unfit::Type)?;
            let value = (object.extract::<i64>().map(i128::from))
                .or_else(|_| object.extract::<u64>().map(i128::from))
                .map_err(|_| Unfit::Range)?;
            // MLIR's integers have no sign, so both readings are allowed.
            let range = match scalar {
                Scalar::Integer { bits: 1 } => 0..2,
                Scalar::Integer { bits } => -(1 << (bits - 1))..1 << bits,
                _ => -(1 << 63)..1 << 63,
            };
            slots.push(
                range
                    .contains(&value)
                    .then_some(value as i64)
                    .ok_or(Unfit::Range)?,
            );
        }
    }
    Ok(())
}

fn encode(float: Float, value: f64) -> Result<i64, Unfit> {
    let bits = float.encode(value);
    let overflows = value.is_finite() && !float.decode(bits).is_finite();
    (!overflows).then_some(bits as i64).ok_or(Unfit::Range)
}

pub fn read<'py>(py: Python<'py>, scalar: Scalar, slots: &[i64]) -> PyResult<Bound<'py, PyAny>> {
    let bits = |part: usize| scalar.part().truncate(slots[part] as u64);
    match scalar {
        Scalar::Integer { bits: 1 } => (bits(0) != 0).into_bound_py_any(py),
        Scalar::Integer { .. } | Scalar::Index => scalar.integer(bits(0)).into_bound_py_any(py),
        Scalar::Float(float) => float.decode(bits(0)).into_bound_py_any(py),
        Scalar::Complex(float) => {
            Ok(
                PyComplex::from_doubles(py, float.decode(bits(0)), float.decode(bits(1)))
                    .into_any(),
            )
        }
    }
}
