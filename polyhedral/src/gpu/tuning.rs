//! What a user may decide in the mapper's place.

/// The default leaves everything to the mapper.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tuning {
    /// The rows and columns of a contraction's tile: powers of two from 16 to 128.
    pub tile: Option<(i64, i64)>,
    /// The threads of a block whose strategy does not fix them: a power of two from 32 to 1024.
    pub block_size: Option<i64>,
    /// The side of a wavefront's tiles: a power of two.
    pub wavefront_tile: Option<i64>,
    /// The most steps of a stencil in one launch.
    pub time_tile: Option<i64>,
    /// The most shared memory that a block's tiles may take, in bytes.
    pub shared_bytes: Option<i64>,
    /// The strategies that are not tried.
    pub disabled: Vec<Strategy>,
    /// Whether the SCoP's arrays are not the mapper's to lay out. Their rows then have any length and
    /// only an element's alignment, so they are accessed one element at a time.
    pub unaligned: bool,
}

impl Tuning {
    pub(super) fn allows(&self, strategy: Strategy) -> bool {
        !self.disabled.contains(&strategy)
    }
}

/// A way of mapping loops to a GPU that can be switched off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// Register tiles for matrix products and their like.
    Contraction,
    /// Tensor cores for those.
    TensorCores,
    /// Blocks for each chunk of a long sum that has few results.
    SplitK,
    /// Several threads for one sum.
    Reduction,
    /// Row and column sums from one pass over a matrix.
    MatrixPass,
    /// One block for all that happens to a row.
    RowPipeline,
    /// Overlapping reads of one sweep from shared memory.
    Stencil,
    /// Several steps of a stencil in one launch.
    TimeTiles,
    /// Tiles of a solver or a recurrence, an anti-diagonal in each launch.
    Wavefront,
    /// One block with barriers for a narrow sequential loop.
    OneBlock,
    /// More than a thread for each of many independent solvers or time loops.
    Batch,
    /// Shared memory for scattered or reused reads of any other kernel.
    SharedTiles,
    /// Several neighbouring points for a thread, so that it can load 16 bytes at once.
    WideAccesses,
}

impl Strategy {
    /// Each with its name in options.
    pub const NAMES: &[(Self, &str)] = &[
        (Self::Contraction, "contraction"),
        (Self::TensorCores, "tensor-cores"),
        (Self::SplitK, "split-k"),
        (Self::Reduction, "reduction"),
        (Self::MatrixPass, "matrix-pass"),
        (Self::RowPipeline, "row-pipeline"),
        (Self::Stencil, "stencil"),
        (Self::TimeTiles, "time-tiles"),
        (Self::Wavefront, "wavefront"),
        (Self::OneBlock, "one-block"),
        (Self::Batch, "batch"),
        (Self::SharedTiles, "shared-tiles"),
        (Self::WideAccesses, "wide-accesses"),
    ];

    /// Its name in options.
    pub fn name(self) -> &'static str {
        Self::NAMES
            .iter()
            .find(|(strategy, _)| *strategy == self)
            .map_or("", |(_, name)| name)
    }

    /// The inverse of [`Self::name`].
    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES
            .iter()
            .find(|(_, known)| *known == name)
            .map(|&(strategy, _)| strategy)
    }
}
