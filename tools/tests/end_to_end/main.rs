//! The `polyacc` command, used as a user would. No GPU is needed.

mod cases;
mod client;
mod commands;
mod corpus;
mod cpu;
mod device_memory;
mod explain;
mod failing_devices;
mod header;
mod inputs;
mod leaks;
mod linking;
mod npy;
mod outputs;
mod polybench;
mod products;
mod reductions;
mod sass;
mod saved;
mod size;
mod speed;
mod support;
mod terminal;
mod tutorial;
mod verify;
