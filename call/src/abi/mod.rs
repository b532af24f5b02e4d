//! The types that cross a call. The compiler and the code that it generates use this module, which
//! is no part of the stable interface.

mod scalar;
mod slots;

use std::ffi::CStr;
use std::{fmt, ptr};

use serde::{Deserialize, Serialize};

pub use scalar::{Float, Scalar};
pub use slots::{GLOBAL_ALLOCATION, call_device, split};

/// Calls a compiled function. Each slot holds one scalar of MLIR's convention in its low bytes.
pub type Trampoline = unsafe extern "C" fn(arguments: *const i64, results: *mut i64);

/// A scalar, or a ranked memref of them. A tensor counts as the memref that it will become.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    pub element: Scalar,
    pub shape: Option<Shape>,
}

/// A memref's type. `None` stands for `?`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shape {
    pub sizes: Vec<Option<i64>>,
    /// Absent for the identity layout.
    pub strided: Option<Strided>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Strided {
    pub offset: Option<i64>,
    pub strides: Vec<Option<i64>>,
}

impl Shape {
    /// Whether an array of these sizes has the rank and the static sizes.
    pub fn admits(&self, sizes: &[i64]) -> bool {
        self.sizes.len() == sizes.len()
            && (self.sizes.iter().zip(sizes))
                .all(|(wanted, size)| wanted.is_none_or(|wanted| wanted == *size))
    }
}

/// As MLIR spells the type.
impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(shape) = &self.shape else {
            return self.element.fmt(f);
        };
        let spell = |value: &Option<i64>| value.map_or("?".into(), |value| value.to_string());
        f.write_str("memref<")?;
        for size in &shape.sizes {
            write!(f, "{}x", spell(size))?;
        }
        self.element.fmt(f)?;
        if let Some(Strided { offset, strides }) = &shape.strided {
            let strides = Vec::from_iter(strides.iter().map(spell)).join(", ");
            write!(f, ", strided<[{strides}], offset: {}>", spell(offset))?;
        }
        f.write_str(">")
    }
}

/// What a shared library of trampolines holds, for a process that loads it without the compiler.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub functions: Vec<Entry>,
    /// The symbol of [`Support::release`].
    pub release: String,
}

/// A public function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// Each with whether the function may write to it.
    pub arguments: Vec<(Parameter, bool)>,
    pub results: Vec<Parameter>,
    /// Sizes that must be equal for the function to be defined.
    pub equal_sizes: Vec<[Dimension; 2]>,
    /// Of its trampoline.
    pub symbol: String,
    /// Of the trampoline of its `NAME_device`.
    pub device_symbol: Option<String>,
}

/// One size of an array argument.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dimension {
    pub argument: usize,
    pub axis: usize,
}

/// What a call needs beside its own trampoline.
#[derive(Clone, Copy, Debug)]
pub struct Support {
    /// Takes a memref of rank 0 and deallocates it, as the compiled code would.
    pub release: Trampoline,
    pub catch_errors: extern "C" fn(),
    pub caught_error: extern "C" fn() -> *const std::ffi::c_char,
}

impl Support {
    /// For code that is linked into this program, and so uses this crate's runtime.
    #[cfg(feature = "runtime")]
    pub fn linked(release: Trampoline) -> Self {
        Self {
            release,
            catch_errors: polyacc_runtime::abi::polyacc_catch_errors,
            caught_error: polyacc_runtime::abi::polyacc_caught_error,
        }
    }

    /// Runs `call`, and returns the first error that the runtime has met in it.
    pub fn catch(&self, call: impl FnOnce()) -> Option<String> {
        (self.catch_errors)();
        call();
        let error = (self.caught_error)();
        // SAFETY: the runtime keeps the text until this thread catches again.
        (!error.is_null()).then(|| unsafe { CStr::from_ptr(error) }.to_string_lossy().into())
    }

    /// # Safety
    ///
    /// `allocation` is the first slot of a returned array that is no argument and no global, and
    /// nothing uses it again.
    pub unsafe fn free(&self, allocation: i64) {
        // SAFETY: see above.
        unsafe { (self.release)([allocation, allocation, 0].as_ptr(), ptr::null_mut()) }
    }
}
