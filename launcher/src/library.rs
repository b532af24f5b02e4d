//! Shared libraries, which stay loaded until the process ends.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

use crate::Result;

const RTLD_NOW: c_int = 2;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
}

/// A handle of `dlopen`.
pub struct Library(*mut c_void);

impl Library {
    /// Loads it, with all its symbols.
    pub fn open(path: &OsStr) -> Result<Self> {
        let path = CString::new(path.as_bytes())?;
        // SAFETY: the path ends in a zero. Running the library's code is this process's purpose.
        loaded(unsafe { dlopen(path.as_ptr(), RTLD_NOW) }).map(Self)
    }

    /// The address of the symbol `name`.
    ///
    /// # Safety
    ///
    /// `T` is the symbol's function pointer type, or a pointer to its data.
    pub unsafe fn symbol<T: Copy>(&self, name: &str) -> Result<T> {
        const { assert!(size_of::<T>() == size_of::<*mut c_void>()) };
        let name = CString::new(name)?;
        // SAFETY: the handle is open and the name ends in a zero.
        let address = loaded(unsafe { dlsym(self.0, name.as_ptr()) })?;
        // SAFETY: the caller vouches for the type.
        Ok(unsafe { std::mem::transmute_copy(&address) })
    }
}

fn loaded(pointer: *mut c_void) -> Result<*mut c_void> {
    if !pointer.is_null() {
        return Ok(pointer);
    }
    // SAFETY: `dlerror` returns null, or a string that lives until the next call of the loader.
    let reason = unsafe {
        dlerror()
            .as_ref()
            .map(|text| CStr::from_ptr(text).to_string_lossy())
    };
    Err(reason.unwrap_or("the symbol is null".into()).into())
}
