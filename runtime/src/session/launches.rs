//! A session's kernels, with the uploads and the host's code that go between them.

use std::ops::Range;

use super::{Session, State};
use crate::abi::Axis;
use crate::layout::HostBox;
use crate::loan::Loan;
use crate::problem::Result;
use crate::tensor::Tensor;
use crate::transfer::Direction;
use crate::{permuted, staging};

/// A copy in that has not started. It then runs beside the kernels that do not need it.
pub(super) struct Upload {
    host: *mut u8,
    element_bytes: i64,
    axes: Vec<Axis>,
    /// The array.
    device: Range<u64>,
}

impl Upload {
    pub fn array(&self) -> u64 {
        self.device.start
    }
}

impl Session {
    /// # Safety
    /// As for [`Self::copy_in`].
    pub(super) unsafe fn add_upload(&mut self, region: HostBox<'_>, device: u64) -> Result<()> {
        let bytes = |size: fn(&Axis) -> i64| {
            (region.axes.iter().map(size)).fold(region.element_bytes, i64::saturating_mul) as u64
        };
        // A piece may yet turn out not to fit.
        let may_wait = self.pieces.as_ref().map(|pieces| pieces.is_preparing);
        let is_large = bytes(|axis| axis.size) >= staging::LEAST_BYTES as u64;
        let is_first = may_wait.unwrap_or(!self.queue()?.has_queued_kernels());
        if self.call.is_some() || !is_first || !is_large && may_wait.is_none() {
            self.upload(|upload| upload.device.start == device)?;
            // SAFETY: the caller's promise.
            return unsafe { permuted::upload(self.queue()?, region, device, false) };
        }
        self.uploads.push(Upload {
            host: region.host,
            element_bytes: region.element_bytes,
            axes: region.axes.to_vec(),
            device: device..device.saturating_add(bytes(|axis| axis.extent)),
        });
        Ok(())
    }

    /// Starts the uploads that are `wanted`.
    pub(super) fn upload(&mut self, wanted: impl Fn(&Upload) -> bool) -> Result<()> {
        let mut earlier = Vec::new();
        for upload in Vec::from_iter(self.uploads.extract_if(.., |own| wanted(own))) {
            let region = HostBox {
                host: upload.host,
                element_bytes: upload.element_bytes,
                axes: &upload.axes,
            };
            let (device, block) = (upload.device.start, self.block_of(upload.device.start));
            let queue = self.queue()?;
            let is_quiet = queue.is_quiet(block) && !earlier.contains(&device);
            // SAFETY: the promise made to `add_upload`.
            unsafe { permuted::upload(queue, region, device, is_quiet)? };
            earlier.push(device);
        }
        Ok(())
    }

    /// Precedes a use of the arrays that `addresses` point into.
    fn prepare(&mut self, addresses: &[u64]) -> Result<()> {
        // An upload that failed later would come too late for the host version.
        let is_at_risk = self.kept.has_risks() || !self.residents.is_empty();
        self.start_piece()?;
        if !self.uploads.is_empty() {
            self.upload(|upload| {
                let elements = upload.axes.iter().map(|axis| axis.size).product::<i64>();
                is_at_risk
                    || ((elements * upload.element_bytes) as usize) < staging::LEAST_BYTES
                    || addresses
                        .iter()
                        .any(|address| upload.device.contains(address))
            })?;
        }
        Ok(())
    }

    /// # Safety
    /// `arguments` are those that the kernel takes.
    pub(crate) unsafe fn launch(
        &mut self,
        kernel: i64,
        blocks: i64,
        threads: i64,
        shared_bytes: i64,
        arguments: &[u64],
    ) {
        if blocks > 0 {
            self.deliver_earlier_outputs();
            self.attempt(|session| {
                session.prepare(arguments)?;
                // SAFETY: the caller's promise.
                unsafe {
                    (session.queue()?).launch(kernel, blocks, threads, shared_bytes, arguments)
                }
            });
        }
    }

    /// `lists` has the array's extents, its ends and the sizes of a box.
    pub(crate) fn tensor_map(&mut self, device: u64, lists: [&[i64]; 3]) -> [u64; 16] {
        self.attempt(|session| {
            session.prepare(&[device])?;
            match Tensor::new(device, lists)? {
                Some(tensor) => session.queue()?.tensor_map(&tensor),
                None => Ok([0; 16]),
            }
        })
    }

    /// Any other array is managed memory, which the host can reach as it is.
    pub(crate) fn borrow(&mut self, arrays: &mut [u64], written: &[i64]) -> bool {
        self.attempt(|session| {
            session.prepare(arrays)?;
            for (array, &written) in arrays.iter_mut().zip(written) {
                let lasting = session.lasting_bytes(*array);
                if let Some(bytes) = lasting.or(session.queue()?.allocation(*array)) {
                    session.loans.push(Loan::new(*array, bytes, written != 0)?);
                    let (State::Running(queue), Some(loan)) =
                        (&mut session.state, session.loans.last_mut())
                    else {
                        unreachable!("both have just been made");
                    };
                    // SAFETY: loans outlive the queue, or else its next wait.
                    unsafe { loan.copy(Direction::ToHost, queue)? };
                    *array = loan.address().expose_provenance() as u64;
                }
            }
            session.queue()?.finish_for_the_host().map(|()| true)
        })
    }

    pub(crate) fn give_back(&mut self) {
        self.attempt(|session| {
            if let State::Running(queue) = &mut session.state {
                for loan in session.loans.iter_mut().filter(|loan| loan.is_written) {
                    // SAFETY: loans outlive the queue, or else its next wait.
                    unsafe { loan.copy(Direction::ToDevice, queue)? };
                }
                queue.finish()?;
            }
            session.loans.clear();
            Ok(())
        });
    }
}
