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
mod functions;
mod import;
mod loops;
mod obstacles;
mod operations;
mod options;
mod pipeline;
mod prepare;
mod raise;
mod reduce;
mod schedule;
mod scop;
mod symbols;
mod to_cubin;
mod to_gpu;
mod to_llvm;
mod toolkit;
mod views;

pub use options::{Arch, FloatMode, OptionError, Options};
pub use pipeline::{Stage, context, opt_main, pipeline, pipeline_until, register};
pub use prepare::tidy;
pub use to_cubin::{DeviceImage, KernelResources, device_images};
pub use to_llvm::stock_pipeline;
pub use toolkit::{MissingTool, Toolkit};
