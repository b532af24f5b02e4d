//! `polyacc-to-gpu`: replaces each SCoP with kernels and the host code that drives them, or with its
//! original code and a remark.

mod control;
mod host;
mod integers;
mod kernel;
mod memory;
mod statement;

use crate::import;
use crate::options::{Arch, Options};
use crate::schedule::schedule;
use crate::scop::Model;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::gpu::{self, Card, Refusal};
use polyacc_polyhedral::isl::Budget;
use std::collections::{BTreeSet, HashMap};

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    let mut families = families(module, &options.archs);
    module
        .find_all("polyacc.scop")
        .into_iter()
        .try_for_each(|op| replace(context, op, &mut families, options))
}

fn replace<'c>(
    context: &'c Context,
    op: Op<'c>,
    families: &mut [Family<'c>],
    options: &Options,
) -> Result<(), Failed> {
    let _span = tracing::info_span!("scop", at = %op.location()).entered();
    let model = Model::read(op, options.fp)?;
    let budget = Budget(options.isl_budget);
    let map = |family: &Family| gpu::map(&model.scop, model.schedule.as_ref(), family.card, budget);
    let (builder, original) = (
        Builder::before(context, op),
        op.entry(1).map(Block::ops).unwrap_or_default(),
    );
    let restore = |builder: Builder<'c>| original.iter().for_each(|&source| builder.insert(source));
    match families.iter().map(map).collect::<Result<Vec<_>, _>>() {
        Ok(programs) => {
            let setbacks =
                BTreeSet::from_iter(programs.iter().flat_map(|program| &program.setbacks));
            setbacks.into_iter().for_each(|setback| op.remark(setback));
            let done = host::offload(builder, &model, families, &programs, options);
            builder.if_then(builder.xori(done, builder.const_bool(true)), restore);
        }
        Err(Refusal::Isl(error)) => {
            op.remark(format!("this is offloaded in parts, if at all: {error}"));
            restore(builder);
            for part in import::in_parts(context, &original) {
                schedule(context, part, options)?;
                replace(context, part, families, options)?;
            }
        }
        Err(refusal) => {
            op.remark(format!("this stays on the host: {refusal}"));
            restore(builder);
        }
    }
    op.erase();
    Ok(())
}

/// The architectures that are mapped alike, and so share a `gpu.module`.
struct Family<'c> {
    card: Card,
    archs: Vec<Arch>,
    name: String,
    parent: Op<'c>,
    /// The body of the `gpu.module`, which is made for the first kernel.
    body: Option<Block<'c>>,
    /// How many kernels have each prefix.
    kernels: HashMap<String, usize>,
}

fn families<'c>(module: Op<'c>, archs: &[Arch]) -> Vec<Family<'c>> {
    let symbols = Vec::from_iter(
        module
            .body()
            .ops()
            .iter()
            .filter_map(|op| op.string("sym_name")),
    );
    let mut families: Vec<Family> = Vec::new();
    for &arch in archs {
        let card = Card::of_arch(arch.number());
        match families.iter_mut().find(|family| family.card == card) {
            Some(family) if family.archs.contains(&arch) => {}
            Some(family) => family.archs.push(arch),
            None => {
                let mut name = format!("kernels_{arch}");
                while symbols.contains(&name.as_str()) {
                    name.push('_');
                }
                let (archs, kernels) = (vec![arch], HashMap::new());
                families.push(Family {
                    card,
                    archs,
                    name,
                    parent: module,
                    body: None,
                    kernels,
                });
            }
        }
    }
    families
}

impl<'c> Family<'c> {
    /// The name of a function's next kernel, and a builder where it goes.
    fn next_kernel(&mut self, builder: Builder<'c>, function: &str) -> (String, Builder<'c>) {
        let body = *self.body.get_or_insert_with(|| {
            let target = |arch| builder.parse_attr(&format!("#nvvm.target<chip = \"{arch}\">"));
            let targets = builder.array_attr(&Vec::from_iter(self.archs.iter().map(target)));
            let op = builder
                .in_block(self.parent.body())
                .op("gpu.module")
                .string("sym_name", &self.name);
            op.attr("targets", targets)
                .regions(1)
                .build()
                .append_block(0, &[])
        });
        let prefix = ptx_identifier(function);
        let count = self.kernels.entry(prefix.clone()).or_default();
        *count += 1;
        (format!("{prefix}_{}", *count - 1), builder.in_block(body))
    }
}

/// PTX allows far fewer names than MLIR.
fn ptx_identifier(name: &str) -> String {
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let starts_well = name.starts_with(|letter: char| !letter.is_ascii_digit());
    if starts_well {
        name
    } else {
        format!("_{name}")
    }
}
