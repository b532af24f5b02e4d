//! The table, a line at a time, so that a long run shows its progress.

use std::path::PathBuf;

use crate::measure::{Device, Row};
use crate::name_of;

/// A heading, and the cell under it, if the row has one.
type Column = (&'static str, fn(&Row) -> Option<String>);

const COMMON: [Column; 3] = [
    ("check", |row| {
        Some(
            if row.failure.is_some() {
                "FAILED"
            } else {
                "ok"
            }
            .into(),
        )
    }),
    ("error", |row| Some(format!("{:.1e}", row.largest_error?))),
    ("launches", |row| Some(row.launches?.to_string())),
];

const GPU: [Column; 5] = [
    ("sanitizer", |row| {
        Some(if row.sanitized? { "clean" } else { "FAILED" }.into())
    }),
    ("kernels ms", |row| {
        Some(format!("{:.3}", row.times.as_ref()?.kernels))
    }),
    ("spread ms", |row| {
        Some(format!("{:.3}", row.times.as_ref()?.kernels_spread))
    }),
    ("call ms", |row| {
        Some(format!("{:.2}", row.times.as_ref()?.call))
    }),
    ("host ms", |row| {
        Some(format!("{:.1}", row.times.as_ref()?.host))
    }),
];

const EMULATOR: [Column; 6] = [
    ("instructions", |row| {
        Some(row.counters.as_ref()?.instructions.to_string())
    }),
    ("span", |row| Some(row.counters.as_ref()?.span.to_string())),
    ("flops", |row| {
        Some(row.counters.as_ref()?.flops.to_string())
    }),
    ("global sectors", |row| {
        Some(row.counters.as_ref()?.global_sectors.to_string())
    }),
    ("shared requests", |row| {
        Some(row.counters.as_ref()?.shared_requests.to_string())
    }),
    ("wavefronts", |row| {
        Some(row.counters.as_ref()?.shared_wavefronts.to_string())
    }),
];

const LEAST_WIDTH: usize = 8;

pub struct Table {
    name_width: usize,
    columns: Vec<Column>,
}

impl Table {
    pub fn new(device: Device, nests: &[PathBuf]) -> Self {
        let own = if device == Device::Cuda {
            &GPU[..]
        } else {
            &EMULATOR[..]
        };
        let widths = nests.iter().map(|nest| name_of(nest).chars().count());
        Self {
            name_width: widths.fold(LEAST_WIDTH, usize::max),
            columns: [&COMMON, own].concat(),
        }
    }

    pub fn heading(&self) -> String {
        self.format("nest", |(heading, _)| heading.into(), "arguments")
    }

    pub fn line(&self, row: &Row) -> String {
        // The rest of the description, on the arrays' values, is left to the JSON.
        let arguments = row
            .input
            .as_deref()
            .and_then(|input| input.split_inclusive(')').next());
        self.format(
            &row.nest,
            |(_, cell)| cell(row).unwrap_or("-".into()),
            arguments.unwrap_or("-"),
        )
    }

    fn format(&self, name: &str, cell: impl Fn(Column) -> String, arguments: &str) -> String {
        let cells = self
            .columns
            .iter()
            .map(|&column| format!("{:>1$}  ", cell(column), column.0.len().max(LEAST_WIDTH)));
        format!(
            "{name:0$}  {1}{arguments}",
            self.name_width,
            String::from_iter(cells)
        )
    }
}
