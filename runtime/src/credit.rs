//! When arrays are worth moving to the device for more than one session.
//!
//! A session that runs on the host only because of its copies credits its arrays with what the kernels
//! would have saved. They move once that pays for the copies, which at worst doubles their cost.
//! The host's own accesses take the credit away again, since they would have needed copies too.

use std::ops::Range;

use polyacc_cost::{Rate, Rates, saving};

use crate::decision::Seconds;
use crate::section::overlap;

/// The oldest gives way.
const MAX_CREDITS: usize = 256;
/// A result this small is for the host to test, and so is copied each time.
const SCALAR_BYTES: u64 = 64;

/// An array that a session touches.
pub(crate) struct Need {
    /// The same for any box of it.
    pub address: u64,
    pub hull: Range<u64>,
    pub bytes: u64,
    pub is_written: bool,
    /// The bytes that the device has, and those that only it has.
    pub held: [u64; 2],
    /// The bytes of the constant that it is part of, all of which would be uploaded.
    pub constant_bytes: Option<u64>,
}

struct Credit {
    address: u64,
    hull: Range<u64>,
    seconds: f64,
    /// What a copy takes from it: for each byte, and at once.
    charges: [f64; 2],
}

#[derive(Default)]
pub(crate) struct Credits(Vec<Credit>);

/// How one session compares, given where its arrays are.
pub(crate) struct Balance {
    /// With the copies home that it would need first.
    pub host: f64,
    /// With those copies that credit has not paid for.
    pub device: f64,
    /// What the device would save, if the arrays were there.
    gain: f64,
    /// For each need, what it takes to pay for its copies.
    prices: Vec<f64>,
}

/// What must be saved to pay for `seconds` on the device.
fn price(seconds: f64) -> f64 {
    -saving(0.0, seconds)
}

impl Credits {
    fn of(&self, need: &Need) -> f64 {
        let found = self.0.iter().find(|own| own.address == need.address);
        found.map_or(0.0, |own| own.seconds)
    }

    fn set(&mut self, need: &Need, seconds: f64, rates: &Rates) {
        self.0.retain(|own| own.address != need.address);
        if seconds > 0.0 {
            self.0.drain(..usize::from(self.0.len() == MAX_CREDITS));
            self.0.push(Credit {
                address: need.address,
                hull: need.hull.clone(),
                seconds,
                charges: [1.0 / rates[Rate::LinkBandwidth], rates[Rate::LinkLatency]].map(price),
            });
        }
    }

    /// For the arrays at `addresses`, which have moved to the device.
    pub fn spend(&mut self, addresses: impl Iterator<Item = u64> + Clone) {
        (self.0).retain(|own| !addresses.clone().any(|address| address == own.address));
    }

    /// For the host's access to so many `bytes` within `hull`.
    pub fn charge(&mut self, hull: &Range<u64>, bytes: f64) {
        self.0.retain_mut(|own| {
            if overlap(&own.hull, hull) {
                own.seconds -= bytes * own.charges[0] + own.charges[1];
            }
            own.seconds > 0.0
        });
    }
}

/// The credits of a span's arrays, and the thread's for constants.
pub(crate) struct Ledger<'a> {
    pub arrays: Option<&'a mut Credits>,
    pub constants: &'a mut Credits,
}

impl Ledger<'_> {
    fn credits(&mut self, need: &Need) -> Option<&mut Credits> {
        match need.constant_bytes {
            Some(_) => Some(self.constants),
            None => self.arrays.as_deref_mut(),
        }
    }

    pub fn balance(&mut self, needs: &[Need], seconds: Seconds, rates: &Rates) -> Balance {
        let copy =
            |bytes: u64| bytes as f64 / rates[Rate::LinkBandwidth] + rates[Rate::LinkLatency];
        let is_scalar = |need: &&Need| need.is_written && need.bytes <= SCALAR_BYTES;
        let scalars = needs.iter().filter(is_scalar).count() as f64 * copy(0);
        let fetches = needs.iter().filter(|need| need.held[1] > 0);
        let host = seconds.host + fetches.map(|need| copy(need.held[1])).sum::<f64>();
        let all = needs.iter().map(|need| need.bytes).sum::<u64>().max(1);
        let each_byte = (seconds.copies - scalars).max(0.0) / all as f64;
        let (mut prices, mut due, mut paid) = (Vec::new(), 0.0, 0.0);
        for need in needs {
            let own = price(match need.constant_bytes {
                Some(bytes) => copy(bytes),
                None => each_byte * need.bytes.saturating_sub(need.held[0]) as f64,
            });
            due += own;
            paid += (self.credits(need)).map_or(0.0, |credits| credits.of(need).min(own));
            prices.push(own);
        }
        Balance {
            host,
            device: seconds.kernels + scalars + (due - paid) / price(1.0),
            gain: saving(host, seconds.kernels + scalars),
            prices,
        }
    }

    /// Shares the gain among the arrays that are missing. If they move, they are paid for.
    pub fn book(&mut self, needs: &[Need], balance: &Balance, has_moved: bool, rates: &Rates) {
        let owed = Vec::from_iter(needs.iter().zip(&balance.prices).map(|(need, price)| {
            (price - self.credits(need).map_or(0.0, |own| own.of(need))).max(0.0)
        }));
        // Copies that come again with each call must be paid first.
        let again = needs.iter().zip(&owed);
        let again =
            again.filter(|(need, _)| need.constant_bytes.is_none() && self.arrays.is_none());
        let again = again.map(|(_, owed)| owed).sum::<f64>();
        let share = ((balance.gain - again) / (owed.iter().sum::<f64>() - again)).clamp(0.0, 1.0);
        for ((need, &price), owed) in needs.iter().zip(&balance.prices).zip(owed) {
            let seconds = match has_moved {
                true => price,
                false if owed > 0.0 && share > 0.0 => price - owed * (1.0 - share),
                false => continue,
            };
            if let Some(credits) = self.credits(need) {
                credits.set(need, seconds, rates);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use polyacc_cost::Specification;

    use super::*;

    const MEGABYTE: u64 = 1 << 20;

    /// The first of 100 rounds in which a session on an array moves, if the host reads so many bytes
    /// of it in between. The kernels save a tenth of what the copies cost.
    fn first_move(address: impl Fn(u64) -> u64, read: u64) -> Option<u64> {
        let rates = Specification::of_arch(90).rates();
        let copies = 100.0 * MEGABYTE as f64 / rates[Rate::LinkBandwidth];
        let seconds = Seconds {
            host: price(copies) / 9.5,
            copies,
            kernels: 0.0,
        };
        let (mut arrays, mut constants) = (Credits::default(), Credits::default());
        (1..=100).find(|&round| {
            let hull = address(round)..address(round) + 100 * MEGABYTE;
            let needs = [Need {
                address: hull.start,
                hull: hull.clone(),
                bytes: 100 * MEGABYTE,
                is_written: false,
                held: [0; 2],
                constant_bytes: None,
            }];
            let mut ledger = Ledger {
                arrays: Some(&mut arrays),
                constants: &mut constants,
            };
            let balance = ledger.balance(&needs, seconds, &rates);
            let moves = saving(balance.host, balance.device) > 0.0;
            ledger.book(&needs, &balance, moves, &rates);
            if read > 0 {
                arrays.charge(&hull, read as f64);
            }
            moves
        })
    }

    #[test]
    fn an_array_moves_once_the_rounds_so_far_have_paid_for_it() {
        assert_eq!(first_move(|_| 4096, 0), Some(10));
        assert_eq!(first_move(|_| 4096, 8), Some(10));
    }

    #[test]
    fn an_array_stays_if_it_is_used_once_or_the_host_needs_it_too() {
        assert_eq!(first_move(|round| round << 30, 0), None);
        assert_eq!(first_move(|_| 4096, 100 * MEGABYTE), None);
    }
}
