//! The time model's estimates, beside what a run has counted or timed.

use std::collections::BTreeMap;
use std::fmt::Write;

use polyacc_cost::{Figures, Rates, saving};
use serde::{Deserialize, Serialize};

use crate::device::Case;
use crate::results::{Measurement, Row, traffic};

/// The share of cases in which a counted figure must be close.
const NEEDED: f64 = 0.9;
/// How much slower than the host an offloaded call may be.
const LOSS: f64 = 1.05;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    Launches,
    CopiedBytes,
    Flops,
    TrafficBytes,
    KernelMs,
    CallMs,
    HostMs,
}

impl Figure {
    /// Its heading, and the least and greatest ratio of estimate to measurement that is close.
    fn describe(self) -> (&'static str, [f64; 2]) {
        match self {
            Self::Launches => ("launches", [0.9, 1.1]),
            Self::CopiedBytes => ("copied bytes", [0.9, 1.1]),
            Self::Flops => ("flops", [0.9, 1.1]),
            Self::TrafficBytes => ("traffic bytes", [0.7, 1.3]),
            Self::KernelMs => ("kernel ms", [0.7, 1.3]),
            Self::CallMs => ("call ms", [0.7, 1.3]),
            Self::HostMs => ("host ms", [1.0 / 3.0, 3.0]),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub figure: Figure,
    /// For a kernel, its name and what the model says bounds it.
    pub of: String,
    pub estimate: f64,
    pub measured: f64,
}

impl Comparison {
    fn is_close(&self) -> bool {
        let (_, [least, most]) = self.figure.describe();
        (least * self.measured..=most * self.measured).contains(&self.estimate)
    }
}

/// Those of `case` that the model has an estimate for, and `row` a measurement.
pub fn compare(case: Case, row: &Row, rates: &Rates) -> Vec<Comparison> {
    let evaluate = |own: &polyacc_bench::Formulas| {
        let sizes = own.sizes.get(&case.input.size)?;
        Some(Figures::evaluate(
            &own.words,
            own.kernels.len(),
            sizes,
            rates,
        ))
    };
    let all = Option::<Vec<_>>::from_iter(case.nest.formulas.iter().map(evaluate));
    let Some(all) = all.filter(|all| !all.is_empty()) else {
        return Vec::new();
    };
    let sum = |figure: fn(&Figures<f64>) -> f64| all.iter().map(figure).sum::<f64>();
    let run = row.polyacc.as_ref();
    let counted = |count: fn(&Measurement) -> Option<u64>| {
        Some(count(run.filter(|run| run.counters.is_some())?)? as f64)
    };
    #[rustfmt::skip]
    let mut pairs = Vec::from([
        (Figure::Launches, sum(|own| own.total(|own| &own.launches)), counted(|run| Some(run.launches))),
        (Figure::CopiedBytes, sum(|own| own.bytes.iter().sum()), counted(|run| Some(run.copied_bytes))),
        (Figure::Flops, sum(|own| own.total(|own| &own.flops)), counted(|run| Some(run.counters?.flops))),
        (Figure::TrafficBytes, sum(|own| own.total(|own| &own.traffic)), counted(|run| Some(traffic(&run.counters?)))),
        (Figure::CallMs, 1e3 * sum(Figures::device), row.call().map(|time| time.median)),
        (Figure::HostMs, 1e3 * sum(|own| own.host), row.host_milliseconds),
    ].map(|(figure, estimate, measured)| (figure, String::new(), estimate, measured)));
    // SCoPs may share a kernel.
    let mut kernels = Vec::<(&String, _, f64)>::new();
    for (formulas, figures) in case.nest.formulas.iter().zip(&all) {
        for (name, own) in formulas.kernels.iter().zip(&figures.kernels) {
            match kernels.iter_mut().find(|(known, ..)| *known == name) {
                Some((.., seconds)) => *seconds += own.seconds,
                None => kernels.push((name, own.bound(), own.seconds)),
            }
        }
    }
    for (name, bound, seconds) in kernels {
        let measured = run.and_then(|run| run.kernel_milliseconds.get(name).copied());
        pairs.push((
            Figure::KernelMs,
            format!("{name}, bound by {bound}"),
            1e3 * seconds,
            measured,
        ));
    }
    let known = |(figure, of, estimate, measured): (_, _, _, Option<f64>)| {
        Some(Comparison {
            figure,
            of,
            estimate,
            measured: measured?,
        })
    };
    pairs.into_iter().filter_map(known).collect()
}

/// Whether the model would offload the call, and it was slower than the host's.
fn is_a_loss(row: &Row) -> Option<bool> {
    let find = |figure| row.estimates.iter().find(|own| own.figure == figure);
    let (host, call) = (find(Figure::HostMs)?, find(Figure::CallMs)?);
    Some(saving(host.estimate, call.estimate) > 0.0 && call.measured > LOSS * host.measured)
}

/// A table of every time and of each count that is off, and whether enough counts are close.
pub fn conclude(rows: &[Row]) -> (String, bool) {
    let mut by_figure = BTreeMap::<_, Vec<_>>::new();
    for row in rows {
        for own in &row.estimates {
            by_figure
                .entry(own.figure)
                .or_default()
                .push((row.label(), own));
        }
    }
    let (mut text, mut passed) = (String::new(), true);
    for (figure, all) in by_figure {
        let ((heading, [least, most]), is_time) = (figure.describe(), figure >= Figure::KernelMs);
        let close = all.iter().filter(|(_, own)| own.is_close()).count();
        let count = all.len();
        let _ = writeln!(
            text,
            "{heading}: {close} of {count} estimates are {least:.2} to {most:.2} times the measurement"
        );
        passed &= is_time || close as f64 >= NEEDED * count as f64;
        for (label, own) in all.iter().filter(|(_, own)| is_time || !own.is_close()) {
            let Comparison {
                of,
                estimate,
                measured,
                ..
            } = own;
            let (digits, ratio) = (if is_time { 4 } else { 0 }, estimate / measured);
            let line = format!(
                "  {label:28} estimate {estimate:12.digits$}  measured {measured:12.digits$}  ratio {ratio:5.2}  {of}"
            );
            let _ = writeln!(text, "{}", line.trim_end());
        }
    }
    for row in rows.iter().filter(|row| is_a_loss(row) == Some(true)) {
        let _ = writeln!(
            text,
            "{}: the model offloads it, at a LOSS of over 5%",
            row.label()
        );
    }
    (text, passed)
}
