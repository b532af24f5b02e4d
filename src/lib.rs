//! A polyhedral compiler from MLIR's affine dialect to NVIDIA GPUs.
//!
//! A [`Compiler`] takes a [`Source`], and can:
//!
//! - [`load`](Compiler::load) it into this process, to be called on slices or `ndarray` views;
//! - [`build`](Compiler::build) it from a build script, into typed functions that need no LLVM;
//! - [`compile`](Compiler::compile) it to the bytes of a [`Product`], such as a cubin or PTX;
//! - [`explain`](Compiler::explain) what it does with it, and be [steered](Compiler::steer);
//! - [`run`](Compiler::run) it on a [`Device`], or [`verify`](Compiler::verify) it against MLIR's own
//!   lowering;
//! - [`estimate`](Compiler::estimate) the time of a call, or [`tune`](Compiler::tune) its kernels on a card.
//!
//! [`passes`] adds the same passes to a pass manager of yours.
//!
//! ```
//! use polyacc::{Compiler, Product, Source};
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
//! let compiler = Compiler::default();
//! let ptx = compiler.compile(&source, Product::Ptx)?;
//! assert!(String::from_utf8(ptx)?.contains(".entry double_0"));
//!
//! let double = compiler.load(&source)?.function("double")?;
//! let mut x = [1.0_f32, 2.0, 3.0];
//! // SAFETY: the loop stays within `x`.
//! unsafe { double.call([x.len().into(), x.as_mut_slice().into()]) }?;
//! assert_eq!(x, [2.0, 4.0, 6.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Bad input is an [`Error`], and a fault in the source says where it is:
//!
//! ```
//! use polyacc::{Compiler, Error, Product, Source};
//!
//! let source = Source::new("bad.mlir", "func.func @f() {\n  nonsense\n}");
//! let Err(Error::Source(errors)) = Compiler::default().compile(&source, Product::Object) else {
//!     panic!("the source does not parse");
//! };
//! assert_eq!((errors[0].position.line, errors[0].position.column), (2, 3));
//! ```

mod arguments;
mod bindings;
mod build_script;
mod calibrate;
mod callables;
mod card;
mod child;
mod compiler;
#[cfg(feature = "rustacuda")]
pub mod cuda;
mod device;
mod diagnostic;
mod doctor;
mod embedded;
mod error;
pub mod explain;
mod files;
mod header;
mod host;
mod interface;
mod library;
mod npy;
mod parse;
pub mod passes;
mod report;
mod request;
mod run;
mod signature;
mod source;
mod step;
mod trampolined;
mod unit;
mod verify;

pub use calibrate::{Calibration, calibrate};
pub use card::Card;
pub use compiler::{Compiler, Product};
pub use device::{Device, Gpu};
pub use diagnostic::{Diagnostic, Position, Severity};
pub use doctor::{Finding, doctor};
pub use embedded::write_runtime;
pub use error::Error;
pub use explain::Explanation;
pub use files::write_whole;
pub use library::Library;
pub use polyacc_launcher::Counters;
pub use polyacc_lowering::{
    Arch, Fallback, FloatMode, Memory, OptionError, Options, Processor, ScopId, Stage, Strategy,
    Target, TileSize, tree,
};
pub use report::{KernelReport, Report};
pub use request::Request;
pub use run::{Failure, Invocation, Outcome, emulate};
pub use source::Source;
pub use step::Step;
pub use verify::tune::{Attempt, Tuning};
pub use verify::{Verdict, Verification};

/// The version of melior that [`passes`] and [`Source::from_module`] take.
pub use melior;
/// Functions, their arguments and their results.
pub use polyacc_call as call;
/// The version of `ndarray` whose views are arguments.
pub use polyacc_call::ndarray;

#[doc(hidden)]
pub use trampolined::Trampolined;
#[doc(hidden)]
pub use verify::workload::{Instance, Workload};
