//! What a run has covered, and where its time went.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use polyacc_lowering::FloatMode;

use crate::case::joined;
use crate::generate::Generated;
use crate::message::Phase;
use crate::supervisor::Outcome;

#[derive(Default)]
pub struct Tally {
    pub programs: u64,
    pub findings: u64,
    strict: u64,
    for_cpu: u64,
    /// Those that launched no kernel, and so tried only the fallback.
    on_host: u64,
    /// For each strategy, how many programs launched it, and their families.
    strategies: BTreeMap<String, (u64, BTreeSet<&'static str>)>,
    microseconds: BTreeMap<Phase, u64>,
}

impl Tally {
    pub fn add(&mut self, generated: &Generated, outcome: &Outcome) {
        self.programs += 1;
        self.findings += u64::from(outcome.finding.is_some());
        self.strict += u64::from(generated.case.settings.fp == FloatMode::Strict);
        let is_for_cpu = generated.case.settings.is_for_cpu();
        self.for_cpu += u64::from(is_for_cpu);
        self.on_host +=
            u64::from(!is_for_cpu && outcome.finding.is_none() && outcome.strategies.is_empty());
        for strategy in &outcome.strategies {
            let (count, families) = self.strategies.entry(strategy.clone()).or_default();
            *count += 1;
            families.insert(generated.family);
        }
        for (&phase, time) in &outcome.microseconds {
            *self.microseconds.entry(phase).or_default() += time;
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            programs,
            findings,
            strict,
            for_cpu,
            on_host,
            ..
        } = self;
        writeln!(
            f,
            "{programs} programs, {findings} failed; {strict} under fp=strict, {for_cpu} for target=cpu, {on_host} on the host alone"
        )?;
        for (strategy, (count, families)) in &self.strategies {
            writeln!(
                f,
                "  strategy {strategy}: {count} programs, of {} families",
                families.len()
            )?;
        }
        let times = self
            .microseconds
            .iter()
            .map(|(phase, time)| format!("{phase:?} {}", time / programs / 1000));
        write!(
            f,
            "  CPU milliseconds a program: {}",
            joined(times, ", ").to_lowercase()
        )
    }
}
