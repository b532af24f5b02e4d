//! Judges times against the speeds that are expected on an H100.

use std::fmt;

use polyacc_bench::Target;
use serde::Serialize;

use crate::card::Card;
use crate::results::Row;

/// Of the copy bandwidth.
const STREAMING_SHARE: f64 = 0.9;
/// Of the speed of pinned copies.
const LINK_SHARE: f64 = 0.7;

#[derive(Serialize)]
pub struct Judgement {
    pub case: String,
    /// What polyacc's speed is divided by.
    pub against: String,
    pub needed: f64,
    /// `None` if a time is missing.
    pub reached: Option<f64>,
    pub met: Option<bool>,
    /// If so, the arrays need not come from memory, which flatters a comparison with a copy.
    pub fits_the_cache: bool,
}

impl Judgement {
    pub fn of(row: &Row, card: &Card) -> Option<Self> {
        let over_copy = |bytes: i64| {
            let speed = row.kernels()?.gigabytes_per_second(bytes as f64);
            Some(speed / card.copy_gigabytes_per_second?)
        };
        let over_library = || Some(row.library_time()?.median / row.kernels()?.median);
        let over_program = || Some(row.library_time()?.median / row.call()?.median);
        let over_pinned = |bytes: i64| {
            let milliseconds = row.call()?.median - row.kernels()?.median;
            Some(bytes as f64 / milliseconds / 1e6 / card.pinned_gigabytes_per_second?)
        };
        let library = (row.library.as_ref()).map_or("the library", |library| &library.name);
        let (against, needed, reached) = match row.target? {
            Target::Library { share } => (library, share, over_library()),
            Target::Program { share } => (library, share, over_program()),
            Target::Link { bytes } => ("pinned copies", LINK_SHARE, over_pinned(bytes)),
            Target::Bandwidth { bytes } => {
                ("the copy bandwidth", STREAMING_SHARE, over_copy(bytes))
            }
            Target::CopyPerSweep { bytes } => ("a copy per sweep", 1.0, over_copy(bytes)),
        };
        Some(Self {
            case: row.label(),
            against: against.into(),
            needed,
            reached,
            met: reached.map(|reached| reached >= needed),
            fits_the_cache: row.array_bytes <= card.cache_bytes,
        })
    }
}

impl fmt::Display for Judgement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            case,
            against,
            needed,
            ..
        } = self;
        let Some((reached, met)) = self.reached.zip(self.met) else {
            return write!(f, "not judged  {case}: no time to compare with {against}");
        };
        let verdict = if met { "met" } else { "MISSED" };
        write!(
            f,
            "{verdict:10}  {case}: {reached:.3} times {against}, of {needed:.2} needed"
        )?;
        if self.fits_the_cache {
            f.write_str("; its arrays fit the cache")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::LibraryRun;
    use crate::timing::Time;

    /// Judges kernels of 2 ms in a call of 12, on a card that copies a gigabyte in 1 ms, or across its link in 20.
    fn judge(target: Target, library: Option<f64>) -> (Option<f64>, Option<bool>) {
        let mut row = Row::example();
        row.target = Some(target);
        row.polyacc.get_or_insert_default().kernels = Time::of([2.0]);
        row.polyacc.get_or_insert_default().call = Time::of([12.0]);
        row.library = Some(LibraryRun {
            name: String::new(),
            time: Time::of(library),
        });
        let card = Card {
            name: String::new(),
            arch: 90,
            cache_bytes: 0,
            is_exclusive: false,
            copy_gigabytes_per_second: Some(1000.0),
            pinned_gigabytes_per_second: Some(50.0),
        };
        let judgement = Judgement::of(&row, &card).unwrap();
        (judgement.reached, judgement.met)
    }

    #[test]
    fn each_kind_of_target_is_met_or_missed() {
        let [most, half] = [0.95, 0.5].map(|share| Target::Library { share });
        assert_eq!(judge(most, Some(2.0)), (Some(1.0), Some(true)));
        assert_eq!(judge(most, Some(1.8)), (Some(0.9), Some(false)));
        assert_eq!(judge(half, Some(1.8)), (Some(0.9), Some(true)));
        assert_eq!(judge(most, None), (None, None));
        assert_eq!(
            judge(Target::Program { share: 0.8 }, Some(9.0)),
            (Some(0.75), Some(false))
        );
        assert_eq!(
            judge(Target::Link { bytes: 400_000_000 }, None),
            (Some(0.8), Some(true))
        );
        let bytes = 1_800_000_000;
        let [bandwidth, sweep] = [Target::Bandwidth { bytes }, Target::CopyPerSweep { bytes }];
        assert_eq!(judge(bandwidth, None), (Some(0.9), Some(true)));
        assert_eq!(judge(sweep, None), (Some(0.9), Some(false)));
        let bytes = 1_750_000_000;
        assert_eq!(judge(Target::Bandwidth { bytes }, None).1, Some(false));
    }
}
