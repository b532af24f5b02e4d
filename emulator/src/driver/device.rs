//! Questions about the driver and its devices.

use super::Driver;
use super::abi::{self, Out, Untyped};
use super::status::{Error, Status};
use crate::card::{self, Card};
use crate::lanes::WARP_SIZE;

pub const MAX_PITCH: usize = i32::MAX as usize;
pub const PITCH_ALIGNMENT: usize = 512;

impl Driver {
    /// The ordinal of a `CUdevice`, if there is such a card.
    pub(super) fn device(&self, device: i32) -> Status<usize> {
        let ordinal = usize::try_from(device).ok();
        ordinal
            .filter(|&ordinal| ordinal < self.settings.cards.len())
            .ok_or(Error::InvalidDevice)
    }

    fn card(&self, device: i32) -> Status<Card> {
        Ok(self.settings.cards[self.device(device)?])
    }
}

pub fn driver_version(out: Out<i32>) -> Status {
    out.set(card::DRIVER_VERSION)
}

/// Gives the revision of a function that the headers of CUDA `version` call by `name`.
pub fn proc_address(name: Untyped, out: Out<usize>, version: i32, _flags: u64) -> Status {
    let name = String::from_utf8_lossy(name.c_string()?);
    let suffixes: &[&str] = match (&*name, version) {
        ("cuCtxCreate", 12_050..) => &["_v4"],
        ("cuCtxCreate", 11_040..) => &["_v3"],
        ("cuStreamGetCaptureInfo", 12_030..) => &["_v3"],
        ("cuStreamGetCaptureInfo", ..11_030) => &[""],
        ("cuGetProcAddress", ..12_000) => &[""],
        ("cuCtxGetDevice" | "cuCtxSynchronize", ..13_000) => &[""],
        _ => &["_v2", ""],
    };
    let found = (suffixes.iter().filter(|_| name.starts_with("cu")))
        .find_map(|suffix| abi::own_symbol(&format!("{name}{suffix}")));
    out.set(found.unwrap_or(0))?;
    found.map(drop).ok_or(Error::NotFound)
}

pub fn proc_address_v2(
    name: Untyped,
    out: Out<usize>,
    version: i32,
    flags: u64,
    missing: Out<i32>,
) -> Status {
    let status = proc_address(name, out, version, flags);
    missing.set_if_wanted(status.is_err().into());
    status.or_else(|error| {
        if error == Error::NotFound {
            Ok(())
        } else {
            Err(error)
        }
    })
}

pub fn count(driver: &mut Driver, out: Out<i32>) -> Status {
    out.set(driver.settings.cards.len() as i32)
}

pub fn get(driver: &mut Driver, out: Out<i32>, ordinal: i32) -> Status {
    driver.device(ordinal)?;
    out.set(ordinal)
}

pub fn name(driver: &mut Driver, out: Untyped, capacity: i32, device: i32) -> Status {
    let name = format!("polyacc emulator (sm_{})", driver.card(device)?.arch);
    out.write_c_string(capacity.max(0) as usize, &name)
        .map(drop)
}

pub fn uuid(driver: &mut Driver, out: Out<[u8; 16]>, device: i32) -> Status {
    let mut uuid = *b"polyacc emulator";
    uuid[15] ^= driver.device(device)? as u8;
    out.set(uuid)
}

pub fn total_memory(driver: &mut Driver, out: Out<usize>, device: i32) -> Status {
    driver.device(device)?;
    out.set(driver.settings.memory_bytes)
}

pub fn capability(driver: &mut Driver, major: Out<i32>, minor: Out<i32>, device: i32) -> Status {
    let arch = driver.card(device)?.arch as i32;
    major.set(arch / 10)?;
    minor.set(arch % 10)
}

/// The comments give the names in `CUdevice_attribute`.
pub fn attribute(driver: &mut Driver, out: Out<i32>, attribute: u32, device: i32) -> Status {
    let card = driver.card(device)?;
    let value = match attribute as usize {
        1 => card::MAX_BLOCK_THREADS as usize,
        at @ 2..=4 => card::MAX_BLOCK[at - 2] as usize,
        at @ 5..=7 => card::MAX_GRID[at - 5] as usize,
        8 => card::DEFAULT_SHARED_BYTES,
        9 => card::MAX_CONST_BYTES,
        10 => WARP_SIZE,
        11 => MAX_PITCH,
        12 | 82 => card::REGISTERS, // MAX_REGISTERS_PER_BLOCK, _PER_MULTIPROCESSOR
        13 => card.speeds[0] * 1000, // CLOCK_RATE
        14 => PITCH_ALIGNMENT,      // TEXTURE_ALIGNMENT
        16 => card.multiprocessors as usize,
        // GPU_OVERLAP, CAN_MAP_HOST_MEMORY, CONCURRENT_KERNELS, ASYNC_ENGINE_COUNT,
        // UNIFIED_ADDRESSING, MANAGED_MEMORY, CONCURRENT_MANAGED_ACCESS,
        // CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, HOST_REGISTER_SUPPORTED, MEMORY_POOLS_SUPPORTED
        15 | 19 | 31 | 40 | 41 | 83 | 89 | 91 | 99 | 115 => 1,
        20 if driver.settings.exclusive.is_some() => 3, // COMPUTE_MODE: EXCLUSIVE_PROCESS
        36 => card.speeds[1] * 1000,                    // MEMORY_CLOCK_RATE, for the nominal
        37 => 4000,                                     // GLOBAL_MEMORY_BUS_WIDTH
        39 => card.threads_per_multiprocessor as usize,
        75 => card.arch as usize / 10,
        76 => card.arch as usize % 10,
        81 | 97 => card.max_shared_bytes, // MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, _PER_BLOCK_OPTIN
        106 => card::BLOCKS_PER_MULTIPROCESSOR,
        // The card has none of the other features, and no cache.
        other if (1..=147).contains(&other) => 0,
        _ => return Err(Error::InvalidValue),
    };
    out.set(value as i32)
}
