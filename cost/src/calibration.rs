//! The file in which `polyacc calibrate` saves a machine's rates: a header, and then a line for each.

use std::fmt::Write;
use std::io::{ErrorKind, Read};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use crate::Rate;

const HEADER: &str = "polyacc-calibration";
const VERSION: &str = "1";
const MAX_BYTES: u64 = 1 << 16;

/// Measured rates.
pub type Measured = Vec<(Rate, f64)>;

/// Where the file is, unless `POLYACC_CALIBRATION=none` hides it or the user has no home.
pub fn path() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    if let Some(named) = variable("POLYACC_CALIBRATION") {
        return (named != "none").then(|| named.into());
    }
    let folder = variable("XDG_CONFIG_HOME").map(PathBuf::from);
    let folder = folder.or_else(|| Some(Path::new(&variable("HOME")?).join(".config")))?;
    Some(folder.join("polyacc/calibration"))
}

/// The rates in the file, and none if there is no file. An error starts with its path and line.
pub fn load() -> Result<Measured, String> {
    let Some(path) = path() else {
        return Ok(Vec::new());
    };
    let mut text = String::new();
    let read =
        fs::File::open(&path).and_then(|file| file.take(MAX_BYTES).read_to_string(&mut text));
    match read {
        Ok(_) => parse(&text).map_err(|error| format!("{}:{error}", path.display())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(format!("{}: {error}", path.display())),
    }
}

/// The threads that OpenMP gives this process.
pub fn host_threads() -> (Rate, f64) {
    let asked = env::var("OMP_NUM_THREADS").ok();
    let asked = asked.and_then(|list| {
        list.split(',')
            .next()?
            .trim()
            .parse::<NonZero<usize>>()
            .ok()
    });
    let cores = thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN);
    let threads = asked.map_or(cores, |asked| asked.min(cores));
    (Rate::HostThreads, threads.get() as f64)
}

/// The contents of the file.
pub fn to_text(measured: &[(Rate, f64)]) -> String {
    let mut text = format!("{HEADER} {VERSION}\n");
    for (rate, value) in measured {
        let _ = writeln!(text, "{} {value:.3e}", rate.name());
    }
    text
}

/// The inverse of [`to_text`]. An error starts with its line.
pub fn parse(text: &str) -> Result<Measured, String> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    let mut lines = (1..)
        .zip(lines.map(|line| Vec::from_iter(line.split_whitespace())))
        .filter(|(_, words)| words.first().is_some_and(|first| !first.starts_with('#')));
    if lines
        .next()
        .is_none_or(|(_, words)| words != [HEADER, VERSION])
    {
        return Err(format!("1: expected `{HEADER} {VERSION}`"));
    }
    let mut measured = Vec::new();
    for (number, words) in lines {
        let value = words.get(1).and_then(|value| value.parse::<f64>().ok());
        let value = value.filter(|value| words.len() == 2 && value.is_finite() && *value > 0.0);
        let value =
            value.ok_or_else(|| format!("{number}: expected a name and a positive number"))?;
        // A later release may have saved more.
        let known = Rate::ALL.iter().find(|rate| rate.name() == words[0]);
        measured.extend(known.map(|&rate| (rate, value)));
    }
    Ok(measured)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let measured = vec![(Rate::HostClock, 3.25e9), (Rate::StartUp, 0.125)];
        let text = to_text(&measured);
        let saved = format!("\u{feff}# mine\n{text}\nnew-rate 1").replace('\n', " \r\n");
        assert_eq!(parse(&text), Ok(measured));
        assert_eq!(parse(&saved), parse(&text));
    }

    #[test]
    fn damage_is_located() {
        assert!(parse("polyacc-calibration 2").is_err_and(|error| error.starts_with("1:")));
        for value in ["", "fast", "0", "-1", "inf", "NaN", "1 2"] {
            let error = parse(&format!("polyacc-calibration 1\n\nlaunch-seconds {value}"));
            assert!(error.is_err_and(|error| error.starts_with("3:")), "{value}");
        }
    }
}
