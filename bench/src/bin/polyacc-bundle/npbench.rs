//! NPBench's kernels under `@polyacc.jit`, beside CuPy's versions.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use polyacc_bench::{EMULATOR, NPBENCH, NPBENCH_PACKAGE, NPBENCH_SCRIPT, Size};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::device::Device;
use crate::options::{DeviceChoice, Options};
use crate::report::Report;
use crate::{Result, process};

/// For the geometric mean of CuPy's time over polyacc's.
const TARGET: f64 = 3.0;
const LIMIT: Duration = Duration::from_secs(120);
/// How long after the deadline a kernel in progress may take.
const GRACE: Duration = Duration::from_secs(30);

/// One kernel at one of NPBench's presets.
#[derive(Serialize, Deserialize)]
pub struct Kernel {
    name: String,
    preset: String,
    /// The script's record: times in seconds, or why it was `refused` or `failed`.
    #[serde(flatten)]
    found: Map<String, Value>,
}

impl Kernel {
    fn number(&self, field: &str) -> Option<f64> {
        self.found.get(field)?.as_f64()
    }

    fn speedup(&self) -> Option<f64> {
        Some(self.number("cupy")? / self.number("polyacc")?)
    }

    fn line(&self) -> String {
        let cell = |number: Option<f64>| number.map_or("-".into(), |it| format!("{it:.3}"));
        let milliseconds = |field| cell(self.number(field).map(|seconds| 1e3 * seconds));
        let mut problems = ["refused", "failed"].into_iter();
        match problems.find_map(|what| Some((what, self.found.get(what)?.as_str()?))) {
            Some((what, why)) => format!("{:26}{what}: {why}", self.name),
            None => format!(
                "{:26}{:>12}{:>12}{:>12}{:>10}",
                self.name,
                cell(self.number("first call")),
                milliseconds("polyacc"),
                milliseconds("cupy"),
                cell(self.speedup())
            ),
        }
    }
}

/// Says whether there was time for every kernel, some ran, and none failed.
pub fn run(device: &Device, options: &Options, deadline: Instant) -> Result<bool> {
    let has_baseline = options.baseline.is_some() || options.write_baseline.is_some();
    if has_baseline || options.device == DeviceChoice::None {
        return Err(
            "baselines and --device none are for nests, and this bundle has NPBench".into(),
        );
    }
    let folder = &device.bundle.folder;
    let names = select(&folder.join(NPBENCH), &options.names)?;
    let mut report = Report::new(device, options.out.as_deref())?;
    if let Some(path) = options.resume.as_deref().filter(|path| path.exists()) {
        report.resume(path)?;
    }
    // The emulator's times mean nothing, so it only checks.
    let has_card = device.card.is_some();
    let site = tempfile::tempdir()?;
    let python = || {
        let mut python = Command::new(options.python.as_deref().unwrap_or(Path::new("python3")));
        python.env("PYTHONPATH", site.path());
        python.env("POLYACC_CACHE_DIR", site.path().join("cache"));
        python.env("POLYACC_REQUIRE_GPU", "1");
        python.envs((!has_card).then(|| ("POLYACC_DRIVER", folder.join(EMULATOR))));
        python
    };
    let mut unpack = python();
    unpack.args(["-m", "tarfile", "--extract"]);
    unpack.arg(folder.join(NPBENCH_PACKAGE)).arg(site.path());
    let import = |module: &str| {
        process::run(python().arg("-c").arg(format!("import {module}")), LIMIT)
            .map_err(|error| format!("Python cannot import {module}: {error}"))
    };
    let ready = import(if has_card { "cupy" } else { "numpy" })
        .and_then(|_| process::run(&mut unpack, LIMIT).map_err(|error| error.to_string()))
        .and_then(|_| import("polyacc"));
    if let Err(reason) = ready {
        report.say(format_args!("NPBench: skipped: {reason}"));
        return report.save().map(|()| false);
    }

    let measure = |name: &str, preset: &str| {
        let mut script = python();
        script.args([NPBENCH_SCRIPT, NPBENCH].map(|part| folder.join(part)));
        // With this the script starts no process that would outlive a limit.
        script.args(["--child", name, "--preset", preset]);
        match has_card {
            true => script.arg("--against=cupy"),
            false => script.args(["--against=", "--min-compute=0"]),
        };
        let limit = LIMIT.min(deadline.saturating_duration_since(Instant::now()) + GRACE);
        let found = process::run(&mut script, limit).and_then(|said| {
            let record = said.lines().rev().find_map(|line| line.parse().ok());
            record.ok_or("the script printed no record".into())
        });
        match found {
            Err(error) if error.is::<process::TooSlow>() && limit < LIMIT => None,
            Err(error) => Some(Map::from_iter([(
                "failed".into(),
                error.to_string().into(),
            )])),
            Ok(found) => Some(found),
        }
    };
    let mut passed = true;
    let sizes = match (&options.sizes[..], has_card) {
        ([], true) => &[Size::Large],
        ([], false) => &[Size::Small],
        (sizes, _) => sizes,
    };
    for size in sizes {
        let preset = match size {
            Size::Small => "S",
            Size::Large => "M",
            Size::ExtraLarge => "L",
        };
        report.say(format_args!(
            "\n{:26}first call s  polyacc ms     CuPy ms   speedup",
            format!("NPBench, preset {preset}")
        ));
        for name in &names {
            let is_it = |kernel: &Kernel| kernel.name == *name && kernel.preset == preset;
            if !report.npbench.iter().any(is_it) && Instant::now() < deadline {
                report
                    .npbench
                    .extend(measure(name, preset).map(|found| Kernel {
                        name: name.clone(),
                        preset: preset.into(),
                        found,
                    }));
            }
            if let Some(kernel) = report.npbench.iter().find(|kernel| is_it(kernel)) {
                report.say(kernel.line());
                report.save()?;
            }
        }
        let is_asked = |kernel: &&Kernel| kernel.preset == preset && names.contains(&kernel.name);
        let kernels = Vec::from_iter(report.npbench.iter().filter(is_asked));
        let (summary, is_sound) = conclude(&kernels, names.len(), has_card);
        report.say(summary);
        passed &= is_sound;
    }
    report.save().map(|()| passed)
}

fn conclude(kernels: &[&Kernel], asked: usize, has_card: bool) -> (String, bool) {
    let count = |field| (kernels.iter().filter(|it| it.found.contains_key(field))).count();
    let (right, failed) = (count("first call"), count("failed"));
    let mut text = format!("\n{right} of {asked} kernels run and are right, and {failed} failed");
    let ratios = Vec::from_iter(kernels.iter().filter_map(|kernel| kernel.speedup()));
    if !ratios.is_empty() {
        let timed = ratios.len();
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / timed as f64).exp();
        let verdict = if mean >= TARGET { "met" } else { "missed" };
        text += &format!("\nthe geometric mean of {timed} is {mean:.2} times CuPy's speed");
        text += &format!("; the target of {TARGET} is {verdict}");
    } else if !has_card {
        text += "\nthe times beside CuPy's are skipped: they need a GPU";
    }
    if kernels.len() < asked {
        text += "\nout of time; to go on, run again with --resume and this run's results.json";
    }
    (text, right > 0 && failed == 0 && kernels.len() == asked)
}

/// The kernels that are named, or else all.
fn select(checkout: &Path, names: &[String]) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for entry in fs::read_dir(checkout.join("bench_info"))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        all.extend(name.strip_suffix(".json").map(str::to_owned));
    }
    if let Some(name) = names.iter().find(|name| !all.contains(name)) {
        return Err(format!("NPBench has no kernel called `{name}`").into());
    }
    all.retain(|name| names.is_empty() || names.contains(name));
    all.sort();
    Ok(all)
}
