//! `polyacc._native`: loads compiled libraries and calls them. It links neither MLIR nor LLVM, so it
//! imports quickly and cannot clash with the LLVM of Numba or Triton.

mod array;
mod describe;
mod dlpack;
mod dtype;
mod function;
mod results;
mod scalar;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        array::View,
        describe::describe,
        function::{Entry, load},
    };
}
