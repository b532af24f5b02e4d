//! The polyacc MLIR dialect, IR builders and pass registration.
//!
//! This crate holds all the C++ and `unsafe` code that passes need:
//!
//! - [`ir`] reads and edits IR through `Copy` handles;
//! - [`Builder`] creates it;
//! - [`affine`] reads affine maps and integer sets as plain data;
//! - [`pass`] registers passes and pipelines by name, with options.

pub mod affine;
mod build;
mod glue;
pub mod gpu;
pub mod ir;
pub mod jit;
pub mod pass;

pub use build::{Builder, Compare, FloatCompare, HostBox, OpBuilder, ValueMap};

use melior::{Context, dialect::DialectRegistry};

/// Everything that a pass usually names.
pub mod prelude {
    pub use crate::ir::{Block, Failed, Op, Value};
    pub use crate::{Builder, Compare, FloatCompare, HostBox, ValueMap};
    pub use melior::Context;
    pub use melior::ir::r#type::MemRefType;
    pub use melior::ir::{Attribute, AttributeLike, Location, ShapedTypeLike, Type, TypeLike};
}

/// Adds `polyacc`, every upstream dialect and their translations to LLVM IR to a context.
pub fn load_dialects(context: &Context) {
    let registry = DialectRegistry::new();
    // SAFETY: the registry is alive for the call.
    unsafe { glue::polyaccRegisterDialects(registry.to_raw()) };
    context.append_dialect_registry(&registry);
    context.load_all_available_dialects();
}
