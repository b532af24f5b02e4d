//! MLIR allows any bytes in a symbol's name. Those that cannot stay as they are in an object file
//! are refused, lest two functions merge.

use polyacc_dialects::prelude::*;

use crate::Position;
use crate::error::{Error, Result};

pub(super) fn check(module: Op, file: &str) -> Result<()> {
    let is_definition =
        |op: &Op| op.is("memref.global") || op.is("func.func") && op.entry(0).is_some();
    for definition in module.walk().into_iter().filter(is_definition) {
        let fault = match definition.string("sym_name") {
            None => "it is not UTF-8",
            Some("") => "it is empty",
            Some(name) if name.contains('\0') => "it holds a zero byte",
            Some(name) if name.starts_with("llvm.") || name.starts_with('\x01') => {
                "LLVM reserves the way it starts"
            }
            Some(_) => continue,
        };
        let message = format!("an object file cannot have this name: {fault}");
        return Err(Error::at(
            Position::of(definition.location(), file),
            message,
        ));
    }
    Ok(())
}
