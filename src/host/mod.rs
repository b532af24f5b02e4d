//! Host code: from the LLVM dialect to an object, and from there to a shared library.

mod bfloat;
mod exports;
mod ffi;
mod libraries;
mod link;
mod module;
mod vector_math;

pub(crate) use exports::{bind_functions, check_exports, import_runtime, protect_globals};
pub(crate) use libraries::{openmp, require_definitions, runner_utilities};
pub(crate) use link::{archive, link, link_for_python};
pub(crate) use module::HostModule;
