//! What the compiler does with a source, and why.

mod estimates;
mod page;

use std::fmt::{self, Write};
use std::sync::{Mutex, PoisonError};

use polyacc_lowering::estimates::formulas;
use polyacc_lowering::{Stage, device_images, explain, schedule_file};
use serde::Serialize;

use crate::compiler::require_toolkit;
use crate::diagnostic::Inert;
use crate::error::Result;
use crate::source::lines;
use crate::{Card, Compiler, Diagnostic, Request, Severity, Source};

pub use explain::{
    ArrayFacts, DependenceFacts, Detail, Estimate, KernelEstimate, KernelFacts, KillFacts,
    LoopFacts, Parameter, ReductionFacts, ScopExplanation, StatementFacts, Variable,
};

/// The version of the JSON's fields. New ones may appear within a version.
const SCHEMA: u32 = 1;

/// What [`Compiler::explain`] finds. It prints as a summary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    schema: u32,
    /// How many there are of each thing below.
    pub counts: Counts,
    /// The loops that were modelled, offloaded or not.
    pub scops: Vec<ScopExplanation>,
    /// Why loops are sequential or stay on the host, in the order of the source.
    pub remarks: Vec<Remark>,
}

/// Totals over all SCoPs. The loops are those of the scheduled program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each counts what its name says")]
pub struct Counts {
    pub scops: usize,
    pub offloaded_scops: usize,
    pub kernels: usize,
    pub loops: usize,
    pub innermost: usize,
    pub parallel: usize,
    pub innermost_parallel: usize,
    pub outermost_parallel: usize,
    pub reduction_parallel: usize,
    pub executed_in_parallel: usize,
}

/// Why something was not done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Remark {
    /// The file that it is about.
    pub file: String,
    /// The line, from 1.
    pub line: usize,
    /// The column, from 1.
    pub column: usize,
    /// That line, if it is in the source's own text.
    pub source: Option<String>,
    /// What was not done, and why.
    pub reason: String,
    /// What would change it.
    pub advice: Option<String>,
}

impl Compiler {
    /// Compiles `source` for the last of [`Options::archs`](crate::Options::archs), and tells what was done.
    pub fn explain(&self, source: &Source) -> Result<Explanation> {
        self.estimate(source, &Request::default(), None)
    }

    /// The same, with the time model's [`Estimate`] of each SCoP whose sizes `request` gives.
    ///
    /// Without a `card`, it is for the one that stands for that architecture.
    pub fn estimate(
        &self,
        source: &Source,
        request: &Request,
        card: Option<Card>,
    ) -> Result<Explanation> {
        let mut options = self.options.clone();
        options.archs.drain(..options.archs.len().saturating_sub(1));
        options.portable = false;
        (options.explain, options.formulas) = (true, true);
        // Only the count of registers needs ptxas.
        let last = if require_toolkit(&options).is_ok() {
            Stage::ToCubin
        } else {
            Stage::ToGpu
        };
        let heard = Mutex::new(Vec::new());
        let listener = |diagnostic: &Diagnostic| match diagnostic.severity {
            Severity::Remark if diagnostic.message.starts_with(explain::SUMMARY) => {}
            Severity::Remark => heard
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(diagnostic.clone()),
            _ => (self.listener)(diagnostic),
        };
        let scops = self.with_unit_and_listener(source, &listener, |mut unit| {
            if let Some(name) = &request.entry {
                unit.function(name)?;
            }
            unit.run_stages(&options, Stage::Prepare, last)?;
            let (mut scops, images) = (explain::explanations(unit.op()), device_images(unit.op()));
            for kernel in scops.iter_mut().flat_map(|scop| &mut scop.kernels) {
                let mut assembled = images.iter().flat_map(|image| &image.kernels);
                kernel.registers = assembled
                    .find(|each| each.name == kernel.name)
                    .map(|each| each.registers);
            }
            if let Some(card) = card.or(options.archs.last().map(|&arch| arch.into())) {
                estimates::add(&mut scops, &formulas(unit.op()), request, card)?;
            }
            Ok(scops)
        })?;
        let heard = heard.into_inner().unwrap_or_else(PoisonError::into_inner);
        let texts = Vec::from_iter(source.files().map(|file| (&file.name, file.text())));
        let mut remarks = Vec::from_iter(heard.iter().map(|diagnostic| {
            let mut texts = texts.iter();
            let own = texts.find(|(name, _)| **name == diagnostic.position.file);
            let text = own.and_then(|(_, text)| text.as_deref());
            Remark::new(diagnostic, text.unwrap_or_default())
        }));
        remarks.sort_by_cached_key(|remark| (remark.file.clone(), remark.line, remark.column));
        remarks.dedup();
        Ok(Explanation {
            schema: SCHEMA,
            counts: Counts::of(&scops),
            scops,
            remarks,
        })
    }
}

impl Counts {
    fn of(scops: &[ScopExplanation]) -> Self {
        let loops = |is: fn(&LoopFacts) -> bool| {
            scops
                .iter()
                .flat_map(|scop| &scop.loops)
                .filter(|each| is(each))
                .count()
        };
        Self {
            scops: scops.len(),
            offloaded_scops: scops.iter().filter(|scop| scop.offloaded).count(),
            kernels: scops.iter().map(|scop| scop.kernels.len()).sum(),
            loops: loops(|_| true),
            innermost: loops(|each| each.innermost),
            parallel: loops(|each| each.parallel),
            innermost_parallel: loops(|each| each.innermost_parallel),
            outermost_parallel: loops(|each| each.outermost_parallel),
            reduction_parallel: loops(|each| each.reduction_parallel),
            executed_in_parallel: loops(|each| each.executed_in_parallel),
        }
    }
}

impl Remark {
    fn new(
        Diagnostic {
            position, message, ..
        }: &Diagnostic,
        text: &[u8],
    ) -> Self {
        /// A program may be all on one line.
        const MAX_SHOWN: usize = 160;
        let (reason, advice) = message
            .split_once(explain::ADVICE)
            .map_or((&message[..], None), |(reason, advice)| {
                (reason, Some(advice))
            });
        let text = lines(text).nth(position.line - 1);
        let text = text.filter(|line| !line.contains('\0'));
        Self {
            file: position.file.clone(),
            line: position.line,
            column: position.column,
            source: text.map(|text| text.trim().chars().take(MAX_SHOWN).collect()),
            reason: reason.to_owned(),
            advice: advice.map(str::to_owned),
        }
    }
}

impl Explanation {
    /// The summary, with `details` for each SCoP.
    pub fn to_text(&self, details: &[Detail]) -> String {
        let mut text =
            String::from_iter(self.scops.iter().map(|scop| scop.to_text(details) + "\n"));
        for Remark {
            file,
            line,
            column,
            source,
            reason,
            advice,
        } in &self.remarks
        {
            let _ = writeln!(text, "{file}:{line}:{column}: {reason}");
            text.extend(
                source
                    .iter()
                    .map(|source| format!("  {line:>5} | {source}\n")),
            );
            text.extend(
                advice
                    .iter()
                    .map(|advice| format!("  to change that: {advice}\n")),
            );
            text.push('\n');
        }
        let Counts {
            scops,
            offloaded_scops,
            kernels,
            loops,
            innermost,
            parallel,
            innermost_parallel,
            outermost_parallel,
            reduction_parallel,
            executed_in_parallel,
        } = self.counts;
        let _ = write!(
            text,
            "SCoPs: {scops}, optimised: {offloaded_scops}, kernels: {kernels}\n\
             loops: {loops}, innermost: {innermost}, parallel: {parallel} (innermost: {innermost_parallel}, \
             outermost: {outermost_parallel}, by reduction: {reduction_parallel}), executed in parallel: {executed_in_parallel}"
        );
        Inert(&text, &['\n', '\t']).to_string()
    }

    /// Everything as JSON, but the dependences only if they are among `details`.
    pub fn to_json(&self, details: &[Detail]) -> String {
        let mut chosen = self.clone();
        if !details.contains(&Detail::Dependences) {
            chosen
                .scops
                .iter_mut()
                .for_each(|scop| scop.dependences.clear());
        }
        serde_json::to_string_pretty(&chosen).expect("plain data")
    }

    /// The schedule trees, as [`Options::schedule`](crate::Options::schedule) reads them.
    pub fn to_schedule(&self) -> String {
        schedule_file(&self.scops)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.to_text(&[]))
    }
}
