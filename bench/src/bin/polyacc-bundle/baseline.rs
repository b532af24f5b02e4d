//! A file of the emulator's counters at the small size, which later runs must not fall behind.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use polyacc_bench::Size;

use crate::Result;
use crate::results::Row;

/// Releases of LLVM differ a little in the PTX that they make.
const SLACK_PERCENT: u64 = 2;

/// The one counter of which more is better.
const MMA_FLOPS: &str = "mma_flops";
const COUNTERS: [&str; 7] = [
    "launches",
    "instructions",
    "span",
    "flops",
    MMA_FLOPS,
    "global_sectors",
    "shared_wavefronts",
];

type Counts = [u64; COUNTERS.len()];

#[derive(Default)]
pub struct Baseline(BTreeMap<String, Counts>);

#[derive(Default)]
pub struct Comparison {
    pub regressions: Vec<String>,
    pub improvements: usize,
    /// The baseline's nests that the run has no counters for.
    pub skipped: Vec<String>,
}

impl Baseline {
    pub fn of(rows: &[Row]) -> Self {
        let small = rows.iter().filter(|row| row.size == Size::Small);
        let counted = small.filter_map(|row| {
            let counters = row.counters()?;
            let counts = [
                row.polyacc.as_ref()?.launches,
                counters.instructions,
                counters.span,
                counters.flops,
                counters.mma_flops,
                counters.global_sectors,
                counters.shared_wavefronts,
            ];
            Some((row.nest.clone(), counts))
        });
        Self(counted.collect())
    }

    pub fn read(path: &Path) -> Result<Self> {
        let parsed =
            (fs::read_to_string(path).map_err(Into::into)).and_then(|text| Self::parse(&text));
        Ok(parsed.map_err(|error| format!("cannot read {}: {error}", path.display()))?)
    }

    fn parse(text: &str) -> Result<Self> {
        let mut lines = text.lines();
        if lines.next() != Some(&heading()) {
            return Err("its first line does not name the counters".into());
        }
        let entries = lines.map(|line| {
            let entry = line.split_once('\t').and_then(|(nest, counts)| {
                let counts = counts.split('\t').map(|count| count.parse().ok());
                Some((
                    nest.into(),
                    counts.collect::<Option<Vec<_>>>()?.try_into().ok()?,
                ))
            });
            Ok(entry.ok_or(format!("`{line}` is not a nest and its counters"))?)
        });
        entries.collect::<Result<_>>().map(Self)
    }

    /// Keeps the file's lines for the nests that this one lacks.
    pub fn write(self, path: &Path) -> Result<()> {
        let mut merged = match path.exists() {
            true => Self::read(path)?,
            false => Self::default(),
        };
        merged.0.extend(self.0);
        let lines = merged.0.iter().map(|(nest, counts)| {
            format!(
                "{nest}\t{}\n",
                counts.map(|count| count.to_string()).join("\t")
            )
        });
        crate::write(
            path,
            &format!("{}\n{}", heading(), String::from_iter(lines)),
        )
    }

    pub fn compare(&self, run: &Self) -> Comparison {
        let mut comparison = Comparison::default();
        let exceeds =
            |count: u64, other: u64| count.saturating_sub(other) > other * SLACK_PERCENT / 100;
        for (nest, counts) in &run.0 {
            let Some(recorded) = self.0.get(nest) else {
                (comparison.regressions).push(format!("{nest} is not in the baseline"));
                continue;
            };
            for ((name, &now), &then) in COUNTERS.into_iter().zip(counts).zip(recorded) {
                let (cost, allowed) = if name == MMA_FLOPS {
                    (then, now)
                } else {
                    (now, then)
                };
                if exceeds(cost, allowed) {
                    (comparison.regressions)
                        .push(format!("{nest}: {name} went from {then} to {now}"));
                }
                comparison.improvements += usize::from(exceeds(allowed, cost));
            }
        }
        let skipped = self.0.keys().filter(|nest| !run.0.contains_key(*nest));
        comparison.skipped = skipped.cloned().collect();
        comparison
    }
}

fn heading() -> String {
    format!("nest\t{}", COUNTERS.join("\t"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(lines: &str) -> Result<Baseline> {
        Baseline::parse(&format!("{}\n{}", heading(), lines.replace(' ', "\t")))
    }

    #[test]
    fn only_a_change_for_the_worse_beyond_the_slack_regresses() {
        let recorded = parse("a 1 100 100 100 100 100 0\nb 1 1 1 1 1 1 1").unwrap();
        let run = parse("a 2 102 103 50 90 100 0\nc 1 1 1 1 1 1 1").unwrap();
        let comparison = recorded.compare(&run);
        let regressions = [
            "a: launches went from 1 to 2",
            "a: span went from 100 to 103",
            "a: mma_flops went from 100 to 90",
            "c is not in the baseline",
        ];
        assert_eq!(comparison.regressions, regressions);
        assert_eq!(comparison.improvements, 1);
        assert_eq!(comparison.skipped, ["b"]);
    }

    #[test]
    fn a_damaged_file_is_refused() {
        assert!(parse("a 1 2 3").is_err() && parse("a 1 2 3 4 5 6 x").is_err());
        assert!(Baseline::parse("").is_err());
    }
}
