//! A case file: a function `@kernel`, under comments that say how to compile and call it.
//!
//! ```text
//! // settings: arch=sm_90 fp=reorder warps=7
//! // buffer: f32 561 -3..3
//! // call: index=33 f32=-2 b0+0:0:33,17:17,1
//! ```
//!
//! A memref argument is `bBUFFER+START:OFFSET:SIZES:STRIDES`, all in elements.

use std::error::Error;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use polyacc_lowering::{Arch, FloatMode};

use crate::element::Element;

#[derive(Clone, Debug)]
pub struct Case {
    pub settings: Settings,
    pub buffers: Vec<Buffer>,
    /// Each call gets fresh buffers.
    pub calls: Vec<Vec<Argument>>,
    pub code: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub arch: Arch,
    pub fp: FloatMode,
    /// Further options of the compiler, each as `NAME=VALUE`.
    pub options: Vec<String>,
    pub isl_budget: Option<u64>,
    /// The seed of the emulator's order of warps.
    pub warps: Option<u64>,
    /// Whether ptxas must accept the PTX too. The emulator has no use for its output.
    pub assembles: bool,
    /// The card's memory, if it is to run out.
    pub memory_mib: Option<u64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            arch: Arch::new(90).expect("sm_90 is supported"),
            fp: FloatMode::Reorder,
            options: Vec::new(),
            isl_budget: None,
            warps: None,
            assembles: false,
            memory_mib: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub element: Element,
    pub length: usize,
    /// The whole numbers that it holds; without them, fractions between -1 and 1.
    pub values: Option<RangeInclusive<i64>>,
}

#[derive(Clone, Debug)]
pub enum Argument {
    Scalar(Element, i64),
    Memref(View),
}

#[derive(Clone, Debug)]
pub struct View {
    pub buffer: usize,
    /// Where the descriptor's pointers point.
    pub start: i64,
    pub offset: i64,
    pub sizes: Vec<i64>,
    pub strides: Vec<i64>,
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Settings {
            arch,
            fp,
            options,
            isl_budget,
            warps,
            assembles,
            memory_mib,
        } = &self.settings;
        let optional = [
            (!options.is_empty()).then(|| format!(" {}", options.join(" "))),
            isl_budget.map(|budget| format!(" isl-budget={budget}")),
            warps.map(|seed| format!(" warps={seed}")),
            assembles.then(|| " ptxas=true".into()),
            memory_mib.map(|mib| format!(" card-mib={mib}")),
        ];
        writeln!(
            f,
            "// settings: arch={arch} fp={fp}{}",
            joined(optional.into_iter().flatten(), "")
        )?;
        for Buffer {
            element,
            length,
            values,
        } in &self.buffers
        {
            let range = |range: &RangeInclusive<i64>| format!("{}..{}", range.start(), range.end());
            let values = values.as_ref().map_or("fractions".into(), range);
            writeln!(f, "// buffer: {element} {length} {values}")?;
        }
        for call in &self.calls {
            writeln!(f, "// call: {}", joined(call, " "))?;
        }
        f.write_str(&self.code)
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Scalar(element, value) => write!(f, "{element}={value}"),
            Self::Memref(View {
                buffer,
                start,
                offset,
                sizes,
                strides,
            }) => {
                let (sizes, strides) = (joined(sizes, ","), joined(strides, ","));
                write!(f, "b{buffer}+{start}:{offset}:{sizes}:{strides}")
            }
        }
    }
}

type Parsed<T> = Result<T, Box<dyn Error + Send + Sync>>;

impl FromStr for Case {
    type Err = String;

    /// The code keeps the comments, so that diagnostics give the file's lines.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut case = Self {
            settings: Settings::default(),
            buffers: Vec::new(),
            calls: Vec::new(),
            code: text.into(),
        };
        for line in text.lines() {
            case.read_line(line)
                .map_err(|error| format!("`{line}`: {error}"))?;
        }
        if case.calls.is_empty() {
            return Err("there is no `// call:` line".into());
        }
        Ok(case)
    }
}

impl Case {
    fn read_line(&mut self, line: &str) -> Parsed<()> {
        match Vec::from_iter(line.split_whitespace())[..] {
            ["//", "settings:", ref settings @ ..] => {
                settings
                    .iter()
                    .try_for_each(|setting| self.settings.read(setting))?;
            }
            ["//", "buffer:", element, length, values] => self.buffers.push(Buffer {
                element: element.parse()?,
                length: length.parse()?,
                values: match values.split_once("..") {
                    Some((low, high)) => Some(low.parse()?..=high.parse()?),
                    None if values == "fractions" => None,
                    None => return Err("expected LOW..HIGH or `fractions`".into()),
                },
            }),
            ["//", "call:", ref arguments @ ..] => {
                let arguments = arguments.iter().map(|text| read_argument(text));
                self.calls.push(arguments.collect::<Parsed<_>>()?);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Settings {
    pub fn is_for_cpu(&self) -> bool {
        self.options.iter().any(|option| option == "target=cpu")
    }

    /// Whether the CPU target's code may run, if only in place of the device.
    pub fn has_cpu_code(&self) -> bool {
        self.is_for_cpu() || self.options.iter().any(|option| option == "fallback=cpu")
    }

    fn read(&mut self, setting: &str) -> Parsed<()> {
        match setting.split_once('=') {
            Some(("arch", value)) => self.arch = value.parse()?,
            Some(("fp", value)) => self.fp = value.parse()?,

            Some(("isl-budget", value)) => self.isl_budget = Some(value.parse()?),
            Some(("warps", value)) => self.warps = Some(value.parse()?),
            Some(("card-mib", value)) => self.memory_mib = Some(value.parse()?),
            Some(("ptxas", value)) => self.assembles = value.parse()?,
            Some(_) => self.options.push(setting.into()),
            None => return Err(format!("`{setting}` is no setting").into()),
        }
        Ok(())
    }
}

fn read_argument(text: &str) -> Parsed<Argument> {
    if let Some((element, value)) = text.split_once('=') {
        return Ok(Argument::Scalar(element.parse()?, value.parse()?));
    }
    let [buffer, start, offset, sizes, strides] = Vec::from_iter(text.split(['+', ':']))[..] else {
        return Err(format!("`{text}` is no argument").into());
    };
    let list = |text: &str| {
        text.split_terminator(',')
            .map(str::parse)
            .collect::<Result<_, _>>()
    };
    Ok(Argument::Memref(View {
        buffer: buffer.trim_start_matches('b').parse()?,
        start: start.parse()?,
        offset: offset.parse()?,
        sizes: list(sizes)?,
        strides: list(strides)?,
    }))
}
