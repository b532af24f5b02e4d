//! Runs NVIDIA's assembler, and reads its statistics.

use super::{DeviceImage, KernelResources};
use crate::Arch;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};
use std::process::{self, Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

/// Far more than the largest kernels take: it only ends a hang.
const DEFAULT_SECONDS: u64 = 600;
/// The machine code is the same with any number of them.
const ALL_CORES: &str = "--split-compile=0";

#[derive(Debug, thiserror::Error)]
#[error("{} failed for {arch}: {cause}", ptxas.display())]
pub(super) struct PtxasError {
    ptxas: PathBuf,
    arch: Arch,
    cause: io::Error,
}

pub(super) fn assemble(ptxas: &Path, arch: Arch, ptx: &str) -> Result<DeviceImage, PtxasError> {
    let outcome = match run(ptxas, arch, ptx, &[ALL_CORES]) {
        // An older release lacks the option.
        Err(error) if error.to_string().contains("split-compile") => run(ptxas, arch, ptx, &[]),
        outcome => outcome,
    };
    let (cubin, log) = outcome.map_err(|cause| PtxasError {
        ptxas: ptxas.to_owned(),
        arch,
        cause,
    })?;
    Ok(DeviceImage {
        arch,
        cubin,
        ptx: ptx.to_owned(),
        kernels: read_statistics(&log),
    })
}

fn run(ptxas: &Path, arch: Arch, ptx: &str, options: &[&str]) -> io::Result<(Vec<u8>, String)> {
    let folder = ScratchFolder::new()?;
    let path = |name| folder.0.join(name);
    fs::write(path("kernels.ptx"), ptx)?;
    let log = File::create(path("log"))?;
    // Relative names keep the folder's own out of the cubin.
    let child = Command::new(path::absolute(ptxas)?)
        .current_dir(&folder.0)
        .args(options)
        .args([
            "-v",
            "-arch",
            &super::image::chip(arch, ptx),
            "kernels.ptx",
            "-o",
            "kernels.cubin",
        ])
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()?;
    let seconds = env::var("POLYACC_PTXAS_SECONDS")
        .ok()
        .and_then(|text| text.parse().ok());
    let status = wait(
        child,
        Duration::from_secs(seconds.unwrap_or(DEFAULT_SECONDS)),
    )?;
    let log = String::from_utf8_lossy(&fs::read(path("log"))?).into_owned();
    if !status.success() {
        let complaints = log
            .lines()
            .filter(|line| !line.starts_with("ptxas info") && !line.starts_with(' '));
        let lines = Vec::from_iter(
            [status.to_string()]
                .into_iter()
                .chain(complaints.take(10).map(String::from)),
        );
        return Err(io::Error::other(lines.join("; ")));
    }
    let cubin = fs::read(path("kernels.cubin"))
        .ok()
        .filter(|cubin| cubin.starts_with(b"\x7fELF"));
    Ok((
        cubin.ok_or_else(|| io::Error::other("it wrote no cubin"))?,
        log,
    ))
}

fn wait(mut child: Child, limit: Duration) -> io::Result<ExitStatus> {
    let start = Instant::now();
    while start.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        thread::sleep(Duration::from_millis(2));
    }
    child.kill()?;
    child.wait()?;
    Err(io::Error::other(format!(
        "it did not finish in {} s, which POLYACC_PTXAS_SECONDS sets",
        limit.as_secs()
    )))
}

/// Reads what `ptxas -v` prints. Subroutines have properties too, which count for their kernel.
fn read_statistics(log: &str) -> Vec<KernelResources> {
    let sections = log.split("Compiling entry function '").skip(1);
    let mut kernels = Vec::from_iter(sections.filter_map(|section| {
        let (name, text) = section.split_once('\'')?;
        let total = |unit| {
            let numbers = text
                .match_indices(unit)
                .map(|(end, _)| text[..end].split_whitespace().next_back());
            numbers
                .filter_map(|number| number?.parse::<u32>().ok())
                .sum()
        };
        Some(KernelResources {
            name: name.to_owned(),
            registers: total("registers"),
            shared_bytes: total("bytes smem"),
            stack_bytes: total("bytes stack frame"),
            spill_bytes: total("bytes spill stores"),
        })
    }));
    kernels.sort_by(|a, b| a.name.cmp(&b.name));
    kernels
}

/// A new private folder, removed when dropped.
struct ScratchFolder(PathBuf);

impl ScratchFolder {
    fn new() -> io::Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        loop {
            let count = COUNT.fetch_add(1, Ordering::Relaxed);
            let path = env::temp_dir().join(format!("polyacc-ptxas-{}-{count}", process::id()));
            match DirBuilder::new().mode(0o700).create(&path) {
                Ok(()) => return Ok(Self(path)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => {
                    return Err(io::Error::other(format!(
                        "cannot create {}: {error}",
                        path.display()
                    )));
                }
            }
        }
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        // Litter in the temporary folder is no reason to fail a compilation.
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_are_read_for_each_kernel() {
        let log = "ptxas info    : 0 bytes gmem
ptxas info    : Compiling entry function 'registers_1' for 'sm_90'
ptxas info    : Function properties for registers_1
    40 bytes stack frame, 36 bytes spill stores, 44 bytes spill loads
ptxas info    : Used 255 registers, used 1 barriers, 40 bytes cumulative stack size, 8448 bytes smem
ptxas info    : Compiling entry function 'registers_0' for 'sm_90'
ptxas info    : Function properties for registers_0
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 8 registers, used 0 barriers
";
        let kernels = read_statistics(log);
        let counts = Vec::from_iter(kernels.iter().map(|k| {
            (
                &*k.name,
                k.registers,
                k.shared_bytes,
                k.stack_bytes,
                k.spill_bytes,
            )
        }));
        assert_eq!(
            counts,
            [
                ("registers_0", 8, 0, 0, 0),
                ("registers_1", 255, 8448, 40, 36)
            ]
        );
    }

    #[test]
    fn a_hang_is_ended() {
        let child = Command::new("sleep").arg("60").spawn().unwrap();
        let error = wait(child, Duration::from_millis(10)).unwrap_err();
        assert!(error.to_string().contains("did not finish"));
    }
}
