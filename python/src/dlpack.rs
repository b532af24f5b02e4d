//! DLPack's capsules. The structures are those of `dlpack.h`.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::slice;

use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::array::View;
use crate::dtype::Dtype;

const LEGACY: &CStr = c"dltensor";
const VERSIONED: &CStr = c"dltensor_versioned";

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;

const READ_ONLY: u64 = 1;
/// The producer made a copy, so a write would not reach its array.
const IS_COPIED: u64 = 2;

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Managed {
    tensor: Tensor,
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Managed),
}

#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    context: *mut c_void,
    deleter: *const c_void,
    flags: u64,
    tensor: Tensor,
}

/// The capsule is not marked as used. So it still owns the tensor, and the view owns the capsule.
pub fn import(capsule: &Bound<PyCapsule>, is_writable: bool) -> PyResult<View> {
    // SAFETY: the name says what the capsule points to, and every version starts with its number.
    let (tensor, flags) = unsafe {
        if capsule.is_valid_checked(Some(VERSIONED)) {
            let managed = capsule.pointer_checked(Some(VERSIONED))?;
            if managed.cast::<u32>().read() != 1 {
                return Err(PyBufferError::new_err("only DLPack 1 is supported"));
            }
            let managed = managed.cast::<Versioned>().as_ref();
            (&managed.tensor, managed.flags)
        } else {
            (
                capsule
                    .pointer_checked(Some(LEGACY))?
                    .cast::<Tensor>()
                    .as_ref(),
                0,
            )
        }
    };
    let on_device = match tensor.device_type {
        CPU | CUDA_HOST => false,
        CUDA | CUDA_MANAGED => true,
        other => {
            let message = format!("arrays on DLPack's device type {other} are not supported");
            return Err(PyTypeError::new_err(message));
        }
    };
    let Tensor {
        code, bits, lanes, ..
    } = *tensor;
    let dtype = (Dtype::of_dlpack(code, bits).filter(|_| lanes == 1)).ok_or_else(|| {
        let message =
            format!("arrays of DLPack's type ({code}, {bits}, {lanes}) are not supported");
        PyTypeError::new_err(message)
    })?;
    let numbers = |first: *const i64| {
        // SAFETY: a list that is not null has a number for each dimension.
        (!first.is_null()).then(|| unsafe { slice::from_raw_parts(first, tensor.ndim as usize) })
    };
    let in_bytes = |stride: &i64| stride.saturating_mul(dtype.scalar.size() as i64);
    View::new(
        capsule.clone().into_any().unbind(),
        tensor.data as usize + tensor.byte_offset as usize,
        dtype.name,
        numbers(tensor.shape).unwrap_or_default().to_vec(),
        numbers(tensor.strides).map(|strides| strides.iter().map(in_bytes).collect()),
        is_writable && flags & (READ_ONLY | IS_COPIED) == 0,
        on_device,
    )
}

/// A tensor of ours, and what it points to.
#[repr(C)]
struct Exported {
    managed: Managed,
    _sizes: Vec<i64>,
    _strides: Vec<i64>,
    _owner: Py<PyAny>,
}

/// In the legacy form, which every consumer takes.
pub fn export<'py>(py: Python<'py>, view: &View, device: i32) -> PyResult<Bound<'py, PyCapsule>> {
    unsafe extern "C" fn delete(managed: *mut Managed) {
        // SAFETY: it is the first field of the box below, and is deleted once.
        let exported = unsafe { Box::from_raw(managed.cast::<Exported>()) };
        Python::try_attach(|_| drop(exported));
    }
    unsafe extern "C" fn delete_if_unused(capsule: *mut ffi::PyObject) {
        // SAFETY: a consumer that takes the tensor renames the capsule.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, LEGACY.as_ptr()) != 0 {
                delete(ffi::PyCapsule_GetPointer(capsule, LEGACY.as_ptr()).cast());
            }
        }
    }
    let (sizes, width) = (view.sizes.clone(), view.dtype.scalar.size());
    let strides = Vec::from_iter(view.strides.iter().map(|stride| stride / width as i64));
    let tensor = Tensor {
        data: ptr::with_exposed_provenance_mut(view.address),
        device_type: CUDA,
        device_id: device,
        ndim: sizes.len() as i32,
        code: view.dtype.code,
        bits: 8 * width as u8,
        lanes: 1,
        shape: sizes.as_ptr(),
        strides: strides.as_ptr(),
        byte_offset: 0,
    };
    let exported = NonNull::from(Box::leak(Box::new(Exported {
        managed: Managed {
            tensor,
            context: ptr::null_mut(),
            deleter: delete,
        },
        _sizes: sizes,
        _strides: strides,
        _owner: view.owner.clone_ref(py),
    })));
    // SAFETY: the pointer is what the name promises, and lives until it is deleted.
    unsafe {
        PyCapsule::new_with_pointer_and_destructor(
            py,
            exported.cast(),
            LEGACY,
            Some(delete_if_unused),
        )
    }
}
