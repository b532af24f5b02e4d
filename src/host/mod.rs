//! Host code: from the LLVM dialect to an object, and from there to a shared library.

mod bfloat;
mod exports;
mod ffi;
mod link;
mod module;

pub(crate) use exports::{bind_functions, check_exports, protect_globals};
pub(crate) use link::{archive, compiler_version, link, require_definitions, runner_utilities};
pub(crate) use module::HostModule;
