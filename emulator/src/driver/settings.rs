//! The environment variables that say which machine the emulator plays.

use super::fault_injection::Injection;
use crate::card::{self, CARDS, Card};
use std::env;
use std::path::PathBuf;

pub struct Settings {
    /// The visible cards, by ordinal.
    pub cards: Vec<Card>,
    /// Of each card.
    pub memory_bytes: usize,
    /// The newest PTX that the driver reads.
    pub ptx_version: (u32, u32),
    /// In exclusive-process mode, the folder through which processes take turns at the cards.
    pub exclusive: Option<PathBuf>,
    pub injection: Option<Injection>,
}

impl Settings {
    /// Fails with a message that names the variable at fault.
    pub fn from_environment() -> Result<Self, String> {
        let known = CARDS.map(|card| format!("sm_{}", card.arch)).join(", ");
        let expected = format!("a list of up to {} of {known}", card::MAX_DEVICES);
        let installed = parsed("POLYACC_EMULATOR_ARCH", &expected, cards)?;
        let installed = installed.or_else(|| cards("sm_90")).unwrap_or_default();
        let mebibytes = |text: &str| text.parse::<usize>().ok()?.checked_mul(1 << 20);
        let version = |text: &str| {
            let (major, minor) = text.split_once('.')?;
            Some((major.parse().ok()?, minor.parse().ok()?))
        };
        Ok(Self {
            cards: match env::var_os("CUDA_VISIBLE_DEVICES") {
                Some(list) => visible(&installed, &list.to_string_lossy()),
                None => installed,
            },
            memory_bytes: parsed("POLYACC_EMULATOR_MEMORY_MIB", "a whole number", mebibytes)?
                .map_or(card::MEMORY_BYTES, |bytes| bytes.min(card::MEMORY_BYTES)),
            ptx_version: parsed("POLYACC_EMULATOR_PTX", "a version such as 7.8", version)?
                .map_or(card::PTX_VERSION, |version| version.min(card::PTX_VERSION)),
            exclusive: path("POLYACC_EMULATOR_EXCLUSIVE"),
            injection: parsed("POLYACC_EMULATOR_FAIL", "N or N:CURESULT", Injection::parse)?,
        })
    }
}

/// Absolute, since the program may change its folder before it exits.
pub fn path(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

fn parsed<T>(
    name: &str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, String> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    let parsed = value.map(|value| {
        (value.to_str().and_then(parse))
            .ok_or_else(|| format!("{name} is {value:?}, not {expected}"))
    });
    parsed.transpose()
}

fn cards(list: &str) -> Option<Vec<Card>> {
    let cards: Vec<_> = list.split(',').map(Card::named).collect::<Option<_>>()?;
    (cards.len() <= card::MAX_DEVICES).then_some(cards)
}

/// As with NVIDIA's driver, the list ends at its first entry that names no card.
fn visible(installed: &[Card], list: &str) -> Vec<Card> {
    let card = |entry: &str| installed.get(entry.trim().parse::<usize>().ok()?).copied();
    list.split(',').map_while(card).collect()
}
