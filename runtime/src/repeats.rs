//! Decides which batches of launches deserve a graph, and which graphs to keep. Never calls the
//! driver.

use std::collections::BTreeMap;

/// Bounds the memory that graphs take in the driver and on the device.
const MAX_KEPT: usize = 64;
/// Bounds the memory of batches that have no graph.
const MAX_SIGHTINGS: usize = 4096;
const MAX_PATIENCE: u32 = 16;

/// What to do with a batch.
pub(crate) enum Advice<'a, G> {
    LaunchPlainly,
    Replay(&'a G),
    /// Make a graph, and hand it to [`Repeats::keep`].
    Record {
        /// The graph that has made room for it.
        evicted: Option<G>,
    },
}

/// Batches are known by their fingerprints, and time is the number of batches so far.
pub(crate) struct Repeats<G> {
    now: u64,
    kept: BTreeMap<u64, Kept<G>>,
    sightings: BTreeMap<u64, Sightings>,
    /// How often a batch is launched plainly before it is recorded. Recording costs more than
    /// launching, so this grows whenever a graph turns out to have been made in vain.
    patience: u32,
}

struct Kept<G> {
    graph: G,
    last_use: u64,
    was_replayed: bool,
}

#[derive(Clone, Copy, Default)]
struct Sightings {
    count: u32,
    last: u64,
}

impl<G> Repeats<G> {
    pub fn new() -> Self {
        Self {
            now: 0,
            kept: BTreeMap::new(),
            sightings: BTreeMap::new(),
            patience: 1,
        }
    }

    /// Notes that a batch is about to be launched.
    pub fn advise(&mut self, fingerprint: u64) -> Advice<'_, G> {
        self.now += 1;
        if !self.kept.contains_key(&fingerprint) {
            return self.advise_on_unrecorded(fingerprint);
        }
        let kept = self.kept.get_mut(&fingerprint).expect("it was just found");
        (kept.last_use, kept.was_replayed) = (self.now, true);
        Advice::Replay(&kept.graph)
    }

    fn advise_on_unrecorded(&mut self, fingerprint: u64) -> Advice<'_, G> {
        if self.sightings.len() >= MAX_SIGHTINGS {
            self.sightings.clear();
        }
        let sightings = self.sightings.entry(fingerprint).or_default();
        let earlier = *sightings;
        *sightings = Sightings {
            count: earlier.count.saturating_add(1),
            last: self.now,
        };
        if earlier.count < self.patience {
            return Advice::LaunchPlainly;
        }
        let mut evicted = None;
        if self.kept.len() >= MAX_KEPT {
            // Evicting a graph that is in use would make a cycle longer than the cache record
            // every batch in every round.
            evicted = self.evict_one_idle_since(earlier.last);
            if evicted.is_none() {
                return Advice::LaunchPlainly;
            }
        }
        self.sightings.remove(&fingerprint);
        Advice::Record { evicted }
    }

    fn evict_one_idle_since(&mut self, time: u64) -> Option<G> {
        let idle = self.kept.iter().filter(|(_, kept)| kept.last_use < time);
        let (&oldest, _) = idle.min_by_key(|(_, kept)| kept.last_use)?;
        let evicted = self.kept.remove(&oldest)?;
        if !evicted.was_replayed {
            self.patience = MAX_PATIENCE.min(self.patience + 1);
        }
        Some(evicted.graph)
    }

    pub fn keep(&mut self, fingerprint: u64, graph: G) {
        let kept = Kept {
            graph,
            last_use: self.now,
            was_replayed: false,
        };
        self.kept.insert(fingerprint, kept);
    }

    /// Gives up every graph.
    #[must_use]
    pub fn drain(&mut self) -> Vec<G> {
        std::mem::take(&mut self.kept)
            .into_values()
            .map(|kept| kept.graph)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of the batches are launched plainly, recorded and replayed.
    fn run(repeats: &mut Repeats<u64>, batches: impl IntoIterator<Item = u64>) -> [usize; 3] {
        let mut counts = [0; 3];
        for batch in batches {
            match repeats.advise(batch) {
                Advice::LaunchPlainly => counts[0] += 1,
                Advice::Record { .. } => {
                    repeats.keep(batch, batch);
                    counts[1] += 1;
                }
                Advice::Replay(&graph) => {
                    assert_eq!(graph, batch);
                    counts[2] += 1;
                }
            }
            assert!(repeats.kept.len() <= MAX_KEPT && repeats.sightings.len() <= MAX_SIGHTINGS);
        }
        counts
    }

    #[test]
    fn a_batch_is_recorded_the_second_time() {
        assert_eq!(run(&mut Repeats::new(), [7, 8, 7, 7, 7]), [2, 1, 2]);
        assert_eq!(run(&mut Repeats::new(), 0..10_000), [10_000, 0, 0]);
    }

    #[test]
    fn a_long_cycle_keeps_its_first_graphs_until_it_is_over() {
        let mut repeats = Repeats::new();
        assert_eq!(run(&mut repeats, 0..100), [100, 0, 0]);
        assert_eq!(run(&mut repeats, 0..100), [36, 64, 0]);
        assert_eq!(run(&mut repeats, 0..100), [36, 0, 64]);
        assert_eq!(run(&mut repeats, (200..210).cycle().take(30)), [10, 10, 10]);
    }

    #[test]
    fn graphs_that_are_never_replayed_stop_being_made() {
        let pairs = (0..1000).flat_map(|batch| [batch, batch]);
        assert_eq!(run(&mut Repeats::new(), pairs)[1], MAX_KEPT + 1);
    }
}
