//! Which cards a file's kernels are mapped for, and which of them share a `gpu.module`.

use super::alike::Known;
use crate::options::{Arch, Options};
use crate::scop::Model;
use crate::tuning::TunedScop;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::gpu::{self, Card, Config, Program};
use polyacc_polyhedral::isl::{self, Budget, Schedule};
use polyacc_polyhedral::offload::Refusal;
use polyacc_polyhedral::{ScopText, reschedule};
use std::cmp::Reverse;
use std::collections::HashMap;

/// The architecture whose image serves the cards that a newer one's asks too much of.
const PORTABLE: u32 = 80;

/// The row of the table of cards for `arch`, or else an error at `op`.
pub(crate) fn card(op: Op, arch: Arch) -> Result<Card, Failed> {
    Card::of_arch(arch.number()).ok_or_else(|| {
        op.error(format_args!(
            "{arch} is not an architecture that this release knows; choose an older one, whose PTX a newer card also runs"
        ))
    })
}

/// The cards to map for, the largest first. Machine code for sm_8x also runs on the later sm_8x, so it
/// keeps to what they all have. The portable card is among them even if it may not be needed.
pub(super) fn cards(op: Op, options: &Options) -> Result<Vec<Card>, Failed> {
    let mut cards = Vec::new();
    for &arch in &options.archs {
        let own = card(op, arch)?;
        cards.push(if own.arch < 90 { own.portable() } else { own });
    }
    let has_portable = cards.iter().any(|card| card.arch == PORTABLE);
    if options.portable && !has_portable && cards.iter().any(|card| *card != card.portable()) {
        cards.extend(Card::of_arch(PORTABLE).map(Card::portable));
    }
    cards.sort_by_key(|card| Reverse((card.has_wgmma, card.shared_bytes, card.arch)));
    cards.dedup();
    Ok(cards)
}

/// All that the mapper sees of a SCoP.
#[derive(Debug)]
pub(super) struct Input<'t> {
    source: ScopText,
    schedule: Option<String>,
    is_too_intricate: bool,
    /// What the device runs in its place, if that differs.
    rewritten: Option<ScopText>,
    /// The architecture that it is tuned for, and how.
    tuned: Option<(&'t str, &'t TunedScop)>,
}

impl<'t> Input<'t> {
    pub fn new(
        source: &Model,
        rewritten: Option<&Model>,
        tuned: Option<(&'t str, &'t TunedScop)>,
        options: &Options,
    ) -> isl::Result<Self> {
        Ok(Self {
            is_too_intricate: crate::schedule::is_too_intricate(source.op, options),
            source: source.scop.to_text()?,
            schedule: source
                .schedule
                .as_ref()
                .map(Schedule::to_text)
                .transpose()?,
            rewritten: rewritten.map(|model| model.scop.to_text()).transpose()?,
            tuned,
        })
    }
}

/// The programs of one SCoP.
pub(super) struct Versions {
    programs: Vec<Program>,
    /// The position among those of each card's.
    of_card: Vec<usize>,
}

impl Versions {
    /// A card shares the program of a larger one if it can run that, unless it is the one that is `tuned`.
    pub fn new(input: &Input, cards: &[Card], options: &Options) -> Result<Self, Refusal> {
        if input.is_too_intricate {
            return Err(isl::Error::OutOfBudget.into());
        }
        let (source, budget) = (input.source.parse()?, Budget(options.isl_budget));
        let rewritten = input.rewritten.as_ref().map(ScopText::parse).transpose()?;
        let schedule = match (&input.schedule, &rewritten) {
            (Some(_), Some(scop)) => reschedule(scop, budget),
            (text, _) => text.as_deref().map(Schedule::parse).transpose()?,
        };
        let (mut programs, mut of_card) = (Vec::<Program>::new(), Vec::new());
        for card in cards {
            let tuned = (input.tuned)
                .filter(|(arch, _)| *arch == format!("sm_{}", card.arch))
                .map(|(_, own)| own);
            let known = programs
                .iter()
                .position(|program| tuned.is_none() && program.runs_on(card));
            of_card.push(known.unwrap_or(programs.len()));
            if known.is_none() {
                let config = Config {
                    sizes: tuned
                        .filter(|own| own.choices.is_none())
                        .map(|own| own.sizes.clone()),
                    choices: tuned.and_then(|own| own.choices.clone()),
                    ..options.config()
                };
                programs.push(gpu::map(
                    (rewritten.as_ref().unwrap_or(&source), &source),
                    schedule.as_ref(),
                    *card,
                    &config,
                    budget,
                )?);
            }
        }
        Ok(Self { programs, of_card })
    }

    pub fn of(&self, family: &Family) -> &Program {
        &self.programs[self.of_card[family.position]]
    }
}

/// The architectures that have the same program for each SCoP, and so share a `gpu.module`.
pub(super) struct Family<'c> {
    /// The first of their cards, and its position.
    pub card: Card,
    position: usize,
    pub archs: Vec<Arch>,
    /// Whether a kernel has instructions that no other architecture has.
    is_arch_specific: bool,
    pub name: String,
    parent: Op<'c>,
    /// The body of the `gpu.module`, which is made for the first kernel.
    body: Option<Block<'c>>,
    /// How many kernels have each prefix.
    kernels: HashMap<String, usize>,
    pub known: Known<'c>,
}

pub(super) fn families<'c>(
    module: Op<'c>,
    cards: &[Card],
    scops: &[&Versions],
    options: &Options,
) -> Vec<Family<'c>> {
    let is_portable = |(position, card): (usize, &Card)| {
        (scops.iter()).all(|own| own.programs[own.of_card[position]].runs_on(&card.portable()))
    };
    let needs_portable = !cards.iter().enumerate().all(is_portable);
    let symbols = Vec::from_iter(
        module
            .body()
            .ops()
            .iter()
            .filter_map(|op| op.string("sym_name")),
    );
    let mut families: Vec<Family> = Vec::new();
    let extra = Arch::new(PORTABLE).ok().filter(|_| needs_portable);
    for arch in options.archs.iter().copied().chain(extra) {
        let Some(position) = cards.iter().position(|card| card.arch == arch.number()) else {
            continue;
        };
        let is_alike = |family: &&mut Family| {
            scops
                .iter()
                .all(|own| own.of_card[family.position] == own.of_card[position])
        };
        match families.iter_mut().find(is_alike) {
            Some(family) if family.archs.contains(&arch) => {}
            Some(family) => family.archs.push(arch),
            None => {
                let mut name = format!("kernels_{arch}");
                while symbols.contains(&name.as_str()) {
                    name.push('_');
                }
                let (card, archs, kernels) = (cards[position], vec![arch], HashMap::new());
                let mut programs = scops.iter().map(|own| &own.programs[own.of_card[position]]);
                let has_wgmma = |own: &Program| {
                    own.kernels
                        .iter()
                        .any(|kernel| !kernel.tensor_maps.is_empty())
                };
                families.push(Family {
                    is_arch_specific: programs.any(has_wgmma),
                    card,
                    position,
                    archs,
                    name,
                    parent: module,
                    body: None,
                    kernels,
                    known: Known::default(),
                });
            }
        }
    }
    families
}

impl<'c> Family<'c> {
    /// A name for the host's copy of a kernel that nothing else has, and a builder where it goes.
    pub fn host_function(&self, builder: Builder<'c>, kernel: &str) -> (String, Builder<'c>) {
        let (mut name, ops) = (format!("{}.{kernel}", self.name), self.parent.body().ops());
        while ops.iter().any(|op| op.string("sym_name") == Some(&name)) {
            name.push('_');
        }
        (name, builder.in_block(self.parent.body()))
    }

    /// Has `define` build the forms of a function's next kernel, given a builder and a name. Returns that
    /// name, or else that of an earlier kernel with the same code.
    pub fn add_kernel(
        &mut self,
        builder: Builder<'c>,
        function: &str,
        define: impl FnOnce(Builder<'c>, &str) -> Vec<Op<'c>>,
    ) -> String {
        let body = *self.body.get_or_insert_with(|| {
            let suffix = if self.is_arch_specific { "a" } else { "" };
            let target =
                |arch| builder.parse_attr(&format!("#nvvm.target<chip = \"{arch}{suffix}\">"));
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
        let name = format!("{prefix}_{count}");
        let earlier = self.known.share(define(builder.in_block(body), &name));
        *count += usize::from(earlier.is_none());
        earlier.unwrap_or(name)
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
