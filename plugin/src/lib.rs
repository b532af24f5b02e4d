//! The pass that `polyacc-cc`, `polyacc-c++` and `polyacc-fortran` add to their compiler.
//!
//! It states loop nests in MLIR, has `polyacc` compile that, and puts a guarded call before each loop that is
//! offloaded. The loop itself stays. A module with no such loop is not changed at all.

mod compile;
mod copies;
mod llvm;
mod mlir;
mod nest;
mod openmp;
mod options;
mod polynomial;
mod search;
mod spans;
mod splice;

use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};

use llvm::Module;
use options::Options;

const HELPERS: &str = include_str!("helpers.ll");

/// Says whether it has changed the module.
fn run(module: Module) -> bool {
    let Some(options) = Options::read() else {
        return false;
    };
    // A second pipeline, as for LTO, may meet the module again.
    let is_new = module.is_for_the_host() && module.function("polyacc_open").is_none();
    // If the compiler fails while this file is there, the driver tries again without the plugin.
    let is_first = File::create_new(&options.mark).is_ok();
    let has_offloaded = is_new && offload(module, &options);
    if is_first && !has_offloaded {
        let _ = fs::remove_file(&options.mark);
    }
    has_offloaded | (options.strips && module.strip_debug_information())
}

fn offload(module: Module, options: &Options) -> bool {
    let regions = openmp::regions(module);
    let mut added = Vec::from_iter(regions.iter().map(|own| own.copy));
    let prepare = AssertUnwindSafe(|| -> Result<_, Box<dyn std::error::Error>> {
        let mut nests = search::candidates(module, &regions, options);
        for function in copies::add_loops(module, &copies::between(&nests))? {
            added.push(function);
            search::add_copy(module, function, &mut nests, options);
        }
        let mut modules = compile::compile(module, &nests, options)?;
        nests.retain(|own| {
            modules
                .iter()
                .any(|compiled| compiled.function(&own.gate).is_some())
        });
        if nests.iter().all(|own| own.is_copy) {
            nests.clear();
        } else {
            modules.push(module.parse(HELPERS.as_bytes())?);
        }
        Ok((nests, modules))
    });
    let (nests, modules) = catch_unwind(prepare)
        .unwrap_or(Err("an internal error".into()))
        .unwrap_or_else(|error| {
            eprintln!("polyacc: warning: no loop of this file is offloaded: {error}");
            Default::default()
        });
    added.retain(|&function| !nests.iter().any(|own| own.latch.function() == function));
    added.into_iter().for_each(llvm::Value::erase_function);
    if nests.is_empty() {
        return false;
    }
    let helpers = Vec::from_iter(
        modules[modules.len() - 1]
            .functions()
            .into_iter()
            .map(llvm::Value::name),
    );
    module.absorb(modules);
    let copies = copies::between(&nests);
    let gates = splice::splice(module, &nests);
    let mut fallbacks = Vec::from_iter(
        copies
            .into_iter()
            .filter_map(|call| copies::splice(module, call)),
    );
    for nest in nests
        .iter()
        .filter(|own| own.is_copy || own.region.is_some())
    {
        splice::decline_instead(module, nest);
        nest.region
            .into_iter()
            .for_each(|region| region.splice(module));
        fallbacks.extend(nest.region.map(|own| own.fork));
    }
    spans::insert(module, &nests, &gates, &fallbacks);
    for function in nests
        .iter()
        .map(|own| &own.gate)
        .chain(&helpers)
        .filter_map(|name| module.function(name))
    {
        function.inline_everywhere();
    }
    assert!(module.is_valid());
    true
}
