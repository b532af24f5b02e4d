//! Asks Linux to back large buffers with huge pages. A new buffer otherwise costs a fault for every
//! 4 KiB, which takes longer than a sweep over it.

use std::ffi::{c_int, c_void};

const HUGE_PAGE: usize = 2 << 20;
/// A multiple of the size of a page, on any Linux.
const PAGE: usize = 64 << 10;
const MADV_HUGEPAGE: c_int = 14;

// SAFETY: the signature is that of sys/mman.h.
unsafe extern "C" {
    fn madvise(start: *mut c_void, bytes: usize, advice: c_int) -> c_int;
}

pub(crate) fn advise(address: *mut c_void, bytes: usize) {
    // A smaller buffer may hold no whole huge page.
    if bytes >= 2 * HUGE_PAGE && !address.is_null() {
        let skipped = address.addr().wrapping_neg() % PAGE;
        let length = (bytes - skipped) / PAGE * PAGE;
        // SAFETY: this advice changes no contents, and it does not matter if it is refused.
        unsafe { madvise(address.wrapping_byte_add(skipped), length, MADV_HUGEPAGE) };
    }
}
