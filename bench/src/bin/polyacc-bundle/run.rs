//! A whole run, from the options to the verdict.

use std::mem;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use polyacc_bench::{LIBRARY_WORKER, NPBENCH, Size};

use crate::baseline::Baseline;
use crate::bundle::Bundle;
use crate::device::{Case, Device};
use crate::library::Libraries;
use crate::measure::Bench;
use crate::options::{DeviceChoice, Options, Part};
use crate::report::Report;
use crate::results::Row;
use crate::sanitizer::Sanitizer;
use crate::table::Table;
use crate::{Result, estimates, npbench};

/// Says whether everything passed.
pub fn run(options: &Options) -> Result<bool> {
    let deadline = Instant::now() + Duration::from_secs(60 * u64::from(options.minutes));
    let baseline = options
        .baseline
        .as_deref()
        .map(Baseline::read)
        .transpose()?;
    let bundle = Bundle::open()?;
    let device = Device::choose(&bundle, options.device)?;
    if bundle.folder.join(NPBENCH).exists() {
        return npbench::run(&device, options, deadline);
    }
    let cases = cases(&bundle, &device, options)?;
    if options.device == DeviceChoice::None {
        return time_the_host(&device, &cases, options);
    }
    let mut report = Report::new(&device, options.out.as_deref())?;
    if let Some(card) = device
        .card
        .as_ref()
        .filter(|card| card.has_a_clock() && options.does(Part::Rates))
    {
        report.calibrate(card)?;
    }
    if let Some(path) = options.resume.as_deref().filter(|path| path.exists()) {
        report.resume(path)?;
    }
    let mut run = Run {
        bench: Bench {
            device: &device,
            options,
            libraries: None,
            deadline,
        },
        report: Mutex::new(report),
        has_tried_libraries: false,
        left: Vec::new(),
    };
    // The most telling things come first: the answers, the speeds that have a target, and races.
    let (small, large): (Vec<_>, Vec<_>) = cases
        .iter()
        .partition(|case| case.input.size == Size::Small);
    let (targeted, others): (Vec<_>, Vec<_>) = large
        .into_iter()
        .partition(|case: &Case| case.input.target.is_some());
    run.measure(&small)?;
    run.measure(&targeted)?;
    if options.does(Part::Sanitizer) && device.card.is_some() {
        run.sanitize(&small)?;
    }
    run.measure(&others)?;

    let mut report = run.report.into_inner().expect("no holder panics");
    let unmeasured = cases
        .iter()
        .filter(|&&case| report.row(case).is_none())
        .count();
    let mut passed = report.conclude(&run.left, report.rows.len() + unmeasured);
    if let Some(baseline) = baseline {
        passed &= hold_to(&baseline, &mut report);
        if options.names.is_empty() && !estimates::conclude(&report.rows).1 {
            report.say("regression: the time model's counts are off in over a tenth of the cases");
            passed = false;
        }
    }
    if let Some(path) = options.write_baseline.as_deref().filter(|_| passed) {
        Baseline::of(&report.rows).write(path)?;
        report.say(format_args!("wrote {}", path.display()));
    }
    report.save()?;
    Ok(passed)
}

/// One case at a time, so that each has the machine's memory to itself.
fn time_the_host(device: &Device, cases: &[Case], options: &Options) -> Result<bool> {
    let (limit, mut rows) = (Duration::from_secs(options.host_seconds.into()), Vec::new());
    for &case in cases {
        let mut row = Row::new(&case.nest.name, case.input);
        match device.run_reference(case, limit) {
            Ok(answer) => row.host_milliseconds = answer.milliseconds.first().copied(),
            Err(error) => eprintln!("{}: {error}", case.label()),
        }
        row.estimates = estimates::compare(case, &row, &device.specification().rates());
        rows.push(row);
    }
    print!("{}", estimates::conclude(&rows).0);
    Ok(rows.iter().all(|row| row.host_milliseconds.is_some()))
}

/// From the small size up. There is at least one.
fn cases<'a>(bundle: &'a Bundle, device: &Device, options: &Options) -> Result<Vec<Case<'a>>> {
    let sizes = match (&options.sizes[..], &device.card) {
        ([], None) => &[Size::Small],
        ([], Some(_)) => &[Size::Small, Size::Large][..],
        (sizes, _) => sizes,
    };
    let nests = bundle.select(&options.names)?;
    let mut cases = Vec::new();
    for size in Size::ALL.into_iter().filter(|size| sizes.contains(size)) {
        cases.extend(
            (nests.iter()).filter_map(|nest| nest.input(size).map(|input| Case { nest, input })),
        );
    }
    if cases.is_empty() {
        return Err("none of those nests has such a size".into());
    }
    Ok(cases)
}

struct Run<'a> {
    bench: Bench<'a>,
    report: Mutex<Report<'a>>,
    has_tried_libraries: bool,
    /// What there was no time for.
    left: Vec<String>,
}

impl<'a> Run<'a> {
    fn report(&self) -> MutexGuard<'_, Report<'a>> {
        self.report.lock().expect("no holder panics")
    }

    /// Prints a table for each size, and fills in the rows that no earlier run has.
    fn measure(&mut self, cases: &[Case]) -> Result<()> {
        for cases in cases.chunk_by(|one, other| one.input.size == other.input.size) {
            let size = cases[0].input.size;
            let (done, to_do): (Vec<_>, Vec<_>) = cases
                .iter()
                .partition(|&&case| self.report().row(case).is_some());
            if !to_do.is_empty() {
                self.start_libraries(size);
            }
            let table = Table::new(self.bench.device, size, cases);
            let earlier = done
                .into_iter()
                .filter_map(|case| Some(table.lines(self.report().row(case)?)));
            let text = format!("\n{}{}", table.heading(size), String::from_iter(earlier));
            self.report().print(&text);
            self.bench.measure(&to_do, |row| {
                let mut report = self.report();
                report.print(&table.lines(&row));
                report.add(row)
            })?;
            let left = to_do
                .iter()
                .filter(|&&case| self.report().row(case).is_none());
            let left = Vec::from_iter(left.map(Case::label));
            self.left.extend(left);
        }
        Ok(())
    }

    fn sanitize(&mut self, cases: &[Case]) -> Result<()> {
        let is_due = |run: &Self, case| {
            (run.report().row(case))
                .is_some_and(|row| row.sanitized.is_none() && row.failure.is_none())
        };
        let due = Vec::from_iter(cases.iter().copied().filter(|&case| is_due(self, case)));
        if !due.is_empty() && self.bench.has_time() {
            self.report().say("");
            let Some(sanitizer) = Sanitizer::find(&self.bench, |line| self.report().say(line))
            else {
                self.left
                    .extend((!self.bench.has_time()).then(|| "compute-sanitizer".into()));
                return Ok(());
            };
            self.report().sanitizer_tools =
                sanitizer.tools.iter().map(|&tool| tool.into()).collect();
            self.bench.sanitize(&sanitizer, &due, |case, finding| {
                let mut report = self.report();
                let verdict = if finding.is_none() { "clean" } else { "FAILED" };
                report.say(format_args!("{verdict:6}  {}", case.nest.name));
                let row = report.row(case).expect("it is due");
                (row.sanitized, row.failure) = (Some(finding.is_none()), finding);
                report.save()
            })?;
        }
        if due.iter().any(|&case| is_due(self, case)) {
            self.left
                .push("the rest of compute-sanitizer's cases".into());
        }
        Ok(())
    }

    /// Only when a table needs them, since importing PyTorch takes seconds.
    fn start_libraries(&mut self, size: Size) {
        let Bench {
            device, options, ..
        } = self.bench;
        let is_timed = device.times(size);
        let checks_on_cpu = device.card.is_none() && options.python.is_some();
        let is_wanted =
            options.does(Part::Libraries) && (is_timed || checks_on_cpu) && self.bench.has_time();
        if !is_wanted || mem::replace(&mut self.has_tried_libraries, true) {
            return;
        }
        let python = options.python.as_deref().unwrap_or(Path::new("python3"));
        let script = device.bundle.folder.join(LIBRARY_WORKER);
        let place = if is_timed { "cuda" } else { "cpu" };
        match Libraries::start(
            python,
            &script,
            place,
            device.is_exclusive(),
            self.bench.limit(),
        ) {
            Ok(libraries) => {
                self.report().say(format_args!(
                    "\nlibraries: {} on {place}",
                    libraries.version
                ));
                self.report().libraries = Some(libraries.version.clone());
                self.bench.libraries = Some(Mutex::new(libraries));
            }
            Err(error) => self
                .report()
                .say(format_args!("\nlibraries: skipped: {error}")),
        }
    }
}

fn hold_to(baseline: &Baseline, report: &mut Report) -> bool {
    let comparison = baseline.compare(&Baseline::of(&report.rows));
    if !comparison.skipped.is_empty() {
        let nests = comparison.skipped.join(", ");
        report.say(format_args!("skipped, though in the baseline: {nests}"));
    }
    for regression in &comparison.regressions {
        report.say(format_args!("regression: {regression}"));
    }
    let (worse, better) = (comparison.regressions.len(), comparison.improvements);
    report.say(format_args!(
        "against the baseline: {worse} worse, {better} better"
    ));
    worse == 0
}
