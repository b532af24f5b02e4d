//! The JSON report that `POLYACC_REPORT` asks for, written when the process exits.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::fmt::{self, Write};
use std::fs;
use std::sync::{Mutex, MutexGuard};

use crate::driver::Launch;
use crate::fork::Owner;
use crate::program::Program;
use crate::settings::SETTINGS;
use crate::stopwatch::Activity;
use crate::transfer::Direction;
use crate::{lock, problem};

#[derive(Clone, Copy, Default)]
struct KernelUsage {
    launches: u64,
    max_blocks: u64,
    max_threads: u64,
    milliseconds: f64,
    /// The part of `launches` that graphs made.
    graph_launches: u64,
    /// The part of `milliseconds` that is a share of a graph's time, not a measurement of its own.
    apportioned_milliseconds: f64,
}

impl KernelUsage {
    fn add(&mut self, more: Self) {
        self.launches += more.launches;
        self.max_blocks = self.max_blocks.max(more.max_blocks);
        self.max_threads = self.max_threads.max(more.max_threads);
        self.milliseconds += more.milliseconds;
        self.graph_launches += more.graph_launches;
        self.apportioned_milliseconds += more.apportioned_milliseconds;
    }
}

/// What one session did. Gathered apart from the report, so that launches take no lock.
#[derive(Default)]
pub(crate) struct Usage {
    bytes_to_device: usize,
    bytes_to_host: usize,
    kernels: BTreeMap<usize, KernelUsage>,
}

impl Usage {
    pub fn add_copy(&mut self, direction: Direction, bytes: usize) {
        match direction {
            Direction::ToDevice => self.bytes_to_device += bytes,
            Direction::ToHost => self.bytes_to_host += bytes,
        }
    }

    pub fn add_launch(&mut self, kernel: usize, launch: Launch<'_>, is_in_graph: bool) {
        self.kernels.entry(kernel).or_default().add(KernelUsage {
            launches: 1,
            max_blocks: launch.blocks.into(),
            max_threads: u64::from(launch.blocks) * u64::from(launch.threads),
            graph_launches: is_in_graph.into(),
            ..KernelUsage::default()
        });
    }

    pub fn add_time(&mut self, activity: &Activity, milliseconds: f64) {
        match activity {
            Activity::Other => {}
            Activity::Kernel(kernel) => {
                self.kernels.entry(*kernel).or_default().milliseconds += milliseconds
            }
            Activity::Mixed(launches) => {
                let each = milliseconds / f64::from(launches.values().sum::<u32>());
                for (&kernel, &count) in launches {
                    let usage = self.kernels.entry(kernel).or_default();
                    usage.milliseconds += each * f64::from(count);
                    usage.apportioned_milliseconds += each * f64::from(count);
                }
            }
        }
    }
}

struct Report {
    /// Whether it will be written at exit.
    is_due: bool,
    device: Option<String>,
    bytes_to_device: usize,
    bytes_to_host: usize,
    host_fallbacks: Vec<String>,
    kernels: Vec<(String, KernelUsage)>,
    /// The kernel time of each session that reached the device, in order of closing.
    session_milliseconds: Vec<f64>,
}

static REPORT: Mutex<Report> = Mutex::new(Report {
    is_due: false,
    device: None,
    bytes_to_device: 0,
    bytes_to_host: 0,
    host_fallbacks: Vec::new(),
    kernels: Vec::new(),
    session_milliseconds: Vec::new(),
});

pub(crate) fn is_wanted() -> bool {
    static OWNER: Owner = Owner::nobody();
    // A forked child must not overwrite its parent's report.
    SETTINGS.report.is_some() && OWNER.is_this_process()
}

pub(crate) fn add_fallback(reason: String) {
    report().host_fallbacks.push(reason);
}

/// Counts a run of a SCoP's code for the CPU as one launch.
pub(crate) fn add_cpu_run(name: &str) {
    let once = KernelUsage {
        launches: 1,
        ..KernelUsage::default()
    };
    report().add_kernel(name, once);
}

impl Report {
    fn add_kernel(&mut self, name: &str, more: KernelUsage) {
        match self.kernels.iter_mut().find(|(known, _)| known == name) {
            Some((_, sum)) => sum.add(more),
            None => self.kernels.push((name.to_owned(), more)),
        }
    }
}

/// `usage` is that of a session, or else of the copies between two.
pub(crate) fn add_usage(device: &str, program: Program, usage: &Usage, is_session: bool) {
    let mut report = report();
    report.device.get_or_insert_with(|| device.to_owned());
    report.bytes_to_device += usage.bytes_to_device;
    report.bytes_to_host += usage.bytes_to_host;
    let total = usage
        .kernels
        .values()
        .fold(0.0, |sum, kernel| sum + kernel.milliseconds);
    report
        .session_milliseconds
        .extend(is_session.then_some(total));
    for (&kernel, &more) in &usage.kernels {
        report.add_kernel(&program.kernel_name(kernel).to_string_lossy(), more);
    }
}

fn report() -> MutexGuard<'static, Report> {
    // SAFETY: the signature is that of stdlib.h. glibc also runs the handler when the library
    // that registered it is unloaded, so it never dangles.
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
    }
    let mut report = lock(&REPORT);
    report.is_due = report.is_due || atexit(write) == 0;
    report
}

extern "C" fn write() {
    if let Some(path) = &SETTINGS.report
        && is_wanted()
        && let Err(error) = fs::write(path, lock(&REPORT).to_string())
    {
        problem::print(format_args!(
            "polyacc: warning: cannot write {}: {error}",
            path.display()
        ));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels = self.kernels.iter().map(|(name, usage)| {
            let KernelUsage {
                launches,
                max_blocks,
                max_threads,
                milliseconds,
                graph_launches,
                apportioned_milliseconds,
            } = usage;
            format!(
                "{{ \"name\": {}, \"launches\": {launches}, \"max_blocks\": {max_blocks}, \
                 \"max_threads\": {max_threads}, \"milliseconds\": {milliseconds:.6}, \
                 \"graph_launches\": {graph_launches}, \
                 \"apportioned_milliseconds\": {apportioned_milliseconds:.6} }}",
                Quoted(name)
            )
        });
        let sessions = self
            .session_milliseconds
            .iter()
            .map(|time| format!("{time:.6}"));
        writeln!(out, "{{\n  \"schema\": 1,")?;
        writeln!(
            out,
            "  \"device\": {},",
            Quoted(self.device.as_deref().unwrap_or("none"))
        )?;
        writeln!(out, "  \"bytes_to_device\": {},", self.bytes_to_device)?;
        writeln!(out, "  \"bytes_to_host\": {},", self.bytes_to_host)?;
        writeln!(
            out,
            "  \"host_fallbacks\": {},",
            array(self.host_fallbacks.iter().map(|text| Quoted(text)))
        )?;
        writeln!(out, "  \"kernels\": {},", array(kernels))?;
        writeln!(out, "  \"session_milliseconds\": {}\n}}", array(sessions))
    }
}

fn array(items: impl Iterator<Item = impl fmt::Display>) -> String {
    let lines: Vec<_> = items.map(|item| format!("\n    {item}")).collect();
    if lines.is_empty() {
        "[]".into()
    } else {
        format!("[{}\n  ]", lines.join(","))
    }
}

/// A JSON string.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '"' | '\\' => write!(out, "\\{character}")?,
                ..' ' => write!(out, "\\u{:04x}", u32::from(character))?,
                _ => out.write_char(character)?,
            }
        }
        out.write_char('"')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_of_a_mixed_graph_is_shared_out_and_marked() {
        let mut usage = Usage::default();
        usage.add_time(&Activity::Kernel(0), 1.0);
        usage.add_time(&Activity::Mixed([(0, 30), (1, 10)].into()), 20.0);
        let times = usage
            .kernels
            .values()
            .map(|kernel| (kernel.milliseconds, kernel.apportioned_milliseconds));
        assert_eq!(Vec::from_iter(times), [(16.0, 15.0), (5.0, 5.0)]);
    }

    #[test]
    fn names_stay_data() {
        assert_eq!(Quoted("a\"b\\c\né").to_string(), r#""a\"b\\c\u000aé""#);
    }
}
