//! Allocation, and questions about pointers.

use super::abi::{Out, Untyped};
use super::device::{self, PITCH_ALIGNMENT};
use super::ordered_memory::NO_CONTEXT;
use super::status::{Error, Status};
use super::{Driver, Handle};
use crate::memory::{Allocation, Placement};

fn allocate_as(driver: &mut Driver, out: Out<u64>, size: usize, placement: Placement) -> Status {
    let context = driver.select_current()?;
    out.check()?;
    if size == 0 {
        return Err(Error::InvalidValue);
    }
    out.set(
        driver
            .memory
            .allocate(size, placement, context)
            .ok_or(Error::OutOfMemory)?,
    )
}

pub fn allocate(driver: &mut Driver, out: Out<u64>, size: usize) -> Status {
    allocate_as(driver, out, size, Placement::Device)
}

pub fn allocate_pitched(
    driver: &mut Driver,
    out: Out<u64>,
    pitch: Out<usize>,
    width: usize,
    height: usize,
    element_size: u32,
) -> Status {
    if !matches!(element_size, 4 | 8 | 16) || width > device::MAX_PITCH {
        return Err(Error::InvalidValue);
    }
    let row = width.next_multiple_of(PITCH_ALIGNMENT);
    pitch.set(row)?;
    allocate(driver, out, row.saturating_mul(height))
}

pub fn allocate_managed(driver: &mut Driver, out: Out<u64>, size: usize, flags: u32) -> Status {
    // CU_MEM_ATTACH_GLOBAL or CU_MEM_ATTACH_HOST
    if !matches!(flags, 1 | 2) {
        return Err(Error::InvalidValue);
    }
    allocate_as(driver, out, size, Placement::Managed)
}

pub fn allocate_host(driver: &mut Driver, out: Out<u64>, size: usize) -> Status {
    allocate_as(driver, out, size, Placement::Host)
}

pub fn allocate_host_with_flags(
    driver: &mut Driver,
    out: Out<u64>,
    size: usize,
    _flags: u32,
) -> Status {
    allocate_host(driver, out, size)
}

impl Driver {
    /// The owner of the allocation that starts at `address`, if the program may free it.
    pub(super) fn owner_of(
        &self,
        address: u64,
        is_right_kind: fn(&Allocation) -> bool,
    ) -> Option<Handle> {
        let found = self.memory.find(address)?;
        // A module's variables go with the module.
        let may_free = found.address == address
            && is_right_kind(found)
            && !self.modules.contains_key(&found.owner);
        may_free.then_some(found.owner)
    }
}

/// Waits for the work that might use the allocation at `address`, and then frees it.
fn free_if(
    driver: &mut Driver,
    address: u64,
    is_right_kind: fn(&Allocation) -> bool,
    otherwise: Error,
) -> Status {
    let status = match driver.owner_of(address, is_right_kind).ok_or(otherwise)? {
        // For memory of a stream, the API promises no wait.
        NO_CONTEXT => Ok(()),
        context => driver.finish_context(context),
    };
    driver
        .memory
        .free_where(|allocation| allocation.address == address);
    status
}

pub fn free(driver: &mut Driver, address: u64) -> Status {
    if address == 0 {
        return Ok(());
    }
    free_if(
        driver,
        address,
        |found| found.placement != Placement::Host,
        Error::InvalidValue,
    )
}

pub fn free_host(driver: &mut Driver, address: u64) -> Status {
    if address == 0 {
        return Ok(());
    }
    let is_ours =
        |found: &Allocation| found.placement == Placement::Host && !found.buffer.is_borrowed();
    free_if(driver, address, is_ours, Error::InvalidValue)
}

pub fn register_host(driver: &mut Driver, start: Untyped, size: usize, _flags: u32) -> Status {
    let context = driver.select_current()?;
    if size == 0 {
        return Err(Error::InvalidValue);
    }
    if driver.memory.overlaps(start.address(), size) {
        return Err(Error::HostMemoryAlreadyRegistered);
    }
    driver
        .memory
        .register(start.registered(size)?, size, context);
    Ok(())
}

pub fn unregister_host(driver: &mut Driver, address: u64) -> Status {
    free_if(
        driver,
        address,
        |found| found.buffer.is_borrowed(),
        Error::HostMemoryNotRegistered,
    )
}

pub fn host_device_pointer(
    driver: &mut Driver,
    out: Out<u64>,
    address: u64,
    _flags: u32,
) -> Status {
    match driver.memory.find(address) {
        Some(found) if found.placement == Placement::Host => out.set(address),
        _ => Err(Error::InvalidValue),
    }
}

pub fn info(driver: &mut Driver, free: Out<usize>, total: Out<usize>) -> Status {
    driver.select_current()?;
    free.set_if_wanted(driver.memory.free_bytes());
    total.set_if_wanted(driver.settings.memory_bytes);
    Ok(())
}

pub fn address_range(
    driver: &mut Driver,
    start: Out<u64>,
    size: Out<usize>,
    address: u64,
) -> Status {
    let allocation = driver.memory.find(address).ok_or(Error::NotFound)?;
    start.set_if_wanted(allocation.address);
    size.set_if_wanted(allocation.size);
    Ok(())
}

/// Managed memory never moves here, so a hint about it is only checked.
pub fn advise(driver: &mut Driver, address: u64, size: usize) -> Status {
    let allocation = driver
        .memory
        .find(address)
        .filter(|found| found.placement == Placement::Managed);
    allocation
        .and_then(|found| found.offset_of(address, size))
        .map(drop)
        .ok_or(Error::InvalidValue)
}

/// The comments give the names in `CUpointer_attribute`.
pub fn pointer_attribute(
    driver: &mut Driver,
    out: Untyped,
    attribute: u32,
    address: u64,
) -> Status {
    const DEVICE_POINTER: u32 = 3;
    if attribute == DEVICE_POINTER {
        driver.select_current()?;
        driver.memory.reach(address).ok_or(Error::InvalidValue)?;
        return out.output().set(address);
    }
    let allocation = driver.memory.find(address).ok_or(Error::InvalidValue)?;
    let (placement, owner) = (allocation.placement, allocation.owner);
    let is_on_host = matches!(placement, Placement::Host | Placement::Managed);
    match attribute {
        1 => out.output().set(
            driver
                .modules
                .get(&owner)
                .map_or(owner, |module| module.context),
        ),
        2 => out.output().set(if placement == Placement::Host {
            1u32
        } else {
            2
        }), // MEMORY_TYPE
        4 if is_on_host => out.output().set(address), // HOST_POINTER
        8 => out.output().set(u32::from(placement == Placement::Managed)), // IS_MANAGED
        9 => out.output().set(allocation.device as i32), // DEVICE_ORDINAL
        11 => out.output().set(allocation.address),   // RANGE_START_ADDR
        12 => out.output().set(allocation.size),      // RANGE_SIZE
        _ => Err(Error::InvalidValue),
    }
}
