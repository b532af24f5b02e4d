//! The time of the source's own loops on one core, as LLVM compiles them for any x86-64.
//!
//! An instance takes the longest of: the issue of its operations, the chain that it hands to the next
//! instance, and its share of the memory's bandwidth. Accesses that jump between rows add their misses.
//!
//! The CPU target's code is priced beside it, as if all went well, which errs on the side of the host.

use polyacc_cost::{Formula, Rate};

use super::count::{Points, kept};
use crate::analysis::flat::ScheduledStmt;
use crate::analysis::reference::Reference;
use crate::gpu::Config;
use crate::isl::{Budget, Dim, Result};
use crate::mix::Operations;
use crate::scop::{AccessKind, Scop, Statement, StmtId, Storage};

/// Operations issued in a cycle, and the cycles between two divisions or two calls.
const ISSUE_WIDTH: f64 = 3.0;
const DIVISION_CYCLES: f64 = 4.5;
const FUNCTION_CYCLES: f64 = 20.0;
/// A call that converts f16, a load of what was just stored, and the mispredictions of a store that data decides.
const HALF_CYCLES: f64 = 5.0;
const FORWARDING_CYCLES: f64 = 4.0;
const BRANCH_CYCLES: f64 = 7.0;
const MAX_UNROLLED: i64 = 8;
/// SSE2's.
const VECTOR_BYTES: f64 = 16.0;
/// For an array that outgrows a cache of so many bytes, the cycles that each jump between rows adds.
const MISSES: [(f64, f64); 2] = [(2e6, 2.0), (64e6, 10.0)];

/// In the CPU target's code: AVX2's bytes, the cycles that a thread must get for another to be of use,
/// and the cycles of the run condition.
const WIDE_VECTOR_BYTES: f64 = 32.0;
const CYCLES_PER_THREAD: f64 = 10_000.0;
const CHECK_CYCLES: f64 = 1000.0;
/// The threads that use up the memory's bandwidth, and the bytes that stay in the last cache.
const STREAMING_THREADS: f64 = 4.0;
const LAST_CACHE_BYTES: f64 = 16e6;

/// The time of each statement.
pub struct HostTime {
    statements: Vec<Formula>,
    /// Of all of them in the CPU target's code, with AVX2 and with AVX-512.
    optimised: [Formula; 2],
    /// The bytes of the largest array.
    pub largest_array: Formula,
}

impl HostTime {
    /// For the statements of `scop`, in the source's order.
    pub fn new(scop: &Scop, budget: Budget) -> Result<Self> {
        let mut time = Self {
            statements: Vec::new(),
            optimised: [CHECK_CYCLES; 2].map(|cycles| Formula::from(cycles) / Rate::HostClock),
            largest_array: Formula::default(),
        };
        for statement in &scop.statements {
            let seconds = budget.spend("cost", || time.statement(scop, statement))?;
            time.statements.push(seconds);
        }
        Ok(time)
    }

    /// The seconds of all of them.
    pub fn total(&self) -> Formula {
        self.statements.iter().sum()
    }

    /// The same for the code that runs in place of the device.
    pub fn of_the_version(&self, config: &Config) -> Formula {
        match config.host_vector_bytes {
            Some(bytes) => {
                self.optimised[usize::from(bytes as f64 > WIDE_VECTOR_BYTES)].min(self.total())
            }
            None => self.total(),
        }
    }

    pub(crate) fn of(&self, statements: &[StmtId]) -> Formula {
        // Nothing is known of those that only the device runs.
        let each = statements
            .iter()
            .map(|id| self.statements.get(id.0).cloned());
        each.sum::<Option<Formula>>()
            .unwrap_or_else(|| self.total())
    }

    fn statement(&mut self, scop: &Scop, statement: &Statement) -> Result<Formula> {
        if statement.never_runs()? {
            return Ok(Formula::default());
        }
        let loops = statement
            .domain
            .universe()?
            .identity()?
            .reset_tuple_id(Dim::Out)?;
        let references = ScheduledStmt::references(statement, &loops.reverse()?)?;
        let (points, inner) = (Points::new(&statement.domain)?, rolled_loop(statement)?);
        let instances = points.all();

        let (mut accesses, mut widest, mut is_vectorised) = (0.0, 1.0_f64, true);
        let (mut misses, mut streamed) = (Formula::default(), Formula::default());
        let mut footprints = Formula::default();
        for (position, Reference { element, kind, .. }) in references.iter().enumerate() {
            let (array, earlier) = (&scop.arrays[element.array.0], &references[..position]);
            // The source had a register there.
            let is_scalar = array.storage == Storage::Temporary && array.cells == array.rank;
            if is_scalar
                || earlier
                    .iter()
                    .any(|own| own.element == *element && own.kind == *kind)
            {
                continue;
            }
            let (bytes, stride) = (f64::from(array.element_bytes), element.stride(inner));
            let dims = points.distinguishing(element, &[]);
            let footprint = points.count(&kept(dims, &[])) * bytes;
            self.largest_array = self.largest_array.max(&footprint);
            if !earlier.iter().any(|own| own.element.array == element.array) {
                footprints += footprint.clone();
            }
            accesses += 1.0;
            // LLVM's test for overlap fails if the loop may overwrite an operand that does not move.
            let is_swept = |own: &Reference| {
                own.kind.writes()
                    && own.element.array == element.array
                    && own.element.depends_on(inner)
            };
            is_vectorised &= matches!(stride, Some(-1 | 1))
                || stride == Some(0) && !references.iter().any(is_swept);
            widest = widest.max(bytes);
            let shares_lines = |own: &Reference| {
                own.element.array == element.array && own.element.stride(inner) == stride
            };
            match stride.map(i64::unsigned_abs) {
                _ if earlier.iter().any(shares_lines) => {}
                Some(0) => {}
                Some(stride @ ..8) if inner == 0 || element.depends_on(inner - 1) => {
                    streamed += bytes * stride as f64;
                }
                // The loop around reads the row again.
                Some(..8) => {}
                _ => {
                    let outgrown =
                        MISSES.map(|(cache, cycles)| (&footprint / cache).min(1) * cycles);
                    misses += outgrown.into_iter().sum::<Formula>();
                }
            }
        }

        let (all, chain) = (
            statement.mix.operations,
            chain(statement, &references, inner),
        );
        is_vectorised &=
            chain == 0.0 && all.functions + all.halves == 0.0 && statement.speculatable;
        let lanes = if is_vectorised {
            VECTOR_BYTES / widest
        } else {
            1.0
        };
        let is_guarded = references
            .iter()
            .any(|own| own.kind == AccessKind::MayWrite && !own.element.is_indirect());
        let issue = ((1.0 + accesses + all.simple + all.float) / ISSUE_WIDTH)
            .max(all.divisions * DIVISION_CYCLES)
            + all.functions * FUNCTION_CYCLES
            + all.halves * HALF_CYCLES
            + if is_guarded { BRANCH_CYCLES } else { 0.0 };
        let core = (misses + issue / lanes).max(chain) / Rate::HostClock;
        let traffic = Traffic {
            accesses,
            widest,
            footprints,
            streamed: &streamed * &instances,
        };
        for (total, widening) in self.optimised.iter_mut().zip([1.0, 2.0]) {
            *total += optimised(statement, &references, &instances, &traffic, widening)?;
        }
        Ok(instances * core.max(streamed / Rate::HostBandwidth))
    }
}

/// A statement's use of memory.
struct Traffic {
    /// Of one instance, and the bytes of its widest.
    accesses: f64,
    widest: f64,
    /// The bytes of its arrays, and those that the source's order moves.
    footprints: Formula,
    streamed: Formula,
}

/// The seconds in the CPU target's code, which is taken to have a contiguous loop that carries nothing
/// innermost, tiles that spare it all misses, and work for every thread. Products have
/// vectors of `widening` times AVX2's size.
fn optimised(
    statement: &Statement,
    references: &[Reference],
    instances: &Formula,
    traffic: &Traffic,
    widening: f64,
) -> Result<Formula> {
    let all = statement.mix.operations;
    // As a product does, it then keeps most operands in registers, and reads each array about once.
    let is_tiled = statement.accumulator().is_some() && statement.depth()? >= 3;
    let (accesses, bytes) = match is_tiled {
        true => (0.0, traffic.footprints.clone()),
        false => (traffic.accesses, traffic.streamed.max(&traffic.footprints)),
    };
    let is_direct = !references.iter().any(|own| own.element.is_indirect());
    let lanes = match is_direct && statement.speculatable && all.halves == 0.0 {
        true => WIDE_VECTOR_BYTES / traffic.widest * if is_tiled { widening } else { 1.0 },
        false => 1.0,
    };
    let issue = ((1.0 + accesses + all.simple + all.float) / ISSUE_WIDTH)
        .max(all.divisions * DIVISION_CYCLES)
        + all.functions * FUNCTION_CYCLES
        + all.halves * HALF_CYCLES;
    let cycles = instances * (issue / lanes);
    let threads = (&cycles / CYCLES_PER_THREAD).max(1).min(Rate::HostThreads);
    let from_memory = bytes * (&traffic.footprints / LAST_CACHE_BYTES).min(1);
    let memory = from_memory / Rate::HostBandwidth / threads.min(STREAMING_THREADS);
    Ok((cycles / threads / Rate::HostClock).max(memory))
}

/// The cycles from a read of what the previous iteration of loop `inner` wrote, to the next write.
fn chain(statement: &Statement, references: &[Reference], inner: u32) -> f64 {
    let writes = || references.iter().filter(|own| own.kind.writes());
    let latency = |(read, chain): (&Reference, &Operations)| {
        let Reference { element, kind, .. } = read;
        let is_carried =
            !kind.writes() && writes().any(|write| element.follows(&write.element, inner));
        // An accumulator stays in a register.
        let through_memory = if element.depends_on(inner) {
            FORWARDING_CYCLES
        } else {
            0.0
        };
        is_carried.then(|| chain.latency() + through_memory)
    };
    let reads = references.iter().zip(&statement.mix.chains);
    reads.filter_map(latency).fold(0.0, f64::max)
}

/// The innermost loop that LLVM does not unroll whole.
fn rolled_loop(statement: &Statement) -> Result<u32> {
    let mut inner = statement.depth()?.saturating_sub(1);
    while inner > 0
        && statement
            .domain
            .static_extent(inner)?
            .is_some_and(|trips| trips <= MAX_UNROLLED)
    {
        inner -= 1;
    }
    Ok(inner)
}
