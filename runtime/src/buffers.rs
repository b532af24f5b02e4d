//! `malloc` and `free` for code that runs on the CPU. Fresh memory costs a page fault for every 4 KiB, which takes
//! longer than a sweep over it. So a few large buffers are kept for reuse, and the largest get huge pages.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Mutex;

use crate::managed::{free, malloc, malloc_usable_size};

/// From this size on, glibc is quick to give memory back to Linux.
const LARGE_BYTES: usize = 64 << 10;
/// What glibc itself may keep at the top of its heap.
const MAX_IDLE_BYTES: usize = 64 << 20;
const MAX_IDLE_BUFFERS: usize = 32;

const HUGE_PAGE: usize = 2 << 20;
/// A multiple of the size of a page, on any Linux.
const PAGE: usize = 64 << 10;
const MADV_HUGEPAGE: c_int = 14;

/// Each one's address and size, the oldest first. No thread waits for the lock, so a child of `fork` cannot hang.
static IDLE: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());

// SAFETY: the signature is that of sys/mman.h.
unsafe extern "C" {
    fn madvise(start: *mut c_void, bytes: usize, advice: c_int) -> c_int;
}

/// The result also suits `free`.
pub(crate) fn allocate(bytes: usize) -> *mut c_void {
    if bytes >= LARGE_BYTES
        && let Ok(mut idle) = IDLE.try_lock()
        && let Some(position) =
            (idle.iter()).rposition(|&(_, size)| (size / 2..=size).contains(&bytes))
    {
        return ptr::with_exposed_provenance_mut(idle.remove(position).0);
    }
    let address = malloc(bytes);
    // A smaller buffer may hold no whole huge page.
    if bytes >= 2 * HUGE_PAGE && !address.is_null() {
        let skipped = address.addr().wrapping_neg() % PAGE;
        let length = (bytes - skipped) / PAGE * PAGE;
        // SAFETY: this advice changes no contents, and it does not matter if it is refused.
        unsafe { madvise(address.wrapping_byte_add(skipped), length, MADV_HUGEPAGE) };
    }
    address
}

/// # Safety
/// As for `free`.
pub(crate) unsafe fn recycle(address: *mut c_void) {
    // SAFETY: the caller's promise, and each idle buffer has been given up in the same way.
    unsafe {
        let size = malloc_usable_size(address);
        let is_wanted = (LARGE_BYTES..=MAX_IDLE_BYTES).contains(&size);
        let Some(Ok(mut idle)) = is_wanted.then(|| IDLE.try_lock()) else {
            return free(address);
        };
        idle.push((address.expose_provenance(), size));
        while idle.len() > MAX_IDLE_BUFFERS
            || idle.iter().map(|(_, size)| size).sum::<usize>() > MAX_IDLE_BYTES
        {
            free(ptr::with_exposed_provenance_mut(idle.remove(0).0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_buffers_are_reused_and_few_are_kept() {
        let all = Vec::from_iter((0..20).map(|_| allocate(5 << 20)));
        // SAFETY: each is freed once.
        (all.iter()).for_each(|&address| unsafe { recycle(address) });
        assert_eq!(IDLE.lock().unwrap().len(), MAX_IDLE_BYTES / (5 << 20));
        let [larger, smaller, alike] = [6 << 20, 1 << 20, 4 << 20].map(allocate);
        assert_eq!(IDLE.lock().unwrap().len(), MAX_IDLE_BYTES / (5 << 20) - 1);
        assert_eq!(alike, all[19]);
        for address in [larger, smaller, alike] {
            // SAFETY: likewise.
            unsafe { free(address) };
        }
    }
}
