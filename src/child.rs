//! Runs programs and compiled functions in child processes, each with the driver of its device.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use polyacc_launcher::{Call, Reply, TRAMPOLINE};

use crate::embedded::{EMULATOR, LAUNCHER};
use crate::error::{Error, Result};
use crate::files::Scratch;
use crate::host::{self, HostModule};
use crate::unit::Unit;
use crate::{Arch, Device, Failure, Outcome, Report, report};

/// A function in a library that the launcher can call.
pub(crate) struct Callable<'s> {
    scratch: &'s Scratch,
    library: PathBuf,
}

impl<'s> Callable<'s> {
    /// Builds a unit that is all in the LLVM dialect. It replaces any other of that `name` in `scratch`.
    pub fn build(mut unit: Unit, entry: &str, scratch: &'s Scratch, name: &str) -> Result<Self> {
        let object = HostModule::translate(&mut unit)?
            .with_trampoline(unit.symbol(entry), TRAMPOLINE)?
            .into_object()?;
        Ok(Self {
            scratch,
            library: host::link(&object, scratch, name)?,
        })
    }

    pub fn scratch(&self) -> &Scratch {
        self.scratch
    }

    /// Calls the function. There is no reply if it crashed or ended the process itself.
    pub fn call(
        &self,
        call: &Call,
        device: &Device,
        configure: impl FnOnce(&mut Command),
    ) -> Result<(Outcome, Option<Reply>)> {
        let request = self.scratch.path("call");
        polyacc_launcher::store(call, &request).map_err(Error::io("write", &request))?;
        let reply = self.scratch.vacate("reply")?;
        let runtime_report = self.scratch.vacate("runtime.json")?;
        let mut command = launcher(self.scratch)?;
        command.arg("call").args([&self.library, &request, &reply]);
        command.env("POLYACC_REPORT", &runtime_report);
        configure(&mut command);

        let mut outcome = execute(&mut command, device, self.scratch)?;
        merge(&mut outcome.report, &runtime_report, device)?;
        Ok((outcome, polyacc_launcher::load(&reply).ok()))
    }
}

/// Runs `command` with the driver of `device`. Only the emulator fills the report.
fn execute(command: &mut Command, device: &Device, scratch: &Scratch) -> Result<Outcome> {
    match device {
        Device::Cuda(_) => {}
        Device::None => {
            command.env("POLYACC_DRIVER", "none");
        }
        Device::Emulator(arch) => {
            // Hiding the machine's GPUs must not hide the emulated one.
            command.env_remove("CUDA_VISIBLE_DEVICES");
            return emulate(command, Some(*arch), scratch);
        }
    }
    let status = start(command, Command::status)?;
    let failure = (!status.success()).then_some(Failure::Status(status));
    Ok(Outcome::new(Report::idle(device.name()), failure))
}

/// Runs `command` with the emulator as its driver. Without an `arch`, the environment picks the card.
pub(crate) fn emulate(
    command: &mut Command,
    arch: Option<Arch>,
    scratch: &Scratch,
) -> Result<Outcome> {
    let emulator_report = scratch.vacate("emulator.json")?;
    // Each process replaces the report, but all of them add to this file.
    let failed_checks = scratch.vacate("failed-checks")?;
    let driver = scratch.provide("libcuda.so.1", EMULATOR)?;
    // Some programs ask for the name meant for the linker, and must get the same driver.
    let alias = scratch.vacate("libcuda.so")?;
    std::fs::hard_link(&driver, &alias).map_err(Error::io("write", alias))?;
    let mut search_path = scratch.folder().as_os_str().to_owned();
    if let Some(rest) = std::env::var_os("LD_LIBRARY_PATH").filter(|rest| !rest.is_empty()) {
        search_path.push(":");
        search_path.push(rest);
    }
    command
        .env("LD_LIBRARY_PATH", search_path)
        .env("POLYACC_DRIVER", driver)
        .envs(arch.map(|arch| ("POLYACC_EMULATOR_ARCH", arch.to_string())))
        .env("POLYACC_EMULATOR_REPORT", &emulator_report)
        .env("POLYACC_EMULATOR_ERRORS", &failed_checks);

    let status = start(command, Command::status)?;
    let report = report::read(&emulator_report)?.unwrap_or_else(|| Report::idle("emulator"));
    let errors = match std::fs::read_to_string(&failed_checks) {
        Ok(text) => text.lines().map(str::to_owned).collect(),
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) => return Err(Error::io("read", failed_checks)(error)),
    };
    // A failed check counts even where the host version then gave the right answer.
    let failure = if errors.is_empty() {
        (!status.success()).then_some(Failure::Status(status))
    } else {
        Some(Failure::Checks(errors))
    };
    Ok(Outcome::new(report, failure))
}

/// Adds what the runtime knows: the fallbacks, and on a GPU everything else as well.
fn merge(report: &mut Report, runtime_report: &Path, device: &Device) -> Result<()> {
    match (report::read(runtime_report)?, device) {
        (None, _) => {}
        (Some(runtime), Device::Emulator(_)) => report.host_fallbacks = runtime.host_fallbacks,
        (Some(runtime), _) => {
            *report = Report {
                device: device.name().to_owned(),
                ..runtime
            }
        }
    }
    Ok(())
}

pub(crate) fn launcher(scratch: &Scratch) -> Result<Command> {
    Ok(Command::new(scratch.provide("polyacc-launcher", LAUNCHER)?))
}

/// Starts `command` by `how`. A program that was just written is busy for as long as a child of
/// another thread, forked meanwhile, holds it open.
pub(crate) fn start<T>(command: &mut Command, how: fn(&mut Command) -> io::Result<T>) -> Result<T> {
    let mut retries = 0..100;
    loop {
        match how(command) {
            Err(error)
                if error.kind() == ErrorKind::ExecutableFileBusy && retries.next().is_some() =>
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            result => return result.map_err(Error::io("run", command.get_program())),
        }
    }
}
