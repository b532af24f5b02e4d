//! melior-macro, without `dialect!`.
#![allow(warnings, clippy::all)]

include!(concat!(env!("OUT_DIR"), "/sources/src/lib.rs"));
