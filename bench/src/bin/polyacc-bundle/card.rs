//! The child process that describes the machine's card, and measures its copy bandwidth.

use std::ffi::{CStr, c_int, c_uint};
use std::process::Command;
use std::ptr;
use std::time::Duration;

use libloading::Library;
use polyacc_bench::{Float, Sample, Scalar};
use serde::{Deserialize, Serialize};

use crate::bundle::Bundle;
use crate::driver::{self, call};
use crate::timing::{REPEATS, Time};
use crate::{Result, process};

/// The runner's only argument when it is this child.
pub const VERB: &str = "--card";

const COMPUTE_MODE: c_int = 20;
const EXCLUSIVE_PROCESS: c_int = 3;
const L2_CACHE_SIZE: c_int = 38;
/// Each side of the copy is this many times the cache, unless it would not fit.
const CACHES_PER_COPY: usize = 20;
const PATTERN_BYTES: usize = 1 << 20;
const LIMIT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Card {
    pub name: String,
    pub cache_bytes: usize,
    /// Whether only one process at a time may have a context on it.
    pub is_exclusive: bool,
    /// Of a copy within the device, counting the bytes read and the bytes written.
    pub copy_gigabytes_per_second: Option<f64>,
}

impl Card {
    /// Asks a child, so that this process loads no driver.
    pub fn find(bundle: &Bundle) -> Result<Self> {
        let said = process::run(Command::new(&bundle.runner).arg(VERB), LIMIT)?;
        let reply = said.lines().last().unwrap_or_default();
        Ok(serde_json::from_str::<std::result::Result<_, String>>(
            reply,
        )??)
    }

    /// The emulator may also be the machine's driver, and its times mean nothing.
    pub fn has_a_clock(&self) -> bool {
        !self.name.starts_with("polyacc emulator")
    }
}

pub fn main() -> Result<()> {
    let card = describe().map_err(|error| error.to_string());
    println!("{}", serde_json::to_string(&card)?);
    Ok(())
}

fn describe() -> Result<Card> {
    let (driver, device) = driver::enter()?;
    let (mut cache_bytes, mut mode, mut name) = (0, 0, [0_u8; 256]);
    call!(driver.cuDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => c_int, device => c_int));
    call!(driver.cuDeviceGetAttribute(&mut cache_bytes => *mut c_int, L2_CACHE_SIZE => c_int, device => c_int));
    call!(driver.cuDeviceGetAttribute(&mut mode => *mut c_int, COMPUTE_MODE => c_int, device => c_int));
    let mut card = Card {
        name: CStr::from_bytes_until_nul(&name)?.to_string_lossy().into(),
        cache_bytes: cache_bytes as usize,
        is_exclusive: mode == EXCLUSIVE_PROCESS,
        copy_gigabytes_per_second: None,
    };
    if card.has_a_clock() {
        card.copy_gigabytes_per_second = Some(copy_bandwidth(driver, card.cache_bytes)?);
    }
    Ok(card)
}

fn copy_bandwidth(driver: &Library, cache_bytes: usize) -> Result<f64> {
    let (mut free, mut total) = (0, 0);
    call!(driver.cuMemGetInfo_v2(&mut free => *mut usize, &mut total => *mut usize));
    let patterns = (CACHES_PER_COPY * cache_bytes).min(free / 4) / PATTERN_BYTES;
    let bytes = patterns.max(1) * PATTERN_BYTES;
    let (mut source, mut destination, mut start, mut end) = (0, 0, 0, 0);
    for buffer in [&mut source, &mut destination] {
        call!(driver.cuMemAlloc_v2(buffer => *mut u64, bytes => usize));
    }
    for event in [&mut start, &mut end] {
        call!(driver.cuEventCreate(event => *mut usize, 0 => c_uint));
    }
    // Zeros can move faster than real data.
    let mut pattern = vec![0; PATTERN_BYTES];
    let element = Scalar::Float(Float::F64);
    let sizes = vec![(PATTERN_BYTES / element.size()) as i64];
    Sample::uniform(element, sizes, -1.0..1.0, None, 0).draw(element, &mut pattern);
    for address in (source..source + bytes as u64).step_by(PATTERN_BYTES) {
        call!(driver.cuMemcpyHtoD_v2(address => u64, pattern.as_ptr() => *const u8, PATTERN_BYTES => usize));
    }
    let (stream, mut times) = (ptr::null::<()>(), Vec::new());
    for _ in 0..=REPEATS.most {
        let mut milliseconds = 0.0;
        call!(driver.cuEventRecord(start => usize, stream => *const ()));
        call!(driver.cuMemcpyDtoDAsync_v2(destination => u64, source => u64, bytes => usize, stream => *const ()));
        call!(driver.cuEventRecord(end => usize, stream => *const ()));
        call!(driver.cuEventSynchronize(end => usize));
        call!(driver.cuEventElapsedTime(&mut milliseconds => *mut f32, start => usize, end => usize));
        times.push(f64::from(milliseconds));
    }
    let time = Time::of(times.into_iter().skip(1)).ok_or("no copy was timed")?;
    Ok(time.gigabytes_per_second(2.0 * bytes as f64))
}
