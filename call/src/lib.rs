//! Calls functions compiled by polyacc from Rust, with checked arguments and no LLVM.
//!
//! A program whose build script uses `polyacc::Compiler::build` depends on this crate, which brings
//! the runtime. The `polyacc` crate re-exports it as `polyacc::call`.
//!
//! A memref argument is a [`View`], or a [`ViewMut`] if the function may write to it. Slices convert
//! to views of rank 1, and with the feature `ndarray` so do that crate's arrays, of any rank.
//!
//! ```
//! use polyacc_call::View;
//!
//! let elements = [1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0];
//! assert!(View::new(&elements, [2, 3]).is_ok());
//! assert!(View::new(&elements, [2, 4]).is_err());
//! ```

#[doc(hidden)]
#[allow(missing_docs)]
pub mod abi;
mod argument;
mod element;
mod error;
#[cfg(feature = "ndarray")]
mod from_ndarray;
mod function;
mod output;
mod view;

pub use argument::Argument;
pub use element::{Bf16, Element, F16};
pub use error::CallError;
pub use function::Function;
#[cfg(feature = "ndarray")]
pub use ndarray;
pub use num_complex::Complex;
pub use output::{Array, Output};
pub use view::{View, ViewMut};
