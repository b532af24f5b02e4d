//! Measures the host and its link to the card, for `polyacc calibrate` and the bundle.

use std::hint::black_box;
use std::time::Instant;

use polyacc_cost::Rate;
use polyacc_cost::calibration::Measured;

use crate::driver::Gpu;
use crate::{Result, cuda};

const ROUNDS: usize = 5;

/// The median seconds of `work`, after a round that warms up.
pub fn seconds(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut times = [0.0; ROUNDS + 1];
    for time in &mut times {
        let start = Instant::now();
        work()?;
        *time = start.elapsed().as_secs_f64();
    }
    times[1..].sort_by(f64::total_cmp);
    Ok(times[1 + ROUNDS / 2])
}

/// Those of one core.
pub fn of_host() -> Result<Measured> {
    const STEPS: u32 = 1 << 24;
    /// More than any cache that one core can use.
    const BYTES: usize = 1 << 29;
    const LINE: usize = 64;
    // Each step is a chain of four operations of one cycle, beside which the loop is free.
    let chain = seconds(|| {
        let [mask, addend] = black_box([0x5bd1_e995_u64, 0x9e37_79b9]);
        let step = |value: u64| (value ^ mask).wrapping_add(addend);
        black_box((0..STEPS).fold(0, |value, _| step(step(value))));
        Ok(())
    })?;
    let memory = vec![1_u8; BYTES];
    let stream = seconds(|| {
        let lines = black_box(&memory).chunks_exact(LINE);
        black_box(lines.fold(0, |sum, line| sum ^ line[0]));
        Ok(())
    })?;
    Ok(vec![
        (Rate::HostClock, 4.0 * f64::from(STEPS) / chain),
        (Rate::HostBandwidth, BYTES as f64 / stream),
    ])
}

/// Starts the driver, which this process must not have done yet, and copies pageable memory both ways.
pub fn of_link() -> Result<(Gpu, Measured)> {
    const BYTES: usize = 1 << 26;
    let start = Instant::now();
    let gpu = Gpu::enter()?;
    let (driver, mut buffer) = (&gpu.driver, 0);
    cuda!(driver.cuMemAlloc_v2(&mut buffer => *mut u64, BYTES => usize));
    let start_up = start.elapsed().as_secs_f64();
    let mut memory = vec![1_u8; BYTES];
    let mut copy = |bytes: usize, pairs: u32| {
        let all = seconds(|| {
            for _ in 0..pairs {
                cuda!(driver.cuMemcpyHtoD_v2(buffer => u64, memory.as_ptr() => *const u8, bytes => usize));
                cuda!(driver.cuMemcpyDtoH_v2(memory.as_mut_ptr() => *mut u8, buffer => u64, bytes => usize));
            }
            Ok(())
        });
        all.map(|all| all / f64::from(2 * pairs))
    };
    let measured = vec![
        (Rate::LinkBandwidth, BYTES as f64 / copy(BYTES, 1)?),
        (Rate::LinkLatency, copy(8, 100)?),
        (Rate::StartUp, start_up),
    ];
    cuda!(driver.cuMemFree_v2(buffer => u64));
    Ok((gpu, measured))
}
