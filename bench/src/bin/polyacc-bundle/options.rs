//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use polyacc_bench::Size;

pub const USAGE: &str = "\
Runs, checks and times the bundled nests.

usage: run.sh [OPTION]... [NAME]...

  NAME                          run only this nest, or those whose names contain it
  --device auto|cuda|emulator   auto (the default) is the GPU, or else the emulator
  --size SIZE,...               small, large, extralarge; the default is small,large on a GPU
                                and small on the emulator
  --skip PART,...               tiles, libraries, sanitizer
  --out FOLDER                  write results.json, results.txt and results.svg there
  --resume FILE                 keep what this results.json has, if it exists, and do the rest
  --minutes N                   start nothing after this long (default 9)
  --host-seconds N              give up the host's answer at a large size after this long (default 20)
  --python PROGRAM              the Python that has PyTorch (default python3); on the emulator,
                                check PyTorch's versions on the CPU
  --baseline FILE               fail if a counter of the emulator is worse than in this file
  --write-baseline FILE         record the emulator's counters there";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeviceChoice {
    Auto,
    /// Whichever driver the machine has.
    Cuda,
    /// The bundle's own.
    Emulator,
}

#[derive(Debug)]
pub struct Options {
    pub names: Vec<String>,
    pub device: DeviceChoice,
    /// Empty, if the device decides.
    pub sizes: Vec<Size>,
    pub tiles: bool,
    pub libraries: bool,
    pub sanitizer: bool,
    pub out: Option<PathBuf>,
    pub resume: Option<PathBuf>,
    pub run_limit: Duration,
    pub host_limit: Duration,
    pub python: Option<PathBuf>,
    pub baseline: Option<PathBuf>,
    pub new_baseline: Option<PathBuf>,
}

impl Options {
    pub fn parse(arguments: Vec<OsString>) -> Result<Self, String> {
        let mut options = Self {
            names: Vec::new(),
            device: DeviceChoice::Auto,
            sizes: Vec::new(),
            tiles: true,
            libraries: true,
            sanitizer: true,
            out: None,
            resume: None,
            run_limit: Duration::from_secs(9 * 60),
            host_limit: Duration::from_secs(20),
            python: None,
            baseline: None,
            new_baseline: None,
        };
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            let argument = argument.to_string_lossy().into_owned();
            if argument.starts_with('-') {
                options.set(&argument, arguments.next())?;
            } else {
                options.names.push(argument);
            }
        }
        if options.baseline.is_some() || options.new_baseline.is_some() {
            let lacks_small = !options.sizes.is_empty() && !options.sizes.contains(&Size::Small);
            if options.device == DeviceChoice::Cuda || lacks_small {
                return Err("a baseline holds the emulator's counters at the small size".into());
            }
            options.device = DeviceChoice::Emulator;
        }
        Ok(options)
    }

    fn set(&mut self, option: &str, value: Option<OsString>) -> Result<(), String> {
        let value = || value.as_ref().ok_or(format!("{option} needs a value"));
        let path = || value().map(|value| Some(value.into()));
        let text = || value().map(|value| value.to_string_lossy());
        let unknown = |text: &str| format!("`{text}` is not a value of {option}");
        let seconds = |unit: u64| {
            let text = text()?;
            let count: u32 = text.parse().map_err(|_| unknown(&text))?;
            Ok::<_, String>(Duration::from_secs(unit * u64::from(count)))
        };
        match option {
            "--device" => {
                self.device = match &*text()? {
                    "auto" => DeviceChoice::Auto,
                    "cuda" => DeviceChoice::Cuda,
                    "emulator" => DeviceChoice::Emulator,
                    name => return Err(unknown(name)),
                }
            }
            "--size" => {
                for name in text()?.split(',') {
                    let size = Size::ALL.into_iter().find(|size| size.to_string() == name);
                    self.sizes.push(size.ok_or_else(|| unknown(name))?);
                }
            }
            "--skip" => {
                for part in text()?.split(',') {
                    match part {
                        "tiles" => self.tiles = false,
                        "libraries" => self.libraries = false,
                        "sanitizer" => self.sanitizer = false,
                        _ => return Err(unknown(part)),
                    }
                }
            }
            "--out" => self.out = path()?,
            "--resume" => self.resume = path()?,
            "--minutes" => self.run_limit = seconds(60)?,
            "--host-seconds" => self.host_limit = seconds(1)?,
            "--python" => self.python = path()?,
            "--baseline" => self.baseline = path()?,
            "--write-baseline" => self.new_baseline = path()?,
            _ => return Err(format!("unknown option {option}")),
        }
        Ok(())
    }
}
