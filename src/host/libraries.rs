//! The libraries that compiled code may call, and where they are.

use std::cell::LazyCell;
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;

use libloading::os::unix::Library;
use object::read::archive::ArchiveFile;
use polyacc_dialects::ir::Op;

use crate::error::{Error, Result};
use crate::unit::Unit;

/// Where the LLVM that built polyacc keeps its libraries.
const LLVM_FOLDER: &str = env!("POLYACC_LLVM_LIBDIR");

/// libdl and libpthread are empty from glibc 2.34 on. AArch64 has libmvec only from 2.38 on.
const SYSTEM: [&str; 7] = [
    "libm.so.6",
    "libmvec.so.1",
    "libdl.so.2",
    "libpthread.so.0",
    "libgcc_s.so.1",
    "libc.so.6",
    match cfg!(target_arch = "aarch64") {
        true => "ld-linux-aarch64.so.1",
        false => "ld-linux-x86-64.so.2",
    },
];

/// The archive of `print.c`.
pub(super) const PRINTERS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libprint.a"));

pub(super) const OPENMP: &str = "libomp.so.5";

pub(super) const RUNNER_UTILITIES: [&str; 2] =
    ["libmlir_c_runner_utils.so", "libmlir_runner_utils.so"];

/// The files of the C library and libgcc that programs run with, so no development package is needed.
pub(super) fn system() -> impl Iterator<Item = PathBuf> {
    SYSTEM.into_iter().filter_map(path_of)
}

/// Where the dynamic loader finds the system's library `name`.
fn path_of(name: &str) -> Option<PathBuf> {
    /// The start of glibc's `struct link_map`.
    #[repr(C)]
    struct LinkMap {
        address: usize,
        path: *const c_char,
    }
    const RTLD_DI_LINKMAP: c_int = 2;
    unsafe extern "C" {
        fn dlinfo(handle: *mut c_void, request: c_int, answer: *mut *const LinkMap) -> c_int;
    }

    // SAFETY: any process may load these. The handle stays open, so its map stays valid.
    unsafe {
        let handle = Library::new(name).ok()?.into_raw();
        let mut map = ptr::null();
        dlinfo(handle, RTLD_DI_LINKMAP, &mut map);
        let path = CStr::from_ptr(map.as_ref()?.path);
        Some(OsStr::from_bytes(path.to_bytes()).into())
    }
}

/// The folder of LLVM's OpenMP runtime. The Python wheel has a copy beside the executable.
pub(crate) fn openmp() -> Result<PathBuf> {
    let executable = std::env::current_exe().ok();
    let beside = executable.as_deref().and_then(Path::parent);
    let mut folders = beside.into_iter().chain([Path::new(LLVM_FOLDER)]);
    let found = folders.find(|folder| folder.join(OPENMP).exists());
    found.map(Path::to_owned).ok_or_else(|| {
        Error::MissingTool(format!(
            "{OPENMP} is neither beside this program nor in {LLVM_FOLDER}; `--target cpu` needs it \
             (Debian: apt-get install libomp-22-dev)"
        ))
    })
}

/// The folder of the libraries behind `printMemrefF32` and its like.
pub(crate) fn runner_utilities() -> Result<&'static Path> {
    let folder = Path::new(LLVM_FOLDER);
    match (RUNNER_UTILITIES.iter()).find(|name| !folder.join(name).exists()) {
        None => Ok(folder),
        Some(name) => Err(Error::MissingTool(format!(
            "{name} is not in {LLVM_FOLDER}; programs that print memrefs need it (Debian: apt-get install libmlir-22-dev)"
        ))),
    }
}

fn is_printer(name: &str) -> bool {
    let symbols = ArchiveFile::parse(PRINTERS).and_then(|archive| archive.symbols());
    let mut symbols = symbols.into_iter().flatten().flatten().flatten();
    symbols.any(|symbol| symbol.name() == name.as_bytes())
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
        let symbol = format!("{prefix}{name}");
        let has_it = |library: &Library| {
            // SAFETY: the address is not used.
            unsafe { library.get::<*const ()>(symbol.as_bytes()) }.is_ok()
        };
        if !name.starts_with("llvm.") && !is_printer(&symbol) && !libraries.iter().any(has_it) {
            if name.starts_with("printMemref") {
                runner_utilities().map_err(|missing| unit.error_at(call, missing.to_string()))?;
            }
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
