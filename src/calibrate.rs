//! Measures the host and its link to the card, for the runtime's decisions.

use std::fmt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use polyacc_cost::{Specification, calibration};

use crate::error::{Error, Result};
use crate::files::Scratch;
use crate::{child, write_whole};

/// What [`calibrate`] has saved. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Calibration {
    /// The file.
    pub path: PathBuf,
    /// Why the link and the driver's start-up were not measured, if they were not.
    pub no_link: Option<String>,
    measured: calibration::Measured,
}

/// Measures this machine's rates, and saves them where compiled programs look for them.
pub fn calibrate() -> Result<Calibration> {
    let nowhere = "there is no place for the file; set POLYACC_CALIBRATION to a path";
    let path = calibration::path().ok_or_else(|| Error::Calibration(nowhere.into()))?;
    let scratch = Scratch::new()?;
    let mut command = child::launcher(&scratch)?;
    let output = child::start(
        command.arg("calibrate").stdin(Stdio::null()),
        Command::output,
    )?;
    let said = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    let measured = calibration::parse(&String::from_utf8_lossy(&output.stdout))
        .map_err(|_| Error::Calibration(format!("measuring failed ({}): {said}", output.status)))?;
    // What could not be measured this time is kept, unless the file is damaged.
    let mut all = calibration::load().unwrap_or_default();
    all.retain(|(rate, _)| measured.iter().all(|(new, _)| new != rate));
    all.extend(&measured);
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder).map_err(Error::io("make the folder", folder))?;
    }
    write_whole(&path, calibration::to_text(&all).as_bytes())?;
    Ok(Calibration {
        path,
        no_link: (!said.is_empty()).then_some(said),
        measured,
    })
}

impl fmt::Display for Calibration {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let usual = Specification::usual().rates();
        writeln!(f, "{:24} {:>9} {:>9}", "rate", "measured", "usual")?;
        for &(rate, value) in &self.measured {
            writeln!(f, "{:24} {value:9.2e} {:9.2e}", rate.name(), usual[rate])?;
        }
        if let Some(reason) = &self.no_link {
            writeln!(f, "the link is not measured: {reason}")?;
        }
        write!(f, "saved in {}", self.path.display())
    }
}
