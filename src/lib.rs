//! A polyhedral compiler from MLIR's affine dialect to NVIDIA GPUs.
//!
//! A [`Compiler`] turns a [`Source`] into a [`Product`], runs it on a [`Device`], or verifies it
//! against MLIR's own lowering. The `polyacc` command is a thin layer on this crate.
//!
//! ```
//! use polyacc::{Compiler, Options, Product, Source};
//!
//! let source = Source::new(
//!     "double.mlir",
//!     "func.func @double(%n: index, %x: memref<?xf32>) {
//!        affine.for %i = 0 to %n {
//!          %v = affine.load %x[%i] : memref<?xf32>
//!          %w = arith.addf %v, %v : f32
//!          affine.store %w, %x[%i] : memref<?xf32>
//!        }
//!        return
//!      }",
//! );
//! let ptx = Compiler::new(Options::default()).compile(&source, Product::Ptx)?;
//! assert!(String::from_utf8_lossy(&ptx).contains(".entry double_0"));
//! # Ok::<(), polyacc::Error>(())
//! ```

mod child;
mod compiler;
mod device;
mod diagnostic;
mod doctor;
mod embedded;
mod error;
mod files;
mod header;
mod host;
mod parse;
mod report;
mod run;
mod scalar;
mod signature;
mod source;
mod unit;
mod verify;

pub use compiler::{Compiler, Product};
pub use device::{Device, Gpu};
pub use diagnostic::{Diagnostic, Position, Severity};
pub use doctor::{Finding, doctor};
pub use embedded::write_runtime;
pub use error::Error;
pub use files::write_whole;
pub use polyacc_lowering::{Arch, FloatMode, Options};
pub use report::{Counters, KernelReport, Report};
pub use run::{Failure, Outcome, emulate};
pub use source::Source;
pub use verify::{Request, Verdict, Verification};

#[doc(hidden)]
pub use verify::workload::{Instance, Workload};
