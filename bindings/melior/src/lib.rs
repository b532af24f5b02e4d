//! melior 0.27.8, without the parts that need TableGen.
#![allow(warnings, clippy::all)]

#[cfg(not(feature = "registry"))]
include!(concat!(env!("OUT_DIR"), "/sources/src/lib.rs"));

#[cfg(feature = "registry")]
pub use registry::*;
