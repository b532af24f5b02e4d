//! The table of one size, a row at a time, so that a long run shows its progress.

use polyacc_bench::Size;
use polyacc_launcher::Counters;

use crate::device::{Case, Device};
use crate::results::{Measurement, Row, Witness, traffic};

/// A heading, and the cell under it, if the row has one. A variant's line has only some.
type Column = (&'static str, Cell);

#[derive(Clone, Copy)]
enum Cell {
    OfRow(fn(&Row) -> Option<String>),
    OfEach(fn(&Row, &Measurement) -> Option<String>),
    Counter(fn(&Counters) -> u64),
}

use Cell::{Counter, OfEach, OfRow};

#[rustfmt::skip]
const COMMON: [Column; 3] = [
    ("check", OfRow(|row| Some(verdict(row).into()))),
    ("error", OfRow(|row| Some(format!("{:.1e}", row.largest_error?)))),
    ("launches", OfEach(|_, run| Some(run.launches.to_string()))),
];

#[rustfmt::skip]
const TIMES: [Column; 7] = [
    ("kernels ms", OfEach(|_, run| Some(format!("{:.4}", run.kernels?.median)))),
    ("spread ms", OfEach(|_, run| Some(format!("{:.4}", run.kernels?.spread)))),
    ("call ms", OfEach(|_, run| Some(format!("{:.2}", run.call?.median)))),
    ("GB/s", OfEach(|row, run| rate(row.floors?.bytes, run))),
    ("GFLOP/s", OfEach(|row, run| rate(row.floors?.flops, run))),
    ("host ms", OfRow(|row| Some(format!("{:.1}", row.host_milliseconds?)))),
    ("library ms", OfRow(|row| Some(format!("{:.4}", row.library_time()?.median)))),
];

#[rustfmt::skip]
const COUNTERS: [Column; 10] = [
    ("traffic B", Counter(traffic)),
    ("floor B", OfRow(|row| Some(row.floors?.bytes.to_string()))),
    ("ratio", OfRow(|row| Some(format!("{:.2}", row.traffic_over_floor()?)))),
    ("flops", Counter(|counters| counters.flops)),
    ("floor", OfRow(|row| Some(row.floors?.flops.to_string()))),
    ("ratio", OfRow(|row| Some(format!("{:.2}", row.flops_over_floor()?)))),
    ("mma flops", Counter(|counters| counters.mma_flops)),
    ("instructions", Counter(|counters| counters.instructions)),
    ("span", Counter(|counters| counters.span)),
    ("wavefronts", Counter(|counters| counters.shared_wavefronts)),
];

const LEAST_WIDTH: usize = 9;

fn verdict(row: &Row) -> &'static str {
    match (&row.failure, row.checked_against) {
        (Some(_), _) => "FAILED",
        (None, Some(Witness::Host)) => "host",
        (None, Some(Witness::Library)) => "library",
        (None, None) => "unchecked",
    }
}

/// Billions of `count` a second.
fn rate(count: i64, run: &Measurement) -> Option<String> {
    let rate = run.kernels?.gigabytes_per_second(count as f64);
    (count > 0).then(|| format!("{rate:.1}"))
}

pub struct Table {
    name_width: usize,
    columns: Vec<Column>,
}

impl Table {
    pub fn new(device: &Device, size: Size, cases: &[Case]) -> Self {
        let own = match device.card {
            None => &COUNTERS[..],
            Some(_) if size == Size::Small => &[][..],
            Some(_) => &TIMES[..],
        };
        let widths = cases.iter().map(|case| case.nest.name.chars().count());
        Self {
            name_width: widths.fold(size.to_string().len().max(LEAST_WIDTH), usize::max),
            columns: [&COMMON, own].concat(),
        }
    }

    pub fn heading(&self, size: Size) -> String {
        self.line(&size.to_string(), |(heading, _)| heading.into(), "sizes")
    }

    /// The row's line, and one for each variant.
    pub fn lines(&self, row: &Row) -> String {
        let cell = |cell: Cell, run: Option<&Measurement>| {
            let text = match cell {
                OfRow(text) => text(row),
                OfEach(text) => run.and_then(|run| text(row, run)),
                Counter(count) => {
                    run.and_then(|run| Some(count(run.counters.as_ref()?).to_string()))
                }
            };
            text.unwrap_or("-".into())
        };
        // The rest of the description, on the arrays' values, is left to the JSON.
        let mut words = String::from_iter(row.input.split_inclusive(')').take(1));
        if let Some(library) = &row.library {
            words += &format!("; {}", library.name);
        }
        let first = self.line(&row.nest, |(_, of)| cell(of, row.polyacc.as_ref()), &words);
        let variants = row.variants.iter().map(|variant| {
            let own = |(_, of)| match of {
                OfRow(_) => String::new(),
                _ => cell(of, Some(&variant.measurement)),
            };
            self.line(&format!("  {}", variant.tile), own, "")
        });
        first + &String::from_iter(variants)
    }

    fn line(&self, name: &str, cell: impl Fn(Column) -> String, words: &str) -> String {
        let cells = (self.columns.iter())
            .map(|&column| format!(" {:>1$}", cell(column), column.0.len().max(LEAST_WIDTH)));
        let line = format!(
            "{name:0$}{1}  {words}",
            self.name_width,
            String::from_iter(cells)
        );
        format!("{}\n", line.trim_end())
    }
}
