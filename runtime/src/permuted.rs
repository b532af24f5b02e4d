//! Copies a column-major, permuted or reversed array as it lies, and reorders it on the device. The
//! host would have to move it an element at a time.

use std::ptr;

use crate::abi::Axis;
use crate::layout::HostBox;
use crate::output::{Output, Strided};
use crate::problem::Result;
use crate::queue::Queue;
use crate::repack;
use crate::section::Section;
use crate::transfer::{Direction, Transfer};

/// Below this, the host is done before the device would have started.
const LEAST_BYTES: usize = 64 << 10;
/// The host moves runs of this length at about the speed of the link.
const LONG_RUN_BYTES: usize = 32;

/// Device memory for `section` as it lies, if that is the better way for a copy in runs of `run_bytes`.
fn room(queue: &mut Queue, section: &Section, run_bytes: usize) -> Option<u64> {
    let (bytes, hull) = (section.bytes(), section.hull());
    let pays = bytes >= LEAST_BYTES as u64
        && run_bytes < LONG_RUN_BYTES
        && section.run_bytes() >= LONG_RUN_BYTES as u64
        && hull.end - hull.start <= 2 * bytes
        && !queue.is_capturing();
    // Without the memory, the host does it.
    pays.then(|| queue.allocate((hull.end - hull.start) as usize).ok())?
}

/// Copies a box to `device`, either way.
///
/// # Safety
/// As for [`Queue::copy`].
pub(crate) unsafe fn upload(
    queue: &mut Queue,
    region: HostBox<'_>,
    device: u64,
    is_quiet: bool,
) -> Result<()> {
    let direct = Transfer::new(Direction::ToDevice, region, device);
    let section = (direct.bytes() >= LEAST_BYTES).then(|| Section::of(region, &[]));
    let found = (section.flatten())
        .and_then(|section| Some((room(queue, &section, direct.run_bytes())?, section)));
    let Some((room, section)) = found else {
        // SAFETY: the caller's promise.
        return unsafe { queue.copy(&direct, is_quiet) };
    };
    let as_it_lies =
        Transfer::between(Direction::ToDevice, [section.address, room], section.walk());
    // SAFETY: the caller's promise.
    unsafe { queue.copy(&as_it_lies, queue.is_quiet(room))? };
    repack::input(
        queue,
        region.moved(room.wrapping_sub(section.address)),
        device,
    )?;
    queue.release(room);
    Ok(())
}

/// If it pays, queues the reordering of `output`, and returns what is to be downloaded in its place.
pub(crate) fn reorder(queue: &mut Queue, output: &Output) -> Result<Option<Vec<Output>>> {
    let ([slices], None, LEAST_BYTES..) = (&output.boxes[..], &output.mask, output.bytes()) else {
        return Ok(None);
    };
    let axes = slices.iter().zip(&output.host.strides);
    let axes = Vec::from_iter(axes.map(|(slice, stride)| Axis {
        origin: 0,
        size: slice.count,
        extent: slice.count,
        stride: stride * slice.step / output.element_bytes as i64,
    }));
    let region = HostBox {
        host: ptr::with_exposed_provenance_mut(output.host.start(slices) as usize),
        element_bytes: output.element_bytes as i64,
        axes: &axes,
    };
    let found = Section::of(region, &[]).and_then(|section| {
        Some((
            room(queue, &section, output.walk(slices).run_bytes)?,
            section,
        ))
    });
    let Some((room, section)) = found else {
        return Ok(None);
    };
    let shift = room.wrapping_sub(section.address);
    let host = Strided {
        address: output.host.address.wrapping_add(shift),
        strides: output.host.strides.clone(),
    };
    repack::output(
        queue,
        &Output {
            host,
            ..output.clone()
        },
    )?;
    let mut outputs = Output::of_sections(vec![section], shift, None);
    outputs
        .iter_mut()
        .for_each(|own| own.is_input = output.is_input);
    Ok(Some(outputs))
}
