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

use polyacc_call::abi::{Float, Parameter, Scalar, Trampoline};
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
        let enter = |trampoline: Trampoline, given: &[Vec<i64>], results: &mut [i64]| {
            let passed = self.parameters.iter().zip(given);
            let mut slots = Vec::from_iter(passed.flat_map(|(it, slots)| device_slots(it, slots)));
            let (mut buffers, mut scalars, mut halves) =
                (given[self.parameters.len()..].iter(), 0, Vec::new());
            for result in &self.results {
                match result.shape {
                    Some(_) => slots.extend(
                        buffers
                            .next()
                            .into_iter()
                            .flat_map(|own| device_slots(result, own)),
                    ),
                    None => {
                        slots.push(results.as_mut_ptr().wrapping_add(scalars) as i64);
                        halves.extend(
                            (result.element == Scalar::Complex(Float::F32)).then_some(scalars),
                        );
                        scalars += result.element.parts();
                    }
                }
            }
            slots.push(handle(stream) as i64);
            // SAFETY: these are the parameters of `NAME_device`, which returns one scalar.
            unsafe { trampoline(slots.as_ptr(), &mut status) };
            // It writes both parts to the first of their slots.
            halves
                .into_iter()
                .for_each(|slot| results[slot + 1] = results[slot] >> 32);
        };
        // SAFETY: the results are scalars, each written to its slot. The caller vouches for the rest.
        let results = unsafe { self.function.call_by(arguments, enter) }?;
        match status as i32 {
            0 => Ok(results),
            -1 => Err(DeviceError::Assumption),
            -2 => Err(DeviceError::NoDevice),
            code => Err(DeviceError::Driver(code)),
        }
    }
}

/// What `NAME_device` takes of an argument's `slots` in MLIR's convention: a scalar, or the address of
/// the first element and then the sizes and strides that the type leaves open.
fn device_slots(parameter: &Parameter, slots: &[i64]) -> Vec<i64> {
    let (Some(shape), [_, base, offset, numbers @ ..]) = (&parameter.shape, slots) else {
        return slots.to_vec();
    };
    let address = base.wrapping_add(offset.wrapping_mul(parameter.element.size() as i64));
    let strides = shape.strided.iter().flat_map(|layout| &layout.strides);
    let open = (shape.sizes.iter().chain(strides).zip(numbers))
        .filter_map(|(fixed, &number)| fixed.is_none().then_some(number));
    [address].into_iter().chain(open).collect()
}

/// The `CUstream`, which rustacuda keeps private.
fn handle(stream: &Stream) -> usize {
    const { assert!(size_of::<Stream>() == size_of::<usize>()) };
    // SAFETY: in the one version that Cargo.toml allows, the handle is the only field.
    unsafe { mem::transmute_copy(stream) }
}
