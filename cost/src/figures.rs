//! All that the model says of one call of a SCoP: as formulas, or as their values.

use crate::{Formula, Rates, encode, evaluate};

/// How many times as fast as the host the device must be expected to be.
const MARGIN: f64 = 1.5;

/// The seconds that an offload is sure to save. It pays if they are positive.
pub fn saving(host: f64, device: f64) -> f64 {
    host - MARGIN * device
}

/// What may set a kernel's pace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// The launches themselves.
    Launches,
    /// Arithmetic, on ordinary or tensor cores.
    Compute,
    /// The issue of instructions.
    Instructions,
    /// The bandwidth of DRAM.
    Memory,
    /// That of L2.
    Cache,
    /// That of shared memory and L1.
    Shared,
    /// A block's chain of instructions and waits, for each wave of blocks.
    Latency,
    /// The host runs it, between two kernels.
    Host,
}

impl Bound {
    /// Each with its name in an explanation.
    pub const NAMES: [(Self, &str); 8] = [
        (Self::Launches, "launches"),
        (Self::Compute, "compute"),
        (Self::Instructions, "instructions"),
        (Self::Memory, "memory"),
        (Self::Cache, "cache"),
        (Self::Shared, "shared memory"),
        (Self::Latency, "latency"),
        (Self::Host, "host"),
    ];
}

/// One call of a SCoP. Times are in seconds.
#[derive(Clone, Debug, Default)]
pub struct Figures<T> {
    /// The host's version.
    pub host: T,
    /// The copies to the device, and those back.
    pub copies: [T; 2],
    /// Their bytes.
    pub bytes: [T; 2],
    /// One for each kernel. That of a version which is not picked is all zeros.
    pub kernels: Vec<KernelFigures<T>>,
}

/// All launches of one kernel in a call.
#[derive(Clone, Debug, Default)]
pub struct KernelFigures<T> {
    /// How many there are.
    pub launches: T,
    /// Their time.
    pub seconds: T,
    /// As the emulator counts them.
    pub flops: T,
    /// What it would take at the peak of the units that it uses.
    pub peak_seconds: T,
    /// The bytes of the sectors that warps request of global memory.
    pub traffic: T,
    /// The bytes that go to and from DRAM.
    pub memory_bytes: T,
    /// The time that each [`Bound`] alone would take.
    pub limits: [T; Bound::NAMES.len()],
}

impl<T> KernelFigures<T> {
    /// Each of its figures.
    pub fn each_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let own = [
            &mut self.launches,
            &mut self.seconds,
            &mut self.flops,
            &mut self.peak_seconds,
            &mut self.traffic,
            &mut self.memory_bytes,
        ];
        own.into_iter().chain(&mut self.limits)
    }
}

impl KernelFigures<f64> {
    /// The name of the longest of its limits.
    pub fn bound(&self) -> &'static str {
        let limits = Bound::NAMES.iter().zip(self.limits).rev();
        let longest = limits.max_by(|one, other| one.1.total_cmp(&other.1));
        longest.map_or("", |((_, name), _)| name)
    }
}

impl<T: Clone + std::iter::Sum> Figures<T> {
    fn each_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let own = [&mut self.host].into_iter().chain(&mut self.copies);
        (own.chain(&mut self.bytes)).chain(self.kernels.iter_mut().flat_map(|own| own.each_mut()))
    }

    /// The time of all copies.
    pub fn transfers(&self) -> T {
        self.copies.iter().cloned().sum()
    }

    /// The sum of one figure over the kernels.
    pub fn total(&self, figure: fn(&KernelFigures<T>) -> &T) -> T {
        self.kernels.iter().map(figure).cloned().sum()
    }

    /// The time of the call on the device, copies included.
    pub fn device(&self) -> T {
        let parts = [self.transfers(), self.total(|kernel| &kernel.seconds)];
        parts.into_iter().sum()
    }
}

impl Figures<Formula> {
    /// The words that [`Figures::evaluate`] takes.
    pub fn encode(&self) -> Vec<i64> {
        encode(self.clone().each_mut().map(|formula| &*formula))
    }
}

impl Figures<f64> {
    /// The values of [encoded](Figures::encode) formulas for so many `kernels`.
    pub fn evaluate(words: &[i64], kernels: usize, parameters: &[i64], rates: &Rates) -> Self {
        let mut figures = Self {
            kernels: vec![KernelFigures::default(); kernels],
            ..Self::default()
        };
        for (figure, value) in figures.each_mut().zip(evaluate(words, parameters, rates)) {
            *figure = value;
        }
        figures
    }
}
