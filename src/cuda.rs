//! Calls on [`rustacuda`]'s buffers, in the caller's context and stream. It needs the feature
//! `rustacuda`.
//!
//! ```no_run
//! use polyacc::cuda::rustacuda::prelude::*;
//! use polyacc::{Compiler, Source, cuda};
//!
//! # let source = Source::new("double.mlir", "");
//! let double = Compiler::default().load_on_device(&source, "double")?;
//! let _context = cuda::rustacuda::quick_init()?;
//! let stream = Stream::new(StreamFlags::DEFAULT, None)?;
//! let mut x = DeviceBuffer::from_slice(&[1.0_f32; 64])?;
//! // SAFETY: the loop stays within `x`, which is left alone until the stream is done.
//! unsafe { double.call(&stream, [64_usize.into(), cuda::view_mut(&mut x, [64])?]) }?;
//! stream.synchronize()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod buffer;
mod load;

use std::mem;

use polyacc_call::abi::{Parameter, Trampoline, call_device};
use polyacc_call::{Argument, CallError, Function, Output};
use rustacuda::stream::Stream;

pub use buffer::{Buffer, view, view_mut};
/// The version of `rustacuda` whose buffers are arguments.
pub use rustacuda;

/// A function's `NAME_device`, from [`Compiler::load_on_device`](crate::Compiler::load_on_device).
/// Several threads may call it at once, in any contexts.
#[derive(Clone, Debug)]
pub struct DeviceFunction {
    function: Function,
    parameters: Vec<Parameter>,
    results: Vec<Parameter>,
}

/// Why a call of a [`DeviceFunction`] has failed. Unless it is [`Self::Call`], the runtime has also
/// printed the reason.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// The arguments do not suit the function's type. Nothing has run.
    #[error(transparent)]
    Call(#[from] CallError),
    /// An array is not in this device's memory, overlaps another, or is too small for the loops.
    #[error("the arguments break an assumption of the kernels")]
    Assumption,
    /// There is no driver, or no code for this card.
    #[error("no usable GPU")]
    NoDevice,
    /// A call of the driver has failed with this `CUresult`.
    #[error("the CUDA driver failed with error {0}")]
    Driver(i32),
}

impl DeviceFunction {
    /// Checks the arguments, and queues the kernels on `stream`, which is of the current context.
    /// Arrays come from [`view`] and [`view_mut`]. After the function's own arguments comes a dense
    /// buffer for each array that it returns. The other results are returned, and the call waits for those.
    ///
    /// # Safety
    ///
    /// As for [`Function::call`]. And the buffers stay borrowed until `stream` has done the work,
    /// which the Rust compiler cannot see.
    pub unsafe fn call<'a>(
        &self,
        stream: &Stream,
        arguments: impl IntoIterator<Item = Argument<'a>>,
    ) -> Result<Vec<Output>, DeviceError> {
        let mut status = 0;
        let (parameters, results, stream) = (&self.parameters, &self.results, handle(stream));
        let enter = |trampoline: Trampoline, given: &[i64], scalars: &mut [i64]| {
            // SAFETY: `load_on_device` made the trampoline and the signature from one function.
            status =
                unsafe { call_device(trampoline, parameters, results, given, scalars, stream) };
        };
        // SAFETY: the results are scalars, each written to its slot. The caller vouches for the rest.
        let results = unsafe { self.function.call_by(arguments, enter) }?;
        match status {
            0 => Ok(results),
            -1 => Err(DeviceError::Assumption),
            -2 => Err(DeviceError::NoDevice),
            code => Err(DeviceError::Driver(code)),
        }
    }
}

/// The `CUstream`, which rustacuda keeps private.
fn handle(stream: &Stream) -> usize {
    const { assert!(size_of::<Stream>() == size_of::<usize>()) };
    // SAFETY: in the one version that Cargo.toml allows, the handle is the only field.
    unsafe { mem::transmute_copy(stream) }
}
