//! Every candidate of every strategy for a site, with its price. No code is generated here.

use std::collections::BTreeMap;
use std::rc::Rc;

use polyacc_cost::Formula;

use super::Result;
use super::selection::{Selection, select};
use super::sizes::Sizes;
use crate::gpu::cost::{HostTime, KernelCost, price, round_trip};
use crate::gpu::partition::Site;
use crate::gpu::plan::KernelPlan;
use crate::gpu::strategy::{Candidate, Part, STRATEGIES, Strategy};
use crate::gpu::target::Target;
use crate::isl;
use crate::offload::Refusal;
use crate::scop::StmtId;

/// A priced candidate.
pub struct Offer<'a> {
    pub strategy: &'static str,
    /// Tells it from the other offers for its site.
    pub label: String,
    pub pieces: Vec<Piece<'a>>,
    /// Its seconds at each of the [`Sizes`].
    pub times: Vec<f64>,
}

/// A priced [`Part`].
pub enum Piece<'a> {
    Launch(Box<KernelPlan<'a>>, Box<KernelCost>),
    /// The offers for a smaller site. There is at least one.
    Site(Vec<Rc<Offer<'a>>>),
    Loop(u32, Vec<Piece<'a>>),
}

/// What one strategy has offered for a site.
type Known<'a> = (Site<'a>, Vec<Rc<Offer<'a>>>);

pub struct Offers<'t, 'a> {
    pub target: Target<'t>,
    pub host: &'t HostTime,
    pub sizes: &'t Sizes,
    only_basic: bool,
    /// Several candidates may leave the same site over.
    known: BTreeMap<(usize, Vec<StmtId>), Vec<Known<'a>>>,
    /// The plans that were given up, and why.
    pub setbacks: Vec<String>,
}

impl<'t, 'a> Offers<'t, 'a> {
    pub fn new(target: Target<'t>, host: &'t HostTime, sizes: &'t Sizes, only_basic: bool) -> Self {
        Self {
            target,
            host,
            sizes,
            only_basic,
            known: BTreeMap::new(),
            setbacks: Vec::new(),
        }
    }

    /// Those of the strategies from number `first` on.
    pub fn for_site(&mut self, site: &Site<'a>, first: usize) -> Result<Vec<Rc<Offer<'a>>>> {
        let (mut offers, mut last) = (Vec::new(), Vec::new());
        let mut failure = Refusal::Isl(isl::Error::Failed("no strategy has a plan".into()));
        for (number, &(name, strategy)) in STRATEGIES.iter().enumerate().skip(first) {
            if !self.target.config.allows(name)
                || self.only_basic && !strategy.is_basic()
                || strategy.is_last_resort() && !offers.is_empty()
            {
                continue;
            }
            match self.of_strategy(site, number) {
                Ok(own) if strategy.is_asked_for(self.target.config) && !own.is_empty() => {
                    return Ok(own);
                }
                Ok(own) if strategy.yields_ties() => last.extend(own),
                Ok(own) => offers.extend(own),
                Err(refusal) => {
                    self.give_up(name, &refusal);
                    failure = refusal;
                }
            }
        }
        offers.extend(last);
        if offers.is_empty() {
            Err(failure)
        } else {
            Ok(offers)
        }
    }

    pub fn give_up(&mut self, strategy: &str, refusal: &Refusal) {
        self.setbacks
            .push(format!("the {strategy} strategy is given up: {refusal}"));
    }

    pub fn select(&self, offers: &[Rc<Offer<'a>>]) -> Selection {
        select(offers, self.sizes, self.target.config)
    }

    fn of_strategy(&mut self, site: &Site<'a>, number: usize) -> Result<Vec<Rc<Offer<'a>>>> {
        let (key, (name, strategy)) = ((number, site.statements()), STRATEGIES[number]);
        if let Some((_, offers)) = self
            .known
            .get(&key)
            .into_iter()
            .flatten()
            .find(|(other, _)| other.is_same(site))
        {
            return Ok(offers.clone());
        }
        let mut offers = Vec::new();
        for (ordinal, candidate) in candidates(strategy, site, self.target)?
            .into_iter()
            .enumerate()
        {
            let mut times = vec![0.0; self.sizes.len()];
            let label = label(name, ordinal, &candidate);
            let pieces = self.pieces(candidate, number + 1, &mut times)?;
            tracing::trace!(label, statements = ?key.1, ?times, "offer");
            offers.push(Rc::new(Offer {
                strategy: name,
                label,
                pieces,
                times,
            }));
        }
        self.known
            .entry(key)
            .or_default()
            .push((site.with(&site.items[..]), offers.clone()));
        Ok(offers)
    }

    /// Adds their seconds to `times`. `later` is the number of the strategy after the one that proposed them.
    fn pieces(
        &mut self,
        parts: Candidate<'a>,
        later: usize,
        times: &mut [f64],
    ) -> Result<Vec<Piece<'a>>> {
        let mut pieces = Vec::new();
        for part in parts {
            let first = if matches!(part, Part::Site(_)) {
                0
            } else {
                later
            };
            let (piece, own) = match part {
                Part::Launch(plan) => {
                    let plan = plan.synchronised();
                    let budget = plan.schedule.budget.for_all_of(plan.schedule.scop);
                    let cost = budget.spend("cost", || price(&plan, self.target))?;
                    let own = self
                        .sizes
                        .of(&self.cheaper_of_device_and_host(&plan, &cost));
                    (Piece::Launch(plan.into(), cost.into()), own)
                }
                Part::Rest(site) | Part::Site(site) => {
                    let offers = self.for_site(&site, first)?;
                    let own = self.select(&offers).times;
                    (Piece::Site(offers), own)
                }
                Part::Loop(dim, body) => (
                    Piece::Loop(dim, self.pieces(body, later, times)?),
                    Vec::new(),
                ),
            };
            times
                .iter_mut()
                .zip(own)
                .for_each(|(total, own)| *total += own);
            pieces.push(piece);
        }
        Ok(pieces)
    }

    fn cheaper_of_device_and_host(&self, plan: &KernelPlan, cost: &KernelCost) -> Formula {
        let KernelCost {
            figures,
            footprints,
        } = cost;
        if !plan.suits_the_host() {
            return figures.seconds.clone();
        }
        let arrays = footprints
            .iter()
            .map(|(&(_, is_written), bytes)| (bytes.per(&figures.launches), is_written));
        figures
            .seconds
            .min(self.host.of(&plan.statements) + round_trip(arrays) * &figures.launches)
    }
}

/// Those for the target's own knobs, and for each variation of them that makes a difference.
fn candidates<'a>(
    strategy: &dyn Strategy,
    site: &Site<'a>,
    target: Target,
) -> isl::Result<Vec<Candidate<'a>>> {
    let outline = |candidate: &Candidate| {
        Vec::from_iter(candidate.iter().map(|part| match part {
            Part::Launch(plan) => {
                Some((plan.description.clone(), plan.threads, plan.shared_bytes()))
            }
            _ => None,
        }))
    };
    let mut all = strategy.candidates(site, target)?;
    if !all.is_empty() {
        for config in &strategy.variations(site, &all[0], target.config) {
            for candidate in strategy.candidates(site, Target { config, ..target })? {
                if all
                    .iter()
                    .all(|known| outline(known) != outline(&candidate))
                {
                    all.push(candidate);
                }
            }
        }
    }
    Ok(all)
}

/// Such as `contraction 2: tiles of 64x64, 4x4 per thread`.
fn label(strategy: &str, ordinal: usize, candidate: &Candidate) -> String {
    let details = candidate.iter().find_map(|part| match part {
        Part::Launch(plan) => plan.description.split(';').next()?.split_once(':'),
        _ => None,
    });
    let details = details.map_or(String::new(), |(_, details)| format!(":{details}"));
    format!("{strategy} {}{details}", ordinal + 1)
}
