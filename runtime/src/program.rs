//! A safe view of the descriptor that compiled code embeds.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::abi;

/// The device code of one compiled file.
#[derive(Clone, Copy)]
pub(crate) struct Program(&'static abi::Program);

/// A cubin or PTX text, as `cuModuleLoadData` takes it.
#[derive(Clone, Copy)]
pub(crate) struct Code {
    pub arch: i32,
    pub format: &'static str,
    data: *const c_void,
}

impl Code {
    pub fn of_ptx(arch: i32, text: &'static CStr) -> Self {
        Self {
            arch,
            format: "PTX",
            data: text.as_ptr().cast(),
        }
    }

    pub fn data(self) -> *const c_void {
        self.data
    }
}

impl Program {
    /// # Safety
    /// `descriptor`, and all that it points to, is valid while the result or a copy of it is used.
    pub unsafe fn new(descriptor: *const abi::Program) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { &*descriptor })
    }

    pub fn abi_version(self) -> i64 {
        self.0.abi_version
    }

    /// Tells programs apart. An address would not: a library may be loaded where another was.
    pub fn id(self) -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let assign = |id| (id == 0).then(|| NEXT.fetch_add(1, Ordering::Relaxed));
        let _ = self
            .0
            .id
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, assign);
        self.0.id.load(Ordering::Relaxed)
    }

    pub fn kernel_count(self) -> usize {
        usize::try_from(self.0.kernel_count).unwrap_or(0)
    }

    /// `kernel` is below [`Self::kernel_count`].
    pub fn kernel_name(self, kernel: usize) -> &'static CStr {
        // SAFETY: the promise made to `new`.
        unsafe { CStr::from_ptr(abi::list(self.0.kernel_names, self.0.kernel_count)[kernel]) }
    }

    /// The code that a card of architecture `card` may be able to run, best first.
    pub fn code_for(self, card: i32) -> Vec<Code> {
        // SAFETY: the promise made to `new`.
        let images = unsafe { abi::list(self.0.images, self.0.image_count) };
        let mut candidates = Vec::new();
        let card_itself = i64::from(card) | abi::ARCH_SPECIFIC;
        for image in images
            .iter()
            .filter(|image| image.arch <= card.into() || image.arch == card_itself)
        {
            let arch = (image.arch & !abi::ARCH_SPECIFIC) as i32;
            // Machine code runs only within its major version.
            if arch / 10 == card / 10 {
                candidates.push(Code {
                    arch,
                    format: "cubin",
                    data: image.cubin,
                });
            }
            candidates.push(Code {
                arch,
                format: "PTX",
                data: image.ptx.cast(),
            });
        }
        candidates.retain(|code| !code.data.is_null());
        candidates.sort_by_key(|code| -code.arch);
        candidates
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choices(card: i32) -> Vec<(i32, &'static str)> {
        choices_among([80, 90], card)
    }

    fn choices_among(archs: [i64; 2], card: i32) -> Vec<(i32, &'static str)> {
        let images = archs.map(|arch| abi::Image {
            arch,
            cubin: c"".as_ptr().cast(),
            ptx: c"".as_ptr(),
        });
        let descriptor = abi::Program {
            abi_version: abi::VERSION,
            id: AtomicU64::new(0),
            image_count: 2,
            images: images.as_ptr(),
            kernel_count: 0,
            kernel_names: std::ptr::null(),
        };
        // SAFETY: the descriptor outlives the program.
        let program = unsafe { Program::new(&descriptor) };
        program
            .code_for(card)
            .iter()
            .map(|code| (code.arch, code.format))
            .collect()
    }

    #[test]
    fn an_image_for_one_card_is_offered_to_no_other() {
        let archs = [80, 90 | abi::ARCH_SPECIFIC];
        assert_eq!(choices_among(archs, 90), choices(90));
        assert_eq!(choices_among(archs, 120), [(80, "PTX")]);
    }

    #[test]
    fn the_newest_code_that_the_card_can_run_comes_first() {
        assert_eq!(choices(75), []);
        assert_eq!(choices(86), [(80, "cubin"), (80, "PTX")]);
        assert_eq!(choices(90), [(90, "cubin"), (90, "PTX"), (80, "PTX")]);
        assert_eq!(choices(120), [(90, "PTX"), (80, "PTX")]);
    }
}
