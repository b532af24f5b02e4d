//! Runs code inside the compiler.

use crate::glue::lend;
use melior::ir::{Attribute, Module, Type, TypeLike};
use mlir_sys::*;

/// Calls `function` of a module in the LLVM dialect, and returns what `global` then holds, as a `tensor`. `None` if
/// this machine cannot run it.
///
/// # Safety
///
/// The function must have no arguments or results, and be safe to run. The global must have `bytes` bytes.
pub unsafe fn evaluate<'c>(
    module: &Module,
    function: &str,
    global: &str,
    tensor: Type<'c>,
    bytes: usize,
) -> Option<Attribute<'c>> {
    // SAFETY: the caller vouches for both symbols, the engine outlives their use, and the attribute is a copy.
    unsafe {
        // melior's engine does not tell that it could not be made.
        let engine =
            mlirExecutionEngineCreate(module.to_raw(), 0, 0, std::ptr::null(), false, true);
        if engine.ptr.is_null() {
            return None;
        }
        let [function, global] =
            [function, global].map(|name| mlirExecutionEngineLookup(engine, lend(name)));
        let function =
            std::mem::transmute::<*mut std::ffi::c_void, Option<extern "C" fn()>>(function);
        let value = function.filter(|_| !global.is_null()).and_then(|function| {
            function();
            Attribute::from_option_raw(mlirDenseElementsAttrRawBufferGet(
                tensor.to_raw(),
                bytes,
                global,
            ))
        });
        mlirExecutionEngineDestroy(engine);
        value
    }
}
