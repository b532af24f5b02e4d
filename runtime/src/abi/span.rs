//! Spans, and the host's accesses within them.

use std::ffi::c_void;

use super::{ACCESS_HOST_VERSION, ACCESS_READ, ACCESS_WRITE, Axis, list};
use crate::layout::HostBox;
use crate::managed;
use crate::span::{self, Access};

/// From here to [`polyacc_end_span`], this thread's sessions leave their arrays on the device.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_begin_span() {
    span::begin();
}

/// Brings everything home, unless the span is nested in another.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_end_span() {
    span::end();
}

/// Brings everything home for code that announces nothing, and returns what [`polyacc_resume`] takes.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_suspend() -> u64 {
    span::suspend()
}

/// Follows that code.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_resume(state: u64) {
    span::resume(state);
}

/// Precedes the host's access to a box.
///
/// # Safety
/// See [the module](super). No session is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_access(
    host: *const c_void,
    element_bytes: i64,
    rank: i64,
    axes: *const Axis,
    how: i32,
) {
    let access = Access {
        reads: how & ACCESS_READ != 0,
        writes: how & ACCESS_WRITE != 0,
        is_host_version: how & ACCESS_HOST_VERSION != 0,
    };
    // SAFETY: the caller's promise.
    unsafe {
        let region = HostBox {
            host: host.cast_mut().cast(),
            element_bytes,
            axes: list(axes, rank),
        };
        span::announce(region, access);
    }
}

/// The same for so many bytes, or for any memory if they are negative.
///
/// # Safety
/// No session is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_access_bytes(host: *const c_void, bytes: i64, how: i32) {
    let axis = Axis {
        origin: 0,
        size: bytes,
        extent: bytes,
        stride: 1,
    };
    // SAFETY: the caller's promise.
    unsafe { polyacc_access(host, 1, 1, &axis, how) }
}

/// Whether this thread's span has anything on the device.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_has_device_data() -> i32 {
    span::has_device_data().into()
}

/// `free`, for memory that a span may have on the device.
///
/// # Safety
/// As for `free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_release(address: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe {
        managed::discard_in_span(address);
        managed::free(address);
    }
}
