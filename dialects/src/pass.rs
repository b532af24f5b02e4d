//! Passes and pipelines that MLIR knows by name, with options.

use crate::glue::{self, PolyaccEntry, PolyaccOption};
use crate::ir::{Failed, Op};
use melior::{Context, ContextRef};
use mlir_sys::{MlirOperation, MlirStringCallback, MlirStringRef, mlirOperationGetContext};
use std::any::Any;
use std::ffi::{CString, OsString, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::OnceLock;

/// How a pass or a pipeline appears on a command line.
#[derive(Clone, Debug)]
pub struct Description {
    /// The flag, without its dashes.
    pub name: &'static str,
    /// One line for `--help`.
    pub summary: &'static str,
    /// The name and the help of each option.
    pub options: Vec<(&'static str, &'static str)>,
}

/// The options that were set, as names and values.
pub type Settings = [(&'static str, String)];

/// A pass on a `builtin.module`.
pub trait Pass: Sync + 'static {
    /// Says what is wrong with the options, when a pipeline is parsed.
    fn check(&self, settings: &Settings) -> Result<(), String>;

    /// Runs the pass. A panic becomes an error at the module.
    fn run<'c>(
        &self,
        context: &'c Context,
        module: Op<'c>,
        settings: &Settings,
    ) -> Result<(), Failed>;
}

/// Turns a pipeline's options into a textual list of passes, or says what is wrong with them.
pub type Expand = fn(&Settings) -> Result<String, String>;

enum Action {
    Pass(&'static dyn Pass),
    Pipeline(Expand),
}

/// What C++ sees comes first, so that a pointer to it is a pointer to the whole.
#[repr(C)]
struct Entry {
    raw: PolyaccEntry,
    description: Description,
    action: Action,
}

/// Registers a pass. MLIR's registry has no lock: call this once, before pipelines are parsed.
pub fn register_pass(description: Description, pass: &'static dyn Pass) {
    // SAFETY: the entry lives as long as the process.
    unsafe { glue::polyaccRegisterPass(Entry::leak(description, Action::Pass(pass))) }
}

/// Registers a pipeline, on the same terms as [`register_pass`].
pub fn register_pipeline(description: Description, expand: Expand) {
    // SAFETY: the entry lives as long as the process.
    unsafe { glue::polyaccRegisterPipeline(Entry::leak(description, Action::Pipeline(expand))) }
}

/// Runs `mlir-opt`'s main function, with the `polyacc` dialect and the registered passes.
/// A process can do so once.
pub fn opt_main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    // LLVM keeps the program's name for its crash reports.
    static ARGUMENTS: OnceLock<Vec<CString>> = OnceLock::new();
    let to_c = |argument: OsString| CString::new(argument.into_encoded_bytes()).unwrap_or_default();
    let arguments = ARGUMENTS.get_or_init(|| arguments.into_iter().map(to_c).collect());
    let mut argv = Vec::from_iter(arguments.iter().map(|each| each.as_ptr().cast_mut()));
    let argc = argv.len() as c_int;
    argv.push(std::ptr::null_mut());
    // SAFETY: `argv` holds `argc` C strings and a null, as a C `main` receives them. LLVM only
    // reads the strings.
    match unsafe { glue::polyaccOptMain(argc, argv.as_mut_ptr()) } {
        0 => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

impl Entry {
    fn leak(description: Description, action: Action) -> *const PolyaccEntry {
        let options = Vec::from_iter(description.options.iter().map(|&(name, help)| {
            let (name, help) = (glue::lend(name), glue::lend(help));
            PolyaccOption { name, help }
        }));
        let raw = PolyaccEntry {
            name: glue::lend(description.name),
            summary: glue::lend(description.summary),
            option_count: options.len(),
            options: options.leak().as_ptr(),
            configure,
            run,
        };
        let entry = Self {
            raw,
            description,
            action,
        };
        Box::into_raw(Box::new(entry)).cast()
    }

    /// # Safety
    ///
    /// `raw` must come from [`Entry::leak`], and `values` must hold a string for each option.
    unsafe fn open(
        raw: *const PolyaccEntry,
        values: *const MlirStringRef,
    ) -> (&'static Self, Box<Settings>) {
        // SAFETY: see above.
        let entry = unsafe { &*raw.cast::<Self>() };
        let options = entry.description.options.iter().enumerate();
        let settings = options.filter_map(|(position, &(name, _))| {
            // SAFETY: see above.
            let value = unsafe { glue::borrow(*values.add(position)) };
            (!value.is_empty()).then(|| (name, String::from_utf8_lossy(value).into_owned()))
        });
        (entry, settings.collect())
    }
}

unsafe extern "C" fn configure(
    entry: *const PolyaccEntry,
    values: *const MlirStringRef,
    reply: MlirStringCallback,
    reply_data: *mut c_void,
) -> bool {
    // SAFETY: the glue passes back our entry, with its values.
    let (entry, settings) = unsafe { Entry::open(entry, values) };
    let result = catch_unwind(AssertUnwindSafe(|| match entry.action {
        Action::Pass(pass) => pass.check(&settings).map(|()| String::new()),
        Action::Pipeline(expand) => expand(&settings),
    }))
    .unwrap_or_else(|panic| Err(internal_error(entry, &*panic)));
    let (Ok(text) | Err(text)) = &result;
    if let Some(reply) = reply {
        // SAFETY: the callback copies the text, and gets the data that came with it.
        unsafe { reply(glue::lend(text), reply_data) };
    }
    result.is_ok()
}

unsafe extern "C" fn run(
    entry: *const PolyaccEntry,
    values: *const MlirStringRef,
    module: MlirOperation,
) -> bool {
    // SAFETY: the glue passes back our entry, with its values.
    let (entry, settings) = unsafe { Entry::open(entry, values) };
    let Action::Pass(pass) = entry.action else {
        return false;
    };
    // SAFETY: the module, and so its context, outlives the pass.
    let context = unsafe { ContextRef::from_raw(mlirOperationGetContext(module)) };
    // SAFETY: the reference points into `context`, and no pass can keep it.
    let (context, module) = unsafe { (context.to_ref(), Op::from_raw(module)) };
    catch_unwind(AssertUnwindSafe(|| pass.run(context, module, &settings)))
        .unwrap_or_else(|panic| Err(module.error(internal_error(entry, &*panic))))
        .is_ok()
}

fn internal_error(entry: &Entry, panic: &(dyn Any + Send)) -> String {
    let message = (panic.downcast_ref::<String>().map(String::as_str))
        .or_else(|| panic.downcast_ref::<&str>().copied())
        .unwrap_or("panic");
    format!("internal error in {}: {message}", entry.description.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use melior::ir::{Location, Module};
    use std::sync::mpsc;

    struct Panics;

    impl Pass for Panics {
        fn check(&self, _: &Settings) -> Result<(), String> {
            Ok(())
        }

        fn run<'c>(&self, _: &'c Context, _: Op<'c>, settings: &Settings) -> Result<(), Failed> {
            panic!("{settings:?}")
        }
    }

    #[test]
    fn a_panic_becomes_a_located_error() {
        let description = Description {
            name: "panics",
            summary: "",
            options: vec![("unset", ""), ("set", "")],
        };
        register_pass(description, &Panics);
        let context = Context::new_with_threading(false);
        crate::load_dialects(&context);
        let (sender, diagnostics) = mpsc::channel();
        context.attach_diagnostic_handler(move |diagnostic| {
            let text = format!("{}: {diagnostic}", diagnostic.location());
            sender.send(text).is_ok()
        });

        let module = Module::new(Location::new(&context, "f.mlir", 2, 3));
        assert_eq!(
            Op::from(&module).run_pipeline("panics{set=a,b}"),
            Err(Failed)
        );
        assert_eq!(
            Vec::from_iter(diagnostics.try_iter()),
            [r#"loc("f.mlir":2:3): internal error in panics: [("set", "a,b")]"#]
        );
    }
}
