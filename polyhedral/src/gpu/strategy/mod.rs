//! The ways of mapping a site to the GPU.

mod band;
mod batch;
mod block;
mod coalescing;
mod contraction;
mod fission;
mod forall;
mod host;
mod matrix_pass;
mod panels;
mod parallel;
mod private_arrays;
mod reduction;
mod row_pipeline;
mod scan;
mod split_k;
mod stencil;
mod time_tiles;
mod wavefront;

use super::config::Config;
use super::partition::{Region, Site};
use super::plan::KernelPlan;
use super::target::Target;
use crate::analysis::flat::FlatSchedule;
use crate::isl::Result;

pub trait Strategy: Sync {
    /// What it could make of `site`. It places no barrier, writes no code and prices nothing.
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>>;

    /// Other values of the knobs that are worth a try, given its `first` candidate.
    fn variations(&self, _: &Site, _first: &Candidate, _: &Config) -> Vec<Config> {
        Vec::new()
    }

    /// Whether the user has set one of its knobs, and so wants it wherever it applies.
    fn is_asked_for(&self, _: &Config) -> bool {
        false
    }

    /// Whether it must beat the strategies after it, where others only have to tie with them.
    fn yields_ties(&self) -> bool {
        false
    }

    /// Whether it is only for sites that isl's budget keeps from the others.
    fn is_last_resort(&self) -> bool {
        false
    }

    /// Whether it has threads for a region with no parallel loop.
    fn parallelises(&self, _: &FlatSchedule, _: &Region, _: Target) -> Result<bool> {
        Ok(false)
    }

    /// Whether it gives each region its own kernels, and leaves the loops to the host. Only such
    /// strategies are tried once the checker has rejected a program.
    fn is_basic(&self) -> bool {
        false
    }
}

/// What the host does in place of a site, in order.
pub type Candidate<'a> = Vec<Part<'a>>;

pub enum Part<'a> {
    Launch(Box<KernelPlan<'a>>),
    /// Something that is left over, for the strategies later in the list.
    Rest(Box<Site<'a>>),
    /// Something new, for all of them.
    Site(Box<Site<'a>>),
    /// A loop over a dimension of time.
    Loop(u32, Candidate<'a>),
}

impl<'a> From<KernelPlan<'a>> for Part<'a> {
    fn from(plan: KernelPlan<'a>) -> Self {
        Self::Launch(Box::new(plan))
    }
}

/// The candidate that is one launch of `plan`, if there is one.
fn launch(plan: Option<KernelPlan>) -> Vec<Candidate> {
    Vec::from_iter(plan.map(|plan| vec![plan.into()]))
}

/// Each row has a name for options and remarks, a variant if users may disable it, and a [`Strategy`]
/// unless it is a part of others.
macro_rules! strategies {
    ($($(#[$doc:meta])* $name:literal $(as $variant:ident)? $(=> $strategy:expr)?;)*) => {
        /// Those that rearrange a site come before those that take what is left, and the particular before the general.
        pub static STRATEGIES: &[(&str, &dyn Strategy)] = &[$($(($name, &$strategy),)?)*];

        /// A way of mapping loops to a GPU that can be switched off.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum StrategyName {
            $($(#[$doc])* $($variant,)?)*
        }

        impl StrategyName {
            /// Each with its name in options.
            pub const NAMES: &[(Self, &str)] = &[$($((Self::$variant, $name),)?)*];

            /// Its name in options.
            pub fn name(self) -> &'static str {
                match self {
                    $($(Self::$variant => $name,)?)*
                }
            }
        }
    };
}

strategies! {
    /// Two products with work along the rows between them, in one kernel.
    "attention" as Attention => contraction::Attention;
    "matrix-pass" => matrix_pass::WholeRows;
    /// Row and column sums from one pass over a matrix.
    "matrix-pass" as MatrixPass => matrix_pass::MatrixPass;
    /// One block for all that happens to a row.
    "row-pipeline" as RowPipeline => row_pipeline::RowPipeline;
    "host-sequence" => host::Sequence;

    /// Several steps of a stencil in one launch.
    "time-tiles" as TimeTiles => time_tiles::TimeTiles;
    /// A blocked factorisation or triangular solve, whose trailing updates are contractions.
    "panels" as Panels => panels::Panels;
    /// Tiles of a solver or a recurrence, an anti-diagonal in each launch.
    "wavefront" as Wavefront => wavefront::Wavefront;
    "peeling" => host::Peeling;
    /// One block with barriers for a narrow sequential loop.
    "one-block" as OneBlock => block::OneBlock;
    "host-loop" => host::Loop;

    /// Prefix sums and their like, by many threads.
    "scan" as Scan => scan::Scan;
    /// More than a thread for each of many independent solvers or time loops.
    "batch" as Batch => batch::Batch;
    "contraction" => contraction::Coalescing;
    "split-k" => split_k::LongSums;
    /// Blocks for each chunk of a long sum that has few results.
    "split-k" as SplitK => split_k::SplitK;
    /// Hopper's `wgmma` and TMA for products of f16 and bf16.
    "wgmma" as Wgmma => contraction::Warpgroups;
    /// Register tiles for matrix products and their like.
    "contraction" as Contraction => contraction::RegisterTiles;
    /// Several threads for one sum.
    "reduction" as Reduction => reduction::Reduction;
    /// Overlapping reads of one sweep from shared memory.
    "stencil" as Stencil => stencil::Stencil;
    "reduction" => reduction::Gathering::AsAsked;
    "parallel" => parallel::Parallel;
    "reduction" => reduction::Gathering::Any;
    "plain" => parallel::Plain;
    "fission" => fission::Fission;

    /// Producers that are computed where their values are read, and never stored.
    "folding" as Folding;
    /// Tensor cores for contractions.
    "tensor-cores" as TensorCores;
    /// Shared memory for scattered or reused reads of any other kernel.
    "shared-tiles" as SharedTiles;
    /// Several neighbouring points for a thread, so that it can load 16 bytes at once.
    "wide-accesses" as WideAccesses;
}

impl StrategyName {
    /// The inverse of [`Self::name`].
    pub fn named(name: &str) -> Option<Self> {
        let found = Self::NAMES.iter().find(|(_, known)| *known == name);
        found.map(|&(strategy, _)| strategy)
    }
}
