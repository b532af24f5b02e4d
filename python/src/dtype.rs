//! The element types, as NumPy, DLPack and MLIR know them.

use numpy::{PyArrayDescr, PyArrayDescrMethods};
use polyacc_call::abi::{Float, Scalar};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;

pub struct Dtype {
    /// NumPy's name, or that of `ml_dtypes`.
    pub name: &'static str,
    /// NumPy's `kind`, or `V` for a type of `ml_dtypes`.
    kind: u8,
    /// Its `DLDataTypeCode`.
    pub code: u8,
    pub scalar: Scalar,
    text: PyOnceLock<Py<PyString>>,
    descriptor: PyOnceLock<Py<PyArrayDescr>>,
}

const fn row(name: &'static str, kind: u8, code: u8, scalar: Scalar) -> Dtype {
    Dtype {
        name,
        kind,
        code,
        scalar,
        text: PyOnceLock::new(),
        descriptor: PyOnceLock::new(),
    }
}

/// A result gets the first that stands for its type, so integers come back signed.
static DTYPES: [Dtype; 17] = [
    row("float64", b'f', 2, Scalar::Float(Float::F64)),
    row("float32", b'f', 2, Scalar::Float(Float::F32)),
    row("int64", b'i', 0, Scalar::Integer { bits: 64 }),
    row("int32", b'i', 0, Scalar::Integer { bits: 32 }),
    row("int16", b'i', 0, Scalar::Integer { bits: 16 }),
    row("int8", b'i', 0, Scalar::Integer { bits: 8 }),
    row("uint64", b'u', 1, Scalar::Integer { bits: 64 }),
    row("uint32", b'u', 1, Scalar::Integer { bits: 32 }),
    row("uint16", b'u', 1, Scalar::Integer { bits: 16 }),
    row("uint8", b'u', 1, Scalar::Integer { bits: 8 }),
    row("bool", b'b', 6, Scalar::Integer { bits: 1 }),
    row("complex128", b'c', 5, Scalar::Complex(Float::F64)),
    row("complex64", b'c', 5, Scalar::Complex(Float::F32)),
    row("float16", b'f', 2, Scalar::Float(Float::F16)),
    row("bfloat16", b'V', 4, Scalar::Float(Float::BF16)),
    row("float8_e4m3fn", b'V', 10, Scalar::Float(Float::F8E4M3FN)),
    row("float8_e5m2", b'V', 12, Scalar::Float(Float::F8E5M2)),
];

/// `NPY_NTYPES_LEGACY`: the types from this number on are not NumPy's own numbers.
const BUILT_IN: i32 = 24;

impl Dtype {
    pub fn named(name: &str) -> Option<&'static Self> {
        DTYPES.iter().find(|own| own.name == name)
    }

    pub fn of_dlpack(code: u8, bits: u8) -> Option<&'static Self> {
        (DTYPES.iter()).find(|own| own.code == code && 8 * own.scalar.size() == usize::from(bits))
    }

    /// `None` also for the other byte order.
    pub fn of_numpy(descriptor: &Bound<PyArrayDescr>) -> Option<&'static Self> {
        if descriptor.is_native_byteorder() == Some(false) {
            return None;
        }
        if descriptor.num() >= BUILT_IN {
            return Self::named(&descriptor.to_string());
        }
        let (kind, size) = (descriptor.kind(), descriptor.itemsize());
        (DTYPES.iter()).find(|own| own.kind == kind && kind != b'V' && own.scalar.size() == size)
    }

    pub fn of_result(element: Scalar) -> &'static Self {
        let found = DTYPES.iter().find(|own| own.stands_for(element));
        found.expect("the compiler exports no function with another type")
    }

    pub fn stands_for(&self, element: Scalar) -> bool {
        match element {
            Scalar::Index => self.scalar == Scalar::Integer { bits: 64 },
            _ => self.scalar == element,
        }
    }

    pub fn text<'py>(&self, py: Python<'py>) -> Bound<'py, PyString> {
        let intern = || PyString::intern(py, self.name).unbind();
        self.text.get_or_init(py, intern).bind(py).clone()
    }

    pub fn descriptor<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        let make = || -> PyResult<_> {
            // The import tells NumPy of its types.
            if self.kind == b'V' {
                py.import("ml_dtypes")?;
            }
            Ok(PyArrayDescr::new(py, self.name)?.unbind())
        };
        Ok(self.descriptor.get_or_try_init(py, make)?.bind(py).clone())
    }
}
