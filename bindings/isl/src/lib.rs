//! isl-rs, over the isl that `build.rs` compiles.
#![allow(warnings, clippy::all)]

include!(concat!(env!("OUT_DIR"), "/sources/src/lib.rs"));
