//! Arrays of any library, by where their elements are.

use std::ffi::c_int;
use std::ops::Range;
use std::{ptr, slice};

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyString, PyTuple};

use crate::dlpack;
use crate::dtype::Dtype;

/// An array of another library than NumPy.
#[pyclass(frozen, module = "polyacc._native")]
pub struct View {
    /// It keeps the elements alive.
    pub owner: Py<PyAny>,
    #[pyo3(get)]
    pub address: usize,
    pub dtype: &'static Dtype,
    pub sizes: Vec<i64>,
    /// In bytes.
    pub strides: Vec<i64>,
    pub is_writable: bool,
    #[pyo3(get)]
    pub on_device: bool,
}

#[pymethods]
impl View {
    /// No `strides` stand for row-major order.
    #[new]
    pub fn new(
        owner: Py<PyAny>,
        address: usize,
        dtype: &str,
        sizes: Vec<i64>,
        strides: Option<Vec<i64>>,
        is_writable: bool,
        on_device: bool,
    ) -> PyResult<Self> {
        let dtype = Dtype::named(dtype)
            .ok_or_else(|| PyTypeError::new_err(format!("arrays of {dtype} are not supported")))?;
        let stride = |axis: usize| {
            let inner = sizes[axis + 1..].iter();
            inner.fold(dtype.scalar.size() as i64, |all, &size| {
                all.saturating_mul(size)
            })
        };
        let strides = strides.unwrap_or_else(|| (0..sizes.len()).map(stride).collect());
        if strides.len() != sizes.len() || sizes.iter().any(|&size| size < 0) {
            let message = format!("no array has the shape {sizes:?} and the strides {strides:?}");
            return Err(PyValueError::new_err(message));
        }
        Ok(Self {
            owner,
            address,
            dtype,
            sizes,
            strides,
            is_writable,
            on_device,
        })
    }

    /// `is_writable` is for producers that cannot say that it is not.
    #[staticmethod]
    fn from_dlpack(capsule: &Bound<PyCapsule>, is_writable: bool) -> PyResult<Self> {
        dlpack::import(capsule, is_writable)
    }

    /// A capsule for an array on that CUDA device, which keeps this view's owner alive.
    fn to_dlpack<'py>(&self, py: Python<'py>, device: i32) -> PyResult<Bound<'py, PyCapsule>> {
        dlpack::export(py, self, device)
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.sizes)
    }
}

/// What a NumPy array or a [`View`] says of itself. No Python code may run while it is in use.
pub struct Array<'a, 'py> {
    object: &'a Bound<'py, PyAny>,
    pub address: usize,
    /// `None` for a NumPy array of any other type.
    pub dtype: Option<&'static Dtype>,
    pub element_bytes: i64,
    pub sizes: &'a [i64],
    /// In bytes.
    pub strides: &'a [i64],
    pub is_writable: bool,
    pub on_device: bool,
}

impl<'a, 'py> Array<'a, 'py> {
    /// `None` also for a subclass of NumPy's array, whose elements may mean something else.
    pub fn of(object: &'a Bound<'py, PyAny>) -> Option<Self> {
        if let Ok(view) = object.cast_exact::<View>() {
            let view = view.get();
            return Some(Self {
                object,
                address: view.address,
                dtype: Some(view.dtype),
                element_bytes: view.dtype.scalar.size() as i64,
                sizes: &view.sizes,
                strides: &view.strides,
                is_writable: view.is_writable,
                on_device: view.on_device,
            });
        }
        let array = object.cast_exact::<PyUntypedArray>().ok()?;
        let descriptor = array.dtype();
        let dtype = Dtype::of_numpy(&descriptor);
        const { assert!(size_of::<isize>() == size_of::<i64>()) };
        // SAFETY: the object is an array, which has a size and a stride for each dimension.
        unsafe {
            let fields = &*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr());
            Some(Self {
                object,
                address: fields.data as usize,
                dtype,
                element_bytes: descriptor.itemsize() as i64,
                sizes: slice::from_raw_parts(array.shape().as_ptr().cast(), array.ndim()),
                strides: slice::from_raw_parts(array.strides().as_ptr().cast(), array.ndim()),
                is_writable: fields.flags & NPY_ARRAY_WRITEABLE != 0,
                on_device: false,
            })
        }
    }

    /// This may run Python code.
    pub fn dtype_name(self) -> PyResult<Bound<'py, PyString>> {
        match self.dtype {
            Some(dtype) => Ok(dtype.text(self.object.py())),
            None => self.object.getattr("dtype")?.str(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sizes.contains(&0)
    }

    /// Whether it has no gaps, with `axes` from the innermost to the outermost.
    pub fn is_dense(&self, mut axes: impl Iterator<Item = usize>) -> bool {
        let mut expected = self.element_bytes;
        self.is_empty()
            || axes.all(|axis| {
                let fits = self.sizes[axis] == 1 || self.strides[axis] == expected;
                expected = expected.saturating_mul(self.sizes[axis]);
                fits
            })
    }

    /// From its lowest byte to the end of its highest.
    pub fn bytes(&self) -> Range<i128> {
        if self.is_empty() {
            return 0..0;
        }
        let first = self.address as i128;
        let mut range = first..first + i128::from(self.element_bytes);
        for (&size, &stride) in self.sizes.iter().zip(self.strides) {
            let reach = i128::from(size - 1) * i128::from(stride);
            range = range.start + reach.min(0)..range.end + reach.max(0);
        }
        range
    }
}

/// A NumPy array of elements that are elsewhere. `strides` count bytes.
///
/// # Safety
///
/// The elements live as long as `owner`, or for ever if there is none.
pub unsafe fn wrap<'py>(
    py: Python<'py>,
    dtype: &Dtype,
    address: usize,
    (sizes, strides): (&[i64], &[i64]),
    is_writable: bool,
    owner: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: NumPy copies the sizes and the strides, and takes the references to the type and the owner.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtype.descriptor(py)?.into_dtype_ptr(),
            sizes.len() as c_int,
            sizes.as_ptr().cast_mut().cast(),
            strides.as_ptr().cast_mut().cast(),
            ptr::with_exposed_provenance_mut(address),
            if is_writable { NPY_ARRAY_WRITEABLE } else { 0 },
            ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        if let Some(owner) = owner
            && PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) != 0
        {
            return Err(PyErr::fetch(py));
        }
        Ok(array)
    }
}

pub fn is_numpy_scalar(object: &Bound<PyAny>) -> bool {
    // SAFETY: both are live objects, and the second is a type.
    unsafe {
        let generic = npyffi::get_type_object(object.py(), NpyTypes::PyGenericArrType_Type);
        pyo3::ffi::PyObject_TypeCheck(object.as_ptr(), generic) != 0
    }
}
