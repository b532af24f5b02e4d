//! Packs a nest of the catalogue.

use polyacc::{Compiler, Options, Product, Source};
use polyacc_bench::Nest;

use crate::catalogue::{Entry, Parameter};
use crate::linker::Linker;
use crate::options::Settings;
use crate::{Result, trampoline};

/// Offloading only this empty function leaves the nest on the host, as it is written.
const IDLE: &str = "polyacc_idle";

pub fn pack(
    entry: &Entry,
    file_name: &str,
    text: &[u8],
    settings: &Settings,
    linker: &Linker,
) -> Result<Nest> {
    let parameters = &entry.calls[0].1.parameters;
    let trampoline = trampoline::text(&entry.function, parameters);
    let additions = format!("\n{trampoline}func.func @{IDLE}() {{ return }}\n");
    let source = Source::new(file_name, [text, additions.as_bytes()].concat());
    let build = |options: &Options, only: &str, version: &str| {
        let mut options = options.clone();
        options.only = Some(only.into());
        let object = Compiler::new(options).compile(&source, Product::Object)?;
        linker.add(&object, format!("{}_{version}", entry.function))
    };
    let reference = build(&settings.compiler, IDLE, "reference")?;
    let compiled = build(&settings.compiler, &entry.function, "compiled")?;
    let variants = (settings.variants.iter())
        .filter(|_| entry.is_contraction)
        .map(|(tile, options)| Ok((tile.clone(), build(options, &entry.function, tile)?)));
    Ok(Nest {
        name: entry.name.into(),
        elements: parameters.iter().map(Parameter::element).collect(),
        reference,
        compiled,
        variants: variants.collect::<Result<_>>()?,
        inputs: Vec::from_iter(entry.calls.iter().map(|(size, call)| call.input(*size))),
    })
}
