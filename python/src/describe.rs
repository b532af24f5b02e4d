//! What `@polyacc.jit` must know of a call's arguments to pick its compiled code.

use std::ops::Range;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyTuple};

use crate::array::{Array, is_numpy_scalar};

/// `((kinds, overlaps), sizes)`, as `_native.pyi` has them.
#[pyfunction]
pub fn describe<'py>(arguments: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyTuple>> {
    let (py, count) = (arguments.py(), arguments.len());
    let (mut kinds, mut sizes) = (Vec::with_capacity(count), Vec::with_capacity(4 * count));
    let mut places = Vec::<(usize, bool, Range<i128>)>::with_capacity(count);
    let mut overlaps = Vec::new();
    for (position, argument) in arguments.iter().enumerate() {
        let converted;
        let array = match Array::of(&argument) {
            None if !is_scalar(&argument) => {
                static VIEW: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
                converted = (VIEW.import(py, "polyacc._arrays", "view")?).call1((&argument,))?;
                Array::of(&converted)
            }
            array => array,
        };
        let Some(array) = array else {
            kinds.push(argument.get_type().into_any());
            continue;
        };
        let (rank, bytes, on_device) = (array.sizes.len(), array.bytes(), array.on_device);
        for (earlier, is_on_device, other) in &places {
            if *is_on_device == on_device && bytes.start.max(other.start) < bytes.end.min(other.end)
            {
                overlaps.push((*earlier, position));
            }
        }
        places.push((position, on_device, bytes));
        sizes.extend(array.sizes);
        let layout = if array.is_dense((0..rank).rev()) {
            intern!(py, "C")
        } else if array.is_dense(0..rank) {
            intern!(py, "F")
        } else {
            intern!(py, "S")
        };
        let (r#type, is_writable) = (argument.get_type(), array.is_writable);
        let kind = (
            r#type,
            array.dtype_name()?,
            rank,
            layout,
            is_writable,
            on_device,
        );
        kinds.push(kind.into_pyobject(py)?.into_any());
    }
    overlaps.sort_unstable();
    let key = (PyTuple::new(py, kinds)?, PyTuple::new(py, overlaps)?);
    (key, PyTuple::new::<i64, _>(py, sizes)?).into_pyobject(py)
}

fn is_scalar(object: &Bound<PyAny>) -> bool {
    object.is_exact_instance_of::<PyInt>()
        || object.is_exact_instance_of::<PyFloat>()
        || object.is_exact_instance_of::<PyBool>()
        || object.is_exact_instance_of::<PyComplex>()
        || object.is_none()
        || is_numpy_scalar(object)
}
