//! Links an object and the runtime into a shared library, with the lld in this executable.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::libraries::{self, PRINTERS, RUNNER_UTILITIES};
use crate::embedded::{RUNTIME, RUNTIME_NAME};
use crate::error::{Error, Result};
use crate::files::Scratch;

const HIDE_RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime.map"));
/// `atexit` and `pthread_atfork`, which `libc.so.6` lacks.
const LIBC_NONSHARED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libc_nonshared.a"));

/// What an object with a parallel loop calls.
const OPENMP_ENTRY: &[u8] = b"__kmpc_fork_call";

const FLAGS: [&str; 9] = [
    "--shared",
    "--as-needed",
    "--build-id",
    "--eh-frame-hdr",
    "--gc-sections",
    "--hash-style=gnu",
    "--strip-debug",
    "--undefined=polyacc_set_error_handler",
    // The runtime's exit handlers and thread-local data must outlive a `dlclose`. So the library needs
    // no start files, whose job is to run those handlers when it is unloaded.
    "-znodelete",
];

/// Links `object` into `NAME.so` in `scratch`, and returns that path.
pub(crate) fn link(object: &[u8], scratch: &Scratch, name: &str) -> Result<PathBuf> {
    // Of the runtime, the library exports only the ways to hear of errors.
    let script = scratch.provide("runtime.map", HIDE_RUNTIME)?;
    link_with(
        object,
        scratch,
        name,
        vec![flag("--version-script=", &script)],
    )
}

/// The same, against the shared runtime that the Python wheel has beside this program. A process may
/// load hundreds of such libraries, and each runtime would keep idle memory of its own.
pub(crate) fn link_for_python(object: &[u8], scratch: &Scratch) -> Result<PathBuf> {
    let mut folder = std::env::current_exe().map_err(Error::io("find", "this program"))?;
    folder.pop();
    let mut flags = vec![flag("-L", &folder), flag("--rpath=", &folder)];
    flags.extend(["--no-as-needed", "-l:libpolyacc_runtime.so"].map(OsString::from));
    link_with(object, scratch, "library", flags)
}

fn link_with(
    object: &[u8],
    scratch: &Scratch,
    name: &str,
    mut flags: Vec<OsString>,
) -> Result<PathBuf> {
    let mut inputs = vec![
        scratch.write(&format!("{name}.o"), object)?,
        // It has the compiler's builtins too, such as 128-bit division.
        scratch.provide(RUNTIME_NAME, RUNTIME)?,
        scratch.provide("libprint.a", PRINTERS)?,
        scratch.provide("libc_nonshared.a", LIBC_NONSHARED)?,
    ];
    inputs.extend(libraries::system());
    flags.extend(FLAGS.map(OsString::from));
    if (object.windows(OPENMP_ENTRY.len())).any(|text| text == OPENMP_ENTRY) {
        let folder = libraries::openmp()?;
        inputs.push(folder.join(libraries::OPENMP));
        flags.push(flag("--rpath=", &folder));
    }
    let utilities = libraries::runner_utilities().ok();
    if let Some(folder) = utilities {
        inputs.extend(RUNNER_UTILITIES.map(|name| folder.join(name)));
    }
    let mut library = lld(&flags, &inputs)?;
    // Only the linker can tell whether they are needed, and no other library should name a folder
    // of this machine.
    if let Some(folder) = utilities
        && needs_runner_utilities(&library)
    {
        flags.push(flag("--rpath=", folder));
        library = lld(&flags, &inputs)?;
    }
    scratch.write(&format!("{name}.so"), &library)
}

fn flag(name: &str, path: &Path) -> OsString {
    OsString::from_iter([name.as_ref(), path.as_os_str()])
}

fn lld(flags: &[OsString], inputs: &[PathBuf]) -> Result<Vec<u8>> {
    let inputs = inputs.iter().map(OsString::from);
    polyacc_lld::link(flags.iter().cloned().chain(inputs))
        .map_err(|error| Error::Host(format!("linking failed:\n{error}")))
}

/// A library holds the names of those that it needs.
fn needs_runner_utilities(library: &[u8]) -> bool {
    let mut strings = library.split(|&byte| byte == 0);
    strings.any(|text| (RUNNER_UTILITIES.iter()).any(|name| text.starts_with(name.as_bytes())))
}

/// A static library that holds `object`. Only build scripts ask, and Cargo needs binutils itself.
pub(crate) fn archive(object: &[u8]) -> Result<Vec<u8>> {
    let scratch = Scratch::new()?;
    let archive = scratch.path("kernels.a");
    let object = scratch.write("kernels.o", object)?;
    let mut ar = Command::new("ar");
    ar.arg("crsD").arg(&archive).arg(object);
    let output = ar.output().map_err(Error::io("run", "ar"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::Host(format!("ar failed:\n{}", said.trim_end())));
    }
    std::fs::read(&archive).map_err(Error::io("read", archive))
}
