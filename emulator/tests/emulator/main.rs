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
mod mbarriers;
mod mlir;
mod mma_types;
mod peers;
mod peers_hopper;
mod pipelines;
mod specialised;
mod speed;
mod tensor_maps;
mod toolchain;
mod wgmma;
