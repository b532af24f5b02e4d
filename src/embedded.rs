//! The files that travel inside the executable, since `cargo install` copies nothing else.

use std::path::Path;

use crate::error::{Error, Result};
use crate::write_whole;

pub(crate) const RUNTIME_NAME: &str = "libpolyacc_runtime.a";

pub(crate) static RUNTIME: &[u8] =
    include_bytes!(concat!(env!("OUT_DIR"), "/libpolyacc_runtime.a"));
pub(crate) static EMULATOR: &[u8] =
    include_bytes!(concat!(env!("OUT_DIR"), "/libpolyacc_emulator.so"));
pub(crate) static LAUNCHER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/polyacc-launcher"));
static RUNTIME_HEADER: &[u8] = include_bytes!("../runtime/include/polyacc_runtime.h");

/// Writes `libpolyacc_runtime.a` and `polyacc_runtime.h` into `folder`, which is made if need be.
///
/// A [`Product::Object`](crate::Product::Object) is linked with this archive.
pub fn write_runtime(folder: impl AsRef<Path>) -> Result<()> {
    let folder = folder.as_ref();
    std::fs::create_dir_all(folder).map_err(Error::io("make the folder", folder))?;
    write_whole(folder.join(RUNTIME_NAME), RUNTIME)?;
    write_whole(folder.join("polyacc_runtime.h"), RUNTIME_HEADER)
}
