//! Runs a source's entry function, or any program under the emulator.

use std::process::{Command, ExitStatus};

use polyacc_launcher::{Call, Reply};

use crate::child::{self, Callable};
use crate::compiler::offload;
use crate::error::Result;
use crate::files::Scratch;
use crate::signature::Signature;
use crate::{Arch, Compiler, Device, Report, Source};

/// How a run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// What it did on the device, as far as it got.
    pub report: Report,
    /// The scalars that the function returned, in decimal.
    pub results: Vec<String>,
    /// What went wrong, if anything did.
    pub failure: Option<Failure>,
}

/// What went wrong in a program that was built and started.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// Checks of the emulator failed. There is at least one.
    #[error("a check of the emulator failed: {}", .0.join("; "))]
    Checks(Vec<String>),
    /// The process crashed, or exited with another status than zero.
    #[error("the program failed ({0})")]
    Status(ExitStatus),
}

impl Compiler {
    /// Compiles `source` and calls `entry`, which takes no arguments, in a child process that
    /// shares this one's standard streams.
    ///
    /// The code is compiled for [`Options::archs`](crate::Options::archs), which should suit
    /// [`Device::arch`].
    pub fn run(&self, source: &Source, entry: &str, device: &Device) -> Result<Outcome> {
        let session = self.session(source);
        let mut unit = session.parse()?;
        let function = unit.function(entry)?.op;
        let signature = Signature::of(function)
            .ok()
            .filter(|signature| signature.arguments.is_empty());
        let Some(signature) = signature else {
            let message = format!(
                "'{entry}' cannot be run: it must take no arguments and return only scalars and \
                 memrefs (`polyacc verify` makes up arguments)"
            );
            return Err(unit.error_at(function, message));
        };
        self.isolate(&mut unit, entry)?;
        offload(&mut unit, &self.options)?;

        let scratch = Scratch::new()?;
        let call = Call {
            returns: signature.returns(),
            ..Call::default()
        };
        let (mut outcome, reply) =
            Callable::build(unit, entry, &scratch, "program")?.call(&call, device, |_| {})?;
        if let Some(Reply::Returned { values, .. }) = reply {
            let scalars = signature
                .results
                .iter()
                .zip(&values)
                .filter(|(result, _)| result.shape.is_none());
            outcome.results = scalars
                .map(|(result, value)| result.element.format(result.element.read(value.bytes(), 0)))
                .collect();
        }
        Ok(outcome)
    }
}

/// Runs a program of the CUDA driver API with the emulator, playing an `arch`, as its driver.
pub fn emulate(command: &mut Command, arch: Arch) -> Result<Outcome> {
    child::execute(command, &Device::Emulator(arch), &Scratch::new()?)
}
