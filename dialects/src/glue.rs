//! The declarations of `cpp/Glue.cpp`, and strings across the C boundary.

use mlir_sys::{
    MlirAttribute, MlirDialectRegistry, MlirLocation, MlirOperation, MlirStringCallback,
    MlirStringRef,
};
use std::ffi::{c_char, c_int, c_void};

#[repr(C)]
pub struct PolyaccOption {
    pub name: MlirStringRef,
    pub help: MlirStringRef,
}

#[repr(C)]
pub struct PolyaccEntry {
    pub name: MlirStringRef,
    pub summary: MlirStringRef,
    pub options: *const PolyaccOption,
    pub option_count: usize,
    pub configure: unsafe extern "C" fn(
        *const PolyaccEntry,
        *const MlirStringRef,
        MlirStringCallback,
        *mut c_void,
    ) -> bool,
    pub run: unsafe extern "C" fn(*const PolyaccEntry, *const MlirStringRef, MlirOperation) -> bool,
}

unsafe extern "C" {
    pub fn polyaccRegisterDialects(registry: MlirDialectRegistry);
    pub fn polyaccRegisterPass(entry: *const PolyaccEntry);
    pub fn polyaccRegisterPipeline(entry: *const PolyaccEntry);
    pub fn polyaccOptMain(argc: c_int, argv: *mut *mut c_char) -> c_int;
    pub fn polyaccEmitWarning(location: MlirLocation, message: MlirStringRef);
    pub fn polyaccEmitRemark(location: MlirLocation, message: MlirStringRef);
    pub fn polyaccDropNuw(root: MlirOperation);
    pub fn polyaccIsPure(op: MlirOperation) -> bool;
    pub fn polyaccMissingResource(attribute: MlirAttribute) -> MlirStringRef;
}

/// Lends bytes to MLIR. The result must not outlive them.
pub fn lend(text: &(impl AsRef<[u8]> + ?Sized)) -> MlirStringRef {
    let bytes = text.as_ref();
    MlirStringRef {
        data: bytes.as_ptr().cast(),
        length: bytes.len(),
    }
}

/// Borrows bytes from MLIR.
///
/// # Safety
///
/// They must stay unchanged for `'a`.
pub unsafe fn borrow<'a>(text: MlirStringRef) -> &'a [u8] {
    if text.length == 0 {
        return &[];
    }
    // SAFETY: the caller vouches for the bytes, and a non-empty string is not null.
    unsafe { std::slice::from_raw_parts(text.data.cast(), text.length) }
}

/// Collects what `print` sends to the callback that it is given.
pub fn collect(print: impl FnOnce(MlirStringCallback, *mut c_void)) -> String {
    unsafe extern "C" fn append(text: MlirStringRef, bytes: *mut c_void) {
        // SAFETY: `bytes` is the vector below, and `text` is valid during the call.
        unsafe { (*bytes.cast::<Vec<u8>>()).extend_from_slice(borrow(text)) }
    }
    let mut bytes = Vec::<u8>::new();
    print(Some(append), (&raw mut bytes).cast());
    String::from_utf8_lossy(&bytes).into_owned()
}
