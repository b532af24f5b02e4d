//! Links an object and the runtime into a shared library, with the system's C compiler.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use libloading::os::unix::Library;
use polyacc_dialects::ir::Op;

use crate::embedded::{RUNTIME, RUNTIME_NAME};
use crate::error::{Error, Result};
use crate::files::Scratch;
use crate::unit::Unit;

const HIDE_RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime.map"));

/// Links `object` into `NAME.so` in `scratch`, and returns that path.
pub(crate) fn link(object: &[u8], scratch: &Scratch, name: &str) -> Result<PathBuf> {
    let library = scratch.path(&format!("{name}.so"));
    let mut cc = Command::new("cc");
    cc.arg("-shared").arg("-o").arg(&library);
    cc.arg(scratch.write(&format!("{name}.o"), object)?);
    cc.arg(scratch.provide(RUNTIME_NAME, RUNTIME)?);
    // Of the runtime, the library exports only the ways to hear of errors.
    cc.args(["-Xlinker", "--version-script", "-Xlinker"]);
    cc.arg(scratch.provide("runtime.map", HIDE_RUNTIME)?);
    cc.args([
        "-Wl,--undefined=polyacc_set_error_handler",
        "-Wl,--gc-sections",
        "-Wl,--strip-debug",
    ]);
    // The runtime's exit handlers and thread-local data must outlive a `dlclose`.
    cc.args([
        "-Wl,-z,nodelete",
        "-Wl,--as-needed",
        "-lm",
        "-ldl",
        "-lpthread",
        "-lgcc",
    ]);
    if object
        .windows(OPENMP_ENTRY.len())
        .any(|text| text == OPENMP_ENTRY)
    {
        let folder = openmp()?;
        cc.arg(folder.join(OPENMP))
            .arg("-Xlinker")
            .arg(rpath(folder));
    }
    let utilities = runner_utilities().ok();
    if let Some(folder) = utilities {
        cc.args(RUNNER_UTILITIES.map(|name| folder.join(name)));
    }
    output_of(&mut cc)?;
    // Only the linker can tell whether they are needed, and no other library should name a folder
    // of this machine.
    if let Some(folder) = utilities
        && needs_runner_utilities(&library)?
    {
        output_of(cc.arg("-Xlinker").arg(rpath(folder)))?;
    }
    Ok(library)
}

fn rpath(folder: &Path) -> OsString {
    let mut path = OsString::from("-rpath=");
    path.push(folder);
    path
}

const OPENMP: &str = "libomp.so";
/// What an object with a parallel loop calls.
const OPENMP_ENTRY: &[u8] = b"__kmpc_fork_call";

/// The folder of LLVM's OpenMP runtime.
fn openmp() -> Result<&'static Path> {
    let folder = Path::new(env!("POLYACC_LLVM_LIBDIR"));
    folder.join(OPENMP).exists().then_some(folder).ok_or_else(|| {
        Error::MissingTool(format!(
            "{OPENMP} is not in {}; `--target cpu` needs it (Debian: apt-get install libomp-22-dev)",
            folder.display()
        ))
    })
}

/// A static library that holds `object`.
pub(crate) fn archive(object: &[u8]) -> Result<Vec<u8>> {
    let scratch = Scratch::new()?;
    let archive = scratch.path("kernels.a");
    let object = scratch.write("kernels.o", object)?;
    output_of(Command::new("ar").arg("crsD").arg(&archive).arg(object))?;
    std::fs::read(&archive).map_err(Error::io("read", archive))
}

/// A library holds the names of those that it needs.
fn needs_runner_utilities(library: &Path) -> Result<bool> {
    let bytes = std::fs::read(library).map_err(Error::io("read", library))?;
    let mut strings = bytes.split(|&byte| byte == 0);
    Ok(strings.any(|text| {
        RUNNER_UTILITIES
            .iter()
            .any(|name| text.starts_with(name.as_bytes()))
    }))
}

const RUNNER_UTILITIES: [&str; 2] = ["libmlir_c_runner_utils.so", "libmlir_runner_utils.so"];

/// The folder of the libraries behind `vector.print` and `printMemrefF32`.
pub(crate) fn runner_utilities() -> Result<&'static Path> {
    let folder = Path::new(env!("POLYACC_LLVM_LIBDIR"));
    match RUNNER_UTILITIES
        .iter()
        .find(|name| !folder.join(name).exists())
    {
        None => Ok(folder),
        Some(name) => Err(Error::MissingTool(format!(
            "{name} is not in {}; programs that print need it (Debian: apt-get install libmlir-22-dev)",
            folder.display()
        ))),
    }
}

/// The first line of `cc --version`.
pub(crate) fn compiler_version() -> Result<String> {
    let text = output_of(Command::new("cc").arg("--version"))?;
    Ok(text.lines().next().unwrap_or_default().to_owned())
}

fn output_of(tool: &mut Command) -> Result<String> {
    let name = tool.get_program().display().to_string();
    let output = tool
        .stdin(Stdio::null())
        .output()
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::MissingTool(format!(
                "{name} is not on PATH; install a C compiler (Debian: apt-get install gcc libc6-dev)"
            )),
            _ => Error::io("run", &name)(error),
        })?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::Host(format!(
            "{name} failed ({}):\n{}",
            output.status,
            said.trim_end()
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Fails at a call of a function that a child process would not find, before any time is spent.
pub(crate) fn require_definitions(unit: &Unit) -> Result<()> {
    let libraries = LazyCell::new(|| {
        let utilities = runner_utilities()
            .into_iter()
            .flat_map(|folder| RUNNER_UTILITIES.map(|name| folder.join(name)));
        // SAFETY: these are the libraries that compiled code is linked with.
        let opened = utilities
            .chain(["libm.so.6".into()])
            .flat_map(|path| unsafe { Library::new(path) });
        Vec::from_iter(opened.chain([Library::this()]))
    });
    let symbols = unit.op().body().ops();
    for call in unit
        .op()
        .walk()
        .into_iter()
        .filter(|op| op.is("func.call") || op.is("llvm.call"))
    {
        let is_callee = |op: &&Op| {
            op.string("sym_name")
                .is_some_and(|name| call.symbol("callee") == Some(vec![name]))
        };
        let Some(callee) = symbols
            .iter()
            .find(is_callee)
            .filter(|op| op.entry(0).is_none())
        else {
            continue;
        };
        let name = callee.string("sym_name").unwrap_or_default();
        let prefix = if callee.has_attr("llvm.emit_c_interface") {
            "_mlir_ciface_"
        } else {
            ""
        };
        let has_it = |library: &Library| {
            // SAFETY: the address is not used.
            unsafe { library.get::<*const ()>(format!("{prefix}{name}").as_bytes()) }.is_ok()
        };
        if !name.starts_with("llvm.") && !libraries.iter().any(has_it) {
            let message = format!(
                "`{}` has no body, and neither the C library nor MLIR's runner utilities have it. \
                 Give it one, or pick a function that does not call it with --entry",
                name.escape_debug()
            );
            return Err(unit.error_at(call, message));
        }
    }
    Ok(())
}
