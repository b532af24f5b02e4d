//! Runs a range of seeds, and shrinks and saves what they find.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::Result;
use crate::arguments::Arguments;
use crate::case::joined;
use crate::generate::{Generated, generate};
use crate::message::Kind;
use crate::shrink::shrink;
use crate::supervisor::{Finding, Supervisor};
use crate::tally::Tally;

const PROGRAMS_BETWEEN_TALLIES: u64 = 500;

/// Returns whether every program passed.
pub fn run(arguments: &Arguments) -> Result<bool> {
    let campaign = Campaign {
        arguments,
        start: Instant::now(),
        taken: AtomicU64::new(0),
        record: Mutex::default(),
    };
    thread::scope(|scope| {
        let jobs = Vec::from_iter((0..arguments.jobs()).map(|_| scope.spawn(|| campaign.work())));
        jobs.into_iter()
            .try_for_each(|job| job.join().map_err(|_| "the generator panicked")?)
    })?;
    let tally = &campaign.record().tally;
    println!("{tally}");
    Ok(tally.findings == 0)
}

struct Campaign<'a> {
    arguments: &'a Arguments,
    start: Instant,
    /// How many seeds have been handed out.
    taken: AtomicU64,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    tally: Tally,
    /// The first seed of each distinct finding.
    known: BTreeMap<((Kind, String), String), u64>,
}

impl Campaign<'_> {
    fn record(&self) -> MutexGuard<'_, Record> {
        self.record
            .lock()
            .expect("no job panics while it holds the record")
    }

    fn next_seed(&self) -> Option<u64> {
        let Arguments {
            seed,
            minutes,
            first,
            ..
        } = *self.arguments;
        let taken = self.taken.fetch_add(1, Relaxed);
        let is_late =
            minutes.is_some_and(|minutes| self.start.elapsed().as_secs_f64() > minutes * 60.0);
        let has_enough = first && self.record().tally.findings > 0;
        (taken < self.arguments.count() && !is_late && !has_enough)
            .then_some(seed.wrapping_add(taken))
    }

    fn work(&self) -> Result {
        let mut supervisor = Supervisor::default();
        while let Some(seed) = self.next_seed() {
            let generated = generate(seed, self.arguments.family);
            let outcome = supervisor.judge(&generated.case)?;
            let mut record = self.record();
            record.tally.add(&generated, &outcome);
            if record
                .tally
                .programs
                .is_multiple_of(PROGRAMS_BETWEEN_TALLIES)
            {
                println!("{}", record.tally);
            }
            let Some(finding) = outcome.finding else {
                continue;
            };
            // Wrong answers all look alike, and so do time-outs.
            let circumstances = match finding.kind {
                Kind::Mismatch => joined(outcome.strategies, ", "),
                Kind::Slow => generated.family.into(),
                _ => String::new(),
            };
            let first = *record
                .known
                .entry((finding.signature(), circumstances))
                .or_insert(seed);
            drop(record);
            self.save(&mut supervisor, seed, generated, finding, first)?;
        }
        Ok(())
    }

    /// Only the `first` seed of a finding is shrunk.
    fn save(
        &self,
        supervisor: &mut Supervisor,
        seed: u64,
        generated: Generated,
        mut finding: Finding,
        first: u64,
    ) -> Result {
        let Generated {
            family,
            program,
            mut case,
        } = generated;
        let mut notes = vec![family.to_owned()];
        if seed != first {
            notes.push(format!("like {first}"));
        } else if let Some(program) = program {
            let (start, signature) = (Instant::now(), finding.signature());
            case = shrink(program, case, |candidate| {
                if start.elapsed() >= Duration::from_secs(self.arguments.shrink) {
                    return None;
                }
                let found = supervisor.judge(candidate).ok()?.finding;
                let same = found.filter(|found| found.signature() == signature);
                Some(same.map(|same| finding = same).is_some())
            });
        }
        let path = self.arguments.out.join(format!("{seed}.mlir"));
        fs::create_dir_all(&self.arguments.out)?;
        fs::write(&path, format!("// {finding}\n{case}"))?;
        println!("{} ({}): {finding}", path.display(), joined(notes, ", "));
        Ok(())
    }
}
