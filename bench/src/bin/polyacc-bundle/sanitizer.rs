//! compute-sanitizer, and the proof that it works here: on some machines it runs and sees nothing.

use std::env;
use std::ffi::{CString, OsString, c_int, c_uint, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr;
use std::time::Duration;

use polyacc_launcher::cuda;
use polyacc_launcher::driver::Gpu;

use crate::Result;
use crate::bundle::Bundle;
use crate::measure::Bench;
use crate::process::{self, Failed};

/// The runner's first argument when it is the child with a planted fault. A tool follows, then 0 or 1.
pub const VERB: &str = "--plant";

const TOOLS: [&str; 3] = ["memcheck", "racecheck", "synccheck"];
/// The exit status for a finding. No other failure gives it.
const FINDING: i32 = 86;
const PLANT_LIMIT: Duration = Duration::from_secs(20);

pub struct Sanitizer {
    program: PathBuf,
    /// Those that pass a sound kernel, and find the fault that is planted in it.
    pub tools: Vec<&'static str>,
}

impl Sanitizer {
    /// `say` hears what each tool has shown. There is none if no tool works.
    pub fn find(bench: &Bench, mut say: impl FnMut(String)) -> Option<Self> {
        let Some(program) = find_program() else {
            say("compute-sanitizer: skipped, as it was not found".into());
            return None;
        };
        let mut sanitizer = Self {
            program,
            tools: Vec::new(),
        };
        for tool in TOOLS {
            match sanitizer.prove(bench, tool) {
                Ok(()) => {
                    say(format!("{tool}: it finds a planted fault"));
                    sanitizer.tools.push(tool);
                }
                Err(error) => say(format!("{tool}: skipped, as {error}")),
            }
        }
        (!sanitizer.tools.is_empty()).then_some(sanitizer)
    }

    /// The bundle's runner under `tool`.
    pub fn command(&self, bundle: &Bundle, tool: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["--tool", tool, "--error-exitcode", &FINDING.to_string()]);
        // The runtime asks the driver things to which an error is an answer. It reports the others.
        command
            .args(["--report-api-errors", "no"])
            .arg(&bundle.runner);
        command
    }

    fn prove(&self, bench: &Bench, tool: &str) -> Result<()> {
        let run = |is_planted| {
            let mut command = self.command(bench.device.bundle, tool);
            process::run(
                command.args([VERB, tool, is_planted]),
                bench.limit().min(PLANT_LIMIT),
            )
        };
        run("0").map_err(|error| format!("it fails on a sound kernel: {error}"))?;
        match run("1") {
            Ok(_) => Err("it misses a planted fault".into()),
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|failed: &Failed| failed.status.code() == Some(FINDING)) =>
            {
                Ok(())
            }
            Err(error) => Err(format!("it fails on a planted fault: {error}").into()),
        }
    }
}

fn find_program() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let toolkits = ["CUDA_HOME", "CUDA_PATH"]
        .into_iter()
        .filter_map(env::var_os)
        .chain([OsString::from("/usr/local/cuda")]);
    let folders = env::split_paths(&path).chain(toolkits.map(|root| Path::new(&root).join("bin")));
    folders
        .map(|folder| folder.join("compute-sanitizer"))
        .find(|program| program.is_file())
}

/// Launches the kernel of `planted.ptx` that has the name of `tool`.
pub fn plant(tool: &str, is_planted: bool) -> Result<()> {
    const THREADS: c_uint = 64;
    let driver = Gpu::enter()?.driver;
    let (ptx, name) = (
        CString::new(include_str!("planted.ptx"))?,
        CString::new(tool)?,
    );
    let (mut module, mut kernel, mut array, mut flag) = (0, 0, 0, u32::from(is_planted));
    cuda!(driver.cuModuleLoadData(&mut module => *mut usize, ptx.as_ptr().cast() => *const u8));
    cuda!(driver.cuModuleGetFunction(&mut kernel => *mut usize, module => usize, name.as_ptr().cast() => *const u8));
    cuda!(driver.cuMemAlloc_v2(&mut array => *mut u64, 4 * THREADS as usize => usize));
    let arguments: [*mut c_void; 2] = [(&raw mut array).cast(), (&raw mut flag).cast()];
    cuda!(driver.cuLaunchKernel(kernel => usize, 1 => c_uint, 1 => c_uint, 1 => c_uint,
        THREADS => c_uint, 1 => c_uint, 1 => c_uint, 0 => c_uint, 0 => usize,
        arguments.as_ptr() => *const *mut c_void, ptr::null() => *const c_int));
    let finish = || -> Result<()> {
        cuda!(driver.cuCtxSynchronize());
        Ok(())
    };
    // The tool gives its own exit status only to a process that has succeeded.
    finish().or_else(|error| if is_planted { Ok(()) } else { Err(error) })
}
