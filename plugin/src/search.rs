//! Finds the nests of a module that are worth handing to the compiler.

use crate::llvm::{Block, Loops, Module, Value};
use crate::mlir::{self, Functions, Names};
use crate::nest::{Nest, Refusal, Result, Shape, refuse};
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

/// A loop that is offloaded, unless one around it is or the compiler finds no kernel in it.
pub struct Candidate {
    pub gate: String,
    pub functions: Functions,
    /// The value of `--fp` for it.
    pub fp: String,
    /// Its header first.
    pub blocks: Vec<Block>,
    pub shape: Shape,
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
            let own = of_function(module, (function, region), found.len(), options);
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

fn of_function(
    module: Module,
    (function, region): (Value, Option<Region>),
    first: usize,
    options: &Options,
) -> Vec<Candidate> {
    let (loops, mut found, mut remarked) =
        (Loops::of(function), Vec::<Candidate>::new(), Vec::new());
    let prefix = String::from_iter(
        function
            .name()
            .chars()
            .filter(|own| own.is_ascii_alphanumeric() || *own == '_')
            .take(48),
    );
    let name = |position: usize| format!("\"{prefix}.{}\"", first + position);
    // A region stays on its threads unless all of it is offloaded.
    for number in loops.all().take(region.map_or(usize::MAX, |_| 1)) {
        let outer = found
            .iter()
            .rposition(|own| own.blocks.contains(&loops.header(number)));
        let names = Names {
            attempt: name(found.len()),
            caller: format!("polyacc.caller.{}", first + found.len()),
            gate: format!("polyacc.gate.{}", first + found.len()),
            outer: outer.map_or("\"\"".into(), name),
        };
        match candidate(
            (module, &loops, number),
            region,
            names,
            outer.map(|own| &*found[own].fp),
            options,
        ) {
            Ok(own) => found.push(own),
            Err(Refusal { at, reason })
                if options.explains && outer.is_none() && !remarked.contains(&at) =>
            {
                remarked.push(at);
                remark(&loops, number, Some(at), &reason);
            }
            Err(_) => {}
        }
    }
    found
}

/// Only the compiler knows whether it takes the place of the one around it, so it has that one's `fp`.
fn candidate(
    (module, loops, number): (Module, &Loops, usize),
    region: Option<Region>,
    names: Names,
    fp: Option<&str>,
    options: &Options,
) -> Result<Candidate> {
    let (mut nest, body) = Nest::read(module, loops, number, region.is_some())?;
    let (shape, has_floats) = (nest.shapes[&number], !nest.float_arithmetic().is_empty());
    let allowed = has_floats.then(|| {
        if nest.may_reorder() {
            "reorder"
        } else {
            "strict"
        }
    });
    let fp = options
        .fp
        .as_deref()
        .or(fp)
        .or(allowed)
        .unwrap_or_default()
        .to_owned();
    nest.refuse_recurrences(fp != "strict")?;
    if nest.arrays.is_empty() || !options.has_threshold && nest.is_always_small() {
        return refuse(shape.latch.terminator(), "it is too small");
    }
    Ok(Candidate {
        functions: mlir::write(&mut nest, &body, &names, fp != "strict", options)?,
        gate: names.gate,
        blocks: loops.blocks(number).to_vec(),
        is_heavy: has_floats || nest.live_loops().len() > 1,
        fp,
        region,
        shape,
    })
}
