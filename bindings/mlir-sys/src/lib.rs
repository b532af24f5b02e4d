//! MLIR's C API, as mlir-sys gives it.
#![allow(warnings, clippy::all)]

#[cfg(not(feature = "registry"))]
include!(concat!(env!("OUT_DIR"), "/bindings.rs"));

#[cfg(feature = "registry")]
pub use registry::*;
