//! What a run prints, and the files that it leaves.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use polyacc_cost::calibration;
use serde::Deserialize;
use serde_json::json;

use crate::card::Card;
use crate::device::{Case, Device};
use crate::npbench::Kernel;
use crate::results::Row;
use crate::targets::Judgement;
use crate::{Result, estimates, plot, rates, read_json, write};

pub struct Report<'a> {
    device: &'a Device<'a>,
    out: Option<&'a Path>,
    text: String,
    pub libraries: Option<String>,
    /// The tools of compute-sanitizer that have found a planted fault, and so are used.
    pub sanitizer_tools: Vec<String>,
    /// By size and name.
    pub rows: Vec<Row>,
    pub npbench: Vec<Kernel>,
}

/// What a later run takes from `results.json`.
#[derive(Deserialize)]
struct Earlier {
    device: String,
    libraries: Option<String>,
    sanitizer_tools: Vec<String>,
    cases: Vec<Row>,
    #[serde(default)]
    npbench: Vec<Kernel>,
}

impl<'a> Report<'a> {
    pub fn new(device: &'a Device, out: Option<&'a Path>) -> Result<Self> {
        if let Some(out) = out {
            fs::create_dir_all(out)
                .map_err(|error| format!("cannot make {}: {error}", out.display()))?;
            // An earlier run's plot must not pass for this one's, which may have none.
            let _ = fs::remove_file(out.join("results.svg"));
        }
        let mut report = Self {
            device,
            out,
            text: String::new(),
            libraries: None,
            sanitizer_tools: Vec::new(),
            rows: Vec::new(),
            npbench: Vec::new(),
        };
        report.say(format_args!("device: {}", device.name()));
        if let Some(speed) = (device.card.as_ref()).and_then(|card| card.copy_gigabytes_per_second)
        {
            report.say(format_args!(
                "copy bandwidth: {speed:.0} GB/s, read and written"
            ));
        }
        Ok(report)
    }

    /// Measures the card's rates, and saves them as a file that `POLYACC_CALIBRATION` can name.
    pub fn calibrate(&mut self, card: &Card) -> Result<()> {
        match rates::measure(self.device.bundle, card) {
            Err(error) => self.say(format_args!("rates: not measured: {error}")),
            Ok(measured) => {
                self.print(&rates::table(&measured, card.specification()));
                if let Some(out) = self.out {
                    write(&out.join("calibration"), &calibration::to_text(&measured))?;
                }
            }
        }
        Ok(())
    }

    /// Takes over the results of an earlier run on the same device.
    pub fn resume(&mut self, path: &Path) -> Result<()> {
        let earlier: Earlier = read_json(path)?;
        if earlier.device != self.device.name() {
            return Err(format!("{} has results from {}", path.display(), earlier.device).into());
        }
        let done = earlier.cases.len() + earlier.npbench.len();
        self.say(format_args!("resuming after {done} cases"));
        (self.libraries, self.sanitizer_tools) = (earlier.libraries, earlier.sanitizer_tools);
        (self.rows, self.npbench) = (earlier.cases, earlier.npbench);
        Ok(())
    }

    pub fn row(&mut self, case: Case) -> Option<&mut Row> {
        let label = case.label();
        self.rows.iter_mut().find(|row| row.label() == label)
    }

    pub fn add(&mut self, row: Row) -> Result<()> {
        self.rows.push(row);
        self.rows.sort_by_key(|row| (row.size, row.nest.clone()));
        self.save()
    }

    pub fn say(&mut self, line: impl Display) {
        self.print(&format!("{line}\n"));
    }

    pub fn print(&mut self, text: &str) {
        // The files are still wanted when the reader has gone.
        let _ = io::stdout().write_all(text.as_bytes());
        self.text += text;
    }

    /// Prints what follows the tables, and says whether all passed. `left` is what there was no time for.
    pub fn conclude(&mut self, left: &[String], cases: usize) -> bool {
        let (estimates, _) = estimates::conclude(&self.rows);
        let mut lines = Vec::from_iter(
            (!estimates.is_empty()).then(|| format!("the time model:\n{estimates}")),
        );
        for row in &self.rows {
            let notes = row.notes.iter().chain(&row.failure);
            lines.extend(notes.map(|note| format!("{}: {note}", row.label())));
        }
        let judgements = self.judgements();
        if !judgements.is_empty() {
            lines.push(format!(
                "\nthe targets, which are set for an H100, on {}:",
                self.device.name()
            ));
            lines.extend(judgements.iter().map(Judgement::to_string));
            let met = judgements.iter().filter(|target| target.met == Some(true));
            lines.push(format!(
                "{} of {} targets met\n",
                met.count(),
                judgements.len()
            ));
        }
        if !left.is_empty() {
            lines.push(format!("out of time before {}", left.join(", ")));
            lines.push("to go on, run again with --resume and this run's results.json".into());
        }
        let sound = Vec::from_iter(self.rows.iter().filter(|row| row.failure.is_none()));
        let unchecked = (sound.iter().filter(|row| row.checked_against.is_none())).count();
        let mut summary = format!("{} of {} cases passed", sound.len() - unchecked, cases);
        if unchecked > 0 {
            summary += &format!(", and {unchecked} had no other answer to be checked against");
        }
        lines.push(summary);
        let passed = sound.len() == cases && left.is_empty();
        self.say(format_args!("\n{}", lines.join("\n").trim_start()));
        passed
    }

    fn judgements(&self) -> Vec<Judgement> {
        let timed = self.rows.iter().filter(|row| self.device.times(row.size));
        Vec::from_iter(timed.filter_map(|row| Judgement::of(row, self.device.card.as_ref()?)))
    }

    /// It is called after each case, so that a run that is cut short leaves what it found.
    pub fn save(&self) -> Result<()> {
        let Some(out) = self.out else { return Ok(()) };
        let json = json!({
            "schema": 2,
            "device": self.device.name(),
            "card": self.device.card,
            "libraries": self.libraries,
            "sanitizer_tools": self.sanitizer_tools,
            "cases": self.rows,
            "npbench": self.npbench,
            "targets": self.judgements(),
        });
        write(&out.join("results.json"), &format!("{json:#}\n"))?;
        write(&out.join("results.txt"), &self.text)?;
        let plot = match &self.device.card {
            Some(card) => plot::times(&card.name, &self.rows),
            None => plot::counters(&self.rows),
        };
        plot.map_or(Ok(()), |plot| write(&out.join("results.svg"), &plot))
    }
}
