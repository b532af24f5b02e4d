//! The passes and pipelines of polyacc.
//!
//! Each pass is a module with one entry point, which has a row in `pipeline::PASSES`:
//!
//! ```text
//! pub(crate) fn run<'c>(context: &'c Context, module: Op<'c>, options: &Options) -> Result<(), Failed>
//! ```
//!
//! Passes read and build IR through [`polyacc_dialects::prelude`], and speak through MLIR's
//! diagnostics.

mod affine_to_scf;
mod attempts;
mod device_entry;
mod emit;
pub mod estimates;
pub mod explain;
mod functions;
mod import;
mod jobs;
mod loops;
mod mirrors;
mod notes;
mod obstacles;
mod operations;
mod options;
mod parts;
mod pipeline;
mod prepare;
mod raise;
mod reduce;
mod schedule;
mod scop;
mod source_names;
mod spans;
mod structure;
mod symbols;
mod to_cpu;
mod to_cubin;
mod to_gpu;
mod to_llvm;
mod toolkit;
pub mod tuning;
mod views;

pub use device_entry::device_entries;
pub use options::{
    Arch, Fallback, FloatMode, Form, KEYS, Key, Memory, Numbers, OptionError, Options, Processor,
    Target, TileSize,
};
pub use pipeline::{Stage, context, opt_main, pipeline, pipeline_of, pipeline_until, register};
pub use polyacc_polyhedral::gpu::Strategy;
pub use polyacc_polyhedral::tree;
pub use prepare::tidy;
pub use schedule::{ScopId, Steering, schedule_file, steer};
pub use to_cpu::VECTOR_MATH;
pub use to_cubin::{DeviceImage, KernelResources, device_images};
pub use to_llvm::{Renamed, displaces, lower_as_stock, rename_definitions};
pub use toolkit::{MissingTool, Toolkit};
