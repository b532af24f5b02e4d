//! What a bundle holds: `polyacc-pack` writes it, and `polyacc-bundle` reads it on another machine.

mod element;
mod manifest;
mod parallel;
mod sample;

pub use element::Element;
pub use manifest::{Argument, Floors, Function, Input, Nest, Size, Target};
pub use parallel::{cores, map_in_parallel};
pub use sample::Sample;

/// The runner, within the bundle.
pub const RUNNER: &str = "bin/polyacc-bundle";
/// The emulated driver, within the bundle.
pub const EMULATOR: &str = "emulator/libcuda.so.1";
/// The script that runs PyTorch's versions of the nests, within the bundle.
pub const LIBRARY_WORKER: &str = "libraries/worker.py";
/// Every [`Nest`], as a JSON array, within the bundle.
pub const MANIFEST: &str = "nests.json";
