//! From the launches to a whole program: its check, its host code, its arrays and its time.

use std::collections::BTreeSet;

use polyacc_cost::{Bound, Figures, Formula, KernelFigures};

use super::launches::{Generator, Launch, Position};
use super::offers::Offers;
use super::selection::alternatives;
use super::{Result, host, pieces};
use crate::SubscriptBounds;
use crate::analysis::flat::FlatSchedule;
use crate::check::{self, Placements};
use crate::code::{Cond, Expr, Var};
use crate::gpu::codegen::{self, IndexWidth, Program};
use crate::gpu::cost;
use crate::gpu::partition::Site;
use crate::offload::{self, DeviceArray, Refusal};
use crate::scop::{Scop, Storage};

pub fn program<'a>(
    mut offers: Offers<'_, 'a>,
    site: &Site<'a>,
    unfolded: &Scop,
) -> Result<Program> {
    let FlatSchedule {
        scop,
        arrays,
        budget,
        ..
    } = *site.schedule;
    let (all, config, whole) = (
        offers.for_site(site, 0)?,
        offers.target.config,
        budget.for_all_of(scop),
    );
    let mut generator = Generator {
        offers: &mut offers,
        choices: Vec::new(),
        tuned: config.choices.as_ref().map(|choices| choices.iter()),
    };
    let (mut launches, _) = generator.site(&all, &Position::default())?;
    if generator.tuned.is_some_and(|rest| rest.len() > 0) {
        return Err(Refusal::Stale("it has too many choices".into()));
    }
    let mut choices = generator.choices;
    let placements = whole.spend("check", || {
        let each = launches.iter().map(Launch::placements_if_picked);
        let placements = each.collect::<crate::isl::Result<Vec<_>>>()?.concat();
        Ok(check::check(scop, &placements)?.map(|()| placements))
    })??;
    let bounds = whole.spend("bounds", || SubscriptBounds::new(scop, |_| true))?;
    let bounds = bounds.with_assertions(scop);
    let mut addressed = BTreeSet::new();
    for Launch { kernel, .. } in &mut launches {
        let checked = bounds.operands(|id| kernel.statements.contains(&id));
        let variables = checked.into_iter().flat_map(|bound| bound.variables());
        let arguments = BTreeSet::from_iter(variables.chain(kernel.arguments.drain(..)));
        kernel.arguments.extend(arguments);
        addressed.extend(kernel.arrays.iter().map(|(id, _)| id).chain(&kernel.values));
    }
    let mut arrays = offload::device_arrays(arrays, addressed, budget)?;
    let mut transfers = cost::transfers(scop, &arrays);
    if launches.iter().any(|launch| !launch.suits_the_host) {
        for launch in launches.iter_mut().filter(|launch| launch.suits_the_host) {
            offer_to_the_host(
                launch,
                &offers,
                (scop, &arrays),
                &mut choices,
                &mut transfers,
            );
        }
    }
    arrays
        .iter_mut()
        .for_each(|array| spare_if_unused(scop, array, &launches));
    // A bad subscript in a later piece would come too late for the host version.
    let pieces = (bounds.is_empty()).then(|| {
        whole
            .spend("pieces", || pieces::pieces(scop, &launches, &arrays))
            .ok()?
    });
    let mut program = Program {
        pieces: pieces.flatten(),
        width: IndexWidth::Wide,
        parameter_limit: 0,
        requirements: offload::requirements(scop, budget)?,
        bounds,
        work: offload::work(unfolded, budget)?,
        host: whole.spend("host code", || host::code(&launches, &scop.context))?,
        figures: Figures {
            host: offers.host.of_the_version(config),
            kernels: launches
                .iter()
                .map(|launch| if_picked(launch, &choices))
                .collect(),
            ..transfers
        },
        arrays,
        choices,
        alternatives: match config.sizes {
            Some(_) => alternatives(&all, offers.sizes, config),
            None => Vec::new(),
        },
        kernels: launches.into_iter().map(|launch| launch.kernel).collect(),
        setbacks: offers.setbacks,
        placements: Placements::new(&placements)?,
    };
    if let Some(seed) = config.scramble {
        let sum: Formula = (0..scop.parameters()).map(Formula::input).sum();
        for (number, choice) in (0..).zip(&mut program.choices) {
            *choice = (&sum + (seed % 1000 + number) as i64).modulo(2);
        }
    }
    (program.width, program.parameter_limit) =
        codegen::choose_width(&program, config).ok_or(Refusal::Overflow)?;
    Ok(program)
}

/// Adds the choice of running a kernel's code on the host, if that is cheaper at any size.
fn offer_to_the_host(
    launch: &mut Launch,
    offers: &Offers,
    (scop, arrays): (&Scop, &[DeviceArray]),
    choices: &mut Vec<Formula>,
    transfers: &mut Figures<Formula>,
) {
    let (kernel, figures) = (&mut launch.kernel, &mut launch.figures);
    let copied = arrays.iter().filter_map(|array| {
        let &(_, is_written) = kernel.arrays.iter().find(|(id, _)| *id == array.id)?;
        Some((array.bytes(scop), is_written))
    });
    let seconds =
        offers.host.of(&kernel.statements) + cost::round_trip(copied.clone()) * &figures.launches;
    let on_device = figures.seconds.at_most(&seconds);
    if !offers.sizes.of(&on_device).contains(&0.0) && offers.target.config.scramble.is_none() {
        return;
    }
    let on_host = &on_device * -1 + 1;
    for (bytes, is_written) in copied {
        let all = bytes * &figures.launches * &on_host;
        transfers.bytes[0] += &all * i64::from(is_written);
        transfers.bytes[1] += all;
    }
    figures
        .each_mut()
        .for_each(|figure| *figure = &*figure * &on_device);
    figures.limits[Bound::Host as usize] = seconds * &on_host;
    figures.seconds += &figures.limits[Bound::Host as usize];
    kernel.on_host = Some(Var::Choice(choices.len() as u32));
    choices.push(on_host);
}

/// Makes an array of the device's own empty, where no version that is picked addresses it.
fn spare_if_unused(scop: &Scop, array: &mut DeviceArray, launches: &[Launch]) {
    let is_own = scop
        .arrays
        .get(array.id.0)
        .is_none_or(|own| own.storage == Storage::Temporary);
    let users = launches
        .iter()
        .filter(|own| own.kernel.arrays.iter().any(|(id, _)| *id == array.id));
    let is_used = Cond::any(users.map(|own| Cond::all(own.picked.clone())));
    if let Some(first) = array
        .extents
        .first_mut()
        .filter(|first| is_own && !array.is_double_buffer && first.as_constant().is_none())
    {
        *first = Expr::select(is_used, first.clone(), 0.into());
    }
}

fn if_picked(launch: &Launch, choices: &[Formula]) -> KernelFigures<Formula> {
    let choice = |var| match var {
        Var::Choice(number) => choices[number as usize].clone(),
        _ => Formula::default(),
    };
    let (mut figures, runs) = (
        launch.figures.clone(),
        cost::holds(&Cond::all(launch.picked.clone()), &choice),
    );
    figures
        .each_mut()
        .for_each(|figure| *figure = &*figure * &runs);
    figures
}
