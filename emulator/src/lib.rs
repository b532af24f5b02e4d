//! A checking PTX emulator behind the CUDA driver API.
//!
//! The product is the shared library: installed as `libcuda.so.1`, it stands in for NVIDIA's
//! driver. `docs/reference/emulator.md` describes its checks, counters and limits. A Rust program that links
//! this crate gets the same `cu*` symbols, and can read the [`report`] directly.
//!
//! | module | job |
//! |---|---|
//! | `ptx` | text to syntax tree |
//! | `load` | syntax tree to kernels: inlining, block order, register rows |
//! | `isa` | the meaning of each instruction |
//! | `memory` | address spaces, with their bounds, race checks and traffic counters |
//! | `tensor_map` | what the driver encodes for TMA |
//! | `exec` | warps, blocks and grids |
//! | `driver` | the driver API |
//!
//! The emulator knows nothing of the compiler whose output it runs.

mod card;
mod driver;
mod environment;
mod exec;
mod fault;
mod float;
mod isa;
mod lanes;
mod load;
mod memory;
mod ptx;
mod report;
mod simd;
mod tensor_map;

pub use driver::report;
pub use polyacc_launcher::Counters;
pub use report::{KernelReport, Report};
