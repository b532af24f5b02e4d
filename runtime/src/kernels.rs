//! The runtime's own kernels, which the driver compiles when one is first needed.

use std::ffi::CStr;

pub(crate) const PTX: &CStr =
    match CStr::from_bytes_with_nul(concat!(include_str!("kernels.ptx"), "\0").as_bytes()) {
        Ok(text) => text,
        Err(_) => panic!("PTX has no zero byte"),
    };

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kernel {
    Repack,
    TrapIfRaised,
}

impl Kernel {
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Repack => c"polyacc_repack",
            Self::TrapIfRaised => c"polyacc_subscript_out_of_bounds",
        }
    }

    pub fn threads(self) -> u32 {
        match self {
            Self::Repack => 256,
            Self::TrapIfRaised => 1,
        }
    }
}
