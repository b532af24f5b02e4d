//! Checks and measures cases, within the run's time.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use polyacc_bench::{Buffers, Size, cores, map_in_parallel};

use crate::device::{Answer, Case, Device};
use crate::library::Libraries;
use crate::options::{Options, Part};
use crate::process::TooSlow;
use crate::results::{LibraryRun, Row, Variant, Witness};
use crate::sanitizer::Sanitizer;
use crate::timing::Time;
use crate::{Result, estimates};

/// So that one nest cannot use up the run.
const CHILD_LIMIT: Duration = Duration::from_secs(120);
/// How long the case in progress may go on after the deadline.
const GRACE: Duration = Duration::from_secs(30);
/// Bounds the memory and the files of the host's answers.
const LARGEST_BATCH: usize = 16;

pub struct Bench<'a> {
    pub device: &'a Device<'a>,
    pub options: &'a Options,
    pub libraries: Option<Mutex<Libraries>>,
    pub deadline: Instant,
}

impl Bench<'_> {
    /// Hands `found` the row of each case that there is time for, as soon as it has it.
    pub fn measure(&self, cases: &[Case], found: impl Fn(Row) -> Result<()> + Sync) -> Result<()> {
        let finish = |case: Case, reference| {
            let row = self.row(case, reference);
            let is_cut_short = self.is_over() && (row.failure.is_some() || !row.notes.is_empty());
            if is_cut_short { Ok(()) } else { found(row) }
        };
        if !cases.iter().any(|case| self.device.times(case.input.size)) {
            return self.for_each(cases, |case| finish(case, self.reference(case)));
        }
        // The host's answers come first, on all cores, so that the machine is quiet for the timing.
        for batch in (cases.chunks(cores().min(LARGEST_BATCH))).take_while(|_| self.has_time()) {
            let references = map_in_parallel(batch, |&case| self.reference(case));
            for (&case, reference) in batch.iter().zip(references).take_while(|_| self.has_time()) {
                finish(case, reference)?;
            }
        }
        Ok(())
    }

    /// Likewise hands `found` what the sanitizer has to say of each case, if anything.
    pub fn sanitize(
        &self,
        sanitizer: &Sanitizer,
        cases: &[Case],
        found: impl Fn(Case, Option<String>) -> Result<()> + Sync,
    ) -> Result<()> {
        self.for_each(cases, |case| {
            let finding = sanitizer.tools.iter().find_map(|tool| {
                let command = sanitizer.command(self.device.bundle, tool);
                let error = self.device.sanitize(command, case, self.limit()).err()?;
                Some(format!("compute-sanitizer --tool {tool}: {error}"))
            });
            if finding.is_some() && self.is_over() {
                Ok(())
            } else {
                found(case, finding)
            }
        })
    }

    /// On all cores, if the card takes several processes.
    fn for_each(&self, cases: &[Case], work: impl Fn(Case) -> Result<()> + Sync) -> Result<()> {
        let in_time = |&case: &Case| if self.has_time() { work(case) } else { Ok(()) };
        if self.device.is_exclusive() {
            return cases.iter().try_for_each(in_time);
        }
        map_in_parallel(cases, in_time).into_iter().collect()
    }

    pub fn has_time(&self) -> bool {
        Instant::now() < self.deadline
    }

    /// Whether children are being stopped. What fails then is left for the next run.
    fn is_over(&self) -> bool {
        self.limit().is_zero()
    }

    /// For the next child.
    pub fn limit(&self) -> Duration {
        CHILD_LIMIT.min((self.deadline + GRACE).saturating_duration_since(Instant::now()))
    }

    /// The host's answer, unless the size is large and it takes too long.
    fn reference(&self, case: Case) -> Result<Option<Answer>> {
        if case.input.size == Size::Small {
            return self.device.run_reference(case, self.limit()).map(Some);
        }
        let limit = Duration::from_secs(self.options.host_seconds.into());
        let left = self.deadline.saturating_duration_since(Instant::now());
        match self.device.run_reference(case, limit.min(left)) {
            Err(error) if error.is::<TooSlow>() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// A case's own failure is part of the row.
    fn row(&self, case: Case, reference: Result<Option<Answer>>) -> Row {
        let mut row = Row::new(&case.nest.name, case.input);
        let outcome = reference
            .map_err(|error| format!("on the host: {error}").into())
            .and_then(|reference| self.fill(case, reference, &mut row));
        row.failure = outcome.err().map(|error| error.to_string());
        row.estimates = estimates::compare(case, &row, &self.device.specification().rates());
        row
    }

    fn fill(&self, case: Case, reference: Option<Answer>, row: &mut Row) -> Result<()> {
        let run = |function| self.device.run_compiled(case, function, self.limit());
        let (answer, measurement) = run(&case.nest.compiled)?;
        let pristine = Buffers::draw(case.input, &case.nest.elements);
        let buffers_of = |answer: &Answer| pristine.with_changes(answer.folder.path());
        row.array_bytes = pristine.bytes();
        // Compared with itself, an answer must still be finite.
        let expected = buffers_of(reference.as_ref().unwrap_or(&answer))?;
        let error = buffers_of(&answer)?.compare(&pristine, &expected)?;
        if let Some(reference) = reference {
            (row.checked_against, row.largest_error) = (Some(Witness::Host), Some(error));
            if self.device.times(case.input.size) {
                row.host_milliseconds = reference.milliseconds.first().copied();
            }
        }
        self.run_library(case, &pristine, &expected, row)?;
        // Only now, so that a wrong answer has no time.
        row.polyacc = Some(measurement);

        for (tile, function) in case
            .nest
            .variants
            .iter()
            .filter(|_| self.options.does(Part::Tiles))
        {
            let checked = run(function).and_then(|(answer, measurement)| {
                buffers_of(&answer)?.compare(&pristine, &expected)?;
                Ok(measurement)
            });
            row.variants.push(Variant {
                tile: tile.clone(),
                measurement: checked.map_err(|error| format!("--tile {tile}: {error}"))?,
            });
        }
        Ok(())
    }

    /// A library's trouble is only a note, unless it disputes an answer that the host has not seen.
    fn run_library(
        &self,
        case: Case,
        pristine: &Buffers,
        expected: &Buffers,
        row: &mut Row,
    ) -> Result<()> {
        let is_wanted = self.device.times(case.input.size) || self.device.card.is_none();
        let is_catalogued = case.input.floors.is_some();
        let Some(libraries) = (self.libraries.as_ref()).filter(|_| is_wanted && is_catalogued)
        else {
            return Ok(());
        };
        let answer = tempfile::tempdir()?;
        let mut libraries = libraries.lock().expect("no holder panics");
        let reply = match libraries.run(&case.nest.name, pristine, answer.path(), self.limit()) {
            Ok(Some(reply)) if answer.path().read_dir()?.next().is_some() => reply,
            outcome => {
                row.notes.push(match outcome {
                    Ok(Some(reply)) => format!("{} gave no answer", reply.library),
                    Ok(None) => "PyTorch has no version of it".into(),
                    Err(error) => format!("PyTorch's version failed: {error}"),
                });
                return Ok(());
            }
        };
        // A version need not fill the nest's scratch arrays.
        let outcome = (expected.with_changes(answer.path()))
            .and_then(|answer| answer.compare(pristine, expected))
            .map_err(|error| format!("{} has another answer: {error}", reply.library));
        match (outcome, row.checked_against) {
            (Err(error), None) => return Err(error.into()),
            (Err(error), Some(_)) => row.notes.push(error),
            (Ok(error), _) => {
                row.checked_against.get_or_insert(Witness::Library);
                row.largest_error.get_or_insert(error);
                row.library = Some(LibraryRun {
                    name: reply.library,
                    time: Time::of(reply.milliseconds),
                });
            }
        }
        Ok(())
    }
}
