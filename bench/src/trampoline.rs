//! Loads a nest, and times calls of it.

use std::path::Path;
use std::time::Instant;

use libloading::Library;
use polyacc_call::abi;

use crate::{Argument, Buffers, Result};

/// A nest in its library. That stays loaded, for libomp's threads and the runtime's report at exit.
pub struct Trampoline(abi::Trampoline);

impl Trampoline {
    /// `path` is a library that this package has built.
    pub fn load(path: &Path, symbol: &str) -> Result<Self> {
        // SAFETY: this package made the library, with a function of this type.
        unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            Ok(Self(*library.get(symbol.as_bytes())?))
        }
    }

    /// Returns the milliseconds that the call took.
    pub fn call(&self, memory: &mut Buffers) -> f64 {
        let (arguments, results) = memory.buffers.split_at_mut(memory.input.arguments.len());
        let mut slots = Vec::new();
        for (argument, buffer) in memory.input.arguments.iter().zip(arguments) {
            match argument {
                Argument::Scalar(bits) => slots.push(*bits as i64),
                Argument::Array(sample) => {
                    let base = buffer.bytes_mut().as_mut_ptr().expose_provenance() as i64;
                    slots.extend([base, base].into_iter().chain(sample.descriptor()));
                }
            }
        }
        let mut words = vec![0; results.len()];
        let start = Instant::now();
        // SAFETY: the trampoline and the input were made from one signature. Whatever the
        // code breaks beyond that ends with this process.
        unsafe { self.0(slots.as_ptr(), words.as_mut_ptr()) };
        let elapsed = start.elapsed();
        for (result, word) in results.iter_mut().zip(words) {
            let length = result.bytes().len();
            (result.bytes_mut()).copy_from_slice(&word.to_le_bytes()[..length]);
        }
        elapsed.as_secs_f64() * 1e3
    }
}
