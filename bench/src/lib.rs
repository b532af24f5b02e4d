//! What a bundle holds, and how its nests are called and checked. `polyacc-pack` writes it,
//! and `polyacc-bundle` reads it on another machine.

mod buffers;
mod compare;
mod manifest;
mod parallel;
mod sample;
mod trampoline;

pub use buffers::Buffers;
pub use manifest::{Argument, Floors, Formulas, Function, Input, Nest, Size, Target};
pub use parallel::{cores, map_in_parallel};
pub use polyacc_call::abi::{Float, Scalar};
pub use sample::Sample;
pub use trampoline::Trampoline;

/// Errors are only shown.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The runner, within the bundle.
pub const RUNNER: &str = "bin/polyacc-bundle";
/// The emulated driver, within the bundle.
pub const EMULATOR: &str = "emulator/libcuda.so.1";
/// The script that runs PyTorch's versions of the nests, within the bundle.
pub const LIBRARY_WORKER: &str = "libraries/worker.py";
/// Every [`Nest`], as a JSON array, within the bundle.
pub const MANIFEST: &str = "nests.json";
/// What a bundle of NPBench has of that project's checkout.
pub const NPBENCH: &str = "npbench/kernels";
/// The script that checks and times one of those kernels, within the bundle.
pub const NPBENCH_SCRIPT: &str = "npbench/measure.py";
/// The installed Python package, within the bundle.
pub const NPBENCH_PACKAGE: &str = "npbench/polyacc.tar.xz";
