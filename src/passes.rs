//! polyacc's passes, in a melior pass manager of your own.
//!
//! They speak through the context's diagnostic handlers, and run on the caller's stack.
//!
//! ```
//! use polyacc::melior::ir::Module;
//! use polyacc::melior::pass::{PassManager, transform};
//! use polyacc::melior::Context;
//! use polyacc::{Options, Stage, passes};
//!
//! let context = Context::new();
//! passes::load_dialects(&context);
//! let mut module = Module::parse(
//!     &context,
//!     "func.func @fill(%x: memref<64xf32>, %v: f32) {
//!        affine.for %i = 0 to 64 { affine.store %v, %x[%i] : memref<64xf32> }
//!        return
//!      }",
//! )
//! .expect("the text is valid");
//!
//! let manager = PassManager::new(&context);
//! manager.add_pass(transform::create_cse());
//! for stage in Stage::all().filter(|&stage| stage <= Stage::ToGpu) {
//!     passes::add(&manager, stage, &Options::default())?;
//! }
//! manager.run(&mut module)?;
//! assert!(module.as_operation().to_string().contains("gpu.func @fill_0"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::ffi::c_void;

use melior::Context;
use melior::pass::PassManager;
use mlir_sys::MlirStringRef;

use crate::error::{Error, Result};
use crate::{Options, Stage};

/// Loads what the passes need: the `polyacc` dialect, upstream's, and their translations to LLVM IR.
///
/// It also registers upstream's passes and polyacc's by name, once for the process.
pub fn load_dialects(context: &Context) {
    polyacc_lowering::register();
    polyacc_dialects::load_dialects(context);
}

/// Appends the pass of one stage to a manager of modules, whose context has had [`load_dialects`].
///
/// [`Stage::all`] makes the whole pipeline.
pub fn add(manager: &PassManager, stage: Stage, options: &Options) -> Result<()> {
    polyacc_lowering::register();
    let pass = polyacc_lowering::pipeline_of(options, stage);
    let mut complaint = Vec::<u8>::new();
    // melior's `parse_pass_pipeline` would replace the passes that the manager has.
    // SAFETY: the manager and the text outlive the call, and `append` gets the vector it expects.
    let result = unsafe {
        mlir_sys::mlirOpPassManagerAddPipeline(
            manager.as_operation_pass_manager().to_raw(),
            melior::StringRef::new(&pass).to_raw(),
            Some(append),
            (&raw mut complaint).cast(),
        )
    };
    if result.value == 0 {
        let complaint = String::from_utf8_lossy(&complaint);
        return Err(Error::Internal(format!(
            "cannot add {pass}: {}",
            complaint.trim()
        )));
    }
    Ok(())
}

unsafe extern "C" fn append(text: MlirStringRef, bytes: *mut c_void) {
    if text.length > 0 {
        // SAFETY: `bytes` is the vector of `add`, and `text` is valid during the call.
        unsafe {
            let text = std::slice::from_raw_parts(text.data.cast(), text.length);
            (*bytes.cast::<Vec<u8>>()).extend_from_slice(text);
        }
    }
}
