//! The table of passes, from which every front door builds the same pipeline.

use crate::options::{KEYS, Key, Options, Target};
use polyacc_dialects::pass::{self, Description, Settings};
use polyacc_dialects::prelude::*;
use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Once;

/// A step of the pipeline. They run in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Stage {
    /// `polyacc-prepare`: there is one module, with no tensors and nothing of a foreign dialect.
    Prepare,
    /// `polyacc-raise`: nests are plain loops that carry no values.
    Raise,
    /// `polyacc-import`: each static control part is a `polyacc.scop`.
    Import,
    /// `polyacc-schedule`: each `polyacc.scop` has a new schedule tree.
    Schedule,
    /// `polyacc-to-gpu`: kernels are in `gpu.module`s, and host code drives them. For
    /// [`Target::Cpu`], `polyacc-to-cpu` takes its place, and leaves OpenMP loops.
    ToGpu,
    /// `polyacc-to-cubin`: each `gpu.module` is a `gpu.binary`.
    ToCubin,
    /// `polyacc-to-llvm`: the whole module is in the LLVM dialect.
    ToLlvm,
}

impl Stage {
    /// Every stage, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        PASSES.iter().map(|pass| pass.stage)
    }

    /// The name of its pass, such as `polyacc-import`.
    pub fn name(self) -> &'static str {
        self.pass().name
    }

    fn pass(self) -> &'static Pass {
        let pass = PASSES.iter().find(|pass| pass.stage == self);
        pass.expect("every stage has a pass")
    }
}

struct Pass {
    stage: Stage,
    name: &'static str,
    summary: &'static str,
    run: for<'c> fn(&'c Context, Op<'c>, &Options) -> Result<(), Failed>,
}

/// In the order of their stages.
static PASSES: &[Pass] = &[
    Pass {
        stage: Stage::Prepare,
        name: "polyacc-prepare",
        summary: "Merge nested modules, drop foreign attributes, and bufferize tensors",
        run: crate::prepare::run,
    },
    Pass {
        stage: Stage::Raise,
        name: "polyacc-raise",
        summary: "Rewrite calls, linalg and carried values into plain loops, loads and stores",
        run: crate::raise::run,
    },
    Pass {
        stage: Stage::Import,
        name: "polyacc-import",
        summary: "Wrap each static control part in a polyacc.scop that models it",
        run: crate::import::run,
    },
    Pass {
        stage: Stage::Schedule,
        name: "polyacc-schedule",
        summary: "Find reductions, expand reused storage, and schedule each SCoP for parallelism",
        run: crate::schedule::run,
    },
    Pass {
        stage: Stage::ToGpu,
        name: "polyacc-to-gpu",
        summary: "Turn each SCoP into kernels, and host code behind a run condition",
        run: crate::to_gpu::run,
    },
    Pass {
        stage: Stage::ToCubin,
        name: "polyacc-to-cubin",
        summary: "Compile each gpu.module to PTX and a cubin for each of its targets",
        run: crate::to_cubin::run,
    },
    Pass {
        stage: Stage::ToLlvm,
        name: "polyacc-to-llvm",
        summary: "Lower sessions to calls of the runtime, and all host code to the LLVM dialect",
        run: crate::to_llvm::run,
    },
];

static TO_CPU: Pass = Pass {
    stage: Stage::ToGpu,
    name: "polyacc-to-cpu",
    summary: "Turn each SCoP into tiled, parallel and vectorisable loops behind a run condition",
    run: crate::to_cpu::run,
};

/// Makes upstream's passes, ours and `polyacc-pipeline` known by name. It may be called again.
pub fn register() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        melior::utility::register_all_passes();
        for pass in PASSES.iter().chain([&TO_CPU]) {
            pass::register_pass(describe(pass.name, pass.summary, pass.keys()), pass);
        }
        let summary = "Offload affine loop nests to the GPU, and lower all to the LLVM dialect";
        pass::register_pipeline(
            describe("polyacc-pipeline", summary, KEYS.iter()),
            |settings| Ok(pipeline(&Options::from_settings(settings)?)),
        );
    });
}

/// A context with every dialect and every translation to LLVM IR. Calls [`register`].
///
/// It has no thread pool, so diagnostics come in order, on the caller's thread.
pub fn context() -> Context {
    register();
    let context = Context::new_with_threading(false);
    polyacc_dialects::load_dialects(&context);
    context
}

/// The whole pipeline as a list of passes on a module, with no `builtin.module(..)` around it.
pub fn pipeline(options: &Options) -> String {
    pipeline_until(options, Stage::ToLlvm)
}

/// The [`pipeline`] up to and including a stage.
pub fn pipeline_until(options: &Options, last: Stage) -> String {
    let passes = PASSES.iter().filter(|pass| pass.stage <= last);
    Vec::from_iter(passes.map(|pass| pass.text(options))).join(",")
}

/// One stage of the [`pipeline`].
pub fn pipeline_of(options: &Options, stage: Stage) -> String {
    stage.pass().text(options)
}

/// The main function of `polyacc-opt`. The first argument is the program's name.
pub fn opt_main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    register();
    pass::opt_main(arguments)
}

/// MLIR's registry keeps the texts for as long as the process lives.
fn describe(
    name: &'static str,
    summary: &'static str,
    keys: impl Iterator<Item = &'static Key>,
) -> Description {
    let options = keys.map(|key| (key.name, &*key.help().leak())).collect();
    Description {
        name,
        summary,
        options,
    }
}

impl Pass {
    /// The options that it reads.
    fn keys(&self) -> impl Iterator<Item = &'static Key> {
        let name = self.name.trim_start_matches("polyacc-");
        KEYS.iter().filter(move |key| key.passes.contains(&name))
    }

    fn text(&self, options: &Options) -> String {
        let is_replaced = self.stage == TO_CPU.stage && options.target == Target::Cpu;
        let pass = if is_replaced { &TO_CPU } else { self };
        let settings = pass.keys().filter_map(|key| {
            let value = key.text(options);
            (!value.is_empty()).then(|| format!("{}={value}", key.name))
        });
        format!("{}{{{}}}", pass.name, Vec::from_iter(settings).join(" "))
    }
}

impl pass::Pass for Pass {
    fn check(&self, settings: &Settings) -> Result<(), String> {
        Options::from_settings(settings).map(drop)
    }

    fn run<'c>(
        &self,
        context: &'c Context,
        module: Op<'c>,
        settings: &Settings,
    ) -> Result<(), Failed> {
        let _span = tracing::info_span!("pass", name = self.name).entered();
        let options = Options::from_settings(settings).map_err(|error| module.error(error))?;
        (self.run)(context, module, &options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reader_of_an_option_is_a_pass() {
        let known = Vec::from_iter(PASSES.iter().chain([&TO_CPU]).map(|pass| pass.name));
        for name in KEYS.iter().flat_map(|key| key.passes) {
            assert!(known.contains(&&*format!("polyacc-{name}")), "{name}");
        }
    }
}
