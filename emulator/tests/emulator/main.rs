//! Tests of the emulator through the driver API, on PTX that other compilers make as the tests run.

mod checks;
mod cooperation;
mod counters;
mod cuda;
mod driver;
mod fuzz;
mod harness;
mod host_reference;
mod instructions;
mod matrices;
mod mlir;
mod peers;
mod pipelines;
mod speed;
mod toolchain;
