//! Host memory that kernels, copies and the program itself may all reach.

use crate::lanes::POISON;
use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

/// What `cuMemAlloc` promises.
pub const ALIGNMENT: usize = 256;

pub struct Buffer {
    start: NonNull<u32>,
    words: usize,
    /// `None` if the memory is the program's.
    layout: Option<Layout>,
}

// SAFETY: the memory belongs to no thread, and is shared only as atomics or raw pointers.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// `None` if the host is out of memory.
    pub fn poisoned(bytes: usize) -> Option<Self> {
        let words = bytes.div_ceil(4).max(1);
        let layout = Layout::array::<u32>(words).ok()?.align_to(ALIGNMENT).ok()?;
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })?.cast::<u32>();
        for word in 0..words {
            // SAFETY: the word is inside the new allocation.
            unsafe { start.add(word).write(POISON) };
        }
        Some(Self {
            start,
            words,
            layout: Some(layout),
        })
    }

    /// `None` unless `start` is the address of a word.
    ///
    /// # Safety
    /// The memory must stay readable and writable for as long as the buffer is used.
    pub unsafe fn borrowed(start: *mut u8, bytes: usize) -> Option<Self> {
        let start = NonNull::new(start.cast::<u32>()).filter(|start| start.is_aligned())?;
        Some(Self {
            start,
            words: bytes.div_ceil(4),
            layout: None,
        })
    }

    pub fn poison(&self) {
        for word in self.words() {
            word.store(POISON, Ordering::Relaxed);
        }
    }

    pub fn is_borrowed(&self) -> bool {
        self.layout.is_none()
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr().cast()
    }

    #[inline(always)]
    pub fn words(&self) -> &[AtomicU32] {
        // SAFETY: the words are initialised, aligned and live, and `AtomicU32` has their layout.
        unsafe { slice::from_raw_parts(self.start.as_ptr().cast(), self.words) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(layout) = self.layout {
            // SAFETY: `poisoned` allocated this memory with this layout.
            unsafe { alloc::dealloc(self.as_ptr(), layout) };
        }
    }
}

/// Zeroed cells whose pages the system provides only when they are first written.
pub fn zeroed_cells(count: usize) -> Box<[AtomicU64]> {
    const { assert!(align_of::<AtomicU64>() == align_of::<u64>()) };
    let cells = Box::into_raw(vec![0u64; count].into_boxed_slice());
    // SAFETY: the two types have the same size, alignment and valid values.
    unsafe { Box::from_raw(cells as *mut [AtomicU64]) }
}
