//! Which offers for a site are shipped.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use polyacc_cost::Formula;

use super::Result;
use super::offers::{Offer, Piece};
use super::sizes::Sizes;
use crate::gpu::codegen::Alternative;
use crate::gpu::config::Config;
use crate::offload::Refusal;

/// The model cannot tell apart times that differ by less than this factor, once [`FLOOR`] is added to both.
const TIE: f64 = 1.1;
/// So a gain is also over 10 µs, which is about what a call's shortest copy takes.
const FLOOR: f64 = 1e-4;
/// How many times faster a further version must make a site, on the geometric average of the sizes.
const WORTH_A_VERSION: f64 = 1.2;
/// Or else at one of them, where it must also save [`FLOOR`].
const WORTH_A_VERSION_ALONE: f64 = 5.0;
const MAX_VERSIONS: usize = 3;
/// How many ways of mapping a SCoP are listed for tuning.
const MAX_ALTERNATIVES: usize = 6;

pub struct Selection {
    /// Positions among the offers, the usual one first.
    pub versions: Vec<usize>,
    /// The seconds of the best of those at each size.
    pub times: Vec<f64>,
}

/// Whether `rival` clearly takes less time than `best`, when the code runs.
pub fn beats(rival: &Formula, best: &Formula) -> Formula {
    ((rival + FLOOR) * TIE).at_most(best + FLOOR)
}

/// The offer that is cheapest at the usual size, and those that beat it by enough at others. In a tie the
/// earlier stands, since its strategy is the more particular.
pub fn select(offers: &[Rc<Offer>], sizes: &Sizes, config: &Config) -> Selection {
    let times_of = |versions: &[usize]| {
        let best = |size| {
            versions
                .iter()
                .map(|&own| offers[own].times[size])
                .fold(f64::INFINITY, f64::min)
        };
        Vec::from_iter((0..sizes.len()).map(best))
    };
    // Sizes that differ only in other sites' parameters count once.
    let is_new = |&size: &usize| {
        (0..size).all(|earlier| {
            offers
                .iter()
                .any(|own| own.times[earlier] != own.times[size])
        })
    };
    let distinct = Vec::from_iter((0..sizes.len()).filter(is_new));
    let score_at = |versions: &[usize], sizes: &[usize]| {
        let times = times_of(versions);
        let logarithms = sizes.iter().map(|&size| (times[size] + FLOOR).ln());
        (logarithms.sum::<f64>() / sizes.len() as f64).exp()
    };
    let score = |versions: &[usize]| score_at(versions, &distinct);
    let best_with = |shipped: &[usize], sizes: &[usize]| {
        let each = (0..offers.len()).map(|own| [shipped, &[own]].concat());
        let best = each.reduce(|best, rival| {
            if score_at(&rival, sizes) * TIE < score_at(&best, sizes) {
                rival
            } else {
                best
            }
        });
        best.unwrap_or_default()
    };
    let mut versions = best_with(&[], &[sizes.usual]);
    let is_worth = |more: &[usize], shipped: &[usize]| {
        let (new, old) = (times_of(more), times_of(shipped));
        let at_one =
            |&size: &usize| (new[size] * WORTH_A_VERSION_ALONE).max(new[size] + FLOOR) < old[size];
        score(more) * WORTH_A_VERSION < score(shipped) || distinct.iter().any(at_one)
    };
    while versions.len() < MAX_VERSIONS {
        let alone = distinct.iter().map(|&size| best_with(&versions, &[size]));
        let mut each = std::iter::once(best_with(&versions, &distinct)).chain(alone);
        match each.find(|more| is_worth(more, &versions)) {
            Some(more) => versions = more,
            None => break,
        }
    }
    if let Some(seed) = config.scramble {
        versions = at_random(offers, seed);
    }
    Selection {
        times: times_of(&versions),
        versions,
    }
}

/// One offer or two. Earlier ones are likelier, since their strategies apply more rarely.
fn at_random(offers: &[Rc<Offer>], seed: u64) -> Vec<usize> {
    let mut hasher = DefaultHasher::new();
    (seed, Vec::from_iter(offers.iter().map(|own| &own.label))).hash(&mut hasher);
    let [one, other, first, second, ..] = hasher.finish().to_le_bytes().map(usize::from);
    let mut versions = vec![if first % 3 > 0 { 0 } else { one % offers.len() }];
    versions.extend((second % 5 == 0).then_some(other % offers.len()));
    versions.dedup();
    versions
}

/// The offers for each smaller site of `pieces`, in order.
fn sites<'p, 'a>(pieces: &'p [Piece<'a>]) -> Vec<&'p [Rc<Offer<'a>>]> {
    let of = |piece: &'p Piece<'a>| match piece {
        Piece::Launch(..) => Vec::new(),
        Piece::Site(offers) => vec![&offers[..]],
        Piece::Loop(_, body) => sites(body),
    };
    pieces.iter().flat_map(of).collect()
}

/// The cheapest ways through `offers` at the first size, the selected one first.
pub fn alternatives(offers: &[Rc<Offer>], sizes: &Sizes, config: &Config) -> Vec<Alternative> {
    let mut all = Vec::new();
    let selected = select(offers, sizes, config).versions[0];
    for own in std::iter::once(selected).chain((0..offers.len()).filter(|&own| own != selected)) {
        let offer = &offers[own];
        let inner = Vec::from_iter(
            sites(&offer.pieces)
                .into_iter()
                .map(|site| alternatives(site, sizes, config)),
        );
        // All of its sites as they are selected, or one of them otherwise.
        let changes = inner
            .iter()
            .enumerate()
            .flat_map(|(site, ways)| (1..ways.len()).map(move |way| (site, way)));
        for (changed, way) in [(0, 0)].into_iter().chain(changes) {
            let mut whole = Alternative {
                choices: vec![offer.label.clone()],
                seconds: offer.times[0],
            };
            for (site, ways) in inner.iter().enumerate() {
                let taken = &ways[if site == changed { way } else { 0 }];
                whole.choices.extend(taken.choices.iter().cloned());
                whole.seconds += taken.seconds - ways[0].seconds;
            }
            all.push(whole);
        }
    }
    all[1..].sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
    all.truncate(MAX_ALTERNATIVES);
    all
}

/// The one offer that the next of `choices` names.
pub fn named<'a>(
    offers: &[Rc<Offer<'a>>],
    choices: &mut dyn Iterator<Item = &String>,
) -> Result<Rc<Offer<'a>>> {
    let choice = choices
        .next()
        .ok_or_else(|| Refusal::Stale("it has too few choices".into()))?;
    let offer = offers.iter().find(|own| own.label == *choice).cloned();
    offer.ok_or_else(|| Refusal::Stale(format!("{choice:?} is not a candidate")))
}
