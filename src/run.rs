//! Runs a source's entry function, or any program under the emulator.

use std::process::{Command, ExitStatus};

use polyacc_launcher::{Call, Reply};

use crate::child::{self, Callable};
use crate::compiler::offload;
use crate::error::Result;
use crate::files::Scratch;
use crate::signature::Signature;
use crate::unit::Unit;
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
    /// Compiles `source` and calls `entry`, which takes no arguments and returns only scalars, in a
    /// child process that shares this one's standard streams.
    ///
    /// The code is compiled for [`Options::archs`](crate::Options::archs), which should suit
    /// [`Device::arch`].
    pub fn run(&self, source: &Source, entry: &str, device: &Device) -> Result<Outcome> {
        let session = self.session(source);
        let mut unit = session.parse()?;
        let signature = runnable(&unit, entry)?;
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
            outcome.results = (signature.results.iter().zip(&values))
                .map(|(result, value)| result.element.format(result.element.read(value.bytes(), 0)))
                .collect();
        }
        Ok(outcome)
    }
}

/// The signature of `entry`, if nothing needs to be passed to it and its results can be printed.
fn runnable(unit: &Unit, entry: &str) -> Result<Signature> {
    let function = unit.function(entry)?.op;
    let reason = match Signature::of(function) {
        _ if !function.body().arguments().is_empty() => {
            "it takes arguments (`polyacc verify` makes some up)".to_owned()
        }
        Err(r#type) => format!("it returns {type}, and only integers and floats can be printed"),
        Ok(signature)
            if signature
                .results
                .iter()
                .any(|result| result.shape.is_some()) =>
        {
            "it returns an array, and only scalars can be printed (call `printMemrefF32` or the \
             like on it, or use `polyacc verify`)"
                .to_owned()
        }
        Ok(signature) => return Ok(signature),
    };
    Err(unit.error_at(function, format!("'{entry}' cannot be run: {reason}")))
}

/// Runs a program of the CUDA driver API with the emulator, playing an `arch`, as its driver.
pub fn emulate(command: &mut Command, arch: Arch) -> Result<Outcome> {
    child::execute(command, &Device::Emulator(arch), &Scratch::new()?)
}
