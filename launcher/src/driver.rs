//! The driver API, for the child processes that call it themselves.

use std::env;
use std::ffi::{CStr, c_int, c_uint};

use crate::{Library, Result};

/// Calls an entry point of a [`Library`] that is the driver, and returns from the caller if it fails.
#[macro_export]
macro_rules! cuda {
    ($driver:ident.$name:ident($($argument:expr => $kind:ty),*)) => {{
        let name = stringify!($name);
        // SAFETY: each use spells the signature in cuda.h, with pointers to enough live memory.
        let entry = unsafe { $driver.symbol::<extern "C" fn($($kind),*) -> std::ffi::c_int>(name) }?;
        let status = entry($($argument),*);
        if status != 0 {
            return Err(format!("{name} failed with CUDA error {status}").into());
        }
    }};
}

const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;

/// Finds the driver as the runtime does.
pub fn open() -> Result<Library> {
    match env::var_os("POLYACC_DRIVER").filter(|path| !path.is_empty()) {
        Some(path) if path == "none" => Err("POLYACC_DRIVER=none hides the driver".into()),
        Some(path) => Library::open(&path),
        None => Library::open("libcuda.so.1".as_ref()),
    }
}

/// The first card of a driver.
pub struct Gpu {
    /// The driver.
    pub driver: Library,
    device: c_int,
}

impl Gpu {
    /// Starts the driver.
    pub fn first(driver: Library) -> Result<Self> {
        let mut device = 0;
        cuda!(driver.cuInit(0 => c_uint));
        cuda!(driver.cuDeviceGet(&mut device => *mut c_int, 0 => c_int));
        Ok(Self { driver, device })
    }

    /// Also makes the card's context current.
    pub fn enter() -> Result<Self> {
        let (Self { driver, device }, mut context) = (Self::first(open()?)?, 0);
        cuda!(driver.cuDevicePrimaryCtxRetain(&mut context => *mut usize, device => c_int));
        cuda!(driver.cuCtxSetCurrent(context => usize));
        Ok(Self { driver, device })
    }

    /// The `CUdevice_attribute` of that number.
    pub fn attribute(&self, number: c_int) -> Result<c_int> {
        let (Self { driver, device }, mut value) = (self, 0);
        cuda!(driver.cuDeviceGetAttribute(&mut value => *mut c_int, number => c_int, *device => c_int));
        Ok(value)
    }

    /// The `NN` of `sm_NN`.
    pub fn arch(&self) -> Result<u32> {
        let major = self.attribute(COMPUTE_CAPABILITY_MAJOR)?;
        Ok((10 * major + self.attribute(COMPUTE_CAPABILITY_MINOR)?) as u32)
    }

    /// As the driver gives it.
    pub fn name(&self) -> Result<String> {
        let (Self { driver, device }, mut name) = (self, [0_u8; 256]);
        cuda!(driver.cuDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => c_int, *device => c_int));
        Ok(CStr::from_bytes_until_nul(&name)?.to_string_lossy().into())
    }
}

/// Whether the card of that name is real. The emulator may also be the machine's driver, and its times mean nothing.
pub fn has_a_clock(name: &str) -> bool {
    !name.starts_with("polyacc emulator")
}
