//! The child process that describes the machine's card, and measures its copy bandwidths.

use std::ffi::{c_int, c_uint};
use std::process::Command;
use std::ptr;
use std::time::Duration;

use polyacc_bench::{Float, Sample, Scalar};
use polyacc_cost::{CARDS, Specification};
use polyacc_launcher::driver::{self, Gpu};
use polyacc_launcher::{Library, cuda, rates};
use serde::{Deserialize, Serialize};

use crate::bundle::Bundle;
use crate::timing::{REPEATS, Time};
use crate::{Result, process};

/// The runner's only argument when it is this child.
pub const VERB: &str = "--card";

const COMPUTE_MODE: c_int = 20;
const EXCLUSIVE_PROCESS: c_int = 3;
pub const L2_CACHE_SIZE: c_int = 38;
/// Each side of the copy is this many times the cache, unless it would not fit.
const CACHES_PER_COPY: usize = 20;
const PATTERN_BYTES: usize = 1 << 20;
const LIMIT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Card {
    pub name: String,
    pub arch: u32,
    pub cache_bytes: usize,
    /// Whether only one process at a time may have a context on it.
    pub is_exclusive: bool,
    /// Of a copy within the device, counting the bytes read and the bytes written.
    pub copy_gigabytes_per_second: Option<f64>,
    /// Of a copy from pinned host memory, and back.
    pub pinned_gigabytes_per_second: Option<f64>,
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

    pub fn has_a_clock(&self) -> bool {
        driver::has_a_clock(&self.name)
    }

    /// Its row of the time model's table, or else that of its architecture.
    pub fn specification(&self) -> Specification {
        let name = self.name.to_lowercase().replace(' ', "");
        let row = CARDS
            .iter()
            .find(|row| row.arch == self.arch && name.contains(row.name));
        row.copied().unwrap_or(Specification::of_arch(self.arch))
    }
}

pub fn main() -> Result<()> {
    let card = describe().map_err(|error| error.to_string());
    println!("{}", serde_json::to_string(&card)?);
    Ok(())
}

fn describe() -> Result<Card> {
    let gpu = Gpu::enter()?;
    let mut card = Card {
        name: gpu.name()?,
        arch: gpu.arch()?,
        cache_bytes: gpu.attribute(L2_CACHE_SIZE)? as usize,
        is_exclusive: gpu.attribute(COMPUTE_MODE)? == EXCLUSIVE_PROCESS,
        copy_gigabytes_per_second: None,
        pinned_gigabytes_per_second: None,
    };
    if card.has_a_clock() {
        card.copy_gigabytes_per_second = Some(copy_bandwidth(&gpu.driver, card.cache_bytes)?);
        card.pinned_gigabytes_per_second = Some(pinned_bandwidth(&gpu.driver)?);
    }
    Ok(card)
}

fn copy_bandwidth(driver: &Library, cache_bytes: usize) -> Result<f64> {
    let (mut free, mut total) = (0, 0);
    cuda!(driver.cuMemGetInfo_v2(&mut free => *mut usize, &mut total => *mut usize));
    let patterns = (CACHES_PER_COPY * cache_bytes).min(free / 4) / PATTERN_BYTES;
    let bytes = patterns.max(1) * PATTERN_BYTES;
    let (mut source, mut destination, mut start, mut end) = (0, 0, 0, 0);
    for buffer in [&mut source, &mut destination] {
        cuda!(driver.cuMemAlloc_v2(buffer => *mut u64, bytes => usize));
    }
    for event in [&mut start, &mut end] {
        cuda!(driver.cuEventCreate(event => *mut usize, 0 => c_uint));
    }
    // Zeros can move faster than real data.
    let mut pattern = vec![0; PATTERN_BYTES];
    let element = Scalar::Float(Float::F64);
    let sizes = vec![(PATTERN_BYTES / element.size()) as i64];
    Sample::uniform(element, sizes, -1.0..1.0, None, 0).draw(element, &mut pattern);
    for address in (source..source + bytes as u64).step_by(PATTERN_BYTES) {
        cuda!(driver.cuMemcpyHtoD_v2(address => u64, pattern.as_ptr() => *const u8, PATTERN_BYTES => usize));
    }
    let (stream, mut times) = (ptr::null::<()>(), Vec::new());
    for _ in 0..=REPEATS.most {
        let mut milliseconds = 0.0;
        cuda!(driver.cuEventRecord(start => usize, stream => *const ()));
        cuda!(driver.cuMemcpyDtoDAsync_v2(destination => u64, source => u64, bytes => usize, stream => *const ()));
        cuda!(driver.cuEventRecord(end => usize, stream => *const ()));
        cuda!(driver.cuEventSynchronize(end => usize));
        cuda!(driver.cuEventElapsedTime(&mut milliseconds => *mut f32, start => usize, end => usize));
        times.push(f64::from(milliseconds));
    }
    let time = Time::of(times.into_iter().skip(1)).ok_or("no copy was timed")?;
    Ok(time.gigabytes_per_second(2.0 * bytes as f64))
}

fn pinned_bandwidth(driver: &Library) -> Result<f64> {
    const BYTES: usize = 1 << 26;
    let (mut host, mut device) = (0, 0);
    cuda!(driver.cuMemAllocHost_v2(&mut host => *mut u64, BYTES => usize));
    cuda!(driver.cuMemAlloc_v2(&mut device => *mut u64, BYTES => usize));
    let seconds = rates::seconds(|| {
        cuda!(driver.cuMemcpyHtoD_v2(device => u64, host => u64, BYTES => usize));
        cuda!(driver.cuMemcpyDtoH_v2(host => u64, device => u64, BYTES => usize));
        Ok(())
    })?;
    Ok(2.0 * BYTES as f64 / seconds / 1e9)
}
