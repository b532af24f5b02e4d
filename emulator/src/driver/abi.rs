//! The pointers that C passes to the driver.
//!
//! These types cannot be made in Rust. They arrive only as arguments of the `unsafe` functions in
//! [`super::exports`], or through other such pointers. So each is null, or valid as the driver API
//! requires for the length of the call, and its methods can be safe.

use super::status::{Error, Status};
use crate::memory::Buffer;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::{ptr, slice};

/// Where a result goes.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    /// Fails before a call has any effect that it would have to undo.
    pub fn check(&self) -> Status {
        if self.0.is_null() {
            Err(Error::InvalidValue)
        } else {
            Ok(())
        }
    }

    pub fn set(&self, value: T) -> Status {
        self.set_at(0, value)
    }

    /// `index` must be inside the length that the API gives the array.
    pub fn set_at(&self, index: usize, value: T) -> Status {
        self.check()?;
        // SAFETY: see the module's comment.
        unsafe { self.0.add(index).write_unaligned(value) };
        Ok(())
    }

    pub fn set_if_wanted(&self, value: T) {
        _ = self.set(value);
    }
}

/// An array, or one value, to read.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// `index` must be inside the length that the API gives the array.
    pub fn get(self, index: usize) -> Status<T> {
        if self.is_null() {
            return Err(Error::InvalidValue);
        }
        // SAFETY: see the module's comment.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }
}

/// A `void *`, whose meaning depends on other arguments.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Untyped(*mut c_void);

impl Untyped {
    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn input<T>(self) -> In<T> {
        In(self.0.cast())
    }

    pub fn output<T>(self) -> Out<T> {
        Out(self.0.cast())
    }

    pub fn bytes(&self, length: usize) -> Status<&[u8]> {
        self.output::<u8>().check()?;
        // SAFETY: see the module's comment.
        Ok(unsafe { slice::from_raw_parts(self.0.cast(), length) })
    }

    /// The bytes before the first zero.
    pub fn c_string(&self) -> Status<&[u8]> {
        self.output::<u8>().check()?;
        // SAFETY: see the module's comment.
        Ok(unsafe { CStr::from_ptr(self.0.cast()) }.to_bytes())
    }

    /// Writes as much of `text` as fits with a zero after it, and says how many bytes that was.
    pub fn write_c_string(self, capacity: usize, text: &str) -> Status<usize> {
        self.output::<u8>().check()?;
        let length = text
            .len()
            .min(capacity.checked_sub(1).ok_or(Error::InvalidValue)?);
        // SAFETY: the caller gave room for `capacity` bytes, and `length` is less.
        unsafe {
            ptr::copy_nonoverlapping(text.as_ptr(), self.0.cast(), length);
            self.0.cast::<u8>().add(length).write(0);
        }
        Ok(length)
    }

    /// Memory that the program registers, and so must keep until it unregisters it.
    pub fn registered(self, size: usize) -> Status<Buffer> {
        // SAFETY: the driver finishes all work and drops the buffer when it is unregistered.
        unsafe { Buffer::borrowed(self.0.cast(), size) }.ok_or(Error::InvalidValue)
    }
}

#[repr(C)]
struct SharedObjectInfo {
    file_name: *const c_char,
    other_fields: [*const c_void; 3],
}

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
    safe fn flock(descriptor: c_int, operation: c_int) -> c_int;
    fn dladdr(address: *const c_void, info: *mut SharedObjectInfo) -> c_int;
    fn dlopen(file_name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

pub fn at_exit(handler: extern "C" fn()) {
    atexit(handler);
}

/// Locks `file` until it is closed, unless another process has it locked.
pub fn try_lock(file: &File) -> bool {
    const LOCK_EX_NB: c_int = 2 | 4;
    flock(file.as_raw_fd(), LOCK_EX_NB) == 0
}

/// The address of a symbol that this shared library exports.
pub fn own_symbol(name: &str) -> Option<usize> {
    const RTLD_LAZY_NOLOAD: c_int = 1 | 4;
    let name = CString::new(name).ok()?;
    let mut info = SharedObjectInfo {
        file_name: ptr::null(),
        other_fields: [ptr::null(); 3],
    };
    // SAFETY: `info` is laid out as `Dl_info`, and each result is checked before it is passed on.
    let symbol = unsafe {
        if dladdr(own_symbol as *const c_void, &mut info) == 0 {
            return None;
        }
        let library = ptr::NonNull::new(dlopen(info.file_name, RTLD_LAZY_NOLOAD))?;
        dlsym(library.as_ptr(), name.as_ptr())
    };
    (!symbol.is_null()).then_some(symbol as usize)
}
