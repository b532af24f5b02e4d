//! How fast a machine is.

use std::ops::{Index, IndexMut};

macro_rules! rates {
    ($($(#[$doc:meta])* $rate:ident = $name:literal,)*) => {
        /// One figure of a machine. Compiled code holds their numbers, so new ones go last.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Rate {
            $($(#[$doc])* $rate,)*
        }

        impl Rate {
            /// All of them.
            pub const ALL: &[Self] = &[$(Self::$rate),*];

            /// Its name in files, which has its unit.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }
        }
    };
}

rates! {
    /// The card's streaming multiprocessors.
    Multiprocessors = "multiprocessors",
    /// Their cycles a second.
    Clock = "clock-hertz",
    /// What a tuned f32 kernel attains.
    SingleFlops = "f32-flops-per-second",
    /// The same for f64, without tensor cores.
    DoubleFlops = "f64-flops-per-second",
    /// The same with `mma.sync`.
    DoubleMmaFlops = "f64-mma-flops-per-second",
    /// The same for f16 and bf16.
    HalfMmaFlops = "f16-mma-flops-per-second",
    /// What a streaming kernel reads and writes of DRAM.
    MemoryBandwidth = "memory-bytes-per-second",
    /// The same for L2.
    CacheBandwidth = "cache-bytes-per-second",
    /// The size of L2.
    CacheBytes = "cache-bytes",
    /// A load that goes to DRAM.
    MemoryLatency = "memory-latency-seconds",
    /// One that hits in L2.
    CacheLatency = "cache-latency-seconds",
    /// An empty kernel in a stream of them.
    Launch = "launch-seconds",
    /// Copies between pageable memory and the card.
    LinkBandwidth = "link-bytes-per-second",
    /// The shortest copy, with its wait.
    LinkLatency = "link-latency-seconds",
    /// Loading the driver and making a context.
    StartUp = "start-up-seconds",
    /// The cycles a second of one of the host's cores.
    HostClock = "host-clock-hertz",
    /// What that core reads of DRAM.
    HostBandwidth = "host-bytes-per-second",
    /// What a tuned kernel attains in f16 and bf16 with `wgmma`.
    WgmmaFlops = "f16-wgmma-flops-per-second",
    /// The threads that the CPU target's code runs on.
    HostThreads = "host-threads",
}

/// A value for each [`Rate`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates(pub(crate) [f64; Rate::ALL.len()]);

impl Rates {
    pub(crate) fn from_fn(value: impl Fn(Rate) -> f64) -> Self {
        Self(std::array::from_fn(|number| value(Rate::ALL[number])))
    }

    /// The seconds of the shortest offload: a launch, and a copy with its wait.
    pub fn shortest_offload(&self) -> f64 {
        self[Rate::Launch] + self[Rate::LinkLatency]
    }

    /// `self`, but for the rates that were `measured`.
    #[must_use]
    pub fn with(mut self, measured: &[(Rate, f64)]) -> Self {
        for &(rate, value) in measured {
            self[rate] = value;
        }
        self
    }
}

impl Index<Rate> for Rates {
    type Output = f64;

    fn index(&self, rate: Rate) -> &f64 {
        &self.0[rate as usize]
    }
}

impl IndexMut<Rate> for Rates {
    fn index_mut(&mut self, rate: Rate) -> &mut f64 {
        &mut self.0[rate as usize]
    }
}
