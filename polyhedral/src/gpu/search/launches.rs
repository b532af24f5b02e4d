//! Checks and generates the offers that are selected. One that fails gives way to the next best.

use std::rc::Rc;

use polyacc_cost::{Formula, KernelFigures};

use super::Result;
use super::offers::{Offer, Offers, Piece};
use super::pieces::row_axis;
use super::selection::{beats, named};
use crate::analysis::flat::coordinates_of;
use crate::check::{self, Placement};
use crate::code::to_isl::satisfying;
use crate::code::{Cond, Var};
use crate::gpu::codegen::{self, Kernel};
use crate::gpu::plan::KernelPlan;
use crate::gpu::target::Target;
use crate::isl::{self, Dim, Map, Set, tuple};
use crate::offload::Refusal;

/// A kernel, and when the host launches it.
pub struct Launch {
    pub kernel: Kernel,
    /// What the host's loops give it.
    pub variables: Vec<Var>,
    /// `{ [variables] -> [order] }`: launches run in lexicographic order.
    pub when: Map,
    /// What the [`Var::Choice`]s must be for its version to run, outermost first.
    pub picked: Vec<Cond>,
    pub placements: Vec<Placement>,
    pub figures: KernelFigures<Formula>,
    pub suits_the_host: bool,
    /// See [`row_axis`].
    pub row_axis: Option<(usize, i64)>,
}

/// A place in the host's code.
#[derive(Clone, Default)]
pub struct Position {
    /// The counters of the loops around it and the positions in sequences between them, in isl's notation.
    order: Vec<String>,
    /// The strategies that have led there.
    chosen_by: Vec<&'static str>,
}

/// Some launches, and their seconds.
type Generated = (Vec<Launch>, Formula);

pub struct Generator<'g, 't, 'a> {
    pub offers: &'g mut Offers<'t, 'a>,
    /// The value of each [`Var::Choice`] so far.
    pub choices: Vec<Formula>,
    /// The rest of the offers that a tuning names.
    pub tuned: Option<std::slice::Iter<'t, String>>,
}

impl<'a> Generator<'_, '_, 'a> {
    pub fn site(&mut self, offers: &[Rc<Offer<'a>>], around: &Position) -> Result<Generated> {
        let mut offers = match &mut self.tuned {
            Some(choices) => vec![named(offers, choices)?],
            None => offers.to_vec(),
        };
        let (mut rejection, known) = (None, self.choices.len());
        'selection: loop {
            let (selected, mut versions) = (self.offers.select(&offers).versions, Vec::new());
            for (number, &own) in selected.iter().enumerate() {
                let (offer, mut position) = (offers[own].clone(), around.clone());
                position.chosen_by.push(offer.strategy);
                position
                    .order
                    .extend((selected.len() > 1).then(|| number.to_string()));
                match self.pieces(&offer.pieces, &position) {
                    Ok(version) => versions.push(version),
                    Err(refusal) if offers.len() == 1 => return Err(rejection.unwrap_or(refusal)),
                    Err(refusal) => {
                        self.offers.give_up(offer.strategy, &refusal);
                        rejection = rejection
                            .or(matches!(refusal, Refusal::Rejected(_)).then_some(refusal));
                        self.choices.truncate(known);
                        offers.remove(own);
                        continue 'selection;
                    }
                }
            }
            return Ok(self.pick_at_the_call(versions));
        }
    }

    /// Guards each version by a new choice. Whatever its value, exactly one of them runs.
    fn pick_at_the_call(&mut self, mut versions: Vec<Generated>) -> Generated {
        if versions.len() == 1 {
            return versions.remove(0);
        }
        let (var, last) = (
            Var::Choice(self.choices.len() as u32),
            versions.len() as i64 - 1,
        );
        let (mut choice, mut best, mut all) =
            (Formula::default(), versions[0].1.clone(), Vec::new());
        for (number, (launches, seconds)) in (0..).zip(versions) {
            if number > 0 {
                let wins = beats(&seconds, &best);
                (choice, best) = (wins.select(number, &choice), wins.select(seconds, &best));
            }
            let from = (number > 0).then(|| Cond::AtMost(number.into(), var.into()));
            let up_to = (number < last).then(|| Cond::AtMost(var.into(), number.into()));
            let picked = Cond::all(from.into_iter().chain(up_to));
            for mut launch in launches {
                launch.picked.insert(0, picked.clone());
                all.push(launch);
            }
        }
        self.choices.push(choice);
        (all, best)
    }

    fn pieces(&mut self, pieces: &[Piece<'a>], around: &Position) -> Result<Generated> {
        let (mut launches, mut seconds) = (Vec::new(), Formula::default());
        for (number, piece) in pieces.iter().enumerate() {
            let mut position = around.clone();
            position
                .order
                .extend((pieces.len() > 1).then(|| number.to_string()));
            let (own, own_seconds) = match piece {
                Piece::Launch(plan, cost) => {
                    let figures = cost.figures.clone();
                    let launch = Launch {
                        figures,
                        ..Launch::new(plan, &position, self.offers.target)?
                    };
                    (vec![launch], cost.figures.seconds.clone())
                }
                Piece::Site(offers) => self.site(offers, &position)?,
                Piece::Loop(dim, body) => {
                    position.order.extend(coordinates_of(&[*dim]));
                    self.pieces(body, &position)?
                }
            };
            launches.extend(own);
            seconds += own_seconds;
        }
        Ok((launches, seconds))
    }
}

impl Launch {
    pub fn new(plan: &KernelPlan, position: &Position, target: Target) -> Result<Self> {
        let budget = plan.schedule.budget.for_all_of(plan.schedule.scop);
        let has_waves = plan.launches.dim(Dim::Set)? as usize > plan.host.len();
        let wave = has_waves.then_some(Var::Wave(0));
        let with_wave =
            |names: Vec<String>| tuple(names.into_iter().chain(wave.map(|wave| wave.to_string())));
        let (inputs, order) = (
            with_wave(coordinates_of(&plan.host)),
            with_wave(position.order.clone()),
        );
        let when = budget.spend("host code", || {
            Map::parse(&format!("{{ [{inputs}] -> [{order}] }}"))?
                .intersect_domain(&plan.launches.coalesce()?)
        })?;
        let placements = budget.spend("check", || check::read_plan(plan, &when))??;
        let kernel = budget.spend("kernel code", || codegen::generate(plan, target))?;
        if !kernel.runs_on(&target.card) {
            return Err(
                isl::Error::Failed("its buffers do not fit in shared memory".into()).into(),
            );
        }
        Ok(Self {
            kernel: Kernel {
                chosen_by: position.chosen_by.clone(),
                ..kernel
            },
            variables: plan
                .host
                .iter()
                .map(|&dim| Var::Time(dim))
                .chain(wave)
                .collect(),
            when,
            picked: Vec::new(),
            placements,
            figures: KernelFigures::default(),
            suits_the_host: plan.suits_the_host(),
            row_axis: row_axis(plan),
        })
    }

    /// Its placements, for the choices that pick it. To the checker those are more parameters.
    pub fn placements_if_picked(&self) -> isl::Result<Vec<Placement>> {
        let mut placements = self.placements.clone();
        if !self.picked.is_empty() {
            let picked = satisfying(&Cond::all(self.picked.clone()), &Set::parse("{ : }")?)?;
            for Placement { launch, .. } in &mut placements {
                *launch = launch.intersect_domain(&launch.domain()?.intersect_params(&picked)?)?;
            }
        }
        Ok(placements)
    }
}
