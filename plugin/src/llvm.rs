//! Handles on the IR of the compiler that has loaded the plugin. All of the crate's `unsafe` is here.
//!
//! As in LLVM's C++, a handle must not be used after its object has been erased, or outside the pass.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each is a call on handles, as above"
)]

mod edit;
mod loops;
mod value;

pub use edit::Builder;
pub use loops::Loops;
pub use value::{Block, Fact, Location, Type, Value};

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMLinkage, analysis, ir_reader, linker, target};

unsafe extern "C" {
    fn polyaccDescribe(words: *mut c_void);
}

/// LLVM's `PassPluginLibraryInfo`.
#[repr(C)]
pub struct PluginInfo([usize; 5]);

#[unsafe(no_mangle)]
extern "C" fn llvmGetPassPluginInfo() -> PluginInfo {
    let mut info = PluginInfo([0; 5]);
    unsafe { polyaccDescribe(info.0.as_mut_ptr().cast()) };
    info
}

#[unsafe(no_mangle)]
extern "C" fn polyaccRun(module: LLVMModuleRef) -> bool {
    crate::run(Module(module))
}

/// LLVM keeps the text for as long as its owner.
fn text(data: *const c_char, length: usize) -> &'static [u8] {
    match data.is_null() {
        true => &[],
        false => unsafe { std::slice::from_raw_parts(data.cast(), length) },
    }
}

/// Each of a list that ends in null.
fn chain<T>(
    first: *mut T,
    next: unsafe extern "C" fn(*mut T) -> *mut T,
) -> impl Iterator<Item = *mut T> {
    let present = |own: *mut T| Some(own).filter(|own| !own.is_null());
    std::iter::successors(present(first), move |&own| present(unsafe { next(own) }))
}

#[derive(Clone, Copy)]
pub struct Module(LLVMModuleRef);

impl Module {
    /// Those that have a body.
    pub fn functions(self) -> Vec<Value> {
        let all = chain(unsafe { LLVMGetFirstFunction(self.0) }, LLVMGetNextFunction);
        all.filter(|&own| unsafe { LLVMIsDeclaration(own) } == 0)
            .map(Value)
            .collect()
    }

    pub fn function(self, name: &str) -> Option<Value> {
        Value::new(unsafe {
            LLVMGetNamedFunctionWithLength(self.0, name.as_ptr().cast(), name.len())
        })
    }

    /// Whether its code is for a machine like this one, as the runtime is.
    pub fn is_for_the_host(self) -> bool {
        let triple = unsafe { CStr::from_ptr(LLVMGetTarget(self.0)) }.to_string_lossy();
        triple.starts_with(std::env::consts::ARCH) && triple.ends_with("linux-gnu")
    }

    pub fn is_valid(self) -> bool {
        unsafe {
            analysis::LLVMVerifyModule(
                self.0,
                analysis::LLVMVerifierFailureAction::LLVMPrintMessageAction,
                null_mut(),
            ) == 0
        }
    }

    /// Says whether it had any.
    pub fn strip_debug_information(self) -> bool {
        unsafe { llvm_sys::debuginfo::LLVMStripModuleDebugInfo(self.0) != 0 }
    }

    pub fn bytes_of(self, ty: Type) -> i64 {
        unsafe { target::LLVMStoreSizeOfType(target::LLVMGetModuleDataLayout(self.0), ty.0) as i64 }
    }

    /// Reads another module for the same machine.
    pub fn parse(self, source: &[u8]) -> Result<Self, String> {
        let (mut module, mut message) = (null_mut(), null_mut());
        unsafe {
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(
                source.as_ptr().cast(),
                source.len(),
                c"polyacc".as_ptr(),
            );
            let context = LLVMGetModuleContext(self.0);
            // The reader refuses a context that drops names.
            let drops_names = LLVMContextShouldDiscardValueNames(context);
            LLVMContextSetDiscardValueNames(context, 0);
            let has_failed =
                ir_reader::LLVMParseIRInContext2(context, buffer, &mut module, &mut message) != 0;
            LLVMContextSetDiscardValueNames(context, drops_names);
            LLVMDisposeMemoryBuffer(buffer);
            if has_failed {
                return Err(CStr::from_ptr(message).to_string_lossy().into_owned());
            }
            LLVMSetTarget(module, LLVMGetTarget(self.0));
            LLVMSetDataLayout(module, LLVMGetDataLayoutStr(self.0));
        }
        Ok(Self(module))
    }

    /// Moves `others` into it. No other object gets to see what they define.
    pub fn absorb(self, others: Vec<Self>) {
        let names = Vec::from_iter(
            others
                .iter()
                .flat_map(|other| other.functions())
                .filter_map(|own| {
                    let is_external =
                        unsafe { LLVMGetLinkage(own.0) } == LLVMLinkage::LLVMExternalLinkage;
                    is_external.then(|| own.name())
                }),
        );
        for other in others {
            // On a conflict the compiler reports an error, and ends.
            unsafe { linker::LLVMLinkModules2(self.0, other.0) };
        }
        for function in names.iter().filter_map(|name| self.function(name)) {
            unsafe { LLVMSetLinkage(function.0, LLVMLinkage::LLVMInternalLinkage) };
        }
    }
}
