//! Finds the nests of a module that are worth handing to the compiler.

use crate::llvm::{Block, Loops, Module, Value};
use crate::mlir::{self, Functions, Names};
use crate::nest::{Array, Nest, Node, Refusal, Result, Sequence, refuse};
use crate::openmp::Region;
use crate::options::Options;

/// Code in such a function must stay as it is.
const UNTOUCHED: [&str; 8] = [
    "optnone",
    "naked",
    "presplitcoroutine",
    "strictfp",
    "sanitize_address",
    "sanitize_hwaddress",
    "sanitize_memory",
    "sanitize_thread",
];

/// The time to compile a sequence grows faster than its length.
const MAX_FUSED: usize = 7;

/// Loops that are offloaded, unless others around them are or the compiler finds no kernel in them.
pub struct Candidate {
    pub gate: String,
    pub functions: Functions,
    /// The value of `--fp` for it.
    pub fp: String,
    /// Its header first.
    pub blocks: Vec<Block>,
    /// If so, each of its loops is a candidate beside it, which is tried when it declines.
    pub is_sequence: bool,
    /// Whether it stands for `memcpy` or `memset`.
    pub is_copy: bool,
    /// Of its last loop.
    pub latch: Block,
    /// That of which it is the shared loop.
    pub region: Option<Region>,
    /// Whether it might pay for its own copies.
    is_heavy: bool,
}

pub fn candidates(module: Module, regions: &[Region], options: &Options) -> Vec<Candidate> {
    let mut found = Vec::<Candidate>::new();
    for function in module.functions() {
        // Each of OpenMP's threads would copy for its own iterations.
        let region = regions.iter().copied().find(|own| own.copy == function);
        let is_threaded = region.is_none() && function.name().contains(".omp_");
        if options.explains && function.has_attribute(None, "optnone") {
            let loops = Loops::of(function);
            loops.all().take(1).for_each(|number| {
                remark(
                    &loops,
                    number,
                    None,
                    "it is not optimised; compile with -O2",
                )
            });
        }
        if !is_threaded
            && !UNTOUCHED
                .iter()
                .any(|name| function.has_attribute(None, name))
        {
            let own = Search {
                module,
                loops: &Loops::of(function),
                region,
                options,
            }
            .run(function, found.len());
            // Light loops are worth it only to spare the arrays of heavy ones a way home.
            if options.has_threshold || own.iter().any(|own| own.is_heavy) {
                found.extend(own);
            }
        }
    }
    // The nests of one program can share their arrays. Those with no floats suit any.
    let usual = found
        .iter()
        .map(|own| own.fp.clone())
        .find(|fp| !fp.is_empty())
        .unwrap_or("strict".into());
    found
        .iter_mut()
        .filter(|own| own.fp.is_empty())
        .for_each(|own| own.fp.clone_from(&usual));
    found
}

/// Adds the loop of a `function` that stands for `memcpy` or `memset`.
pub fn add_copy(module: Module, function: Value, found: &mut Vec<Candidate>, options: &Options) {
    let search = Search {
        module,
        loops: &Loops::of(function),
        region: None,
        options,
    };
    let fp = found.first().map(|own| own.fp.clone()).unwrap_or_default();
    let own = search.run(function, found.len()).into_iter();
    found.extend(own.map(|own| Candidate {
        is_copy: true,
        fp: fp.clone(),
        ..own
    }));
}

fn remark(loops: &Loops, number: usize, at: Option<Value>, reason: &str) {
    let mut near = at
        .into_iter()
        .chain(loops.blocks(number).iter().map(|own| own.terminator()));
    let place = near
        .find_map(Value::location)
        .map_or(loops.header(number).function().name(), |own| {
            own.to_string()
        });
    eprintln!("{place}: remark: this loop stays on the host: {reason}");
}

/// What the candidates of one function share.
struct Search<'a> {
    module: Module,
    loops: &'a Loops,
    region: Option<Region>,
    options: &'a Options,
}

impl<'a> Search<'a> {
    /// Outer candidates come before inner ones, and are numbered from `first`.
    fn run(&self, function: Value, first: usize) -> Vec<Candidate> {
        let (loops, mut found, mut remarked) = (self.loops, Vec::<Candidate>::new(), Vec::new());
        let prefix = String::from_iter(
            function
                .name()
                .chars()
                .filter(|own| own.is_ascii_alphanumeric() || *own == '_')
                .take(48),
        );
        let name = |position: usize| format!("\"{prefix}.{}\"", first + position);
        let outer = |found: &[Candidate], number| {
            found
                .iter()
                .rposition(|own| !own.is_sequence && own.blocks.contains(&loops.header(number)))
        };
        let candidate = |found: &[Candidate], sequence: Sequence| {
            let outer = outer(found, sequence.loops[0]);
            let names = Names {
                attempt: name(found.len()),
                caller: format!("polyacc.caller.{}", first + found.len()),
                gate: format!("polyacc.gate.{}", first + found.len()),
                outer: outer.map_or("\"\"".into(), name),
            };
            self.candidate(sequence, names, outer.map(|own| &*found[own].fp))
        };
        // A region stays on its threads unless all of it is offloaded.
        for number in loops.all().take(self.region.map_or(usize::MAX, |_| 1)) {
            let is_outermost = outer(&found, number).is_none();
            if !found
                .iter()
                .any(|own| own.blocks.contains(&loops.header(number)))
            {
                let is_free = |own: &Sequence| {
                    !found
                        .iter()
                        .any(|other| other.blocks.contains(&loops.header(own.last())))
                };
                let sequences =
                    Vec::from_iter(self.sequences(number).into_iter().take_while(is_free));
                found.extend(
                    sequences
                        .into_iter()
                        .rev()
                        .find_map(|own| candidate(&found, own).ok()),
                );
            }
            match candidate(&found, Sequence::of(self.loops, number)) {
                Ok(own) => found.push(own),
                Err(Refusal { at, reason })
                    if self.options.explains && is_outermost && !remarked.contains(&at) =>
                {
                    remarked.push(at);
                    remark(loops, number, Some(at), &reason);
                }
                Err(_) => {}
            }
        }
        found
    }

    /// The nest, its nodes, and the value of `--fp` for it unless that is given.
    fn read(&self, sequence: Sequence, fp: Option<&str>) -> Result<(Nest<'a>, Vec<Node>, String)> {
        let (mut nest, nodes) =
            Nest::read(self.module, self.loops, sequence, self.region.is_some())?;
        let allowed = (!nest.float_arithmetic().is_empty()).then(|| {
            if nest.may_reorder() {
                "reorder"
            } else {
                "strict"
            }
        });
        let fp = self
            .options
            .fp
            .as_deref()
            .or(fp)
            .or(allowed)
            .unwrap_or_default()
            .to_owned();
        nest.refuse_recurrences(fp != "strict")?;
        Ok((nest, nodes, fp))
    }

    /// Ever longer ones that start with `number`. Each further loop shares an array with those before it, and sees
    /// all as it would alone.
    fn sequences(&self, number: usize) -> Vec<Sequence> {
        let (mut found, mut last, mut alone) =
            (Vec::new(), Sequence::of(self.loops, number), Vec::new());
        while found.len() < MAX_FUSED
            && let Some(longer) = last.longer(self.loops)
        {
            for &own in &longer.loops[alone.len()..] {
                match self.read(Sequence::of(self.loops, own), None) {
                    Ok((nest, _, fp)) => alone.push((nest, fp)),
                    Err(_) => return found,
                }
            }
            let Ok((all, _, fp)) = self.read(longer.clone(), None) else {
                break;
            };
            let (new, old) = alone.split_last().expect("there are two");
            let shares = |own: &Array| {
                old.iter()
                    .flat_map(|(nest, _)| &nest.arrays)
                    .any(|other| other.base == own.base)
            };
            if !new.0.arrays.iter().any(shares)
                || !alone.iter().all(|(nest, own)| {
                    (own.is_empty() || *own == fp) && nest.is_seen_alike_in(&all)
                })
            {
                break;
            }
            found.push(longer.clone());
            last = longer;
        }
        found
    }

    /// Only the compiler knows whether it takes the place of the one around it, so it has that one's `fp`.
    fn candidate(&self, sequence: Sequence, names: Names, fp: Option<&str>) -> Result<Candidate> {
        let (blocks, last) = (sequence.blocks.clone(), sequence.last());
        let (mut nest, nodes, fp) = self.read(sequence, fp)?;
        let latch = nest.shapes[&last].latch;
        if nest.shared_arrays() == 0 && nest.float_arithmetic().is_empty()
            || !self.options.has_threshold && nest.is_always_small()
        {
            return refuse(latch.terminator(), "it is too small");
        }
        Ok(Candidate {
            functions: mlir::write(&mut nest, &nodes, &names, fp != "strict", self.options)?,
            gate: names.gate,
            is_heavy: !nest.float_arithmetic().is_empty()
                || nest.live_loops().len() > nest.sequence.loops.len(),
            is_sequence: nest.is_sequence(),
            is_copy: false,
            region: self.region,
            blocks,
            latch,
            fp,
        })
    }
}
