//! Asks the CUDA driver about the first GPU.

use std::ffi::{CStr, c_char, c_int};

use crate::Result;
use crate::library::Library;

const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;

/// Prints `driver VERSION` once the driver is loaded, and then `card CAPABILITY NAME`.
pub fn describe() -> Result<()> {
    // The runtime finds its driver by the same variable.
    let path = std::env::var_os("POLYACC_DRIVER").filter(|path| !path.is_empty());
    let driver = match path {
        Some(path) if path == "none" => return Err("POLYACC_DRIVER=none hides the driver".into()),
        Some(path) => Library::open(&path)?,
        None => Library::open("libcuda.so.1".as_ref())?,
    };
    macro_rules! call {
        ($function:ident($($argument:expr => $type:ty),*)) => {{
            let name = stringify!($function);
            // SAFETY: the types are those of `cuda.h`, and each pointer is to a live local.
            let status = unsafe {
                driver.symbol::<unsafe extern "C" fn($($type),*) -> c_int>(name)?($($argument),*)
            };
            if status != 0 {
                return Err(format!("{name} failed with CUDA error {status}").into());
            }
        }};
    }

    let (mut version, mut device, mut major, mut minor) = (0, 0, 0, 0);
    call!(cuDriverGetVersion(&mut version => *mut c_int));
    println!("driver {}.{}", version / 1000, version % 1000 / 10);

    call!(cuInit(0 => u32));
    call!(cuDeviceGet(&mut device => *mut c_int, 0 => c_int));
    for (value, attribute) in [
        (&mut major, COMPUTE_CAPABILITY_MAJOR),
        (&mut minor, COMPUTE_CAPABILITY_MINOR),
    ] {
        call!(cuDeviceGetAttribute(value => *mut c_int, attribute => c_int, device => c_int));
    }
    let mut name = [0_u8; 256];
    call!(cuDeviceGetName(name.as_mut_ptr().cast() => *mut c_char, 255 => c_int, device => c_int));
    println!(
        "card sm_{major}{minor} {}",
        CStr::from_bytes_until_nul(&name)?.to_string_lossy()
    );
    Ok(())
}
