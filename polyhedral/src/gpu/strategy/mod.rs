//! The ways of mapping a site to the GPU.

mod batch;
mod block;
mod coalescing;
mod contraction;
mod forall;
mod host;
mod matrix_pass;
mod parallel;
mod private_arrays;
mod reduction;
mod row_pipeline;
mod scan;
mod split_k;
mod stencil;
mod time_tiles;
mod wavefront;

use super::partition::{Region, Site};
use super::plan::KernelPlan;
use super::target::Target;
use crate::analysis::flat::FlatSchedule;
use crate::isl::{Result, Set};

pub trait Strategy: Sync {
    /// What it would make of `site`, best first. It places no barrier and writes no code.
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>>;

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
    /// A version for some values of the parameters.
    When(Set, Candidate<'a>),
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

/// Each of `special` for its parameters, and what later strategies make of `site` for all others.
fn versions<'a>(site: &Site<'a>, special: Vec<(Set, Candidate<'a>)>) -> Result<Candidate<'a>> {
    let mut others = site.schedule.times(site.statements())?.params()?;
    for (parameters, _) in &special {
        others = others.subtract(parameters)?;
    }
    let usual = (!others.is_empty()?)
        .then(|| (others, vec![Part::Rest(site.with(&site.items[..]).into())]));
    Ok(usual
        .into_iter()
        .chain(special)
        .map(|(parameters, parts)| Part::When(parameters, parts))
        .collect())
}

/// Each row has a name for options and remarks, a variant if users may disable it, and a [`Strategy`]
/// unless it is a part of others.
macro_rules! strategies {
    ($($(#[$doc:meta])* $name:literal $(as $variant:ident)? $(=> $strategy:expr)?;)*) => {
        /// In order of preference.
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
    /// One block for all that happens to a row.
    "row-pipeline" as RowPipeline => row_pipeline::RowPipeline::AfterReduction;
    /// Row and column sums from one pass over a matrix.
    "matrix-pass" as MatrixPass => matrix_pass::MatrixPass;
    "row-pipeline" => row_pipeline::RowPipeline::Anywhere;
    "host-sequence" => host::Sequence;

    /// One block with barriers for a narrow sequential loop.
    "one-block" as OneBlock => block::OneBlock(block::Width::Narrow);
    /// Several steps of a stencil in one launch.
    "time-tiles" as TimeTiles => time_tiles::TimeTiles;
    /// Tiles of a solver or a recurrence, an anti-diagonal in each launch.
    "wavefront" as Wavefront => wavefront::Wavefront;
    "one-block" => block::OneBlock(block::Width::Modest);
    "peeling" => host::Peeling;
    "host-loop" => host::Loop;

    /// Prefix sums and their like, by many threads.
    "scan" as Scan => scan::Scan;
    /// More than a thread for each of many independent solvers or time loops.
    "batch" as Batch => batch::Batch;
    "contraction" => contraction::Coalescing;
    /// Blocks for each chunk of a long sum that has few results.
    "split-k" as SplitK => split_k::SplitK;
    /// Register tiles for matrix products and their like.
    "contraction" as Contraction => contraction::RegisterTiles;
    /// Several threads for one sum.
    "reduction" as Reduction => reduction::Reduction;
    /// Overlapping reads of one sweep from shared memory.
    "stencil" as Stencil => stencil::Stencil;
    "parallel" => parallel::Parallel;
    "plain" => parallel::Plain;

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
