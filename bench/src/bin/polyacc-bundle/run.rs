//! A whole run, from the options to the verdict.

use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use polyacc_bench::{LIBRARY_WORKER, Size};

use crate::Result;
use crate::baseline::Baseline;
use crate::bundle::Bundle;
use crate::device::{Case, Device, find_sanitizer};
use crate::library::Libraries;
use crate::measure::Bench;
use crate::options::Options;
use crate::report::Report;
use crate::results::Row;
use crate::table::Table;

/// Says whether everything passed.
pub fn run(options: &Options) -> Result<bool> {
    let deadline = Instant::now() + options.run_limit;
    let baseline = options
        .baseline
        .as_deref()
        .map(Baseline::read)
        .transpose()?;
    let bundle = Bundle::open()?;
    let device = Device::choose(&bundle, options.device)?;
    let cases = cases(&bundle, &device, options)?;
    let mut report = Report::new(&device, options.out.as_deref())?;

    let sanitizes =
        options.sanitizer && device.card.is_some() && cases[0].input.size == Size::Small;
    let sanitizer = sanitizes.then(find_sanitizer).flatten();
    if sanitizes && sanitizer.is_none() {
        report.say("compute-sanitizer: skipped, as it was not found");
    }
    let is_timed = cases.iter().any(|case| device.times(case.input.size));
    let checks_on_cpu = device.card.is_none() && options.python.is_some();
    let libraries = (options.libraries && (is_timed || checks_on_cpu))
        .then(|| start_libraries(&bundle, options, is_timed, &mut report));
    let bench = Bench {
        device: &device,
        options,
        sanitizer,
        libraries: libraries.flatten().map(Mutex::new),
        deadline,
    };
    for cases in cases.chunk_by(|one, other| one.input.size == other.input.size) {
        let size = cases[0].input.size;
        let table = Table::new(&device, size, cases);
        report.print(&format!("\n{}", table.heading(size)));
        bench.measure(cases, |row| {
            report.print(&table.lines(&row));
            report.rows.push(row);
            report.save()
        })?;
    }

    let labels = (cases.iter()).map(|case| Row::new(&case.nest.name, case.input).label());
    let mut passed = report.conclude(&Vec::from_iter(labels));
    if let Some(baseline) = baseline {
        passed &= hold_to(&baseline, &mut report);
    }
    if let Some(path) = options.new_baseline.as_deref().filter(|_| passed) {
        Baseline::of(&report.rows).write(path)?;
        report.say(format_args!("wrote {}", path.display()));
    }
    report.save()?;
    Ok(passed)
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
    // What has a target is the last to be lost when time runs out.
    cases.sort_by_key(|case| (case.input.size, case.input.target.is_none()));
    Ok(cases)
}

fn start_libraries(
    bundle: &Bundle,
    options: &Options,
    is_timed: bool,
    report: &mut Report,
) -> Option<Libraries> {
    let python = options.python.as_deref().unwrap_or(Path::new("python3"));
    let device = if is_timed { "cuda" } else { "cpu" };
    match Libraries::start(python, &bundle.folder.join(LIBRARY_WORKER), device) {
        Ok(libraries) => {
            report.say(format_args!("libraries: {} on {device}", libraries.version));
            report.libraries = Some(libraries.version.clone());
            Some(libraries)
        }
        Err(error) => {
            report.say(format_args!("libraries: skipped: {error}"));
            None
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
