//! Copies and fills. Each is a box of rows, of which a flat one has a single row.

use super::abi::In;
use super::device::MAX_PITCH;
use super::queue::Work;
use super::status::{Error, Status};
use super::{Driver, Handle};
use crate::memory::{Allocation, GlobalMemory, Placement};
use crate::report::Report;
use std::ptr;
use std::sync::Arc;

// `CUmemorytype`
pub const HOST: u32 = 1;
pub const DEVICE: u32 = 2;
pub const UNIFIED: u32 = 4;

/// One end of a copy, as in `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
struct End2D {
    x: usize,
    y: usize,
    memory_type: u32,
    host: u64,
    device: u64,
    array: usize,
    pitch: usize,
}

/// One end of a copy, as in `CUDA_MEMCPY3D`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct End {
    x: usize,
    y: usize,
    z: usize,
    level_of_detail: usize,
    memory_type: u32,
    host: u64,
    device: u64,
    array: usize,
    reserved: usize,
    pitch: usize,
    height: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy2D {
    from: End2D,
    to: End2D,
    width: usize,
    height: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy3D {
    from: End,
    to: End,
    extent: Extent,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Extent {
    /// In bytes.
    width: usize,
    height: usize,
    depth: usize,
}

impl Extent {
    fn bytes(self) -> usize {
        self.width * self.height * self.depth
    }

    fn is_empty(self) -> bool {
        [self.width, self.height, self.depth].contains(&0)
    }
}

impl End {
    fn at(memory_type: u32, address: u64, pitch: usize) -> Self {
        Self {
            memory_type,
            host: address,
            device: address,
            pitch,
            ..Self::default()
        }
    }

    /// The box's first byte, and the distance from there to just past its last.
    fn span(self, extent: Extent) -> Option<(u64, usize)> {
        let offset = |x: usize, y: usize, z: usize| {
            z.checked_mul(self.height)?
                .checked_add(y)?
                .checked_mul(self.pitch)?
                .checked_add(x)
        };
        let fits = |start: usize, count: usize, room: usize| start.saturating_add(count) <= room;
        let has_rows = extent.height > 1 || extent.depth > 1;
        if (has_rows && (self.pitch > MAX_PITCH || !fits(self.x, extent.width, self.pitch)))
            || (extent.depth > 1 && !fits(self.y, extent.height, self.height))
        {
            return None;
        }
        let base = match self.memory_type {
            HOST => self.host,
            DEVICE | UNIFIED => self.device,
            _ => return None,
        };
        let start = base
            .checked_add(offset(self.x, self.y, self.z)? as u64)
            .filter(|_| base != 0)?;
        Some((
            start,
            offset(extent.width, extent.height - 1, extent.depth - 1)?,
        ))
    }
}

impl From<End2D> for End {
    fn from(
        End2D {
            x,
            y,
            memory_type,
            host,
            device,
            pitch,
            ..
        }: End2D,
    ) -> Self {
        Self {
            x,
            y,
            memory_type,
            host,
            device,
            pitch,
            ..Self::default()
        }
    }
}

/// What keeps the memory of some rows valid.
enum Backing {
    Allocation(Arc<Allocation>),
    Staged(#[expect(dead_code, reason = "read through `Rows::start`")] Vec<u8>),
    /// The program's promise, which lasts until the copy is done.
    Pageable,
}

/// A box that has been checked against its backing.
struct Rows {
    /// A host address.
    start: usize,
    pitch: usize,
    slice_height: usize,
    is_host: bool,
    backing: Backing,
}

impl Rows {
    fn each(&self, extent: Extent) -> impl Iterator<Item = *mut u8> {
        let row = move |y, z| (self.start + (z * self.slice_height + y) * self.pitch) as *mut u8;
        (0..extent.depth).flat_map(move |z| (0..extent.height).map(move |y| row(y, z)))
    }

    fn copy_to(&self, to: &Rows, extent: Extent) {
        for (from, to) in self.each(extent).zip(to.each(extent)) {
            // SAFETY: each row is inside its backing, which is alive, and no kernel is running.
            unsafe { ptr::copy(from, to, extent.width) };
        }
    }

    /// A private copy, such as a driver makes of pageable memory before it returns.
    fn staged(&self, extent: Extent) -> Self {
        let mut bytes = vec![0; extent.bytes()];
        let staged = Self {
            start: bytes.as_mut_ptr() as usize,
            pitch: extent.width,
            slice_height: extent.height,
            is_host: true,
            backing: Backing::Staged(bytes),
        };
        self.copy_to(&staged, extent);
        staged
    }

    fn is_pageable(&self) -> bool {
        matches!(self.backing, Backing::Pageable)
    }

    fn is_device_only(&self) -> bool {
        match &self.backing {
            Backing::Allocation(found) => GlobalMemory::is_device_address(found.address),
            _ => false,
        }
    }
}

pub struct Transfer {
    from: Rows,
    to: Rows,
    extent: Extent,
}

impl Transfer {
    pub fn writes_pageable_memory(&self) -> bool {
        self.to.is_pageable()
    }

    /// Only a graph's copy does: any other has been staged, or waited for.
    pub fn reads_pageable_memory(&self) -> bool {
        self.from.is_pageable()
    }

    pub fn run(&self, report: &mut Report) {
        self.from.copy_to(&self.to, self.extent);
        match (self.from.is_host, self.to.is_host) {
            (true, false) => report.bytes_to_device += self.extent.bytes() as u64,
            (false, true) => report.bytes_to_host += self.extent.bytes() as u64,
            _ => {}
        }
    }
}

pub struct Fill {
    to: Rows,
    extent: Extent,
    /// The value, repeated to fill a word.
    pattern: [u8; 4],
}

impl Fill {
    pub fn run(&self) {
        for row in self.to.each(self.extent) {
            for index in 0..self.extent.width {
                // SAFETY: the row is inside its backing, which is alive, and no kernel is running.
                unsafe { row.add(index).write(self.pattern[index % 4]) };
            }
        }
    }
}

impl Driver {
    fn rows(&mut self, end: End, extent: Extent) -> Status<Rows> {
        let (address, length) = end.span(extent).ok_or(Error::InvalidValue)?;
        let (start, is_host, backing) = match self.memory.find(address) {
            Some(found) if found.offset_of(address, length).is_some() => {
                let offset = (address - found.address) as usize;
                let is_host = match found.placement {
                    Placement::Host => true,
                    Placement::Managed => end.memory_type == HOST,
                    _ if end.memory_type == HOST => return Err(Error::InvalidValue),
                    _ => false,
                };
                (
                    found.buffer.as_ptr() as usize + offset,
                    is_host,
                    Backing::Allocation(found.clone()),
                )
            }
            None if end.memory_type != DEVICE && !GlobalMemory::is_device_address(address) => {
                (address as usize, true, Backing::Pageable)
            }
            _ => {
                let place = self.memory.describe(address);
                let message = format!("out-of-bounds copy or fill of {length} bytes at {place}");
                return Err(self.fail(Error::InvalidValue, message));
            }
        };
        Ok(Rows {
            start,
            pitch: end.pitch,
            slice_height: end.height,
            is_host,
            backing,
        })
    }

    /// With no stream, the copy is one of those that the API calls synchronous.
    fn copy(&mut self, copy: Copy3D, stream: Option<Handle>) -> Status {
        let (queue, extent) = (self.stream(stream.unwrap_or(0))?, copy.extent);
        if extent.is_empty() {
            return Ok(());
        }
        let (mut from, to) = (self.rows(copy.from, extent)?, self.rows(copy.to, extent)?);
        let waits = stream.is_none() && !(from.is_device_only() && to.is_device_only());
        // A graph reads host memory at each launch.
        if from.is_pageable() && !waits && !self.captures.has(queue) {
            from = from.staged(extent);
        }
        let transfer = Arc::new(Transfer { from, to, extent });
        self.enqueue(queue, Work::Transfer(transfer), None)?;
        if waits {
            self.finish_stream(queue)
        } else {
            Ok(())
        }
    }
}

fn flat_copy(to: End, from: End, width: usize) -> Copy3D {
    Copy3D {
        from,
        to,
        extent: Extent {
            width,
            height: 1,
            depth: 1,
        },
    }
}

pub fn flat<const TO: u32, const FROM: u32>(
    driver: &mut Driver,
    to: u64,
    from: u64,
    size: usize,
) -> Status {
    driver.copy(
        flat_copy(End::at(TO, to, 0), End::at(FROM, from, 0), size),
        None,
    )
}

pub fn flat_async<const TO: u32, const FROM: u32>(
    driver: &mut Driver,
    to: u64,
    from: u64,
    size: usize,
    stream: Handle,
) -> Status {
    driver.copy(
        flat_copy(End::at(TO, to, 0), End::at(FROM, from, 0), size),
        Some(stream),
    )
}

impl From<Copy2D> for Copy3D {
    fn from(
        Copy2D {
            from,
            to,
            width,
            height,
        }: Copy2D,
    ) -> Self {
        Self {
            from: from.into(),
            to: to.into(),
            extent: Extent {
                width,
                height,
                depth: 1,
            },
        }
    }
}

pub fn boxed<T: Copy + Into<Copy3D>>(driver: &mut Driver, copy: In<T>) -> Status {
    driver.copy(copy.get(0)?.into(), None)
}

pub fn boxed_async<T: Copy + Into<Copy3D>>(
    driver: &mut Driver,
    copy: In<T>,
    stream: Handle,
) -> Status {
    driver.copy(copy.get(0)?.into(), Some(stream))
}

/// Even without `Async` in its name, a fill of device memory does not wait.
pub fn fill<T: Into<u32>>(driver: &mut Driver, to: u64, value: T, count: usize) -> Status {
    fill_2d(driver, to, 0, value, count, 1)
}

pub fn fill_async<T: Into<u32>>(
    driver: &mut Driver,
    to: u64,
    value: T,
    count: usize,
    stream: Handle,
) -> Status {
    fill_2d_async(driver, to, 0, value, count, 1, stream)
}

pub fn fill_2d<T: Into<u32>>(
    driver: &mut Driver,
    to: u64,
    pitch: usize,
    value: T,
    count: usize,
    height: usize,
) -> Status {
    fill_2d_async(driver, to, pitch, value, count, height, 0)?;
    if GlobalMemory::is_device_address(to) {
        Ok(())
    } else {
        super::stream::synchronize(driver, 0)
    }
}

pub fn fill_2d_async<T: Into<u32>>(
    driver: &mut Driver,
    to: u64,
    pitch: usize,
    value: T,
    count: usize,
    height: usize,
    stream: Handle,
) -> Status {
    let (stream, size) = (driver.stream(stream)?, size_of::<T>());
    let extent = Extent {
        width: count.saturating_mul(size),
        height,
        depth: 1,
    };
    if extent.is_empty() {
        return Ok(());
    }
    if !(to as usize | pitch).is_multiple_of(size) {
        return Err(Error::InvalidValue);
    }
    let (to, bytes) = (
        driver.rows(End::at(DEVICE, to, pitch), extent)?,
        value.into().to_le_bytes(),
    );
    let pattern = std::array::from_fn(|index| bytes[index % size]);
    let fill = Fill {
        to,
        extent,
        pattern,
    };
    driver.enqueue(stream, Work::Fill(Arc::new(fill)), None)
}
