//! The C interface. `include/polyacc_runtime.h` documents it and says how it may grow.
//!
//! # Safety
//!
//! Every function needs a session that [`polyacc_open`] returned on the same thread and that is
//! not yet closed, NUL-terminated strings, and lists as long as their counts say.

mod device_call;
mod process;
mod session;
mod span;

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::ops::Range;
use std::slice;
use std::sync::atomic::AtomicU64;

pub use self::{device_call::*, process::*, session::*, span::*};
pub use crate::errors::Handler;
pub use crate::session::Session;

/// The newest layout of [`Program`] that this runtime knows.
pub const VERSION: i64 = 1;

/// The status of a `NAME_device` whose arguments break an assumption of its kernels.
pub const BAD_ARGUMENTS: i32 = -1;
/// The status of a `NAME_device` that finds no driver, or no code for the card.
pub const NO_DEVICE: i32 = -2;

/// For [`polyacc_mirror`]: a global that never changes.
pub const MIRROR_CONSTANT: i32 = 0;
/// For [`polyacc_mirror`]: a global that the function only reads.
pub const MIRROR_INPUT: i32 = 1;
/// For [`polyacc_mirror`]: a buffer of the function's own, which only its kernels access.
pub const MIRROR_LOCAL: i32 = 2;

/// For [`polyacc_access`]: the host needs the values, as it does if it may leave some as they are.
pub const ACCESS_READ: i32 = 1;
/// For [`polyacc_access`]: it may write them.
pub const ACCESS_WRITE: i32 = 2;
/// For [`polyacc_access`]: it runs in place of a session.
pub const ACCESS_HOST_VERSION: i32 = 4;

/// A global that never changes.
#[repr(C)]
pub struct Constant {
    /// Its first byte.
    pub address: *const c_void,
    /// Its size.
    pub bytes: i64,
}

impl Constant {
    pub(crate) fn range(&self) -> Range<u64> {
        range(self.address, self.bytes)
    }
}

fn range(address: *const c_void, bytes: i64) -> Range<u64> {
    let start = address.expose_provenance() as u64;
    start..start.saturating_add_signed(bytes.max(0))
}

/// An array that was made from a pointer.
#[repr(C)]
pub struct Bound {
    /// Its first byte, and the end of its last.
    pub r#box: [u64; 2],
    /// The bytes of it that are surely the program's.
    pub readable: [u64; 2],
    /// 0 if the source reads none but those.
    pub is_partial: i64,
}

/// One call of a `NAME_device`.
#[repr(C)]
pub struct Call {
    /// The caller's `CUstream`.
    pub stream: *mut c_void,
    /// Starts as 0. A session that fails sets it.
    pub status: Cell<i32>,
}

/// In an image's `arch`: no other architecture may load it.
pub const ARCH_SPECIFIC: i64 = 1 << 32;

/// All of a file's kernels, for one architecture.
#[repr(C)]
pub struct Image {
    /// `NN` of `sm_NN`, perhaps with [`ARCH_SPECIFIC`].
    pub arch: i64,
    /// Machine code, or null.
    pub cubin: *const c_void,
    /// NUL-terminated PTX, or null.
    pub ptx: *const c_char,
}

/// The device code of one compiled file.
#[repr(C)]
pub struct Program {
    /// The [`VERSION`] that the file was compiled for.
    pub abi_version: i64,
    /// Starts as 0, then belongs to the runtime.
    pub id: AtomicU64,
    /// The length of `images`.
    pub image_count: i64,
    /// One image for each architecture.
    pub images: *const Image,
    /// The length of `kernel_names`.
    pub kernel_count: i64,
    /// The kernels that [`polyacc_launch`] names by position.
    pub kernel_names: *const *const c_char,
}

/// One dimension of a box of elements.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// The first index in the box.
    pub origin: i64,
    /// The number of indices in the box.
    pub size: i64,
    /// Of the host array in [`polyacc_touch`], and elsewhere of the device array.
    pub extent: i64,
    /// Of the host array, in elements.
    pub stride: i64,
}

/// # Safety
/// `first` points to `count` items, unless `count` is 0 or less.
pub(crate) unsafe fn list<'a, T>(first: *const T, count: i64) -> &'a [T] {
    match usize::try_from(count) {
        // SAFETY: the caller's promise.
        Ok(count @ 1..) => unsafe { slice::from_raw_parts(first, count) },
        _ => &[],
    }
}

/// # Safety
/// As for [`list`], and nothing else refers to the items.
unsafe fn list_mut<'a, T>(first: *mut T, count: i64) -> &'a mut [T] {
    match usize::try_from(count) {
        // SAFETY: the caller's promise.
        Ok(count @ 1..) => unsafe { slice::from_raw_parts_mut(first, count) },
        _ => &mut [],
    }
}
