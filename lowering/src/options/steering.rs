//! The options with which a user steers the scheduler and the mapper, or asks what they did.

use std::ops::RangeInclusive;

use super::{Key, OptionError, Options, flag, number, path, path_text};
use polyacc_polyhedral::gpu::{Strategy, Tuning};

impl Options {
    pub(crate) fn tuning(&self) -> Tuning {
        Tuning {
            tile: self
                .tile
                .map(|tile| (tile.rows().into(), tile.columns().into())),
            block_size: self.block_size.map(i64::from),
            wavefront_tile: self.wavefront_tile.map(i64::from),
            time_tile: self.time_tile.map(i64::from),
            shared_bytes: self.shared_bytes.map(i64::from),
            disabled: self.disabled.clone(),
            unaligned: self.unaligned,
        }
    }

    /// Sets one option from its text, by the name that the passes and the command line give it.
    pub fn set(&mut self, name: &str, text: &str) -> Result<(), OptionError> {
        let key = super::KEYS.iter().find(|key| key.name == name);
        (key.ok_or_else(|| OptionError::Unknown(name.to_owned()))?
            .set)(self, text)
    }
}

fn text(value: Option<u32>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}

fn within(text: &str, range: RangeInclusive<u32>) -> Result<u32, OptionError> {
    let wanted = || format!("a number from {} to {}", range.start(), range.end());
    let value = u32::try_from(number(text)?)
        .ok()
        .filter(|value| range.contains(value));
    value.ok_or_else(|| OptionError::Range(text.to_owned(), wanted()))
}

fn power_of_two(text: &str, range: RangeInclusive<u32>) -> Result<u32, OptionError> {
    let wanted = format!("a power of two from {} to {}", range.start(), range.end());
    let value = within(text, range)
        .ok()
        .filter(|value| value.is_power_of_two());
    value.ok_or_else(|| OptionError::Range(text.to_owned(), wanted))
}

pub(crate) const BLOCK_SIZE: Key = Key {
    name: "block-size",
    help: "Threads of a block whose strategy does not fix them: 32, 64, ... 1024 (default: chosen)",
    get: |options| text(options.block_size),
    set: |options, text| power_of_two(text, 32..=1024).map(|size| options.block_size = Some(size)),
};

pub(crate) const WAVEFRONT_TILE: Key = Key {
    name: "wavefront-tile",
    help: "The side of a solver's or a recurrence's tiles: 4, 8, ... 128 (default 32)",
    get: |options| text(options.wavefront_tile),
    set: |options, text| {
        power_of_two(text, 4..=128).map(|size| options.wavefront_tile = Some(size))
    },
};

pub(crate) const TIME_TILE: Key = Key {
    name: "time-tile",
    help: "The most steps of a stencil in one launch, from 2 to 64 (default: chosen)",
    get: |options| text(options.time_tile),
    set: |options, text| within(text, 2..=64).map(|steps| options.time_tile = Some(steps)),
};

pub(crate) const SHARED_BYTES: Key = Key {
    name: "shared-bytes",
    help: "The most shared memory for a block's tiles (default: what every card of the architecture has)",
    get: |options| text(options.shared_bytes),
    set: |options, text| within(text, 0..=u32::MAX).map(|bytes| options.shared_bytes = Some(bytes)),
};

pub(crate) const DISABLE: Key = Key {
    name: "disable",
    help: "Strategies that the mapper does not try, separated by commas",
    get: |options| {
        Vec::from_iter(options.disabled.iter().map(|strategy| strategy.name())).join(",")
    },
    set: |options, text| {
        let all = || Vec::from_iter(Strategy::NAMES.iter().map(|(_, name)| *name)).join(", ");
        let strategy = |name| {
            Strategy::named(name)
                .ok_or_else(|| OptionError::Range(name.to_owned(), format!("one of {}", all())))
        };
        options.disabled = text.split(',').map(strategy).collect::<Result<_, _>>()?;
        Ok(())
    },
};

pub(crate) const SCHEDULE: Key = Key {
    name: "schedule",
    help: "A file of schedule trees, as `polyacc explain --format schedule` prints them",
    get: |options| path_text(options.schedule.as_deref()),
    set: |options, text| {
        options.schedule = Some(path(text));
        Ok(())
    },
};

pub(crate) const EXPLAIN: Key = Key {
    name: "explain",
    help: "Say in remarks what was done with each SCoP, and why each loop is sequential (default false)",
    get: |options| options.explain.to_string(),
    set: |options, text| flag(text).map(|on| options.explain = on),
};
