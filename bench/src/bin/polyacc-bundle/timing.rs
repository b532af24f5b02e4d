//! How often things are timed, and what is made of the times.

use serde::{Deserialize, Serialize};

/// The timed calls after the one that warms up. What is slow gets fewer.
#[derive(Serialize)]
pub struct Repeats {
    pub fewest: usize,
    pub most: usize,
    pub seconds: f64,
}

pub const REPEATS: Repeats = Repeats {
    fewest: 3,
    most: 20,
    seconds: 1.5,
};

/// In milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Time {
    pub median: f64,
    /// The interquartile range.
    pub spread: f64,
}

impl Time {
    pub fn of(milliseconds: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values = Vec::from_iter(milliseconds);
        values.sort_by(f64::total_cmp);
        let quartile = |quarter: usize| values.get(quarter * values.len() / 4);
        Some(Self {
            median: *quartile(2)?,
            spread: quartile(3)? - quartile(1)?,
        })
    }

    /// The kernel time of the calls after the first. Every call opens the same number of sessions.
    pub fn of_sessions(milliseconds: &[f64], calls: usize) -> Option<Self> {
        let calls = milliseconds.chunks((milliseconds.len() / calls).max(1));
        Self::of(calls.skip(1).map(|sessions| sessions.iter().sum()))
    }

    pub fn gigabytes_per_second(self, bytes: f64) -> f64 {
        bytes / self.median / 1e6
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_times_are_medians_of_the_calls_after_the_first() {
        let time = Time::of_sessions(&[70.0, 80.0, 1.0, 1.0, 2.0, 3.0, 1.0, 2.0], 4).unwrap();
        assert_eq!([time.median, time.spread], [3.0, 3.0]);
        assert_eq!(Time::of_sessions(&[70.0], 1), None);
    }
}
