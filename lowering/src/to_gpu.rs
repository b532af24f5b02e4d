//! `polyacc-to-gpu`: replaces each SCoP with kernels and the host code that drives them, or with its
//! original code and a remark.

mod alike;
mod argmax;
mod device;
pub(crate) mod fallback;
mod folding;
mod hopper;
mod host;
pub(crate) mod images;
mod kernel;
pub(crate) mod launches;
mod memory;
mod pivots;
mod placement;
mod shared;
mod warp;

use crate::explain::{self, Outcome};
use crate::loops::holds_loop;
use crate::options::{Fallback, Memory, Options};
use crate::schedule::{ScopId, schedule, scops};
use crate::scop::{Model, Texts};
use crate::tuning::{TuningFile, stale};
use crate::{attempts, device_entry, estimates, import, jobs, mirrors, spans};
use folding::Foldings;
use images::{Family, Input, Versions};
use placement::Callers;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::gpu::Card;
use polyacc_polyhedral::offload::Refusal;
use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

/// A SCoP, and what the mapper has made of it.
struct Mapped<'c> {
    model: Model<'c>,
    /// What the device runs in its place, if that differs.
    rewritten: Option<Model<'c>>,
    /// Its place among its function's, unless it is a part of one.
    number: Option<usize>,
    /// SCoPs that are alike share them.
    versions: Rc<Result<Versions, Refusal>>,
}

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    let mut candidates = HashSet::new();
    for function in module.find_all("func.func") {
        candidates.extend(device_entry::is_candidate(function).then_some(function));
    }
    let all = scops(module);
    let cards = all
        .first()
        .map_or(Ok(Vec::new()), |&(_, op)| images::cards(op, options))?;
    let tuning = TuningFile::read(context, &all, options)?;
    let all = Vec::from_iter(
        all.iter()
            .filter(|(_, op)| attempts::around(*op).is_none())
            .map(|(id, op)| (*op, Some(id))),
    );
    let mut mapped = map(context, &all, &cards, tuning.as_ref(), options)?;
    mapped.extend(map_attempts(context, module, &cards, options)?);
    let versions = Vec::from_iter(mapped.iter().flat_map(|each| &*each.versions));
    let mut families = images::families(module, &cards, &versions, options);
    // Managed memory stays where it is by itself.
    let has_spans = options.memory != Memory::Managed;
    let offloaded = mapped
        .iter()
        .filter(|each| has_spans && each.versions.is_ok());
    let in_spans =
        spans::Calls::new(&Vec::from_iter(offloaded.map(|each| each.model.op))).in_spans();
    for each in &mapped {
        let is_in = |functions: &HashSet<_>| {
            each.model
                .op
                .ancestors()
                .any(|outer| functions.contains(&outer))
        };
        let callers = Callers {
            has_device_entry: is_in(&candidates),
            is_in_span: is_in(&in_spans) || attempts::around(each.model.op).is_some(),
        };
        replace(context, each, &mut families, callers, options);
    }
    device_entry::mark(context, module, &candidates, options);
    attempts::drop_those_on_the_host(module);
    mirrors::mark_constants(context, module);
    if has_spans {
        spans::insert(context, module);
    }
    fallback::optimise(context, module, options)
}

/// Maps the outermost attempts, and in place of each that fails those within it.
fn map_attempts<'c>(
    context: &'c Context,
    module: Op<'c>,
    cards: &[Card],
    options: &Options,
) -> Result<Vec<Mapped<'c>>, Failed> {
    let (all, mut mapped) = (attempts::all(module), Vec::new());
    let mut next = attempts::within(&all, None);
    while !next.is_empty() {
        let scops = Vec::from_iter(next.iter().copied().filter_map(attempts::only_scop));
        schedule(context, &scops, options)?;
        let own = map(
            context,
            &Vec::from_iter(scops.into_iter().map(|op| (op, None))),
            cards,
            None,
            options,
        )?;
        next.retain(|attempt| {
            !own.iter()
                .any(|each| each.versions.is_ok() && attempt.contains(each.model.op))
        });
        next = next
            .iter()
            .flat_map(|&failed| attempts::within(&all, Some(failed)))
            .collect();
        mapped.extend(own);
    }
    Ok(mapped)
}

/// The source's code of a SCoP.
fn original(scop: Op<'_>) -> Vec<Op<'_>> {
    scop.entry(1).map(Block::ops).unwrap_or_default()
}

/// Maps each SCoP, or if it is too much for isl, its parts.
fn map<'c>(
    context: &'c Context,
    scops: &[(Op<'c>, Option<&ScopId>)],
    cards: &[Card],
    tuning: Option<&TuningFile>,
    options: &Options,
) -> Result<Vec<Mapped<'c>>, Failed> {
    let (mut models, mut inputs, mut foldings) = (Vec::new(), Vec::new(), Foldings::new());
    let texts = Texts::default();
    for &(op, id) in scops {
        let model = Model::read_among(op, options.fp, &texts)?;
        let tuned = match tuning.zip(id) {
            Some((file, id)) => file.of(&model, id)?.map(|own| (&*file.arch, own)),
            None => None,
        };
        let rewritten =
            device::rewritten(context, &model, (cards[0], &mut foldings), &texts, options)?;
        inputs.push(
            Input::new(&model, rewritten.as_ref(), tuned, options)
                .map_err(|error| op.error(error))?,
        );
        models.push((model, rewritten, id.map(|id| id.number)));
    }
    let (outcomes, positions) = jobs::run(&inputs, |input| Versions::new(input, cards, options));
    let (outcomes, mut mapped) = (
        Vec::from_iter(outcomes.into_iter().map(Rc::new)),
        Vec::new(),
    );
    for ((model, rewritten, number), position) in models.into_iter().zip(positions) {
        let (op, versions) = (model.op, outcomes[position].clone());
        match &*versions {
            Err(Refusal::Stale(reason)) => return Err(op.error(stale(reason))),
            Err(Refusal::Isl(error)) if attempts::around(op).is_none() => {
                rewritten.into_iter().for_each(|copy| copy.op.erase());
                op.remark(format!("this is offloaded in parts, if at all: {error}"));
                let original = original(op);
                original
                    .iter()
                    .for_each(|&source| Builder::before(context, op).insert(source));
                // Each level of one nest may be too much again, and the budgets must not add up.
                let is_one_nest = original.iter().filter(|&&op| holds_loop(op)).count() == 1;
                let options = &options
                    .clone()
                    .isl_budget(options.isl_budget >> u32::from(is_one_nest));
                let parts = import::in_parts(context, &original, options);
                schedule(context, &parts, options)?;
                let parts = Vec::from_iter(parts.into_iter().map(|part| (part, None)));
                mapped.extend(map(context, &parts, cards, None, options)?);
                op.erase();
            }
            _ => mapped.push(Mapped {
                model,
                rewritten,
                number,
                versions,
            }),
        }
    }
    Ok(mapped)
}

fn replace<'c>(
    context: &'c Context,
    mapped: &Mapped<'c>,
    families: &mut [Family<'c>],
    callers: Callers,
    options: &Options,
) {
    let Mapped {
        model,
        rewritten,
        number,
        versions,
    } = mapped;
    let (on_device, number) = (rewritten.as_ref().unwrap_or(model), *number);
    let (op, builder, original) = (
        model.op,
        Builder::before(context, model.op),
        original(model.op),
    );
    let is_kept = options.fallback == Fallback::Cpu && attempts::around(op).is_none();
    let restore = |builder: Builder<'c>| match is_kept {
        true => fallback::keep(builder, op),
        false => original.iter().for_each(|&source| builder.insert(source)),
    };
    match &**versions {
        Ok(versions) => {
            let programs = Vec::from_iter(families.iter().map(|family| versions.of(family)));
            let setbacks =
                BTreeSet::from_iter(programs.iter().flat_map(|program| &program.setbacks));
            setbacks
                .into_iter()
                .for_each(|setback| op.remark(model.in_source_names(setback)));
            let (done, names) =
                host::offload(builder, on_device, families, &programs, callers, options);
            let is_last = |family: &Family| {
                options
                    .archs
                    .last()
                    .is_some_and(|arch| family.archs.contains(arch))
            };
            if let Some(position) = families.iter().position(is_last) {
                let (program, names) = (programs[position], &names[position]);
                estimates::record(context, model, number, Some((program, names)), options);
                explain::record(
                    context,
                    model,
                    number,
                    Outcome::Gpu(program, names, on_device),
                    options,
                );
            }
            match attempts::around(op) {
                Some(attempt) => attempts::set_outcome(attempt, done),
                None => builder.if_then(builder.xori(done, builder.const_bool(true)), restore),
            }
        }
        Err(refusal) => {
            let advice = match refusal {
                Refusal::Sequential if options.explain => "see the remark at each loop",
                Refusal::Sequential => {
                    "`polyacc explain` shows each loop's dependence, and what would remove it"
                }
                _ => "split the nest, or give it smaller constants",
            };
            op.remark(explain::advise(
                format_args!("this stays on the host: {refusal}"),
                advice,
            ));
            estimates::record(context, model, number, None, options);
            explain::record(context, model, number, Outcome::Unchanged, options);
            restore(builder);
        }
    }
    rewritten.iter().for_each(|copy| copy.op.erase());
    if !is_kept {
        op.erase();
    }
}
