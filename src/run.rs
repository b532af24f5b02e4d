//! Runs a source's entry function, or any program under the emulator.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use polyacc_launcher::{Call, Reply, Value};

use crate::child::{self, Callable};
use crate::compiler::offload;
use crate::error::{Error, Result};
use crate::files::Scratch;
use crate::interface::Export;
use crate::unit::Unit;
use crate::{Arch, Compiler, Device, Report, Source, Step, npy, write_whole};

/// The function that [`Compiler::run`] calls, what it is given, and where its arrays go.
#[derive(Clone, Debug)]
pub struct Invocation {
    entry: String,
    arguments: BTreeMap<usize, OsString>,
    output: Option<PathBuf>,
}

impl Invocation {
    /// A call of the function `entry`.
    pub fn new(entry: impl Into<String>) -> Self {
        Self {
            entry: entry.into(),
            arguments: BTreeMap::new(),
            output: None,
        }
    }

    /// Gives the argument at `position`, counted from zero: a decimal number for a scalar, and the
    /// path of a `.npy` file for an array.
    pub fn argument(mut self, position: usize, value: impl Into<OsString>) -> Self {
        self.arguments.insert(position, value.into());
        self
    }

    /// Names the folder that gets `argN.npy` for each argument that the function may write to, and
    /// `resultN.npy` for each result, if the call succeeds.
    pub fn output(mut self, folder: impl Into<PathBuf>) -> Self {
        self.output = Some(folder.into());
        self
    }
}

/// How a run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// What it did on the device, as far as it got.
    pub report: Report,
    /// The scalars that the function returned, in decimal.
    pub results: Vec<String>,
    /// The `.npy` files that were written.
    pub files: Vec<PathBuf>,
    /// What went wrong, if anything did.
    pub failure: Option<Failure>,
}

impl Outcome {
    pub(crate) fn new(report: Report, failure: Option<Failure>) -> Self {
        Self {
            report,
            results: Vec::new(),
            files: Vec::new(),
            failure,
        }
    }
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
    /// Compiles `source` and makes a call, in a child process that shares this one's standard streams.
    ///
    /// The code is compiled for [`Options::archs`](crate::Options::archs), which should suit
    /// [`Device::arch`].
    pub fn run(
        &self,
        source: &Source,
        invocation: &Invocation,
        device: &Device,
    ) -> Result<Outcome> {
        let device = self.used(device);
        self.with_unit(source, |unit| self.run_unit(unit, invocation, device))
    }

    fn run_unit(
        &self,
        mut unit: Unit,
        invocation: &Invocation,
        device: &Device,
    ) -> Result<Outcome> {
        let entry = &invocation.entry;
        unit.function(entry)?;
        self.isolate(&mut unit, entry)?;
        crate::host::require_definitions(&unit)?;
        let export = runnable(&unit, invocation)?;
        let call = Call {
            arguments: crate::arguments::read(&export.signature, &invocation.arguments)?,
            returns: export.signature.returns(),
            ..Call::default()
        };
        offload(&mut unit, &self.options)?;
        if let Some(folder) = &invocation.output {
            std::fs::create_dir_all(folder).map_err(Error::io("make the folder", folder))?;
        }

        let scratch = Scratch::new()?;
        unit.begin(Step::HostCode);
        let program = Callable::build(unit, entry, &scratch, "program")?;
        (self.watcher)(Step::Running);
        let (mut outcome, reply) = program.call(&call, device, |_| {})?;
        let Some(Reply::Returned { values, .. }) = reply else {
            return Ok(outcome);
        };
        outcome.results = (export
            .signature
            .results
            .iter()
            .zip(&values[call.arguments.len()..]))
        .filter(|(result, _)| result.shape.is_none())
        .map(|(result, value)| result.element.format_value(value.bytes()))
        .collect();
        if let (Some(folder), None) = (&invocation.output, &outcome.failure) {
            outcome.files = save(&export, &values, folder)?;
        }
        Ok(outcome)
    }
}

/// The entry, if it has been given its arguments and its results have somewhere to go.
fn runnable(unit: &Unit, invocation: &Invocation) -> Result<Export> {
    let function = unit.function(&invocation.entry)?;
    let refuse = |reason| {
        unit.error_at(
            function.op,
            format!("'{}' cannot be run: {reason}", function.name),
        )
    };
    let export = Export::of(unit, function).map_err(|r#type| {
        refuse(format!("it takes or returns {type}, and only integers, floats and ranked arrays of them can be passed"))
    })?;
    let mut arguments = export.signature.arguments.iter().enumerate();
    if let Some((position, missing)) =
        arguments.find(|(position, _)| !invocation.arguments.contains_key(position))
    {
        let value = if missing.shape.is_some() {
            "FILE.npy"
        } else {
            "NUMBER"
        };
        return Err(refuse(format!(
            "it takes arguments, and lacks {missing} (give `--arg {position}={value}`, or let `polyacc verify` make them up)"
        )));
    }
    if invocation.output.is_none() {
        if export
            .signature
            .results
            .iter()
            .any(|result| result.shape.is_some())
        {
            return Err(refuse(
                "it returns an array (give `--out FOLDER` to get it as a .npy file)".into(),
            ));
        }
        if export.written.contains(&true) {
            unit.warn(function.op, "what this function writes to its arguments is lost; give `--out FOLDER` to keep it");
        }
    }
    Ok(export)
}

/// `values` are the arguments and then the results.
fn save(export: &Export, values: &[Value], folder: &Path) -> Result<Vec<PathBuf>> {
    let arguments = (export.written.iter().enumerate())
        .map(|(position, is_written)| is_written.then(|| format!("arg{position}.npy")));
    let results = (0..).map(|position| Some(format!("result{position}.npy")));
    let mut paths = Vec::new();
    for ((parameter, value), name) in export
        .signature
        .parameters()
        .zip(values)
        .zip(arguments.chain(results))
    {
        let Some(name) = name else { continue };
        let path = folder.join(name);
        write_whole(&path, &npy::encode(parameter.element, value))?;
        paths.push(path);
    }
    Ok(paths)
}

/// Runs a program of the CUDA driver API with the emulator as its driver.
///
/// It plays an `arch`, or else the cards of `POLYACC_EMULATOR_ARCH`, or else an sm_90.
pub fn emulate(command: &mut Command, arch: Option<Arch>) -> Result<Outcome> {
    child::emulate(command, arch, &Scratch::new()?)
}
