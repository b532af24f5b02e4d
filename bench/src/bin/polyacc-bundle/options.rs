//! The command line.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use crate::measure::Device;

pub const USAGE: &str = "\
Runs, checks and times the bundled nests.

usage: run.sh [OPTION]... [NAME]...

  NAME                          run only the nests whose names contain this
  --device auto|cuda|emulator   auto (the default) is the GPU, or else the emulator
  --size small|large            the default is large on a GPU, small on the emulator
  --json FILE                   also write the results there";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    Small,
    Large,
}

impl Size {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Small, Self::Large]
            .into_iter()
            .find(|size| size.to_string() == name)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Small {
            "small"
        } else {
            "large"
        })
    }
}

#[derive(Debug, Default)]
pub struct Options {
    pub device: Option<Device>,
    pub size: Option<Size>,
    pub json: Option<PathBuf>,
    pub filters: Vec<String>,
}

impl Options {
    pub fn parse(arguments: Vec<OsString>) -> Result<Self, String> {
        let mut options = Self::default();
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            let argument = argument.to_string_lossy();
            let mut value = || arguments.next().ok_or(format!("{argument} needs a value"));
            let unknown = |value: OsString| format!("{value:?} is not a value of {argument}");
            match &*argument {
                "--device" => {
                    options.device = match value()? {
                        name if name == "auto" => None,
                        name if name == "cuda" => Some(Device::Cuda),
                        name if name == "emulator" => Some(Device::Emulator),
                        name => return Err(unknown(name)),
                    }
                }
                "--size" => {
                    let name = value()?;
                    options.size =
                        Some(Size::named(&name.to_string_lossy()).ok_or_else(|| unknown(name))?);
                }
                "--json" => options.json = Some(value()?.into()),
                flag if flag.starts_with('-') => return Err(format!("unknown option {flag}")),
                name => options.filters.push(name.to_owned()),
            }
        }
        Ok(options)
    }
}
