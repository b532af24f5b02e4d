//! `polyacc-to-gpu`: replaces each SCoP with kernels and the host code that drives them, or with its
//! original code and a remark.

pub(crate) mod checks;
pub(crate) mod control;
pub(crate) mod host;
pub(crate) mod integers;
mod kernel;
pub(crate) mod memory;
mod placement;
mod shared;
pub(crate) mod statement;
mod warp;

use crate::explain::{self, Outcome};
use crate::options::{Arch, Options};
use crate::schedule::{schedule, scops};
use crate::scop::products::sum_of_products;
use crate::scop::{Model, function_of};
use crate::{device_entry, import};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::Precision;
use polyacc_polyhedral::gpu::{self, Card, Refusal};
use polyacc_polyhedral::isl::Budget;
use std::collections::{BTreeSet, HashMap, HashSet};

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    let mut families = families(module, &options.archs);
    let mut candidates = HashSet::new();
    for function in module.find_all("func.func") {
        candidates.extend(device_entry::is_candidate(function).then_some(function));
    }
    for (id, op) in scops(module) {
        let has_device_entry = op.ancestors().any(|outer| candidates.contains(&outer));
        replace(
            context,
            (op, Some(id.number)),
            &mut families,
            has_device_entry,
            options,
        )?;
    }
    device_entry::mark(context, module, &candidates);
    Ok(())
}

/// `number` is the SCoP's place among its function's, unless it is a part of one.
fn replace<'c>(
    context: &'c Context,
    (op, number): (Op<'c>, Option<usize>),
    families: &mut [Family<'c>],
    has_device_entry: bool,
    options: &Options,
) -> Result<(), Failed> {
    let _span = tracing::info_span!("scop", at = %op.location()).entered();
    let model = Model::read(op, options.fp)?;
    let budget = Budget(options.isl_budget);
    let tuning = options.tuning();
    let map = |family: &Family| {
        gpu::map(
            &model.scop,
            model.schedule.as_ref(),
            family.card,
            &tuning,
            budget,
        )
    };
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
            let last = options.archs.last().and_then(|arch| {
                families
                    .iter()
                    .position(|family| family.archs.contains(arch))
            });
            if let Some(last) = last {
                let names =
                    families[last].next_names(function_of(op), programs[last].kernels.len());
                explain::record(
                    context,
                    &model,
                    number,
                    Outcome::Gpu(&programs[last], &names),
                    options,
                );
            }
            let done = host::offload(
                builder,
                &model,
                families,
                programs,
                has_device_entry,
                options,
            );
            builder.if_then(builder.xori(done, builder.const_bool(true)), restore);
        }
        Err(Refusal::Isl(error)) => {
            op.remark(format!("this is offloaded in parts, if at all: {error}"));
            restore(builder);
            for part in import::in_parts(context, &original, options) {
                schedule(context, part, options)?;
                replace(context, (part, None), families, has_device_entry, options)?;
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
            explain::record(context, &model, number, Outcome::Unchanged, options);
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
    let mut products = module
        .find_all("polyacc.stmt")
        .into_iter()
        .filter_map(sum_of_products);
    let has_double_products = products.any(|found| found.precision == Precision::Double);
    let mut families: Vec<Family> = Vec::new();
    for &arch in archs {
        let mut card = Card::of_arch(arch.number());
        if !has_double_products {
            card = card.without_double_products();
        }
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
    /// The names that a function's next `count` kernels will get.
    fn next_names(&self, function: &str, count: usize) -> Vec<String> {
        let prefix = ptx_identifier(function);
        let first = self.kernels.get(&prefix).copied().unwrap_or(0);
        (first..first + count)
            .map(|number| format!("{prefix}_{number}"))
            .collect()
    }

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
        let name = self.next_names(function, 1).remove(0);
        *self.kernels.entry(ptx_identifier(function)).or_default() += 1;
        (name, builder.in_block(body))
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
