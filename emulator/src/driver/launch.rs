//! `cuLaunchKernel`.

use super::abi::{In, Untyped};
use super::queue::Work;
use super::status::{Error, Status};
use super::{Driver, Handle};
use crate::exec::Launch;
use crate::memory::Segment;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

const CU_LAUNCH_PARAM_END: u64 = 0;
const CU_LAUNCH_PARAM_BUFFER_POINTER: u64 = 1;
const CU_LAUNCH_PARAM_BUFFER_SIZE: u64 = 2;

/// Laid out as in `CUDA_KERNEL_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Configuration {
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared: u32,
}

#[expect(
    clippy::too_many_arguments,
    reason = "the signature is the driver API's"
)]
pub fn launch(
    driver: &mut Driver,
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_shared: u32,
    stream: Handle,
    arguments: In<Untyped>,
    extra: In<Untyped>,
) -> Status {
    let stream = driver.stream(stream)?;
    if driver.function(function)?.context != stream.context {
        return Err(Error::InvalidHandle);
    }
    let configuration = Configuration {
        grid: [grid_x, grid_y, grid_z],
        block: [block_x, block_y, block_z],
        dynamic_shared,
    };
    let launch = driver.prepare_launch(function, configuration, arguments, extra)?;
    driver.enqueue(stream, Work::Launch(launch), Some(function))
}

impl Driver {
    /// A launch with its arguments, if it is within the limits of the card and the kernel.
    pub(super) fn prepare_launch(
        &mut self,
        function: Handle,
        configuration: Configuration,
        arguments: In<Untyped>,
        extra: In<Untyped>,
    ) -> Status<Arc<Launch>> {
        let function = self.function(function)?;
        let launch = Launch {
            kernel: function.kernel.clone(),
            grid: configuration.grid,
            block: configuration.block,
            dynamic_shared: configuration.dynamic_shared,
            parameters: parameters(&function.kernel.parameters, arguments, extra)?,
        };
        if let Some(problem) = launch.broken_limit(function.card, function.dynamic_shared_limit) {
            let message = format!(
                "invalid launch of kernel `{}`: {problem}",
                launch.kernel.name
            );
            return Err(self.fail(Error::InvalidValue, message));
        }
        Ok(Arc::new(launch))
    }
}

/// Copies the arguments, which the caller may change as soon as the call returns.
fn parameters(
    layout: &Segment,
    arguments: In<Untyped>,
    extra: In<Untyped>,
) -> Status<Vec<AtomicU32>> {
    let mut bytes = vec![0; layout.size().next_multiple_of(4)];
    if extra.is_null() {
        for (index, (offset, size)) in layout.extents().enumerate() {
            bytes[offset..][..size].copy_from_slice(arguments.get(index)?.bytes(size)?);
        }
    } else if !arguments.is_null() {
        return Err(Error::InvalidValue);
    } else if layout.size() > 0 {
        let buffer = packed_buffer(extra, layout.size())?;
        bytes[..layout.size()].copy_from_slice(buffer.bytes(layout.size())?);
    }
    Ok(bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| u32::from_le_bytes(word).into())
        .collect())
}

/// The buffer that a list of keys and values describes, if it has at least `needed` bytes.
fn packed_buffer(extra: In<Untyped>, needed: usize) -> Status<Untyped> {
    let (mut buffer, mut size) = (None, 0);
    for index in (0..).step_by(2) {
        match extra.get(index)?.address() {
            CU_LAUNCH_PARAM_END => break,
            CU_LAUNCH_PARAM_BUFFER_POINTER => buffer = Some(extra.get(index + 1)?),
            CU_LAUNCH_PARAM_BUFFER_SIZE => size = extra.get(index + 1)?.input::<usize>().get(0)?,
            _ => return Err(Error::InvalidValue),
        }
    }
    buffer.filter(|_| size >= needed).ok_or(Error::InvalidValue)
}
