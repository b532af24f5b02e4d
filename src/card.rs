//! The cards that the time model knows.

use std::fmt;
use std::str::FromStr;

use polyacc_cost::{CARDS, Rates, Specification, calibration};

use crate::Arch;
use crate::error::{Error, Result};

/// A card of the time model's table. It parses from its name, such as `h100`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Card(Specification);

impl Card {
    /// The name of each.
    pub fn names() -> impl Iterator<Item = &'static str> {
        CARDS.iter().map(|card| card.name)
    }

    /// Its architecture.
    pub fn arch(self) -> Arch {
        Arch::new(self.0.arch).expect("the table has only supported architectures")
    }

    /// Its rates in this machine, as a program would take them.
    pub(crate) fn rates(self) -> Result<Rates> {
        let rates = self.0.rates().with(&[calibration::host_threads()]);
        Ok(rates.with(&calibration::load().map_err(Error::Calibration)?))
    }
}

/// The card that stands for an architecture.
impl From<Arch> for Card {
    fn from(arch: Arch) -> Self {
        Self(Specification::of_arch(arch.number()))
    }
}

impl FromStr for Card {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = || Vec::from_iter(Self::names()).join(", ");
        (Specification::named(name).map(Self)).ok_or_else(|| format!("the cards are {}", known()))
    }
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0.name)
    }
}
