//! Takes a case to the LLVM dialect twice: by MLIR's own lowering, and by polyacc's pipeline.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};

use melior::diagnostic::DiagnosticSeverity;
use melior::ir::Module;
use polyacc_dialects::prelude::*;
use polyacc_lowering::{Options, Stage, Toolkit, lower_as_stock, pipeline_until};

use super::timer::Clock;
use super::{Sabotage, Verdict};
use crate::Result;
use crate::case::Case;
use crate::message::{Kind, Phase};

/// Takes the place of ptxas, whose cubin the emulator declines anyway. It names the kernels as
/// `ptxas -v` does, and writes the first bytes of a cubin.
const IDLE_ASSEMBLER: &str = r#"#!/bin/sh
while [ "$2" != -o ]; do shift; done
sed -n "s/.*\.entry \([^(]*\).*/Compiling entry function '\1'/p" "$1"
printf '\177ELF' > "$3"
"#;

/// A small budget may leave a SCoP in an innermost loop, and a session for each of its iterations
/// would take seconds.
const MIN_COMPUTE_OF_PARTS: u64 = 200;

pub struct Compiler {
    context: Context,
    /// Each diagnostic, and whether it is an error.
    diagnostics: Receiver<(bool, String)>,
    toolkit_without_ptxas: PathBuf,
    sabotage: Option<Sabotage>,
}

pub struct Compiled<'c> {
    pub module: Module<'c>,
    /// The name of each kernel, with each of its strategies.
    pub strategies: Vec<(String, String)>,
    pub remarks: Vec<String>,
}

impl Compiler {
    pub fn new(folder: &Path, sabotage: Option<Sabotage>) -> Result<Self> {
        let (ptxas, libdevice) = (
            folder.join("bin/ptxas"),
            folder.join("nvvm/libdevice/libdevice.10.bc"),
        );
        for file in [&ptxas, &libdevice] {
            fs::create_dir_all(file.with_file_name(""))?;
        }
        fs::write(&ptxas, IDLE_ASSEMBLER)?;
        fs::set_permissions(&ptxas, fs::Permissions::from_mode(0o700))?;
        symlink(Toolkit::find(None)?.libdevice.canonicalize()?, libdevice)?;

        let context = polyacc_lowering::context();
        let (sender, diagnostics) = mpsc::channel();
        context.attach_diagnostic_handler(move |diagnostic| {
            let is_error = matches!(diagnostic.severity(), DiagnosticSeverity::Error);
            sender.send((is_error, diagnostic.to_string())).is_ok()
        });
        Ok(Self {
            context,
            diagnostics,
            toolkit_without_ptxas: folder.into(),
            sabotage,
        })
    }

    pub fn stock(&self, case: &Case) -> Verdict<Module<'_>> {
        let module = self.parse(case)?;
        let lowered = lower_as_stock(Op::from(&module));
        self.conclude(lowered.is_ok(), Kind::Invalid)?;
        Ok(module)
    }

    pub fn offload(&self, case: &Case, clock: &Clock) -> Verdict<Compiled<'_>> {
        let options = self.options(case)?;
        let module = self.parse(case)?;
        let (mut done, mut remarks) = (String::new(), Vec::new());
        let mut advance = |phase, stage| {
            let passes = pipeline_until(&options, stage);
            let next = passes[done.len()..].trim_start_matches(',');
            remarks.extend(clock.time(phase, || self.run(&module, next, Kind::Error))?);
            done = passes;
            Ok(())
        };
        advance(Phase::Import, Stage::Import)?;
        advance(Phase::Schedule, Stage::Schedule)?;
        advance(Phase::Map, Stage::ToGpu)?;
        let kernels = Op::from(&module).find_all("gpu.func").into_iter();
        let has_host_part = !Op::from(&module).find_all("polyacc.borrow").is_empty();
        let strategies = Vec::from_iter(kernels.flat_map(|kernel| {
            let name = kernel.string("sym_name").unwrap_or_default();
            strategies_of(kernel)
                .into_iter()
                .chain(name.ends_with("_unaligned").then_some("unaligned rows"))
                .chain(has_host_part.then_some("beside a part for the host"))
                .map(|strategy| (name.into(), strategy.into()))
        }));
        if let Some(sabotage) = self.sabotage {
            sabotage.commit(Op::from(&module));
        }
        advance(Phase::Device, Stage::ToCubin)?;
        advance(Phase::Host, Stage::ToLlvm)?;
        Ok(Compiled {
            module,
            strategies,
            remarks,
        })
    }

    fn options(&self, case: &Case) -> Verdict<Options> {
        let (settings, mut options) = (&case.settings, Options::default());
        options.archs = vec![settings.arch];
        options.fp = settings.fp;
        options.min_compute = settings.isl_budget.map_or(0, |_| MIN_COMPUTE_OF_PARTS);
        for (name, value) in settings
            .options
            .iter()
            .filter_map(|option| option.split_once('='))
        {
            options
                .set(name, value)
                .map_err(|error| (Kind::Invalid, error.to_string()))?;
        }
        options.isl_budget = settings.isl_budget.unwrap_or(options.isl_budget);
        options.toolkit = (!settings.assembles).then(|| self.toolkit_without_ptxas.clone());
        (options.c_interface, options.portable) = (false, false);
        Ok(options)
    }

    fn parse(&self, case: &Case) -> Verdict<Module<'_>> {
        let module = Module::parse(&self.context, &case.code);
        self.conclude(module.is_some(), Kind::Invalid)?;
        Ok(module.expect("it was parsed"))
    }

    fn run(&self, module: &Module, passes: &str, failure: Kind) -> Verdict<Vec<String>> {
        self.conclude(Op::from(module).run_pipeline(passes).is_ok(), failure)
    }

    /// Returns the warnings and remarks since the last time, or else the first error.
    fn conclude(&self, has_succeeded: bool, failure: Kind) -> Verdict<Vec<String>> {
        let diagnostics = Vec::from_iter(self.diagnostics.try_iter());
        match diagnostics.iter().find(|(is_error, _)| *is_error) {
            Some((_, error)) => Err((failure, error.clone())),
            None if !has_succeeded => Err((failure, "a pass failed without saying why".into())),
            None => Ok(diagnostics.into_iter().map(|(_, text)| text).collect()),
        }
    }
}

/// Those that led to a kernel, and the variants that its description or its code shows.
fn strategies_of(kernel: Op<'_>) -> Vec<&str> {
    const VARIANTS: [(&str, &str); 6] = [
        ("streaming planes", "time tiles of planes"),
        ("on tensor cores", "tensor-cores"),
        ("in many blocks", "reduction in many blocks"),
        ("one thread", "one thread"),
        ("a block for each row", "scan by rows"),
        ("scans the totals", "scan by tiles"),
    ];
    let [chain, description] = ["polyacc.chosen_by", "polyacc.strategy"]
        .map(|name| kernel.string(name).unwrap_or_default());
    let mut found = Vec::from_iter(chain.split(','));
    if chain.ends_with("parallel") {
        found.extend(description.contains("shared:").then_some("shared-tiles"));
        found.extend(
            (!kernel.find_all("vector.from_elements").is_empty()).then_some("wide-accesses"),
        );
    }
    let variants = VARIANTS
        .iter()
        .filter(|(words, _)| description.contains(words));
    found.extend(variants.map(|(_, name)| name));
    found
}
