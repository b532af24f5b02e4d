//! Device arrays that the host works on for a while, between two kernels.

use crate::abi::Axis;
use crate::layout::HostBox;
use crate::problem::{Problem, Result};
use crate::queue::Queue;
use crate::transfer::{Direction, Transfer};

/// Code for the device counts on its alignment.
#[derive(Clone, Copy)]
#[repr(align(256))]
struct Page(#[expect(dead_code, reason = "compiled code uses it")] [u8; 256]);

/// The host's copy of one array.
pub(crate) struct Loan {
    device: u64,
    bytes: usize,
    pages: Vec<Page>,
    pub is_written: bool,
}

impl Loan {
    pub fn new(device: u64, bytes: usize, is_written: bool) -> Result<Self> {
        let (mut pages, count) = (Vec::new(), bytes.div_ceil(size_of::<Page>()));
        (pages.try_reserve_exact(count))
            .map_err(|_| Problem::Declined(format!("the host has no room for {bytes} bytes")))?;
        pages.resize(count, Page([0; 256]));
        Ok(Self {
            device,
            bytes,
            pages,
            is_written,
        })
    }

    pub fn address(&mut self) -> *mut u8 {
        self.pages.as_mut_ptr().cast()
    }

    /// # Safety
    /// The loan lives until `queue` is finished or dropped.
    pub unsafe fn copy(&mut self, direction: Direction, queue: &mut Queue) -> Result<()> {
        let size = self.bytes as i64;
        let whole = HostBox {
            host: self.address(),
            element_bytes: 1,
            axes: &[Axis {
                origin: 0,
                size,
                extent: size,
                stride: 1,
            }],
        };
        match size {
            0 => Ok(()),
            // SAFETY: the caller's promise.
            _ => unsafe { queue.copy(&Transfer::new(direction, whole, self.device), false) },
        }
    }
}
