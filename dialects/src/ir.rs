//! `Copy` handles on IR, which can be compared and hashed.
//!
//! melior ties a handle to the borrow that it was read through, which suits building IR but not
//! rewriting it. These are tied to the context alone. The price is the same as in MLIR's C++ and in
//! melior: **a handle must not be used after its operation has been erased**. Their hashes come
//! from addresses, so never iterate over a map that has them as keys.

#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each block is one call of the C API on live handles, after a check of any position"
)]

use std::fmt;

/// Defines a handle on an MLIR object.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident, $raw:ident, $print:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<'c> {
            pub(crate) raw: $raw,
            context: std::marker::PhantomData<&'c melior::Context>,
        }

        impl $name<'_> {
            /// # Safety
            ///
            /// The object must be alive.
            pub(crate) unsafe fn from_raw(raw: $raw) -> Self {
                let context = std::marker::PhantomData;
                Self { raw, context }
            }

            /// # Safety
            ///
            /// The object must be alive or null.
            pub(crate) unsafe fn from_nullable(raw: $raw) -> Option<Self> {
                (!raw.ptr.is_null()).then(|| unsafe { Self::from_raw(raw) })
            }
        }

        impl PartialEq for $name<'_> {
            fn eq(&self, other: &Self) -> bool {
                self.raw.ptr == other.raw.ptr
            }
        }

        impl Eq for $name<'_> {}

        impl std::hash::Hash for $name<'_> {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.raw.ptr.hash(state);
            }
        }

        impl std::fmt::Display for $name<'_> {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str(&crate::glue::collect(|sink, data| unsafe {
                    $print(self.raw, sink, data)
                }))
            }
        }

        impl std::fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}

mod attribute;
mod block;
mod location;
mod op;
mod value;

pub use attribute::{
    complex_part, dense_integers, element_type, float_bits, is_identity, missing_resource, offset,
    result_types, shape, splat_value, strides,
};
pub use block::Block;
pub use location::{FilePosition, error_at, file_position, location_name};
pub use op::Op;
pub use value::Value;

/// Evidence that an error has been reported through MLIR's diagnostics, as by [`Op::error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failed;

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an error was reported")
    }
}

impl std::error::Error for Failed {}
