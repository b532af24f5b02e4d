//! Packs a nest of the catalogue.

use polyacc::{Compiler, Source, TileSize, Trampolined};
use polyacc_bench::Nest;

use crate::catalogue::{Entry, Parameter};
use crate::linker::Linker;
use crate::options::Settings;
use crate::{Result, formulas};

pub fn pack(entry: &Entry, source: &Source, settings: &Settings, linker: &Linker) -> Result<Nest> {
    let (function, parameters) = (&entry.function, &entry.calls[0].1.parameters);
    let symbol = format!("{function}_reference");
    let Trampolined {
        object, signature, ..
    } = Trampolined::stock(source, function, &symbol)?;
    let wanted = entry.signature();
    if signature != wanted {
        return Err(format!("'{function}' has the type {signature}, not {wanted}").into());
    }
    let reference = linker.add(&object, symbol)?;

    let build = |tile: Option<TileSize>, version: &str| {
        let mut options = settings.compiler();
        (options.only, options.tile) = (Some(function.clone()), tile);
        options.fp = entry.fp;
        options.formulas = tile.is_none();
        let symbol = format!("{function}_{version}");
        let built = Trampolined::compiled(&Compiler::new(options), source, function, &symbol)?;
        Result::Ok((linker.add(&built.object, symbol)?, built.formulas))
    };
    let (compiled, model) = build(None, "compiled")?;
    let inputs = Vec::from_iter(entry.calls.iter().map(|(size, call)| call.input(*size)));
    let variants = (settings.tiles.iter())
        .filter(|_| entry.is_contraction)
        .map(|&tile| Ok((tile.to_string(), build(Some(tile), &tile.to_string())?.0)));
    Ok(Nest {
        name: entry.name.into(),
        elements: parameters.iter().map(Parameter::element).collect(),
        reference,
        compiled,
        variants: variants.collect::<Result<_>>()?,
        formulas: formulas::for_inputs(model, &inputs),
        inputs,
    })
}
