//! The driver API, for the child processes that call it themselves.

use std::env;
use std::ffi::{c_int, c_uint};

use libloading::Library;

use crate::Result;

/// Calls an entry point of the driver, and returns from the caller if it fails.
macro_rules! call {
    ($driver:ident.$name:ident($($argument:expr => $kind:ty),*)) => {{
        let name = stringify!($name);
        // SAFETY: each use spells the signature in cuda.h, with pointers to enough live memory.
        let entry = unsafe { $driver.get::<unsafe extern "C" fn($($kind),*) -> std::ffi::c_int>(name.as_bytes()) }?;
        // SAFETY: see above.
        let status = unsafe { entry($($argument),*) };
        if status != 0 {
            return Err(format!("{name} failed with error {status}").into());
        }
    }};
}
pub(crate) use call;

/// Finds the driver and the card as the runtime does, and makes the card's context current.
pub fn enter() -> Result<(&'static Library, c_int)> {
    let path = env::var_os("POLYACC_DRIVER").filter(|path| !path.is_empty());
    let path = path.unwrap_or("libcuda.so.1".into());
    if path == "none" {
        return Err("POLYACC_DRIVER hides every driver".into());
    }
    // SAFETY: loading the driver is what this process is for. It stays loaded until the exit.
    let driver = Box::leak(Box::new(unsafe { Library::new(path) }?));
    let (mut device, mut context) = (0, 0);
    call!(driver.cuInit(0 => c_uint));
    call!(driver.cuDeviceGet(&mut device => *mut c_int, 0 => c_int));
    call!(driver.cuDevicePrimaryCtxRetain(&mut context => *mut usize, device => c_int));
    call!(driver.cuCtxSetCurrent(context => usize));
    Ok((driver, device))
}
