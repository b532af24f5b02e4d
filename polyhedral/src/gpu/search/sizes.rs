//! The sizes at which candidates are compared, where a SCoP's parameters are not known.

use std::ops::RangeInclusive;

use polyacc_cost::{Formula, Rates, encode, evaluate};

use crate::gpu::cost::HostTime;
use crate::gpu::target::Target;
use crate::scop::Scop;

/// The host's seconds for calls that are worth a kernel, and that anybody has made without one.
const PLAUSIBLE_SECONDS: RangeInclusive<f64> = 2e-4..=200.0;
const PLAUSIBLE_BYTES: f64 = 4e9;
/// All parameters at once take each of these values.
const EQUAL: [i64; 9] = [
    48,
    128,
    256,
    512,
    1 << 10,
    1 << 11,
    1 << 12,
    1 << 18,
    1 << 24,
];
/// Then each extent in turn takes the first of a pair, and the others the second.
const UNEQUAL: [(i64, i64); 3] = [(1 << 20, 32), (1 << 15, 1 << 7), (16, 1 << 12)];
/// Likewise where there are only two, as for a few very long rows.
const THINNEST: (i64, i64) = (1 << 23, 4);

pub struct Sizes {
    parameters: Vec<Vec<i64>>,
    /// Which of them has the largest parameters that are all equal.
    pub usual: usize,
    rates: Rates,
}

impl Sizes {
    pub fn new(scop: &Scop, host: &HostTime, target: Target) -> Self {
        let count = scop.parameters() as usize;
        let with = |one: usize, (own, others): (i64, i64)| {
            Vec::from_iter((0..count).map(|each| if each == one { own } else { others }))
        };
        // Others, such as offsets, do not change the amount of work.
        let (words, rates) = (encode([&host.total()]), target.card.speeds().rates());
        let seconds = |one, pair| evaluate(&words, &with(one, pair), &rates).next();
        let extents = Vec::from_iter(
            (0..count).filter(|&one| seconds(one, (512, 1024)) != seconds(one, (2048, 1024))),
        );
        let mut all = Vec::from_iter(EQUAL.map(|size| vec![size; count]));
        let pairs = UNEQUAL.into_iter().filter(|_| extents.len() > 1);
        for pair in pairs.chain((extents.len() == 2).then_some(THINNEST)) {
            all.extend(extents.iter().map(|&one| with(one, pair)));
        }
        all.dedup();
        let mut sizes = Self {
            parameters: target.config.sizes.clone().map_or(all, |known| vec![known]),
            usual: 0,
            rates,
        };
        let (seconds, bytes) = (sizes.of(&host.total()), sizes.of(&host.largest_array));
        let is_plausible = |&size: &usize| {
            PLAUSIBLE_SECONDS.contains(&seconds[size]) && bytes[size] <= PLAUSIBLE_BYTES
        };
        let plausible = Vec::from_iter((0..seconds.len()).filter(is_plausible));
        if !plausible.is_empty() {
            sizes.parameters = plausible
                .into_iter()
                .map(|size| sizes.parameters[size].clone())
                .collect();
        }
        let is_even = |own: &Vec<i64>| own.windows(2).all(|pair| pair[0] == pair[1]);
        sizes.usual = sizes.parameters.iter().rposition(is_even).unwrap_or(0);
        sizes
    }

    pub fn len(&self) -> usize {
        self.parameters.len()
    }

    /// The value at each of them.
    pub fn of(&self, formula: &Formula) -> Vec<f64> {
        let words = encode([formula]);
        let value = |own: &Vec<i64>| {
            evaluate(&words, own, &self.rates)
                .next()
                .unwrap_or(f64::NAN)
        };
        self.parameters.iter().map(value).collect()
    }
}
