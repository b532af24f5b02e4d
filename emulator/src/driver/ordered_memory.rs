//! Memory that is allocated and freed in the order of a stream, and the pools that it comes from.

use super::abi::{In, Out, Untyped};
use super::queue::Work;
use super::status::{Error, Status};
use super::stream::Stream;
use super::{Driver, Handle};
use crate::memory::Placement;

/// The owner of this memory: it belongs to no context, and outlives all of them.
pub const NO_CONTEXT: Handle = 0;

const CU_MEM_ALLOCATION_TYPE_PINNED: u32 = 1;
const CU_MEM_LOCATION_TYPE_DEVICE: u32 = 1;

/// The start of `CUmemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PoolProperties {
    allocation_type: u32,
    handle_types: u32,
    location_type: u32,
    device: i32,
}

pub fn create_pool(
    driver: &mut Driver,
    out: Out<Handle>,
    properties: In<PoolProperties>,
) -> Status {
    let PoolProperties {
        allocation_type: CU_MEM_ALLOCATION_TYPE_PINNED,
        handle_types: 0,
        location_type: CU_MEM_LOCATION_TYPE_DEVICE,
        device,
    } = properties.get(0)?
    else {
        return Err(Error::NotSupported);
    };
    let (device, handle) = (driver.device(device)?, driver.new_handle());
    out.set(handle)?;
    driver.pools.insert(handle, device);
    Ok(())
}

pub fn destroy_pool(driver: &mut Driver, pool: Handle) -> Status {
    driver
        .pools
        .remove(&pool)
        .map(drop)
        .ok_or(Error::InvalidValue)
}

/// A pool keeps no idle memory here, so its policies and its release threshold are only checked.
pub fn set_pool_attribute(
    driver: &mut Driver,
    pool: Handle,
    attribute: u32,
    value: Untyped,
) -> Status {
    value.output::<u32>().check()?;
    match attribute {
        1..=4 if driver.pools.contains_key(&pool) => Ok(()),
        _ => Err(Error::InvalidValue),
    }
}

pub fn allocate(driver: &mut Driver, out: Out<u64>, size: usize, stream: Handle) -> Status {
    let stream = driver.stream(stream)?;
    let device = driver.contexts.device(stream.context)?;
    allocate_on(driver, out, size, device, stream)
}

pub fn allocate_from_pool(
    driver: &mut Driver,
    out: Out<u64>,
    size: usize,
    pool: Handle,
    stream: Handle,
) -> Status {
    let stream = driver.stream(stream)?;
    let &device = driver.pools.get(&pool).ok_or(Error::InvalidValue)?;
    allocate_on(driver, out, size, device, stream)
}

/// The graph that `stream` is captured into. With none, `call` may be one that a capture prohibits.
fn graph_of(driver: &mut Driver, stream: Stream, call: &str) -> Status<Option<Handle>> {
    let graph = driver.captures.graph_of(stream)?;
    if graph.is_none() {
        driver.captures.potentially_unsafe(call)?;
    }
    Ok(graph)
}

fn allocate_on(
    driver: &mut Driver,
    out: Out<u64>,
    size: usize,
    device: usize,
    stream: Stream,
) -> Status {
    out.check()?;
    let graph = graph_of(driver, stream, "an allocation in another stream")?;
    if size == 0 {
        return Err(Error::InvalidValue);
    }
    driver.memory.select(device);
    // A driver reuses memory whose free is still in a stream.
    if size > driver.memory.free_bytes() {
        driver.finish_frees();
        driver.memory.select(device);
    }
    let address = driver.memory.allocate(size, Placement::Device, NO_CONTEXT);
    let address = address.ok_or(Error::OutOfMemory)?;
    if let Some(allocation) = driver.memory.find(address).filter(|_| graph.is_some()) {
        driver.enqueue(stream, Work::Allocate(allocation.clone()), None)?;
    }
    out.set(address)
}

/// Waits for nothing, so work on another stream that still needs the memory fails.
pub fn free(driver: &mut Driver, address: u64, stream: Handle) -> Status {
    let stream = driver.stream(stream)?;
    if address == 0 {
        return Ok(());
    }
    let may_free = match graph_of(driver, stream, "a free in another stream")? {
        Some(_) => (driver.graphs.values()).any(|graph| graph.unfreed().contains(&address)),
        None => (driver.owner_of(address, |found| found.placement != Placement::Host)).is_some(),
    };
    if !may_free {
        return Err(Error::InvalidValue);
    }
    driver.enqueue(stream, Work::Free(address), None)
}
