//! The table of cards' speeds, and the source of each rate. None is measured by us on a card: the
//! bundle prints what it measures beside them.

use crate::{Rate, Rates};

/// What NVIDIA publishes of a card, and for the most part what its driver says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Specification {
    /// What `--card` calls it.
    pub name: &'static str,
    /// The `NN` of `sm_NN`.
    pub arch: u32,
    /// Its streaming multiprocessors.
    pub multiprocessors: u32,
    /// Their boost clock.
    pub megahertz: u32,
    /// The peak of its DRAM.
    pub gigabytes_per_second: u32,
    /// Its L2.
    pub cache_mib: u32,
    /// The f32 flops of a multiprocessor in a cycle.
    pub single_flops: u32,
    /// How many times fewer it does in f64.
    pub double_ratio: u32,
    /// Those of its tensor cores through `mma.sync`: in f64, and in f16 with f32 sums.
    pub mma_flops: [u32; 2],
}

const fn card(
    name: &'static str,
    arch: u32,
    [multiprocessors, megahertz, gigabytes_per_second, cache_mib]: [u32; 4],
    [single_flops, double_ratio]: [u32; 2],
    mma_flops: [u32; 2],
) -> Specification {
    Specification {
        name,
        arch,
        multiprocessors,
        megahertz,
        gigabytes_per_second,
        cache_mib,
        single_flops,
        double_ratio,
        mma_flops,
    }
}

/// From NVIDIA's data sheets, and the CUDA Programming Guide's table of instruction throughput. On an
/// H100, `mma.sync` reaches 63% of the f16 peak (arXiv 2501.12084), which is assumed of the B200 and
/// B300 too. The first row of an architecture stands for it.
#[rustfmt::skip]
pub const CARDS: &[Specification] = &[
    //   name       arch  SMs  MHz   GB/s  L2     f32  ratio  mma
    card("t4",      75,  [40,  1590, 320,  4],   [128, 32],  [4,   128]),
    card("a100",    80,  [108, 1410, 2039, 40],  [128, 2],   [128, 2048]),
    card("a40",     86,  [84,  1740, 696,  6],   [256, 64],  [4,   1024]),
    card("orin",    87,  [16,  1300, 205,  4],   [256, 64],  [4,   2048]),
    card("rtx4090", 89,  [128, 2520, 1008, 72],  [256, 64],  [4,   512]),
    card("h100",    90,  [132, 1980, 3350, 50],  [256, 2],   [256, 2384]),
    card("h200",    90,  [132, 1980, 4800, 50],  [256, 2],   [256, 2384]),
    card("b200",    100, [148, 1965, 7700, 126], [256, 2],   [128, 2384]),
    card("b300",    103, [148, 1965, 7700, 126], [256, 64],  [4,   2384]),
    card("thor",    110, [20,  1575, 273,  32],  [256, 64],  [4,   2048]),
    card("rtx5090", 120, [170, 2407, 1792, 96],  [256, 64],  [4,   512]),
    card("gb10",    121, [48,  2400, 273,  24],  [256, 64],  [4,   1024]),
];

impl Specification {
    /// The share of a unit's peak that a tuned kernel gets. cuBLAS has 59 of 67 TFLOP/s in f64 on an H200
    /// (xzwgit/gpu-flops-bench).
    pub const ATTAINED: f64 = 0.88;

    /// The card that stands for `sm_<arch>`, or else for the nearest older architecture.
    pub fn of_arch(arch: u32) -> Self {
        // CUDA 12 calls sm_110 so.
        let arch = if arch == 101 { 110 } else { arch };
        let older = CARDS.iter().rev().filter(|card| card.arch <= arch);
        *older.max_by_key(|card| card.arch).unwrap_or(&CARDS[0])
    }

    /// The card of that name.
    pub fn named(name: &str) -> Option<Self> {
        let mut cards = CARDS.iter().copied();
        cards.find(|card| card.name.eq_ignore_ascii_case(name))
    }

    /// The card that is assumed where none is known.
    pub fn usual() -> Self {
        Self::of_arch(90)
    }

    /// Its rates, in a machine of which nothing else is known.
    pub fn rates(&self) -> Rates {
        let clock = f64::from(self.megahertz) * 1e6;
        let cycles = f64::from(self.multiprocessors) * clock;
        let attained = |flops: u32| Self::ATTAINED * f64::from(flops) * cycles;
        Rates::from_fn(|rate| match rate {
            Rate::Multiprocessors => self.multiprocessors.into(),
            Rate::Clock => clock,
            Rate::SingleFlops => attained(self.single_flops),
            Rate::DoubleFlops => attained(self.single_flops) / f64::from(self.double_ratio),
            Rate::DoubleMmaFlops => attained(self.mma_flops[0]),
            Rate::HalfMmaFlops => attained(self.mma_flops[1]),
            // cuBLAS has 741 to 798 TFLOP/s on an H100 (pranjalssh/fast.cu). No other card has `wgmma`.
            Rate::WgmmaFlops => 2900.0 * cycles,
            // A published reduction reads 3,134 of an H100's 3,350 GB/s (simveit), and writes cost more.
            Rate::MemoryBandwidth => 0.9e9 * f64::from(self.gigabytes_per_second),
            // These three are an H100's: 6.9 TB/s, and 657 and 266 cycles (te42kyfo/gpu-benches).
            Rate::CacheBandwidth => 26.0 * cycles,
            Rate::MemoryLatency => 657.0 / clock,
            Rate::CacheLatency => 266.0 / clock,
            Rate::CacheBytes => f64::from(self.cache_mib) * f64::from(1 << 20),
            // On an H100 (Hazy Research, "Look Ma, No Bubbles").
            Rate::Launch => 2.1e-6,
            // Reports for PCIe 4 and 5 range from 9 to 16 GB/s.
            Rate::LinkBandwidth => 11e9,
            // Assumed, as is the start-up with the driver in persistence mode.
            Rate::LinkLatency => 10e-6,
            Rate::StartUp => 0.2,
            // Assumed. On a virtual AMD EPYC of family 26, `polyacc calibrate` gives 3.2e9 and 26e9.
            Rate::HostClock => 3.5e9,
            Rate::HostBandwidth => 20e9,
            Rate::HostThreads => 1.0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_architecture_has_the_first_card_that_is_no_newer() {
        let names = [70, 80, 88, 90, 101, 130].map(|arch| Specification::of_arch(arch).name);
        assert_eq!(names, ["t4", "a100", "orin", "h100", "thor", "gb10"]);
    }
}
