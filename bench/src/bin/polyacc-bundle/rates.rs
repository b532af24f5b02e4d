//! The child process that measures each rate of the time model's table.

use std::ffi::{CString, c_int, c_uint};
use std::fmt::Write;
use std::process::Command;
use std::ptr;
use std::time::Duration;

use polyacc_cost::calibration::{self, Measured};
use polyacc_cost::{Rate, Specification};
use polyacc_launcher::driver::Gpu;
use polyacc_launcher::{cuda, rates};

use crate::bundle::Bundle;
use crate::card::{Card, L2_CACHE_SIZE};
use crate::{Result, process};

/// The runner's only argument when it is this child.
pub const VERB: &str = "--rates";

const CLOCK_KILOHERTZ: c_int = 13;
const MULTIPROCESSORS: c_int = 16;
const LIMIT: Duration = Duration::from_secs(60);
/// A launch of this length hides its own cost.
const LONG_ENOUGH: f64 = 0.01;
const THREADS: u32 = 256;
const BLOCKS_PER_MULTIPROCESSOR: u32 = 4;
/// The independent instructions in each round of a kernel's loop.
const CHAINS: u32 = 8;
const LINE: u64 = 128;

/// Asks a child, which must be the one to start its driver.
pub fn measure(bundle: &Bundle, card: &Card) -> Result<Measured> {
    let said = process::run(Command::new(&bundle.runner).arg(VERB), LIMIT)?;
    let mut measured = calibration::parse(&said)?;
    measured
        .extend((card.copy_gigabytes_per_second).map(|speed| (Rate::MemoryBandwidth, 1e9 * speed)));
    measured.sort_by_key(|&(rate, _)| rate as usize);
    Ok(measured)
}

/// Each beside what the model's table has for `card`.
pub fn table(measured: &Measured, card: Specification) -> String {
    let mut text = format!(
        "\n{:26} {:>9} {:>9} {:>6}\n",
        "rate", "measured", card.name, "ratio"
    );
    for &(rate, value) in measured {
        let (name, known) = (rate.name(), card.rates()[rate]);
        let _ = writeln!(
            text,
            "{name:26} {value:9.2e} {known:9.2e} {:6.2}",
            value / known
        );
    }
    text
}

pub fn main() -> Result<()> {
    let (gpu, mut measured) = rates::of_link()?;
    measured.extend(rates::of_host()?);
    let (multiprocessors, cache) = (
        gpu.attribute(MULTIPROCESSORS)?,
        gpu.attribute(L2_CACHE_SIZE)?,
    );
    measured.extend([
        (Rate::Multiprocessors, multiprocessors.into()),
        (
            Rate::Clock,
            1e3 * f64::from(gpu.attribute(CLOCK_KILOHERTZ)?),
        ),
        (Rate::CacheBytes, cache.into()),
    ]);
    // A driver gives 0 for what it does not know.
    measured.retain(|&(_, value)| value > 0.0);
    let cache = (cache as u64).max(1 << 20).next_power_of_two();
    let probe = Probe::new(&gpu, 4 * cache)?;
    let grid = [BLOCKS_PER_MULTIPROCESSOR * multiprocessors as u32, THREADS];
    let per_round = f64::from(CHAINS * grid[0] * grid[1]);
    for (rate, flops, instruction) in arithmetic(probe.arch) {
        // Only f32 is issued in every cycle, so only there would the loop's own instructions show.
        let copies = if rate == Rate::SingleFlops { 24 } else { 1 };
        let body = numbered(instruction, CHAINS).repeat(copies);
        let seconds = probe.round(probe.kernel(&body)?, grid, LINE)? / copies as f64;
        measured.push((rate, Specification::ATTAINED * flops * per_round / seconds));
    }
    // No other architecture has `wgmma`, and the module loads on no other.
    if probe.arch == 90 {
        let peak = probe.wgmma_flops(multiprocessors as u32)?;
        measured.push((Rate::WgmmaFlops, Specification::ATTAINED * peak));
    }
    let read = "add.u64 %at, %at, %stride; and.b64 %at, %at, %mask; add.u64 %address, %base, %at;
        ld.global.cg.v2.f64 {%a#, %b#}, [%address]; xor.b64 %c#, %c#, %a#; xor.b64 %c#, %c#, %b#;";
    let seconds = probe.round(probe.kernel(&numbered(read, CHAINS))?, grid, cache / 4)?;
    measured.push((Rate::CacheBandwidth, 16.0 * per_round / seconds));
    // The buffer holds zeros, which only make each load wait for the last.
    let chase = "and.b64 %at, %at, %mask; add.u64 %address, %base, %at;
        ld.global.cg.u64 %address, [%address]; add.u64 %at, %at, %address; add.u64 %at, %at, 128;";
    for (rate, bytes) in [
        (Rate::CacheLatency, cache / 64),
        (Rate::MemoryLatency, 4 * cache),
    ] {
        measured.push((rate, probe.round(probe.kernel(chase)?, [1, 1], bytes)?));
    }
    measured.push((Rate::Launch, probe.launch_seconds()?));
    print!("{}", calibration::to_text(&measured));
    Ok(())
}

/// Each unit's rate, the flops of one thread in its instruction, and that instruction.
#[rustfmt::skip]
fn arithmetic(arch: u32) -> Vec<(Rate, f64, &'static str)> {
    let mut all = vec![
        (Rate::SingleFlops, 2.0, "fma.rn.f32 %e#, %e#, %single, %single;"),
        (Rate::DoubleFlops, 2.0, "fma.rn.f64 %a#, %a#, %double, %double;"),
    ];
    if arch >= 80 {
        all.push((Rate::HalfMmaFlops, 128.0, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
            {%e#, %f#, %g#, %h#}, {%pair, %pair, %pair, %pair}, {%pair, %pair}, {%e#, %f#, %g#, %h#};"));
        all.push(match arch {
            ..90 => (Rate::DoubleMmaFlops, 16.0, "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64
                {%a#, %b#}, {%double}, {%double}, {%a#, %b#};"),
            _ => (Rate::DoubleMmaFlops, 32.0, "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64
                {%a#, %b#, %c#, %d#}, {%double, %double}, {%double}, {%a#, %b#, %c#, %d#};"),
        });
    }
    all
}

/// So many `copies` of `text`, each with its number in place of `#`.
fn numbered(text: &str, copies: u32) -> String {
    (0..copies)
        .map(|copy| text.replace('#', &copy.to_string()) + "\n")
        .collect()
}

/// `template` with so many `copies` of each line that has a `#`.
fn expand(template: &str, copies: u32) -> String {
    let expand_line = |line: &str| numbered(line, if line.contains('#') { copies } else { 1 });
    template.lines().map(expand_line).collect()
}

/// Runs `rates.ptx` with different bodies of its loop, and `wgmma.ptx`.
struct Probe<'a> {
    gpu: &'a Gpu,
    arch: u32,
    buffer: u64,
}

impl<'a> Probe<'a> {
    fn new(gpu: &'a Gpu, bytes: u64) -> Result<Self> {
        let (driver, mut buffer) = (&gpu.driver, 0);
        cuda!(driver.cuMemAlloc_v2(&mut buffer => *mut u64, bytes => u64));
        cuda!(driver.cuMemsetD8_v2(buffer => u64, 0 => u8, bytes => u64));
        Ok(Self {
            gpu,
            arch: gpu.arch()?,
            buffer,
        })
    }

    fn kernel(&self, body: &str) -> Result<usize> {
        let target = [90, 80]
            .into_iter()
            .find(|&arch| arch <= self.arch)
            .unwrap_or(75);
        let ptx = expand(include_str!("rates.ptx"), CHAINS);
        let ptx = ptx.replace("TARGET", &format!("sm_{target}"));
        self.load(ptx.replace("BODY", body))
    }

    fn load(&self, ptx: String) -> Result<usize> {
        let ptx = CString::new(ptx)?;
        let (driver, mut module, mut kernel) = (&self.gpu.driver, 0, 0);
        cuda!(driver.cuModuleLoadData(&mut module => *mut usize, ptx.as_ptr().cast() => *const u8));
        cuda!(driver.cuModuleGetFunction(&mut kernel => *mut usize, module => usize, c"probe".as_ptr().cast() => *const u8));
        Ok(kernel)
    }

    /// Makes so many `launches`, and waits for them.
    fn run(
        &self,
        kernel: usize,
        [blocks, threads]: [u32; 2],
        launches: u32,
        values: [u64; 3],
    ) -> Result<()> {
        let driver = &self.gpu.driver;
        let arguments = [&self.buffer, &values[0], &values[1], &values[2]];
        for _ in 0..launches {
            cuda!(driver.cuLaunchKernel(kernel => usize, blocks => c_uint, 1 => c_uint, 1 => c_uint,
                threads => c_uint, 1 => c_uint, 1 => c_uint, 0 => c_uint, 0 => usize,
                arguments.as_ptr() => *const &u64, ptr::null() => *const c_int));
        }
        cuda!(driver.cuCtxSynchronize());
        Ok(())
    }

    /// The seconds of one round of `kernel`, which stays within so many `bytes` of the buffer.
    fn round(&self, kernel: usize, grid: [u32; 2], bytes: u64) -> Result<f64> {
        let (mut rounds, mut start) = (1, 0);
        loop {
            let seconds = rates::seconds(|| {
                // Or a launch would find its lines in the cache.
                start += LINE * rounds;
                self.run(kernel, grid, 1, [rounds, start, bytes - 1])
            })?;
            if seconds >= LONG_ENOUGH {
                return Ok(seconds / rounds as f64);
            }
            rounds *= 4;
        }
    }

    /// The peak, in flops a second. The accumulators leave room for one block on each multiprocessor.
    fn wgmma_flops(&self, multiprocessors: u32) -> Result<f64> {
        const WARPGROUP: u32 = 128;
        const ROWS: u32 = 64;
        const COLUMNS: u32 = 256;
        const DEPTH: u32 = 64;
        let count = ROWS * COLUMNS / WARPGROUP;
        let accumulators = Vec::from_iter((0..count).map(|number| format!("%e{number}")));
        let ptx = expand(include_str!("wgmma.ptx"), count);
        let kernel = self.load(ptx.replace("ACCUMULATORS", &accumulators.join(", ")))?;
        let seconds = self.round(kernel, [multiprocessors, THREADS], LINE)?;
        let warpgroups = multiprocessors * THREADS / WARPGROUP;
        Ok(f64::from(warpgroups) * f64::from(2 * ROWS * COLUMNS * DEPTH) / seconds)
    }

    fn launch_seconds(&self) -> Result<f64> {
        const LAUNCHES: u32 = 500;
        let kernel = self.kernel("")?;
        Ok(rates::seconds(|| self.run(kernel, [1, 1], LAUNCHES, [1, 0, 0]))? / f64::from(LAUNCHES))
    }
}
