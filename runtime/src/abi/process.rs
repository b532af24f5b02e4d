//! What needs no session or span: errors, the processor's features and managed memory.

use std::ffi::{CStr, c_char, c_void};

use super::Handler;
use crate::{buffers, errors, managed, results, unwinding};

/// Raises the error of loops for the CPU that have met a subscript out of bounds.
///
/// # Safety
/// See [the module](super).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_out_of_bounds(name: *const c_char) {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    errors::raise(&format!("{name}: {}", results::OUT_OF_BOUNDS));
}

/// Says who hears of errors. With no handler, they end the process.
///
/// # Safety
/// The handler may be called with `user` on any thread, until another is set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_set_error_handler(handler: Option<Handler>, user: *mut c_void) {
    errors::set_handler(handler, user);
}

/// Calls the handler for the runtime of another library, and returns 0 if there is none.
///
/// # Safety
/// See [the module](super).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_handle_error(message: *const c_char) -> i32 {
    // SAFETY: the caller's promise.
    errors::handle(unsafe { CStr::from_ptr(message) }).into()
}

/// Keeps this thread's errors for [`polyacc_caught_error`].
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_catch_errors() {
    unwinding::begin_call();
    errors::start_catching();
}

/// Stops that, and returns the first error or null. It lives until the thread catches again.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_caught_error() -> *const c_char {
    unwinding::end_call();
    errors::stop_catching()
}

/// Raises an error after which the call returns at once.
///
/// # Safety
/// See [the module](super). No session is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_stop(message: *const c_char) {
    // SAFETY: the caller's promise.
    unwinding::stop(&unsafe { CStr::from_ptr(message) }.to_string_lossy());
}

/// Whether this thread's call has stopped.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_has_stopped() -> i32 {
    unwinding::has_stopped().into()
}

/// Has [`polyacc_caught_error`] free `address` if the call stops.
///
/// # Safety
/// It suits [`polyacc_free`], and the call passes it to [`polyacc_untrack`] before it frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_track(address: *mut c_void) {
    unwinding::track(address);
}

/// Takes that back.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_untrack(address: *mut c_void) {
    unwinding::untrack(address);
}

/// Whether this processor can run the loops of `--target cpu`: on x86-64, whether it is of level 3.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_has_vector_units() -> i32 {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let vectors = has!("avx2") && has!("fma") && has!("f16c");
        (vectors && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("movbe")).into()
    }
    #[cfg(not(target_arch = "x86_64"))]
    1
}

/// Whether it also has the AVX-512 of x86-64's level 4.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_has_avx512() -> i32 {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        (has!("avx512bw") && has!("avx512cd") && has!("avx512dq") && has!("avx512vl")).into()
    }
    #[cfg(not(target_arch = "x86_64"))]
    0
}

/// `malloc`, with fewer page faults.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_allocate(bytes: usize) -> *mut c_void {
    buffers::allocate(bytes)
}

/// [`polyacc_release`](super::polyacc_release), but it may keep the buffer for [`polyacc_allocate`].
///
/// # Safety
/// As for `free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_recycle(address: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe {
        managed::discard_in_span(address);
        buffers::recycle(address);
    }
}

/// `malloc`, but of managed memory if there is a device.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_malloc(bytes: usize) -> *mut c_void {
    managed::allocate(bytes)
}

/// `free`, also for what [`polyacc_malloc`] returns.
///
/// # Safety
/// As for `free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_free(address: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { managed::release(address) }
}
