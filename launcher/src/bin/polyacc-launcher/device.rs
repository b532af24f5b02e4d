//! Describes and measures the machine.

use std::ffi::c_int;

use polyacc_cost::calibration;
use polyacc_launcher::driver::{self, Gpu};
use polyacc_launcher::{Result, cuda, rates};

/// Prints `driver VERSION` once the driver is loaded, and then `card CAPABILITY NAME`.
pub fn describe() -> Result<()> {
    let (driver, mut version) = (driver::open()?, 0);
    cuda!(driver.cuDriverGetVersion(&mut version => *mut c_int));
    println!("driver {}.{}", version / 1000, version % 1000 / 10);
    let gpu = Gpu::first(driver)?;
    println!("card sm_{} {}", gpu.arch()?, gpu.name()?);
    Ok(())
}

/// Prints a calibration file. If that lacks the link, the error says why.
pub fn calibrate() -> Result<()> {
    let mut measured = rates::of_host()?;
    let link = rates::of_link().and_then(|(gpu, link)| {
        if !driver::has_a_clock(&gpu.name()?) {
            return Err("the emulator has no clock".into());
        }
        measured.extend(link);
        Ok(())
    });
    print!("{}", calibration::to_text(&measured));
    link
}
