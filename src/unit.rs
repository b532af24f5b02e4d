//! A source as an MLIR module: parsing, running passes, and collecting what they say.

use std::sync::{Arc, Mutex, PoisonError};

use melior::ir::Module;
use melior::ir::attribute::StringAttribute;
use polyacc_dialects::prelude::*;
use polyacc_lowering::{
    Renamed, Stage, Steering, lower_as_stock, pipeline_of, rename_definitions, steer,
};

use crate::error::{Error, Result, list};
use crate::{Diagnostic, Options, Position, Severity, Source, Step};

/// Receives warnings and remarks.
pub(crate) type Listener<'a> = dyn Fn(&Diagnostic) + Send + Sync + 'a;

/// Hears of each step as it begins.
pub(crate) type Watcher = dyn Fn(Step) + Send + Sync;

/// The MLIR context of one request.
pub(crate) struct Session<'s> {
    context: Context,
    source: &'s Source,
    listener: &'s Listener<'s>,
    watcher: &'s Watcher,
    steering: Option<&'s Steering>,
    pending: Arc<Mutex<Vec<Diagnostic>>>,
}

impl<'s> Session<'s> {
    pub fn new(
        source: &'s Source,
        listener: &'s Listener<'s>,
        watcher: &'s Watcher,
        steering: Option<&'s Steering>,
    ) -> Self {
        let context = polyacc_lowering::context();
        // What belongs to a foreign dialect is dropped or refused later, function by function.
        context.set_allow_unregistered_dialects(true);
        let pending = Arc::new(Mutex::new(Vec::new()));
        let (queue, file) = (Arc::clone(&pending), source.name.clone());
        // The listener is called later, where a panic of its own would not cross C++ frames.
        context.attach_diagnostic_handler(move |diagnostic| {
            let diagnostic = Diagnostic::from_mlir(&diagnostic, &file);
            queue
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(diagnostic);
            true
        });
        Self {
            context,
            source,
            listener,
            watcher,
            steering,
            pending,
        }
    }

    /// Reads the source into one flat module, without what other tools left in it for themselves.
    pub fn parse(&self) -> Result<Unit<'_>> {
        (self.watcher)(Step::Parsing);
        let module = crate::parse::parse(self, self.source)?;
        polyacc_lowering::tidy(&self.context, Op::from(&module));
        self.conclude(Some(()), "")?;
        Ok(Unit {
            session: self,
            module,
            renamed: Renamed::new(),
        })
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Ends a step that gave `value`: errors are returned, and the listener gets the rest.
    pub fn conclude<T>(&self, value: Option<T>, unexplained: &str) -> Result<T> {
        let pending =
            std::mem::take(&mut *self.pending.lock().unwrap_or_else(PoisonError::into_inner));
        let (errors, others): (Vec<_>, Vec<_>) = pending
            .into_iter()
            .partition(|diagnostic| diagnostic.severity == Severity::Error);
        others.iter().for_each(self.listener);
        if !errors.is_empty() {
            return Err(Error::Source(errors));
        }
        value.ok_or_else(|| self.error(unexplained))
    }

    /// An error about the file as a whole.
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::at(Position::start_of(&self.source.name), message)
    }
}

/// A module on its way through the compiler.
pub(crate) struct Unit<'c> {
    session: &'c Session<'c>,
    module: Module<'c>,
    renamed: Renamed,
}

impl<'c> Unit<'c> {
    pub fn context(&self) -> &'c Context {
        &self.session.context
    }

    /// The `builtin.module`.
    pub fn op(&self) -> Op<'_> {
        Op::from(&self.module)
    }

    pub fn duplicate(&self) -> Self {
        let copy = (*self.module.as_operation()).clone();
        let module = Module::from_operation(copy).expect("a module's copy is a module");
        Self {
            session: self.session,
            module,
            renamed: self.renamed.clone(),
        }
    }

    /// Runs passes, given as a list separated by commas.
    pub fn run(&mut self, passes: &str) -> Result<()> {
        let succeeded = self.op().run_pipeline(passes).ok();
        self.conclude(succeeded, "a pass failed without saying why")
    }

    /// Runs the passes of polyacc from `first` to `last`.
    pub fn run_stages(&mut self, options: &Options, first: Stage, last: Stage) -> Result<()> {
        for stage in Stage::all().filter(|stage| (first..=last).contains(stage)) {
            self.begin(Step::Pass(stage));
            self.run(&pipeline_of(options, stage))?;
            if let (Stage::Schedule, Some(steering)) = (stage, self.session.steering) {
                let steered = steer(self.context(), self.op(), options, steering).ok();
                self.conclude(steered, "a schedule is refused")?;
            }
        }
        Ok(())
    }

    /// Gives up the source's names, which may be libc's too. Only a trampoline can call it then.
    pub fn rename_definitions(&mut self) {
        self.renamed = rename_definitions(self.context(), self.op());
    }

    /// The symbol of what the source calls `name`.
    pub fn symbol<'n>(&'n self, name: &'n str) -> &'n str {
        self.renamed.get(name).map_or(name, String::as_str)
    }

    /// Takes it to the LLVM dialect by upstream's passes alone, for a trampoline to call.
    pub fn lower_as_stock(&mut self) -> Result<()> {
        self.rename_definitions();
        let lowered = lower_as_stock(self.op()).ok();
        self.conclude(lowered, "a pass failed without saying why")
    }

    pub fn begin(&self, step: Step) {
        (self.session.watcher)(step);
    }

    /// Appends the top-level operations of `text`, which is the compiler's own.
    pub fn append(&mut self, text: &str) -> Result<()> {
        let extra = self.conclude(
            Module::parse(self.context(), text),
            "cannot parse generated code",
        )?;
        for op in Op::from(&extra).body().ops() {
            op.move_to_end(self.op().body());
        }
        Ok(())
    }

    /// The top-level functions that have a body.
    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        let ops = self.op().body().ops().into_iter();
        ops.filter(|op| op.is("func.func") && op.entry(0).is_some())
            .map(|op| Function {
                op,
                name: op.string("sym_name").unwrap_or_default(),
                is_public: op
                    .string("sym_visibility")
                    .is_none_or(|visibility| visibility == "public"),
            })
    }

    /// Whether a top-level operation of any kind is called `name`.
    pub fn defines(&self, name: &str) -> bool {
        let ops = self.op().body().ops();
        ops.iter().any(|op| op.string("sym_name") == Some(name))
    }

    pub fn function(&self, name: &str) -> Result<Function<'_>> {
        self.functions()
            .find(|function| function.name == name)
            .ok_or_else(|| {
                let defined: Vec<_> = self.functions().map(|function| function.name).collect();
                let defined = list(&defined);
                self.error_at(
                    self.op(),
                    format!("no function named '{name}'; the file defines {defined}"),
                )
            })
    }

    /// Drops the functions that `roots` never call, so that those need not even compile, and
    /// bufferizes the rest.
    pub fn keep_reachable(&mut self, roots: &[&str]) -> Result<()> {
        for function in self.functions() {
            let visibility = if roots.contains(&function.name) {
                "public"
            } else {
                "private"
            };
            function.op.set_attr(
                "sym_visibility",
                StringAttribute::new(self.context(), visibility),
            );
        }
        let reached = self.run("symbol-dce");
        // A foreign operation with a region stops the search, and the next pass says so better.
        let mut options = Options::default();
        options.only = reached.is_err().then(|| roots[0].to_owned());
        self.run(&pipeline_of(&options, Stage::Prepare))?;
        reached
    }

    pub fn position(&self, op: Op) -> Position {
        Position::of(op.location(), &self.session.source.name)
    }

    pub fn warn(&self, op: Op, message: impl Into<String>) {
        (self.session.listener)(&Diagnostic::new(
            Severity::Warning,
            self.position(op),
            message,
        ));
    }

    pub fn error_at(&self, op: Op, message: impl Into<String>) -> Error {
        Error::at(self.position(op), message)
    }

    /// Ends a step in which MLIR may have spoken. `unexplained` is the error if it failed in silence.
    pub fn conclude<T>(&self, value: Option<T>, unexplained: &str) -> Result<T> {
        self.session.conclude(value, unexplained)
    }
}

/// A `func.func` with a body.
#[derive(Clone, Copy)]
pub(crate) struct Function<'a> {
    pub op: Op<'a>,
    pub name: &'a str,
    pub is_public: bool,
}
