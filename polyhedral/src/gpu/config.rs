//! Every threshold and size that the mapper does not take from the card.

macro_rules! config {
    ($($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)*) => {
        /// The mapper's knobs. Those that are `None` are chosen for each kernel.
        #[derive(Debug, Clone, PartialEq)]
        pub struct Config {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl Default for Config {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    };
}

config! {
    /// The names of the strategies that are not tried.
    disabled: Vec<&'static str> = Vec::new(),
    /// Whether the SCoP's arrays are not the mapper's to lay out. Their rows then have any length and
    /// only an element's alignment, so they are accessed one element at a time.
    unaligned: bool = false,
    /// The size of its vectors, if the host's version is the CPU target's code.
    host_vector_bytes: Option<i64> = None,
    /// The values of the parameters, if kernels are to be tuned for them. There are then more candidates.
    sizes: Option<Vec<i64>> = None,
    /// The candidate to take at each site, outermost first, in place of the cheapest.
    choices: Option<Vec<String>> = None,
    /// A seed from which to choose at random instead, so that tests reach every candidate.
    scramble: Option<u64> = None,

    /// The threads of every block whose strategy does not fix them: a power of two from 32 to 1024.
    block_size: Option<i64> = None,
    /// The threads of a block, unless there is a reason for another number.
    threads: i64 = 256,
    /// Those of a block with few points, each a long loop: small blocks reach more multiprocessors.
    long_loop_threads: i64 = 64,
    /// Those of a block that runs sequential loops. More would leave each too few registers.
    loop_block_threads: i64 = 512,
    /// The fewest iterations of a long scan along memory that share one partial result.
    scan_tile: i64 = 1024,
    /// The most neighbouring points of a thread, for wide accesses.
    max_run: i64 = 8,
    /// The most elements of a private array. Beyond this, global memory serves as well.
    max_private_elements: i64 = 64,
    /// The most instances that are unrolled to merge their accesses.
    max_unrolled: usize = 256,
    /// Fusion stops here: code generation grows faster than linearly with a kernel's statements.
    max_fused_statements: usize = 16,
    /// Kernels have 32-bit integers if those leave the parameters this range. Less would send ordinary calls to the host.
    narrow_parameter_limit: i64 = 1 << 24,
    /// The most iterations of a host loop that get a kernel each.
    max_peeled_iterations: i64 = 5,

    /// The most shared memory for a block's tiles, in bytes.
    shared_bytes: Option<i64> = None,
    /// The most in a kernel that hides latency by running many blocks at once.
    cache_bytes: i64 = 48 << 10,
    /// The most for each thread of such a kernel.
    cache_bytes_per_thread: i64 = 288,
    /// The steps of a shared tile, where a thread has one point.
    cache_steps: i64 = 16,

    /// The rows and columns of every contraction's tile: powers of two from 16 to 128.
    tile: Option<(i64, i64)> = None,
    /// The fewest rows or columns of one.
    min_tile: i64 = 16,
    /// The most.
    max_tile: i64 = 128,
    /// The columns and rows of this candidate's, unless the result has fewer.
    tile_limits: [i64; 2] = [128, 128],
    /// The most rows or columns of a thread there, without tensor cores.
    max_owned: i64 = 8,
    /// The fewest steps of its shared tiles: a whole sector of 4-byte elements.
    min_steps: i64 = 8,
    /// How many `mma`s deep those are on tensor cores, or else half as many: for f64, and for narrow elements.
    mma_depth: [i64; 2] = [4, 2],
    /// The most columns and rows of a warp there.
    warp_tile: [i64; 2] = [32, 64],
    /// The most stages of its pipeline.
    max_stages: i64 = 4,
    /// How many more there may be for f64, where a multiprocessor has no room for a second block anyway.
    lone_stages: i64 = 2,
    /// A stage that would take more bytes gets the fewest steps.
    stage_bytes: i64 = 48 << 10,
    /// More operands of a contraction, or statements of a matrix pass, would spill.
    max_operands: usize = 4,

    /// The most columns and rows of a tile under `wgmma`.
    warpgroup_tile: [i64; 2] = [256, 128],
    /// The most stages that TMA fills.
    max_bulk_stages: i64 = 6,
    /// The rows of tiles that neighbouring blocks go down.
    block_group: i64 = 16,

    /// The keys and the rows of a tile of attention's scores.
    score_tile: [i64; 2] = [64, 128],

    /// The steps in a chunk of a split contraction, and of one that is known to have only a tile or two.
    chunk_steps: [i64; 2] = [512, 128],
    /// A contraction with fewer chunks is not worth a second kernel.
    min_chunks: i64 = 4,
    /// With this many terms for each of its threads, a whole block shares a reduction.
    block_terms: i64 = 4,
    /// With this many, it would take a block longer than a second launch does.
    long_sum: i64 = 256,
    /// The loads that each of its threads has in flight.
    loads_in_flight: i64 = 4,
    /// The most chunks of a split reduction, which one thread adds up.
    max_chunks: i64 = 128,
    /// The fewest terms for each thread, where a reduction takes two kernels.
    min_terms: i64 = 32,

    /// The threads of a matrix pass along a row.
    pass_lanes: i64 = 32,
    /// How many such groups lie one above the other.
    pass_warps: i64 = 4,
    /// The rows of its tile.
    pass_rows: i64 = 64,
    /// The rows that a warp has in flight.
    pass_rows_in_flight: i64 = 4,
    /// The vectors that a thread takes from each.
    pass_vectors: i64 = 2,
    /// The most neighbouring columns of one of those.
    pass_run: i64 = 4,
    /// The rows of a block that holds whole rows, one after the other.
    whole_rows: i64 = 8,
    /// The most vectors that a thread then holds of one.
    whole_row_vectors: i64 = 8,

    /// A thread is about as quick as a block on a scan of this many iterations.
    short_scan: i64 = 64,

    /// The most statements of a row pipeline.
    max_pipeline_statements: usize = 24,
    /// The shared memory for a short row, and for a long one, with a little to spare.
    row_bytes: [i64; 2] = [17 << 10, 97 << 10],
    /// The elements of a row for each thread, which make up for the barriers.
    row_elements: i64 = 8,

    /// The points of a thread, in a stencil's sweep.
    stencil_points: i64 = 4,
    /// The planes that a block streams through, in three dimensions.
    stencil_planes: i64 = 16,
    /// The most iterations of a point's loops, as in a convolution.
    max_window: i64 = 512,
    /// How often an element must be read, on average, to be worth its copy.
    min_reuse: f64 = 2.0,

    /// The most steps of a stencil in one launch, however much they recompute.
    time_tile: Option<i64> = None,
    /// The most that are chosen.
    max_time_steps: i64 = 32,
    /// The columns of a time tile, and the rows of each of its threads.
    time_tile_shape: [i64; 2] = [64, 8],
    /// The most sweeps of a step.
    max_sweeps: usize = 8,
    /// The farthest neighbour of a sweep.
    max_reach: i64 = 4,
    /// How many points a launch may compute for each that the source does.
    max_redundancy: f64 = 1.25,
    /// The most shared memory of a time tile, which leaves room for two blocks on a large multiprocessor.
    time_tile_bytes: i64 = 72 << 10,
    /// The same for its rings of planes, in three dimensions.
    plane_bytes: i64 = 99 << 10,
    /// The planes of its core there.
    time_tile_planes: i64 = 32,

    /// The pivots in a panel of a blocked solver: powers of two, from 32.
    panel_widths: [i64; 2] = [64, 32],

    /// The side of every wavefront's tiles: a power of two.
    wavefront_tile: Option<i64> = None,
    /// The side that is chosen.
    wavefront_side: i64 = 32,
    /// The threads of a tile whose steps are one loop: enough to fetch its operands quickly.
    narrow_tile_threads: i64 = 128,
    /// The most statements of a wavefront: isl's scheduler takes far more than linear time.
    max_wavefront_statements: usize = 8,
}

impl Config {
    pub(super) fn allows(&self, strategy: &str) -> bool {
        !self.disabled.contains(&strategy)
    }

    /// A copy for each of `values`, as `set` changes it: the first `usual`, or all of them when tuning.
    pub(super) fn varied<T: Copy>(
        &self,
        values: &[T],
        usual: usize,
        set: fn(&mut Self, T),
    ) -> Vec<Self> {
        let is_tuning = self.sizes.is_some() || self.choices.is_some();
        let changed = |&value: &T| {
            let mut config = self.clone();
            set(&mut config, value);
            config
        };
        values
            .iter()
            .take(if is_tuning { values.len() } else { usual })
            .map(changed)
            .collect()
    }
}
