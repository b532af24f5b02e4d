//! The time of the source's own loops on one core, as LLVM compiles them for any x86-64.
//!
//! An instance takes the longest of: the issue of its operations, the chain that it hands to the next
//! instance, and its share of the memory's bandwidth. Accesses that jump between rows add their misses.

use polyacc_cost::{Formula, Rate};

use super::count::{Points, kept};
use crate::analysis::flat::ScheduledStmt;
use crate::analysis::reference::{Element, Reference};
use crate::isl::{Budget, Dim, Result};
use crate::scop::{Scop, Statement, StmtId, Storage};

/// Operations issued in a cycle, and the cycles between two divisions or two calls.
const ISSUE_WIDTH: f64 = 3.0;
const DIVISION_CYCLES: f64 = 4.5;
const FUNCTION_CYCLES: f64 = 20.0;
/// SSE2's.
const VECTOR_BYTES: f64 = 16.0;
/// For an array that outgrows a cache of so many bytes, the cycles that each jump between rows adds.
const MISSES: [(f64, f64); 2] = [(2e6, 3.0), (64e6, 12.0)];

/// The time of each statement.
pub struct HostTime {
    statements: Vec<Formula>,
    /// The bytes of the largest array.
    pub largest_array: Formula,
}

impl HostTime {
    /// For the statements of `scop`, in the source's order.
    pub fn new(scop: &Scop, budget: Budget) -> Result<Self> {
        let mut time = Self {
            statements: Vec::new(),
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

    pub(crate) fn of(&self, statements: &[StmtId]) -> Formula {
        statements.iter().map(|id| &self.statements[id.0]).sum()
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
        let (points, inner) = (
            Points::new(&statement.domain)?,
            statement.depth()?.saturating_sub(1),
        );
        let instances = points.all();

        let (mut accesses, mut widest, mut is_vectorised) = (0.0, 1.0_f64, true);
        let (mut misses, mut streamed) = (Formula::default(), Formula::default());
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
            accesses += 1.0;
            let (bytes, stride) = (f64::from(array.element_bytes), element.stride(inner));
            let dims = points.distinguishing(element, &[]);
            let footprint = points.count(&kept(dims, &[])) * bytes;
            self.largest_array = self.largest_array.max(&footprint);
            is_vectorised &= matches!(stride, Some(-1..=1));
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
        is_vectorised &= chain == 0.0 && all.functions == 0.0 && statement.speculatable;
        let lanes = if is_vectorised {
            VECTOR_BYTES / widest
        } else {
            1.0
        };
        let issue = ((1.0 + accesses + all.simple + all.float) / ISSUE_WIDTH)
            .max(all.divisions * DIVISION_CYCLES)
            + all.functions * FUNCTION_CYCLES;
        let core = (misses + issue / lanes).max(chain) / Rate::HostClock;
        Ok(instances * core.max(streamed / Rate::HostBandwidth))
    }
}

/// The cycles from a read of what the previous iteration of loop `inner` wrote, to the next write.
fn chain(statement: &Statement, references: &[Reference], inner: u32) -> f64 {
    let precedes = |read: &Element, write: &Element| {
        let distances = read
            .subscripts
            .iter()
            .zip(&write.subscripts)
            .map(|(own, written)| {
                let stride = written.stride(crate::code::Var::Time(inner))?;
                Some((written - own).as_constant()? == stride)
            });
        read.array == write.array
            && !read.is_indirect()
            && distances.into_iter().all(|same| same == Some(true))
    };
    let is_carried = |read: &Reference| {
        let mut writes = references.iter().filter(|own| own.kind.writes());
        !read.kind.writes() && writes.any(|write| precedes(&read.element, &write.element))
    };
    let reads = references.iter().zip(&statement.mix.chains);
    let carried = reads.filter(|(read, _)| is_carried(read));
    carried.fold(0.0, |longest, (_, chain)| chain.latency().max(longest))
}
