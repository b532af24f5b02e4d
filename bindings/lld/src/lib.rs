//! Runs lld's ELF linker in this process.

use std::ffi::{CString, OsString, c_char, c_int};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::sync::{Mutex, PoisonError};
use std::thread;

// It links LLVM's libraries, which lld's need.
use mlir_sys as _;

/// `lld::Result`.
#[repr(C)]
struct Outcome {
    status: c_int,
    can_run_again: bool,
}

#[expect(improper_ctypes, reason = "the glue only hands `listener` back")]
unsafe extern "C" {
    fn polyaccRunLld(
        arguments: *const *const c_char,
        count: usize,
        listener: &mut String,
        tell: unsafe extern "C" fn(&mut String, *const u8, usize),
    ) -> Outcome;
}

/// Returns the file that `ld.lld` makes of `arguments`, which name no output. The error has what lld said.
pub fn link(arguments: impl IntoIterator<Item = OsString>) -> io::Result<Vec<u8>> {
    // To write a regular file, LLVM would replace the process's signal handlers with its own.
    let (mut reader, writer) = io::pipe()?;
    let output = format!("--output=/proc/self/fd/{}", writer.as_raw_fd());
    let own = ["ld.lld", "--threads=1", &output].map(OsString::from);
    let arguments = (own.into_iter().chain(arguments))
        .map(|argument| CString::new(argument.into_vec()))
        .collect::<Result<Vec<_>, _>>()?;
    // lld frees some megabytes only when its thread ends.
    let linker = thread::Builder::new().stack_size(8 << 20).spawn(move || {
        let result = run(&arguments);
        drop(writer);
        result
    })?;
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes)?;
    linker.join().expect("`run` does not panic")?;
    Ok(bytes)
}

fn run(arguments: &[CString]) -> io::Result<()> {
    /// lld has global state, so links take turns.
    static CAN_RUN: Mutex<bool> = Mutex::new(true);

    unsafe extern "C" fn tell(said: &mut String, text: *const u8, size: usize) {
        // SAFETY: the glue passes a `std::string`'s data and size.
        *said += &String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(text, size) });
    }

    let mut can_run = CAN_RUN.lock().unwrap_or_else(PoisonError::into_inner);
    if !*can_run {
        return Err(io::Error::other("lld crashed in an earlier link"));
    }
    let pointers = Vec::from_iter(arguments.iter().map(|argument| argument.as_ptr()));
    let mut said = String::new();
    // SAFETY: the strings outlive the call, and the lock is held.
    let outcome = unsafe { polyaccRunLld(pointers.as_ptr(), pointers.len(), &mut said, tell) };
    *can_run = outcome.can_run_again;
    match outcome.status {
        0 => Ok(()),
        _ => Err(io::Error::other(said.trim_end())),
    }
}
